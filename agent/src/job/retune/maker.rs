//! One build with one choice of settings, its verification, and its entry among the tries.

use std::time::Instant;

use trtfarm_base::size;
use trtfarm_core::Context;
use trtfarm_core::diagnosis::{Cause, Diagnosis};
use trtfarm_core::record::{Level, Measurement, PlanMemory, Product};
use trtfarm_core::recovery::{BuilderTuning, Step, Try};
use trtfarm_core::spec::Spec;
use trtfarm_diagnosis::Milestone;

use super::watchdog;
use crate::builder::context::{JobContext, PLAN, TIMING_CACHE};
use crate::builder::error::JobError;
use crate::builder::interface::{Built, cannot_refit};
use crate::builder::offered::OfferedBuilder;
use crate::job::verify;

pub struct PlanMaker<'a> {
    pub offered: &'a OfferedBuilder,
    pub job: JobContext<'a>,
    /// The command that lifts a Jetson's watchdog, if the owner has allowed that.
    pub watchdog_helper: Option<&'a [String]>,
}

/// A plan that has passed.
pub struct VerifiedPlan {
    pub built: Built,
    pub build_seconds: f64,
    /// An ahead-of-time plan has none unless it was converted, or a check was asked for.
    pub measurement: Option<Measurement>,
}

/// How one try ended. The outer error is one that no setting can mend.
type Tried<T> = Result<Result<T, Diagnosis>, JobError>;

impl PlanMaker<'_> {
    /// Builds with `tuning` where the user's options are open, and verifies the plan.
    pub(super) async fn try_with(&self, tuning: BuilderTuning) -> Tried<VerifiedPlan> {
        let started = Instant::now();
        let spec = Spec { options: tuning.apply(&self.job.spec.options), ..self.job.spec.clone() };
        let mut built = match self.build(&spec, tuning).await {
            Ok(built) => built,
            Err(error) => return self.record(tuning, Step::Build, started, Err(error)),
        };
        let build_seconds = started.elapsed().as_secs_f64();
        let size = size::show(self.job.size_of(PLAN));
        self.job
            .journal()
            .milestone(Milestone::Built, format_args!("{size} in {build_seconds:.1} s"));
        if tuning != BuilderTuning::default() {
            built.settings.insert("retuned".into(), serde_json::json!(tuning));
        }
        if tuning.without_timing_cache {
            built.timing_caches_used = self.job.timing_caches.len();
        }

        let plan = VerifiedPlan { measurement: built.on_cpu.take(), built, build_seconds };
        if self.job.runs_plan() {
            let verified = self.verify(&spec, plan).await;
            self.record(tuning, Step::Verify, started, verified)
        } else {
            self.record(tuning, Step::Build, started, Ok(plan))
        }
    }

    /// Refits a stored plan and verifies it. Nothing but a comparison can show that no weight is stale.
    pub async fn refit(&self, stored: &Product) -> Result<VerifiedPlan, JobError> {
        let started = Instant::now();
        let built = self.offered.builder.refit(&self.job, stored).await?;
        let build_seconds = started.elapsed().as_secs_f64();
        self.job.journal().note(format_args!("refitted in {build_seconds:.1} s"));
        let plan = VerifiedPlan { built, build_seconds, measurement: None };
        let plan = self.verify(self.job.spec, plan).await.map_err(|error| match error {
            JobError::Failed(why) => {
                cannot_refit(format!("the refitted plan failed: {}", why.summary))
            }
            retryable => retryable,
        })?;
        if plan.measurement.as_ref().is_none_or(|measured| measured.level < Level::Matched) {
            return Err(cannot_refit("the refitted plan's outputs could not be compared"));
        }
        Ok(plan)
    }

    /// Builds with the workspace of `tuning` in place of the user's. The plan is not to be kept.
    pub(super) async fn probe(&self, tuning: BuilderTuning) -> Tried<Built> {
        let mut spec = self.job.spec.clone();
        spec.options.workspace = None;
        spec.options = tuning.apply(&spec.options);
        let limit = tuning.workspace.map_or("no limit".to_owned(), size::show);
        self.job.journal().milestone(
            Milestone::Probe,
            format_args!("would it build with {limit} for a workspace? This plan will not be kept"),
        );
        let started = Instant::now();
        let result = self.build(&spec, tuning).await;
        self.record(tuning, Step::Probe, started, result)
    }

    /// Builds with an output for each of the model's landmarks. The plan is not to be kept.
    pub async fn with_landmarks(&self, tuning: BuilderTuning) -> Result<Built, JobError> {
        let spec = Spec { options: tuning.apply(&self.job.spec.options), ..self.job.spec.clone() };
        let job = JobContext { shows_landmarks: true, ..self.job };
        PlanMaker { job, ..*self }.build(&spec, tuning).await
    }

    /// Adds a try that ended at `step` to the journal.
    fn record<T>(
        &self,
        tuning: BuilderTuning,
        step: Step,
        started: Instant,
        result: Result<T, JobError>,
    ) -> Tried<T> {
        let result = match result {
            Ok(value) => Ok(value),
            Err(JobError::Failed(diagnosis)) => Err(*diagnosis),
            Err(retryable) => return Err(retryable),
        };
        self.job.journal().tried(Try {
            tuning,
            step,
            milliseconds: started.elapsed().as_millis() as u64,
            diagnosis: result.as_ref().err().cloned(),
        });
        Ok(result)
    }

    /// Builds `spec`, whose options already hold their share of `tuning`.
    async fn build(&self, spec: &Spec, tuning: BuilderTuning) -> Result<Built, JobError> {
        for left in [PLAN, TIMING_CACHE].map(|name| self.job.folder.join(name)) {
            if left.exists() {
                std::fs::remove_file(left).context("could not clear the last build away")?;
            }
        }
        let job = JobContext {
            spec,
            supervisor: &self.job.supervisor.with_lazy_loading(tuning.lazy_loading),
            tactic_memory: tuning.tactic_memory,
            timing_caches: if tuning.without_timing_cache { &[] } else { self.job.timing_caches },
            ..self.job
        };
        let build = self.offered.builder.build(&job);
        let built = match self.watchdog_helper {
            Some(helper) if tuning.watchdog_lifted => {
                watchdog::lifted_during(helper, job.journal(), build).await?
            }
            _ => build.await?,
        };
        if job.size_of(PLAN) == 0 {
            let summary = "the builder reported success and wrote an empty file, or none";
            return Err(Diagnosis::new(Cause::Unknown, summary)
                .hint("Its log may say why.")
                .into());
        }
        Ok(built)
    }

    /// The plan runs as it will in production: the watchdog is on, and CUDA loads as it likes.
    async fn verify(&self, spec: &Spec, mut plan: VerifiedPlan) -> Result<VerifiedPlan, JobError> {
        let built = &mut plan.built;
        let job = JobContext { spec, outputs: &built.outputs, ..self.job };
        let measured = verify::run(self.offered, &job, &built.inputs).await?;
        // The engine's own figures are the best, except that a builder's figure for the weights is
        // exact.
        let weights = built.memory.weights.or(measured.memory.weights);
        built.memory = PlanMemory { weights, ..measured.memory.or(built.memory) };
        plan.measurement = Some(measured);
        Ok(plan)
    }
}
