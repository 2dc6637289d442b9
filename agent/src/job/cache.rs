//! A bounded cache of the files that jobs have fetched.
//!
//! Its folder is its only record: an entry is `NAMESPACE/SHA256`, and was last used when it was last
//! modified. The cache only saves time, so its own failures never fail a job.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use trtfarm_base::size::MIB;
use trtfarm_client::Client;
use trtfarm_client::staged::is_in_place;
use trtfarm_core::Result;
use trtfarm_core::file::Blob;
use trtfarm_core::name::Namespace;
use trtfarm_host::free_disk;

/// The room that a disk must have for a host to count as working.
pub const LEAST_DISK: u64 = 64 * MIB;

pub struct Cache(Arc<CacheFolder>);

struct CacheFolder {
    folder: PathBuf,
    limit: u64,
    /// Held from making room until it is filled, so that slots cannot pass the limit together.
    adding: Mutex<()>,
}

impl Cache {
    pub fn new(folder: PathBuf, limit: u64) -> Self {
        let cache = CacheFolder { folder, limit, adding: Mutex::default() };
        // The limit may have been lowered since the last run.
        if let Err(error) = cache.shrink_to(limit) {
            tracing::warn!("could not trim the cache in {}: {error}", cache.folder.display());
        }
        Self(Arc::new(cache))
    }

    /// Gives way to a job whose files have so many bytes.
    pub async fn make_room(&self, input_bytes: u64) {
        let cache = self.0.clone();
        if let Err(error) = blocking(move || cache.make_room(input_bytes).map(drop)).await {
            tracing::warn!("could not trim the cache in {}: {error}", self.0.folder.display());
        }
    }

    /// Puts a copy of `file`, which the job may change, at `path`.
    pub async fn fetch(
        &self,
        client: &Client,
        namespace: &Namespace,
        file: Blob,
        path: &Path,
    ) -> Result<()> {
        self.fetch_by(namespace, file, path, client.download(namespace, file, path)).await?;
        if let Some(problem) = client.take_bucket_failure() {
            tracing::warn!("{}, so the coordinator sends files for now", problem.message);
        }
        Ok(())
    }

    async fn fetch_by(
        &self,
        namespace: &Namespace,
        file: Blob,
        path: &Path,
        download: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        if !(1..=self.0.limit).contains(&file.size) {
            return download.await;
        }
        let entry = self.0.folder.join(namespace.as_str()).join(file.sha256.to_string());
        let from = entry.clone();
        let to = path.to_owned();
        // The job's own copy is what is checked, so nothing can change after the check.
        if blocking(move || take(&from, &to)).await.is_ok()
            && is_in_place(path, &[], Some(file)).await
        {
            return Ok(());
        }
        download.await?;
        let cache = self.0.clone();
        let from = path.to_owned();
        if let Err(error) = blocking(move || cache.add(&from, &entry, file.size)).await {
            tracing::warn!("could not add to the cache in {}: {error}", self.0.folder.display());
        }
        Ok(())
    }
}

async fn blocking(work: impl FnOnce() -> io::Result<()> + Send + 'static) -> io::Result<()> {
    tokio::task::spawn_blocking(work).await?
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let mut from = File::open(from)?;
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    io::copy(&mut from, &mut File::create(to)?).map(drop)
}

fn mark_used(entry: &Path) -> io::Result<()> {
    File::options().write(true).open(entry)?.set_modified(SystemTime::now())
}

fn take(entry: &Path, path: &Path) -> io::Result<()> {
    mark_used(entry)?;
    copy(entry, path)
}

impl CacheFolder {
    /// Replaces whatever is at `entry`. An entry that is left half written fails its check later.
    fn add(&self, from: &Path, entry: &Path, size: u64) -> io::Result<()> {
        let _adding = self.adding.lock();
        let _ = fs::remove_file(entry);
        self.shrink_to(self.limit - size)?;
        if !self.make_room(size)? {
            return Ok(());
        }
        let added = copy(from, entry).and_then(|()| mark_used(entry));
        if added.is_err() {
            let _ = fs::remove_file(entry);
        }
        added
    }

    /// Says whether the disk then has room for three times `input_bytes`: a model, a converted or a
    /// cached copy of it, and its plan.
    fn make_room(&self, input_bytes: u64) -> io::Result<bool> {
        let wanted = input_bytes.saturating_mul(3).saturating_add(LEAST_DISK);
        let has_room = || free_disk(&self.folder).is_none_or(|free| free >= wanted);
        self.shrink_until(|_| has_room())?;
        Ok(has_room())
    }

    fn shrink_to(&self, bytes: u64) -> io::Result<()> {
        self.shrink_until(|held| held <= bytes)
    }

    /// Removes the entries used least recently, until `is_enough` with the bytes that are left.
    fn shrink_until(&self, is_enough: impl Fn(u64) -> bool) -> io::Result<()> {
        let inside = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        let mut entries = Vec::new();
        for entry in inside(&self.folder).flat_map(|namespace| inside(&namespace.path())) {
            let metadata = entry.metadata()?;
            entries.push((metadata.modified()?, metadata.len(), entry.path()));
        }
        entries.sort();
        let mut held: u64 = entries.iter().map(|(_, size, _)| size).sum();
        for (_, size, path) in entries {
            if is_enough(held) {
                break;
            }
            fs::remove_file(path)?;
            held -= size;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Fetches `text` as a job would, spoils the job's copy, and says whether it was a hit.
    async fn hits(cache: &Cache, namespace: &str, text: &str) -> bool {
        let job = tempfile::tempdir().unwrap();
        let downloaded = Cell::new(false);
        let path = job.path().join("model");
        let download = async {
            downloaded.set(true);
            fs::write(&path, text).unwrap();
            Ok(())
        };
        let file = Blob::of(text.as_bytes());
        cache.fetch_by(&namespace.parse().unwrap(), file, &path, download).await.unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
        fs::write(&path, "edited").unwrap();
        !downloaded.get()
    }

    fn held(folder: &Path) -> usize {
        fs::read_dir(folder.join("a")).map_or(0, Iterator::count)
    }

    #[tokio::test]
    async fn the_entry_used_least_recently_goes_first() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().into(), 8);
        let mut seen = String::new();
        for text in ["1111", "2222", "1111", "3333", "too large", "1111", "3333", "2222"] {
            seen.push(if hits(&cache, "a", text).await { 'y' } else { 'n' });
        }
        assert_eq!(seen, "nnynnyyn");
        assert!(!hits(&cache, "b", "2222").await, "namespaces share nothing");
    }

    #[tokio::test]
    async fn a_damaged_entry_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().into(), 8);
        hits(&cache, "a", "1111").await;
        fs::write(folder.path().join(format!("a/{}", Blob::of(b"1111").sha256)), "1112").unwrap();
        assert!(!hits(&cache, "a", "1111").await);
        assert!(hits(&cache, "a", "1111").await);
    }

    #[tokio::test]
    async fn the_limit_holds_for_many_slots_and_when_it_is_lowered() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().into(), 12);
        let texts: Vec<String> = (0..40).map(|number| format!("{:04}", number % 7)).collect();
        futures::future::join_all(texts.iter().map(|text| hits(&cache, "a", text))).await;
        assert_eq!(held(folder.path()), 3);
        let none = Cache::new(folder.path().into(), 0);
        assert!(!hits(&none, "a", "0001").await);
        assert_eq!(held(folder.path()), 0);
    }
}
