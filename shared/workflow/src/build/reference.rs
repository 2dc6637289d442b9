//! Writes the test cases that go with a request. The submitter does this, so that a small device
//! never runs ONNX Runtime.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::{NamedTempFile, TempPath};
use trtfarm_base::text::{join, listing};
use trtfarm_core::options::Options;
use trtfarm_core::shape::Tensor;
use trtfarm_core::survey::InputOrigin;
use trtfarm_core::{Code, Context, Problem, Result};
use trtfarm_onnx::Model;
use trtfarm_onnx::reference::Reference;
use trtfarm_tensors::cases::{CaseInputs, Reader, Writer};
use trtfarm_tensors::{Array, feed, npz, seeded};

use super::inputs::{BuildInputs, ReferenceModel};
use crate::source::LocalModel;

pub struct Ask {
    /// ONNX Runtime's library.
    library: Option<PathBuf>,
    model: LocalModel,
    reference: Option<Arc<ReferenceModel>>,
    options: Options,
    /// The user's `.npz` file.
    given: Option<PathBuf>,
    calibration: Option<PathBuf>,
}

impl Ask {
    /// `options` are those of `inputs`, or of one trial of its search.
    pub async fn new(
        context: &crate::Context<'_>,
        inputs: &BuildInputs,
        options: &Options,
        given: Option<&Path>,
    ) -> Result<Self> {
        Ok(Self {
            library: context.onnx_runtime().await.library()?,
            model: inputs.local_model().expect("only a graph has reference outputs"),
            reference: inputs.reference.clone(),
            options: options.clone(),
            given: given.map(Path::to_owned),
            calibration: inputs.calibration().map(Path::to_owned),
        })
    }

    /// The cases that the user's own files hold, if there are any.
    fn real_inputs(&self) -> Result<Option<(InputOrigin, Vec<CaseInputs>)>> {
        let inputs = &self.model.graph.model.inputs;
        if let Some(path) = &self.given {
            let arrays = feed::by_input(npz::read(path)?, inputs)?;
            let cases = feed::cases(&arrays, inputs, &self.options)?.collect();
            return Ok(Some((InputOrigin::Given, cases)));
        }
        let Some(path) = &self.calibration else { return Ok(None) };
        let cases = Reader::open(path)?.calibration_sample().collect::<Result<_>>()?;
        Ok(Some((InputOrigin::Calibration, cases)))
    }
}

pub struct Computed {
    /// The cases, if the agent needs any.
    pub file: Option<TempPath>,
    /// Why they have no reference outputs, if they have none.
    pub lack: Option<Problem>,
}

/// The model that gives the reference outputs, under the names that the plan has for them.
struct Oracle {
    session: Reference,
    /// Each of the plan's outputs, with this model's name for it.
    outputs: Vec<(String, String)>,
}

impl Oracle {
    fn run(&mut self, inputs: &[Array]) -> Result<Vec<Array>, String> {
        let mut arrays = self.session.run(inputs)?;
        let mut take = |(name, own): &(String, String)| {
            let at = arrays.iter().position(|array| array.name == *own)?;
            Some(Array { name: name.clone(), ..arrays.swap_remove(at) })
        };
        Ok(self.outputs.iter().filter_map(&mut take).collect())
    }
}

/// Pairs the outputs by name, or else by their order. The inputs must be the same.
fn paired_outputs(model: &Model, reference: &Model) -> Result<Vec<(String, String)>> {
    let names = |tensors: &[Tensor]| Vec::from_iter(tensors.iter().map(|it| it.name.clone()));
    let own = names(&model.outputs);
    let mut theirs = names(&reference.outputs);
    if own.iter().all(|name| theirs.contains(name)) {
        theirs.clone_from(&own);
    }
    let is_fed = |wanted: &Tensor| {
        model.inputs.iter().any(|it| {
            (&it.name, &it.dtype, it.axes.len()) == (&wanted.name, &wanted.dtype, wanted.axes.len())
        })
    };
    let has_same_inputs =
        reference.inputs.len() == model.inputs.len() && reference.inputs.iter().all(is_fed);
    if has_same_inputs && own.len() == theirs.len() {
        return Ok(own.into_iter().zip(theirs).collect());
    }
    let describe =
        |it: &Model| format!("{} to {}", join(&it.inputs, ", "), join(&it.outputs, ", "));
    let both = [("the model", model), ("the reference", reference)];
    Err(Problem::input("the reference does not have the model's inputs and outputs").hint(listing(
        "Give the FP32 model that this one was made from.",
        both.map(|(which, it)| format!("{which}: {}", describe(it))),
    )))
}

pub(super) fn writer() -> Result<Writer<NamedTempFile>> {
    NamedTempFile::new().map(Writer::new).context("could not make a temporary file")
}

