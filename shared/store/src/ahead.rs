//! Turns a chain of reads into one round trip.
//!
//! Most work reads a listing, then the records that it names, and then the records that those name.
//! Such work is first rehearsed against what this process last saw of the store, which shows what it
//! will read. All of that is then asked for at once, and the work runs on the answers. So nothing
//! that is remembered ever reaches a result, and a wrong guess only costs the usual round trip.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context as TaskContext, Wake, Waker};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared, pending};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use trtfarm_core::{Context, Result};

use crate::backend::{self, Backend};
use crate::objects::failed;

const MAX_READS: usize = 256;
const MAX_NAMES: usize = 256;
const MAX_RECORD: usize = 32 << 10;
const MEMORY: u64 = 16 << 20;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Read {
    Object(Path),
    Listing(Path),
    /// So many folders after a name.
    Page(Path, String, usize),
}

/// A missing object has no bytes, and a listing has only names.
#[derive(Clone, Default)]
pub struct Answer {
    pub bytes: Option<Bytes>,
    pub names: Arc<[String]>,
}

enum Stage {
    Rehearsal(Mutex<HashSet<Read>>),
    Performance(HashMap<Read, Shared<BoxFuture<'static, Result<Answer>>>>),
}

tokio::task_local! {
    static STAGE: Arc<Stage>;
}

/// For every other call to the store: a rehearsal goes no further.
pub async fn unless_rehearsing() {
    if STAGE.try_with(|stage| matches!(**stage, Stage::Rehearsal(_))) == Ok(true) {
        pending().await
    }
}

#[derive(Clone)]
struct BySize;

impl quick_cache::Weighter<Read, Answer> for BySize {
    fn weight(&self, _: &Read, answer: &Answer) -> u64 {
        let names: usize = answer.names.iter().map(|name| name.len() + 48).sum();
        (512 + names + answer.bytes.as_ref().map_or(0, Bytes::len)) as u64
    }
}

pub struct Reader {
    backend: Arc<Backend>,
    seen: Cache<Read, Answer, BySize>,
}

impl Reader {
    pub fn new(backend: Arc<Backend>) -> Arc<Self> {
        Arc::new(Self { backend, seen: Cache::with_weighter(1024, MEMORY, BySize) })
    }

    pub async fn read(&self, read: Read) -> Result<Answer> {
        match STAGE.try_with(Arc::clone).ok().as_deref() {
            Some(Stage::Rehearsal(reads)) => {
                let has_room = reads.lock().len() < MAX_READS;
                let guess = self.guess(&read).filter(|_| has_room);
                reads.lock().extend(has_room.then_some(read));
                match guess {
                    Some(answer) => Ok(answer),
                    None => pending().await,
                }
            }
            Some(Stage::Performance(asked)) if asked.contains_key(&read) => {
                asked[&read].clone().await
            }
            _ => self.ask(read).await,
        }
    }

    /// See [`crate::Store::read_ahead`].
    pub async fn ahead<F: Future>(self: &Arc<Self>, work: impl Fn() -> F) -> F::Output {
        if self.backend.is_local() {
            return work().await;
        }
        let start = |read: Read| {
            let reader = Arc::clone(self);
            let own = read.clone();
            let task = tokio::spawn(async move { reader.ask(own).await });
            (read, task.map(|joined| joined.context("a read was interrupted")?).boxed().shared())
        };
        let asked = rehearse(work()).into_iter().map(start).collect();
        STAGE.scope(Arc::new(Stage::Performance(asked)), work()).await
    }

    async fn ask(&self, read: Read) -> Result<Answer> {
        let listed = |path, names: object_store::Result<Vec<String>>| {
            let mut names = names.map_err(|error| failed("list", path, &error))?;
            names.sort_unstable();
            Result::Ok(Answer { bytes: None, names: names.into() })
        };
        let answer = match &read {
            Read::Object(path) => {
                match async { self.backend.store.get(path).await?.bytes().await }.await {
                    Ok(bytes) => Answer { bytes: Some(bytes), ..Answer::default() },
                    Err(object_store::Error::NotFound { .. }) => Answer::default(),
                    Err(error) => return Err(failed("read", path, &error)),
                }
            }
            Read::Listing(path) => listed(path, self.backend.children(path).await)?,
            Read::Page(path, after, count) => {
                listed(path, self.backend.folders_after(path, after, *count).await)?
            }
        };
        match read {
            Read::Page(path, after, _) if after.is_empty() => {
                self.remember(Read::Listing(path), &answer)
            }
            Read::Page(..) => {}
            read => self.remember(read, &answer),
        }
        Ok(answer)
    }

