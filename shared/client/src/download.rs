//! Fetches a file, checks every byte, and only then puts it in place.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http::Method;
use tempfile::NamedTempFile;
use tokio::time::Instant;
use trtfarm_core::digest::Hasher;
use trtfarm_core::file::{Blob, FileIndex};
use trtfarm_core::name::Namespace;
use trtfarm_core::{Code, Context, Digest, Problem, Result};

use crate::reuse::Reuse;
use crate::upload::blocking;
use crate::{Body, Client, OnBytes, PARALLEL};

/// How the names of unfinished files start.
const STAGING_PREFIX: &str = ".trtfarm-part-";

/// A checked file beside its destination. Dropping it leaves the destination as it was.
pub struct Staged {
    file: NamedTempFile,
    destination: PathBuf,
}

impl Staged {
    /// An empty file in the folder of `destination`, which is created if need be.
    pub fn beside(destination: &Path) -> Result<Self> {
        // Renaming over a device, such as /dev/null, would replace the device.
        if destination.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(Problem::input(format!("{} is not a regular file", destination.display()))
                .hint("Name a file to write or replace."));
        }
        let folder =
            destination.parent().filter(|p| !p.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut builder = tempfile::Builder::new();
        builder.prefix(STAGING_PREFIX);
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let file = std::fs::create_dir_all(folder).and_then(|()| builder.tempfile_in(folder));
        let file = file
            .or_problem(Code::BadInput, format_args!("could not write in {}", folder.display()));
        let file =
            file.map_err(|problem| problem.hint("Choose a folder that you can write to."))?;
        let _ = file.as_file().try_lock();
        Ok(Self { file, destination: destination.to_owned() })
    }

    /// The same, with `bytes` in it.
    pub fn holding(destination: &Path, bytes: &[u8]) -> Result<Self> {
        let mut staged = Self::beside(destination)?;
        staged.append(bytes).map(|()| staged)
    }

    pub fn destination(&self) -> &Path {
        &self.destination
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).context(self.step())
    }

    /// Replaces the destination in one step that survives a power cut.
    pub async fn commit(self) -> Result<()> {
        blocking(move || self.commit_now()).await
    }

    /// The same on this thread, for small files.
    pub fn commit_now(self) -> Result<()> {
        self.sync()?;
        self.commit_unsynced()
    }

    pub fn sync(&self) -> Result<()> {
        self.file.as_file().sync_all().context(self.step())
    }

    /// Replaces the destination in one step, for files that a power cut may take.
    pub fn commit_unsynced(self) -> Result<()> {
        let step = self.step();
        self.file.persist(&self.destination).map(drop).context(step)
    }

    fn step(&self) -> String {
        format!("could not write {}", self.destination.display())
    }
}

