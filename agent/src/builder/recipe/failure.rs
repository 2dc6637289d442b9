//! Why a recipe's command failed, from its report and its output.

use serde::Deserialize;
use trtfarm_core::diagnosis::{Cause, Diagnosis};

use super::outputs;
use super::values::Step;
use crate::builder::Job;
use crate::supervise::Finished;

/// The failure in the log of a build that claimed success. It may explain a plan that does not load.
const BUILD_FAILURE: &str = "recipe-failure.json";

/// What a command that exits with an error may say of it.
#[derive(Default, Deserialize)]
struct Report {
    failed: Option<Told>,
}

#[derive(Deserialize)]
struct Told {
    cause: Cause,
    summary: String,
    hint: Option<String>,
}

/// Keeps what the log of a build that claimed success shows, in place of any earlier build's.
pub fn keep_build_failure(job: &Job<'_>, run: &Finished) -> std::io::Result<()> {
    let shown = run.reading().map(|reading| reading.diagnosis);
    let shown = shown.filter(|shown| shown.cause != Cause::Unknown);
    std::fs::write(job.folder.join(BUILD_FAILURE), serde_json::to_vec(&shown)?)
}

/// Whether a command exited cleanly. A limit or the host settles the cause before its report does.
pub fn check(job: &Job<'_>, step: Step, run: &Finished) -> Result<(), Diagnosis> {
    let Some(ending) = run.ending(step.who()) else { return Ok(()) };
    let known = match outputs::report(job.folder, step) {
        Ok(Report { failed: Some(Told { cause, summary, hint }) })
            if ending.cause == Cause::Unknown =>
        {
            Diagnosis { hints: Vec::from_iter(hint), ..Diagnosis::new(cause, summary) }
        }
        _ => ending,
    };
    Err(explain(job, step, run, known))
}

/// For a command that exited cleanly, and wrote `what`.
pub fn false_success(job: &Job<'_>, step: Step, what: &str, run: &Finished) -> Diagnosis {
    let summary = format!("the {} reported success and wrote {what}", step.who());
    explain(job, step, run, Diagnosis::new(Cause::Unknown, summary).hint("Its log may say why."))
}

fn explain(job: &Job<'_>, step: Step, run: &Finished, known: Diagnosis) -> Diagnosis {
    let diagnosis = run.explain(known);
    let may_follow =
        step == Step::Verify && matches!(diagnosis.cause, Cause::Unknown | Cause::PlanIncompatible);
    let kept = may_follow.then(|| std::fs::read(job.folder.join(BUILD_FAILURE)).ok()).flatten();
    let earlier = kept.and_then(|bytes| serde_json::from_slice(&bytes).ok());
    job.supervisor.record(earlier.unwrap_or(diagnosis))
}
