//! What every build of an ONNX model has in common, whichever tool makes the TensorRT calls.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use trtfarm_base::text::{decode, join};
use trtfarm_core::diagnosis::{Cause, Diagnosis};
use trtfarm_core::fleet::{BuilderId, Feature};
use trtfarm_core::options::{Constraints, io};
use trtfarm_core::plan::{HEADER_BYTES, Header};
use trtfarm_core::precision::{Precision, check_flags};
use trtfarm_core::record::Product;
use trtfarm_core::shape::{self, Axis, Named, Profile, Tensor};
use trtfarm_core::spec::{Options, Role, Spec};
use trtfarm_core::survey::Survey;
use trtfarm_core::target::{Capabilities, Target};
use trtfarm_core::{Code, Context, Problem, Result};
use trtfarm_host::toolchain::{Interface, Toolchain};
use trtfarm_onnx::constants::Constants;
use trtfarm_onnx::estimate::Outline;
use trtfarm_onnx::{Model, landmarks};
use trtfarm_tensors::landmarks::Landmark;

use super::context::{JobContext, PLAN};
use super::error::JobError;
use super::interface::{Builder, Built, CpuChecked, Ran, SharedBuilder, Timetable, cannot_refit};
use super::lowering::{Lowered, Lowering};
use super::protocol::{Benchmarked, Run};
use super::role::ChildRole;
use super::typing::Typing;
use super::{calibration, python, trtexec};

/// The graph with an output for each landmark. It lies beside the one that it is made from.
const WITH_LANDMARKS: &str = "landmarks.onnx";

struct Onnx {
    toolchain: Toolchain,
    tool: SharedBuilder,
    /// An interpreter that has ONNX Runtime, with which a model's precision is lowered.
    converter: Option<PathBuf>,
    /// Whether the tool can set a layer's precision.
    sets_layers: bool,
}

pub fn for_toolchain(toolchain: &Toolchain, converter: Option<&Path>) -> SharedBuilder {
    let tool = match toolchain.interface {
        Interface::Python => python::builder(toolchain),
        Interface::Trtexec => trtexec::builder(toolchain),
    };
    let sets_layers = toolchain.interface == Interface::Python
        || toolchain.capabilities().trtexec().has_layer_precisions;
    Arc::new(Onnx {
        toolchain: toolchain.clone(),
        tool,
        converter: converter.map(Path::to_owned),
        sets_layers,
    })
}

#[async_trait]
impl Builder for Onnx {
    fn id(&self) -> BuilderId {
        self.tool.id()
    }

    fn stand_by(&self, job: &JobContext<'_>, roles: &[ChildRole]) {
        self.tool.stand_by(job, roles);
    }

    fn features(&self) -> BTreeSet<Feature> {
        let mut features = self.tool.features();
        if self.converter.is_some() {
            features.insert(Feature::Fp16Conversion);
        }
        features
    }

    async fn build(&self, job: &JobContext<'_>) -> Result<Built, JobError> {
        let graph = Outline::open(&job.folder.join(job.model), "the model");
        let graph = graph.ok().map(|graph| graph.digest());
        let Prepared { model, spec, hidden } = prepare(job)?;
        let job = JobContext { spec: &spec, ..*job };
        let Lowered { graph: converted, typing, survey, trace, library, on_cpu } =
            self.lower(&job, &model).await?;
        let mut job = JobContext { model: converted.unwrap_or(job.model), typing: &typing, ..job };
        let mut outputs = model.outputs.clone();
        let with_landmarks;
        if job.shows_landmarks {
            let landmarks = trace.as_ref().map_or(&[][..], |trace| &trace.landmarks);
            with_landmarks = add_landmarks(&job, landmarks)?;
            job.model = &with_landmarks;
            outputs.extend(landmarks.iter().enumerate().map(|(at, it)| landmarks::output(at, it)));
        }
        job.interface = io::Interface { inputs: &model.inputs, outputs: &outputs };
        let built = self.tool.build(&job).await;
        let mut built = built.map_err(|error| with_typing_hint(error, &typing))?;
        check_plan(&job.folder.join(PLAN), built.reported_size, job.target)?;

        if let Some(library) = library {
            built.settings.insert("fp16_converter".to_owned(), library.into());
        }
        let describe = |built: Vec<Tensor>, declared: &[Tensor]| {
            if built.is_empty() {
                as_tensorrt_has_them(declared, &spec.options, job.capabilities())
            } else {
                with_axis_names(built, declared, |name| !hidden.contains(name))
            }
        };
        built.inputs = describe(built.inputs, &model.inputs);
        built.outputs = describe(built.outputs, &outputs);
        built.memory.io = largest_buffers(&built, &spec.options.profiles);
        let precision = match model.precision() {
            Precision::Int8 => Some(Precision::Int8),
            own => spec.precision().or(Some(own)),
        };
        if spec.options.refit && !job.shows_landmarks {
            built.refittable = Some(constants_of(&job).await?.record());
        }
        Ok(Built { graph, precision, metadata: model.metadata, survey, trace, on_cpu, ..built })
    }

