//! The client's side of a build and of a fetch: the project file, models and their references,
//! following a request, trust, and the layouts in which plans are put in place.
//!
//! It knows no command line and no terminal, and tells of its work through [`Progress`].

#[macro_use]
extern crate trtfarm_base;

pub mod build;
pub mod checkout;
mod context;
pub mod deliver;
pub mod fetch;
pub mod follow;
pub mod predictor;
mod progress;
pub mod project;
pub mod reproduce;
pub mod settings;
pub mod source;

pub use self::context::{Context, variables};
pub use self::progress::{Gauge, Meter, Progress};
