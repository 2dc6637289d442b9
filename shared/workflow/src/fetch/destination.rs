//! One model at one path, and the files in which this host remembers what it put there.

use std::cell::Cell;
use std::fs::File;
use std::path::{Path, PathBuf};

use trtfarm_client::staged::Staged;
use trtfarm_core::name::ModelName;
use trtfarm_core::{Code, Context as _, Digest, Problem, Result};

use super::state::State;
use super::wanted::Wanted;
use crate::deliver::Replacement;
use crate::{Context, Progress};

/// It is held against other fetches to the same path.
pub struct Destination<'a> {
    progress: &'a dyn Progress,
    state: PathBuf,
    journal: PathBuf,
    _lock: Option<File>,
    /// The same against fetches with another home, or by another path.
    _shared_lock: Option<File>,
    /// False once the user has been told that the home folder takes no writes.
    is_remembered: Cell<bool>,
}

/// One file for all the paths that lead to `out`, which need not exist yet.
fn shared_lock_path(out: &Path) -> PathBuf {
    let resolve = |folder: &Path| {
        let real = folder.canonicalize().ok().filter(|it| it.is_dir())?;
        Some(real.components().chain(out.strip_prefix(folder).ok()?.components()).collect())
    };
    let real: PathBuf = out.ancestors().find_map(resolve).unwrap_or_else(|| out.to_owned());
    let name = Digest::of(real.as_os_str().as_encoded_bytes()).short();
    std::env::temp_dir().join(format!("trtfarm-fetch-{name}.lock"))
}

fn read_state(path: &Path) -> Option<State> {
    path.extension().filter(|extension| *extension == "json")?;
    serde_json::from_slice(&std::fs::read(path).ok()?)
        .ok()
        .filter(|state: &State| !state.fetched.plans.is_empty())
}

impl<'a> Destination<'a> {
    pub async fn take(
        context: &Context<'a>,
        out: &Path,
        wanted: &Wanted,
        renamed: Option<&ModelName>,
    ) -> Result<Self> {
        // Several models share a folder, and each has its own state there.
        let mut models = wanted.models();
        if let Some(name) = renamed {
            models += &format!(" as {name}");
        }
        let out = std::path::absolute(out).context("could not find the current folder")?;
        let base = context
            .home
            .join("fetched")
            .join(Digest::of(out.as_os_str().as_encoded_bytes()).short());
        let waiting = || context.progress.say("waiting for another fetch to the same place");
        let shared_lock = trtfarm_process::lock(&shared_lock_path(&out), waiting).await;
        let lock = trtfarm_process::lock(&base.with_extension("lock"), waiting).await;
        let journal = base.with_extension("undo");
        if Replacement::recover(&journal, &out) {
            context.progress.warn("an earlier fetch was killed before it was done, so the files from before it were put back");
        }
        let refusal = lock.as_ref().err().cloned();
        let destination = Self {
            progress: context.progress,
            state: base.with_extension(format!("{}.json", Digest::of(models).short())),
            journal,
            _lock: lock.ok(),
            _shared_lock: shared_lock.ok(),
            is_remembered: Cell::new(true),
        };
        if let Some(problem) = refusal {
            destination.warn_of_forgetting(&problem);
        }
        Ok(destination)
    }

    /// Where [`Self::journal`] is, whether or not it can be written.
    pub fn journal_path(&self) -> &Path {
        &self.journal
    }

    /// Where to record a replacement, so that it can be undone after a kill.
    pub fn journal(&self) -> Option<&Path> {
        if let Err(problem) = Staged::holding(&self.journal, b"[]") {
            self.warn_of_forgetting(&problem);
        }
        self.is_remembered.get().then_some(&self.journal)
    }

    pub fn state(&self) -> Option<State> {
        read_state(&self.state)
    }

    /// The states of all the models that were fetched to this path, this one's included.
    pub fn all_states(&self) -> Vec<State> {
        let entries = std::fs::read_dir(self.state.with_file_name(".")).into_iter().flatten();
        let paths = entries.flatten().map(|entry| entry.path());
        let here = paths.filter(|path| path.file_prefix() == self.state.file_prefix());
        here.filter_map(|path| read_state(&path)).collect()
    }

    pub fn save(&self, state: &State) {
        let saved = serde_json::to_vec(state)
            .or_problem(Code::BadInput, "could not record the fetch")
            .and_then(|text| Staged::holding(&self.state, &text))
            .and_then(Staged::commit_now);
        if let Err(problem) = saved {
            self.warn_of_forgetting(&problem);
        }
    }

    fn warn_of_forgetting(&self, why: &Problem) {
        if self.is_remembered.replace(false) {
            self.progress.warn(&format!("this host cannot remember its fetches: {}", why.message));
            self.progress.hint(
                "So it will not refuse an older revision, put the old files back after a kill, or \
                 repeat an --on-change that failed. Set TRTFARM_HOME to a folder that it can write to.",
            );
        }
    }
}
