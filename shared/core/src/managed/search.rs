//! One target's search for the largest batch, replayed from its trials.

use serde::{Deserialize, Serialize};
use trtfarm_base::size;

use super::course::{Course, Lane, without_plan};
use super::{Action, PlanStep, StepId};
use crate::api::{Build, Variation};
use crate::batch::{self, BatchSearch, BatchTrial, Budget, Limit, Line, Search, Usage};
use crate::diagnosis::{Cause, Diagnosis};
use crate::job::Status;
use crate::record::Format;
use crate::{Code, Digest, Problem, Result};

/// What a search starts from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SearchStart {
    /// The build key with the batch at 1.
    pub key: Digest,
    /// The named axis or the parameter.
    pub axis: Option<String>,
    pub budget: Budget,
    /// The least that a CUDA context takes on the target.
    pub least_context: u64,
    pub ceiling: (u64, Limit),
    /// The answer of an equal search, which then is not made again.
    pub stored: Option<BatchSearch>,
}

impl SearchStart {
    /// What the answer is stored under.
    pub fn id(&self) -> Digest {
        BatchSearch::id(self.key, self.axis.as_deref(), self.budget)
    }
}

/// Feeds each trial's result to the search again, up to the first that is missing or unfinished.
pub(super) fn replay(lane: &Lane<'_>, start: &SearchStart, wanted: &Variation) -> Course {
    let trial_at = |batch| lane.plan(PlanStep::Trial(batch), wanted.at_batch(batch));
    let asked = wanted.search.clone().unwrap_or_default();
    if let Some(stored @ BatchSearch { max_batch: Some(batch), .. }) = &start.stored {
        let mut course = trial_at(*batch);
        let Some(build) = &mut course.build else { return course };
        let usage = usage(build, start, asked.line(|it| it.io), *batch);
        if !has_outgrown(stored, build, usage.ok()) {
            build.batch_search = Some(stored.clone());
            return course;
        }
    }

    let mut search = Search::new(start.budget, asked.line(|it| it.total), start.ceiling);
    let mut trials = Vec::new();
    let mut builds = Vec::new();
    let so_far = |search: &Search, trials: &[BatchTrial], last: &Build| BatchSearch {
        format: Format::default(),
        key: start.key,
        axis: start.axis.clone(),
        budget_bytes: search.budget(),
        max_batch: None,
        limit: None,
        trials: trials.to_vec(),
        created: last.finished.unwrap_or(last.created),
    };
    while let Some(batch) = search.next() {
        let course = trial_at(batch);
        let Some(mut build) = course.build else { return course };
        let cause = build.diagnosis.as_ref().map(|diagnosis| diagnosis.cause);
        let mut trial =
            BatchTrial { batch, fits: false, job: build.job.clone(), memory: None, cause };
        let mut error = None;
        let goes_on = match build.status {
            Status::Succeeded => match usage(&build, start, asked.line(|it| it.io), batch) {
                Ok(usage) => {
                    trial.memory = usage.plan;
                    trial.fits = search.built(batch, usage);
                    true
                }
                Err(problem) => {
                    build = without_plan(build, unmeasured(&problem));
                    error = Some(problem);
                    false
                }
            },
            Status::Failed if cause.is_some_and(batch::is_too_large) => {
                search.failed(batch);
                true
            }
            // It has yet to end, or its end says nothing of its size.
            _ => false,
        };
        if build.status.is_finished() {
            trials.push(trial);
        }
        if !goes_on {
            build.batch_search = Some(so_far(&search, &trials, &build));
            return Course { build: Some(build), due: None, error };
        }
        builds.push(build);
    }

    let Some(last) = builds.last() else { return trial_at(1) };
    let (max_batch, limit) = search.result();
    let answer = BatchSearch { max_batch, limit: Some(limit), ..so_far(&search, &trials, last) };
    conclude(lane, start, answer, builds)
}

/// Whether the batch that a search once chose no longer fits. Its plan may have been collected or
/// rebuilt since, and no two builds take quite the same memory.
fn has_outgrown(stored: &BatchSearch, build: &Build, usage: Option<Usage>) -> bool {
    if let Some(diagnosis) = &build.diagnosis {
        return batch::is_too_large(diagnosis.cause);
    }
    let winner = stored.trials.iter().find(|trial| Some(trial.batch) == stored.max_batch);
    // A budget of free memory is corrected by each trial, and so may end below the winner's.
    let allowed = stored.budget_bytes.max(winner.and_then(|trial| trial.memory).unwrap_or(0));
    build.status == Status::Succeeded && usage.is_some_and(|usage| usage.plan > Some(allowed))
}

/// The result of a search that has run its course. `builds` are those of its trials.
fn conclude(
    &Lane { model, target, history, .. }: &Lane<'_>,
    start: &SearchStart,
    answer: BatchSearch,
    mut builds: Vec<Build>,
) -> Course {
    let winner = answer.trials.iter().position(|trial| Some(trial.batch) == answer.max_batch);
    let mut build = builds.swap_remove(winner.unwrap_or(builds.len() - 1));
    let keeping = StepId::KeepSearch { model, target };
    let mut due = None;
    if winner.is_none() && build.status == Status::Succeeded {
        build = without_plan(build, nothing_fits(&answer));
    } else if winner.is_some() && !history.has_taken(&keeping) {
        let winner = build.job.clone();
        due =
            Some((keeping, Action::KeepSearch { id: start.id(), search: answer.clone(), winner }));
    }
    build.batch_search = Some(answer);
    Course { build: Some(build), due, error: None }
}

/// `estimated_io` stands in where the builder does not say what the buffers take.
fn usage(
    build: &Build,
    start: &SearchStart,
    estimated_io: Option<Line>,
    batch: u64,
) -> Result<Usage> {
    let memory = build.memory.unwrap_or_default();
    // TensorRT 8.2 does not say what the weights take, and they are most of a plan's file.
    let weights = memory.weights.or(build.plan.as_ref().map(|plan| plan.file.size)).unwrap_or(0);
    let io = memory.io.or(estimated_io.map(|line| line.at(batch) as u64)).unwrap_or(0);
    let weights_and_io = weights.saturating_add(io);
    let process = build.measured.as_ref().and_then(|measured| measured.run_memory.device);
    let mut plan = memory.activations.map(|activations| activations.saturating_add(weights_and_io));
    if plan.is_none() && matches!(start.budget, Budget::Plan(_)) {
        let process = process.ok_or_else(|| {
            Problem::new(Code::Unsupported, "the builder does not say what its plans take").hint(
                "Leave out --memory, to search by what runs, or have the recipe report `memory`.",
            )
        })?;
        plan = Some(process.saturating_sub(start.least_context).max(weights_and_io));
    }
    Ok(Usage { plan, weights, process })
}

fn unmeasured(problem: &Problem) -> Diagnosis {
    let hints = Vec::from_iter(problem.hint.clone());
    Diagnosis { hints, ..Diagnosis::new(Cause::Environment, &problem.message) }
}

fn nothing_fits(search: &BatchSearch) -> Diagnosis {
    let takes = search.trials.last().and_then(|trial| trial.memory).map(size::show);
    let summary = format!(
        "even a batch of 1 takes {}, past the budget of {}",
        takes.as_deref().unwrap_or("more"),
        size::show(search.budget_bytes)
    );
    Diagnosis::new(Cause::OutOfDeviceMemory, summary).hint(
        "Use smaller inputs or --precision fp16. `trtfarm estimate` shows what takes the memory.",
    )
}