/// Removes the unfinished files that killed processes left in `folder`. A living one holds a lock on
/// its file from before the first byte.
pub fn sweep(folder: &Path) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let is_left =
            |file: File| file.metadata().is_ok_and(|it| it.len() > 0) && file.try_lock().is_ok();
        if entry.file_name().as_encoded_bytes().starts_with(STAGING_PREFIX.as_bytes())
            && File::open(entry.path()).is_ok_and(is_left)
        {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

/// Whether the file at `path` is `prefix` and then `blob`.
pub async fn is_in_place(path: &Path, prefix: &[u8], blob: Option<Blob>) -> bool {
    let (path, prefix, blob) =
        (path.to_owned(), prefix.to_vec(), blob.unwrap_or_else(|| Blob::of(b"")));
    let compare = move || {
        let (mut file, mut start) = (File::open(path).ok()?, vec![0; prefix.len()]);
        file.metadata()
            .ok()
            .filter(|metadata| metadata.len() == prefix.len() as u64 + blob.size)?;
        file.read_exact(&mut start).ok().filter(|()| start == prefix)?;
        let (mut hasher, mut buffer) = (Hasher::default(), vec![0; 1 << 18]);
        loop {
            match file.read(&mut buffer).ok()? {
                0 => return Some(hasher.finish() == blob.sha256),
                count => hasher.update(&buffer[..count]),
            }
        }
    };
    blocking(move || Ok(compare())).await == Ok(Some(true))
}

/// What several downloads share.
#[derive(Default)]
pub struct Transfer {
    pub reuse: Arc<Reuse>,
    /// In bytes a second.
    pub rate_limit: Option<u64>,
    /// The bytes that came from the farm.
    downloaded: AtomicU64,
    /// When the limit lets the next chunk be asked for.
    turn: Mutex<Option<Instant>>,
}

impl Transfer {
    pub fn new(reuse: Reuse, rate_limit: Option<u64>) -> Self {
        Self { reuse: Arc::new(reuse), rate_limit, ..Self::default() }
    }

    pub fn downloaded(&self) -> u64 {
        self.downloaded.load(Ordering::Relaxed)
    }

    async fn pace(&self, bytes: u64) {
        let Some(rate) = self.rate_limit else { return };
        let start = {
            let mut turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
            let start = turn.map_or_else(Instant::now, |turn| turn.max(Instant::now()));
            *turn = Some(start + Duration::from_secs_f64(bytes as f64 / rate.max(1) as f64));
            start
        };
        tokio::time::sleep_until(start).await;
    }
}

fn altered(what: &str, digest: Digest) -> Problem {
    Problem::new(Code::Corrupt, format!("the bytes received are not {what} {digest}")).hint(
        "Nothing was replaced. Try again; if it repeats, the store or a proxy is altering files.",
    )
}

impl Client {
    pub async fn download(
        &self,
        namespace: &Namespace,
        blob: Blob,
        destination: &Path,
        on_bytes: OnBytes<'_>,
    ) -> Result<Staged> {
        self.append_file(
            namespace,
            blob,
            Staged::beside(destination)?,
            &Transfer::default(),
            on_bytes,
        )
        .await
    }

    /// The chunks of a file, which nobody has vouched for until their bytes add up to it.
    pub async fn index(&self, namespace: &Namespace, blob: Blob) -> Result<FileIndex> {
        let index: FileIndex =
            self.get(&format!("/v1/namespaces/{namespace}/files/{}/index", blob.sha256)).await?;
        if index.file != blob || index.validate().is_err() {
            return Err(altered("file", blob.sha256));
        }
        Ok(index)
    }

    /// One chunk of `file`, checked.
    pub async fn chunk(
        &self,
        namespace: &Namespace,
        file: Blob,
        chunk: Blob,
        transfer: &Transfer,
    ) -> Result<Bytes> {
        let (reuse, keeper) = (Arc::clone(&transfer.reuse), Arc::clone(&transfer.reuse));
        if let Some(bytes) = blocking(move || Ok(reuse.find(chunk))).await? {
            return Ok(bytes.into());
        }
        transfer.pace(chunk.size).await;
        let path =
            format!("/v1/namespaces/{namespace}/files/{}/chunks/{}", file.sha256, chunk.sha256);
        let bytes = self.call(Method::GET, &path, Body::None).await?;
        transfer.downloaded.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        blocking(move || {
            if Blob::of(&bytes) != chunk {
                return Err(altered("chunk", chunk.sha256));
            }
            keeper.keep(chunk, &bytes);
            Ok(bytes)
        })
        .await
    }

    /// Adds a file's bytes to `staged`, and checks the whole of them.
    pub async fn append_file(
        &self,
        namespace: &Namespace,
        blob: Blob,
        mut staged: Staged,
        transfer: &Transfer,
        on_bytes: OnBytes<'_>,
    ) -> Result<Staged> {
        let chunks = futures::stream::iter(self.index(namespace, blob).await?.chunks);
        let mut chunks =
            chunks.map(|chunk| self.chunk(namespace, blob, chunk, transfer)).buffered(PARALLEL);
        let mut hasher = Hasher::default();
        while let Some(bytes) = chunks.try_next().await? {
            on_bytes(bytes.len() as u64);
            (staged, hasher) = blocking(move || {
                hasher.update(&bytes);
                staged.append(&bytes).map(|()| (staged, hasher))
            })
            .await?;
        }
        if hasher.finish() == blob.sha256 { Ok(staged) } else { Err(altered("file", blob.sha256)) }
    }
}
