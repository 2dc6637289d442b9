//! Promotes, rolls back, deletes or restores several tags, all at once or not at all.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use trtfarm_core::api::{Moved, TagAction, TagMoves};
use trtfarm_core::joint::Part;
use trtfarm_core::name::{Namespace, Tag, Tagged};
use trtfarm_core::tag::{self, Move, TagRevision};
use trtfarm_core::{Code, Digest, Problem, Result};

use super::by_hand::{Mover, no_earlier};
use super::{Releases, check_count, deleted};
use crate::new_serial;
use crate::order::next_order;

/// Whose plans a tag is to get, and how it comes by them.
type Source = (TagRevision, Move);

/// A move that has been worked out. `currents` and `next` are in the order of its tags.
#[derive(Default)]
pub(crate) struct MovePlan {
    pub currents: Vec<Option<TagRevision>>,
    /// Each has the number of the revision whose plans it takes.
    pub next: Vec<TagRevision>,
    pub is_needed: bool,
    /// The newest revision of each tag that it rests on, or 0.
    pub newest: BTreeMap<Tagged, u64>,
}

fn check(asked: &TagMoves) -> Result<()> {
    check_count(asked.tags.len())?;
    if BTreeSet::from_iter(&asked.tags).len() < asked.tags.len() {
        return Err(Problem::input("a tag is named twice").hint("Name each once."));
    }
    if asked.from.is_some() != (asked.action == TagAction::Set) {
        return Err(Problem::input("`from` goes with the action `set`, which needs it"));
    }
    let tags = BTreeSet::from_iter(asked.tags.iter().flat_map(|it| {
        [Some(&it.tag), asked.from.as_ref()].into_iter().flatten().map(|tag| (&it.name, tag))
    }));
    if let Some(other) = asked.expect.keys().find(|it| !tags.contains(&(&it.name, &it.tag))) {
        return Err(Problem::input(format!(
            "`expect` names {other}, which has no part in the move"
        )));
    }
    Ok(())
}

fn back_to(source: &TagRevision) -> Source {
    (source.clone(), Move::Rollback { to: source.position() })
}

impl Releases {
    pub async fn move_together(&self, asked: &TagMoves, mover: &Mover) -> Result<Moved> {
        check(asked)?;
        let currents = self.newest_together(&asked.tags).await?;
        let made = try_join_all(currents.iter().map(|it| self.made_by(mover, it.as_ref()))).await?;
        if made.iter().any(Option::is_some) {
            let revisions = made.into_iter().zip(currents).filter_map(|(own, now)| own.or(now));
            return self.describe_moves(revisions.collect()).await;
        }

        let plan = self.plan_moves(asked, currents, mover).await?;
        let has_moved =
            |(tagged, number): &(&Tagged, &u64)| plan.newest.get(tagged) != Some(number);
        if let Some((tagged, _)) = asked.expect.iter().find(has_moved) {
            return Err(Problem::new(Code::CheckFailed, format!("{tagged} has moved meanwhile"))
                .hint("Nothing was moved. Look at the difference again."));
        }
        if !plan.is_needed {
            let currents = plan.currents.iter().flatten();
            let revisions = try_join_all(currents.map(|it| self.describe(it))).await?;
            return Ok(Moved { changed: false, revisions });
        }
        self.describe_moves(self.place_all(plan.next).await?).await
    }

    /// What [`Self::move_together`] would do now. It only reads.
    pub(crate) async fn foresee(&self, asked: &TagMoves) -> Result<MovePlan> {
        check(asked)?;
        self.plan_moves(asked, self.newest_together(&asked.tags).await?, &Mover::default()).await
    }

    async fn plan_moves(
        &self,
        asked: &TagMoves,
        currents: Vec<Option<TagRevision>>,
        mover: &Mover,
    ) -> Result<MovePlan> {
        let sources = match &asked.from {
            Some(from) => self.promoted(&asked.tags, from).await?,
            None => self.own_sources(asked, &currents).await?,
        };
        let tags = asked.tags.iter().map(|it| (it.name.clone(), it.tag.clone())).collect();
        let order = next_order(&self.store, &self.clock, tags).await?;
        let mut plan = MovePlan::default();
        for ((tagged, current), (source, moved_by)) in asked.tags.iter().zip(currents).zip(sources)
        {
            if let Some(from) = &asked.from {
                let copied = Tagged { name: tagged.name.clone(), tag: from.clone() };
                plan.newest.insert(copied, source.number);
            }
            plan.newest.insert(tagged.clone(), current.as_ref().map_or(0, |it| it.number));
            let mut next = self.made_from(source, moved_by, &order, mover);
            next.tag = tagged.tag.clone();
            match &current {
                Some(current) if !next.deleted => {
                    self.keep_targets(current, &mut next, asked.force).await?;
                    plan.is_needed |= self.is_worth_a_revision(current, &next).await?;
                }
                _ => plan.is_needed = true,
            }
            plan.currents.push(current);
            plan.next.push(next);
        }
        Ok(plan)
    }

