//! The bodies of the routes by which files are downloaded.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::file::FileIndex;

/// How many chunks one answer locates.
pub const LOCATIONS_PER_PAGE: usize = 1024;
/// How long a signed URL works. Revoking a token does not shorten that.
pub const LOCATION_LIFETIME: Duration = Duration::from_secs(15 * 60);

/// A file's chunks, and where they can be had.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct OfferedFile {
    #[serde(flatten)]
    pub index: FileIndex,
    /// Whether the farm gives out their locations in its bucket.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub direct: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Locations {
    /// A signed URL for each chunk, in the file's order. They take no token.
    pub urls: Vec<String>,
}
