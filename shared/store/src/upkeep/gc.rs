//! Garbage collection: mark, publish what is condemned, mark again, and delete.

use std::collections::HashSet;
use std::time::Duration;

use trtfarm_core::api::{Collected, Expired, Retention};
use trtfarm_core::id::Serial;
use trtfarm_core::name::{Namespace, Tagged};
use trtfarm_core::{Result, Timestamp};

use super::STALE;
use super::collector::Hold;
use super::content::Content;
use super::each;
use super::inventory::{Inventory, Object};
use super::mark::garbage;
use crate::Store;
use crate::path::{Folder, Item, JobPart, Lifetime, ObjectPath};

/// No write takes this long, so an unfinished one of this age was cut short.
const LONGEST_WRITE: Duration = Duration::from_secs(3600);

impl Store {
    /// A dry run takes the `expired` tags for deleted.
    pub async fn collect_garbage(
        &self,
        id: &Serial,
        retention: Retention,
        expired: Vec<Expired>,
    ) -> Result<Collected> {
        let mut total = Collected { dry_run: retention.dry_run, expired, ..Collected::default() };
        for namespace in self.namespaces().await? {
            self.collect_in(&namespace, id, retention, &mut total).await?;
            if !retention.dry_run {
                self.outlast_dead_collectors(&namespace).await?;
            }
        }
        if !retention.dry_run {
            let mut old = self.objects.entries(&Folder::tasks()).await?;
            let now = self.clock.now();
            old.retain(|it| it.path.lifetime() == Lifetime::Brief && now.since(it.written) > STALE);
            each(old, |entry| async move { self.objects.delete(&entry.path).await }).await?;
            total.bytes += self.objects.delete_unfinished(LONGEST_WRITE).await?;
            self.keep_reserve().await;
        }
        Ok(total)
    }

    async fn collect_in(
        &self,
        namespace: &Namespace,
        id: &Serial,
        retention: Retention,
        total: &mut Collected,
    ) -> Result<()> {
        let started = self.clock.now();
        let mut first = self.inventory(namespace, &Inventory::default(), started).await?;
        if retention.dry_run {
            let tagged = |it: &Expired| Tagged { name: it.name.clone(), tag: it.tag.clone() };
            first.expiring = total.expired.iter().map(tagged).collect();
        }
        let condemned = garbage(&first, retention, started, &|_| true).concat();
        total.kept_bytes += first.objects.iter().map(|it| it.entry.size).sum::<u64>();
        if retention.dry_run || condemned.is_empty() {
            count(total, &condemned);
            return Ok(());
        }
        let digest = |object: &&Object| match (object.item()?, &*object.content) {
            (Item::Chunk(it) | Item::File(it) | Item::Manifest(it), _) => Some(*it),
            (Item::Generation { key, .. }, _) | (_, Content::Job { key, .. }) => Some(*key),
            _ => None,
        };
        let digests = condemned.iter().filter_map(digest).collect();
        let hold = Hold::take(self, namespace, id.to_string(), digests).await?;

        let paths: HashSet<(&ObjectPath, Timestamp)> =
            condemned.iter().map(|it| (&it.entry.path, it.entry.written)).collect();
        let sweep = async {
            // Ages are by the store's clock, so a coordinator's that is ahead makes nothing old.
            let now = started.min(hold.taken().await?);
            let second = self.inventory(namespace, &first, now).await?;
            let was_condemned = |it: &Object| paths.contains(&(&it.entry.path, it.entry.written));
            for phase in garbage(&second, retention, now, &was_condemned) {
                let paths: Vec<ObjectPath> =
                    phase.iter().map(|object| object.entry.path.clone()).collect();
                each(paths, |path| hold.delete(path)).await?;
                count(total, &phase);
            }
            Result::Ok(())
        };
        tokio::select! {
            swept = sweep => swept?,
            Err(problem) = hold.keep() => return Err(problem),
        }
        hold.release().await
    }
}

fn count(total: &mut Collected, objects: &[&Object]) {
    for Object { entry, .. } in objects {
        total.objects += 1;
        total.bytes += entry.size;
        total.kept_bytes = total.kept_bytes.saturating_sub(entry.size);
        match entry.path.item() {
            Some(Item::Manifest(_)) => total.plans += 1,
            Some(Item::File(_)) => total.files += 1,
            Some(Item::Job(_, JobPart::Record)) => total.jobs += 1,
            _ => {}
        }
    }
}
