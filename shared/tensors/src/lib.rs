//! Inputs to run a plan on, and the comparison of its outputs with a reference.

mod array;
pub mod cases;
pub mod compare;
pub mod feed;
pub mod judge;
pub mod landmarks;
pub mod layout;
pub mod npz;
pub mod seeded;

pub use array::{Array, Dtype, has_nan};
