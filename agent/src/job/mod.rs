//! One job's course on this host: from its files to a plan that is verified and stored.

mod benchmark;
pub mod cache;
mod disturbance;
mod folder;
pub mod hooks;
mod inputs;
mod layers;
mod mend;
mod pipeline;
mod retune;
pub mod runner;
pub mod sample;
mod verify;
mod work;
