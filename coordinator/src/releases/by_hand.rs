//! Promotes one tag, or rolls it back.

use trtfarm_core::api::{DEVICES_WARNED_OF, Revision, TagMove};
use trtfarm_core::id::Serial;
use trtfarm_core::name::{Name, Tag};
use trtfarm_core::provenance::Provenance;
use trtfarm_core::tag::{Move, TagRevision};
use trtfarm_core::{Code, Digest, Problem, Result};

use super::Releases;
use crate::new_serial;
use crate::order::next_order;

/// How many revisions are searched for the one that a repeated call has made.
const REPEATS_LOOK_BACK: u64 = 16;

/// Who moves tags by hand.
#[derive(Clone, Default)]
pub struct Mover {
    pub provenance: Provenance,
    /// Identifies the call, so that a repeat of it makes no other revision.
    pub call: Option<Digest>,
}

impl Releases {
    /// If the mover's call has moved the tag lately, the answer is the revision that it made then.
    pub async fn move_by_hand(
        &self,
        name: &Name,
        tag: &Tag,
        asked: &TagMove,
        mover: &Mover,
    ) -> Result<Revision> {
        loop {
            let current = self.store.revision(name, tag).await?;
            if let Some(own) = self.made_by(mover, current.as_ref()).await? {
                return self.describe_move(&own).await;
            }
            let number = current.as_ref().map_or(0, |current| current.number);
            if asked.after.is_some_and(|after| after != number) {
                return Err(Problem::input(format!(
                    "{name}:{tag} has moved meanwhile, to revision {number}"
                ))
                .hint(format!("See `trtfarm tag history {name}:{tag}`, and try again.")));
            }
            let (source, moved_by) = self.source(name, tag, asked).await?;
            // Builds that were submitted before now must not undo this.
            let order =
                next_order(&self.store, &self.clock, vec![(name.clone(), tag.clone())]).await?;
            let mut next = TagRevision {
                tag: tag.clone(),
                number: number + 1,
                ..self.made_from(source, moved_by, &order, mover)
            };
            if let Some(current) = &current {
                self.keep_targets(current, &mut next, asked.force).await?;
                if !self.is_worth_a_revision(current, &next).await? {
                    return self.describe(current).await;
                }
            }
            let needed = vec![(name.namespace.clone(), next.manifests.values().copied().collect())];
            let add = async {
                // Its plans may have been collected since they were read.
                self.manifests(&next).await?;
                self.add(&mut next).await
            };
            if self.store.protecting(&new_serial(&self.clock), needed, add).await? {
                return self.describe_move(&next).await;
            }
        }
    }

    /// The revision that the mover's call has made lately, if this is a repeat of it.
    pub(super) async fn made_by(
        &self,
        mover: &Mover,
        current: Option<&TagRevision>,
    ) -> Result<Option<TagRevision>> {
        let Some(TagRevision { name, tag, number, .. }) = current.filter(|_| mover.call.is_some())
        else {
            return Ok(None);
        };
        let recent = self.store.revisions(name, tag, *number, REPEATS_LOOK_BACK).await?;
        Ok(recent.into_iter().find(|revision| revision.call == mover.call))
    }

    /// A revision with the plans of `source`, whose tag and number are yet to be set.
    pub(super) fn made_from(
        &self,
        source: TagRevision,
        moved_by: Move,
        order: &Serial,
        mover: &Mover,
    ) -> TagRevision {
        TagRevision {
            request: order.clone(),
            moved_by,
            call: mover.call,
            provenance: Provenance {
                built_from: source.provenance.built_from.clone().filter(|_| !source.deleted),
                action: Some(order.clone()),
                ..mover.provenance.clone()
            },
            created: self.clock.now(),
            ..source
        }
    }

    /// The same plans need a revision only to hold out against a build that is under way.
    pub(super) async fn is_worth_a_revision(
        &self,
        current: &TagRevision,
        next: &TagRevision,
    ) -> Result<bool> {
        Ok(!next.has_plans_of(current)
            || self.store.has_pending_before(&next.name, &next.tag, &next.request).await?)
    }

    async fn source(&self, name: &Name, tag: &Tag, asked: &TagMove) -> Result<(TagRevision, Move)> {
        let from = asked.from.as_ref().unwrap_or(tag);
        let mut source = self.revision_at(name, from, asked.revision).await?;
        if asked.from.is_none() && asked.revision.is_none() {
            source = self.earlier(&source, 1).await?.pop().ok_or_else(|| no_earlier(name, tag))?;
        }
        if source.deleted {
            return Err(super::deleted(&source));
        }
        let moved_by = match &asked.from {
            Some(from) => Move::Set { from: from.clone(), revision: source.number },
            None => Move::Rollback { to: source.position() },
        };
        Ok((source, moved_by))
    }

    /// `made`, with the devices whose plan the revision before it had and it lacks.
    pub(super) async fn describe_move(&self, made: &TagRevision) -> Result<Revision> {
        let TagRevision { name, tag, number, manifests, .. } = made;
        let (mut revision, before) =
            tokio::try_join!(self.describe(made), self.store.revisions(name, tag, number - 1, 1))?;
        let had = before.iter().flat_map(|it| it.manifests.keys());
        let dropped: Vec<_> = had.filter(|target| !manifests.contains_key(target)).collect();
        if !dropped.is_empty() {
            let (mut devices, next) = self.reports(name, tag, None, DEVICES_WARNED_OF).await?;
            devices.retain(|device| {
                made.deleted || device.targets.iter().any(|target| dropped.contains(&target))
            });
            revision.stranded = devices;
            revision.has_more_devices = next.is_some();
        }
        Ok(revision)
    }
}

pub(super) fn no_earlier(name: &Name, tag: &Tag) -> Problem {
    Problem::new(Code::NotFound, format!("{name}:{tag} has no earlier release to go back to")).hint(
        format!("`trtfarm tag history {name}:{tag}` lists its revisions, and --to picks one."),
    )
}
