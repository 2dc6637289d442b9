//! Gives tags the plans that a request has built.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use trtfarm_core::api::Released;
use trtfarm_core::joint::Part;
use trtfarm_core::tag::{self, Applied, Change, TagRevision};
use trtfarm_core::target::TargetId;
use trtfarm_core::{Digest, Result};

use super::Releases;

type Manifests = BTreeMap<TargetId, Digest>;

impl Releases {
    /// Applies a request's plans to its tag. Doing that again changes nothing.
    pub(crate) async fn apply(
        &self,
        change: &Change,
        built: &Manifests,
    ) -> Result<Option<Applied>> {
        self.apply_part(change, built, false).await
    }

    /// With `is_joint`, the tag gets a revision even if it has those plans, so that no earlier move
    /// can change it apart from the others.
    pub(super) async fn apply_part(
        &self,
        change: &Change,
        built: &Manifests,
        is_joint: bool,
    ) -> Result<Option<Applied>> {
        loop {
            let (current, next) = self.next_revision(change, built, is_joint).await?;
            let Some(mut next) = next else {
                return Ok(current.map(|current| change.leaving(&current)));
            };
            if self.add(&mut next).await? {
                return Ok(Some(Applied { revision: next.number, superseded: false }));
            }
        }
    }

    /// The tag's newest revision, and the one that `change` would add.
    async fn next_revision(
        &self,
        change: &Change,
        built: &Manifests,
        is_joint: bool,
    ) -> Result<(Option<TagRevision>, Option<TagRevision>)> {
        let Change { name, tag, request, .. } = change;
        // In this order, an earlier request is either still pending or already in `current`.
        let takes_a_place = is_joint || self.store.has_pending_before(name, tag, request).await?;
        let current = self.store.revision(name, tag).await?;
        let next = tag::advance(current.as_ref(), change, built, takes_a_place, self.clock.now());
        Ok((current, next))
    }

    /// Stores `next` under the first free number from its own on, unless another takes that first.
    pub(super) async fn add(&self, next: &mut TagRevision) -> Result<bool> {
        next.number = self.store.unused_number(&next.name, &next.tag, next.number).await?;
        self.store.add_revision(next, &self.signer.sign(next)).await
    }

    /// Moves all of the tags, or none if a later request has given any of them other plans.
    pub(crate) async fn apply_together(
        &self,
        changes: &[(Change, Manifests)],
    ) -> Result<Vec<Released>> {
        self.finish_moves(|name, tag| {
            changes.iter().any(|(it, _)| (&it.name, &it.tag) == (name, tag))
        })
        .await?;
        let foresee =
            changes.iter().map(|(change, built)| self.next_revision(change, built, false));
        let foreseen = try_join_all(foresee).await?;
        let mut applied = Vec::new();
        let mut is_superseded = false;
        for ((change, _), (current, next)) in changes.iter().zip(&foreseen) {
            let standing = current.as_ref().map(|current| change.leaving(current));
            is_superseded |= next.is_none() && standing.is_some_and(|it| it.superseded);
            applied.push(standing);
        }
        if !is_superseded && foreseen.iter().any(|(_, next)| next.is_some()) {
            let part = |(change, manifests)| Part::Built { change, manifests };
            applied = self.move_jointly(changes.iter().cloned().map(part).collect()).await?;
        }
        let released = |((change, _), applied): (&(Change, Manifests), Option<Applied>)| {
            let Applied { revision, superseded } = applied?;
            let (name, tag) = (change.name.clone(), change.tag.clone());
            Some(Released { name, tag, revision, superseded: superseded || is_superseded })
        };
        Ok(changes.iter().zip(applied).filter_map(released).collect())
    }
}
