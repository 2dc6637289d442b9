//! The records of a request: what it asked, and how it ended.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Format;
use crate::id::{JobId, RequestId, Serial};
use crate::name::{Name, Tag};
use crate::options::is_unset;
use crate::provenance::{Checkout, Note, Provenance};
use crate::tag::{Applied, Change};
use crate::target::TargetId;
use crate::{Digest, Timestamp};

/// A plain request: a name, the tag to move, and the job that answers for each target. One that
/// needs more is a [`crate::managed::ManagedRequest`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub format: Format,
    /// Its order among requests decides which one a tag ends up at.
    pub id: Serial,
    /// When it was accepted. See [`Self::created`].
    #[serde(default)]
    pub created: Option<Timestamp>,
    pub name: Name,
    pub tag: Tag,
    /// See [`crate::key::spec_digest`].
    pub spec: Digest,
    pub builds: Vec<RequestedBuild>,
    /// The id of the token that submitted it.
    pub submitter: Option<String>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub submitter_label: Option<String>,
    #[serde(default)]
    pub effect: Effect,
    /// Its place among requests, if that is before its id's.
    #[serde(default)]
    pub order: Option<Serial>,
    /// The bytes that each target's plan is meant to stay within.
    #[serde(default)]
    pub budgets: BTreeMap<TargetId, u64>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub checkout: Checkout,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub note: Note,
}

impl Request {
    /// The first release kept this time only in the id.
    pub fn created(&self) -> Timestamp {
        self.created.unwrap_or_else(|| self.id.created())
    }

    pub fn full_id(&self) -> RequestId {
        RequestId { serial: self.id.clone(), namespace: self.name.namespace.clone() }
    }

    /// What it does to its tag.
    pub fn change(&self) -> Change {
        Change {
            name: self.name.clone(),
            tag: self.tag.clone(),
            effect: self.effect,
            spec: self.spec,
            request: self.id.clone(),
            order: self.order.clone().unwrap_or_else(|| self.id.clone()),
            budgets: self.budgets.clone(),
            limits: BTreeMap::new(),
            provenance: Provenance::of_request(
                &self.id,
                (&self.submitter, &self.submitter_label),
                &self.checkout,
                &self.note,
            ),
        }
    }
}

words! {
    /// What a request does to its tag.
    #[derive(Default)]
    Effect, "effect" {
        /// Adds to the tag's plans if they are of the same model and options, or else replaces them.
        #[default]
        Release = "release",
        /// Nothing.
        Trial = "trial",
        /// Adds the targets that it lacks, if it is still the same release.
        Fill = "fill",
        /// Puts its plans in, whatever the others are.
        Import = "import",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RequestedBuild {
    pub target: TargetId,
    pub job: JobId,
    /// Set where the plan was already built.
    pub hit: Option<Digest>,
    #[serde(default)]
    pub optional: bool,
}

/// How a request ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RequestOutcome {
    pub format: Format,
    pub succeeded: bool,
    /// The tag's revision once the request was applied to it.
    pub revision: Option<u64>,
    /// See [`Applied::superseded`].
    #[serde(default, skip_serializing_if = "is_unset")]
    pub superseded: bool,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub cancelled: bool,
}

impl RequestOutcome {
    pub fn new(succeeded: bool, applied: Option<Applied>) -> Self {
        Self {
            format: Format::default(),
            succeeded,
            revision: applied.map(|it| it.revision),
            superseded: applied.is_some_and(|it| it.superseded),
            cancelled: false,
        }
    }

    pub fn applied(&self) -> Option<Applied> {
        self.revision.map(|revision| Applied { revision, superseded: self.superseded })
    }
}
