//! One module for each page.

pub mod agents;
pub mod compare;
pub mod devices;
pub mod fleet;
pub mod job;
pub mod jobs;
pub mod log;
pub mod model;
pub mod models;
pub mod moving;
pub mod release;
pub mod releases;
pub mod request;
pub mod requests;
pub mod storage;
pub mod target;
