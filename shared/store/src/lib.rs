//! Chunks and records in an object store. `docs/reference/storage-format.md` describes the layout.
//!
//! Every write is create-only, so the first writer wins and nothing published ever changes. Only
//! the markers of unfinished work are deleted, and what upkeep finds unused or damaged.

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
            files: Cache::with_weighter(256, 1 << 21, files::ByChunks),
            readers: AtomicUsize::new(0),
            jobs: Cache::new(4096),
            listed_since: Cache::new(1024),
            offers: Cache::new(4096),
            devices: Cache::new(65_536),
            sightings: Cache::new(256),
        }
    }

    /// How many objects this process has written.
    pub fn writes(&self) -> u64 {
        self.objects.created()
    }
}
