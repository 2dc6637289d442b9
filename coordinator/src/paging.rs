//! Fills one page of a filtered list, newest first, in a bounded time.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use tokio::time::Instant;
use trtfarm_core::Result;

/// After this, what has been found is the page, and its caller may ask to go on.
const SEARCH_TIME: Duration = Duration::from_secs(1);
/// A filter may pass few, so after the first round at least this many are looked at together.
const LEAST_ROUND: usize = 200;
const READ_AT_ONCE: usize = 32;

#[derive(Clone)]
pub struct Found<Id, T> {
    pub items: Vec<T>,
    /// The last one that was looked at, unless there are no more.
    pub next: Option<Id>,
}

/// Finds up to `limit` items. `leads` gives so many ids that come after some id, and `read` gives the
/// item of one that is wanted.
pub async fn search<Id, T, Leads, Read>(
    mut after: Option<Id>,
    limit: usize,
    leads: impl Fn(Option<Id>, usize) -> Leads,
    read: impl Fn(Id) -> Read,
) -> Result<Found<Id, T>>
where
    Id: Clone,
    Leads: Future<Output = Result<Vec<Id>>>,
    Read: Future<Output = Result<Option<T>>>,
{
    let deadline = Instant::now() + SEARCH_TIME;
    let mut items = Vec::new();
    // One more than is needed shows whether there is a next page.
    let mut round = limit + 1;
    loop {
        let ids = leads(after.clone(), round).await?;
        let is_last = ids.len() < round;
        let mut all = futures::stream::iter(ids.clone()).map(&read).buffered(READ_AT_ONCE);
        for id in ids {
            if items.len() == limit {
                return Ok(Found { items, next: after });
            }
            items.extend(all.try_next().await?.flatten());
            after = Some(id);
        }
        if is_last || Instant::now() >= deadline {
            return Ok(Found { items, next: after.filter(|_| !is_last) });
        }
        round = round.max(LEAST_ROUND);
    }
}

/// The `count` newest of `ids`, newest first.
pub fn newest<Id: Ord>(ids: impl IntoIterator<Item = Id>, count: usize) -> Vec<Id> {
    let mut ids = Vec::from_iter(ids);
    ids.sort_by(|a, b| b.cmp(a));
    ids.dedup();
    ids.truncate(count);
    ids
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The multiples of `step` below 1,000, where listing takes `listing_time`.
    async fn page(
        before: Option<u32>,
        step: u32,
        listing_time: Duration,
    ) -> (Vec<u32>, Option<u32>) {
        let leads = async |before: Option<u32>, count| {
            tokio::time::sleep(listing_time).await;
            Ok(newest(0..before.unwrap_or(1000), count))
        };
        let read = async |id: u32| Ok(id.is_multiple_of(step).then_some(id));
        let Found { items, next } = search(before, 3, leads, read).await.unwrap();
        (items, next)
    }

    #[tokio::test(start_paused = true)]
    async fn a_page_ends_at_its_limit_at_the_oldest_or_when_its_time_is_up() {
        assert_eq!(page(None, 300, Duration::ZERO).await, (vec![900, 600, 300], Some(300)));
        assert_eq!(page(Some(300), 300, Duration::ZERO).await, (vec![0], None));
        assert_eq!(page(Some(3), 1, Duration::ZERO).await, (vec![2, 1, 0], None));
        assert_eq!(page(None, 300, SEARCH_TIME / 2).await, (vec![900], Some(796)));
    }
}
