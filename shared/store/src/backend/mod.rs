//! Turns a URL or a path into an object store.

mod bucket;
mod directory;

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use object_store::ObjectStore;
use object_store::path::{Path, PathPart};
use object_store::prefix::PrefixStore;
use trtfarm_core::{Code, Context, Problem, Result};
use url::Url;

use self::bucket::Bucket;
pub use self::bucket::{UrlSigner, cloud_for_large_objects};
use self::directory::Directory;

pub struct Backend {
    pub(crate) store: Arc<dyn ObjectStore>,
    place: Place,
}

enum Place {
    Directory(Arc<Directory>),
    Bucket(Bucket),
    /// One that has only what every object store has.
    Other,
}

/// A name as the store spells it. Pages of a listing are in the order of these.
pub fn listing_order(name: &str) -> String {
    PathPart::from(name).as_ref().to_owned()
}

impl Backend {
    pub fn of(store: impl ObjectStore) -> Self {
        Self { store: Arc::new(store), place: Place::Other }
    }

    pub(crate) fn is_local(&self) -> bool {
        matches!(self.place, Place::Directory(_))
    }

    /// Whether a call failed because a folder went from under it. In a directory, whoever deletes a
    /// folder's last object removes the folder too, even as another is making or syncing it.
    pub(crate) fn lost_its_folder(&self, error: &object_store::Error) -> bool {
        let object_store::Error::Generic { source, .. } = error else { return false };
        let cause = source.source().and_then(|cause| cause.downcast_ref::<std::io::Error>());
        self.is_local()
            && cause.is_some_and(|it| {
                matches!(it.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists)
            })
    }

    /// The names of the folders directly in `path`, and of the objects less `.json`, still escaped.
    pub(crate) async fn children(&self, path: &Path) -> object_store::Result<Vec<String>> {
        if let Place::Directory(directory) = &self.place {
            return directory.children(path).await;
        }
        let listing = self.store.list_with_delimiter(Some(path)).await?;
        let folders = listing.common_prefixes.iter().filter_map(|it| it.filename());
        let objects = listing.objects.iter().filter_map(|it| it.location.filename().map(stem));
        Ok(folders.chain(objects).map(str::to_owned).collect())
    }

    /// The first `count` of them that sort after `after`, for a `path` that holds only folders.
    pub(crate) async fn folders_after(
        &self,
        path: &Path,
        after: &str,
        count: usize,
    ) -> object_store::Result<Vec<String>> {
        match &self.place {
            Place::Directory(directory) => {
                Ok(page(&directory.sorted_children(path).await?, after, count))
            }
            Place::Bucket(bucket) => bucket.folders_after(path, after, count).await,
            Place::Other => {
                let mut names = self.children(path).await?;
                names.sort();
                Ok(page(&names, after, count))
            }
        }
    }

    /// Only a directory keeps anything of a write that was cut short.
    pub(crate) async fn delete_unfinished(&self, age: Duration) -> Result<u64> {
        match &self.place {
            Place::Directory(directory) => directory.delete_unfinished(age).await,
            Place::Bucket(_) | Place::Other => Ok(0),
        }
    }
}

pub(crate) fn page(sorted: &[String], after: &str, count: usize) -> Vec<String> {
    let start = sorted.partition_point(|name| name.as_str() <= after);
    sorted[start..].iter().take(count).cloned().collect()
}

pub(crate) fn stem(name: &str) -> &str {
    name.strip_suffix(".json").unwrap_or(name)
}

/// Opens a directory, creating it if need be, or the prefix that a cloud URL names.
pub fn open(
    location: &str,
    variables: impl IntoIterator<Item = (String, String)>,
) -> Result<Backend> {
    if !location.contains("://") {
        return directory(location.as_ref());
    }
    let url = Url::parse(location).or_problem(Code::BadInput, "the store's URL is not valid")?;
    if url.scheme() == "file" {
        let path = url.to_file_path().map_err(|()| {
            Problem::input(format!("`{location}` names no local folder"))
                .hint("Write file:///absolute/path.")
        })?;
        return directory(&path);
    }
    let settings = bucket::settings(variables);
    if let Some(bucket) = Bucket::open(&url, &settings)? {
        return Ok(Backend { store: bucket.objects(), place: Place::Bucket(bucket) });
    }
    let (store, prefix) = bucket::any_store(&url, settings)?;
    Ok(Backend::of(PrefixStore::new(store, prefix)))
}

pub fn directory(path: &std::path::Path) -> Result<Backend> {
    let (directory, store) = Directory::open(path)?;
    Ok(Backend { store: Arc::new(store), place: Place::Directory(Arc::new(directory)) })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use object_store::ObjectStoreExt;
    use object_store::path::Path;

    use super::*;

    #[tokio::test]
    async fn a_folder_that_was_paged_through_shows_what_is_added_to_it() {
        let folder = tempfile::tempdir().unwrap();
        let own = directory(folder.path()).unwrap();
        let page = async || own.folders_after(&Path::from("top"), "a", 2).await.unwrap();
        for name in ["a", "c", "d"] {
            own.store.put(&Path::from(format!("top/{name}/1")), "".into()).await.unwrap();
        }
        #[cfg(unix)]
        std::fs::File::open(folder.path().join("top"))
            .unwrap()
            .set_modified(std::time::UNIX_EPOCH)
            .unwrap();
        assert_eq!(page().await, ["c", "d"]);
        own.store.put(&Path::from("top/b/1"), "".into()).await.unwrap();
        assert_eq!(page().await, ["b", "c"]);
    }

    #[tokio::test]
    async fn a_directory_lists_what_the_library_would() {
        let folder = tempfile::tempdir().unwrap();
        let own = directory(folder.path()).unwrap();
        let library = Backend { store: Arc::clone(&own.store), place: Place::Other };
        for path in ["é #/one.json", "é #/sub.json/two", "é #/odd #1"] {
            own.store.put(&Path::from(path), "".into()).await.unwrap();
        }
        std::fs::write(folder.path().join(Path::from("é #").as_ref()).join("unfinished#1"), "")
            .unwrap();
        for (path, count) in [("é #", 3), ("absent", 0)] {
            let list = async |it: &Backend| {
                BTreeSet::from_iter(it.children(&Path::from(path)).await.unwrap())
            };
            let mine = list(&own).await;
            let theirs = list(&library).await;
            assert_eq!((mine.len(), mine), (count, theirs));
        }
    }
}
