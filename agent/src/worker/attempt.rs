//! One attempt at one job, as the farm hears of it: its heartbeat, its log and its report.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use trtfarm_client::Client;
use trtfarm_core::api::{Assignment, Report};
use trtfarm_core::{Context, Result};
use trtfarm_diagnosis::Milestone;

use super::checkup;
use super::health::{Blame, may_be_host};
use super::settings::Settings;
use super::slot::WorkerSlot;
use crate::builder::error::JobError;
use crate::job::runner::JobRunner;
use crate::journal::Journal;

/// A build may have taken hours, so it is worth waiting out a long break in the link.
const RETRY_DEADLINE: Duration = Duration::from_secs(3600);
const NEWS_EVERY: Duration = Duration::from_millis(250);

pub struct AttemptRunner<'a> {
    pub assignment: &'a Assignment,
    pub slot: &'a WorkerSlot,
    pub settings: &'a Settings,
    pub runner: JobRunner<'a>,
}

/// How an attempt ended, for the agent's own log.
#[derive(Clone, Copy)]
pub enum Ending {
    Built,
    Failed,
    /// Another attempt may do better.
    GivenUp,
    /// This slot is out of service.
    HandedBack,
    /// The job was cancelled, or another attempt delivered.
    EndedElsewhere,
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Built => "built",
            Self::Failed => "failed",
            Self::GivenUp => "given up",
            Self::HandedBack => "handed back",
            Self::EndedElsewhere => "ended elsewhere",
        })
    }
}

impl AttemptRunner<'_> {
    /// Runs until the result is delivered or the job has ended elsewhere.
    pub async fn run(&self, client: &Client) -> Result<Ending> {
        let client = client.with_ticket(&self.assignment.ticket).with_retries_for(RETRY_DEADLINE);
        let journal = Arc::new(Journal::default());
        // On a task of its own, so that a job which waits for a disk or a driver costs no lease.
        let heartbeat = Duration::from_millis(self.assignment.heartbeat_ms);
        let beating = send_heartbeats(client.clone(), Arc::clone(&journal), heartbeat);
        let mut heartbeats = AbortOnDropHandle::new(tokio::spawn(beating));
        let (report, ending) = tokio::select! {
            done = self.work(&client, &journal) => done,
            stopped = &mut heartbeats => {
                stopped.context("the heartbeat was interrupted")??;
                return Ok(Ending::EndedElsewhere);
            }
        };
        heartbeats.abort();
        let _ = heartbeats.await;
        journal.close();
        while journal.has_news() {
            client.send_frame(&journal.frame(), journal.take_gauges()).await?;
            journal.acknowledge();
        }
        client.report(&report).await?;
        Ok(ending)
    }

    async fn work(&self, client: &Client, journal: &Journal) -> (Report, Ending) {
        let Assignment { job, target, attempt, .. } = self.assignment;
        journal.milestone(
            Milestone::Attempt(*attempt),
            format_args!("{target} on {} ({})", self.settings.name, self.slot.name),
        );
        let error = match self.runner.run(self.assignment, client, journal).await {
            Ok(report) => {
                self.slot.health().worked();
                return (report, Ending::Built);
            }
            Err(error) => error,
        };
        let blame = self.blame(&error, journal).await;
        match (error, blame) {
            (_, Blame::Host(why)) => {
                journal.note(format_args!("this agent is out of service: {why}"));
                (Report::Abandoned { why }, Ending::HandedBack)
            }
            (JobError::Failed(diagnosis), blame) => {
                journal.milestone(Milestone::Failed(Some(diagnosis.cause)), &diagnosis.summary);
                let is_suspect = matches!(blame, Blame::Doubtful);
                let report =
                    Report::Failed { diagnosis: *diagnosis, tries: journal.tries(), is_suspect };
                (report, Ending::Failed)
            }
            (JobError::Retryable(problem), _) => {
                tracing::warn!(%job, "{problem}");
                journal.note(format_args!("gave up: {problem}"));
                (Report::Abandoned { why: problem.to_string() }, Ending::GivenUp)
            }
        }
    }

    async fn blame(&self, error: &JobError, journal: &Journal) -> Blame {
        if !self.settings.checks_itself || !may_be_host(error) {
            self.slot.health().worked();
            return Blame::Job;
        }
        journal.phase("checking this agent");
        let target = self.assignment.target.id();
        let symptom =
            checkup::run(self.slot, target, self.runner.config, self.runner.scratch).await;
        self.slot.health().judge(target, error, symptom)
    }
}

/// Sends news as it comes, and a frame at each heartbeat, until told to stop.
async fn send_heartbeats(client: Client, journal: Arc<Journal>, heartbeat: Duration) -> Result<()> {
    let mut last = Instant::now();
    loop {
        tokio::time::sleep(NEWS_EVERY.min(heartbeat)).await;
        if journal.has_news() || last.elapsed() >= heartbeat {
            if client.send_frame(&journal.frame(), journal.take_gauges()).await?.stop {
                return Ok(());
            }
            journal.acknowledge();
            last = Instant::now();
        }
    }
}
