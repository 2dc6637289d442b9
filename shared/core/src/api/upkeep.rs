//! The bodies of the routes that look after the store.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use trtfarm_base::time::parse_span;
use utoipa::ToSchema;

use super::Usage;
use crate::id::Serial;
use crate::name::{DeviceName, Name, Namespace, Tag};
use crate::record::Format;
use crate::scope::TagPattern;
use crate::target::Target;
use crate::{Digest, Problem, Result};

/// Work that outlasts a request.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "task", rename_all = "snake_case", deny_unknown_fields)]
pub enum Task {
    Gc(Retention),
    /// Deletes the tags that have been idle for too long, and then collects garbage.
    ExpireTags {
        rules: Vec<Expiry>,
        gc: Retention,
    },
    /// Measures what uses the store.
    Usage,
    Fsck {
        #[serde(default)]
        repair: bool,
    },
    /// Signs every record again with the coordinator's key, and retires that key's predecessors.
    RetireKeys {
        /// Public keys to treat as predecessors, which were lost before they could endorse one.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        lost: Vec<String>,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Retention {
    /// How many of each tag's newest revisions stay, however old.
    pub keep: u64,
    /// How long anything else stays after it was last built, asked for or released.
    pub seconds: u64,
    #[serde(default)]
    pub dry_run: bool,
}

/// The tags that match go when they have been neither moved nor built for during `seconds`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Expiry {
    pub tags: TagPattern,
    pub seconds: u64,
}

impl FromStr for Expiry {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        let (tags, span) = text.split_once('=').ok_or_else(|| {
            Problem::input(format!("`{text}` does not say after how long those tags expire"))
                .hint("Write PATTERN=SPAN, as in 'pr-*=14d'.")
        })?;
        Ok(Self { tags: tags.parse()?, seconds: parse_span(span)?.as_secs() })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Expired {
    pub name: Name,
    pub tag: Tag,
    /// The first 1,000 of those that have fetched it.
    pub devices: Vec<DeviceName>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_more_devices: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TaskState {
    pub format: Format,
    pub id: Serial,
    /// Null while it runs, or if it failed.
    pub result: Option<TaskResult>,
    pub error: Option<Problem>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "task", rename_all = "snake_case")]
pub enum TaskResult {
    Gc(Collected),
    Usage(Usage),
    Fsck(Checked),
    RetireKeys { signed: u64, retired: Vec<String> },
}

/// What was deleted, or in a dry run would be.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Collected {
    pub dry_run: bool,
    pub plans: u64,
    pub files: u64,
    pub jobs: u64,
    pub objects: u64,
    pub bytes: u64,
    pub kept_bytes: u64,
    #[serde(default)]
    pub expired: Vec<Expired>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Checked {
    pub objects: u64,
    pub bytes: u64,
    pub damaged: Vec<Damage>,
    pub plans: Vec<AffectedPlan>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Damage {
    pub path: String,
    pub why: String,
    /// Whether it was put out of use, so that it can be stored again.
    pub repaired: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AffectedPlan {
    pub manifest: Digest,
    /// Null if the manifest itself is what is damaged.
    pub sha256: Option<Digest>,
    pub target: Option<Target>,
    /// The tags that point at it now, as `NAME:TAG`.
    pub tags: Vec<String>,
    /// Whether a build would be given it as a cache hit.
    pub is_hit: bool,
    /// Whether the plan is whole, and only the model that it was built from is not.
    pub only_sources: bool,
}

/// Plans that garbage collection leaves.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PinSet {
    pub namespace: Namespace,
    pub label: Tag,
    pub manifests: Vec<Digest>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Pins {
    pub pins: Vec<PinSet>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPins {
    pub manifests: Vec<Digest>,
}
