//! The builders: the code that has TensorRT make a plan, and run one.

mod calibration;
pub mod child;
pub mod context;
pub mod error;
pub mod interface;
mod lowering;
mod memory_log;
pub mod offered;
mod onnx;
pub mod protocol;
mod python;
pub mod recipe;
#[cfg(test)]
mod recorded;
pub mod role;
pub mod trtexec;
pub mod typing;
