//! The few operations on an object store that the records are built from.

use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{Error, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use quick_cache::sync::Cache;
use serde::Serialize;
use serde::de::DeserializeOwned;
use trtfarm_base::problem::causes;
use trtfarm_core::{Code, Problem, Result, Timestamp, record};

use crate::ahead::{self, Read, Reader};
use crate::backend::{Backend, listing_order};
use crate::checksum;
use crate::path::{Folder, ObjectPath};

/// How many requests one operation has in flight.
pub const PARALLEL: usize = 32;

const FOLDER_RACES: u32 = 16;
const CONFLICT_ROUNDS: u32 = 4;
const CONFLICT_PAUSE: Duration = Duration::from_millis(50);

const REPAIR: &str = "Restore it from a backup, or run `trtfarm fsck --repair` and build again.";

pub struct Objects {
    backend: Arc<Backend>,
    pub reader: Arc<Reader>,
    /// The highest number last seen in some folders. It is only a guess.
    newest: Cache<Folder, u64>,
    /// Whether the last write that needed any room has failed.
    refuses_writes: AtomicBool,
    created: AtomicU64,
}

pub fn failed(action: &str, path: &Path, error: &Error) -> Problem {
    Problem::new(
        Code::Unavailable,
        format!("the store could not {action} {path}: {}", causes(error)),
    )
    .hint("Check that the store is reachable, has room, and accepts the credentials in use.")
}

/// The error for an object that a record refers to and the store lacks.
pub fn lost(what: impl std::fmt::Display) -> Problem {
    Problem::new(Code::Corrupt, format!("{what} is missing from the store")).hint(REPAIR)
}

pub fn damaged(what: impl std::fmt::Display) -> Problem {
    Problem::new(Code::Corrupt, format!("{what} is damaged in the store")).hint(REPAIR)
}

/// One stored object.
#[derive(Clone, Debug)]
pub struct Entry {
    pub path: ObjectPath,
    pub size: u64,
    pub written: Timestamp,
}

impl Entry {
    fn new(path: ObjectPath, object: &ObjectMeta) -> Self {
        let written = Timestamp::from_millis(object.last_modified.timestamp_millis().max(0) as u64);
        Self { path, size: object.size, written }
    }
}

impl Objects {
    pub fn new(backend: Backend) -> Self {
        let backend = Arc::new(backend);
        Self {
            reader: Reader::new(Arc::clone(&backend)),
            backend,
            newest: Cache::new(16_384),
            refuses_writes: AtomicBool::new(false),
            created: AtomicU64::new(0),
        }
    }

    /// For whatever does not go through the reader.
    async fn store(&self) -> &dyn ObjectStore {
        ahead::unless_rehearsing().await;
        &*self.backend.store
    }

    /// How many objects it has written.
    pub fn created(&self) -> u64 {
        self.created.load(Ordering::Relaxed)
    }

    pub fn refuses_writes(&self) -> bool {
        self.refuses_writes.load(Ordering::Relaxed)
    }

    /// Asks the store once to write an object that does not exist, and says whether it did.
    pub async fn try_create(&self, path: &ObjectPath, bytes: Bytes) -> Result<bool> {
        let path = Path::from(path.to_string());
        let needs_room = !bytes.is_empty();
        let store = self.store().await;
        let put = || store.put_opts(&path, bytes.clone().into(), PutMode::Create.into());
        let mut answer = put().await;
        for _ in 0..FOLDER_RACES {
            if answer.as_ref().is_err_and(|error| self.backend.lost_its_folder(error)) {
                answer = put().await;
            }
        }
        let result = match answer {
            Ok(_) => Ok(true),
            Err(Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(failed("write", &path, &error)),
        };
        if result == Ok(true) {
            self.created.fetch_add(1, Ordering::Relaxed);
            self.reader.wrote(&path, bytes);
        }
        if needs_room {
            self.refuses_writes.store(result.is_err(), Ordering::Relaxed);
        }
        result
    }

    /// Writes unless the object exists, and returns the bytes that stand.
    ///
    /// A refusal alone proves nothing. The write may have been sent twice, after a lost reply, and
    /// been refused for its own first copy. S3 also refuses one that overlaps with another, which
    /// may then fail too.
    async fn first_bytes(&self, path: &ObjectPath, bytes: Bytes) -> Result<Bytes> {
        for round in 1..=CONFLICT_ROUNDS {
            if self.try_create(path, bytes.clone()).await? {
                return Ok(bytes);
            }
            if let Some(standing) = self.bytes(path).await? {
                return Ok(standing);
            }
            tokio::time::sleep(CONFLICT_PAUSE * round).await;
        }
        let message = format!("the store refuses to write {path}, and does not have it either");
        Err(Problem::new(Code::Unavailable, message).hint("Try again."))
    }

    /// Writes unless the object exists, and says whether it then holds `bytes`.
    pub async fn create_bytes(&self, path: &ObjectPath, bytes: Bytes) -> Result<bool> {
        Ok(self.first_bytes(path, bytes.clone()).await? == bytes)
    }

    pub async fn create(&self, path: &ObjectPath, value: &impl Serialize) -> Result<bool> {
        self.create_bytes(path, encode(value)).await
    }

    /// Writes an empty object, whose name is all that it says.
    pub async fn mark(&self, path: &ObjectPath) -> Result<()> {
        self.create_bytes(path, Bytes::new()).await.map(drop)
    }

    /// Writes `value` unless the object exists, and returns whichever stands.
    pub async fn first<T: Serialize + DeserializeOwned>(
        &self,
        path: &ObjectPath,
        value: T,
    ) -> Result<T> {
        let own = encode(&value);
        let standing = self.first_bytes(path, own.clone()).await?;
        if standing == own { Ok(value) } else { decode(path, &standing) }
    }

    pub async fn bytes(&self, path: &ObjectPath) -> Result<Option<Bytes>> {
        Ok(self.reader.read(Read::Object(Path::from(path.to_string()))).await?.bytes)
    }

    pub async fn read<T: DeserializeOwned>(&self, path: &ObjectPath) -> Result<Option<T>> {
        self.bytes(path).await?.map(|bytes| decode(path, &bytes)).transpose()
    }

    /// Every record directly in `folder`, in the order of their names. `path` gives a name's path.
    pub async fn read_all<N: FromStr + Ord, T: DeserializeOwned>(
        &self,
        folder: &Folder,
        path: impl Fn(N) -> ObjectPath,
    ) -> Result<Vec<T>> {
        let paths: Vec<ObjectPath> = self.names(folder).await?.into_iter().map(path).collect();
        let read = |path| async move { self.read(&path).await };
        let records: Vec<Option<T>> =
            futures::stream::iter(paths).map(read).buffered(PARALLEL).try_collect().await?;
        Ok(records.into_iter().flatten().collect())
    }

    pub async fn exists(&self, path: &ObjectPath) -> Result<bool> {
        Ok(self.entry(path).await?.is_some())
    }

    pub async fn entry(&self, path: &ObjectPath) -> Result<Option<Entry>> {
        let location = Path::from(path.to_string());
        match self.store().await.head(&location).await {
            Ok(object) => Ok(Some(Entry::new(path.clone(), &object))),
            Err(Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(failed("look up", &location, &error)),
        }
    }

    pub async fn range(&self, path: &ObjectPath, range: Range<u64>) -> Result<Bytes> {
        let path = Path::from(path.to_string());
        self.store().await.get_range(&path, range).await.map_err(|e| failed("read", &path, &e))
    }

    /// Deletes what writes that were cut short at least `age` ago have left. Returns its size.
    pub async fn delete_unfinished(&self, age: Duration) -> Result<u64> {
        self.backend.delete_unfinished(age).await
    }

    pub async fn delete(&self, path: &ObjectPath) -> Result<()> {
        let path = Path::from(path.to_string());
        match self.store().await.delete(&path).await {
            Ok(()) | Err(Error::NotFound { .. }) => Ok(()),
            Err(error) if self.backend.lost_its_folder(&error) => Ok(()),
            Err(error) => Err(failed("delete", &path, &error)),
        }
    }

    /// The sorted names in `folder`: subfolders as they are, and objects less `.json`. What does not
    /// parse was not put there by trtfarm, and is passed over.
    pub async fn names<T: FromStr + Ord>(&self, folder: &Folder) -> Result<Vec<T>> {
        let listing = self.reader.read(Read::Listing(Path::from(folder.to_string()))).await?;
        let mut names = Vec::from_iter(listing.names.iter().filter_map(|name| parse_name(name)));
        names.sort();
        Ok(names)
    }

    /// The first `count` subfolders after `after`, in [`listing_order`]. The rest are not read.
    pub async fn folders_after<T: FromStr>(
        &self,
        folder: &Folder,
        after: Option<&str>,
        count: usize,
    ) -> Result<Vec<T>> {
        let mut after = after.map(listing_order).unwrap_or_default();
        let mut found = Vec::new();
        loop {
            let wanted = count - found.len();
            let page = Read::Page(Path::from(folder.to_string()), after, wanted);
            let names = self.reader.read(page).await?.names;
            found.extend(names.iter().filter_map(|name| parse_name(name)));
            match names.last() {
                Some(last) if names.len() == wanted && found.len() < count => after = last.clone(),
                _ => return Ok(found),
            }
        }
    }

    /// Every object below `folder`. Only upkeep may ask this of a large one.
    pub async fn entries(&self, folder: &Folder) -> Result<Vec<Entry>> {
        let path = Path::from(folder.to_string());
        let entry = |object: ObjectMeta| {
            let text =
                percent_encoding::percent_decode_str(object.location.as_ref()).decode_utf8_lossy();
            Entry::new(ObjectPath::parse(&text), &object)
        };
        self.store()
            .await
            .list(Some(&path))
            .map_ok(entry)
            .try_collect()
            .await
            .map_err(|e| failed("list", &path, &e))
    }

    /// The record with the highest number in `folder`.
    pub async fn newest<T: DeserializeOwned>(
        &self,
        folder: &Folder,
        path: impl Fn(u64) -> ObjectPath,
    ) -> Result<Option<(u64, T)>> {
        let Some((number, bytes)) = self.newest_bytes(folder, &path).await? else {
            return Ok(None);
        };
        Ok(Some((number, decode(&path(number), &bytes)?)))
    }

    /// The same as it is stored. The likeliest is read while the folder is listed, which usually
    /// saves a round trip.
    pub async fn newest_bytes(
        &self,
        folder: &Folder,
        path: impl Fn(u64) -> ObjectPath,
    ) -> Result<Option<(u64, Bytes)>> {
        let guess = self.newest.get(folder).unwrap_or(1);
        let likeliest = path(guess);
        let (numbers, guessed) = tokio::join!(self.names::<u64>(folder), self.bytes(&likeliest));
        let Some(number) = numbers?.pop() else { return Ok(None) };
        if number == guess
            && let Ok(Some(bytes)) = guessed
        {
            return Ok(Some((number, bytes)));
        }
        self.newest.insert(folder.clone(), number);
        Ok(self.bytes(&path(number)).await?.map(|bytes| (number, bytes)))
    }
}

fn parse_name<T: FromStr>(escaped: &str) -> Option<T> {
    percent_encoding::percent_decode_str(escaped).decode_utf8_lossy().parse().ok()
}

pub fn encode(value: &impl Serialize) -> Bytes {
    checksum::seal(&record::encode(value)).into()
}

pub fn decode<T: DeserializeOwned>(path: &ObjectPath, bytes: &[u8]) -> Result<T> {
    let (object, holds) = checksum::unseal(bytes);
    let record = record::decode(&object, path)?;
    if holds == Some(false) { Err(damaged(path)) } else { Ok(record) }
}

#[cfg(test)]
mod tests {
    use trtfarm_core::Digest;
    use trtfarm_core::name::Namespace;

    use super::*;
    use crate::path::Item;

    #[tokio::test(flavor = "multi_thread")]
    async fn writers_that_share_a_folder_do_not_fail_when_another_empties_it() {
        let folder = tempfile::tempdir().unwrap();
        let objects = &Objects::new(crate::backend::directory(folder.path()).unwrap());
        let come_and_go = |writer: u8| async move {
            let item = Item::Upload { period: "now".into(), index: Digest::of([writer]) };
            let path = item.within(&Namespace::default());
            for _ in 0..3000 {
                objects.mark(&path).await.unwrap();
                objects.delete(&path).await.unwrap();
            }
        };
        futures::future::join_all((0..4).map(come_and_go)).await;
    }
}