    fn guess(&self, read: &Read) -> Option<Answer> {
        let listing = |path: &Path| self.seen.get(&Read::Listing(path.clone())).unwrap_or_default();
        match read {
            Read::Object(_) => self.seen.get(read),
            Read::Listing(path) => Some(listing(path)),
            Read::Page(path, after, count) => {
                let names = backend::page(&listing(path).names, after, *count).into();
                Some(Answer { bytes: None, names })
            }
        }
    }

    fn remember(&self, read: Read, Answer { bytes, names }: &Answer) {
        if self.backend.is_local() || bytes.as_ref().is_some_and(|it| it.len() > MAX_RECORD) {
            return;
        }
        // A long listing is mostly read for its newest names, which sort last.
        let names = names[names.len().saturating_sub(MAX_NAMES)..].into();
        // The bytes may be a small part of a connection's buffer.
        self.seen
            .insert(read, Answer { bytes: bytes.as_deref().map(Bytes::copy_from_slice), names });
    }

    /// Takes note of an object that this process has written, and of the folders that lead to it.
    pub fn wrote(&self, path: &Path, bytes: Bytes) {
        if self.backend.is_local() || bytes.len() > MAX_RECORD {
            return;
        }
        self.remember(
            Read::Object(path.clone()),
            &Answer { bytes: Some(bytes), ..Answer::default() },
        );
        let mut folder = Path::default();
        for part in path.parts() {
            let listing = Read::Listing(folder.clone());
            let known = self.seen.get(&listing).unwrap_or_default().names;
            let name = backend::stem(part.as_ref()).to_owned();
            if let Err(place) = known.binary_search(&name) {
                let mut names = known.to_vec();
                names.insert(place, name);
                self.remember(listing, &Answer { bytes: None, names: names.into() });
            }
            folder = folder.join(part);
        }
    }
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Runs `work` for as far as it gets without waiting, and returns what it has read.
fn rehearse(work: impl Future) -> HashSet<Read> {
    let stage = Arc::new(Stage::Rehearsal(Mutex::default()));
    let mut work = pin!(STAGE.scope(Arc::clone(&stage), work));
    let woken = Arc::new(Woken::default());
    let waker = Waker::from(Arc::clone(&woken));
    while work.as_mut().poll(&mut TaskContext::from_waker(&waker)).is_pending()
        && woken.0.swap(false, Ordering::Relaxed)
    {}
    match &*stage {
        Stage::Rehearsal(reads) => std::mem::take(&mut reads.lock()),
        Stage::Performance(_) => HashSet::new(),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use object_store::memory::InMemory;
    use object_store::throttle::{ThrottleConfig, ThrottledStore};
    use tokio::time::Instant;

    use super::*;

    const TRIP: Duration = Duration::from_secs(1);

    /// Follows the records from `a` on, each of which names the next.
    async fn follow(reader: &Reader) -> String {
        let mut trail = String::from("a");
        loop {
            let read = Read::Object(Path::from(&trail[trail.len() - 1..]));
            let Some(next) = reader.read(read).await.unwrap().bytes else { return trail };
            trail.push(char::from(next[0]));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_known_chain_takes_one_trip_and_a_changed_one_is_still_right() {
        let slow = ThrottleConfig { wait_get_per_call: TRIP, ..ThrottleConfig::default() };
        let backend = Arc::new(Backend::of(ThrottledStore::new(InMemory::new(), slow)));
        let put = async |name: &str, next: &'static str| {
            backend.store.put(&Path::from(name), next.into()).await.unwrap();
        };
        let reader = Reader::new(Arc::clone(&backend));
        let timed = async || {
            let started = Instant::now();
            (reader.ahead(|| follow(&reader)).await, started.elapsed().as_secs())
        };
        put("a", "b").await;
        put("b", "c").await;
        assert_eq!(timed().await, ("abc".into(), 3));
        assert_eq!(timed().await, ("abc".into(), 1));
        put("b", "d").await;
        assert_eq!(timed().await, ("abd".into(), 2));
    }
}
