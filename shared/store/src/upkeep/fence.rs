//! How writers and the collector keep out of each other's way.
//!
//! A writer stores what it is about to rely on, and then reads what is condemned. The collector
//! stores what it has condemned, and then marks again, reading what writers rely on. Whichever is
//! later sees the other: the collector spares the thing, or the writer waits until it is gone and
//! finds it missing.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use trtfarm_core::id::Serial;
use trtfarm_core::name::Namespace;
use trtfarm_core::record::Format;
use trtfarm_core::{Code, Digest, Problem, Result, Timestamp};

use super::now;
use crate::Store;

/// How long a writer waits within one request.
const WAIT: Duration = Duration::from_secs(10);

/// Build keys, manifests, files and chunks alike.
#[derive(Serialize, Deserialize)]
pub(super) struct Listed {
    pub format: Format,
    pub digests: BTreeSet<Digest>,
    /// When it stops counting, in case its writer was killed.
    pub until: Timestamp,
}

/// While this lasts, what it lists is not collected. By its end, a lasting record must refer to that.
pub struct Reliance {
    store: Arc<Store>,
    path: String,
}

impl Drop for Reliance {
    fn drop(&mut self) {
        let (store, path) = (Arc::clone(&self.store), std::mem::take(&mut self.path));
        if let Ok(runtime) = tokio::runtime::Handle::try_current()
            && !path.is_empty()
        {
            runtime.spawn(async move { store.objects.delete(&path).await });
        }
    }
}

impl Reliance {
    /// Ends it before returning, where dropping it does so in the background.
    pub async fn end(mut self) {
        let _ = self.store.objects.delete(&std::mem::take(&mut self.path)).await;
    }
}

impl Store {
    /// Call this first, and only then check that the things exist.
    pub async fn rely_on(
        self: &Arc<Self>,
        namespace: &Namespace,
        id: &Serial,
        digests: BTreeSet<Digest>,
    ) -> Result<Reliance> {
        let reliance =
            Reliance { store: Arc::clone(self), path: format!("ns/{namespace}/relied/{id}.json") };
        let listed =
            Listed { format: Format::default(), digests, until: now() + Duration::from_secs(3600) };
        self.objects.create(&reliance.path, &listed).await?;
        self.wait_for_collector(namespace, listed.digests).await.map(|()| reliance)
    }

    pub(crate) async fn wait_for_collector(
        &self,
        namespace: &Namespace,
        digests: impl IntoIterator<Item = Digest>,
    ) -> Result<()> {
        let (digests, deadline) = (BTreeSet::from_iter(digests), now() + WAIT);
        while !self.listed(namespace, "condemned").await?.is_disjoint(&digests) {
            if now() > deadline {
                return Err(Problem::new(
                    Code::Unavailable,
                    "garbage collection is removing something that this needs",
                )
                .hint("Try again when it has ended."));
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Ok(())
    }

    pub(super) async fn listed(
        &self,
        namespace: &Namespace,
        folder: &str,
    ) -> Result<BTreeSet<Digest>> {
        let lists: Vec<Listed> = self.objects.read_all(&format!("ns/{namespace}/{folder}")).await?;
        Ok(lists
            .into_iter()
            .filter(|list| now() < list.until)
            .flat_map(|list| list.digests)
            .collect())
    }
}
