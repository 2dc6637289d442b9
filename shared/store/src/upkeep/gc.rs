//! Garbage collection: mark, publish what is condemned, mark again, and delete.

use std::collections::HashSet;
use std::time::Duration;

use trtfarm_core::api::{Collected, Retention};
use trtfarm_core::id::Serial;
use trtfarm_core::name::Namespace;
use trtfarm_core::record::Format;
use trtfarm_core::{Code, Problem, Result, Timestamp};

use super::fence::Listed;
use super::inventory::{Inventory, Object, Place};
use super::mark::{STALE, garbage};
use super::{each, now};
use crate::Store;

/// How long writers keep away from what a killed collector had condemned.
const TERM: Duration = Duration::from_secs(900);
/// Deleting stops this long before that, to allow for slow requests and for clocks that differ.
const MARGIN: Duration = Duration::from_secs(180);

impl Store {
    pub async fn collect_garbage(&self, id: &Serial, retention: Retention) -> Result<Collected> {
        let mut total = Collected { dry_run: retention.dry_run, ..Collected::default() };
        for namespace in self.namespaces().await? {
            self.collect_in(&namespace, id, retention, &mut total).await?;
        }
        if !retention.dry_run {
            let mut old = self.objects.entries("tasks").await?;
            old.retain(|entry| now().since(entry.written) > STALE);
            each(old, |entry| async move { self.objects.delete(&entry.path).await }).await?;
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
        let (started, first) = (now(), self.inventory(namespace, &Inventory::default()).await?);
        let condemned = garbage(&first, retention, started, |_| true).concat();
        total.kept_bytes += first.objects.iter().map(|it| it.entry.size).sum::<u64>();
        if retention.dry_run || condemned.is_empty() {
            count(total, &condemned);
            return Ok(());
        }
        let digest = |object: &&Object| match object.place {
            Place::Chunk(it) | Place::File(it) | Place::Manifest(it) | Place::Generation(it) => {
                Some(it)
            }
            _ => None,
        };
        let listed = Listed {
            format: Format::default(),
            digests: condemned.iter().filter_map(digest).collect(),
            until: now() + TERM,
        };
        let path = format!("ns/{namespace}/condemned/{id}.json");
        self.objects.create(&path, &listed).await?;

        let paths: HashSet<(&str, Timestamp)> =
            condemned.iter().map(|it| (it.entry.path.as_str(), it.entry.written)).collect();
        let sweep = async {
            let second = self.inventory(namespace, &first).await?;
            let was_condemned =
                |it: &Object| paths.contains(&(it.entry.path.as_str(), it.entry.written));
            for turn in garbage(&second, retention, started, was_condemned) {
                let paths: Vec<String> =
                    turn.iter().map(|object| object.entry.path.clone()).collect();
                each(paths, |path| self.delete_before(path, listed.until)).await?;
                count(total, &turn);
            }
            Ok(())
        };
        let swept = sweep.await;
        swept.and(self.objects.delete(&path).await)
    }

    async fn delete_before(&self, path: String, deadline: Timestamp) -> Result<()> {
        if now() + MARGIN > deadline {
            return Err(Problem::new(
                Code::TimedOut,
                "garbage collection stopped, so as not to hold up builds for longer",
            )
            .hint("Nothing is amiss. Run it again for the rest."));
        }
        self.objects.delete(&path).await
    }
}

fn count(total: &mut Collected, objects: &[&Object]) {
    for Object { entry, place, .. } in objects {
        total.objects += 1;
        total.bytes += entry.size;
        total.kept_bytes = total.kept_bytes.saturating_sub(entry.size);
        match place {
            Place::Manifest(_) => total.plans += 1,
            Place::File(_) => total.files += 1,
            Place::Job(_, name) if name == "job" => total.jobs += 1,
            _ => {}
        }
    }
}
