//! Sends a file as the chunks that the store lacks.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use futures::TryStreamExt;
use http::Method;
use trtfarm_core::api::Upload;
use trtfarm_core::file::Blob;
use trtfarm_core::name::Namespace;
use trtfarm_core::{Context, Digest, Result};

use crate::split::LocalFile;
use crate::window::{MODEST, in_window};
use crate::{Body, Client, OnBytes, blocking};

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
        let mut sent = 0;
        let mut query = "";
        loop {
            let path = format!("/v1/namespaces/{namespace}/uploads{query}");
            let state: Upload = self.json(Method::POST, &path, Body::json(&file.index)).await?;
            if state.complete {
                on_bytes(file.index.file.size.saturating_sub(sent));
                return Ok(sent);
            }
            let mut missing: HashSet<Digest> = state.missing.into_iter().collect();
            let mut wanted = Vec::new();
            let mut offset = 0;
            for chunk in &file.index.chunks {
                if missing.remove(&chunk.sha256) {
                    wanted.push((offset, *chunk));
                    sent += chunk.size;
                }
                offset += chunk.size;
            }
            let send =
                |(offset, chunk)| self.send_chunk(namespace, &file.path, offset, chunk, on_bytes);
            in_window(MODEST, wanted.into_iter().map(send)).try_collect::<()>().await?;
            query = "?sent=true";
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
