//! Runs a plan at its smallest and largest shapes, and judges its outputs.

use std::path::Path;

use serde_json::json;
use trtfarm_core::diagnosis::{Cause, Diagnosis};
use trtfarm_core::record::{Level, Measurement, PlanMemory};
use trtfarm_core::shape::Tensor;
use trtfarm_core::{Code, Context, Problem, Result};
use trtfarm_tensors::Dtype;
use trtfarm_tensors::cases::{self, Reader};
use trtfarm_tensors::compare::Incomparable;
use trtfarm_tensors::judge::{Judge, wrong_output};

use super::disturbance;
use super::inputs::RunWriter;
use crate::builder::context::JobContext;
use crate::builder::error::JobError;
use crate::builder::offered::OfferedBuilder;
use crate::builder::protocol::{Run, TensorFile};

/// Verifies the job's plan, whose inputs are `inputs`, and returns what was measured.
pub async fn run(
    offered: &OfferedBuilder,
    job: &JobContext<'_>,
    inputs: &[Tensor],
) -> Result<Measurement, JobError> {
    let journal = job.journal();
    let check = job.check;
    journal.phase("preparing to run the plan");
    let spec = job.for_plan(inputs)?;
    let job = &JobContext { spec: &spec, ..*job };
    let folder = job.folder.to_owned();
    let cases = job.cases.map(|path| Reader::open(&job.folder.join(path))).transpose()?;
    let inputs = inputs.to_vec();
    let options = spec.options.clone();
    let (cases, runs) = blocking(move || {
        let writer = RunWriter { folder: &folder, inputs: &inputs, options: &options };
        let runs = writer.all(cases.as_ref()).map_err(unprepared)?;
        Ok((cases, runs))
    })
    .await?;

    let (ran, disturbed) = disturbance::during(job, offered.builder.verify(job, &runs)).await;
    let ran = ran?;

    journal.phase("checking the outputs");
    let tolerance = check.and_then(|check| check.tolerance);
    let labels: Vec<String> = runs.iter().map(describe).collect();
    let mut shapes = labels.clone();
    shapes.dedup();
    let origin = cases.as_ref().and_then(|cases| cases.index.origin);
    let reference = cases.as_ref().and_then(|cases| cases.index.reference);
    let folder = job.folder.to_owned();
    let outputs = ran.outputs;
    let judged =
        blocking(move || judge(&folder, cases.as_ref(), &outputs, &labels, tolerance)).await?;
    // The plan has not matched unless the outputs of every run could be read.
    let unreadable = ran.unreadable.or(spec.options.hides_values().map(str::to_owned));
    let judged = judged.filter(|_| unreadable.is_none());
    let error = judged.as_ref().and_then(Judge::error);
    let mut not_compared = None;
    if error.is_none() && tolerance.is_some() {
        let silent = || "its verifier gave no outputs to compare".into();
        not_compared = Some(unreadable.unwrap_or_else(silent));
    }
    match (error, &not_compared) {
        (Some(error), _) => journal
            .note(format_args!("the outputs match the reference, with an error of {error:.2e}")),
        (None, Some(why)) if check.is_some_and(|check| check.level == Level::Matched) => {
            let diagnosis = Diagnosis::new(Cause::Unknown, format!("the plan ran, and {why}"));
            return Err(diagnosis
                .hint("Build with --require ran, or through TensorRT's Python bindings.")
                .into());
        }
        (None, Some(why)) => journal.note(format_args!("the plan ran, and {why}")),
        (None, None) => {
            journal.note("the plan ran; there is no reference to compare its outputs with")
        }
    }
    Ok(Measurement {
        level: if error.is_some() { Level::Matched } else { Level::Ran },
        device: offered.device.clone(),
        inputs: check.and_then(|check| check.inputs),
        settings: [("runs".to_owned(), json!(shapes)), ("tolerance".to_owned(), json!(tolerance))]
            .into(),
        error,
        latency_ms: ran.latency_ms,
        run_memory: ran.peak,
        memory: PlanMemory { weights: ran.weights, activations: ran.activations, io: ran.io },
        gpu_shared: disturbed.gpu_shared,
        throttled: disturbed.throttled,
        not_compared,
        origin: origin.filter(|_| error.is_some()),
        reference: reference.filter(|_| error.is_some()),
        agreement: judged.iter().flat_map(Judge::agreement).collect(),
    })
}

/// Runs `work` on another thread, since large tensors take long enough to hold up the heartbeat.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, JobError> + Send + 'static,
) -> Result<T, JobError> {
    tokio::task::spawn_blocking(work).await.context("checking the plan was interrupted")?
}

/// TensorRT has built the plan, so a type that cannot be fed to it is no lack of TensorRT's.
fn unprepared(problem: Problem) -> JobError {
    match problem.code {
        Code::Unsupported => {
            let message = format!("the plan cannot be tested, because {}", problem.message);
            Problem { code: Code::InvalidModel, message, ..problem }.into()
        }
        _ => problem.into(),
    }
}

fn describe(run: &Run) -> String {
    cases::label(run.inputs.iter().map(|input| (&input.name, &input.shape)))
}

/// Holds each run's outputs to its case, if there are cases and a tolerance.
fn judge(
    folder: &Path,
    cases: Option<&Reader>,
    outputs: &[Vec<TensorFile>],
    labels: &[String],
    tolerance: Option<f64>,
) -> Result<Option<Judge>, JobError> {
    let index = cases.map(|cases| &cases.index);
    let mut judge = index.zip(tolerance).map(|(index, most)| Judge::new(most, index.selects));
    let runs = outputs.iter().zip(labels).enumerate();
    for (number, (outputs, label)) in runs.filter(|(_, (outputs, _))| !outputs.is_empty()) {
        // Made-up inputs prove nothing where the submitter found that they give no numbers.
        if index.is_none_or(|index| number < index.cases.len() || index.variant.is_some()) {
            for output in outputs.iter().filter(|output| Dtype::parse(&output.dtype).is_ok()) {
                if output.has_nan(folder)? {
                    return Err(wrong_output(&output.name, &Incomparable::Nan, label).into());
                }
            }
        }
        let (Some(cases), Some(judge)) = (cases, &mut judge) else { continue };
        for entry in cases.index.cases.get(number).into_iter().flat_map(|case| &case.outputs) {
            let Some(output) = outputs.iter().find(|output| output.name == entry.name) else {
                return Err(wrong_output(&entry.name, &"is missing", label).into());
            };
            let verdict = judge.compare(&cases.array(entry)?, &output.read(folder)?, label);
            verdict.map_err(JobError::Failed)?;
        }
    }
    Ok(judge)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_input_that_cannot_be_made_is_not_blamed_on_tensorrt() {
        let input = Tensor { name: "x".into(), dtype: "int4".into(), axes: Vec::new() };
        let folder = tempfile::tempdir().unwrap();
        let writer =
            RunWriter { folder: folder.path(), inputs: &[input], options: &Default::default() };
        let problem = writer.all(None).unwrap_err();
        let JobError::Failed(diagnosis) = unprepared(problem) else { panic!("it is retried") };
        assert_eq!(diagnosis.cause, Cause::InvalidModel);
    }
}
