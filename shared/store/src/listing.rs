//! Finds the newest jobs and requests without reading them all.
//!
//! A job has an empty entry under each of its headings. An entry is only a lead, since it is written
//! before what it stands for is certain. The first release wrote none.

use futures::future::{BoxFuture, try_join_all};
use trtfarm_core::Result;
use trtfarm_core::id::{JobId, RequestId, Serial};
use trtfarm_core::name::{ModelName, Namespace};
use trtfarm_core::target::TargetId;

use crate::Store;
use crate::path::{Folder, Heading, Item};

impl Store {
    pub async fn list_job(&self, id: &JobId, headings: Vec<Heading>) -> Result<()> {
        let entry =
            |heading| Item::Listed { heading, job: id.serial.clone() }.within(&id.namespace);
        self.mark_all(headings.into_iter().map(entry).collect()).await
    }

    /// Notes that jobs are listed from this one on, unless that has been said of an earlier one.
    pub(crate) async fn start_listing(&self, JobId { serial, namespace }: &JobId) -> Result<()> {
        if self.listed_since(namespace).await?.is_none() {
            self.objects.mark(&Item::ListedSince(serial.clone()).within(namespace)).await?;
        }
        Ok(())
    }

    async fn listed_since(&self, namespace: &Namespace) -> Result<Option<Serial>> {
        if let Some(known) = self.listed_since.get(namespace) {
            return Ok(Some(known));
        }
        let all = self.objects.names::<Serial>(&Folder::listed_since(namespace)).await?;
        let first = all.into_iter().next();
        if let Some(first) = &first {
            self.listed_since.insert(namespace.clone(), first.clone());
        }
        Ok(first)
    }

    pub async fn listed_models(&self, namespace: &Namespace) -> Result<Vec<ModelName>> {
        self.objects.names(&Folder::listed_models(namespace)).await
    }

    pub async fn listed_targets(&self, namespace: &Namespace) -> Result<Vec<TargetId>> {
        self.objects.names(&Folder::listed_targets(namespace)).await
    }

    /// The newest `count` jobs that are older than `before`, newest first.
    pub async fn recent_jobs(
        &self,
        namespace: &Namespace,
        before: Option<&Serial>,
        count: usize,
    ) -> Result<Vec<JobId>> {
        let end = before.map(|serial| Folder::job(namespace, serial));
        let found =
            self.newest_below(Folder::jobs(namespace), Folder::JOB_DEPTH, end.as_ref(), count);
        Ok(job_ids(namespace, found.await?))
    }

    /// The same, of those that may belong under any of `headings`. That includes every job from
    /// before jobs were listed.
    pub async fn recent_jobs_under(
        &self,
        namespace: &Namespace,
        headings: &[Heading],
        before: Option<&Serial>,
        count: usize,
    ) -> Result<Vec<JobId>> {
        let Some(since) = self.listed_since(namespace).await? else {
            return self.recent_jobs(namespace, before, count).await;
        };
        let under = async |heading: &Heading| {
            let end = before.map(|serial| Folder::listed_job(namespace, heading, serial));
            let root = Folder::listed(namespace, heading);
            self.newest_below(root, Folder::LISTED_DEPTH, end.as_ref(), count).await
        };
        let mut serials = try_join_all(headings.iter().map(under)).await?.concat();
        serials.retain(|serial| *serial >= since);
        serials.sort_by(|a, b| b.cmp(a));
        serials.dedup();
        serials.truncate(count);

        let mut jobs = job_ids(namespace, serials);
        if jobs.len() < count {
            let before = before.map_or(&since, |before| before.min(&since));
            jobs.extend(self.recent_jobs(namespace, Some(before), count - jobs.len()).await?);
        }
        Ok(jobs)
    }

