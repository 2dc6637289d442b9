//! Requests, jobs, their outcomes and logs, and the markers of those that are still open.

use std::sync::Arc;

use bytes::Bytes;
use trtfarm_core::check::run_key;
use trtfarm_core::id::{JobId, Serial};
use trtfarm_core::name::{ModelName, Name, Namespace, Tag};
use trtfarm_core::record::{Effect, JobRecord, Outcome, Request, RequestOutcome};
use trtfarm_core::{Digest, Result};

use crate::objects::{lost, numbered};
use crate::{Store, checksum};

pub(crate) fn job_folder(JobId { namespace, serial }: &JobId) -> String {
    format!("ns/{namespace}/jobs/{}/{serial}", serial.period())
}

fn request_folder(namespace: &Namespace, id: &Serial) -> String {
    format!("ns/{namespace}/requests/{}/{id}", id.period())
}

fn pending_path(request: &Request) -> String {
    format!("{}/{}", crate::tags::pending_folder(&request.name, &request.tag), request.id)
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
        self.objects.create(&format!("{}/job.json", job_folder(&job.id)), job).await.map(drop)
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
        let mut all = Vec::new();
        for namespace in namespaces {
            let (folder, enough) = (format!("ns/{namespace}/jobs"), all.len() + limit);
            let mut periods: Vec<String> = self.objects.names(&folder).await?;
            periods.retain(|period| before.is_none_or(|id| period.as_str() <= id.serial.period()));
            while all.len() < enough
                && let Some(period) = periods.pop()
            {
                let serials = self.objects.names(&format!("{folder}/{period}")).await?;
                let ids = serials
                    .into_iter()
                    .map(|serial| JobId { serial, namespace: namespace.clone() });
                all.extend(ids.filter(|id| before.is_none_or(|before| id < before)));
            }
        }
        all.sort_by(|a, b| b.cmp(a));
        all.truncate(limit);
        Ok(all)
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

    /// Stores a request, and marks it as waiting for each of its jobs that is not a cache hit.
    pub async fn open_request(&self, request: &Request) -> Result<()> {
        let folder = request_folder(&request.name.namespace, &request.id);
        self.objects.create(&format!("{folder}/request.json"), request).await?;
        for build in request.builds.iter().filter(|build| build.hit.is_none()) {
            self.objects.mark(&format!("open/{}/{}", build.job, request.id)).await?;
        }
        // A search's trials are no attempt at a release, and those of a project with budgets are.
        if request.effect != Effect::Trial || request.order.is_some() {
            let Request { name, tag, id, .. } = request;
            self.objects
                .mark(&format!("ns/{}/asked/{tag}/{}/{id}", name.namespace, name.model))
                .await?;
        }
        if request.effect == Effect::Release
            && request.builds.iter().any(|build| build.hit.is_none())
        {
            self.objects.mark(&pending_path(request)).await?;
        }
        Ok(())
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
        self.objects.create(&format!("{folder}/outcome.json"), outcome).await?;
        self.stop_pending(request).await
    }

    pub async fn stop_pending(&self, request: &Request) -> Result<()> {
        self.objects.delete(&pending_path(request)).await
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
