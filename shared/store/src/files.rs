//! Files, stored as chunks. A file exists once its index does, and that is written last.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use trtfarm_base::digest::Hasher;
use trtfarm_core::file::{Blob, FileIndex};
use trtfarm_core::id::Serial;
use trtfarm_core::name::Namespace;
use trtfarm_core::{Digest, Problem, Result};

use crate::Store;
use crate::objects::{PARALLEL, damaged, lost};
use crate::path::{Folder, Item, ObjectPath};

/// How far ahead a file is read. With several at once, each new one gets a smaller share.
const CHUNKS_AHEAD: usize = 32;

#[derive(Clone)]
pub(crate) struct ByChunks;

impl<K> quick_cache::Weighter<K, Arc<FileIndex>> for ByChunks {
    fn weight(&self, _: &K, index: &Arc<FileIndex>) -> u64 {
        index.chunks.len() as u64 + 256
    }
}

fn chunk_path(namespace: &Namespace, digest: Digest) -> ObjectPath {
    Item::Chunk(digest).within(namespace)
}

fn upload_path(namespace: &Namespace, index: &FileIndex, now: &Serial) -> ObjectPath {
    let period = now.period().to_owned();
    Item::Upload { period, index: Digest::of_json("upload", index) }.within(namespace)
}

/// Counts as one of the store's readers for as long as it exists.
struct Reader {
    store: Arc<Store>,
    /// How many there were when it began, with itself.
    among: usize,
}

impl Reader {
    fn of(store: &Arc<Store>) -> Self {
        let others = store.readers.fetch_add(1, Ordering::Relaxed);
        Self { store: Arc::clone(store), among: others + 1 }
    }

