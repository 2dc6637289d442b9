//! Requests, jobs, their outcomes and logs, and the markers of those that are still open.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::{BoxFuture, try_join_all};
use trtfarm_core::check::run_key;
use trtfarm_core::id::{JobId, Serial};
use trtfarm_core::name::{ModelName, Name, Namespace, Tag};
use trtfarm_core::record::{Effect, JobRecord, Outcome, Request, RequestOutcome};
use trtfarm_core::{Digest, Result};

use crate::objects::{lost, numbered};
use crate::{Store, checksum};

/// Folders of about nine hours, half a minute and a second. None has many entries, however busy or
/// old the farm, so the newest jobs are found with a few short listings.
fn spans(serial: &Serial) -> String {
    let text = serial.as_str();
    [&text[..4], &text[4..6], &text[6..7]].join("/")
}

pub(crate) fn job_folder(JobId { namespace, serial }: &JobId) -> String {
    format!("ns/{namespace}/jobs/{}/{serial}", spans(serial))
}

fn request_folder(namespace: &Namespace, id: &Serial) -> String {
    format!("ns/{namespace}/requests/{}/{id}", id.period())
}

/// Only a release that waits for some job has one.
fn pending_path(request: &Request) -> Option<String> {
    (request.effect == Effect::Release && request.builds.iter().any(|build| build.hit.is_none()))
        .then(|| {
            format!("{}/{}", crate::tags::pending_folder(&request.name, &request.tag), request.id)
        })
}

fn runs_folder(namespace: &Namespace, key: Digest) -> String {
    format!("ns/{namespace}/runs/{key}")
}

impl Store {
    /// The latest job for a [`run_key`], and its number among that key's jobs.
    pub async fn latest_run(
        &self,
        namespace: &Namespace,
        key: Digest,
    ) -> Result<Option<(u64, JobRecord)>> {
        self.objects.newest(&runs_folder(namespace, key)).await
    }

    /// Proposes `job` as its key's run `number`, and returns the job that got there first. This
    /// write is what makes equal requests share one build.
    pub async fn start_run(&self, number: u64, job: JobRecord) -> Result<JobRecord> {
        self.objects
            .first(
                &numbered(
                    &runs_folder(&job.id.namespace, run_key(job.key, job.check.as_ref())),
                    number,
                ),
                job,
            )
            .await
    }

    /// Makes a job findable by its id.
    pub async fn add_job(&self, job: &JobRecord) -> Result<()> {
        self.objects.create(&format!("{}/job.json", job_folder(&job.id)), job).await?;
        self.jobs.insert(job.id.clone(), Arc::new(job.clone()));
        Ok(())
    }

    pub async fn job(&self, id: &JobId) -> Result<Option<Arc<JobRecord>>> {
        if let Some(job) = self.jobs.get(id) {
            return Ok(Some(job));
        }
        let job = self.objects.read(&format!("{}/job.json", job_folder(id))).await?.map(Arc::new);
        Ok(job.inspect(|job| self.jobs.insert(id.clone(), Arc::clone(job))))
    }

    /// Notes that a request under another name than the job's own was answered with it.
    pub async fn share_job(&self, id: &JobId, model: &ModelName) -> Result<()> {
        self.objects.mark(&format!("{}/names/{model}", job_folder(id))).await
    }

    pub async fn sharers(&self, id: &JobId) -> Result<Vec<ModelName>> {
        self.objects.names(&format!("{}/names", job_folder(id))).await
    }

    /// The ids of the newest jobs in `namespaces` that are older than `before`, newest first.
    pub async fn recent_jobs(
        &self,
        namespaces: &[Namespace],
        before: Option<&JobId>,
        limit: usize,
    ) -> Result<Vec<JobId>> {
        let newest = async |namespace: &Namespace| {
            let root = format!("ns/{namespace}/jobs");
            let last = before.map(|id| format!("{root}/{}/{}", spans(&id.serial), id.serial));
            // One more, since the last may be `before` itself.
            let serials = self.newest_below(root, 3, last.as_deref(), limit + 1).await?;
            let ids =
                serials.into_iter().map(|serial| JobId { serial, namespace: namespace.clone() });
            Result::Ok(Vec::from_iter(ids.filter(|id| before.is_none_or(|before| id < before))))
        };
        let mut all = try_join_all(namespaces.iter().map(newest)).await?.concat();
        all.sort_by(|a, b| b.cmp(a));
        all.truncate(limit);
        Ok(all)
    }

