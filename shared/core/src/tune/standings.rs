//! What a tuning's trials have shown so far: which is the best, and what they rule out.

use trtfarm_base::size;

use super::{Candidate, Goal, Trial, TuneRequest, Tuning, Verdict};
use crate::api::Build;
use crate::batch::is_too_large;
use crate::benchmark::Benchmark;
use crate::diagnosis::Cause;
use crate::options::Options;

/// A later candidate must gain this much to displace an earlier one, which has a higher precision,
/// a smaller batch or fewer settings. Two builds of one request differ by as much.
const LEAST_GAIN: f64 = 0.02;

/// Which later candidates of its precision a trial rules out.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Nothing,
    LargerBatches,
    EveryBatch,
}

pub struct Standings<'a> {
    request: &'a TuneRequest,
    /// The bytes that were free on the GPU when the request was made.
    free_memory: Option<u64>,
    trials: Vec<(Trial, Reach)>,
    best: Option<usize>,
}

fn untried(candidate: &Candidate, settings: Options) -> Trial {
    Trial {
        precision: candidate.precision,
        batch: candidate.batch,
        settings,
        verdict: Verdict::Skipped,
        reason: None,
        job: None,
        plan: None,
        latency_ms: None,
        p99_ms: None,
        throughput: None,
        error: None,
        memory: None,
        disturbance: None,
    }
}

impl<'a> Standings<'a> {
    pub fn new(request: &'a TuneRequest, free_memory: Option<u64>) -> Self {
        Self { request, free_memory, trials: Vec::new(), best: None }
    }

    /// The best trial's position among all that have been added.
    pub fn best(&self) -> Option<usize> {
        self.best
    }

    /// Why `candidate` need not be built. The estimate alone never rules out the first.
    pub fn rules_out(&self, candidate: &Candidate) -> Option<String> {
        for (earlier, reach) in &self.trials {
            let is_reached = match reach {
                Reach::Nothing => false,
                Reach::LargerBatches => candidate.batch > earlier.batch,
                Reach::EveryBatch => true,
            };
            if is_reached && earlier.precision == candidate.precision {
                let why = earlier.reason.as_deref().unwrap_or("it has the lower latency");
                return Some(format!("ruled out by {}: {why}", earlier.label()));
            }
        }
        let has_built = self.trials.iter().any(|(trial, _)| trial.job.is_some());
        let room = self.request.limits.memory.into_iter().chain(self.free_memory).min()?;
        let least = candidate.least_memory.filter(|least| *least > room && has_built)?;
        let (least, room) = (size::show(least), size::show(room));
        Some(format!("it is predicted to take at least {least}, and there is room for {room}"))
    }

    pub fn skip(&mut self, candidate: &Candidate, why: String) {
        let trial = Trial { reason: Some(why), ..untried(candidate, Options::default()) };
        self.trials.push((trial, Reach::Nothing));
    }

    /// Whether a plan is within every limit that does not take timing it.
    pub fn is_worth_timing(&self, build: &Build) -> bool {
        self.over_in_size_or_error(build).is_none()
    }

    /// Adds a candidate that was built, or that failed to be. `build` has the diagnosis of whichever
    /// job failed.
    pub fn add(
        &mut self,
        candidate: &Candidate,
        settings: Options,
        build: &Build,
        benchmark: Option<&Benchmark>,
    ) {
        let timing = benchmark.and_then(Benchmark::largest);
        let samples = |timed: u64| candidate.batch.unwrap_or(timed) as f64 / timed as f64;
        let mut trial = Trial {
            job: Some(build.job.clone()),
            plan: build.plan.as_ref().map(|plan| plan.file.sha256),
            latency_ms: timing.map(|it| it.median_ms),
            p99_ms: timing.and_then(|it| it.p99_ms),
            throughput: timing.map(|it| it.throughput * samples(it.batch.max(1))),
            error: build.measured.as_ref().and_then(|measured| measured.error),
            memory: build.gpu_memory(),
            disturbance: benchmark.and_then(Benchmark::disturbance),
            ..untried(candidate, settings)
        };
        let reach;
        (trial.verdict, trial.reason, reach) = self.judge(build, trial.latency_ms);
        let displaces = |best: usize| self.gain(&trial, &self.trials[best].0) > LEAST_GAIN;
        if trial.verdict == Verdict::Lost && self.best.is_none_or(displaces) {
            self.best = Some(self.trials.len());
        }
        self.trials.push((trial, reach));
    }

