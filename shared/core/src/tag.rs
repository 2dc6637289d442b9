//! Tag revisions, and the rule by which a finished request moves a tag.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::id::Serial;
use crate::name::{Name, Tag};
use crate::record::{Format, Request};
use crate::target::TargetId;
use crate::{Digest, Timestamp};

/// One state of a tag: a manifest for each target. Signed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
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
    pub created: Timestamp,
}

/// The revision that `request` adds after `current`, if any.
///
/// The same model and options add to the set of plans; anything else replaces it. An earlier
/// request never overwrites a later one. So a request that changes nothing still leaves a revision
/// when `earlier_pending`, for that earlier request to find when it finishes.
pub fn advance(
    current: Option<&TagRevision>,
    request: &Request,
    built: &BTreeMap<TargetId, Digest>,
    earlier_pending: bool,
    now: Timestamp,
) -> Option<TagRevision> {
    let mut next = TagRevision {
        format: Format::default(),
        name: request.name.clone(),
        tag: request.tag.clone(),
        number: current.map_or(1, |current| current.number + 1),
        spec: request.spec,
        manifests: built.clone(),
        request: request.id.clone(),
        created: now,
    };
    let Some(current) = current else { return Some(next) };
    let is_later = request.id > current.request;
    if current.spec != request.spec {
        return is_later.then_some(next);
    }
    for (target, manifest) in &current.manifests {
        if !is_later || !built.contains_key(target) {
            next.manifests.insert(target.clone(), *manifest);
        }
    }
    next.request = next.request.max(current.request.clone());
    (next.manifests != current.manifests || (is_later && earlier_pending)).then_some(next)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::at;

    /// Applies the request submitted at `second` for `model`, with `target=plan` pairs.
    fn apply(
        current: Option<&TagRevision>,
        second: u64,
        model: &str,
        plans: &str,
        pending: bool,
    ) -> Option<TagRevision> {
        let request = Request {
            format: Format::default(),
            id: Serial::new(at(second), 0),
            name: "m".parse().unwrap(),
            tag: Tag::default(),
            spec: Digest::of(model),
            builds: vec![],
            submitter: None,
            trial: false,
        };
        advance(current, &request, &set(plans), pending, at(99))
    }

    fn set(plans: &str) -> BTreeMap<TargetId, Digest> {
        let pairs = plans.split(' ').map(|pair| pair.split_once('=').unwrap());
        pairs.map(|(target, plan)| (target.parse().unwrap(), Digest::of(plan))).collect()
    }

    #[test]
    fn the_same_model_adds_targets_and_another_replaces_them() {
        let first = apply(None, 1, "x", "a=1", false);
        let second = apply(first.as_ref(), 2, "x", "b=2", false).unwrap();
        assert_eq!((second.number, &second.manifests), (2, &set("a=1 b=2")));
        assert_eq!(apply(Some(&second), 3, "y", "b=3", false).unwrap().manifests, set("b=3"));
    }

    #[test]
    fn repeating_a_request_adds_no_revision() {
        let first = apply(None, 1, "x", "a=1", false);
        assert_eq!(apply(first.as_ref(), 1, "x", "a=1", true), None);
        assert_eq!(apply(first.as_ref(), 2, "x", "a=1", false), None);
    }

    #[test]
    fn an_earlier_request_never_overwrites_a_later_one() {
        let later = apply(None, 5, "x", "a=1", false);
        assert_eq!(apply(later.as_ref(), 4, "y", "a=2", false), None);
        let merged = apply(later.as_ref(), 4, "x", "a=2 b=3", false).unwrap();
        assert_eq!(merged.manifests, set("a=1 b=3"));
        assert_eq!(merged.request, later.unwrap().request);
    }

    #[test]
    fn a_revert_holds_against_a_slow_build_submitted_before_it() {
        let original = apply(None, 1, "x", "a=1", false);
        let reverted = apply(original.as_ref(), 3, "x", "a=1", true);
        assert!(reverted.is_some());
        assert_eq!(apply(reverted.as_ref(), 2, "y", "a=2", false), None);
    }
}