    /// The newest `count` requests that are older than `before`, newest first.
    pub async fn recent_requests(
        &self,
        namespace: &Namespace,
        before: Option<&Serial>,
        count: usize,
    ) -> Result<Vec<RequestId>> {
        let end = before.map(|serial| Folder::request(namespace, serial));
        let root = Folder::requests(namespace);
        let serials = self.newest_below(root, Folder::REQUEST_DEPTH, end.as_ref(), count).await?;
        let id = |serial| RequestId { serial, namespace: namespace.clone() };
        Ok(serials.into_iter().map(id).collect())
    }

    /// The newest `count` serials that are `depth` folders down, and whose paths sort before `end`.
    fn newest_below<'a>(
        &'a self,
        folder: Folder,
        depth: u8,
        end: Option<&'a Folder>,
        count: usize,
    ) -> BoxFuture<'a, Result<Vec<Serial>>> {
        Box::pin(async move {
            let mut names = self.objects.names::<String>(&folder).await?;
            if let Some(end) = end {
                names.retain(|name| folder.child(name) < *end);
            }
            if depth == 0 {
                let serials = names.iter().rev().filter_map(|name| name.parse().ok());
                return Ok(serials.take(count).collect());
            }
            // On a busy farm the newest folder is enough. On a quiet one, each has a job or two.
            let mut at_once = 1;
            let mut found = Vec::new();
            while found.len() < count && !names.is_empty() {
                let next = names.split_off(names.len().saturating_sub(at_once));
                let left = count - found.len();
                let below = |name| self.newest_below(folder.child(name), depth - 1, end, left);
                found.extend(try_join_all(next.into_iter().rev().map(below)).await?.concat());
                at_once = (at_once * 4).min(16);
            }
            found.truncate(count);
            Ok(found)
        })
    }
}

fn job_ids(namespace: &Namespace, serials: Vec<Serial>) -> Vec<JobId> {
    serials.into_iter().map(|serial| JobId { serial, namespace: namespace.clone() }).collect()
}

#[cfg(test)]
mod tests {
    use object_store::memory::InMemory;
    use trtfarm_base::time::Clock;
    use trtfarm_core::Timestamp;
    use trtfarm_core::job::Status;

    use super::*;

    /// A hundred jobs with gaps of every size between them, newest first.
    async fn store_with_jobs() -> (Store, Vec<JobId>) {
        let store = Store::new(crate::backend::Backend::of(InMemory::new()), Clock::system());
        let mut all = Vec::new();
        let mut millis = 1_700_000_000_000;
        for gap in [1, 1, 700, 40_000, 1, 2_000_000, 50_000_000].into_iter().cycle().take(100) {
            millis += gap;
            let serial = Serial::new(Timestamp::from_millis(millis), 7);
            all.insert(0, JobId { serial, namespace: Namespace::default() });
            store.put_log(&all[0], String::new()).await.unwrap();
        }
        (store, all)
    }

    #[tokio::test]
    async fn pages_of_recent_jobs_cross_every_span_in_order() {
        let (store, all) = store_with_jobs().await;
        let mut before = None;
        for expected in all.chunks(7).chain([&[][..]]) {
            assert_eq!(store.recent_jobs(&all[0].namespace, before, 7).await.unwrap(), expected);
            before = expected.last().map(|job| &job.serial);
        }
    }

    #[tokio::test]
    async fn a_heading_gives_its_own_jobs_and_then_all_from_before_jobs_were_listed() {
        let (store, all) = store_with_jobs().await;
        let headings = [Status::Failed, Status::Cancelled].map(Heading::Status);
        store.start_listing(&all[79]).await.unwrap();
        let mut leads = Vec::new();
        for (number, job) in all.iter().enumerate() {
            if number % 3 == 0 {
                store.list_job(job, headings[..=number % 2].to_vec()).await.unwrap();
            }
            if number % 3 == 0 || number >= 80 {
                leads.push(job.clone());
            }
        }
        let mut before = None;
        for expected in leads.chunks(7).chain([&[][..]]) {
            let found = store.recent_jobs_under(&all[0].namespace, &headings, before, 7).await;
            assert_eq!(found.unwrap(), expected);
            before = expected.last().map(|job| &job.serial);
        }
    }
}
