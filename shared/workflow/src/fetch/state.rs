//! What this host remembers of each place that it fetches to. It saves work, and is also the only
//! record of the newest revision that the host has had, by which a replayed one is refused.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use trtfarm_core::api::Newest;
use trtfarm_core::file::Blob;
use trtfarm_core::name::Tagged;
use trtfarm_core::target::{Target, TargetId};
use trtfarm_core::{Code, Digest, Problem, Result};

use crate::deliver::{BUNDLES, Item};

#[derive(Clone, Serialize, Deserialize)]
pub struct Fetched {
    pub path: String,
    /// It is set only if the plans are all of one model's tag.
    pub revision: Option<u64>,
    /// The digest of that revision's record. The first release did not save it.
    #[serde(default)]
    pub revision_digest: Option<Digest>,
    /// Never empty.
    pub plans: Vec<FetchedPlan>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FetchedPlan {
    pub name: String,
    #[serde(flatten)]
    pub plan: Blob,
    pub target: Target,
    pub file: String,
    /// Those of its own tag. The first release saved them only for the whole fetch.
    #[serde(default)]
    pub revision: Option<u64>,
    #[serde(default)]
    pub revision_digest: Option<Digest>,
}

/// What a host has of one tag.
#[derive(Clone)]
pub struct Holding {
    pub tagged: Tagged,
    pub revision: u64,
    pub digest: Option<Digest>,
    pub targets: Vec<TargetId>,
}

impl Holding {
    pub fn is_at(&self, newest: &Newest) -> bool {
        self.revision == newest.revision
            && newest.digest.is_none_or(|digest| self.digest == Some(digest))
    }
}

impl Fetched {
    /// Plans that were named by digest, or by a lock file, are of no tag.
    pub fn holdings(&self) -> Vec<Holding> {
        let holding = |plans: &[FetchedPlan]| {
            Some(Holding {
                tagged: plans[0].name.parse().ok()?,
                revision: plans[0].revision.or(self.revision)?,
                digest: plans[0].revision_digest.or(self.revision_digest),
                targets: plans.iter().map(|plan| plan.target.id().clone()).collect(),
            })
        };
        self.plans.chunk_by(|one, other| one.name == other.name).filter_map(holding).collect()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct State {
    /// The digest of all that decides the files, but for the release itself.
    pub asked: Digest,
    origin: String,
    /// The first release's programs need it, should they read this.
    wanted: String,
    pub fetched: Fetched,
    /// Whether `--on-change` has yet to succeed for these files.
    pub owes_hook: bool,
    files: BTreeMap<PathBuf, Option<(u64, SystemTime)>>,
}

fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    let metadata = path.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

impl State {
    pub fn new(asked: Digest, origin: &str, wanted: String, fetched: Fetched) -> Self {
        Self {
            asked,
            origin: origin.to_owned(),
            wanted,
            fetched,
            owes_hook: false,
            files: BTreeMap::new(),
        }
    }

    pub fn note_files(&mut self, items: &[Item]) {
        self.files = items.iter().map(|item| (absolute(&item.path), stamp(&item.path))).collect();
    }

    pub fn is_intact(&self) -> bool {
        self.files.iter().all(|(path, then)| then.is_some() && stamp(path) == *then)
    }

    pub fn has_written(&self, path: &Path) -> bool {
        self.files.contains_key(&absolute(path))
    }

    /// Whether it wrote the file at `path`, and nobody has touched that since.
    pub fn has_intact(&self, path: &Path) -> bool {
        self.files.get(&absolute(path)).is_some_and(|then| then.is_some() && stamp(path) == *then)
    }

    /// Its plan that still lies at `path`.
    pub fn plan_at(&self, path: &Path) -> Option<&FetchedPlan> {
        // The plan's path is as it was typed, perhaps in another folder.
        let below = |plan: &&FetchedPlan| {
            let file = Path::new(&plan.file);
            file.strip_prefix(&self.fetched.path).is_ok_and(|below| path.ends_with(below))
        };
        self.fetched.plans.iter().find(below).filter(|_| self.has_intact(path))
    }

    /// Its files that are not among `items`, and that nobody has touched since.
    pub fn files_beyond(&self, items: &[Item]) -> Vec<PathBuf> {
        let is_left = |(path, then): &(&PathBuf, &Option<_>)| {
            then.is_some()
                && stamp(path) == **then
                && items.iter().all(|item| absolute(&item.path) != **path)
        };
        self.files.iter().filter(is_left).map(|(path, _)| path.clone()).collect()
    }

    /// A rollback is a new revision, so an old one can only be a replay or a restored store. So can
    /// another revision under the same number.
    pub fn allow_successor(&self, new: &Self) -> Result<()> {
        // A bundle does not say which farm it is from.
        let may_share_a_farm =
            self.origin == new.origin || self.origin == BUNDLES || new.origin == BUNDLES;
        let own = self.fetched.holdings();
        for offered in new.fetched.holdings().iter().filter(|_| may_share_a_farm) {
            let Some(had) = own.iter().find(|had| had.tagged == offered.tagged) else { continue };
            let is_another =
                had.digest.zip(offered.digest).is_some_and(|(had, offered)| had != offered);
            if offered.revision < had.revision {
                return Err(new.replayed(offered, &had.revision.to_string()));
            } else if offered.revision == had.revision && is_another {
                return Err(new.replayed(offered, &format!("another revision {}", had.revision)));
            }
        }
        Ok(())
    }

    fn replayed(&self, Holding { tagged, revision, .. }: &Holding, had: &str) -> Problem {
        let (source, hint) = if self.origin == BUNDLES {
            ("the bundle holds", "To install it all the same, add --force.")
        } else {
            (
                "the farm offers",
                "Someone may be replaying an old answer. If the farm was restored from a backup, add --force once.",
            )
        };
        let message =
            format!("{source} revision {revision} of {tagged}, and this host has had {had}");
        Problem::new(Code::Corrupt, message).hint(hint)
    }
}