fn cannot_run(why: String) -> Problem {
    Problem::new(Code::Unsupported, format!("ONNX Runtime cannot run the model ({why})"))
        .hint("If it needs real inputs, give --inputs.")
}

pub async fn computing(ask: Ask) -> Result<Computed> {
    let computed = tokio::task::spawn_blocking(move || compute(&ask)).await;
    computed.context("computing the reference was interrupted")?
}

fn compute(ask: &Ask) -> Result<Computed> {
    let model = &ask.model.graph.model;
    let real_inputs = ask.real_inputs()?;
    let source = ask.reference.as_ref().map_or(&ask.model, |reference| &reference.model);
    let outputs = paired_outputs(model, &source.graph.model)?;
    let (_copy, path) = source.runnable(&ask.options.profiles)?;
    let session = match &ask.library {
        Some(library) => Reference::load(library, &path).map_err(cannot_run),
        None => Err(Problem::new(Code::Unsupported, "ONNX Runtime is not installed here").hint(
            "Run `trtfarm toolchain install onnxruntime`, or name its library in ORT_DYLIB_PATH.",
        )),
    };
    let oracle = session.map(|session| Oracle { session, outputs });

    let mut writer = writer()?;
    writer.index.selects = model.selects();
    writer.index.reference = ask.reference.as_ref().map(|reference| reference.digest);
    let lack = match (real_inputs, oracle) {
        (Some((origin, cases)), mut oracle) => {
            writer.index.origin = Some(origin);
            if let (InputOrigin::Calibration, Ok(oracle)) = (origin, &mut oracle) {
                writer.index.variant = working_variant(oracle, &model.inputs, &ask.options)?;
            }
            add_real(&mut writer, oracle, cases)?
        }
        (None, Ok(mut oracle)) => {
            writer.index.origin = Some(InputOrigin::Seeded);
            add_seeded(&mut writer, &mut oracle, &model.inputs, &ask.options)?
        }
        (None, Err(lack)) => return Ok(Computed { file: None, lack: Some(lack) }),
    };
    Ok(Computed { file: Some(writer.finish()?.into_temp_path()), lack })
}

/// Adds every case, and says why they have no outputs if they have none.
fn add_real(
    writer: &mut Writer<NamedTempFile>,
    mut oracle: Result<Oracle>,
    cases: Vec<CaseInputs>,
) -> Result<Option<Problem>> {
    for (profile, arrays) in cases {
        let mut outputs = Vec::new();
        if let Ok(running) = &mut oracle {
            match running.run(&arrays) {
                Ok(own) => outputs = own,
                Err(why) => oracle = Err(cannot_run(why)),
            }
        }
        if let Some(output) = outputs.iter().find(|output| output.has_nan()) {
            let name = &output.name;
            let message = format!("on those inputs, the model's own output `{name}` holds NaN");
            return Err(Problem::input(message).hint("Give inputs that the model can take."));
        }
        writer.add(profile, &arrays, &outputs)?;
    }
    Ok(oracle.err())
}

/// The first kind of seeded inputs that the model takes. The agent runs the corners on those.
fn working_variant(
    oracle: &mut Oracle,
    inputs: &[Tensor],
    options: &Options,
) -> Result<Option<usize>> {
    let corners = seeded::affordable(seeded::corners(inputs, options)?);
    for variant in 0..seeded::variants(inputs) {
        let outputs = oracle.run(&corners[0].arrays(inputs, variant)?);
        if outputs.is_ok_and(|outputs| !outputs.iter().any(Array::has_nan)) {
            return Ok(Some(variant));
        }
    }
    Ok(None)
}

/// Adds a case for each corner that the model gives numbers for, or says why there is none.
fn add_seeded(
    writer: &mut Writer<NamedTempFile>,
    oracle: &mut Oracle,
    inputs: &[Tensor],
    options: &Options,
) -> Result<Option<Problem>> {
    let corners = seeded::affordable(seeded::corners(inputs, options)?);
    let mut trouble = String::new();
    for variant in 0..seeded::variants(inputs) {
        for corner in &corners {
            let arrays = corner.arrays(inputs, variant)?;
            match oracle.run(&arrays) {
                Ok(outputs) if outputs.iter().any(Array::has_nan) => {
                    trouble = "it gives NaN on made-up inputs".into()
                }
                Ok(outputs) => writer.add(corner.profile, &arrays, &outputs)?,
                Err(why) => trouble = why,
            }
        }
        if !writer.index.cases.is_empty() {
            let has_every_corner = writer.index.cases.len() == corners.len();
            writer.index.variant = has_every_corner.then_some(variant);
            return Ok(None);
        }
    }
    Ok(Some(cannot_run(trouble)))
}
