//! How many chunks to have in flight.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use futures::stream::FuturesOrdered;
use futures::{Stream, StreamExt};

const LEAST: usize = 8;
/// What an agent's memory allows, at up to 1 MiB each.
pub const MODEST: usize = 20;
/// For a device that downloads from a bucket, which has no other work to hold up.
pub const WIDE: usize = 64;
const HORIZON: Duration = Duration::from_secs(1);

/// As many as the link has carried in the last second. That hides a long round trip, and a slow link
/// holds few connections.
#[derive(Default)]
struct Window(VecDeque<Instant>);

impl Window {
    fn size(&mut self, now: Instant) -> usize {
        self.0.retain(|done| now - *done < HORIZON);
        self.0.len().max(LEAST)
    }

    fn count(&mut self, now: Instant, most: usize) {
        self.0.truncate(most - 1);
        self.0.push_front(now);
    }
}

/// The results of `work`, in order, with a window's worth of it under way.
pub fn in_window<F: Future>(
    most: usize,
    work: impl Iterator<Item = F>,
) -> impl Stream<Item = F::Output> {
    let state = (work.fuse(), FuturesOrdered::new(), Window::default());
    futures::stream::unfold(state, move |(mut work, mut flying, mut window)| async move {
        flying.extend(work.by_ref().take(window.size(Instant::now()).saturating_sub(flying.len())));
        let result = flying.next().await?;
        window.count(Instant::now(), most);
        Some((result, (work, flying, window)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_widens_on_a_fast_link_and_narrows_on_a_slow_one() {
        let mut window = Window::default();
        let mut now = Instant::now();
        let sizes = [500, 80, 1, 500].map(|gap| {
            for _ in 0..50 {
                now += Duration::from_millis(gap);
                window.count(now, MODEST);
            }
            window.size(now)
        });
        assert_eq!(sizes, [8, 13, 20, 8]);
    }
}
