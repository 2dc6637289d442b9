//! Taking in what an attempt delivers.

use trtfarm_core::api::Report;
use trtfarm_core::diagnosis::Diagnosis;
use trtfarm_core::job::{Attempt, Event};
use trtfarm_core::record::{Ending, JobRecord, Measurement};
use trtfarm_core::recovery::{Step, Try};
use trtfarm_core::target::Target;
use trtfarm_core::{Digest, Problem, Result, twin};

use super::{Scheduler, note};
use crate::auth::Ticket;
use crate::plans::StartingPoint;
use crate::{check_size, new_serial};

impl Scheduler {
    pub async fn report(&self, Ticket { job, attempt, .. }: &Ticket, report: Report) -> Result<()> {
        check_size("a report", &report)?;
        let record = self.store.require_job(job).await?;
        let Report::Built { product, timing, .. } = &report else {
            return Box::pin(self.take_report(&record, attempt, report)).await;
        };
        let files = product.files().chain(timing.new).map(|file| file.sha256);
        let needed = vec![(job.namespace.clone(), files.chain([record.key]).collect())];
        let taking = Box::pin(self.take_report(&record, attempt, report));
        self.store.protecting(&new_serial(&self.clock), needed, taking).await
    }

    async fn take_report(
        &self,
        record: &JobRecord,
        attempt: &Attempt,
        report: Report,
    ) -> Result<()> {
        let ended = self.store.outcome(&record.id).await?.map(|outcome| outcome.ending);
        let is_timed = matches!(report, Report::Timed { .. });
        let is_about_a_plan = matches!(report, Report::Built { .. } | Report::Verified { .. });
        if (record.benchmark.is_some() && is_about_a_plan)
            || (record.benchmark.is_none() && is_timed)
        {
            return Err(Problem::input(format!(
                "that is no result for a job of the kind `{}`",
                record.kind()
            )));
        }
        match (report, ended) {
            (Report::Built { product, measurement, timing, tries, replaces }, None) => {
                let generation = if replaces {
                    self.plans.next_generation(record).await?
                } else {
                    record.generation
                };
                let manifest =
                    self.plans.publish(record, generation, *product, measurement).await?;
                self.plans.update_timing(record, timing).await?;
                self.succeed(record, manifest, &Attempt { tries, ..attempt.clone() }).await
            }
            (Report::Verified { measurement }, None) => {
                let manifest = Box::pin(self.record_run(record, measurement)).await?;
                self.succeed(record, manifest, attempt).await
            }
            (Report::Timed { benchmark }, None) => {
                let manifest = record.starts_from.ok_or_else(no_plan)?;
                self.plans.correct_latency(record, manifest, &benchmark).await?;
                let ending = Ending::Succeeded { manifest };
                self.jobs.end_with(record, ending, Some(attempt), Some(benchmark)).await?;
                self.wrap_up(record).await
            }
            // The job was given up too soon. It stays failed, and the next request is a hit.
            (Report::Built { product, measurement, .. }, Some(Ending::Failed { .. })) => {
                self.plans.publish(record, record.generation, *product, measurement).await?;
                Ok(())
            }
            (Report::Failed { diagnosis, is_suspect: true, .. }, None)
                if self.has_other_agent(record, attempt) =>
            {
                let why = format!("{}, on a trivial model too", diagnosis.summary);
                self.requeue(record, attempt, &why).await
            }
            (Report::Failed { mut diagnosis, tries, .. }, None) => {
                if let Some(twin) = self.twin_for(record, &diagnosis, &tries) {
                    diagnosis.hints.push(format!(
                        "Building takes more memory than running. With --build-on {twin}, that twin builds the plan, and this target only has to run it."
                    ));
                }
                self.fail(record, diagnosis, &Attempt { tries, ..attempt.clone() }).await
            }
            (Report::Abandoned { why }, None) => self.requeue(record, attempt, &why).await,
            (_, Some(_)) => self.wrap_up(record).await,
        }
    }

    /// Records that a stored plan has run, and returns the target's manifest of it.
    async fn record_run(&self, record: &JobRecord, measurement: Measurement) -> Result<Digest> {
        match self.plans.starting_point(record).await? {
            StartingPoint::Plan { manifest, product } => {
                self.plans
                    .add_verification(record, manifest, measurement, product.build_memory)
                    .await?;
                Ok(manifest)
            }
            StartingPoint::FromTwin(product) => {
                let files = product.files().map(|file| file.sha256).chain([record.key]);
                let needed = vec![(record.id.namespace.clone(), files.collect())];
                let generation = self.plans.next_generation(record).await?;
                let publish = self.plans.publish(record, generation, *product, Some(measurement));
                self.store.protecting(&new_serial(&self.clock), needed, publish).await
            }
            StartingPoint::Sources { .. } | StartingPoint::Gone => Err(no_plan()),
        }
    }

    /// For a build that ran out of memory, the twin with the most that is in the farm.
    pub(crate) fn twin_for(
        &self,
        record: &JobRecord,
        why: &Diagnosis,
        tries: &[Try],
    ) -> Option<Target> {
        let could_not_run = tries.last().is_none_or(|last| last.step == Step::Verify);
        if !why.cause.is_exhaustion() || could_not_run {
            return None;
        }
        let contents = self.board.contents();
        let offers = contents.agents().flat_map(|agent| agent.info.offers());
        let targets = offers.filter(|it| it.serves(&record.id.namespace)).map(|it| &it.target);
        twin::roomiest(targets, &record.target).cloned()
    }

    fn has_other_agent(&self, record: &JobRecord, attempt: &Attempt) -> bool {
        let job = record.queued();
        let now = self.clock.now();
        let contents = self.board.contents();
        let mut others = contents
            .agents_for(&job.target)
            .filter(|it| it.id != attempt.agent && it.is_online(now));
        others.any(|agent| agent.info.slots.iter().any(|slot| slot.would_take(&job)))
    }

    async fn requeue(&self, record: &JobRecord, attempt: &Attempt, why: &str) -> Result<()> {
        let event = Event::Abandon { attempt: attempt.id.clone(), why: note(why) };
        self.board.apply(record.target.id(), &record.id, &event).await?;
        Ok(())
    }

    /// Ends the job if `manifest` passes its check. It may not, when another job's plan came first,
    /// and then the next attempt verifies that plan.
    async fn succeed(&self, record: &JobRecord, manifest: Digest, attempt: &Attempt) -> Result<()> {
        if self.plans.passes(&record.id.namespace, manifest, record.check.as_ref()).await? {
            return self.end(record, Ending::Succeeded { manifest }, Some(attempt)).await;
        }
        self.requeue(record, attempt, "the plan that stands has yet to pass this job's check").await
    }

    async fn fail(
        &self,
        record: &JobRecord,
        diagnosis: Diagnosis,
        attempt: &Attempt,
    ) -> Result<()> {
        match self.board.job(record).await?.and_then(|job| job.lease) {
            // A later attempt has the job now, and its own result decides.
            Some(lease) if lease.attempt != attempt.id => Ok(()),
            _ => self.end(record, Ending::Failed { diagnosis }, Some(attempt)).await,
        }
    }
}

fn no_plan() -> Problem {
    Problem::input("this job has no stored plan")
}
