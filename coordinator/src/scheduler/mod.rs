//! Which job goes to which agent, and what follows when it ends.

mod attempts;
mod leases;
mod list;
mod reconcile;
mod results;

use std::sync::Arc;
use std::time::Duration;

use trtfarm_base::time::Clock;
use trtfarm_core::Result;
use trtfarm_core::api::{Build, RequestState};
use trtfarm_core::diagnosis::{Cause, Diagnosis};
use trtfarm_core::id::{JobId, RequestId};
use trtfarm_core::job::{Attempt, Job};
use trtfarm_core::record::{Ending, JobRecord};
use trtfarm_store::Store;

pub(crate) use self::attempts::note;
pub use self::reconcile::Reconciler;
use crate::auth::{Auth, Caller};
use crate::board::Board;
use crate::jobs::Jobs;
use crate::metrics::Metrics;
use crate::plans::Plans;
use crate::requests::Requests;

/// Longer than the reconciler takes to finish what a killed coordinator left.
const SETTLING: Duration = Duration::from_secs(60);

/// Each step of ending a job can be repeated, by any coordinator.
pub struct Scheduler {
    pub(crate) store: Arc<Store>,
    pub(crate) board: Arc<Board>,
    pub(crate) auth: Arc<Auth>,
    pub(crate) jobs: Arc<Jobs>,
    pub(crate) plans: Arc<Plans>,
    pub(crate) requests: Arc<Requests>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) leasing: attempts::Leasing,
    pub(crate) clock: Clock,
}

impl Scheduler {
    /// A job's state, as soon as it has ended or changes, or else after `wait`.
    pub async fn job(&self, id: &JobId, wait: Duration) -> Result<Build> {
        let mut build = self.next_view(id, wait).await?;
        self.jobs.add_refit_cost(&mut build).await?;
        Ok(build)
    }

    async fn next_view(&self, id: &JobId, wait: Duration) -> Result<Build> {
        let record = self.store.require_job(id).await?;
        let mut changes = self.board.bus.mirror().changes([record.target.id()]);
        let on_board = || self.board.contents().queue.job(id).cloned();
        let before = on_board();
        let build = self.settled_view(&record).await?;
        if build.status.is_finished() || wait.is_zero() {
            return Ok(build);
        }
        let changed = async {
            while on_board() == before {
                changes.next().await;
            }
        };
        // A job that is not on this board ends without a change here.
        let wait = if before.is_some() { wait } else { wait.min(Duration::from_secs(1)) };
        let _ = tokio::time::timeout(wait, changed).await;
        self.settled_view(&record).await
    }

    async fn settled_view(&self, record: &JobRecord) -> Result<Build> {
        let was_on_board = self.board.has(&record.id);
        let build = self.jobs.view(record).await?;
        self.settle(&build, was_on_board).await?;
        Ok(build)
    }

    /// Whoever is told of success may fetch at once. So if a job has only just ended, this first
    /// finishes what follows from that, which another coordinator may be in the middle of.
    async fn settle(&self, build: &Build, is_on_board: bool) -> Result<()> {
        match build.finished {
            Some(_) if is_on_board => {
                self.wrap_up(&*self.store.require_job(&build.job).await?).await
            }
            Some(ended) if self.clock.now().since(ended) < SETTLING => {
                self.requests.job_ended(&build.job).await
            }
            _ => Ok(()),
        }
    }

    /// Cancels a job for every request that shares it. One that has ended stays as it is.
    pub async fn cancel(&self, id: &JobId) -> Result<Build> {
        let record = self.store.require_job(id).await?;
        if self.store.outcome(id).await?.is_none() {
            self.end(&record, Ending::Cancelled, None).await?;
        }
        self.settled_view(&record).await
    }

    /// Cancels a request, and those of its jobs that no other request waits for.
    pub async fn cancel_request(&self, caller: &Caller, id: &RequestId) -> Result<RequestState> {
        for job in self.requests.cancel(caller, id).await? {
            if self.store.requests_waiting_for(&job).await?.is_empty() {
                self.cancel(&job).await?;
            }
        }
        self.requests.state(caller, id).await
    }

    /// Ends a job, unless it has ended. `by` is the attempt whose result this is.
    async fn end(&self, record: &JobRecord, ending: Ending, by: Option<&Attempt>) -> Result<()> {
        self.jobs.end(record, ending, by).await?;
        self.wrap_up(record).await
    }

    /// Fails a job that has used all of its attempts.
    async fn give_up(&self, job: &Job) -> Result<()> {
        let describe = |attempt: &Attempt| {
            format!("{}: {}", attempt.agent_name, attempt.lost.as_deref().unwrap_or("no result"))
        };
        let summary = format!("{} attempts ended without a result", job.attempts.len());
        let diagnosis = Diagnosis {
            evidence: job.attempts.iter().map(describe).collect(),
            ..Diagnosis::new(Cause::Environment, summary)
                .hint("Look at those agents' own logs, then build again.")
        };
        let record = self.store.require_job(&job.id).await?;
        self.end(&record, Ending::Failed { diagnosis }, None).await
    }

    /// For a job that has ended: carries on the requests that waited for it, and clears it off the bus.
    async fn wrap_up(&self, record: &JobRecord) -> Result<()> {
        Box::pin(self.requests.job_ended(&record.id)).await?;
        let off_the_board = self.board.remove(record.target.id(), &record.id);
        tokio::try_join!(self.board.bus.forget(&record.id), off_the_board)?;
        Ok(())
    }
}
