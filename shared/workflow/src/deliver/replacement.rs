//! Replaces a set of files so that, whatever happens, the old set can be had back.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use trtfarm_client::staged::{Staged, sweep_empty_too};
use trtfarm_core::{Context, Digest, Result, record};

use super::{Item, Ready};

/// Unless this is kept, dropping it puts the old files back and removes the folders that are new.
pub struct Replacement {
    journal: Option<PathBuf>,
    /// They are undone from the last to the first.
    entries: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    path: PathBuf,
    existed: bool,
    #[serde(default)]
    is_folder: bool,
}

fn backup(path: &Path) -> PathBuf {
    let name = Digest::of(path.file_name().unwrap_or_default().as_encoded_bytes());
    path.with_file_name(format!(".trtfarm-old-{}", name.short()))
}

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).context("could not find the current folder")
}

impl Replacement {
    /// Notes which folders of `items` do not exist yet, so it must come before they are staged.
    /// `journal` lets [`Self::recover`] remove them if this process is killed.
    pub fn begin(items: &[&Item], journal: &Path) -> Result<Self> {
        let mut missing = BTreeSet::new();
        for item in items {
            let path = absolute(&item.path)?;
            let folders = path.ancestors().skip(1).take_while(|it| it.symlink_metadata().is_err());
            missing.extend(folders.map(Path::to_owned));
        }
        let entry = |path| Entry { path, existed: false, is_folder: true };
        let mut replacement =
            Self { journal: None, entries: missing.into_iter().map(entry).collect() };
        if !replacement.entries.is_empty() {
            // A host that cannot keep a journal still fetches.
            let _ = replacement.write_journal(journal);
        }
        Ok(replacement)
    }

    /// Puts the new files in place and removes the `obsolete` ones.
    pub fn apply(
        &mut self,
        ready: Ready,
        obsolete: &[PathBuf],
        journal: Option<&Path>,
    ) -> Result<()> {
        for path in ready.destinations().chain(obsolete.iter().map(PathBuf::as_path)) {
            let path = absolute(path)?;
            let old = backup(&path);
            let existed = path.exists();
            let _ = fs::remove_file(&old);
            if existed {
                let kept = fs::hard_link(&path, &old).or_else(|_| fs::copy(&path, &old).map(drop));
                kept.context(format_args!("could not keep the old {}", path.display()))?;
            }
            self.entries.push(Entry { path, existed, is_folder: false });
        }
        if let Some(journal) = journal {
            self.write_journal(journal)?;
        }
        ready.commit()?;
        for path in obsolete {
            let _ = fs::remove_file(path);
        }
        Ok(())
    }

    pub fn keep(mut self) {
        self.remove_journal();
        for entry in self.entries.drain(..).filter(|entry| entry.existed) {
            let _ = fs::remove_file(backup(&entry.path));
        }
    }

    /// Undoes a replacement whose process was killed before it decided, and says whether that had
    /// put any file in place.
    pub fn recover(journal: &Path) -> bool {
        let entries = fs::read(journal).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let Some(entries) = entries else { return false };
        let mut killed = Self { journal: Some(journal.to_owned()), entries };
        let had_files = killed.entries.iter().any(|entry| !entry.is_folder);
        killed.roll_back();
        had_files
    }

    fn roll_back(&mut self) {
        for Entry { path, existed, is_folder } in self.entries.drain(..).rev() {
            if is_folder {
                sweep_empty_too(&path);
                // It stays if someone else has put a file there since.
                let _ = fs::remove_dir(&path);
                continue;
            }
            let old = backup(&path);
            let _ = if existed { fs::rename(&old, &path) } else { fs::remove_file(&path) };
            // Renaming one link of a file over another does nothing.
            let _ = fs::remove_file(old);
        }
        self.remove_journal();
    }

    fn write_journal(&mut self, journal: &Path) -> Result<()> {
        Staged::holding(journal, record::encode(&self.entries).as_bytes())?.commit_now()?;
        self.journal = Some(journal.to_owned());
        Ok(())
    }

    fn remove_journal(&mut self) {
        if let Some(journal) = self.journal.take() {
            let _ = fs::remove_file(journal);
        }
    }
}

/// A fetch can be interrupted at any `await`, and must then leave the old files.
impl Drop for Replacement {
    fn drop(&mut self) {
        self.roll_back();
    }
}
