//! Fetches a file, checks every byte, and only then puts it in place.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use futures::{StreamExt, TryStreamExt};
use http::Method;
use tempfile::NamedTempFile;
use trtfarm_core::digest::Hasher;
use trtfarm_core::file::{Blob, FileIndex};
use trtfarm_core::name::Namespace;
use trtfarm_core::{Code, Context, Problem, Result};

use crate::upload::blocking;
use crate::{Body, Client, OnBytes, PARALLEL};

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
        builder.prefix(".trtfarm-");
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let file = std::fs::create_dir_all(folder).and_then(|()| builder.tempfile_in(folder));
        let file = file
            .or_problem(Code::BadInput, format_args!("could not write in {}", folder.display()));
        let file =
            file.map_err(|problem| problem.hint("Choose a folder that you can write to."))?;
        Ok(Self { file, destination: destination.to_owned() })
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).context(self.step())
    }

    /// Replaces the destination in one step that survives a power cut.
    pub async fn commit(self) -> Result<()> {
        blocking(move || {
            self.file.as_file().sync_all().context(self.step())?;
            self.commit_unsynced()
        })
        .await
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

/// Whether the file at `path` is `blob` already.
pub async fn is_in_place(path: &Path, blob: Blob) -> bool {
    let path = path.to_owned();
    let compare = move || {
        let mut file = File::open(path).ok()?;
        file.metadata().ok().filter(|metadata| metadata.len() == blob.size)?;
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

impl Client {
    pub async fn download(
        &self,
        namespace: &Namespace,
        blob: Blob,
        destination: &Path,
        on_bytes: OnBytes<'_>,
    ) -> Result<Staged> {
        let base = &format!("/v1/namespaces/{namespace}/files/{}", blob.sha256);
        let index: FileIndex = self.get(&format!("{base}/index")).await?;
        let fetch = |chunk: Blob| async move {
            self.call(Method::GET, &format!("{base}/chunks/{}", chunk.sha256), Body::None).await
        };
        let mut chunks = futures::stream::iter(index.chunks).map(fetch).buffered(PARALLEL);
        let (mut staged, mut hasher, mut size) =
            (Staged::beside(destination)?, Hasher::default(), 0);
        while size <= blob.size
            && let Some(bytes) = chunks.try_next().await?
        {
            size += bytes.len() as u64;
            on_bytes(bytes.len() as u64);
            (staged, hasher) = blocking(move || {
                hasher.update(&bytes);
                staged.append(&bytes).map(|()| (staged, hasher))
            })
            .await?;
        }
        if (Blob { sha256: hasher.finish(), size }) != blob {
            return Err(Problem::new(Code::Corrupt, format!("the bytes received are not file {}", blob.sha256))
                .hint("Nothing was replaced. Try again; if it repeats, the store or a proxy is altering files."));
        }
        Ok(staged)
    }
}
