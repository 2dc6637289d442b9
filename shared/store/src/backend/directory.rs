//! A store in a folder of this host.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use object_store::local::LocalFileSystem;
use object_store::path::Path as Location;
use quick_cache::sync::Cache;
use trtfarm_core::{Context, Result};
use walkdir::WalkDir;

use super::stem;

/// A folder can change again within the tick of its time stamp, which is 2 seconds at worst.
const SETTLED: Duration = Duration::from_secs(3);
const SORTED_FOLDERS: usize = 32;

pub struct Directory {
    root: PathBuf,
    /// A file system cannot list from a name on, so folders that are paged through are kept here,
    /// each with the time of its last change.
    sorted: Cache<PathBuf, (SystemTime, Arc<[String]>)>,
}

impl Directory {
    pub fn open(path: &Path) -> Result<(Self, LocalFileSystem)> {
        let step = format!("could not open the store at {}", path.display());
        let mut folders = std::fs::DirBuilder::new();
        // It holds every model, so a new one is for its own user alone.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        folders.recursive(true).create(path).context(&step)?;
        let store = LocalFileSystem::new_with_prefix(path).context(&step)?;
        let root = std::path::absolute(path).context(&step)?;
        let directory = Self { root, sorted: Cache::new(SORTED_FOLDERS) };
        Ok((directory, store.with_fsync(true).with_automatic_cleanup(true)))
    }

    /// The library's own listing describes each entry, which takes ten times as long.
    pub async fn children(&self, path: &Location) -> object_store::Result<Vec<String>> {
        let folder = self.root.join(path.as_ref());
        blocking(move || read_names(&folder)).await
    }

    pub async fn sorted_children(
        self: &Arc<Self>,
        path: &Location,
    ) -> object_store::Result<Arc<[String]>> {
        let folder = self.root.join(path.as_ref());
        let directory = Arc::clone(self);
        blocking(move || directory.read_sorted(folder)).await
    }

    fn read_sorted(&self, folder: PathBuf) -> io::Result<Arc<[String]>> {
        let changed = folder.metadata().and_then(|it| it.modified()).ok();
        if let Some((then, names)) = self.sorted.get(&folder)
            && changed == Some(then)
        {
            return Ok(names);
        }
        let settled = changed.filter(|time| *time + SETTLED < SystemTime::now());
        let mut names = read_names(&folder)?;
        names.sort_unstable();
        let names = Arc::<[String]>::from(names);
        if let Some(time) = settled {
            self.sorted.insert(folder, (time, Arc::clone(&names)));
        }
        Ok(names)
    }

    pub async fn delete_unfinished(&self, age: Duration) -> Result<u64> {
        let root = self.root.clone();
        let delete = move || {
            let mut bytes = 0;
            // Whatever cannot be read or deleted now is left for the next time.
            for entry in WalkDir::new(root).into_iter().flatten() {
                if is_unfinished(&entry.file_name().to_string_lossy())
                    && let Ok(file) = entry.metadata()
                    && file.modified().is_ok_and(|time| time + age < SystemTime::now())
                    && std::fs::remove_file(entry.path()).is_ok()
                {
                    bytes += file.len();
                }
            }
            bytes
        };
        tokio::task::spawn_blocking(delete).await.context("could not look for unfinished writes")
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> object_store::Result<T> {
    let failed =
        |error: io::Error| object_store::Error::Generic { store: "folder", source: error.into() };
    tokio::task::spawn_blocking(work).await?.map_err(failed)
}

/// An object that is still being written has `#` and a number after its name.
fn is_unfinished(name: &str) -> bool {
    name.rsplit_once('#').is_some_and(|(_, number)| number.parse::<u64>().is_ok())
}

fn read_names(folder: &Path) -> io::Result<Vec<String>> {
    let read = || {
        let name = |entry: std::fs::DirEntry| {
            let name = entry.file_name().to_string_lossy().into_owned();
            if entry.file_type().is_ok_and(|it| it.is_dir()) {
                name
            } else {
                stem(&name).to_owned()
            }
        };
        std::fs::read_dir(folder)?.map(|entry| entry.map(name)).collect::<io::Result<Vec<_>>>()
    };
    match read() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(Vec::new())
        }
        names => Ok(names?.into_iter().filter(|name| !is_unfinished(name)).collect()),
    }
}
