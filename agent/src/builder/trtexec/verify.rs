//! Runs a plan with a fresh trtexec for each set of inputs.

use std::collections::BTreeMap;
use std::path::Path;

use trtfarm_base::text::join;
use trtfarm_core::diagnosis::{Cause, Diagnosis};
use trtfarm_core::shape::{self, Axis, Profile, Tensor};
use trtfarm_core::{Context, Result};
use trtfarm_tensors::Array;

use super::call::{Passed, call, plugins};
use super::{arguments, outputs};
use crate::builder::context::{JobContext, PLAN};
use crate::builder::error::JobError;
use crate::builder::interface::Ran;
use crate::builder::protocol::{Run, TensorFile};
use crate::builder::role::ChildRole;

pub async fn run(program: &Path, job: &JobContext<'_>, runs: &[Run]) -> Result<Ran, JobError> {
    let options = &job.spec.options;
    let plugins = plugins(job);
    let journal = job.journal();
    journal.phase("running the plan");
    let mut ran = Ran::default();
    if runs.is_empty() {
        let arguments = arguments::run_largest(job.target, options, &plugins)?;
        let call = call(program, job, ChildRole::Verifier, &arguments).await?;
        add_memory(&mut ran, job, &call);
        if call.log.made_up_shape.is_some() {
            journal.note("it ran with 1 for each open axis, since no --shape was given");
        }
        return Ok(Ran { latency_ms: call.log.latency_ms, ..ran });
    }

    let mut largest = 0;
    for run in runs {
        // Some versions take random numbers for a file that is missing.
        let mut input_bytes = 0;
        for input in &run.inputs {
            let metadata = job.folder.join(&input.path).metadata();
            input_bytes += metadata.context("could not read an input for the plan")?.len();
        }
        let export = format!("{}/exported.json", run.folder);
        let mut arguments = arguments::run(job.target, options, &plugins, run, &held(job, run)?)?;
        arguments.push(format!("--exportOutput={export}"));
        let call = call(program, job, ChildRole::Verifier, &arguments).await?;
        add_memory(&mut ran, job, &call);
        let outputs = match read_export(job, &export).await? {
            Ok(arrays) => save(arrays, job.folder, &run.folder)?,
            Err(why) => {
                ran.unreadable = Some(format!("trtexec's export {why}"));
                Vec::new()
            }
        };
        if input_bytes >= largest {
            ran.io = bytes_in_plan(&outputs, job.outputs).map(|bytes| bytes + input_bytes);
            largest = input_bytes;
            ran.latency_ms = call.log.latency_ms;
        }
        ran.outputs.push(outputs);
    }
    Ok(ran)
}

/// The values of each of a run's shape tensors, as in `16x16`.
pub(super) fn held(job: &JobContext<'_>, run: &Run) -> Result<BTreeMap<String, String>> {
    let inputs = run.inputs.iter().filter(|it| job.spec.options.values.contains_key(&it.name));
    inputs.map(|it| Ok((it.name.clone(), join(it.read(job.folder)?.values(), "x")))).collect()
}

/// Takes in what a call that passed has shown of memory.
fn add_memory(ran: &mut Ran, job: &JobContext<'_>, call: &Passed) {
    ran.peak.host = ran.peak.host.max(call.peak.host);
    ran.peak.device = ran.peak.device.max(call.peak.device);
    ran.activations = ran.activations.max(call.log.memory.context_bytes);
    ran.weights = call.log.memory.loaded_weights(job.size_of(PLAN));
}

/// The outputs in `export`, or why they cannot be read.
async fn read_export(
    job: &JobContext<'_>,
    export: &str,
) -> Result<Result<Vec<Array>, String>, JobError> {
    if job.size_of(export) == 0 {
        let summary = "the verifier reported success without the plan's outputs";
        return Err(Diagnosis::new(Cause::Unknown, summary).hint("Check the agent's disk.").into());
    }
    let path = job.folder.join(export);
    let declared = job.outputs.to_vec();
    let trtexec = job.capabilities().trtexec();
    let read = move || std::fs::read(path).map(|bytes| outputs::parse(&bytes, &declared, trtexec));
    let step = "could not read the plan's outputs";
    Ok(tokio::task::spawn_blocking(read).await.context(step)?.context(step)?)
}

/// Writes each output as a raw file in `folder`.
fn save(arrays: Vec<Array>, root: &Path, folder: &str) -> Result<Vec<TensorFile>> {
    let mut files = Vec::new();
    for (index, Array { name, dtype, shape, bytes }) in arrays.into_iter().enumerate() {
        let path = format!("{folder}/exported-{index}.raw");
        std::fs::write(root.join(&path), bytes).context("could not write the plan's outputs")?;
        files.push(TensorFile { name, dtype: dtype.name().into(), shape, path });
    }
    Ok(files)
}

/// The size of the plan's buffers, if each of its `declared` outputs is among `outputs`.
fn bytes_in_plan(outputs: &[TensorFile], declared: &[Tensor]) -> Option<u64> {
    let sized = |tensor: &Tensor| {
        let output = outputs.iter().find(|output| output.name == tensor.name)?;
        Some(Tensor {
            axes: output.shape.iter().copied().map(Axis::Fixed).collect(),
            ..tensor.clone()
        })
    };
    shape::largest_bytes(&declared.iter().map(sized).collect::<Option<Vec<_>>>()?, &Profile::new())
}