    async fn refit(&self, job: &JobContext<'_>, stored: &Product) -> Result<Built, JobError> {
        if self.toolchain.interface != Interface::Python {
            return Err(cannot_refit("a refit takes TensorRT's Python bindings"));
        }
        let Some(earlier) = &stored.refittable else {
            return Err(cannot_refit("the stored plan is not refittable"));
        };
        let Prepared { model, spec, .. } = prepare(job)?;
        let mut job = JobContext { spec: &spec, ..*job };
        // A weakly typed plan keeps the layers' precisions that it was built with.
        let mut survey = stored.survey.clone();
        if spec.is_converted_for(job.target) {
            let lowered = self.lower(&job, &model).await?;
            job.model = lowered.graph.unwrap_or(job.model);
            survey = lowered.survey;
        }
        let constants = constants_of(&job).await?;
        let changed = constants.changed_since(earlier).map_err(cannot_refit)?;
        let (size, peak) = python::refit(&self.toolchain, &job, &constants, changed).await?;
        check_plan(&job.folder.join(PLAN), Some(size), job.target)?;
        let Product {
            inputs, outputs, keeps_first_axis, memory, settings, graph, precision, ..
        } = stored.clone();
        Ok(Built {
            inputs,
            outputs,
            keeps_first_axis,
            memory,
            settings,
            graph,
            precision,
            metadata: model.metadata,
            peak,
            survey,
            refittable: Some(constants.record()),
            ..Built::default()
        })
    }

    async fn benchmark(
        &self,
        job: &JobContext<'_>,
        timetable: &Timetable,
    ) -> Result<Benchmarked, JobError> {
        self.tool.benchmark(job, timetable).await
    }

    async fn verify(&self, job: &JobContext<'_>, runs: &[Run]) -> Result<Ran, JobError> {
        self.tool.verify(job, runs).await
    }

    async fn check_on_cpu(&self, job: &JobContext<'_>) -> Result<CpuChecked, JobError> {
        let Prepared { model, spec, .. } = prepare(job)?;
        let lowered = self.lower(&JobContext { spec: &spec, ..*job }, &model).await?;
        let measurement = lowered.on_cpu.ok_or_else(|| {
            Problem::new(Code::Unsupported, "only a strongly typed plan is checked on the CPU")
        })?;
        Ok(CpuChecked { survey: lowered.survey, measurement })
    }
}

impl Onnx {
    async fn lower(&self, job: &JobContext<'_>, model: &Model) -> Result<Lowered, JobError> {
        let converter = self.converter.as_deref();
        let lowered =
            Lowering { job, model, converter, sets_layers: self.sets_layers }.run().await?;
        for line in lowered.survey.iter().flat_map(Survey::in_full) {
            job.journal().note(line);
        }
        Ok(lowered)
    }
}

/// Reads them on another thread, since a large model would hold up the heartbeat.
async fn constants_of(job: &JobContext<'_>) -> Result<Constants> {
    let path = job.folder.join(job.model);
    let reading = tokio::task::spawn_blocking(move || Constants::read(&path));
    reading.await.context("reading the model was interrupted")?
}

/// A model that has been checked, and whose file TensorRT can take.
struct Prepared {
    model: Model,
    /// The job's, with each input's and output's type and format under its own name.
    spec: Spec,
    /// The axis names that TensorRT is not shown.
    hidden: BTreeSet<String>,
}

fn prepare(job: &JobContext<'_>) -> Result<Prepared, JobError> {
    let model = check_model(job)?;
    let options = model.interface().resolve(&job.spec.options).map_err(|problem| {
        // The same request would be as wrong on any other agent.
        Problem { code: Code::InvalidModel, ..problem }
    })?;
    // A recipe's job has kept the options that make no difference to its exported model.
    let spec = Spec { options, ..job.spec.clone() }.in_force(job.target);
    let hidden = model.prepare(&job.folder.join(job.model), &spec.options.profiles)?;
    if !hidden.is_empty() {
        let names = join(&hidden, ", ");
        job.journal().note(format_args!(
            "axes named {names} need not be equal, so TensorRT is not shown those names"
        ));
    }
    let typing = Typing { own: model.precision(), ..Typing::FP32 };
    let flags = JobContext { typing: &typing, ..*job }.precision_flags();
    check_flags(&flags, &spec.options, job.target)?;
    if let Some(path) = job.paths(Role::CalibrationCache).pop() {
        let cache =
            std::fs::read(job.folder.join(path)).context("could not read the calibration cache")?;
        calibration::check_cache(&decode(&cache), model.quantised_inputs())?;
    }
    Ok(Prepared { model, spec, hidden })
}

