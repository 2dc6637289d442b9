//! Everything in a namespace, and all that is in use there.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use trtfarm_core::id::{RequestId, Serial};
use trtfarm_core::managed::Taken;
use trtfarm_core::name::{Namespace, Tagged};
use trtfarm_core::tag::TagRevision;
use trtfarm_core::{Digest, Result, Timestamp};

use super::STALE;
use super::content::Content;
use super::each;
use crate::Store;
use crate::objects::Entry;
use crate::path::{Folder, Item, ObjectPath};

#[derive(Clone, Debug)]
pub struct Object {
    pub entry: Entry,
    pub content: Arc<Content>,
}

impl Object {
    pub fn item(&self) -> Option<&Item> {
        self.entry.path.item()
    }
}

/// One namespace, at about one moment.
#[derive(Default)]
pub struct Inventory {
    pub objects: Vec<Object>,
    /// What writers and running requests relied on, before that was listed.
    pub relied: BTreeSet<Digest>,
    /// The requests that were open then, and their jobs.
    pub open: BTreeSet<Serial>,
    /// The tags that a dry run takes for deleted.
    pub expiring: BTreeSet<Tagged>,
}

impl Inventory {
    /// Each tag's revisions, oldest first.
    pub fn tags(&self) -> Vec<Vec<(&Object, &TagRevision)>> {
        let mut tags = BTreeMap::<_, BTreeMap<u64, _>>::new();
        for object in &self.objects {
            if let Content::Revision { revision, .. } = &*object.content {
                let revisions = tags.entry((&revision.name, &revision.tag)).or_default();
                revisions.insert(revision.number, (object, &**revision));
            }
        }
        tags.into_values().map(|revisions| revisions.into_values().collect()).collect()
    }
}

impl Store {
    /// A reference passes from a writer's marker to a running request or an open job, and from
    /// there to a joint move and a tag, and each is written before the last is removed. Reading
    /// them in that order cannot miss one.
    ///
    /// Records never change, so those in `earlier` are not read again.
    pub(super) async fn inventory(
        &self,
        namespace: &Namespace,
        earlier: &Inventory,
        now: Timestamp,
    ) -> Result<Inventory> {
        let known: HashMap<&ObjectPath, &Object> =
            earlier.objects.iter().map(|object| (&object.entry.path, object)).collect();
        let relied = self.relied_on(namespace, now).await?;
        let mut inventory = Inventory { relied, ..Inventory::default() };

        for upload in self.objects_in(&Folder::uploads(namespace), &known).await? {
            if let Content::File { digest, chunks } = &*upload.content
                && now.since(upload.entry.written) < STALE
            {
                inventory.relied.extend(chunks.iter().chain([digest]));
            }
        }
        for request in self.running_requests().await? {
            self.note_running(&request, namespace, &mut inventory).await?;
        }
        for entry in self.objects.entries(&Folder::open_jobs()).await? {
            if let ObjectPath::Open { job, request } = entry.path
                && job.namespace == *namespace
            {
                inventory.open.extend([job.serial, request.serial().clone()]);
            }
        }
        for part in self.unfinished_moves().await?.iter().flat_map(|joint| &joint.parts) {
            inventory.relied.extend(part.manifests().values());
        }
        inventory.objects = self.objects_in(&Folder::namespace(namespace), &known).await?;
        Ok(inventory)
    }

    /// Adds what a running request needs in `namespace`, which may not be where it is stored: its
    /// files, for the jobs to come, and the results that it has yet to release.
    async fn note_running(
        &self,
        id: &RequestId,
        namespace: &Namespace,
        inventory: &mut Inventory,
    ) -> Result<()> {
        inventory.open.insert(id.serial.clone());
        let Some(request) = self.managed_request(id).await? else { return Ok(()) };
        let own: Vec<_> =
            request.models.iter().filter(|it| it.asked.name.namespace == *namespace).collect();
        if own.is_empty() {
            return Ok(());
        }
        inventory.relied.extend(own.iter().flat_map(|model| model.files()).map(|file| file.sha256));
        let steps = each(self.steps_taken(id).await?, |step| self.step(id, step)).await?;
        for step in steps.into_iter().flatten() {
            if let Taken::Job { job, hit, .. } = step.taken {
                inventory.open.insert(job.serial);
                inventory.relied.extend(hit);
            }
        }
        Ok(())
    }

    async fn objects_in(
        &self,
        folder: &Folder,
        known: &HashMap<&ObjectPath, &Object>,
    ) -> Result<Vec<Object>> {
        let read = |entry: Entry| async move {
            if let Some(same) =
                known.get(&entry.path).filter(|it| it.entry.written == entry.written)
            {
                return Ok(Some(Object::clone(same)));
            }
            let Some(reader) = Content::reader(&entry.path) else {
                return Ok(Some(Object { entry, content: Arc::new(Content::None) }));
            };
            // It may have gone since it was listed.
            let Some(bytes) = self.objects.bytes(&entry.path).await? else { return Ok(None) };
            let content = Arc::new(reader(&entry.path, &bytes)?);
            Ok(Some(Object { entry, content }))
        };
        let objects = each(self.objects.entries(folder).await?, read).await?;
        Ok(objects.into_iter().flatten().collect())
    }
}
