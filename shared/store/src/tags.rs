//! Tags. Creating the next numbered revision is their compare-and-swap.

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use trtfarm_core::joint::JointMove;
use trtfarm_core::name::ModelName;
use trtfarm_core::name::{Name, Namespace, Tag};
use trtfarm_core::signing::Signed;
use trtfarm_core::tag::TagRevision;
use trtfarm_core::{Digest, Result, Timestamp};

use crate::Store;
use crate::objects::{Entry, PARALLEL, decode};
use crate::path::{Folder, Item, ObjectPath};

fn revision_path(name: &Name, tag: &Tag, number: u64) -> ObjectPath {
    Item::Revision { model: name.model.clone(), tag: tag.clone(), number }.within(&name.namespace)
}

impl Store {
    /// Every name in a namespace that has or had a tag, in order.
    pub async fn names(&self, namespace: &Namespace) -> Result<Vec<Name>> {
        let models = self.objects.names(&Folder::tagged_models(namespace)).await?;
        Ok(models.into_iter().map(|model| Name { namespace: namespace.clone(), model }).collect())
    }

    /// The first `count` of them after `after`, in [`crate::backend::listing_order`].
    pub async fn names_after(
        &self,
        namespace: &Namespace,
        after: Option<&ModelName>,
        count: usize,
    ) -> Result<Vec<Name>> {
        let folder = Folder::tagged_models(namespace);
        let models =
            self.objects.folders_after(&folder, after.map(ModelName::as_str), count).await?;
        Ok(models.into_iter().map(|model| Name { namespace: namespace.clone(), model }).collect())
    }

    /// The deleted ones too.
    pub async fn tags(&self, name: &Name) -> Result<Vec<Tag>> {
        self.objects.names(&Folder::tagged_models(&name.namespace).child(&name.model)).await
    }

    /// A tag's newest revision, which may be its deletion.
    pub async fn revision(&self, name: &Name, tag: &Tag) -> Result<Option<TagRevision>> {
        let folder = Folder::revisions(&name.namespace, &name.model, tag);
        let newest =
            self.objects.newest(&folder, |number| revision_path(name, tag, number)).await?;
        Ok(newest.map(|(_, revision)| revision))
    }

    /// The same, unless the tag has been deleted.
    pub async fn live_revision(&self, name: &Name, tag: &Tag) -> Result<Option<TagRevision>> {
        Ok(self.revision(name, tag).await?.filter(|revision| !revision.deleted))
    }

    /// A tag's newest revision, with the digest of its record.
    pub async fn revision_digest(
        &self,
        name: &Name,
        tag: &Tag,
    ) -> Result<Option<(TagRevision, Digest)>> {
        let folder = Folder::revisions(&name.namespace, &name.model, tag);
        let newest =
            self.objects.newest_bytes(&folder, |number| revision_path(name, tag, number)).await?;
        let Some((number, bytes)) = newest else { return Ok(None) };
        Ok(Some((decode(&revision_path(name, tag, number), &bytes)?, Digest::of(bytes))))
    }

    /// The first number from `least` on that no quarantined revision has had. Devices may have
    /// fetched that revision before it was damaged.
    pub async fn unused_number(&self, name: &Name, tag: &Tag, least: u64) -> Result<u64> {
        let quarantined =
            |number| ObjectPath::Quarantined(revision_path(name, tag, number).to_string());
        let mut number = least;
        while self.objects.exists(&quarantined(number)).await? {
            number += 1;
        }
        Ok(number)
    }

    pub async fn signed_revision(&self, revision: &TagRevision) -> Result<Signed> {
        let path = revision_path(&revision.name, &revision.tag, revision.number);
        self.signed(&revision.name.namespace, &path, None).await
    }

    /// Adds a revision, unless another took its number first.
    pub async fn add_revision(&self, revision: &TagRevision, signed: &Signed) -> Result<bool> {
        let TagRevision { name, tag, number, .. } = revision;
        let mark = async |manifest: &Digest| {
            let entry =
                Item::Released { manifest: *manifest, model: name.model.clone(), tag: tag.clone() };
            self.objects.mark(&entry.within(&name.namespace)).await
        };
        let marks = try_join_all(revision.manifests.values().map(mark));
        tokio::try_join!(marks, self.put_signatures(&name.namespace, signed))?;
        let path = revision_path(name, tag, *number);
        self.objects.create_bytes(&path, signed.document.clone().into()).await
    }

    /// The tags that have pointed at a manifest.
    pub async fn releases_of(
        &self,
        namespace: &Namespace,
        manifest: Digest,
    ) -> Result<Vec<(Name, Tag)>> {
        let tagged = |entry: Entry| match entry.path {
            ObjectPath::In(namespace, Item::Released { model, tag, .. }) => {
                Some((Name { namespace, model }, tag))
            }
            _ => None,
        };
        let entries = self.objects.entries(&Folder::releases_of(namespace, manifest)).await?;
        Ok(entries.into_iter().filter_map(tagged).collect())
    }

    /// Up to `limit` revisions, from `newest` down.
    pub async fn revisions(
        &self,
        name: &Name,
        tag: &Tag,
        newest: u64,
        limit: u64,
    ) -> Result<Vec<TagRevision>> {
        let read =
            |number| async move { self.objects.read(&revision_path(name, tag, number)).await };
        let numbers = futures::stream::iter((1..=newest).rev().take(limit as usize));
        let found: Vec<Option<TagRevision>> =
            numbers.map(read).buffered(PARALLEL).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    /// From now on the move is certain, since whoever finds it finishes it.
    pub async fn begin_move(&self, joint: &JointMove) -> Result<()> {
        self.objects.create(&ObjectPath::Moving(joint.id.clone()), joint).await.map(drop)
    }

    pub async fn end_move(&self, joint: &JointMove) -> Result<()> {
        self.objects.delete(&ObjectPath::Moving(joint.id.clone())).await
    }

    pub async fn unfinished_moves(&self) -> Result<Vec<JointMove>> {
        self.objects.read_all(&Folder::moving(), ObjectPath::Moving).await
    }

    /// When a tag was last moved or built for, by the store's clock.
    pub async fn last_use(&self, newest: &TagRevision) -> Result<Option<Timestamp>> {
        let TagRevision { name, tag, number, .. } = newest;
        let path = revision_path(name, tag, *number);
        let asked = Folder::asked(&name.namespace, tag, &name.model);
        let (moved, requests) =
            tokio::try_join!(self.objects.entry(&path), self.objects.entries(&asked))?;
        Ok(moved.into_iter().chain(requests).map(|entry| entry.written).max())
    }
}