/// TensorRT's own error does not say that a layer's precision was forced.
fn with_typing_hint(mut error: JobError, typing: &Typing) -> JobError {
    if let JobError::Failed(diagnosis) = &mut error
        && diagnosis.cause == Cause::NoImplementation
        && typing.constraints == Some(Constraints::Obey)
    {
        let hint = "It had to obey the layers' precisions. Try --precision-constraints prefer.";
        diagnosis.hints.insert(0, hint.to_owned());
    }
    error
}

/// Writes a copy of the job's graph that shows `landmarks`, and returns its path.
fn add_landmarks(job: &JobContext<'_>, landmarks: &[Landmark]) -> Result<String> {
    if landmarks.is_empty() {
        return Err(Problem::new(Code::Unsupported, "the model's FP32 values are not known"));
    }
    let path = Path::new(job.model).with_file_name(WITH_LANDMARKS);
    let appendix = landmarks::appendix(landmarks)?;
    let write = || {
        let mut copy = File::create(job.folder.join(&path))?;
        std::io::copy(&mut File::open(job.folder.join(job.model))?, &mut copy)?;
        copy.write_all(&appendix)
    };
    write().context("could not copy the model")?;
    Ok(path.to_string_lossy().into_owned())
}

/// The bytes of a plan's inputs and outputs in its largest profile, if every profile settles that.
fn largest_buffers(built: &Built, profiles: &[Profile]) -> Option<u64> {
    let tensors = [&built.inputs[..], &built.outputs].concat();
    if profiles.is_empty() {
        return shape::largest_bytes(&tensors, &Profile::new());
    }
    let mut largest = 0;
    for profile in profiles {
        largest = largest.max(shape::largest_bytes(&tensors, profile)?);
    }
    Some(largest)
}

/// Repeats the CLI's checks, since a request may come straight from the HTTP API.
fn check_model(job: &JobContext<'_>) -> Result<Model> {
    let path = job.folder.join(job.model);
    let options = &job.spec.options;
    let model = Model::open(&path, "the model")?;
    for location in model.external.keys() {
        let weights = path.with_file_name(location.as_str());
        if !weights.is_file() {
            return Err(Problem::new(
                Code::InvalidModel,
                format!("the weights file `{location}` was not submitted"),
            )
            .hint("Add it as a source with the role `weights`."));
        }
        model.check_external(location, &weights)?;
    }
    if options.profiles.is_empty() {
        shape::resolve(&model.inputs, &[], &[])?;
    }
    for profile in &options.profiles {
        let shapes: Vec<_> =
            profile.iter().map(|(name, shape)| Named(name.clone(), shape.clone())).collect();
        shape::resolve(&model.inputs, &shapes, &[])?;
    }
    job.spec.check_precision(model.precision(), job.target)?;
    Ok(model)
}

/// Checks that the builder really wrote a whole plan, and that it is from the target's TensorRT.
fn check_plan(path: &Path, reported: Option<u64>, target: &Target) -> Result<(), Diagnosis> {
    let size = path.metadata().map_or(0, |metadata| metadata.len());
    let mut start = [0; HEADER_BYTES];
    let read = File::open(path).and_then(|mut file| file.read_exact(&mut start));
    let what = match read.ok().and_then(|()| Header::parse(&start)) {
        _ if size == 0 => "an empty file".to_owned(),
        _ if reported.is_some_and(|reported| reported != size) => {
            format!("only {size} bytes of the plan")
        }
        None => "a file that is not a plan".to_owned(),
        Some(header) if !header.is_from(target.flavor, target.tensorrt) => {
            format!("a plan that is not from {} {}", target.flavor.title(), target.tensorrt)
        }
        Some(_) => return Ok(()),
    };
    Err(Diagnosis::new(Cause::Unknown, format!("the builder reported success and wrote {what}"))
        .hint("Check the agent's disk and its TensorRT installation."))
}

/// A model's own tensors, in the types that its plan has for them.
fn as_tensorrt_has_them(
    declared: &[Tensor],
    options: &Options,
    tensorrt: Capabilities,
) -> Vec<Tensor> {
    let in_plan = |tensor: &Tensor| {
        let dtype = options.io_precision.get(&tensor.name).map_or(&*tensor.dtype, |it| it.dtype());
        Tensor { dtype: tensorrt.dtype_in_plan(dtype).to_owned(), ..tensor.clone() }
    };
    declared.iter().map(in_plan).collect()
}

/// TensorRT's view of some tensors, with the model's names for their dynamic axes.
fn with_axis_names(
    mut built: Vec<Tensor>,
    declared: &[Tensor],
    is_sound: impl Fn(&str) -> bool,
) -> Vec<Tensor> {
    for tensor in &mut built {
        let same = declared
            .iter()
            .find(|other| other.name == tensor.name && other.axes.len() == tensor.axes.len());
        for (axis, declared) in
            tensor.axes.iter_mut().zip(same.into_iter().flat_map(|other| &other.axes))
        {
            if *axis == Axis::Unnamed && matches!(declared, Axis::Named(name) if is_sound(name)) {
                *axis = declared.clone();
            }
        }
    }
    built
}
