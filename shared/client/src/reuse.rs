//! Chunks that this host has already: in its cache, or inside files that are being replaced.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use trtfarm_core::Digest;
use trtfarm_core::file::Blob;

use crate::download::Staged;
use crate::upload::LocalFile;

/// Nothing here is trusted or needed. Each chunk is checked as it is read, and one that cannot be
/// read or kept is downloaded.
#[derive(Default)]
pub struct Reuse {
    cache: Option<PathBuf>,
    /// Each chunk's file and offset.
    seeds: HashMap<Digest, (PathBuf, u64)>,
}

impl Reuse {
    pub async fn new(cache: Option<PathBuf>, files: &[PathBuf]) -> Self {
        let mut seeds = HashMap::new();
        for path in files.iter().filter(|path| path.is_file()) {
            let chunks = LocalFile::read(path).await.map(|file| file.index.chunks);
            let mut offset = 0;
            for chunk in chunks.unwrap_or_default() {
                seeds.insert(chunk.sha256, (path.clone(), offset));
                offset += chunk.size;
            }
        }
        Self { cache, seeds }
    }

    pub(crate) fn find(&self, chunk: Blob) -> Option<Vec<u8>> {
        let read = |path: &Path, offset| {
            let (mut file, mut bytes) = (File::open(path).ok()?, Vec::new());
            file.seek(SeekFrom::Start(offset)).ok()?;
            file.take(chunk.size).read_to_end(&mut bytes).ok()?;
            (Blob::of(&bytes) == chunk).then_some(bytes)
        };
        let cached = self.cached(chunk).and_then(|path| {
            let bytes = read(&path, 0)?;
            let _ = File::options()
                .write(true)
                .open(path)
                .and_then(|it| it.set_modified(SystemTime::now()));
            Some(bytes)
        });
        cached.or_else(|| {
            self.seeds.get(&chunk.sha256).and_then(|(path, offset)| read(path, *offset))
        })
    }

    /// This is also what lets a download that was cut short resume.
    pub(crate) fn keep(&self, chunk: Blob, bytes: &[u8]) {
        if let Some(Ok(mut file)) = self.cached(chunk).map(|path| Staged::beside(&path)) {
            let _ = file.append(bytes).and_then(|()| file.commit_unsynced());
        }
    }

    fn cached(&self, chunk: Blob) -> Option<PathBuf> {
        Some(self.cache.as_ref()?.join(chunk.sha256.to_string()))
    }

    /// Deletes the chunks used least recently, until the cache holds at most `bytes`.
    pub fn trim(&self, bytes: u64) {
        let entries = self.cache.iter().flat_map(fs::read_dir).flatten().flatten();
        let describe = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        };
        let (mut files, mut total) = (Vec::from_iter(entries.filter_map(describe)), 0);
        files.sort_by(|a, b| b.cmp(a));
        for (_, size, path) in files {
            total += size;
            if total > bytes {
                let _ = fs::remove_file(path);
            }
        }
    }
}
