//! Tag revisions: how a finished request moves a tag, and what a rollback goes back to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::id::Serial;
use crate::limits::Limits;
use crate::name::{Name, Tag};
use crate::options::is_unset;
use crate::provenance::Provenance;
use crate::record::{Effect, Format, Manifest};
use crate::target::{Fact, Target, TargetId};
use crate::{Digest, Timestamp};

/// One state of a tag: a manifest for each target. Signed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TagRevision {
    pub format: Format,
    pub name: Name,
    pub tag: Tag,
    pub number: u64,
    /// The digest of the model and options that all of its plans share.
    pub spec: Digest,
    pub manifests: BTreeMap<TargetId, Digest>,
    /// The latest request that it reflects.
    pub request: Serial,
    #[serde(default)]
    pub moved_by: Move,
    /// The bytes that each target's plan was meant to stay within.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub budgets: BTreeMap<TargetId, u64>,
    /// The budgets that each target's plan was held to.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: BTreeMap<TargetId, Limits>,
    /// Identifies the call that made it by hand, so that a repeat of that call makes no other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<Digest>,
    /// Whether it stands for the tag's deletion. It then has no plans, and keeps the tag's count.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub deleted: bool,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub provenance: Provenance,
    pub created: Timestamp,
}

/// What made a revision.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Move {
    #[default]
    Build,
    Fill,
    Import,
    Set {
        from: Tag,
        revision: u64,
    },
    Rollback {
        to: u64,
    },
}

impl TagRevision {
    /// The revision whose place in the line of releases it has. A rollback steps back in that line.
    pub fn position(&self) -> u64 {
        if let Move::Rollback { to } = self.moved_by { to } else { self.number }
    }

    /// The same tag with no plans.
    #[must_use]
    pub fn deletion(&self) -> Self {
        Self {
            spec: Digest::of("trtfarm deleted tag"),
            manifests: BTreeMap::new(),
            moved_by: Move::default(),
            budgets: BTreeMap::new(),
            limits: BTreeMap::new(),
            deleted: true,
            ..self.clone()
        }
    }

    pub fn has_plans_of(&self, other: &Self) -> bool {
        (self.spec, &self.manifests) == (other.spec, &other.manifests)
    }

    /// Whether `later` is the same release, which may have gained targets.
    fn is_release_of(&self, later: &Self) -> bool {
        let differs =
            |(target, manifest)| later.manifests.get(target).is_some_and(|it| it != manifest);
        self.spec == later.spec && !self.manifests.iter().any(differs)
    }

    /// The budgets of the plan for `target`, which a plan that is modelled on it must meet too.
    /// Earlier clients checked budgets themselves, and recorded only that for memory.
    pub fn limits_of(&self, target: &TargetId) -> Limits {
        let shown = Limits { memory: self.budgets.get(target).copied(), ..Limits::default() };
        self.limits.get(target).copied().unwrap_or(shown)
    }

    /// Gives `target` the plan `manifest`, under the budgets that `model` has in `from`.
    pub fn adopt(&mut self, target: &TargetId, manifest: Digest, from: &Self, model: &TargetId) {
        self.manifests.insert(target.clone(), manifest);
        self.budgets.remove(target);
        self.budgets.extend(from.budgets.get(model).map(|bytes| (target.clone(), *bytes)));
        self.limits.remove(target);
        self.limits.extend(from.limits.get(model).map(|limits| (target.clone(), *limits)));
    }
}

/// What a request does to one tag.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub name: Name,
    pub tag: Tag,
    pub effect: Effect,
    /// The digest of the model and options that all of its plans share.
    pub spec: Digest,
    pub request: Serial,
    /// Its place among requests, which for a retry is that of the first try.
    pub order: Serial,
    pub budgets: BTreeMap<TargetId, u64>,
    pub limits: BTreeMap<TargetId, Limits>,
    pub provenance: Provenance,
}

/// Where a tag stood once a request had been applied to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Applied {
    pub revision: u64,
    /// Whether a later request had given it another release, so that it lacks this one's plans.
    pub superseded: bool,
}

impl Change {
    /// Where the tag stands if this adds no revision after `current`.
    pub fn leaving(&self, current: &TagRevision) -> Applied {
        let is_one_release = matches!(self.effect, Effect::Release | Effect::Fill);
        Applied {
            revision: current.number,
            superseded: current.deleted || (is_one_release && current.spec != self.spec),
        }
    }
}

