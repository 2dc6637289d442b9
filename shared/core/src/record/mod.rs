//! What the store keeps. Every record is JSON with a `format` number, and is written once.
//!
//! Within a format, fields are only added, and each added field has a default.

mod jobs;
mod plans;
mod requests;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::jobs::{Ending, JobRecord, Outcome, needs};
pub use self::plans::{
    Companion, KeyGeneration, Level, Lineage, Manifest, Measurement, PeakMemory, PlanMemory,
    Product, Verification,
};
pub use self::requests::{Effect, Request, RequestOutcome, RequestedBuild};
use crate::file::Blob;
use crate::fleet::Offer;
use crate::id::Serial;
use crate::name::DeviceName;
use crate::target::TargetId;
use crate::{Code, Problem, Result, Timestamp};

/// By default, the format that this release writes, and the newest that it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Format(u32);

impl Default for Format {
    fn default() -> Self {
        Self(1)
    }
}

impl Format {
    /// For a record that the first release would misread.
    pub const SECOND: Self = Self(2);
}

pub fn encode(record: &impl Serialize) -> String {
    serde_json::to_string(record).expect("records convert to JSON")
}

/// Reads a record, and refuses a newer format by name.
pub fn decode<T: for<'a> Deserialize<'a>>(bytes: &[u8], what: impl std::fmt::Display) -> Result<T> {
    decode_up_to(Format::default(), bytes, what)
}

/// The same for a kind of record that has a later format than the others.
pub fn decode_up_to<T: for<'a> Deserialize<'a>>(
    Format(known): Format,
    bytes: &[u8],
    what: impl std::fmt::Display,
) -> Result<T> {
    #[derive(Deserialize)]
    struct Header {
        format: Format,
    }
    let damaged = |error| {
        Problem::new(Code::Corrupt, format!("{what} is damaged: {error}"))
            .hint("`trtfarm fsck` says what that affects.")
    };
    let Header { format: Format(found) } = serde_json::from_slice(bytes).map_err(damaged)?;
    if found > known {
        let message =
            format!("{what} is in format {found}, and this trtfarm reads up to format {known}");
        return Err(Problem::new(Code::NewerFormat, message).hint("Upgrade trtfarm."));
    }
    serde_json::from_slice(bytes).map_err(damaged)
}

/// The root of a store.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FarmRecord {
    pub format: Format,
    /// Keeps this farm's jobs apart from another's on one NATS server.
    pub id: Serial,
}

/// An offer that some agent made. This is how the farm remembers its targets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OfferRecord {
    pub format: Format,
    pub offer: Offer,
    pub first_seen: Timestamp,
}

/// A device's word that it has fetched a revision of a tag.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DeviceRecord {
    pub format: Format,
    pub device: DeviceName,
    pub revision: u64,
    pub targets: Vec<TargetId>,
    pub fetched: Timestamp,
    /// A revision that the device's `--check` has turned down since. Its `revision` is 0 if it has
    /// never had another.
    #[serde(default)]
    pub rejected: Option<u64>,
}

/// A timing cache that builds for one target may start from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TimingCache {
    pub format: Format,
    pub file: Blob,
    pub created: Timestamp,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_format_is_refused_by_name_whatever_else_it_holds() {
        let problem =
            decode::<KeyGeneration>(br#"{"manifest": 7, "format": 2}"#, "x.json").unwrap_err();
        assert_eq!(problem.code, Code::NewerFormat);
        assert!(problem.message.contains("x.json is in format 2"));
    }
}