    /// The newest `count` jobs that are `depth` folders down, and whose paths do not sort after `last`.
    fn newest_below<'a>(
        &'a self,
        folder: String,
        depth: u8,
        last: Option<&'a str>,
        count: usize,
    ) -> BoxFuture<'a, Result<Vec<Serial>>> {
        Box::pin(async move {
            let (mut names, mut found) = (self.objects.names::<String>(&folder).await?, Vec::new());
            if let Some(last) = last {
                names.retain(|name| *format!("{folder}/{name}") <= *last);
            }
            if depth == 0 {
                return Ok(names
                    .iter()
                    .rev()
                    .filter_map(|it| it.parse().ok())
                    .take(count)
                    .collect());
            }
            // On a busy farm the newest folder is enough. On a quiet one, each has a job or two.
            let mut at_once = 1;
            while found.len() < count && !names.is_empty() {
                let (next, left) =
                    (names.split_off(names.len().saturating_sub(at_once)), count - found.len());
                let below =
                    |name| self.newest_below(format!("{folder}/{name}"), depth - 1, last, left);
                found.extend(try_join_all(next.into_iter().rev().map(below)).await?.concat());
                at_once = (at_once * 4).min(16);
            }
            found.truncate(count);
            Ok(found)
        })
    }

    /// Ends a job, and returns the outcome that stands: the first one written.
    pub async fn end_job(&self, id: &JobId, outcome: Outcome) -> Result<Outcome> {
        self.objects.first(&format!("{}/outcome.json", job_folder(id)), outcome).await
    }

    pub async fn outcome(&self, id: &JobId) -> Result<Option<Outcome>> {
        self.objects.read(&format!("{}/outcome.json", job_folder(id))).await
    }

    pub async fn put_log(&self, id: &JobId, text: String) -> Result<()> {
        self.objects
            .create_bytes(&format!("{}/log.txt", job_folder(id)), checksum::seal_log(&text).into())
            .await
            .map(drop)
    }

    pub async fn log(&self, id: &JobId) -> Result<Option<Bytes>> {
        let bytes = self.objects.bytes(&format!("{}/log.txt", job_folder(id))).await?;
        Ok(bytes.map(|bytes| bytes.slice_ref(checksum::unseal_log(&bytes).0)))
    }

    pub async fn add_request(&self, request: &Request) -> Result<()> {
        let folder = request_folder(&request.name.namespace, &request.id);
        self.objects.create(&format!("{folder}/request.json"), request).await.map(drop)
    }

    /// Marks a stored request as waiting for each of its jobs that is not a cache hit.
    pub async fn open_request(&self, request: &Request) -> Result<()> {
        let Request { name, tag, id, .. } = request;
        let awaited = request.builds.iter().filter(|build| build.hit.is_none());
        let mut marks: Vec<_> = awaited.map(|build| format!("open/{}/{id}", build.job)).collect();
        // A search's trials are no attempt at a release, and those of a project with budgets are.
        if request.effect != Effect::Trial || request.order.is_some() {
            marks.push(format!("ns/{}/asked/{tag}/{}/{id}", name.namespace, name.model));
        }
        marks.extend(pending_path(request));
        try_join_all(marks.iter().map(|path| self.objects.mark(path))).await.map(drop)
    }

    pub async fn request(&self, namespace: &Namespace, id: &Serial) -> Result<Request> {
        let path = format!("{}/request.json", request_folder(namespace, id));
        self.objects.read(&path).await?.ok_or_else(|| lost(path))
    }

    /// The tags that requests have been for, whether or not they came to exist.
    pub async fn asked_tags(&self, namespace: &Namespace) -> Result<Vec<Tag>> {
        self.objects.names(&format!("ns/{namespace}/asked")).await
    }

    pub async fn asked_models(&self, namespace: &Namespace, tag: &Tag) -> Result<Vec<ModelName>> {
        self.objects.names(&format!("ns/{namespace}/asked/{tag}")).await
    }

    pub async fn last_request(
        &self,
        Name { namespace, model }: &Name,
        tag: &Tag,
    ) -> Result<Option<Request>> {
        let Some(id) = self
            .objects
            .names::<Serial>(&format!("ns/{namespace}/asked/{tag}/{model}"))
            .await?
            .pop()
        else {
            return Ok(None);
        };
        self.objects.read(&format!("{}/request.json", request_folder(namespace, &id))).await
    }

    pub async fn end_request(&self, request: &Request, outcome: &RequestOutcome) -> Result<()> {
        let folder = request_folder(&request.name.namespace, &request.id);
        let path = format!("{folder}/outcome.json");
        tokio::try_join!(self.objects.create(&path, outcome), self.stop_pending(request)).map(drop)
    }

    pub async fn stop_pending(&self, request: &Request) -> Result<()> {
        let Some(path) = pending_path(request) else { return Ok(()) };
        self.objects.delete(&path).await
    }

    /// The jobs that some request is waiting for.
    pub async fn open_jobs(&self) -> Result<Vec<JobId>> {
        self.objects.names("open").await
    }

    pub async fn requests_waiting_for(&self, job: &JobId) -> Result<Vec<Serial>> {
        self.objects.names(&format!("open/{job}")).await
    }

    pub async fn stop_waiting(&self, job: &JobId, request: &Serial) -> Result<()> {
        self.objects.delete(&format!("open/{job}/{request}")).await
    }
}

#[cfg(test)]
mod tests {
    use object_store::memory::InMemory;
    use trtfarm_core::Timestamp;

    use super::*;

    #[tokio::test]
    async fn pages_of_recent_jobs_cross_every_span_and_namespace_in_order() {
        let (store, mut all) =
            (Store::new(crate::backend::Backend::of(InMemory::new())), Vec::new());
        let namespaces: [Namespace; 2] = ["a", "b"].map(|it| it.parse().unwrap());
        let mut millis = 1_700_000_000_000;
        for (number, gap) in
            [1, 1, 700, 40_000, 1, 50_000_000].into_iter().cycle().take(100).enumerate()
        {
            millis += gap;
            let serial = Serial::new(Timestamp::from_millis(millis), 7);
            all.insert(0, JobId { serial, namespace: namespaces[number / 4 % 2].clone() });
            store.put_log(&all[0], String::new()).await.unwrap();
        }
        let mut before = None;
        for expected in all.chunks(7).chain([&[][..]]) {
            assert_eq!(store.recent_jobs(&namespaces, before, 7).await.unwrap(), expected);
            before = expected.last();
        }
    }
}
