//! The agents' side: claiming a job, and keeping its lease.

use std::collections::HashSet;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use trtfarm_base::text::printable;
use trtfarm_core::api::{Assignment, Claim, Directive, Gauges};
use trtfarm_core::diagnosis::{Cause, Diagnosis};
use trtfarm_core::fleet::Offer;
use trtfarm_core::id::{AgentId, JobId, Serial};
use trtfarm_core::job::{Attempt, Event, Job, JobKind, Progress};
use trtfarm_core::name::Namespace;
use trtfarm_core::record::Ending;
use trtfarm_core::token::redact;
use trtfarm_core::wire::{Frame, MAX_FRAME_TEXT};
use trtfarm_core::{Code, Context, Problem, Result};

use super::Scheduler;
use crate::auth::{Caller, Ticket};
use crate::jobs::logs::MAX_LOG_BYTES;
use crate::new_serial;
use crate::plans::StartingPoint;

/// How many of the best jobs a slot tries for before it looks again.
const CANDIDATES: usize = 8;
/// These texts go into a job's entry in the bucket, which must stay small.
const MAX_NOTE_CHARS: usize = 500;

pub(crate) fn note(text: &str) -> String {
    printable(&redact(text)).replace('\n', " ").chars().take(MAX_NOTE_CHARS).collect()
}

/// The jobs that this coordinator is handing out. A new job wakes every idle slot of its target, and
/// only one of them need ask the store about it.
#[derive(Default)]
pub struct Leasing(Mutex<HashSet<JobId>>);

struct Turn<'a>(&'a Leasing, JobId);

impl Leasing {
    fn turn(&self, job: &JobId) -> Option<Turn<'_>> {
        let is_free = self.0.lock().insert(job.clone());
        is_free.then(|| Turn(self, job.clone()))
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}

impl Scheduler {
    /// Leases the best job for a free slot, waiting up to `wait` for there to be one.
    pub async fn claim(
        &self,
        caller: &Caller,
        mut claim: Claim,
        wait: Duration,
    ) -> Result<Option<Assignment>> {
        claim.agent = caller.agent_id(&claim.agent)?;
        claim.slot.offers.retain(|offer| caller.scope.has_target(&offer.target));
        // A slot that asks for work has none, so a lease in its name is from before a restart or
        // from an answer that never arrived.
        let lost =
            |attempt| Event::Abandon { attempt, why: "the agent came back without the job".into() };
        self.take_back(&claim.agent, Some(&claim.slot.name), lost).await?;

        let deadline = Instant::now() + wait;
        let mut changes = self
            .board
            .bus
            .mirror()
            .changes(claim.slot.offers.iter().map(|offer| offer.target.id()));
        while Instant::now() < deadline {
            for job in self.candidates(caller, &claim) {
                let Some(_turn) = self.leasing.turn(&job.id) else { continue };
                // Its token may have been revoked while this waited.
                self.auth.confirm(caller).await?;
                if let Some(assignment) = Box::pin(self.try_lease(caller, &claim, &job)).await? {
                    return Ok(Some(assignment));
                }
            }
            // Time alone makes a job claimable once its retry delay has passed.
            let _ = tokio::time::timeout(Duration::from_secs(1), changes.next()).await;
        }
        Ok(None)
    }

    /// Takes back the leases of an agent, or of one of its slots, without waiting for them to run out.
    pub(crate) async fn take_back(
        &self,
        agent: &AgentId,
        slot: Option<&str>,
        event: impl Fn(Serial) -> Event,
    ) -> Result<()> {
        let held = |job: &Job| {
            let holder =
                job.holder().filter(|holder| slot.is_none_or(|slot| holder.slot == slot))?;
            Some((holder.id.clone(), job.clone()))
        };
        let stale: Vec<_> = self.board.contents().queue.held_by(agent).filter_map(held).collect();
        for (attempt, job) in stale {
            self.board.apply(&job.target, &job.id, &event(attempt)).await?;
        }
        Ok(())
    }

    fn candidates(&self, caller: &Caller, claim: &Claim) -> Vec<Job> {
        let contents = self.board.contents();
        let admits = |namespace: &Namespace| caller.scope.has_all_of(namespace);
        contents
            .queue
            .rank(&claim.slot.offers, admits, self.clock.now(), CANDIDATES)
            .into_iter()
            .cloned()
            .collect()
    }

