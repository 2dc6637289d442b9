//! Builds and verifies with `trtexec`, on hosts that lack the Python bindings.

mod arguments;
mod benchmark;
mod builder;
mod call;

pub(super) mod log;
pub(super) mod outputs;
mod verify;

pub use self::builder::builder;
