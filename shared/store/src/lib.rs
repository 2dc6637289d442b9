//! Chunks and records in an object store. `docs/reference/storage-format.md` describes the layout.
//!
//! Every write is create-only, so the first writer wins and nothing published ever changes. Only
//! the markers of unfinished work are deleted, and what upkeep finds unused or damaged.

mod ahead;
pub mod backend;
mod checksum;
mod devices;
mod farm;
mod files;
mod jobs;
mod listing;
mod objects;
mod path;
mod pins;
mod plans;
mod requests;
mod searches;
mod tags;
mod timing;
pub mod upkeep;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use quick_cache::sync::Cache;
use trtfarm_base::time::Clock;
use trtfarm_core::Digest;
use trtfarm_core::Timestamp;
use trtfarm_core::file::FileIndex;
use trtfarm_core::fleet::Offer;
use trtfarm_core::id::{JobId, Serial};
use trtfarm_core::name::Namespace;
use trtfarm_core::record::JobRecord;
use trtfarm_core::target::TargetId;

use crate::objects::Objects;
use crate::path::Folder;
pub use crate::path::{Heading, RequestRef};

/// A farm's store. Its caches hold only what is written once.
pub struct Store {
    objects: Objects,
    clock: Clock,
    /// Set if chunks may be fetched straight from the bucket.
    url_signer: Option<backend::UrlSigner>,
    files: Cache<(Namespace, Digest), Arc<FileIndex>, files::ByChunks>,
    /// How many files are being read.
    readers: AtomicUsize,
    jobs: Cache<JobId, Arc<JobRecord>>,
    /// For each namespace, the job from which on all are listed under their headings.
    listed_since: Cache<Namespace, Serial>,
    offers: Cache<String, (Offer, Timestamp)>,
    /// What each device last said, so that saying it again costs the store nothing.
    devices: Cache<Folder, (u64, Vec<TargetId>)>,
    /// By the folder of each collector's beats.
    sightings: Cache<Folder, upkeep::Sighting>,
}

impl Store {
    pub fn new(backend: backend::Backend, clock: Clock) -> Self {
        Self {
            objects: Objects::new(backend),
            clock,
            url_signer: None,
            files: Cache::with_weighter(256, 1 << 21, files::ByChunks),
            readers: AtomicUsize::new(0),
            jobs: Cache::new(4096),
            listed_since: Cache::new(1024),
            offers: Cache::new(4096),
            devices: Cache::new(65_536),
            sightings: Cache::new(256),
        }
    }

    #[must_use]
    pub fn with_url_signer(self, url_signer: Option<backend::UrlSigner>) -> Self {
        Self { url_signer, ..self }
    }

    /// Runs `work` with what it is likely to read already asked for. It is called twice, and the
    /// first time only to learn what it reads. So it must do nothing but read the store, and must
    /// not depend on one read's being later than another.
    pub async fn read_ahead<F: Future>(&self, work: impl Fn() -> F) -> F::Output {
        self.objects.reader.ahead(|| Box::pin(work())).await
    }

    /// Empties the caches of what upkeep may have removed.
    pub fn forget_records(&self) {
        self.files.clear();
        self.jobs.clear();
    }

    /// How many objects this process has written.
    pub fn writes(&self) -> u64 {
        self.objects.created()
    }
}
