//! Why a recipe's command failed, from its report and its error lines.

use serde::Deserialize;
use trtfarm_core::diagnosis::{Cause, Diagnosis};

use super::outputs;
use super::values::Step;
use crate::builder::Job;

pub const MAX_ERRORS: usize = 200;
const EVIDENCE_LINES: usize = 5;
/// The error lines of a build that claimed success. They may explain a plan that does not load.
const BUILD_ERRORS: &str = "recipe-errors.txt";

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

/// Whether a line is an error as TensorRT, Python, a compiler or a C assertion writes one.
pub fn is_error(line: &str) -> bool {
    ["[E]", "ERROR", "Error:", "Error Code", "error:", "Assertion", "_FAILED"]
        .iter()
        .any(|mark| line.contains(mark))
}

pub fn keep_build_errors(job: &Job<'_>, errors: &[String]) -> std::io::Result<()> {
    std::fs::write(job.folder.join(BUILD_ERRORS), errors.join("\n"))
}

/// For a command that did not exit cleanly. A limit or the host may have settled the cause already.
pub fn explain(job: &Job<'_>, step: Step, ended: Diagnosis, errors: &[String]) -> Diagnosis {
    if ended.cause != Cause::Unknown {
        return ended;
    }
    let diagnosis = match outputs::report(job.folder, step) {
        Ok(Report { failed: Some(Told { cause, summary, hint }) }) => {
            Diagnosis { cause, summary, hints: Vec::from_iter(hint), ..ended }
        }
        _ => ended,
    };
    refine(job, step, diagnosis, errors)
}

/// For a command that exited cleanly, and wrote `what`.
pub fn false_success(job: &Job<'_>, step: Step, what: &str, errors: &[String]) -> Diagnosis {
    let summary = format!("the {} reported success and wrote {what}", step.who());
    refine(job, step, Diagnosis::new(Cause::Unknown, summary).hint("Its log may say why."), errors)
}

fn refine(job: &Job<'_>, step: Step, diagnosis: Diagnosis, errors: &[String]) -> Diagnosis {
    if diagnosis.cause != Cause::Unknown {
        return diagnosis;
    }
    let earlier = std::fs::read_to_string(job.folder.join(BUILD_ERRORS)).unwrap_or_default();
    let earlier = earlier.lines().filter(|_| step == Step::Verify).map(str::to_owned);
    let errors = Vec::from_iter(earlier.chain(errors.iter().cloned()));
    let evidence = errors.iter().take(EVIDENCE_LINES).cloned().collect();
    // The limit is on building. A plan that runs out of memory does so on the GPU itself.
    let limited = step == Step::Build && job.spec.options.workspace.is_some();
    Diagnosis { evidence, ..diagnosis }.refined(&errors, limited)
}
