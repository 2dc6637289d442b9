//! Builds again when an FP16 plan gives wrong outputs, with the first nodes that go wrong in FP32.

use trtfarm_base::text::join;
use trtfarm_core::diagnosis::{Cause, Diagnosis};
use trtfarm_core::precision::Precision;
use trtfarm_core::recovery::{BuilderTuning, Step};
use trtfarm_core::spec::Role;
use trtfarm_core::survey::KeptNode;
use trtfarm_onnx::landmarks::output;
use trtfarm_tensors::cases::Reader;
use trtfarm_tensors::landmarks::first_wrong;

use super::inputs::RunWriter;
use super::retune::{self, PlanMaker, VerifiedPlan};
use crate::builder::context::JobContext;
use crate::builder::error::JobError;
use crate::builder::interface::Built;

/// Each takes two builds: one that shows the landmarks, and the next plan.
const MAX_ROUNDS: usize = 3;

pub async fn run(maker: &PlanMaker<'_>) -> Result<VerifiedPlan, JobError> {
    let journal = maker.job.journal();
    let mut kept = maker.job.kept.to_vec();
    let mut added = Vec::new();
    let mut tuning = None;
    let mut rounds = 0;
    loop {
        let maker = PlanMaker { job: JobContext { kept: &kept, ..maker.job }, ..*maker };
        let diagnosis = match retune::run(&maker, tuning).await {
            Err(JobError::Failed(diagnosis)) if may_help(&maker.job, &diagnosis) => *diagnosis,
            Err(JobError::Failed(diagnosis)) => {
                return Err(with_refit_hint(&maker.job, *diagnosis).into());
            }
            other => return other,
        };
        let last = journal.tries().pop().filter(|last| last.step == Step::Verify);
        let Some(last) = last.filter(|_| rounds < MAX_ROUNDS) else {
            return Err(with_history(diagnosis, &added).into());
        };
        rounds += 1;
        tuning = Some(last.tuning);
        journal.note("looking for the first layer that goes wrong. That plan will not be kept");
        let more = match culprits(&maker, last.tuning).await {
            Ok(more) => more,
            Err(JobError::Failed(why)) => {
                journal.note(format_args!("it cannot be found: {}", why.summary));
                Vec::new()
            }
            Err(retryable) => return Err(retryable),
        };
        if more.is_empty() {
            return Err(with_history(diagnosis, &added).into());
        }
        journal.note(format_args!("building again with FP32 in {}", names(&more)));
        added.extend(more.iter().cloned());
        kept.extend(more);
    }
}

/// Whether more nodes in FP32 could mend what `diagnosis` says of the job's plan.
pub fn may_help(job: &JobContext<'_>, diagnosis: &Diagnosis) -> bool {
    // An imported plan has no model, and a recipe's program chooses its own precisions.
    let has_graph = job.spec.has(Role::Model) && job.spec.recipe.is_none();
    diagnosis.cause == Cause::WrongOutputs && job.spec.lowers_to_fp16() && has_graph
}

fn with_refit_hint(job: &JobContext<'_>, diagnosis: Diagnosis) -> Diagnosis {
    if diagnosis.cause != Cause::WrongOutputs || !job.spec.options.refit {
        return diagnosis;
    }
    diagnosis
        .hint("Some versions of TensorRT build a refittable plan wrongly. Try without --refit.")
}

fn names(nodes: &[KeptNode]) -> String {
    join(nodes.iter().map(|kept| &kept.node), ", ")
}

fn with_history(diagnosis: Diagnosis, added: &[KeptNode]) -> Diagnosis {
    match added.first() {
        None => diagnosis,
        Some(first) => Diagnosis { node: Some(first.node.clone()), ..diagnosis }
            .hint(format!("The farm tried FP32 in {}, which was not enough.", names(added))),
    }
}

/// Builds a plan that shows the model's landmarks, and runs it on the case that they are from.
async fn culprits(maker: &PlanMaker<'_>, tuning: BuilderTuning) -> Result<Vec<KeptNode>, JobError> {
    let Built { inputs, outputs, survey, trace, .. } = maker.with_landmarks(tuning).await?;
    let (Some(survey), Some(trace)) = (survey, trace) else { return Ok(Vec::new()) };
    let job = JobContext { outputs: &outputs, ..maker.job };
    let spec = job.for_plan(&inputs)?;
    let job = JobContext { spec: &spec, ..job };
    let writer = RunWriter { folder: job.folder, inputs: &inputs, options: &spec.options };
    let run = writer.of_case(0, &Reader::open(&job.folder.join(&trace.file))?, &trace.case)?;
    let ran = maker.offered.builder.verify(&job, &[run]).await?;

    let mut shown = Vec::new();
    for (index, landmark) in trace.landmarks.iter().enumerate() {
        let name = output(index, landmark).name;
        let Some(file) = ran.outputs.iter().flatten().find(|file| file.name == name) else {
            return Err(Diagnosis::new(Cause::Unknown, "the verifier did not show it").into());
        };
        shown.push(file.read(job.folder)?);
    }
    let tolerance = job.check.and_then(|check| check.tolerance);
    let tolerance = tolerance.unwrap_or(Precision::Fp16.tolerance());
    Ok(first_wrong(&trace.landmarks, &shown, tolerance, &survey.kept))
}
