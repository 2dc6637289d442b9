//! Copies of the files that this process is storing and will then want, so that it need not fetch them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use trtfarm_core::file::Blob;
use trtfarm_core::{Context, Result};

use crate::blocking;
use crate::staged::Staged;

/// A spare only saves time: one that cannot be made is fetched. Those left over are removed.
#[derive(Default)]
pub struct Spares {
    /// Any file in the folder where they are wanted. Without one, none is made.
    neighbour: Option<PathBuf>,
    files: Mutex<BTreeMap<Blob, Staged>>,
}

impl Spares {
    pub fn beside(neighbour: Option<PathBuf>) -> Self {
        Self { neighbour, ..Self::default() }
    }

    fn files(&self) -> MutexGuard<'_, BTreeMap<Blob, Staged>> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Copies the file at `path` while `storing` works out what it is.
    pub async fn make(
        &self,
        path: &Path,
        storing: impl Future<Output = Result<Blob>>,
    ) -> Result<Blob> {
        let (Some(neighbour), path) = (self.neighbour.clone(), path.to_owned()) else {
            return storing.await;
        };
        let copying = blocking(move || {
            let staged = Staged::beside(&neighbour)?;
            let mut to = staged.share()?.1;
            let copy = std::fs::File::open(path).and_then(|mut it| std::io::copy(&mut it, &mut to));
            let size = copy.context(staged.step())?;
            staged.sync().map(|()| (staged, size))
        });
        let (blob, copy) = tokio::join!(storing, copying);
        let blob = blob?;
        self.files().extend(copy.ok().filter(|it| it.1 == blob.size).map(|it| (blob, it.0)));
        Ok(blob)
    }

    /// The copy of `file`, synced and ready to become `destination`.
    pub fn take(&self, file: Blob, destination: &Path) -> Option<Staged> {
        self.files().remove(&file)?.renamed(destination)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[tokio::test]
    async fn a_spare_becomes_a_file_in_its_own_folder_or_leaves_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let (path, blob) = (|name| folder.path().join(name), Blob::of(b"plan"));
        let spares = Spares::beside(Some(path("out/any")));
        fs::write(path("made"), "plan").unwrap();
        fs::create_dir_all(path("out/folder")).unwrap();
        for (name, is_taken) in [("elsewhere", false), ("out/folder", false), ("out/m.plan", true)]
        {
            spares.make(&path("made"), async { Ok(blob) }).await.unwrap();
            assert!(spares.take(Blob::of(b"other"), &path(name)).is_none());
            let placed = spares.take(blob, &path(name)).map(Staged::commit_unsynced);
            assert_eq!(placed, is_taken.then_some(Ok(())), "{name}");
        }
        spares.make(&path("made"), async { Ok(blob) }).await.unwrap();
        drop(spares);
        assert_eq!(fs::read(path("out/m.plan")).unwrap(), b"plan");
        assert_eq!(fs::read_dir(path("out")).unwrap().count(), 2);
    }
}
