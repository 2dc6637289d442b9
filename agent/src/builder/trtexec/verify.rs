//! Runs a plan with a fresh trtexec for each set of inputs.

use std::path::Path;

use trtfarm_core::Context;
use trtfarm_core::diagnosis::{Cause, Diagnosis};
use trtfarm_core::shape::{self, Axis, Profile, Tensor};
use trtfarm_core::spec::Role;
use trtfarm_onnx::Model;

use super::{Trtexec, arguments, outputs};
use crate::attempt::Setback;
use crate::builder::{Job, Ran, Run, TensorFile};

pub async fn run(trtexec: &Trtexec, job: &Job<'_>, runs: &[Run]) -> Result<Ran, Setback> {
    let (options, plugins) = (&job.spec.options, job.paths(Role::Plugin));
    job.supervisor.journal.phase("running the plan");
    if runs.is_empty() {
        let arguments = arguments::run_largest(job.target, options, &plugins)?;
        let call = trtexec.call(job, "verifier", &arguments).await?;
        call.outcome?;
        return Ok(Ran { latency_ms: call.log.latency_ms, peak: call.peak, ..Ran::default() });
    }

    // An export does not give the outputs' types. The model does, where there is one.
    let declared = Model::open(&job.folder.join(job.model), "the model").map(|m| m.outputs);
    let (declared, mut ran, mut largest) = (declared.unwrap_or_default(), Ran::default(), 0);
    for run in runs {
        // Some versions take random numbers for a file that is missing.
        let mut input_bytes = 0;
        for input in &run.inputs {
            let metadata = job.folder.join(&input.path).metadata();
            input_bytes += metadata.context("could not read an input for the plan")?.len();
        }
        let export = format!("{}/exported.json", run.folder);
        let arguments = arguments::run(job.target, options, &plugins, run, &export)?;
        let call = trtexec.call(job, "verifier", &arguments).await?;
        call.outcome?;
        let (root, folder) = (job.folder.to_owned(), run.folder.clone());
        let reading = tokio::task::spawn_blocking(move || unpack(&root, &export, &folder));
        let outputs = reading.await.context("could not read the plan's outputs")??;

        ran.peak.host = ran.peak.host.max(call.peak.host);
        ran.peak.device = ran.peak.device.max(call.peak.device);
        if input_bytes >= largest {
            let has_int64 = job.target.tensorrt.at_least(9, 0);
            let output_bytes = bytes_in_plan(&outputs, &declared, has_int64);
            ran.io = output_bytes.map(|bytes| bytes + input_bytes);
            (largest, ran.latency_ms) = (input_bytes, call.log.latency_ms);
        }
        ran.outputs.push(outputs);
    }
    Ok(ran)
}

/// Writes each output in `export` as a raw file in `folder`.
fn unpack(root: &Path, export: &str, folder: &str) -> Result<Vec<TensorFile>, Setback> {
    let text = std::fs::read(root.join(export)).unwrap_or_default();
    let outputs = outputs::parse(&String::from_utf8_lossy(&text)).ok_or_else(|| {
        Diagnosis::new(Cause::Unknown, "the verifier reported success without the plan's outputs")
            .hint("Check the agent's disk.")
    })?;
    let mut files = Vec::new();
    for (index, outputs::Output { name, shape, bytes }) in outputs.into_iter().enumerate() {
        let path = format!("{folder}/exported-{index}.raw");
        std::fs::write(root.join(&path), bytes).context("could not write the plan's outputs")?;
        files.push(TensorFile { name, dtype: "float32".into(), shape, path });
    }
    Ok(files)
}

/// The size of the plan's buffers for `outputs`, if their types are `declared`.
fn bytes_in_plan(outputs: &[TensorFile], declared: &[Tensor], has_int64: bool) -> Option<u64> {
    let sized = |output: &TensorFile| {
        let dtype = match declared.iter().find(|other| other.name == output.name)?.dtype.as_str() {
            "int64" if !has_int64 => "int32",
            "float64" => "float32",
            same => same,
        };
        let axes = output.shape.iter().copied().map(Axis::Fixed).collect();
        Some(Tensor { name: output.name.clone(), dtype: dtype.into(), axes })
    };
    shape::largest_bytes(&outputs.iter().map(sized).collect::<Option<Vec<_>>>()?, &Profile::new())
}