    /// Returns the revisions as they were stored.
    async fn place_all(&self, planned: Vec<TagRevision>) -> Result<Vec<TagRevision>> {
        let mut needed = BTreeMap::<Namespace, BTreeSet<Digest>>::new();
        for next in planned.iter().filter(|next| !next.deleted) {
            needed.entry(next.name.namespace.clone()).or_default().extend(next.manifests.values());
        }
        let place = async {
            // Their plans may have been collected since they were read.
            try_join_all(planned.iter().map(|next| self.manifests(next))).await?;
            let parts = planned.iter().cloned().map(|revision| Part::ByHand { revision });
            self.move_jointly(parts.collect()).await
        };
        let writer = new_serial(&self.clock);
        let applied = self.store.protecting(&writer, needed.into_iter().collect(), place).await?;
        let mut stored = Vec::new();
        for (TagRevision { name, tag, .. }, applied) in
            planned.iter().zip(applied.into_iter().flatten())
        {
            if applied.superseded {
                let message = format!("a later move has given {name}:{tag} other plans meanwhile");
                return Err(Problem::new(Code::CheckFailed, message)
                    .hint(format!("See `trtfarm tag history {name}:{tag}`.")));
            }
            stored.push(self.revision_at(name, tag, Some(applied.revision)).await?);
        }
        Ok(stored)
    }

    async fn describe_moves(&self, made: Vec<TagRevision>) -> Result<Moved> {
        let revisions = try_join_all(made.iter().map(|it| self.describe_move(it))).await?;
        Ok(Moved { changed: true, revisions })
    }

    async fn promoted(&self, tags: &[Tagged], from: &Tag) -> Result<Vec<Source>> {
        let of_model = |it: &Tagged| Tagged { name: it.name.clone(), tag: from.clone() };
        let newest = self.live_together(&Vec::from_iter(tags.iter().map(of_model))).await?;
        let source = |revision: TagRevision| {
            let moved_by = Move::Set { from: from.clone(), revision: revision.number };
            (revision, moved_by)
        };
        Ok(newest.into_iter().map(source).collect())
    }

    /// The newest revision of each of `tags` at one moment. They must all exist.
    pub(crate) async fn live_together(&self, tags: &[Tagged]) -> Result<Vec<TagRevision>> {
        let newest = self.existing(tags, &self.newest_together(tags).await?).await?;
        match newest.iter().find(|revision| revision.deleted) {
            Some(revision) => Err(deleted(revision)),
            None => Ok(newest),
        }
    }

    async fn existing(
        &self,
        tags: &[Tagged],
        newest: &[Option<TagRevision>],
    ) -> Result<Vec<TagRevision>> {
        match tags.iter().zip(newest).find(|(_, revision)| revision.is_none()) {
            Some((Tagged { name, tag }, _)) => Err(self.no_such_tag(name, tag).await?),
            None => Ok(newest.iter().flatten().cloned().collect()),
        }
    }

    /// For the actions that need nothing but the tags' own history.
    async fn own_sources(
        &self,
        asked: &TagMoves,
        currents: &[Option<TagRevision>],
    ) -> Result<Vec<Source>> {
        let currents = self.existing(&asked.tags, currents).await?;
        if asked.action == TagAction::Restore {
            return try_join_all(currents.iter().map(|current| self.restored(current))).await;
        }
        if let Some(gone) = currents.iter().find(|current| current.deleted) {
            return Err(deleted(gone));
        }
        if asked.action == TagAction::Delete {
            return Ok(currents.iter().map(|it| (it.deletion(), Move::default())).collect());
        }
        self.rolled_back(&currents).await
    }

    async fn restored(&self, current: &TagRevision) -> Result<Source> {
        let TagRevision { name, tag, .. } = current;
        if !current.deleted {
            return Err(Problem::input(format!("{name}:{tag} has not been deleted"))
                .hint("`trtfarm tag rollback` goes back a release."));
        }
        let last = self.earlier(current, 1).await?.pop().ok_or_else(|| {
            Problem::new(Code::NotFound, format!("gc has removed what {name}:{tag} had"))
                .hint("Build it again, or set it from another tag.")
        })?;
        Ok(back_to(&last))
    }

    /// A model that the last release left as it was stays as it is. So does one that it added.
    async fn rolled_back(&self, currents: &[TagRevision]) -> Result<Vec<Source>> {
        let histories = try_join_all(currents.iter().map(|it| self.looking_back(it))).await?;
        let last = histories.iter().filter_map(|history| tag::released_at(history)).max();
        let mut sources = Vec::new();
        let mut refusal = None;
        let mut goes_back = false;
        for (current, history) in currents.iter().zip(&histories) {
            let was_changed = tag::released_at(history) == last;
            let earlier = tag::earlier_releases(history).first().copied().filter(|_| was_changed);
            if was_changed && earlier.is_none() {
                let problem = no_earlier(&current.name, &current.tag);
                // It had releases that gc has removed, and must not stay while the others go back.
                if history.iter().all(|revision| revision.number > 1 && !revision.deleted) {
                    return Err(problem);
                }
                refusal = Some(problem);
            }
            goes_back |= earlier.is_some();
            sources.push(back_to(earlier.unwrap_or(current)));
        }
        refusal.filter(|_| !goes_back).map_or(Ok(sources), Err)
    }
}
