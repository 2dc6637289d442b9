//! Fetches a file, checks every byte, and only then puts it in place.

use parking_lot::Mutex;
use std::path::Path;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use futures::future::OptionFuture;
use http::Method;
use tokio::time::Instant;
use trtfarm_core::api::OfferedFile;
use trtfarm_core::file::{Blob, FileIndex};
use trtfarm_core::name::Namespace;
use trtfarm_core::{Code, Context, Digest, Problem, Result};

use crate::direct::Direct;
use crate::reuse::Reuse;
use crate::sink::Sink;
use crate::staged::Staged;
use crate::window::{MODEST, WIDE, in_window};
use crate::{Body, Client, OnBytes, blocking};

/// Weights compress by under a tenth, at about ten times this many bytes a second. On a faster link
/// that would cost more time than it saves.
const FAST_LINK: f64 = 40e6;

/// What several downloads share.
#[derive(Default)]
pub struct Transfer {
    pub reuse: Arc<Reuse>,
    /// In bytes a second.
    pub rate_limit: Option<u64>,
    /// Whether its files are only for a job, and will not be synced.
    is_scratch: bool,
    /// The bytes that came from the farm, and when the first were asked for.
    downloaded: AtomicU64,
    started: OnceLock<Instant>,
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

    fn is_fast(&self) -> bool {
        let elapsed = self.started.get_or_init(Instant::now).elapsed();
        self.downloaded() as f64 > FAST_LINK * elapsed.as_secs_f64()
    }

    async fn pace(&self, bytes: u64) {
        let Some(rate) = self.rate_limit else { return };
        let start = {
            let mut turn = self.turn.lock();
            let start = turn.map_or_else(Instant::now, |turn| turn.max(Instant::now()));
            *turn = Some(start + Duration::from_secs_f64(bytes as f64 / rate.max(1) as f64));
            start
        };
        tokio::time::sleep_until(start).await;
    }
}

fn altered(what: &str, digest: Digest) -> Problem {
    Problem::new(Code::Corrupt, format!("the bytes received are not {what} {digest}")).hint(
        "Nothing was replaced. If it repeats, a proxy is altering files or the store is damaged, which `trtfarm fsck` shows.",
    )
}

/// A file on the farm.
pub struct RemoteFile<'a> {
    client: &'a Client,
    path: String,
    /// Nobody has vouched for its chunks until their bytes add up to the file.
    pub index: FileIndex,
    direct: Option<Direct<'a>>,
}

impl RemoteFile<'_> {
    /// The chunk at `position`, checked.
    pub async fn chunk(&self, position: usize, transfer: &Transfer) -> Result<Bytes> {
        let bytes = self.unchecked_chunk(position, transfer).await?;
        let chunk = self.index.chunks[position];
        if Blob::of(&bytes) == chunk { Ok(bytes) } else { Err(altered("chunk", chunk.sha256)) }
    }

    async fn unchecked_chunk(&self, position: usize, transfer: &Transfer) -> Result<Bytes> {
        let chunk = self.index.chunks[position];
        if let Some(bytes) = transfer.reuse.find(chunk).await {
            return Ok(bytes);
        }
        transfer.pace(chunk.size).await;
        let direct = OptionFuture::from(self.direct.as_ref().map(|it| it.chunk(position, chunk)));
        let bytes = match direct.await.flatten() {
            Some(bytes) => bytes,
            None => {
                let takes_zstd = self.client.transport.is_remote() && !transfer.is_fast();
                let path = format!("{}/chunks/{}", self.path, chunk.sha256);
                Client { takes_zstd, ..self.client.clone() }
                    .call(Method::GET, &path, Body::None)
                    .await?
            }
        };
        transfer.downloaded.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        expand(bytes, chunk.size as usize).ok_or_else(|| altered("chunk", chunk.sha256))
    }
}

impl Client {
    /// For a file that a power cut may take.
    pub async fn download(
        &self,
        namespace: &Namespace,
        blob: Blob,
        destination: &Path,
    ) -> Result<()> {
        let staged = Staged::beside(destination)?;
        let transfer = Transfer { is_scratch: true, ..Transfer::default() };
        self.append_file(namespace, blob, &staged, &transfer, &|_| {}).await?;
        staged.commit_unsynced()
    }

    /// The way to a file's chunks.
    pub async fn open(&self, namespace: &Namespace, blob: Blob) -> Result<RemoteFile<'_>> {
        let path = format!("/v1/namespaces/{namespace}/files/{}", blob.sha256);
        let OfferedFile { index, direct } = self.get(&format!("{path}/index")).await?;
        if index.file != blob || index.validate().is_err() {
            return Err(altered("file", blob.sha256));
        }
        let direct = (direct && self.uses_bucket()).then(|| Direct::new(self, &path));
        Ok(RemoteFile { client: self, path, index, direct })
    }

    /// Adds a file's bytes to `staged`, and checks the whole of them.
    pub async fn append_file(
        &self,
        namespace: &Namespace,
        blob: Blob,
        staged: &Staged,
        transfer: &Transfer,
        on_bytes: OnBytes<'_>,
    ) -> Result<()> {
        let remote = self.open(namespace, blob).await?;
        let index = &remote.index;
        let (path, file) = staged.share()?;
        let sink =
            Sink { file, copy: transfer.reuse.keep(index, path), is_lasting: !transfer.is_scratch };
        let (send, chunks) = tokio::sync::mpsc::channel(2);
        let most = if remote.direct.is_some() && !transfer.is_scratch { WIDE } else { MODEST };
        let wanted =
            (0..index.chunks.len()).map(|position| remote.unchecked_chunk(position, transfer));
        let feed = async move {
            let mut arriving = pin!(in_window(most, wanted));
            while let Some(bytes) = arriving.try_next().await? {
                on_bytes(bytes.len() as u64);
                if send.send(bytes).await.is_err() {
                    break;
                }
            }
            Ok(())
        };
        let step = staged.step();
        let ((), digest) = tokio::try_join!(feed, blocking(|| sink.fill(chunks).context(step)))?;
        if digest != blob.sha256 {
            return Err(altered("file", blob.sha256));
        }
        if self.transport.is_remote() {
            transfer.reuse.expect(staged.destination(), index);
        }
        Ok(())
    }
}

/// A chunk of `size` bytes, from either of the forms in which it is sent.
fn expand(bytes: Bytes, size: usize) -> Option<Bytes> {
    if bytes.len() == size {
        return Some(bytes);
    }
    zstd::bulk::decompress(&bytes, size).ok().filter(|it| it.len() == size).map(Bytes::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chunk_expands_to_its_own_size_and_no_further() {
        let packed = Bytes::from(zstd::bulk::compress(&[7; 1000], 1).unwrap());
        assert_eq!(expand(packed.clone(), 1000).unwrap(), vec![7; 1000]);
        assert_eq!((expand(packed.clone(), 999), expand(packed, 1001)), (None, None));
        assert_eq!(expand("plain".into(), 5).unwrap(), "plain");
    }
}