/// The revision that `change` adds after `current`, if any.
///
/// The same model and options add to the set of plans; anything else replaces it. An earlier
/// request never overwrites a later one. So a request that changes nothing still leaves a revision
/// when `earlier_pending`, for that earlier request to find when it finishes.
pub fn advance(
    current: Option<&TagRevision>,
    change: &Change,
    built: &BTreeMap<TargetId, Digest>,
    earlier_pending: bool,
    now: Timestamp,
) -> Option<TagRevision> {
    let moved_by = match change.effect {
        Effect::Trial => return None,
        Effect::Fill if current?.spec != change.spec => return None,
        Effect::Fill => Move::Fill,
        Effect::Import => Move::Import,
        Effect::Release => Move::Build,
    };
    let mut next = TagRevision {
        format: Format::default(),
        name: change.name.clone(),
        tag: change.tag.clone(),
        number: current.map_or(1, |current| current.number + 1),
        spec: change.spec,
        manifests: built.clone(),
        request: change.order.clone(),
        moved_by,
        budgets: change.budgets.clone(),
        limits: change.limits.clone(),
        call: None,
        deleted: false,
        provenance: change.provenance.clone(),
        created: now,
    };
    next.limits.retain(|target, _| built.contains_key(target));
    let Some(current) = current else { return Some(next) };
    if current.deleted {
        return (change.order > current.request).then_some(next);
    }
    if change.effect == Effect::Fill {
        next.provenance.built_from = current.provenance.built_from.clone();
    }
    let is_release = change.effect == Effect::Release;
    let is_later = is_release && change.order > current.request;
    if is_release && current.spec != change.spec {
        return is_later.then_some(next);
    }
    // A request comes back here as each of its optional targets succeeds.
    let overwrites =
        change.effect == Effect::Import || (is_release && change.order >= current.request);
    for (target, manifest) in &current.manifests {
        if !overwrites || !built.contains_key(target) {
            next.adopt(target, *manifest, current, target);
        }
    }
    // Only a release takes a place in the order, so filling holds up no build that is under way.
    if !is_later {
        next.spec = current.spec;
        next.request = current.request.clone();
    }
    let has_new_limits = !change.limits.is_empty() && next.limits != current.limits;
    let is_news = next.manifests != current.manifests || has_new_limits;
    (is_news || (is_later && earlier_pending)).then_some(next)
}

/// The releases before the first of `history`, which is newest first. Revisions that only added
/// targets are of one release, and those that a rollback has undone are passed over.
pub fn earlier_releases(history: &[TagRevision]) -> Vec<&TagRevision> {
    let Some(mut last) = history.first() else { return Vec::new() };
    let mut below = last.position();
    let mut found = Vec::new();
    for revision in history {
        if revision.number >= below {
            continue;
        }
        below = revision.position();
        if !revision.deleted && !revision.is_release_of(last) {
            found.push(revision);
            last = revision;
        }
    }
    found
}

/// The place in the order of requests at which a tag first got the release that it has now.
/// `history` is newest first. The models of a project whose places are the latest are those that
/// its last release changed.
pub fn released_at(history: &[TagRevision]) -> Option<&Serial> {
    let newest = history.first()?;
    let mut first = newest;
    let mut position = newest.position();
    for revision in history.iter().filter(|revision| !revision.deleted) {
        if revision.number > position {
            continue;
        }
        if !revision.is_release_of(newest) {
            break;
        }
        first = revision;
        position = revision.position();
    }
    Some(&first.request)
}

/// The plan of a release whose model and options `target` is to be built with: that of the target
/// most like it, and above all of the same GPU.
pub fn template<'a>(release: &'a [Manifest], target: &Target) -> Option<&'a Manifest> {
    let unlikeness = |manifest: &&Manifest| {
        let mismatches = manifest.target.mismatches(target);
        let differs = |fact| mismatches.iter().any(|mismatch| mismatch.fact == fact);
        (differs(Fact::Gpu), differs(Fact::Kind), differs(Fact::MemoryGib), mismatches.len())
    };
    release.iter().filter(|manifest| !manifest.imported).min_by_key(unlikeness)
}

#[cfg(test)]
mod tests;