    fn store(&self) -> Arc<Store> {
        Arc::clone(&self.store)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.store.readers.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Store {
    /// Records the intent to store a file. Doing that before looking for its chunks lets garbage
    /// collection see every chunk that a writer may skip. A refused write is slow, so a record that
    /// `is_expected` is looked for first.
    pub async fn begin_upload(
        &self,
        namespace: &Namespace,
        index: &FileIndex,
        now: &Serial,
        is_expected: bool,
    ) -> Result<()> {
        index.validate()?;
        let path = upload_path(namespace, index, now);
        if !(is_expected && self.objects.exists(&path).await?) {
            self.objects.create(&path, index).await?;
        }
        let blobs = index.chunks.iter().chain([&index.file]);
        self.wait_for_collector(namespace, BTreeSet::from_iter(blobs.map(|it| it.sha256))).await
    }

    /// The chunks that the store lacks, of an upload that has begun.
    pub async fn missing_chunks(
        &self,
        namespace: &Namespace,
        index: &FileIndex,
    ) -> Result<Vec<Digest>> {
        let distinct: BTreeSet<Digest> = index.chunks.iter().map(|chunk| chunk.sha256).collect();
        let if_missing = |digest| async move {
            Ok((!self.objects.exists(&chunk_path(namespace, digest)).await?).then_some(digest))
        };
        let checks = futures::stream::iter(distinct).map(if_missing).buffered(2 * PARALLEL);
        checks.try_filter_map(|digest| async move { Ok(digest) }).try_collect().await
    }

    /// The size of a namespace's files. It takes a listing of all their chunks.
    pub async fn bytes_in(&self, namespace: &Namespace) -> Result<u64> {
        let chunks = self.objects.entries(&Folder::chunks(namespace)).await?;
        Ok(chunks.iter().map(|chunk| chunk.size).sum())
    }

    pub async fn put_chunk(
        &self,
        namespace: &Namespace,
        digest: Digest,
        bytes: Bytes,
    ) -> Result<()> {
        if Digest::of(&bytes) != digest {
            return Err(Problem::input(format!("the bytes sent are not chunk {digest}"))
                .hint("The file changed while it was being sent. Run the command again."));
        }
        self.objects.create_bytes(&chunk_path(namespace, digest), bytes).await.map(drop)
    }

    /// Publishes a file after reading it back whole. Its address goes into build keys, so an
    /// uploader's word for it is not enough. `uploader` is the id of a token to remember it for.
    pub async fn commit_file(
        self: &Arc<Self>,
        namespace: &Namespace,
        index: &FileIndex,
        now: &Serial,
        uploader: Option<String>,
    ) -> Result<()> {
        let mut hasher = Hasher::default();
        let mut sizes = index.chunks.iter().map(|chunk| chunk.size);
        let mut sizes_agree = true;
        // The file's digest vouches for its chunks, so they are not hashed twice.
        let mut chunks = std::pin::pin!(self.chunks_of(namespace, index, false));
        while let Some(bytes) = chunks.try_next().await? {
            sizes_agree &= sizes.next() == Some(bytes.len() as u64);
            hasher.update(&bytes);
        }
        if !sizes_agree || hasher.finish() != index.file.sha256 {
            // The fault may be the store's.
            self.read_file(namespace, index).try_for_each(async |_| Ok(())).await?;
            return Err(Problem::input(format!(
                "those chunks do not make file {}",
                index.file.sha256
            ))
            .hint("List the file's chunks in order, with their true sizes."));
        }
        // From the digest of a stored file, anyone can work out that of a longer one which starts with it.
        if let Some((token, first)) = uploader.zip(index.chunks.first())
            && !self.has_file(namespace, *first).await?
        {
            let marker = Item::Uploader { file: index.file.sha256, token };
            self.objects.mark(&marker.within(namespace)).await?;
        }
        self.objects.create(&Item::File(index.file.sha256).within(namespace), index).await?;
        self.objects.delete(&upload_path(namespace, index, now)).await
    }

    pub async fn file(
        &self,
        namespace: &Namespace,
        digest: Digest,
    ) -> Result<Option<Arc<FileIndex>>> {
        let key = (namespace.clone(), digest);
        if let Some(index) = self.files.get(&key) {
            return Ok(Some(index));
        }
        let index = self.objects.read(&Item::File(digest).within(namespace)).await?.map(Arc::new);
        if let Some(index) = &index {
            self.files.insert(key, Arc::clone(index));
        }
        Ok(index)
    }

    /// Whether a file is stored at this moment. Upkeep may have removed one that [`Self::file`] remembers.
    pub async fn has_file(&self, namespace: &Namespace, file: Blob) -> Result<bool> {
        self.files.remove(&(namespace.clone(), file.sha256));
        Ok(self.file(namespace, file.sha256).await?.is_some_and(|index| index.file == file))
    }

    pub async fn was_uploaded_by(
        &self,
        namespace: &Namespace,
        file: Digest,
        token: String,
    ) -> Result<bool> {
        self.objects.exists(&Item::Uploader { file, token }.within(namespace)).await
    }

    pub fn signs_urls(&self) -> bool {
        self.url_signer.is_some()
    }

    /// Where anyone can read each of `chunks` for `lifetime`. `None` if the store signs no URLs.
    pub async fn chunk_urls(
        &self,
        namespace: &Namespace,
        chunks: &[Blob],
        lifetime: Duration,
    ) -> Result<Option<Vec<String>>> {
        let Some(signer) = &self.url_signer else { return Ok(None) };
        let path = |chunk: &Blob| chunk_path(namespace, chunk.sha256).to_string().into();
        let urls = signer.sign(&Vec::from_iter(chunks.iter().map(path)), lifetime).await?;
        Ok(Some(urls.into_iter().map(String::from).collect()))
    }

    /// A chunk's bytes, checked against its digest.
    pub async fn chunk(&self, namespace: &Namespace, digest: Digest) -> Result<Bytes> {
        let bytes = self.unchecked_chunk(namespace, digest).await?;
        if Digest::of(&bytes) != digest {
            return Err(damaged(chunk_path(namespace, digest)));
        }
        Ok(bytes)
    }

    async fn unchecked_chunk(&self, namespace: &Namespace, digest: Digest) -> Result<Bytes> {
        let path = chunk_path(namespace, digest);
        self.objects.bytes(&path).await?.ok_or_else(|| lost(&path))
    }

    /// A file's chunks in order, each checked.
    pub fn read_file(
        self: &Arc<Self>,
        namespace: &Namespace,
        index: &FileIndex,
    ) -> impl Stream<Item = Result<Bytes>> + use<> {
        self.chunks_of(namespace, index, true)
    }

    fn chunks_of(
        self: &Arc<Self>,
        namespace: &Namespace,
        index: &FileIndex,
        checks: bool,
    ) -> impl Stream<Item = Result<Bytes>> + use<> {
        let reader = Reader::of(self);
        let namespace = namespace.clone();
        let ahead = (CHUNKS_AHEAD / reader.among).max(2);
        let read = move |digest| {
            let store = reader.store();
            let namespace = namespace.clone();
            async move {
                match checks {
                    true => store.chunk(&namespace, digest).await,
                    false => store.unchecked_chunk(&namespace, digest).await,
                }
            }
        };
        let digests: Vec<Digest> = index.chunks.iter().map(|chunk| chunk.sha256).collect();
        futures::stream::iter(digests).map(read).buffered(ahead)
    }
}
