//! Several tags that move as one.
//!
//! The store can write only one revision at a time. So the whole move is stored first, and from
//! then on it is certain: whoever finds it finishes it. A reader of several tags looks for such a
//! record between two equal readings, and so never sees half of a move.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Digest;
use crate::id::Serial;
use crate::name::{Name, Tag};
use crate::record::Format;
use crate::tag::{Change, TagRevision};
use crate::target::TargetId;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JointMove {
    pub format: Format,
    pub id: Serial,
    pub parts: Vec<Part>,
}

/// What becomes of one tag. Doing it again changes nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Part {
    /// A request gives it plans.
    Built { change: Change, manifests: BTreeMap<TargetId, Digest> },
    /// It gets this revision under its next number, unless a later move has come first.
    ByHand { revision: TagRevision },
}

impl Part {
    pub fn tag(&self) -> (&Name, &Tag) {
        match self {
            Self::Built { change, .. } => (&change.name, &change.tag),
            Self::ByHand { revision } => (&revision.name, &revision.tag),
        }
    }

    pub fn manifests(&self) -> &BTreeMap<TargetId, Digest> {
        match self {
            Self::Built { manifests, .. } => manifests,
            Self::ByHand { revision } => &revision.manifests,
        }
    }
}
