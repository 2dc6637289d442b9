//! One job's records: how it looks to users, and the writing of its outcome.

pub(crate) mod logs;
mod waiting;

use std::sync::Arc;

use trtfarm_base::time::Clock;
use trtfarm_core::api::Build;
use trtfarm_core::benchmark::Benchmark;
use trtfarm_core::job::{Attempt, Job, Status};
use trtfarm_core::record::{Ending, Format, JobRecord, Outcome};
use trtfarm_core::waiting::Waiting;
use trtfarm_core::{Digest, Result};
use trtfarm_store::{Heading, Store};

use crate::board::Board;
use crate::directory::distinct_targets;
use crate::metrics::Metrics;
use crate::plans::Plans;

pub struct Jobs {
    pub(crate) store: Arc<Store>,
    pub(crate) board: Arc<Board>,
    pub(crate) plans: Arc<Plans>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) clock: Clock,
}

impl Jobs {
    /// The store's records of a job, with the board's account of what is happening now. It only reads.
    pub(crate) async fn view(&self, record: &JobRecord) -> Result<Build> {
        let live = self.board.contents().queue.job(&record.id).cloned();
        let Some(outcome) = self.store.outcome(&record.id).await? else {
            return Ok(self.unfinished(record, live));
        };
        let build = Build {
            status: outcome.ending.status(),
            attempts: outcome.attempts,
            finished: Some(outcome.finished),
            benchmark: outcome.benchmark,
            ..Build::queued(record)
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

    /// Adds what being refittable costs. That takes many reads, so lists do without it.
    pub(crate) async fn add_refit_cost(&self, build: &mut Build) -> Result<()> {
        let Some(manifest) = build.manifest.filter(|_| build.refittable) else { return Ok(()) };
        if let Some(plan) = self.plans.find(&build.job.namespace, manifest).await? {
            build.unrefittable_latency_ms = self.plans.unrefittable_latency(&plan).await?;
        }
        Ok(())
    }

    /// Brings a view of a job that is still on the board up to date, without asking the store.
    pub(crate) async fn refresh(&self, build: &mut Build) -> Result<()> {
        let live = self.board.contents().queue.job(&build.job).cloned();
        if live.is_some() && !build.status.is_finished() {
            let now = self.unfinished(&*self.store.require_job(&build.job).await?, live);
            build.status = now.status;
            build.attempts = now.attempts;
            build.progress = now.progress;
            build.waiting = now.waiting;
        }
        Ok(())
    }

    /// The same where `record`'s plan, `manifest`, was stored before it was asked for.
    pub(crate) async fn view_hit(&self, record: &JobRecord, manifest: Digest) -> Result<Build> {
        let hit = Build { status: Status::Succeeded, cached: true, ..Build::queued(record) };
        self.with_plan(hit, manifest).await
    }

    async fn with_plan(&self, build: Build, manifest: Digest) -> Result<Build> {
        Ok(match self.plans.find(&build.job.namespace, manifest).await? {
            Some(plan) => plan.describe(build),
            // A job's record can outlast its plan.
            None => build,
        })
    }

    fn unfinished(&self, record: &JobRecord, live: Option<Job>) -> Build {
        // It is about to be queued, or is on the board of another command's coordinator.
        let Some(job) = live else { return Build::queued(record) };
        let mut build = Build { attempts: job.attempts.clone(), ..Build::queued(record) };
        match &job.lease {
            Some(lease) => {
                build.status = Status::Running;
                build.progress = Some(lease.progress.clone());
            }
            None => build.waiting = Some(self.why_waiting(&job, record)),
        }
        build
    }

    fn why_waiting(&self, job: &Job, record: &JobRecord) -> Waiting {
        let now = self.clock.now();
        let contents = self.board.contents();
        let agents: Vec<_> = contents.agents_for(record.target.id()).collect();
        let online_targets = || {
            let online = contents.agents().filter(|agent| agent.is_online(now));
            distinct_targets(online.flat_map(|agent| agent.info.offers()))
        };
        waiting::explain(job, &record.target, &contents.queue, &agents, online_targets, now)
    }

    /// Stores a job's log and outcome, unless it has one. `by` is the attempt whose result this is.
    pub(crate) async fn end(
        &self,
        record: &JobRecord,
        ending: Ending,
        by: Option<&Attempt>,
    ) -> Result<()> {
        self.end_with(record, ending, by, None).await
    }

    /// The same, with what the job has measured.
    pub(crate) async fn end_with(
        &self,
        record: &JobRecord,
        ending: Ending,
        by: Option<&Attempt>,
        benchmark: Option<Benchmark>,
    ) -> Result<()> {
        let mut attempts =
            self.board.job(record).await?.map(|job| job.attempts).unwrap_or_default();
        if let Some(attempt) = by {
            let known = attempts.extract_if(.., |other| other.id == attempt.id).last();
            attempts.push(Attempt {
                course: known.map(|it| it.course).unwrap_or_default(),
                ..attempt.clone()
            });
            attempts.sort_by_key(|attempt| attempt.started);
        }
        let agents = attempts.iter().map(|attempt| Heading::Agent(attempt.agent.clone()));
        let headings = agents.chain([Heading::Status(ending.status())]).collect();
        tokio::try_join!(self.keep_log(&record.id), self.store.list_job(&record.id, headings))?;
        let finished = self.clock.now();
        let proposed = Outcome { format: Format::default(), ending, attempts, benchmark, finished };
        let outcome = self.store.end_job(&record.id, proposed).await?;
        if outcome.finished == finished {
            self.metrics.ended(&record.target, &outcome, by.map(|attempt| attempt.started));
        }
        tracing::info!(job = %record.id, "{} for {}: {}", record.name, record.target, outcome.ending.status());
        Ok(())
    }
}
