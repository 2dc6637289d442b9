//! The farm's vocabulary and rules. Nothing here reads a clock, a file or a socket.

#[macro_use]
extern crate trtfarm_base;

pub mod api;
pub mod batch;
pub mod benchmark;
pub mod check;
pub mod choose;
pub mod diagnosis;
pub mod diff;
pub mod file;
pub mod fleet;
pub mod id;
pub mod job;
pub mod joint;
pub mod key;
pub mod limits;
pub mod lock;
pub mod managed;
pub mod misread;
pub mod name;
pub mod options;
pub mod plan;
pub mod precision;
pub mod provenance;
pub mod recipe;
pub mod record;
pub mod recovery;
pub mod refit;
pub mod remedy;
pub mod scope;
pub mod selector;
pub mod shape;
pub mod signing;
pub mod spec;
pub mod survey;
pub mod tag;
pub mod target;
pub mod token;
pub mod tune;
pub mod twin;
pub mod version;
pub mod waiting;
pub mod wanted;
pub mod wire;

#[cfg(any(test, feature = "fixtures"))]
pub mod fixtures;
#[cfg(test)]
mod properties;

pub use trtfarm_base::{Code, Context, Digest, Problem, Result, Timestamp};
