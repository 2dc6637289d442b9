//! Moves several tags as one, and reads several as they stood at one moment.
//! [`trtfarm_core::joint`] says how.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt};
use trtfarm_base::text::join;
use trtfarm_core::api::{Snapshot, SnapshotQuery};
use trtfarm_core::joint::{JointMove, Part};
use trtfarm_core::name::{Name, Tag, Tagged};
use trtfarm_core::record::Format;
use trtfarm_core::scope::NamePattern;
use trtfarm_core::tag::{Applied, TagRevision};
use trtfarm_core::token::TokenRole::{Fetch, Submit};
use trtfarm_core::{Code, Problem, Result};

use super::{MAX_TAGS, Releases, TAGS_AT_ONCE};
use crate::auth::Caller;
use crate::new_serial;

/// How often a reading is tried while its tags keep moving.
const READINGS: usize = 10;

impl Releases {
    /// Says where each tag then stands.
    pub(super) async fn move_jointly(&self, parts: Vec<Part>) -> Result<Vec<Option<Applied>>> {
        let joint = JointMove { format: Format::default(), id: new_serial(&self.clock), parts };
        self.store.begin_move(&joint).await?;
        self.finish(&joint).await.map_err(|problem| {
            problem.hint("The move is stored, and the farm finishes it as soon as it can.")
        })
    }

    async fn finish(&self, joint: &JointMove) -> Result<Vec<Option<Applied>>> {
        let carry_out = |part: Part| async move {
            match part {
                Part::Built { change, manifests } => {
                    self.apply_part(&change, &manifests, true).await
                }
                Part::ByHand { revision } => self.place(revision).await.map(Some),
            }
        };
        let parts = futures::stream::iter(joint.parts.clone());
        let applied = parts.map(carry_out).buffered(TAGS_AT_ONCE).try_collect().await?;
        self.store.end_move(joint).await?;
        Ok(applied)
    }

    /// Makes `next` its tag's newest revision, unless it is there or a later move has come first.
    async fn place(&self, mut next: TagRevision) -> Result<Applied> {
        loop {
            let current = self.store.revision(&next.name, &next.tag).await?;
            if let Some(current) = &current {
                let is_repeated = next.call.is_some() && current.call == next.call;
                if is_repeated || current.request >= next.request {
                    return Ok(Applied {
                        revision: current.number,
                        superseded: current.spec != next.spec,
                    });
                }
            }
            next.number = current.map_or(1, |current| current.number + 1);
            if self.add(&mut next).await? {
                return Ok(Applied { revision: next.number, superseded: false });
            }
        }
    }

    /// Finishes each stored move that has a tag of interest, and says whether there was any.
    pub(crate) async fn finish_moves(
        &self,
        is_of_interest: impl Fn(&Name, &Tag) -> bool,
    ) -> Result<bool> {
        let mut moves = self.store.unfinished_moves().await?;
        moves.retain(|joint| {
            joint.parts.iter().map(Part::tag).any(|(name, tag)| is_of_interest(name, tag))
        });
        for joint in &moves {
            self.finish(joint).await?;
        }
        Ok(!moves.is_empty())
    }

    /// What `read` gives at a moment when none of the tags of interest is in the middle of a move.
    async fn at_rest<T: PartialEq, F: Future<Output = Result<T>>>(
        &self,
        is_of_interest: impl Fn(&Name, &Tag) -> bool,
        read: impl Fn() -> F,
    ) -> Result<T> {
        let mut before = read().await?;
        for _ in 0..READINGS {
            let was_moving = self.finish_moves(&is_of_interest).await?;
            let after = read().await?;
            if !was_moving && after == before {
                return Ok(after);
            }
            before = after;
        }
        Err(Problem::new(Code::Unavailable, "those tags keep moving").hint("Try again."))
    }

    async fn newest_of(&self, tags: Vec<Tagged>) -> Result<Vec<Option<TagRevision>>> {
        let read = |it: Tagged| async move { self.store.revision(&it.name, &it.tag).await };
        futures::stream::iter(tags).map(read).buffered(TAGS_AT_ONCE).try_collect().await
    }

    /// The newest revision of each of `tags`, at one moment.
    pub(crate) async fn newest_together(
        &self,
        tags: &[Tagged],
    ) -> Result<Vec<Option<TagRevision>>> {
        let is_among =
            |name: &Name, tag: &Tag| tags.iter().any(|it| (&it.name, &it.tag) == (name, tag));
        self.at_rest(is_among, || self.newest_of(tags.to_vec())).await
    }

    /// The signed records of one tag of several models. A caller that may read only some gets none.
    pub async fn snapshot(&self, caller: &Caller, query: &SnapshotQuery) -> Result<Snapshot> {
        let SnapshotQuery { names, tag } = query;
        caller.allow(&[Submit, Fetch])?;
        super::check_count(names.len())?;
        let named: Vec<Name> = names.iter().filter_map(NamePattern::name).collect();
        named.iter().try_for_each(|name| caller.allow_reading(name, tag))?;
        let matches = |name: &Name| names.iter().any(|pattern| pattern.matches(name));
        let read = || async {
            let mut all = BTreeSet::from_iter(named.clone());
            for pattern in names.iter().filter(|pattern| pattern.name().is_none()) {
                all.extend(self.models_matching(caller, pattern).await?);
            }
            let tags = all.into_iter().map(|name| Tagged { name, tag: tag.clone() }).collect();
            let found = self.newest_of(tags).await?.into_iter().flatten();
            Ok(Vec::from_iter(found.filter(|revision| !revision.deleted)))
        };
        let revisions = self.at_rest(|name, moving| moving == tag && matches(name), read).await?;

        let asked = format!("{}:{tag}", join(names, ", "));
        let may_read_all = revisions.iter().all(|it| caller.may_read(&it.name, tag));
        caller.within(may_read_all, format_args!("read every model of {asked}"))?;
        if let Some(name) = named.iter().find(|name| revisions.iter().all(|it| it.name != **name)) {
            return Err(self.no_such_tag(name, tag).await?);
        }
        if revisions.is_empty() {
            return Err(Problem::new(Code::NotFound, format!("no model matches {asked}"))
                .hint("`trtfarm tag list` shows the tags that there are."));
        }
        if revisions.len() > MAX_TAGS {
            return Err(Problem::new(
                Code::TooLarge,
                format!("{asked} has more than {MAX_TAGS} models"),
            )
            .hint("Narrow the pattern."));
        }
        let sign = |revision: TagRevision| async move {
            Result::Ok((revision.name.clone(), self.signed_release(&revision).await?))
        };
        let models =
            futures::stream::iter(revisions).map(sign).buffered(TAGS_AT_ONCE).try_collect().await?;
        Ok(Snapshot { models })
    }

    async fn models_matching(&self, caller: &Caller, pattern: &NamePattern) -> Result<Vec<Name>> {
        let namespace = pattern.namespace().ok_or_else(|| {
            Problem::input(format!("`{pattern}` does not name one namespace"))
                .hint("Write it like 'speech/*', or 'default/*' for the models that have none.")
        })?;
        let has_part = caller.scope.has_part_of(&namespace);
        caller.within(has_part, format_args!("use the namespace `{namespace}`"))?;
        let mut names = self.store.names(&namespace).await?;
        names.retain(|name| pattern.matches(name));
        Ok(names)
    }
}
