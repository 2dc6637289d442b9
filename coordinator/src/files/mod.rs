//! Taking in files, and giving out their chunks.

mod transit;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, Stream};
use parking_lot::Mutex;
use trtfarm_base::time::Clock;
use trtfarm_core::api::{LOCATION_LIFETIME, LOCATIONS_PER_PAGE, Locations};
use trtfarm_core::api::{MAX_WAIT_SECONDS, Upload};
use trtfarm_core::file::{Blob, FileIndex, MAX_CHUNK};
use trtfarm_core::name::Namespace;
use trtfarm_core::{Code, Context, Digest, Problem, Result};
use trtfarm_store::Store;

use self::transit::Transit;
use crate::new_serial;

type Commit = Shared<BoxFuture<'static, Result<()>>>;

pub struct Files {
    store: Arc<Store>,
    clock: Clock,
    /// The files being read back. A large one outlasts a request, and equal uploads share the work.
    commits: Mutex<HashMap<(Namespace, Digest), Commit>>,
    pub(crate) transit: Transit,
}

impl Files {
    pub(crate) fn new(store: Arc<Store>, clock: Clock) -> Self {
        Self { store, clock, commits: Mutex::default(), transit: Transit::default() }
    }

    /// Says which chunks of a file are missing, and publishes the file once none is. If the
    /// uploader `has_sent` them all, reading the file back is the only look for them. `uploader` is
    /// the id of a token to remember a new file for.
    pub async fn upload(
        self: &Arc<Self>,
        namespace: Namespace,
        index: FileIndex,
        has_sent: bool,
        uploader: Option<String>,
    ) -> Result<Upload> {
        if self.store.has_file(&namespace, index.file).await? {
            return Ok(Upload { complete: true, missing: vec![] });
        }
        self.store.begin_upload(&namespace, &index, &new_serial(&self.clock), has_sent).await?;
        if has_sent {
            match self.read_back(namespace.clone(), index.clone(), uploader.clone()).await {
                Err(Problem { code: Code::Corrupt, .. }) => {}
                result => return result,
            }
        }
        let missing = self.store.missing_chunks(&namespace, &index).await?;
        if !missing.is_empty() {
            return Ok(Upload { complete: false, missing });
        }
        self.read_back(namespace, index, uploader).await
    }

    async fn read_back(
        self: &Arc<Self>,
        namespace: Namespace,
        index: FileIndex,
        uploader: Option<String>,
    ) -> Result<Upload> {
        let commit = self.commit(namespace, index, uploader);
        let finished = tokio::time::timeout(Duration::from_secs(MAX_WAIT_SECONDS), commit).await;
        Ok(Upload { complete: finished.ok().transpose()?.is_some(), missing: vec![] })
    }

    fn commit(
        self: &Arc<Self>,
        namespace: Namespace,
        index: FileIndex,
        uploader: Option<String>,
    ) -> Commit {
        let key = (namespace, Digest::of_json("commit", &index));
        let start = |key: &(Namespace, Digest)| {
            let files = Arc::clone(self);
            let key = key.clone();
            let task = tokio::spawn(async move {
                let result = files
                    .store
                    .commit_file(&key.0, &index, &new_serial(&files.clock), uploader)
                    .await;
                files.commits.lock().remove(&key);
                result
            });
            task.map(|joined| joined.context("could not check a file")?).boxed().shared()
        };
        self.commits.lock().entry(key).or_insert_with_key(start).clone()
    }

    pub async fn put_chunk(
        &self,
        namespace: &Namespace,
        digest: Digest,
        bytes: Bytes,
    ) -> Result<()> {
        if bytes.len() as u64 > MAX_CHUNK {
            return Err(Problem::new(
                Code::TooLarge,
                format!("a chunk may have {MAX_CHUNK} bytes"),
            ));
        }
        self.store.put_chunk(namespace, digest, bytes).await
    }

    pub async fn index(&self, namespace: &Namespace, file: Digest) -> Result<Arc<FileIndex>> {
        self.store.file(namespace, file).await?.ok_or_else(|| {
            Problem::new(Code::NotFound, format!("namespace `{namespace}` has no file {file}"))
        })
    }

    /// A page of URLs for a file's chunks, from position `first` on.
    pub async fn locate(
        &self,
        namespace: &Namespace,
        index: &FileIndex,
        first: usize,
    ) -> Result<Locations> {
        let rest = index.chunks.get(first..).unwrap_or_default();
        let page = &rest[..rest.len().min(LOCATIONS_PER_PAGE)];
        match self.store.chunk_urls(namespace, page, LOCATION_LIFETIME).await? {
            Some(urls) => Ok(Locations { urls }),
            None => Err(Problem::new(Code::NotFound, "this coordinator gives out no bucket URLs")
                .hint("Get the chunks from it, or start it with --direct-downloads.")),
        }
    }

    pub async fn chunk(&self, namespace: &Namespace, digest: Digest) -> Result<Bytes> {
        self.store.chunk(namespace, digest).await
    }

    pub fn read(
        &self,
        namespace: &Namespace,
        index: &FileIndex,
    ) -> impl Stream<Item = Result<Bytes>> + use<> {
        self.store.read_file(namespace, index)
    }

    /// Refuses to go on without these files.
    pub(crate) async fn require(&self, namespace: &Namespace, files: Vec<Blob>) -> Result<()> {
        let require = async |file: &Blob| {
            if self.store.has_file(namespace, *file).await? {
                return Ok(());
            }
            let Blob { sha256, size } = file;
            let message =
                format!("file {sha256} of {size} bytes is not in namespace `{namespace}`");
            Err(Problem::new(Code::MissingFile, message).hint("Upload it to that namespace first."))
        };
        futures::future::try_join_all(files.iter().map(require)).await?;
        Ok(())
    }
}
