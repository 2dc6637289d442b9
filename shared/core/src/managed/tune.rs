//! One target's tuning, replayed from its trials. They run one at a time, so that each starts from
//! the timing cache of the last, and none is built that an earlier one rules out.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::PlanStep;
use super::course::{Course, Lane, without_plan};
use crate::api::{Build, Variation};
use crate::benchmark::{Benchmark, BenchmarkOptions, BenchmarkRequest};
use crate::diagnosis::{Cause, Diagnosis};
use crate::job::Status;
use crate::options::Options;
use crate::tune::{Candidate, Setting, Standings, TuneRequest};

/// What a tuning starts from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TuneStart {
    /// By their positions, why no agent could build some of the candidates.
    pub refused: BTreeMap<usize, String>,
    pub free_memory: Option<u64>,
}

/// A tuning that cannot go on until something has happened.
type Pause = Box<Course>;

struct Replay<'a> {
    lane: &'a Lane<'a>,
    wanted: &'a Variation,
    standings: Standings<'a>,
    /// Each candidate among the standings, with the settings that were added to it, and its build.
    tried: Vec<(Candidate, Options, Option<Build>)>,
}

pub(super) fn replay(
    lane: &Lane<'_>,
    start: &TuneStart,
    request: &TuneRequest,
    wanted: &Variation,
) -> Course {
    let standings = Standings::new(request, start.free_memory);
    let mut replay = Replay { lane, wanted, standings, tried: Vec::new() };
    let ended = replay.try_candidates(start, request).and_then(|()| replay.try_settings());
    let tuning = replay.standings.tuning(ended.is_ok());
    let mut course = match ended {
        Ok(()) => Course { build: replay.result(), ..Course::default() },
        Err(pause) => *pause,
    };
    if let Some(build) = &mut course.build {
        build.tuning = Some(tuning);
    }
    course
}

/// The job of `course`, once it has succeeded or failed.
fn ended(course: Course) -> Result<Build, Pause> {
    match course.build {
        Some(build) if matches!(build.status, Status::Succeeded | Status::Failed) => Ok(build),
        _ => Err(Box::new(course)),
    }
}

impl Replay<'_> {
    fn try_candidates(&mut self, start: &TuneStart, request: &TuneRequest) -> Result<(), Pause> {
        for (position, candidate) in request.candidates.iter().enumerate() {
            let refused = start.refused.get(&position).cloned();
            match refused.or_else(|| self.standings.rules_out(candidate)) {
                Some(why) => {
                    self.standings.skip(candidate, why);
                    self.tried.push((candidate.clone(), Options::default(), None));
                }
                None => self.try_one(candidate.clone(), Options::default())?,
            }
        }
        Ok(())
    }

    /// Each is tried on the best so far, so those that help add up.
    fn try_settings(&mut self) -> Result<(), Pause> {
        for setting in Setting::ALL {
            let Some(best) = self.standings.best() else { break };
            let (mut candidate, mut settings, _) = self.tried[best].clone();
            let is_open = candidate.spec.recipe.is_none()
                && setting.is_worth_trying(&candidate.spec.options, &self.lane.own.offer.target);
            if is_open {
                setting.apply(&mut candidate.spec.options);
                setting.apply(&mut settings);
                self.try_one(candidate, settings)?;
            }
        }
        Ok(())
    }

    fn try_one(&mut self, candidate: Candidate, settings: Options) -> Result<(), Pause> {
        let step = PlanStep::Candidate(self.tried.len() as u64);
        let mut build = ended(self.lane.plan(step, self.wanted.as_candidate(&candidate)))?;
        if let Some(manifest) = build.manifest.filter(|_| self.standings.is_worth_timing(&build)) {
            let time = |is_second_try| {
                let options = BenchmarkOptions { layers: false, only_largest: true, is_second_try };
                ended(self.lane.benchmark(step, BenchmarkRequest { manifest, options }))
            };
            let first = time(false)?;
            build.diagnosis = first.diagnosis;
            build.benchmark = match first.benchmark {
                Some(first) if first.disturbance().is_some() => {
                    Some(steadier(first, time(true)?.benchmark))
                }
                first => first,
            };
        }
        self.standings.add(&candidate, settings.clone(), &build, build.benchmark.as_ref());
        self.tried.push((candidate, settings, Some(build)));
        Ok(())
    }

    /// The best candidate's build, or else a failure.
    fn result(mut self) -> Option<Build> {
        if let Some(best) = self.standings.best() {
            return self.tried.swap_remove(best).2;
        }
        let mut builds = Vec::from_iter(self.tried.into_iter().filter_map(|(.., build)| build));
        if builds.iter().all(|build| build.status == Status::Failed) {
            return builds.into_iter().next();
        }
        let diagnosis = Diagnosis::new(Cause::OverLimits, "no candidate is within the limits")
            .hint("Each candidate has its reason. Raise a limit, or add a smaller batch.");
        Some(without_plan(builds.pop()?, diagnosis))
    }
}

/// A disturbance only ever adds time, so the quicker of two tries is nearer the truth.
fn steadier(first: Benchmark, second: Option<Benchmark>) -> Benchmark {
    let median = |it: &Benchmark| it.largest().map_or(f64::MAX, |timing| timing.median_ms);
    match second {
        Some(second) if second.disturbance().is_none() || median(&second) < median(&first) => {
            second
        }
        _ => first,
    }
}
