//! The bodies of the routes by which devices say what they have.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Digest;
use crate::name::{DeviceName, Name, Tag};
use crate::record::DeviceRecord;
use crate::target::TargetId;

/// A device saying what it has.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckIn {
    pub device: DeviceName,
    pub revision: u64,
    pub targets: Vec<TargetId>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Newest {
    /// The tag's newest revision.
    pub revision: u64,
    /// The digest of its record. After a restore, one number can have stood for two revisions.
    #[serde(default)]
    pub digest: Option<Digest>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Devices {
    /// The tag's newest revision.
    pub revision: u64,
    pub devices: Vec<DeviceRecord>,
    /// Give this as `after` for the next page.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<DeviceName>,
}

/// What a check-in says in its query, which the first release's coordinators pass over.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Held {
    /// The digest of the record of the device's revision.
    pub digest: Option<Digest>,
    /// A revision that the device's check has turned down.
    pub rejected: Option<u64>,
}

/// What one device last said of one tag.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Follower {
    pub name: Name,
    pub tag: Tag,
    /// The tag's newest revision. It is null if the tag has been deleted.
    pub newest: Option<u64>,
    #[serde(flatten)]
    pub report: DeviceRecord,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Followers {
    pub devices: Vec<Follower>,
    /// Give this as `after` for the next page.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}
