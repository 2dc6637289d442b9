//! Brings the board into line with the clock and the store. Every coordinator runs it at once.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use trtfarm_core::Result;
use trtfarm_core::id::JobId;
use trtfarm_core::job::{Event, Job};

use super::Coordinator;
use crate::now;

const TICK: Duration = Duration::from_millis(250);
const SWEEP_EVERY: Duration = Duration::from_secs(15);

impl Coordinator {
    pub async fn reconcile_forever(self: Arc<Self>) {
        let position = self.mirror().watch();
        let (mut epoch, mut next_sweep, mut expire_from) = (None, Instant::now(), Instant::now());
        loop {
            if self.is_ready() {
                let current = Some(position.borrow().epoch);
                if std::mem::replace(&mut epoch, current) != current {
                    // The farm was down, not the agents: they get one lease's time to be heard.
                    (next_sweep, expire_from) =
                        (Instant::now(), Instant::now() + self.settings.lease);
                }
                if Instant::now() >= next_sweep && !self.settings.local {
                    next_sweep = Instant::now() + SWEEP_EVERY;
                    self.sweep().await;
                }
                self.expire(Instant::now() >= expire_from).await;
            }
            tokio::time::sleep(TICK).await;
        }
    }

    /// Takes back leases that have run out, and gives up on jobs that have used their attempts.
    async fn expire(&self, leases_too: bool) {
        let overdue = |job: &Job| {
            job.lease.as_ref().is_some_and(|lease| leases_too && lease.expires <= now())
        };
        let due = |job: &&Job| job.is_exhausted() || overdue(job);
        let jobs: Vec<Job> = self.mirror().contents().jobs().filter(due).cloned().collect();
        for job in jobs {
            let result = match job.holder() {
                Some(holder) => {
                    tracing::warn!(job = %job.id, "{} stopped answering", holder.agent_name);
                    self.board.apply(&job.target, &job.id, &Event::Tick).await.map(drop)
                }
                None => self.end_if_exhausted(&job).await,
            };
            if let Err(problem) = result {
                tracing::warn!(job = %job.id, "could not take back the lease: {problem}");
            }
        }
    }

    /// Finishes what a lost bucket or a killed coordinator left undone.
    async fn sweep(&self) {
        let open = match self.store.open_jobs().await {
            Ok(open) => open,
            Err(problem) => return tracing::warn!("could not list open jobs: {problem}"),
        };
        for id in open {
            if let Err(problem) = self.restore(&id).await {
                tracing::warn!(job = %id, "could not restore: {problem}");
            }
        }
    }

    async fn restore(&self, id: &JobId) -> Result<()> {
        let record = self.record(id).await?;
        if self.mirror().contents().job(record.target.id(), id).is_some() {
            return Ok(());
        }
        match self.store.outcome(id).await? {
            Some(_) => self.wrap_up(&record).await,
            None => self.board.enqueue(&record.queued()).await,
        }
    }
}
