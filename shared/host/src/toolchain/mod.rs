//! Installations of TensorRT and of ONNX Runtime: finding them, and installing more.

pub mod binary;
mod bindings;
mod install;
mod installation;
mod library;
mod loader;
mod protocol;
mod python;
mod requirement;
mod runtime;
mod search;
pub mod trtexec;
mod version;

pub use self::install::{install, install_lean_runtime, install_onnx_runtime};
pub use self::installation::{Interface, Toolchain};
pub use self::library::libraries;
pub use self::protocol::ProbeEvent;
pub use self::requirement::Requirement;
pub use self::runtime::OnnxRuntime;
pub use self::search::Search;
