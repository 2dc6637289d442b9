//! A job as users see it: the store's records, with the board's account of what is happening now.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use trtfarm_core::api::{Build, PlanFile};
use trtfarm_core::id::JobId;
use trtfarm_core::job::{Job, Status};
use trtfarm_core::record::{Ending, JobRecord, Measurement};
use trtfarm_core::waiting::{self, Waiting};
use trtfarm_core::{Code, Digest, Problem, Result};

use super::Coordinator;
use crate::now;

impl Coordinator {
    pub(super) async fn record(&self, id: &JobId) -> Result<Arc<JobRecord>> {
        self.store.job(id).await?.ok_or_else(|| {
            Problem::new(Code::NotFound, format!("there is no job {id}"))
                .hint("`trtfarm jobs` lists them. Check TRTFARM_URL if it was submitted to a farm.")
        })
    }

    /// A job's state, as soon as it has ended or changes, or else after `wait`.
    pub async fn job(&self, id: &JobId, wait: Duration) -> Result<Build> {
        let record = self.record(id).await?;
        let mut changes = self.mirror().watch();
        let before = self.on_board(&record);
        let build = self.view(&record).await?;
        if build.status.is_finished() || wait.is_zero() {
            return Ok(build);
        }
        let changed =
            async { while self.on_board(&record) == before && changes.changed().await.is_ok() {} };
        // A job that is not on this board ends without a change here.
        let wait = if before.is_some() { wait } else { wait.min(Duration::from_secs(1)) };
        let _ = tokio::time::timeout(wait, changed).await;
        self.view(&record).await
    }

    pub async fn jobs(&self, before: Option<&JobId>, limit: usize) -> Result<Vec<Build>> {
        let ids = self.store.recent_jobs(before, limit).await?;
        let view = |id: JobId| async move { self.job(&id, Duration::ZERO).await };
        futures::stream::iter(ids).map(view).buffered(8).try_collect().await
    }

    fn on_board(&self, record: &JobRecord) -> Option<Job> {
        self.mirror().contents().job(record.target.id(), &record.id).cloned()
    }

    pub(super) async fn view(&self, record: &JobRecord) -> Result<Build> {
        let live = self.on_board(record);
        let Some(outcome) = self.store.outcome(&record.id).await? else {
            let job = live.clone().unwrap_or_else(|| record.queued());
            return Ok(Build {
                status: if job.lease.is_some() { Status::Running } else { Status::Queued },
                // A local job that is not on this board belongs to another command.
                waiting: (job.lease.is_none() && (live.is_some() || !self.settings.local))
                    .then(|| self.why_waiting(&job, record)),
                progress: job.lease.map(|lease| lease.progress),
                attempts: job.attempts,
                ..blank(record)
            });
        };
        if live.is_some() {
            // Whoever is told of success may fetch at once, so the tags must have moved by then.
            self.wrap_up(record).await?;
        }
        let build = Build {
            status: outcome.ending.status(),
            attempts: outcome.attempts,
            finished: Some(outcome.finished),
            ..blank(record)
        };
        match outcome.ending {
            Ending::Succeeded { manifest } => {
                let (build, batch_search) = tokio::try_join!(
                    self.with_plan(build, manifest),
                    self.store.search_won_by(&record.id)
                )?;
                Ok(Build { batch_search, ..build })
            }
            Ending::Failed { diagnosis } => Ok(Build { diagnosis: Some(diagnosis), ..build }),
            Ending::Cancelled => Ok(build),
        }
    }

    pub(super) async fn hit_view(&self, record: &JobRecord, manifest: Digest) -> Result<Build> {
        self.with_plan(Build { status: Status::Succeeded, cached: true, ..blank(record) }, manifest)
            .await
    }

    async fn with_plan(&self, build: Build, digest: Digest) -> Result<Build> {
        let namespace = &build.job.namespace;
        let (manifest, checks) = tokio::try_join!(
            self.store.manifest(namespace, digest),
            self.store.verifications(namespace, digest)
        )?;
        Ok(Build {
            plan: Some(PlanFile { file: manifest.product.plan, path: None }),
            manifest: Some(digest),
            verification: Some(manifest.level(&checks)),
            measured: checks
                .into_iter()
                .max_by_key(|check| (check.measurement.level, check.created))
                .map(|check| Measurement { device: Some(check.device), ..check.measurement }),
            build_memory: Some(manifest.product.build_memory),
            memory: Some(manifest.product.memory),
            settings: Some(manifest.product.settings),
            finished: build.finished.or(Some(manifest.created)),
            ..build
        })
    }

    fn why_waiting(&self, job: &Job, record: &JobRecord) -> Waiting {
        let contents = self.mirror().contents();
        let (jobs, agents): (Vec<_>, Vec<_>) =
            (contents.jobs().collect(), contents.agents().collect());
        waiting::explain(job, &record.target, &jobs, &agents, now())
    }
}

fn blank(record: &JobRecord) -> Build {
    Build {
        job: record.id.clone(),
        key: record.key,
        name: record.name.clone(),
        status: Status::Queued,
        cached: false,
        shared: false,
        optional: false,
        target: record.target.clone(),
        plan: None,
        manifest: None,
        verification: None,
        measured: None,
        memory: None,
        build_memory: None,
        settings: None,
        batch_search: None,
        diagnosis: None,
        waiting: None,
        progress: None,
        attempts: Vec::new(),
        created: record.created,
        finished: None,
    }
}