    async fn try_lease(
        &self,
        caller: &Caller,
        claim: &Claim,
        job: &Job,
    ) -> Result<Option<Assignment>> {
        let Some(record) = self.store.job(&job.id).await? else {
            // As after the store was restored from a backup, and NATS was not.
            return self.board.remove(&job.target, &job.id).await.map(|()| None);
        };
        let (outcome, start) =
            tokio::try_join!(self.store.outcome(&job.id), self.plans.starting_point(&record))?;
        // The board can hold a job that has ended, after a crash or a race with the reconciler.
        if outcome.is_some() {
            return self.wrap_up(&record).await.map(|()| None);
        }
        // Another job for the same key may have done all that this one was for.
        let offer = claim.slot.offers.iter().find(|offer| offer.covers(job));
        if let StartingPoint::Plan { manifest, .. } = start
            && record.benchmark.is_none()
            && let Some(offer) = offer
            && let Some(plan) = self.plans.find(&job.id.namespace, manifest).await?
            && plan.is_hit(record.check.as_ref(), offer)
        {
            return self.end(&record, Ending::Succeeded { manifest }, None).await.map(|()| None);
        }
        let mut not_refitted = record.not_refitted.clone();
        let (kind, existing, timing_caches) = match start {
            StartingPoint::Gone => {
                let diagnosis = Diagnosis::new(Cause::Environment, "`gc` has removed the plan");
                return self.end(&record, Ending::Failed { diagnosis }, None).await.map(|()| None);
            }
            StartingPoint::Plan { product, .. } if record.benchmark.is_some() => {
                (JobKind::Benchmark, Some(*product), Vec::new())
            }
            StartingPoint::Plan { product, .. } | StartingPoint::FromTwin(product) => {
                (JobKind::Verify, Some(*product), Vec::new())
            }
            StartingPoint::Sources { refittable: Some(product), timing_caches }
                if offer.is_some_and(Offer::refits) =>
            {
                (JobKind::Refit, Some(*product), timing_caches)
            }
            StartingPoint::Sources { refittable, timing_caches } => {
                if refittable.is_none() && record.kind() == JobKind::Refit {
                    not_refitted = Some("`gc` has removed the plan that was to be refitted".into());
                }
                (JobKind::Build, None, timing_caches)
            }
        };
        let attempt = Attempt {
            id: new_serial(&self.clock),
            agent: claim.agent.clone(),
            agent_name: note(&claim.agent_name),
            slot: note(&claim.slot.name),
            started: self.clock.now(),
            lost: None,
            tries: Vec::new(),
            course: Default::default(),
        };
        let Some(job) =
            self.board.apply(&job.target, &job.id, &Event::Claim(attempt.clone())).await?
        else {
            return Ok(None);
        };
        if job.attempts.len() == 1 {
            self.metrics.started(&record.target, attempt.started.since(record.created));
        }
        tracing::info!(job = %job.id, "{} for {}: leased to {}", record.name, record.target, attempt.agent_name);
        Ok(Some(Assignment {
            ticket: self.auth.issue_ticket(caller, &job.id, &attempt),
            attempt: job.attempts.len(),
            job: job.id,
            target: record.target.clone(),
            builder: record.builder.clone(),
            spec: serde_json::to_value(record.spec.in_force(&record.target))
                .context("could not encode a job")?,
            check: record.check.clone(),
            kind: Some(kind),
            existing,
            not_refitted,
            benchmark: record.benchmark,
            timing_caches,
            time_limit_seconds: record.time_limit_seconds,
            heartbeat_ms: self.board.heartbeat_ms(),
        }))
    }

    /// Logs a frame and renews its attempt's lease.
    pub async fn frame(
        &self,
        Ticket { job, attempt, .. }: &Ticket,
        frame: Frame,
        Gauges { device_memory }: Gauges,
    ) -> Result<Directive> {
        if frame.text.len() > MAX_FRAME_TEXT {
            return Err(Problem::new(
                Code::TooLarge,
                format!("a frame may hold {MAX_FRAME_TEXT} bytes of log"),
            ));
        }
        let record = self.store.require_job(job).await?;
        // A job leaves the board as it ends, so most heartbeats cost the store nothing.
        if !self.board.has(job) && self.store.outcome(job).await?.is_some() {
            return Ok(Directive { stop: true });
        }
        let progress =
            Progress { phase: note(&frame.phase), host_memory: frame.host_memory, device_memory };
        let text = printable(&redact(&frame.text)).into_owned();
        let logged = self
            .board
            .renew(&record, &Event::Renew(attempt.clone(), progress), text.len() as u64)
            .await?;
        if !text.is_empty() && logged <= MAX_LOG_BYTES as u64 {
            let id = format!("{}.{}", attempt.id, frame.sequence);
            let mut frame = Frame { text, phase: String::new(), ..frame };
            frame.text.truncate(frame.text.floor_char_boundary(2 * MAX_FRAME_TEXT));
            self.board.bus.append(job, &id, frame.encode().into()).await?;
        }
        Ok(Directive { stop: false })
    }
}
