//! Sends a file as the chunks that the store lacks.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use fastcdc::v2020::StreamCDC;
use futures::{StreamExt, TryStreamExt};
use http::Method;
use trtfarm_core::api::Upload;
use trtfarm_core::digest::Hasher;
use trtfarm_core::file::{Blob, CHUNK_SIZES, FileIndex, check_size};
use trtfarm_core::name::Namespace;
use trtfarm_core::record::Format;
use trtfarm_core::{Context, Digest, Result};

use crate::{Body, Client, OnBytes, PARALLEL};

/// A file on this host, split and hashed.
pub struct LocalFile {
    pub path: PathBuf,
    pub index: FileIndex,
}

/// Runs file work off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.context("a file operation was interrupted")?
}

impl LocalFile {
    pub async fn read(path: &Path) -> Result<Self> {
        let path = path.to_owned();
        blocking(move || Ok(Self { index: split(&path)?, path })).await
    }
}

fn split(path: &Path) -> Result<FileIndex> {
    let step = format!("could not read {}", path.display());
    let file = File::open(path).context(&step)?;
    check_size(file.metadata().context(&step)?.len())?;
    let (smallest, average, largest) = CHUNK_SIZES;
    let (mut whole, mut chunks) = (Hasher::default(), Vec::new());
    for chunk in StreamCDC::new(file, smallest as usize, average as usize, largest as usize) {
        let data = chunk.context(&step)?.data;
        whole.update(&data);
        chunks.push(Blob::of(&data));
    }
    let file = Blob { sha256: whole.finish(), size: chunks.iter().map(|chunk| chunk.size).sum() };
    Ok(FileIndex { format: Format::default(), file, chunks })
}

fn read_range(path: &Path, offset: u64, size: u64) -> Result<Vec<u8>> {
    let read = || {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(offset))?;
        let mut bytes = vec![0; size as usize];
        file.read_exact(&mut bytes).map(|()| bytes)
    };
    read().context(format_args!("could not read {}", path.display()))
}

impl Client {
    /// Stores `file`, and returns how many bytes had to be sent.
    pub async fn upload(
        &self,
        namespace: &Namespace,
        file: &LocalFile,
        on_bytes: OnBytes<'_>,
    ) -> Result<u64> {
        let path = format!("/v1/namespaces/{namespace}/uploads");
        let mut sent = 0;
        loop {
            let state: Upload = self.json(Method::POST, &path, Body::json(&file.index)).await?;
            if state.complete {
                on_bytes(file.index.file.size.saturating_sub(sent));
                return Ok(sent);
            }
            let mut missing: HashSet<Digest> = state.missing.into_iter().collect();
            let (mut wanted, mut offset) = (Vec::new(), 0);
            for chunk in &file.index.chunks {
                if missing.remove(&chunk.sha256) {
                    wanted.push((offset, *chunk));
                    sent += chunk.size;
                }
                offset += chunk.size;
            }
            let send =
                |(offset, chunk)| self.send_chunk(namespace, &file.path, offset, chunk, on_bytes);
            futures::stream::iter(wanted)
                .map(send)
                .buffer_unordered(PARALLEL)
                .try_collect::<()>()
                .await?;
        }
    }

    async fn send_chunk(
        &self,
        namespace: &Namespace,
        file: &Path,
        offset: u64,
        chunk: Blob,
        on_bytes: OnBytes<'_>,
    ) -> Result<()> {
        let file = file.to_owned();
        let bytes = blocking(move || read_range(&file, offset, chunk.size)).await?;
        let path = format!("/v1/namespaces/{namespace}/chunks/{}", chunk.sha256);
        self.call(Method::PUT, &path, Body::Binary(bytes.into())).await?;
        on_bytes(chunk.size);
        Ok(())
    }
}
