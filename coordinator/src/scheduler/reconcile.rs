//! Brings the board into line with the clock and the store. Every coordinator runs it at once.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use tokio::time::{Instant, sleep};
use trtfarm_base::time::Clock;
use trtfarm_core::Result;
use trtfarm_core::fleet::Presence;
use trtfarm_core::id::{JobId, RequestId};
use trtfarm_core::job::{Event, Job};
use trtfarm_store::Store;

use super::Scheduler;
use super::leases::LeaseTimers;
use crate::board::Board;
use crate::directory::TargetDirectory;
use crate::releases::Releases;
use crate::requests::Requests;

const TICK: Duration = Duration::from_millis(250);
const SWEEP_EVERY: Duration = Duration::from_secs(15);
/// A sweep of a long queue is followed by a rest this many times as long.
const SWEEP_REST: u32 = 20;
const RESTORED_AT_ONCE: usize = 16;
/// How long an agent that is away stays listed. Its targets stay for good.
const AGENT_MEMORY: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct Reconciler {
    pub(crate) store: Arc<Store>,
    pub(crate) board: Arc<Board>,
    pub(crate) scheduler: Arc<Scheduler>,
    pub(crate) requests: Arc<Requests>,
    pub(crate) releases: Arc<Releases>,
    pub(crate) directory: Arc<dyn TargetDirectory>,
    pub(crate) clock: Clock,
}

impl Reconciler {
    /// For a coordinator whose bus all of the store's coordinators share. It takes on whatever is
    /// unfinished in the store.
    pub async fn run_for_farm(&self) {
        // Apart, so that a long sweep holds up no lease.
        tokio::join!(self.expire_forever(), self.sweep_forever());
    }

    /// For a coordinator with a bus of its own. It leaves the others' work alone, and learns only
    /// from the store that one of them has ended a job of its own.
    pub async fn run_for_command(&self) {
        tokio::join!(self.expire_forever(), self.notice_outcomes_forever());
    }

    /// Counts the times that the bucket was read from scratch, as after any loss of it.
    fn epoch(&self) -> u64 {
        self.board.bus.mirror().position().epoch
    }

    async fn expire_forever(&self) {
        let mut epoch = None;
        let mut leases = LeaseTimers::default();
        loop {
            if self.board.bus.is_ready() {
                if epoch != Some(self.epoch()) {
                    epoch = Some(self.epoch());
                    // The farm was down, not the agents: they get one lease's time to be heard.
                    leases = LeaseTimers::default();
                }
                self.expire(&mut leases).await;
            }
            sleep(TICK).await;
        }
    }

    async fn sweep_forever(&self) {
        let mut epoch = None;
        let mut next = Instant::now();
        loop {
            let started = Instant::now();
            if self.board.bus.is_ready() && (epoch != Some(self.epoch()) || started >= next) {
                epoch = Some(self.epoch());
                self.sweep().await;
                next = Instant::now() + SWEEP_EVERY.max(started.elapsed() * SWEEP_REST);
            }
            sleep(TICK).await;
        }
    }

    async fn notice_outcomes_forever(&self) {
        loop {
            sleep(TICK).await;
            let jobs: Vec<JobId> = self.board.contents().queue.ids().cloned().collect();
            for id in jobs {
                if let Err(problem) = self.wrap_up_if_ended(&id).await {
                    tracing::warn!(job = %id, "could not look for the outcome: {problem}");
                }
            }
        }
    }

    /// Takes back leases that have run out, and gives up on jobs that have used their attempts.
    async fn expire(&self, leases: &mut LeaseTimers) {
        let jobs: Vec<Job> = {
            let queue = &self.board.contents().queue;
            leases.watch(queue.active());
            let is_due = |job: &&Job| job.is_exhausted() || leases.silence(job) >= self.board.lease;
            queue.active().filter(is_due).cloned().collect()
        };
        for job in jobs {
            if let Err(problem) = self.expire_one(&job).await {
                tracing::warn!(job = %job.id, "could not take back the lease: {problem}");
            }
        }
    }

    async fn expire_one(&self, job: &Job) -> Result<()> {
        let Some((holder, lease)) = job.holder().zip(job.lease.as_ref()) else {
            return self.scheduler.give_up(job).await;
        };
        if self.board.apply(&job.target, &job.id, &Event::Lapse(lease.expires)).await?.is_some() {
            tracing::warn!(job = %job.id, "{} stopped answering", holder.agent_name);
            // Its result may have reached a coordinator that was killed before it could act on it.
            self.wrap_up_if_ended(&job.id).await?;
        }
        Ok(())
    }

    /// Finishes what a lost bucket or a killed coordinator left undone.
    pub async fn sweep(&self) {
        self.finish_moves().await;
        let listings = tokio::try_join!(self.store.open_jobs(), self.store.running_requests());
        let (jobs, requests) = match listings {
            Ok(listings) => listings,
            Err(problem) => return tracing::warn!("could not list unfinished work: {problem}"),
        };
        self.requests.forget_all_but(&requests);
        let restore = |id: JobId| async move {
            if let Err(problem) = self.restore(&id).await {
                tracing::warn!(job = %id, "could not restore: {problem}");
            }
        };
        futures::stream::iter(jobs).for_each_concurrent(RESTORED_AT_ONCE, restore).await;
        let resume = |id: RequestId| async move {
            if let Err(problem) = self.requests.resume(&id).await {
                tracing::warn!(request = %id, "could not resume: {problem}");
            }
        };
        futures::stream::iter(requests).for_each_concurrent(RESTORED_AT_ONCE, resume).await;
        self.forget_absent_agents().await;
        if let Err(problem) = self.directory.refresh().await {
            tracing::warn!("could not list the targets: {problem}");
        }
    }

    /// Finishes the joint moves of tags whose writers were killed.
    pub(crate) async fn finish_moves(&self) {
        if let Err(problem) = self.releases.finish_moves(|_, _| true).await {
            tracing::warn!("could not finish moving some tags: {problem}");
        }
    }

    async fn restore(&self, id: &JobId) -> Result<()> {
        if self.board.has(id) || self.wrap_up_if_ended(id).await? {
            return Ok(());
        }
        self.board.enqueue(&self.store.require_job(id).await?.queued()).await
    }

    /// Says whether it had ended.
    async fn wrap_up_if_ended(&self, id: &JobId) -> Result<bool> {
        let has_ended = self.store.outcome(id).await?.is_some();
        if has_ended {
            self.scheduler.wrap_up(&*self.store.require_job(id).await?).await?;
        }
        Ok(has_ended)
    }

    async fn forget_absent_agents(&self) {
        let now = self.clock.now();
        let is_gone = |agent: &&Presence| now.since(agent.last_seen) > AGENT_MEMORY;
        let last_seen = |agent: &Presence| (agent.id.clone(), agent.last_seen);
        let gone: Vec<_> = self.board.contents().agents().filter(is_gone).map(last_seen).collect();
        for (agent, seen) in gone {
            // The next sweep tries again.
            let _ = self.board.forget_agent(&agent, seen).await;
        }
    }
}
