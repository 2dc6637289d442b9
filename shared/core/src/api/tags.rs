//! The bodies of the routes that move tags and look back on them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::file::Blob;
use crate::id::JobId;
use crate::job::Priority;
use crate::name::{Name, Tag, Tagged};
use crate::options::later::beside_options;
use crate::options::{Options, is_unset};
use crate::provenance::{Note, Provenance};
use crate::record::{DeviceRecord, Level, PlanMemory};
use crate::selector::Selector;
use crate::signing::PublicKey;
use crate::tag::Move;
use crate::target::{Target, TargetId};
use crate::{Digest, Timestamp};

/// One state of a tag, with its plans' figures.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Revision {
    pub name: Name,
    pub tag: Tag,
    pub revision: u64,
    pub moved_by: Move,
    pub created: Timestamp,
    /// Whether it is the tag's deletion, which has no plans.
    #[serde(default)]
    pub deleted: bool,
    #[serde(flatten)]
    pub provenance: Provenance,
    pub plans: Vec<ReleasedPlan>,
    /// Only in the answer to a move: the devices whose plan the tag no longer has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stranded: Vec<DeviceRecord>,
    /// Whether the tag has more devices than the 1,000 that were looked through for `stranded`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_more_devices: bool,
}

/// How many of a tag's devices are read in order to warn of them.
pub const DEVICES_WARNED_OF: usize = 1000;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReleasedPlan {
    pub target: Target,
    pub plan: Blob,
    pub job: JobId,
    /// The model's file and its external weights. Empty for an imported plan.
    pub model: Vec<Digest>,
    #[serde(flatten, with = "beside_options")]
    #[schema(value_type = beside_options::RecordedOptions)]
    pub options: Options,
    pub memory: PlanMemory,
    pub verification: Level,
    pub latency_ms: Option<f64>,
    /// Whether other programs were using the GPU when that was measured.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gpu_shared: bool,
    pub error: Option<f64>,
    /// Whether the model came quantised and had no reference, so that `error` leaves out what the
    /// quantisation lost.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub quantisation_loss_uncounted: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct History {
    /// Newest first.
    pub revisions: Vec<Revision>,
}

/// Points a tag at the plans of another tag, or at earlier ones of its own.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TagMove {
    /// The tag to copy. Without it, this is a rollback.
    pub from: Option<Tag>,
    /// The revision to copy. By default the newest of `from`, or the release before this one.
    pub revision: Option<u64>,
    /// Refuse unless this is the tag's newest revision, so that a repeated call moves it once.
    pub after: Option<u64>,
    /// Move even if that drops a target that is not retired.
    pub force: bool,
    #[serde(skip_serializing_if = "is_unset")]
    pub note: Note,
}

words! {
    /// What is to become of some tags.
    TagAction, "action" {
        /// Each gets the plans of another tag of its model.
        Set = "set",
        /// Those that their last release changed go back to the release before.
        Rollback = "rollback",
        Delete = "delete",
        /// Each gets back what it had when it was deleted.
        Restore = "restore",
    }
}

/// Moves several tags all at once, or not at all.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TagMoves {
    pub action: TagAction,
    pub tags: Vec<Tagged>,
    /// For `set`: the tag to copy.
    pub from: Option<Tag>,
    /// Move even if that drops a target that is not retired.
    #[serde(default)]
    pub force: bool,
    #[serde(default)]
    pub note: Note,
    /// Refuse unless each of these tags has this newest revision, or none if that is 0. It may name
    /// those that move, and those that are copied.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub expect: BTreeMap<Tagged, u64>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Moved {
    /// False if every tag had those plans already.
    pub changed: bool,
    /// Each tag's revision afterwards.
    pub revisions: Vec<Revision>,
}

/// One tag, as it is now.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TagStatus {
    pub name: Name,
    pub tag: Tag,
    pub revision: u64,
    pub created: Timestamp,
    pub deleted: bool,
    pub targets: Vec<TargetId>,
    #[serde(flatten)]
    pub provenance: Provenance,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Tags {
    pub tags: Vec<TagStatus>,
    /// Pass this as `after` for the next page. Null on the last.
    pub next: Option<Name>,
}

/// Asks for the plans that a tag and its recent history lack.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Fill {
    pub targets: Vec<Selector>,
    /// How many earlier releases to build too, so that a rollback has their plans.
    #[serde(default)]
    pub history: usize,
    #[serde(default)]
    pub priority: Priority,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub note: Note,
}

/// The same for one tag of several models. A target joins all of their tags at once, or none.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Fills {
    pub tag: Tag,
    /// Each model, and the targets that it is to have.
    pub models: BTreeMap<Name, Vec<Selector>>,
    #[serde(default)]
    pub history: usize,
    #[serde(default)]
    pub priority: Priority,
    #[serde(default)]
    pub note: Note,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Keys {
    pub keys: Vec<PublicKey>,
    /// The id of the key that the coordinator which answered signs with.
    #[serde(default)]
    pub signing: Option<String>,
}
