//! The coordinator: the HTTP API, dispatch over NATS, and the reconciler.
//!
//! It keeps nothing of its own, and never parses or runs a model. `http`, `web` and `bus` are its
//! edges. Behind them are services, which [`Coordinator`] puts together. Each holds only what it
//! needs, and reads the time from the clock that it was given.

pub mod auth;
mod board;
pub mod bus;
mod coordinator;
mod directory;
mod dispatch;
pub mod files;
pub mod fleet;
pub mod http;
pub mod jobs;
pub mod keys;
mod metrics;
mod order;
mod paging;
mod plans;
pub mod quotas;
pub mod releases;
pub mod requests;
pub mod scheduler;
pub mod upkeep;
mod web;

use trtfarm_base::time::Clock;
use trtfarm_core::id::Serial;
use trtfarm_core::{Code, Problem};

pub use self::coordinator::{Coordinator, Parts};

/// The most JSON that one part of a stored record may be.
const MAX_PART_BYTES: usize = 4 << 20;

/// Refuses a part of a record that is past [`MAX_PART_BYTES`].
fn check_size(what: &str, part: &impl serde::Serialize) -> trtfarm_core::Result<()> {
    if trtfarm_core::record::encode(part).len() > MAX_PART_BYTES {
        return Err(Problem::new(Code::TooLarge, format!("{what} is past the limit of 4 MiB"))
            .hint("Large data belongs in files."));
    }
    Ok(())
}

/// Bytes from the operating system's generator.
fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system supplies random bytes");
    bytes
}

pub fn new_serial(clock: &Clock) -> Serial {
    Serial::new(clock.now(), u64::from_le_bytes(random()))
}
