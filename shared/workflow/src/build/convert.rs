//! Writes the graph that a strongly typed build would give TensorRT.

use std::path::Path;

use tempfile::TempDir;
use trtfarm_convert::{Conversion, CpuCheck};
use trtfarm_core::precision::{Calibration, Precision};
use trtfarm_core::survey::Survey;
use trtfarm_core::{Code, Context as _, Problem, Result};

use super::inputs::{BuildInputs, ParsedModel};
use super::reference::{self, Ask};
use super::survey::absolute;
use crate::Context;
use crate::settings::BuildSettings;
use crate::source::Location;

pub struct Converted {
    pub survey: Survey,
    /// Nothing was written if this failed.
    pub checked: CpuCheck,
}

pub async fn convert(
    context: &Context<'_>,
    settings: &BuildSettings,
    model: &str,
    out: &Path,
) -> Result<Converted> {
    settings.check()?;
    let parsed = ParsedModel::read(context, settings, Location::parse(model)?).await?;
    let inputs = parsed.complete(context, settings, &[]).await?;
    let local = inputs.local_model().expect("it has no recipe");
    check(&inputs, local.graph.model.precision())?;
    if same_file(&local.graph.path, out) {
        return Err(Problem::input("--out names the model itself").hint("Give another file."));
    }
    let python = context.onnx_runtime().await.converter.clone().ok_or_else(|| {
        Problem::environment("converting needs ONNX Runtime, which is not installed here")
            .hint("Run `trtfarm toolchain install onnxruntime`.")
    })?;

    let unwritable = format!("could not write {}", out.display());
    let name = out.file_name().ok_or_else(|| Problem::input(&unwritable))?;
    let destination = Path::new(&absolute(out)?).with_file_name("");
    let staging = TempDir::with_prefix_in(".trtfarm-", &destination)
        .or_problem(Code::BadInput, &unwritable)?;
    let folder = TempDir::new().context("could not make a temporary folder")?;
    let meter = context.progress.meter(model);
    let verify = &settings.verify;
    let mut cases = None;
    if verify.inputs.is_some() || verify.reference.is_some() {
        meter.show("computing reference outputs", "");
        let ask =
            Ask::new(context, &inputs, &inputs.spec.options, verify.inputs.as_deref()).await?;
        let computed = meter.ticking(reference::computing(ask)).await?;
        if let Some(lack) = computed.lack {
            return Err(lack);
        }
        cases = computed.file;
    }

    meter.show("converting", "");
    let (_copy, path) = local.runnable(&inputs.spec.options.profiles)?;
    let calibration = inputs.calibration().map(absolute).transpose()?;
    let cases_path = cases.as_deref().map(absolute).transpose()?;
    let conversion = Conversion {
        folder: folder.path(),
        path: &absolute(&path)?,
        model: &local.graph.model,
        spec: &inputs.spec,
        calibration: calibration.as_deref(),
        cases: cases_path.as_deref(),
        tensorrt: None,
        kept: &[],
        graph: Some(&absolute(&staging.path().join(name))?),
        tolerance: verify.tolerance.or(Some(inputs.spec.tolerance(local.graph.model.precision()))),
    };
    let request = conversion.request()?;
    let answer = meter.ticking(trtfarm_convert::run(&python, folder.path(), &request)).await?;
    let survey = conversion.findings(answer)?.survey;
    let checked = conversion.check(&survey)?.expect("it has a tolerance");
    if checked.is_ok() {
        move_all(staging.path(), &destination).or_problem(Code::BadInput, &unwritable)?;
    }
    Ok(Converted { survey, checked })
}

fn check(inputs: &BuildInputs, own: Precision) -> Result<()> {
    let (message, hint) = match (inputs.spec.precision(), own, inputs.spec.calibration()) {
        (Some(Precision::Fp16), Precision::Fp32 | Precision::Int8, _) => return Ok(()),
        (Some(Precision::Int8), Precision::Fp32, Some(Calibration::Data)) => return Ok(()),
        (Some(Precision::Int8), Precision::Fp32, _) => {
            ("INT8 needs samples to find its ranges".into(), "Add --calibration-data FILE.npz.")
        }
        (None, ..) => (format!("the model is {own} already"), "Build it as it is."),
        (Some(asked), ..) => (
            format!("a model that is {own} cannot be converted to {asked}"),
            "An FP32 model can become fp16 or int8.",
        ),
    };
    Err(Problem::input(message).hint(hint))
}

fn same_file(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

/// The graph, and its weights if they have a file of their own.
fn move_all(from: &Path, to: &Path) -> std::io::Result<()> {
    for entry in std::fs::read_dir(from)? {
        let entry = entry?;
        std::fs::rename(entry.path(), to.join(entry.file_name()))?;
    }
    Ok(())
}
