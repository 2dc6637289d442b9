//! Looking after a whole store: collecting garbage, finding damage, and signing again.

mod collector;
mod content;
mod fence;
mod fsck;
mod gc;
mod inventory;
mod mark;
mod resign;
mod usage;

use futures::{StreamExt, TryStreamExt};
use trtfarm_core::api::TaskState;
use trtfarm_core::id::Serial;
use trtfarm_core::name::Namespace;
use trtfarm_core::{Result, Timestamp};

pub(crate) use self::collector::Sighting;
use crate::Store;
use crate::objects::PARALLEL;
use crate::path::{Folder, Item, ObjectPath};

/// When a marker is taken for a killed writer's.
const STALE: std::time::Duration = std::time::Duration::from_secs(24 * 3600);

/// `work` on each of `items`, a few at a time.
async fn each<T, U, F: Future<Output = Result<U>>>(
    items: Vec<T>,
    work: impl FnMut(T) -> F,
) -> Result<Vec<U>> {
    futures::stream::iter(items).map(work).buffered(PARALLEL).try_collect().await
}

impl Store {
    /// The time by the store's own clock, or by this process's if that is earlier. `task` names
    /// the marker that is written to find it.
    pub async fn time(&self, namespace: &Namespace, task: &Serial) -> Result<Timestamp> {
        let path = Item::Beat { collector: task.to_string(), number: 0 }.within(namespace);
        self.objects.mark(&path).await?;
        let written = self.objects.entry(&path).await?.map(|entry| entry.written);
        self.objects.delete(&path).await?;
        Ok(written.into_iter().fold(self.clock.now(), Ord::min))
    }

    /// A task's states are numbered, and one that runs writes a new one now and then.
    pub async fn note_task(&self, number: u64, state: &TaskState) -> Result<()> {
        self.objects
            .create(&ObjectPath::TaskState { task: state.id.clone(), number }, state)
            .await
            .map(drop)
    }

    /// A task's newest state, and when that was written.
    pub async fn task(&self, id: &Serial) -> Result<Option<(TaskState, Timestamp)>> {
        let entries = self.objects.entries(&Folder::tasks().child(id)).await?;
        let newest = entries.into_iter().max_by_key(|entry| entry.path.to_string());
        let Some(entry) = newest else { return Ok(None) };
        Ok(self.objects.read(&entry.path).await?.map(|state| (state, entry.written)))
    }
}
