//! Looking after a whole store: collecting garbage, finding damage, and signing again.

mod fence;
mod fsck;
mod gc;
mod inventory;
mod mark;
mod resign;

use futures::{StreamExt, TryStreamExt};
use trtfarm_core::api::TaskState;
use trtfarm_core::id::Serial;
use trtfarm_core::{Result, Timestamp};

pub use self::fence::Reliance;
use crate::Store;
use crate::objects::{PARALLEL, numbered};

fn now() -> Timestamp {
    std::time::SystemTime::now().into()
}

/// `work` on each of `items`, a few at a time.
async fn each<T, U, F: Future<Output = Result<U>>>(
    items: Vec<T>,
    work: impl FnMut(T) -> F,
) -> Result<Vec<U>> {
    futures::stream::iter(items).map(work).buffered(PARALLEL).try_collect().await
}

impl Store {
    /// A task's states are numbered, and one that runs writes a new one now and then.
    pub async fn note_task(&self, number: u64, state: &TaskState) -> Result<()> {
        self.objects
            .create(&numbered(&format!("tasks/{}", state.id), number), state)
            .await
            .map(drop)
    }

    /// A task's newest state, and when that was written.
    pub async fn task(&self, id: &Serial) -> Result<Option<(TaskState, Timestamp)>> {
        let newest = self
            .objects
            .entries(&format!("tasks/{id}"))
            .await?
            .into_iter()
            .max_by(|a, b| a.path.cmp(&b.path));
        let Some(entry) = newest else { return Ok(None) };
        Ok(self.objects.read(&entry.path).await?.map(|state| (state, entry.written)))
    }
}
