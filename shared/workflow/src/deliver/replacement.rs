//! Replaces a set of files so that, whatever happens, the old set can be had back.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use trtfarm_client::staged::{Staged, sweep_empty_too};
use trtfarm_core::{Context, Digest, Result, record};

use super::curtain::Curtain;
use super::{Item, Ready};
use crate::Progress;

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
    /// The folder whose files change as one, if it is among such.
    #[serde(default)]
    whole: Option<PathBuf>,
}

impl Entry {
    /// A whole release keeps these at its top, so that a model's own folder can go.
    fn backup(&self) -> PathBuf {
        let folder = self.whole.as_deref().or(self.path.parent()).unwrap_or(&self.path);
        let within = self.path.strip_prefix(folder).unwrap_or(&self.path);
        folder.join(format!(
            ".trtfarm-old-{}",
            Digest::of(within.as_os_str().as_encoded_bytes()).short()
        ))
    }
}

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).context("could not find the current folder")
}

/// Where the real `path` is, whether or not a curtain is drawn.
fn real(curtain: Option<&Curtain>, path: &Path) -> PathBuf {
    curtain.map_or_else(|| path.to_owned(), |curtain| curtain.behind(path))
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
        let entry = |path| Entry { path, existed: false, is_folder: true, whole: None };
        let mut replacement =
            Self { journal: None, entries: missing.into_iter().map(entry).collect() };
        if !replacement.entries.is_empty() {
            // A host that cannot keep a journal still fetches.
            let _ = replacement.write_journal(journal);
        }
        Ok(replacement)
    }

    /// Puts the new files in place and removes the `obsolete` ones. If they are all in the folder
    /// `whole`, that shows either the old ones or the new ones at every moment.
    pub fn apply(
        &mut self,
        ready: Ready,
        obsolete: &[PathBuf],
        (whole, progress): (Option<&Path>, &dyn Progress),
        journal: Option<&Path>,
    ) -> Result<()> {
        let whole = whole.map(absolute).transpose()?;
        let new: Vec<PathBuf> = ready.destinations().map(absolute).collect::<Result<_>>()?;
        for path in new.iter().chain(obsolete) {
            let entry = Entry {
                path: path.clone(),
                existed: path.exists(),
                is_folder: false,
                whole: whole.clone(),
            };
            let old = entry.backup();
            let _ = fs::remove_file(&old);
            if entry.existed {
                let kept = fs::hard_link(path, &old).or_else(|_| fs::copy(path, &old).map(drop));
                kept.context(format_args!("could not keep the old {}", path.display()))?;
            }
            self.entries.push(entry);
        }
        if let Some(journal) = journal {
            self.write_journal(journal)?;
        }
        let curtain = self.draw_curtain().unwrap_or_else(|error| {
            progress.warn(&format!("the files change one by one, since their folder cannot be exchanged as a whole: {error}"));
            progress.hint(
                "A kill just then leaves half of a release until the next fetch. To rule that out on \
                 Linux, give --out a folder that is no mount point, within one that you can write to.",
            );
            None
        });
        let curtain = curtain.as_ref();
        ready.commit_at(&Vec::from_iter(new.iter().map(|path| real(curtain, path))))?;
        for path in obsolete {
            let _ = fs::remove_file(real(curtain, path));
            let emptied = path
                .ancestors()
                .skip(1)
                .take_while(|it| whole.as_deref().is_some_and(|top| top != *it));
            emptied.for_each(|folder| drop(fs::remove_dir(real(curtain, folder))));
        }
        let Some((curtain, whole)) = curtain.zip(whole) else { return Ok(()) };
        // The new files were moved out of the twin, and the real folder still has their first names.
        for folder in
            new.iter().flat_map(|path| path.ancestors().skip(1)).filter(|it| it.starts_with(&whole))
        {
            sweep_empty_too(&curtain.behind(folder));
        }
        curtain.lift().context(format_args!("could not put {} back", whole.display()))
    }

    /// Only the files of a whole release need one. It may be drawn already.
    fn draw_curtain(&self) -> std::io::Result<Option<Curtain>> {
        let Some(whole) = self.entries.iter().find_map(|entry| entry.whole.as_ref()) else {
            return Ok(None);
        };
        let curtain = Curtain::of(whole)?;
        if curtain.left_drawn().is_none() {
            let paths = self.entries.iter().map(|entry| entry.path.as_path());
            curtain.draw(paths, record::encode(&self.entries).as_bytes())?;
        }
        Ok(Some(curtain))
    }

    pub fn keep(mut self) {
        self.remove_journal();
        for entry in self.entries.drain(..).filter(|entry| entry.existed) {
            let _ = fs::remove_file(entry.backup());
        }
    }

    /// Undoes a replacement at `out` whose process was killed before it decided, and says whether
    /// that had put any file in place.
    pub fn recover(journal: &Path, out: &Path) -> bool {
        let curtain = Curtain::of(out).ok();
        curtain.iter().for_each(Curtain::remove_twin);
        // A curtain has the entries too, for a host that keeps no journal.
        let written = curtain.and_then(|it| it.left_drawn()).or_else(|| fs::read(journal).ok());
        let Some(entries) = written.and_then(|bytes| serde_json::from_slice(&bytes).ok()) else {
            return false;
        };
        let mut killed = Self { journal: Some(journal.to_owned()), entries };
        let had_files = killed.entries.iter().any(|entry| !entry.is_folder);
        killed.roll_back();
        had_files
    }

    fn roll_back(&mut self) {
        // Without one, the old files must come back all the same.
        let curtain = self.draw_curtain().ok().flatten();
        let (folders, files): (Vec<_>, Vec<_>) =
            self.entries.drain(..).rev().partition(|it| it.is_folder);
        for entry in files {
            let [path, old] = [&entry.path, &entry.backup()].map(|it| real(curtain.as_ref(), it));
            if entry.existed {
                let _ = fs::create_dir_all(path.with_file_name(""))
                    .and_then(|()| fs::rename(&old, &path));
            } else {
                let _ = fs::remove_file(&path);
            }
            // Renaming one link of a file over another does nothing.
            let _ = fs::remove_file(old);
        }
        let (within, above): (Vec<_>, Vec<_>) = folders
            .iter()
            .partition(|it| curtain.as_ref().is_some_and(|curtain| curtain.hides(&it.path)));
        within.iter().for_each(|folder| remove_new_folder(&real(curtain.as_ref(), &folder.path)));
        if curtain.is_some_and(|curtain| curtain.lift().is_err()) {
            return;
        }
        above.iter().for_each(|folder| remove_new_folder(&folder.path));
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

/// It stays if someone else has put a file there since.
fn remove_new_folder(path: &Path) {
    sweep_empty_too(path);
    let _ = fs::remove_dir(path);
}

/// A fetch can be interrupted at any `await`, and must then leave the old files.
impl Drop for Replacement {
    fn drop(&mut self) {
        self.roll_back();
    }
}
