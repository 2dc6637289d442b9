//! Tags. Creating the next numbered revision is their compare-and-swap.

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use trtfarm_core::id::Serial;
use trtfarm_core::name::{DeviceName, Name, Namespace, Tag};
use trtfarm_core::record::DeviceRecord;
use trtfarm_core::signing::Signed;
use trtfarm_core::tag::TagRevision;
use trtfarm_core::{Digest, Result};

use crate::Store;
use crate::objects::{Entry, PARALLEL, numbered};

fn model_folder(name: &Name) -> String {
    format!("ns/{}/tags/{}", name.namespace, name.model)
}

fn tag_folder(name: &Name, tag: &Tag) -> String {
    format!("{}/{tag}", model_folder(name))
}

/// Holds a marker for each request that may yet move this one's tag.
pub(crate) fn pending_folder(name: &Name, tag: &Tag) -> String {
    format!("ns/{}/pending/{}/{tag}", name.namespace, name.model)
}

impl Store {
    /// Every name in a namespace that has a tag, in order.
    pub async fn names(&self, namespace: &Namespace) -> Result<Vec<Name>> {
        let models = self.objects.names(&format!("ns/{namespace}/tags")).await?;
        Ok(models.into_iter().map(|model| Name { namespace: namespace.clone(), model }).collect())
    }

    pub async fn tags(&self, name: &Name) -> Result<Vec<Tag>> {
        self.objects.names(&model_folder(name)).await
    }

    pub async fn revision(&self, name: &Name, tag: &Tag) -> Result<Option<TagRevision>> {
        Ok(self.objects.newest(&tag_folder(name, tag)).await?.map(|(_, revision)| revision))
    }

    pub async fn signed_revision(&self, revision: &TagRevision) -> Result<Signed> {
        let path = numbered(&tag_folder(&revision.name, &revision.tag), revision.number);
        self.signed(&revision.name.namespace, &path, None).await
    }

    /// Adds a revision, unless another took its number first.
    pub async fn add_revision(&self, revision: &TagRevision, signed: &Signed) -> Result<bool> {
        let TagRevision { name: name @ Name { namespace, model }, tag, .. } = revision;
        let mark = |manifest| async move {
            self.objects.mark(&format!("ns/{namespace}/released/{manifest}/{model}/{tag}")).await
        };
        let marks = try_join_all(revision.manifests.values().map(mark));
        tokio::try_join!(marks, self.put_signatures(namespace, signed))?;
        let path = numbered(&tag_folder(name, tag), revision.number);
        self.objects.create_bytes(&path, signed.document.clone().into()).await
    }

    /// The tags that have pointed at a manifest.
    pub async fn releases_of(
        &self,
        namespace: &Namespace,
        manifest: Digest,
    ) -> Result<Vec<(Name, Tag)>> {
        let read = |entry: &Entry| {
            let mut parts = entry.path.rsplit('/');
            let (tag, model) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
            Some((Name { namespace: namespace.clone(), model }, tag))
        };
        Ok(self
            .objects
            .entries(&format!("ns/{namespace}/released/{manifest}"))
            .await?
            .iter()
            .filter_map(read)
            .collect())
    }

    /// Up to `limit` revisions, from `newest` down.
    pub async fn revisions(
        &self,
        name: &Name,
        tag: &Tag,
        newest: u64,
        limit: u64,
    ) -> Result<Vec<TagRevision>> {
        let folder = &tag_folder(name, tag);
        let read = |number| async move { self.objects.read(&numbered(folder, number)).await };
        let numbers = futures::stream::iter((1..=newest).rev().take(limit as usize));
        let found: Vec<Option<TagRevision>> =
            numbers.map(read).buffered(PARALLEL).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    /// Whether a request older than `id` may yet move the tag.
    pub async fn has_pending_before(&self, name: &Name, tag: &Tag, id: &Serial) -> Result<bool> {
        let pending: Vec<Serial> = self.objects.names(&pending_folder(name, tag)).await?;
        Ok(pending.iter().any(|other| other < id))
    }

    /// Stores what a device has, if that is news.
    pub async fn note_device(&self, name: &Name, tag: &Tag, record: DeviceRecord) -> Result<()> {
        let folder = format!("{}/{}", devices_folder(name, tag), record.device);
        let news = (record.revision, record.targets.clone());
        if self.devices.get(&folder).as_ref() == Some(&news) {
            return Ok(());
        }
        let last = self.objects.newest::<DeviceRecord>(&folder).await?;
        if last.as_ref().is_none_or(|(_, last)| (last.revision, &last.targets) != (news.0, &news.1))
        {
            self.objects
                .create(&numbered(&folder, last.map_or(1, |(number, _)| number + 1)), &record)
                .await?;
        }
        self.devices.insert(folder, news);
        Ok(())
    }

    pub async fn devices(&self, name: &Name, tag: &Tag) -> Result<Vec<DeviceRecord>> {
        let folder = &devices_folder(name, tag);
        let read = |device: DeviceName| async move {
            self.objects.newest(&format!("{folder}/{device}")).await
        };
        let names = futures::stream::iter(self.objects.names(folder).await?);
        let found: Vec<_> = names.map(read).buffered(PARALLEL).try_collect().await?;
        Ok(found.into_iter().flatten().map(|(_, record)| record).collect())
    }
}

fn devices_folder(name: &Name, tag: &Tag) -> String {
    format!("ns/{}/devices/{}/{tag}", name.namespace, name.model)
}
