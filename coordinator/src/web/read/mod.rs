//! What the pages show, gathered from the board and the store. Nothing here is more than the
//! visitor's token may see.

pub mod devices;
pub mod fleet;
pub mod jobs;
pub mod release;
pub mod revisions;
pub mod storage;

use futures::{StreamExt, TryStreamExt};
use trtfarm_core::Result;

const READ_AT_ONCE: usize = 16;

/// Runs some of `reads` at a time, and keeps their order.
pub async fn all<T>(reads: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    futures::stream::iter(reads).buffered(READ_AT_ONCE).try_collect().await
}
