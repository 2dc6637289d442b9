//! Reads a log of TensorRT or of a program round it, and names why it failed.

mod advice;
mod circumstances;
mod decode;
mod evidence;
mod findings;
mod keywords;
mod line;
mod milestone;
mod operators;
mod reader;
mod remedies;
mod rules;
#[cfg(test)]
mod tests;
mod tools;
mod verdict;

use trtfarm_core::diagnosis::{Cause, Diagnosis};

pub use self::advice::Reading;
pub use self::circumstances::{Circumstances, Device};
pub use self::decode::Decoder;
pub use self::evidence::EvidenceFinder;
pub use self::milestone::{Milestone, NOTE_PREFIX};
pub use self::operators::lack_of;
pub use self::reader::Reader;