    /// A trial that is within the limits counts as lost until the end shows otherwise.
    fn judge(&self, build: &Build, latency_ms: Option<f64>) -> (Verdict, Option<String>, Reach) {
        if let Some(diagnosis) = &build.diagnosis {
            let (verdict, reach) = match diagnosis.cause {
                Cause::WrongOutputs => (Verdict::OverLimit, Reach::EveryBatch),
                Cause::UnsupportedOperator | Cause::InvalidModel | Cause::Calibration => {
                    (Verdict::Failed, Reach::EveryBatch)
                }
                cause if is_too_large(cause) => (Verdict::Failed, Reach::LargerBatches),
                _ => (Verdict::Failed, Reach::Nothing),
            };
            return (verdict, Some(diagnosis.summary.clone()), reach);
        }
        if let Some((why, reach)) = self.over_in_size_or_error(build) {
            return (Verdict::OverLimit, Some(why), reach);
        }
        match (latency_ms, self.request.limits.latency_ms) {
            (None, _) => (Verdict::Failed, Some("it could not be timed".into()), Reach::Nothing),
            (Some(latency), Some(limit)) if latency > limit => {
                let why = format!("it takes {latency:.3} ms, past the limit of {limit:.3} ms");
                (Verdict::OverLimit, Some(why), Reach::LargerBatches)
            }
            _ if self.request.goal == Goal::Latency => (Verdict::Lost, None, Reach::LargerBatches),
            _ => (Verdict::Lost, None, Reach::Nothing),
        }
    }

    fn over_in_size_or_error(&self, build: &Build) -> Option<(String, Reach)> {
        let limits = &self.request.limits;
        if let Some(limit) = limits.error {
            let error = build.measured.as_ref().and_then(|measured| measured.error);
            let why = match error {
                None => Some("its outputs could not be compared".to_owned()),
                Some(error) if error > limit => {
                    Some(format!("its error is {error:.1e}, past the limit of {limit:.1e}"))
                }
                Some(_) => None,
            };
            if let Some(why) = why {
                return Some((why, Reach::EveryBatch));
            }
        }
        let (memory, limit) = build.gpu_memory().zip(limits.memory)?;
        let why =
            format!("it takes {}, past the limit of {}", size::show(memory), size::show(limit));
        (memory > limit).then_some((why, Reach::LargerBatches))
    }

    /// How much better `one` is than `other`, as a fraction.
    fn gain(&self, one: &Trial, other: &Trial) -> f64 {
        let figures = match self.request.goal {
            Goal::Throughput => one.throughput.zip(other.throughput),
            Goal::Latency => other.latency_ms.zip(one.latency_ms),
        };
        figures.map_or(0.0, |(better, worse)| better / worse - 1.0)
    }

    fn why_lost(&self, trial: &Trial, best: &Trial) -> String {
        let behind = self.gain(best, trial);
        match self.request.goal {
            _ if behind <= 0.0 => {
                format!("it gains under {:.0}%, which is noise", LEAST_GAIN * 100.0)
            }
            Goal::Throughput => format!("the best has {:.2} times its throughput", 1.0 + behind),
            Goal::Latency => format!("it has {:.2} times the best's latency", 1.0 + behind),
        }
    }

    /// Until it `is_complete`, the best is the best so far.
    pub fn tuning(&self, is_complete: bool) -> Tuning {
        let mut candidates = Vec::from_iter(self.trials.iter().map(|(trial, _)| trial.clone()));
        if let Some(best) = self.best {
            candidates[best].verdict = Verdict::Best;
            for trial in candidates.iter_mut().filter(|trial| trial.verdict == Verdict::Lost) {
                trial.reason = Some(self.why_lost(trial, &self.trials[best].0));
            }
        }
        Tuning { goal: self.request.goal, limits: self.request.limits, candidates, is_complete }
    }
}
