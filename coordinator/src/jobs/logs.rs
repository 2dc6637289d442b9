//! A job's log: on the bus while it runs, and in the store from then on.

use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, TryStreamExt};
use tokio::time::Instant;
use trtfarm_core::api::LogPage;
use trtfarm_core::id::JobId;
use trtfarm_core::wire::Frame;
use trtfarm_core::{Problem, Result};

use super::Jobs;

const PAGE_BYTES: usize = 1 << 20;
/// A log with more frames than this is read in batches.
const SINGLE_READS: usize = 32;
/// Agents send less than this over all of a job's attempts.
pub const MAX_LOG_BYTES: usize = 64 << 20;

/// A place in a log, in both of its homes.
#[derive(Clone, Copy, Default)]
struct Cursor {
    position: u64,
    bytes: usize,
}

impl Cursor {
    fn parse(text: &str) -> Option<Self> {
        let (position, bytes) = text.split_once('-')?;
        Some(Self {
            position: position.parse::<u64>().ok()?.min(u64::MAX / 2),
            bytes: bytes.parse().ok()?,
        })
    }

    fn page(self, text: String, complete: bool) -> LogPage {
        LogPage {
            cursor: format!("{}-{}", self.position, self.bytes.saturating_add(text.len())),
            text,
            complete,
        }
    }
}

impl Jobs {
    /// What follows `cursor`, waiting up to `wait` for there to be something.
    pub async fn log(&self, id: &JobId, cursor: Option<&str>, wait: Duration) -> Result<LogPage> {
        self.store.require_job(id).await?;
        let mut cursor =
            cursor.map_or(Some(Cursor::default()), Cursor::parse).ok_or_else(|| {
                Problem::input("that is not a log cursor")
                    .hint("Pass the `cursor` of the page before, or none.")
            })?;
        let deadline = Instant::now() + wait;
        loop {
            // A job leaves the board as it ends, so following a log costs the store nothing.
            if !self.board.has(id) && self.store.outcome(id).await?.is_some() {
                return self.stored_page(id, cursor).await;
            }
            let text = self.live_log(id, &mut cursor.position, PAGE_BYTES).await?;
            if !text.is_empty() || Instant::now() >= deadline {
                return Ok(cursor.page(text, false));
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    /// All that has been logged so far, a page at a time.
    pub(crate) fn whole_log(self: Arc<Self>, id: JobId) -> impl Stream<Item = Result<String>> {
        let start = Some(None::<String>);
        futures::stream::try_unfold(start, move |next| {
            let (jobs, id) = (Arc::clone(&self), id.clone());
            async move {
                let Some(cursor) = next else { return Ok(None) };
                let page = jobs.log(&id, cursor.as_deref(), Duration::ZERO).await?;
                let is_last = page.complete || page.text.is_empty();
                Ok(Some((page.text, (!is_last).then_some(Some(page.cursor)))))
            }
        })
    }

    /// Gives `visit` each line of the log so far, with its number from 1.
    pub(crate) async fn each_line(
        self: Arc<Self>,
        id: JobId,
        mut visit: impl FnMut(usize, &str),
    ) -> Result<()> {
        let mut pages = std::pin::pin!(self.whole_log(id));
        let mut unread = String::new();
        let mut number = 0;
        while let Some(page) = pages.try_next().await? {
            unread.push_str(&page);
            // A page can end in the middle of a line.
            let whole_lines = unread.rfind('\n').map_or(0, |end| end + 1);
            for line in unread.drain(..whole_lines).as_str().lines() {
                number += 1;
                visit(number, line);
            }
        }
        if !unread.is_empty() {
            visit(number + 1, &unread);
        }
        Ok(())
    }

    async fn stored_page(&self, id: &JobId, cursor: Cursor) -> Result<LogPage> {
        // A little more is read, so that a character at the page's end is seen whole.
        let bytes = self.store.log(id, cursor.bytes as u64, PAGE_BYTES as u64 + 4).await?;
        let rest = String::from_utf8_lossy(&bytes);
        let page = &rest[..rest.floor_char_boundary(PAGE_BYTES)];
        Ok(cursor.page(page.to_owned(), page.len() == rest.len()))
    }

    /// Copies a job's log into the store.
    pub(super) async fn keep_log(&self, id: &JobId) -> Result<()> {
        self.store.put_log(id, self.live_log(id, &mut 0, MAX_LOG_BYTES).await?).await
    }

    async fn live_log(&self, id: &JobId, position: &mut u64, enough: usize) -> Result<String> {
        let mut text = String::new();
        let bus = &self.board.bus;
        for round in 0.. {
            let messages = match round {
                ..SINGLE_READS => Vec::from_iter(bus.next(id, *position).await?),
                _ => bus.batch(id, *position).await?,
            };
            if messages.is_empty() {
                break;
            }
            for (next, message) in messages {
                text.push_str(&Frame::decode(&message)?.text);
                *position = next;
                if text.len() >= enough {
                    return Ok(text);
                }
            }
        }
        Ok(text)
    }
}
