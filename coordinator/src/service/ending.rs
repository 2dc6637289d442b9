//! Ending a job, and what follows from that. Each step can be repeated, by any coordinator.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt};
use trtfarm_core::api::Build;
use trtfarm_core::diagnosis::{Cause, Diagnosis};
use trtfarm_core::id::JobId;
use trtfarm_core::job::{Attempt, Job};
use trtfarm_core::record::{
    Effect, Ending, Format, JobRecord, Outcome, Request, RequestOutcome, RequestedBuild,
};
use trtfarm_core::target::TargetId;
use trtfarm_core::{Digest, Result, tag};

use super::Coordinator;
use crate::now;

impl Coordinator {
    /// Cancels a job for every request that shares it. One that has ended stays as it is.
    pub async fn cancel(&self, id: &JobId) -> Result<Build> {
        let record = self.record(id).await?;
        if self.store.outcome(id).await?.is_none() {
            self.end(&record, Ending::Cancelled, None).await?;
        }
        self.view(&record).await
    }

    /// Ends a job, unless it has ended. `by` is the attempt whose result this is.
    pub(super) async fn end(
        &self,
        record: &JobRecord,
        ending: Ending,
        by: Option<&Attempt>,
    ) -> Result<()> {
        let (job, ()) = tokio::try_join!(self.board.job(record), self.keep_log(&record.id))?;
        let mut attempts = job.map(|job| job.attempts).unwrap_or_default();
        if let Some(attempt) = by {
            let known = attempts.extract_if(.., |other| other.id == attempt.id).last();
            attempts.push(Attempt {
                course: known.map(|it| it.course).unwrap_or_default(),
                ..attempt.clone()
            });
            attempts.sort_by_key(|attempt| attempt.started);
        }
        let outcome = Outcome { format: Format::default(), ending, attempts, finished: now() };
        let (own, outcome) = (outcome.finished, self.store.end_job(&record.id, outcome).await?);
        if outcome.finished == own {
            self.metrics.ended(&record.target, &outcome, by.map(|attempt| attempt.started));
        }
        tracing::info!(job = %record.id, "{} for {}: {}", record.name, record.target, outcome.ending.status());
        self.wrap_up(record).await
    }

    pub(super) async fn end_if_exhausted(&self, job: &Job) -> Result<()> {
        if !job.is_exhausted() {
            return Ok(());
        }
        let describe = |attempt: &Attempt| {
            format!("{}: {}", attempt.agent_name, attempt.lost.as_deref().unwrap_or("no result"))
        };
        let summary = format!("{} attempts ended without a result", job.attempts.len());
        let diagnosis = Diagnosis {
            evidence: job.attempts.iter().map(describe).collect(),
            ..Diagnosis::new(Cause::Environment, summary)
                .hint("Look at those agents' own logs, then build again.")
        };
        self.end(&*self.record(&job.id).await?, Ending::Failed { diagnosis }, None).await
    }

    /// For a job that has ended: settles the requests that waited for it, and clears it off the bus.
    pub(super) async fn wrap_up(&self, record: &JobRecord) -> Result<()> {
        self.settle_all(&record.id).await?;
        let off_the_board = self.board.remove(record.target.id(), &record.id);
        tokio::try_join!(self.board.bus.forget(&record.id), off_the_board).map(drop)
    }

    pub(super) async fn settle_all(&self, job: &JobId) -> Result<()> {
        for id in self.store.requests_waiting_for(job).await? {
            self.settle(&self.store.request(&job.namespace, &id).await?).await?;
            self.store.stop_waiting(job, &id).await?;
        }
        Ok(())
    }

    /// Moves a request's tag once every job that is not optional has succeeded, and records its end
    /// once all have ended.
    pub(super) async fn settle(&self, request: &Request) -> Result<()> {
        let (mut built, mut succeeded, mut has_ended) = (BTreeMap::new(), true, true);
        let read = |build: RequestedBuild| async move {
            let ending = match build.hit {
                Some(manifest) => Some(Ending::Succeeded { manifest }),
                None => self.store.outcome(&build.job).await?.map(|outcome| outcome.ending),
            };
            Result::Ok((build, ending))
        };
        let mut endings = futures::stream::iter(request.builds.clone()).map(read).buffered(16);
        while let Some((build, ending)) = endings.try_next().await? {
            match ending {
                Some(Ending::Succeeded { manifest }) => {
                    built.insert(build.target.clone(), manifest);
                }
                Some(_) => succeeded &= build.optional,
                None if build.optional => has_ended = false,
                None => return Ok(()),
            }
        }
        let moves_tag = succeeded && !built.is_empty() && request.effect != Effect::Trial;
        let revision = if moves_tag { self.move_tag(request, &built).await? } else { None };
        let outcome = RequestOutcome { format: Format::default(), succeeded, revision };
        match has_ended {
            true => self.store.end_request(request, &outcome).await,
            // What is left can only add to this release, so later requests need not allow for it.
            false if moves_tag || !succeeded => self.store.stop_pending(request).await,
            false => Ok(()),
        }
    }

    async fn move_tag(
        &self,
        request: &Request,
        built: &BTreeMap<TargetId, Digest>,
    ) -> Result<Option<u64>> {
        loop {
            // In this order, an earlier request is either still pending or already in `current`.
            let earlier_pending =
                self.store.has_pending_before(&request.name, &request.tag, &request.id).await?;
            let current = self.store.revision(&request.name, &request.tag).await?;
            match tag::advance(current.as_ref(), request, built, earlier_pending, now()) {
                None => return Ok(current.map(|revision| revision.number)),
                Some(next) if self.store.add_revision(&next, &self.signer.sign(&next)).await? => {
                    return Ok(Some(next.number));
                }
                Some(_) => {}
            }
        }
    }
}
