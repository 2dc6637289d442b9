//! The jobs that one model takes on one target, one after another.

use super::{Action, History, JobRole, JobStep, ModelTarget, PlanStep, StepId, search, tune};
use crate::Problem;
use crate::api::{Build, Variation};
use crate::benchmark::{BenchmarkOptions, BenchmarkRequest};
use crate::diagnosis::Diagnosis;
use crate::fleet::Feature;
use crate::job::Status;
use crate::limits::Limits;

/// Where one model stands on one target.
#[derive(Default)]
pub(super) struct Course {
    /// The job in hand, or the result.
    pub build: Option<Build>,
    pub due: Option<(StepId, Action)>,
    pub error: Option<Problem>,
}

impl Course {
    pub fn of(build: Build) -> Self {
        Self { build: Some(build), ..Self::default() }
    }

    fn due(step: JobStep, action: Action) -> Self {
        Self { due: Some((StepId::Job(step), action)), ..Self::default() }
    }
}

/// One model on one target, by their positions in the request.
pub(super) struct Lane<'a> {
    pub model: usize,
    pub target: usize,
    pub own: &'a ModelTarget,
    pub history: &'a History,
}

impl Lane<'_> {
    pub fn course(&self, wanted: &Variation, limits: &Limits) -> Course {
        if let Some(plan) = wanted.benchmark {
            return self.benchmark(PlanStep::Only, plan);
        }
        let course = match (&self.own.search, &self.own.tuning, &wanted.tuning) {
            (_, Some(start), Some(request)) => return tune::replay(self, start, request, wanted),
            (Some(start), ..) => search::replay(self, start, wanted),
            _ => self.plan(PlanStep::Only, wanted.clone()),
        };
        let can_time = self.own.offer.lacks(&[Feature::Benchmarks].into()).is_empty();
        match course {
            Course { build: Some(build), due: None, error: None }
                if can_time && limits.needs_second_timing(&build) =>
            {
                self.timed_again(build)
            }
            course => course,
        }
    }

    fn step(&self, plan: PlanStep, role: JobRole) -> JobStep {
        JobStep { model: self.model, target: self.target, plan, role }
    }

    /// Gets the target a plan. A twin's job shows as the target's own.
    pub fn plan(&self, plan: PlanStep, wanted: Variation) -> Course {
        let start = |step, from_twin| {
            Course::due(step, Action::Start { step, wanted: Box::new(wanted), from_twin })
        };
        let step = self.step(plan, JobRole::Own);
        if let Some(build) = self.history.builds.get(&step) {
            return Course::of(build.clone());
        }
        if self.own.twin.is_none() {
            return start(step, None);
        }
        let target = &self.own.offer.target;
        let on_twin = self.step(plan, JobRole::Twin);
        match self.history.builds.get(&on_twin) {
            None => start(on_twin, None),
            Some(build) if build.target == *target => Course::of(build.clone()),
            Some(build) if build.status == Status::Succeeded => start(step, build.manifest),
            Some(build) => {
                let mut build = build.clone();
                build.lineage.built_on = Some(std::mem::replace(&mut build.target, target.clone()));
                Course::of(build)
            }
        }
    }

    pub fn benchmark(&self, plan: PlanStep, request: BenchmarkRequest) -> Course {
        let is_second = request.options.is_second_try;
        let role = if is_second { JobRole::SecondBenchmark } else { JobRole::Benchmark };
        let step = self.step(plan, role);
        match self.history.builds.get(&step) {
            Some(build) => Course::of(build.clone()),
            None => Course::due(step, Action::Benchmark { step, plan: request }),
        }
    }

    /// `build` with the latency of a second try, which a benchmark adds to its plan's verifications.
    fn timed_again(&self, build: Build) -> Course {
        let Some(manifest) = build.manifest else { return Course::of(build) };
        let options = BenchmarkOptions { layers: false, only_largest: true, is_second_try: true };
        let course = self.benchmark(PlanStep::Only, BenchmarkRequest { manifest, options });
        match &course.build {
            Some(timed) if timed.status == Status::Succeeded => Course::of(Build {
                measured: timed.measured.clone(),
                benchmark: timed.benchmark.clone(),
                ..build
            }),
            _ => course,
        }
    }
}

/// A trial that was built, as the result of a search or a tuning that found nothing.
pub(super) fn without_plan(build: Build, diagnosis: Diagnosis) -> Build {
    Build {
        status: Status::Failed,
        plan: None,
        manifest: None,
        diagnosis: Some(diagnosis),
        ..build
    }
}
