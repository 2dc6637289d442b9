//! Gets chunks straight from the farm's bucket, where the farm allows that and the bucket answers.

use std::collections::hash_map::{Entry, HashMap};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::Mutex;
use tokio::time::Instant;
use trtfarm_core::api::{LOCATION_LIFETIME, LOCATIONS_PER_PAGE, Locations};
use trtfarm_core::file::Blob;
use trtfarm_core::{Code, Problem, Result};

use crate::Client;

/// How long a bucket that has failed is left alone.
const REST: Duration = Duration::from_secs(10 * 60);
/// What must be left of a URL's lifetime for it to be used.
const MARGIN: Duration = Duration::from_secs(5 * 60);

/// What the copies of one client know of the bucket.
#[derive(Default)]
pub(crate) struct BucketState {
    failed: Option<Instant>,
    unreported: Option<Problem>,
}

/// The way to one file's chunks.
pub(crate) struct Direct<'a> {
    client: &'a Client,
    path: String,
    /// By the position of their first chunk, with when they were asked for.
    pages: Mutex<HashMap<usize, (Instant, Vec<String>)>>,
}

impl Client {
    /// Why chunks have come through the coordinator instead, once for each time that this begins.
    pub fn take_bucket_failure(&self) -> Option<Problem> {
        self.bucket.lock().unreported.take()
    }

    pub(crate) fn uses_bucket(&self) -> bool {
        self.bucket.lock().failed.is_none_or(|when| when.elapsed() > REST)
    }

    fn leave_bucket(&self, why: Option<Problem>) {
        if self.uses_bucket() {
            *self.bucket.lock() = BucketState { failed: Some(Instant::now()), unreported: why };
        }
    }
}

impl<'a> Direct<'a> {
    /// `file` is the file's own route.
    pub fn new(client: &'a Client, file: &str) -> Self {
        Self { client, path: format!("{file}/locations"), pages: Mutex::default() }
    }

    /// The chunk at `position`, unchecked. With `None`, it must come from the coordinator.
    pub async fn chunk(&self, position: usize, chunk: Blob) -> Option<Bytes> {
        let url = self.url(position).await?;
        // One failure among thousands of requests says little.
        let result = match self.get(&url, chunk).await {
            Err(_) if self.client.uses_bucket() => self.get(&url, chunk).await,
            result => result,
        };
        result.map_err(|problem| self.client.leave_bucket(Some(problem))).ok()
    }

    async fn get(&self, url: &str, chunk: Blob) -> Result<Bytes> {
        let bytes = self.client.transport.get_signed(url).await?;
        if bytes.len() as u64 != chunk.size {
            let message = format!("the bucket's answer is not chunk {}", chunk.sha256);
            return Err(Problem::new(Code::Unavailable, message));
        }
        Ok(bytes)
    }

    async fn url(&self, position: usize) -> Option<String> {
        let first = position - position % LOCATIONS_PER_PAGE;
        let mut pages = self.pages.lock().await;
        if !self.client.uses_bucket() {
            return None;
        }
        pages.retain(|_, (asked, _)| asked.elapsed() + MARGIN < LOCATION_LIFETIME);
        if let Entry::Vacant(page) = pages.entry(first) {
            let asked = Instant::now();
            match self.client.get::<Locations>(&format!("{}?from={first}", self.path)).await {
                Ok(Locations { urls }) => _ = page.insert((asked, urls)),
                // That is how a site's cache asks to be used.
                Err(Problem { code: Code::NotFound, .. }) => self.client.leave_bucket(None),
                Err(problem) => self.client.leave_bucket(Some(problem)),
            }
        }
        pages.get(&first)?.1.get(position - first).cloned()
    }
}
