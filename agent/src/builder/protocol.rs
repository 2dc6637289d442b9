//! The requests that the agent makes of its Python scripts, and the events with which they answer.
//!
//! `python/farm_builder/protocol.py` has the other side. Both sides are tested against
//! `python/protocol.golden.json`. Paths are relative to the job's folder, and sizes are in bytes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use trtfarm_convert::protocol as converter;
use trtfarm_core::diagnosis::Cause;
use trtfarm_core::file::RelativePath;
use trtfarm_core::options::{
    Compat, DataType, PreviewFeature, ProfilingVerbosity, TacticSource, TensorFormat,
};
use trtfarm_core::shape::{Extent, Profile, Tensor};
use trtfarm_core::version::{ComputeCapability, Flavor, TensorRtVersion};
use trtfarm_core::{Context, Result};
use trtfarm_host::python_sources;
use trtfarm_host::script::{Request, Source};
use trtfarm_tensors::{Array, Dtype};

use super::role::ChildRole;
use super::typing::LayerTypes;

const BUILDER_SCRIPT: &[Source] = python_sources![
    "builder.py",
    "farm_builder/__init__.py",
    "farm_builder/batch_axis.py",
    "farm_builder/benchmark.py",
    "farm_builder/binding.py",
    "farm_builder/build.py",
    "farm_builder/calibration.py",
    "farm_builder/cuda.py",
    "farm_builder/protocol.py",
    "farm_builder/refit.py",
    "farm_builder/run.py",
    "farm_builder/settings.py",
    "farm_builder/tensors.py",
    "farm_builder/types.py",
];

/// A request whose script ends with one kind of event when it succeeds.
pub trait Call: Request<Event = Event> {
    type Reply;
    const ROLE: ChildRole;

    fn reply(last: Event) -> Option<Self::Reply>;
}

/// The TensorRT that the script must find, and the plugin libraries to load into it.
#[derive(Clone, Debug, Serialize)]
pub struct Session {
    pub flavor: Flavor,
    pub version: TensorRtVersion,
    pub plugins: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct BuildRequest {
    #[serde(flatten)]
    pub session: Session,
    pub model: String,
    /// Where to write the plan.
    pub plan: &'static str,
    /// Set for an ahead-of-time build.
    pub compute_capability: Option<ComputeCapability>,
    pub profiles: Vec<ProfileRanges>,
    /// The range of each shape tensor's values, in every profile.
    pub values: ProfileRanges,
    /// Whether the network must be made so. TensorRT 11's and TensorRT-RTX's always are.
    pub strongly_typed: bool,
    pub io_types: BTreeMap<String, DataType>,
    pub io_formats: BTreeMap<String, TensorFormat>,
    pub layers: Vec<LayerTypes>,
    /// See [`Typing::boundaries`](super::typing::Typing::boundaries).
    pub boundaries: Vec<String>,
    pub flags: Vec<BuilderFlag>,
    pub cleared_flags: Vec<BuilderFlag>,
    pub workspace: Option<u64>,
    /// The workspace for a TensorRT that needs one set, if `workspace` is null.
    pub open_workspace: u64,
    /// The limit on the memory with which tactics are timed.
    pub tactic_memory: Option<u64>,
    pub tactic_sources: BTreeMap<TacticSource, bool>,
    pub optimization_level: Option<u8>,
    pub aux_streams: Option<u8>,
    pub preview: BTreeMap<PreviewFeature, bool>,
    pub profiling_verbosity: Option<ProfilingVerbosity>,
    pub compat: Option<Compat>,
    pub dla_core: Option<u8>,
    pub calibration_cache: Option<String>,
    /// Batches of inputs, all of one shape. That need not be the shape that a profile is tuned for.
    pub calibration_data: Option<String>,
    /// Caches to start from.
    pub timing_caches: Vec<String>,
    /// Where to write the cache that the build ends with.
    pub timing_cache: &'static str,
}

/// A member of TensorRT's `BuilderFlag`, under the name that it has there.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum BuilderFlag {
    Fp16,
    Bf16,
    Int8,
    Fp8,
    Int4,
    Tf32,
    ObeyPrecisionConstraints,
    PreferPrecisionConstraints,
    /// What TensorRT 8.0 has in place of those two.
    StrictTypes,
    DirectIo,
    SparseWeights,
    WeightStreaming,
    Refit,
    GpuFallback,
    VersionCompatible,
}

#[derive(Debug, Serialize)]
pub struct VerifyRequest<'a> {
    #[serde(flatten)]
    pub session: Session,
    pub plan: &'static str,
    /// Whether the plan may hold code for the CPU, as a version-compatible one does.
    pub allows_host_code: bool,
    pub dla_core: Option<u8>,
    pub runs: &'a [Run],
    /// Without runs, as for an imported plan, the script makes its own inputs in these shapes.
    pub shapes: ProfileRanges,
    /// The inputs that are shape tensors, with their ranges.
    pub values: ProfileRanges,
    /// For a tensor whose format has padding, the multiple to which each of its last axes is padded.
    pub multiples: BTreeMap<String, Vec<u64>>,
}

#[derive(Debug, Serialize)]
pub struct BenchmarkRequest<'a> {
    #[serde(flatten)]
    pub plan: VerifyRequest<'a>,
    /// Without runs, the script makes one for each of these: `min`, `opt` or `max`.
    pub corners: Vec<&'static str>,
    /// The position of the run whose layers are timed.
    pub profiled_run: Option<usize>,
}

#[derive(Debug, Serialize)]
pub struct RefitRequest {
    #[serde(flatten)]
    pub session: Session,
    pub allows_host_code: bool,
    pub stored_plan: &'static str,
    pub model: String,
    /// Where to write the refitted plan.
    pub plan: &'static str,
    /// All of the model's that are plain floats, for a TensorRT that cannot read them from it.
    pub weights: Vec<Weight>,
    /// The refit fails unless it replaces each of these.
    pub changed: Vec<String>,
    /// Those among them that belong to a batch normalisation.
    pub normalising: Vec<String>,
}

/// A weight's raw, little-endian bytes within a file.
#[derive(Debug, Serialize)]
pub struct Weight {
    pub name: String,
    pub dtype: String,
    pub path: String,
    pub offset: u64,
    pub length: u64,
}

/// The converter's request, answered with the events of any other child.
#[derive(Debug, Serialize)]
pub struct ConvertCall(pub converter::ConvertRequest);

/// The shapes that one input may take, and the one that the plan is tuned for.
#[derive(Debug, Serialize)]
pub struct ShapeRange {
    min: Vec<u64>,
    opt: Vec<u64>,
    max: Vec<u64>,
}

/// An optimisation profile as TensorRT takes it.
pub type ProfileRanges = BTreeMap<String, ShapeRange>;

pub fn ranges(profile: &Profile) -> ProfileRanges {
    let range = |axes: &[Extent]| ShapeRange {
        min: axes.iter().map(|axis| axis.min).collect(),
        opt: axes.iter().map(|axis| axis.opt).collect(),
        max: axes.iter().map(|axis| axis.max).collect(),
    };
    profile.iter().map(|(name, shape)| (name.clone(), range(&shape.0))).collect()
}

/// A tensor's raw, little-endian bytes in a file, in the format that the plan has for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TensorFile {
    pub name: String,
    pub dtype: String,
    pub shape: Vec<u64>,
    pub path: String,
}

const READING: &str = "could not read a plan's tensor";

impl TensorFile {
    /// `folder` is the job's. The file must be in row-major order.
    pub fn read(&self, folder: &Path) -> Result<Array> {
        let bytes = std::fs::read(self.place(folder)?).context(READING)?;
        Array::new(&self.name, Dtype::parse(&self.dtype)?, self.shape.clone(), bytes)
    }

    /// Reads it in pieces, since an output at the largest shapes may not fit beside the agent.
    pub fn has_nan(&self, folder: &Path) -> Result<bool> {
        let file = std::fs::File::open(self.place(folder)?).context(READING)?;
        trtfarm_tensors::has_nan(&self.name, Dtype::parse(&self.dtype)?, &self.shape, file)
    }

    fn place(&self, folder: &Path) -> Result<PathBuf> {
        Ok(folder.join(self.path.parse::<RelativePath>()?.as_str()))
    }
}

/// One run of a plan. The inputs are all there, in the plan's own types.
#[derive(Debug, Serialize)]
pub struct Run {
    pub profile: usize,
    pub inputs: Vec<TensorFile>,
    /// An existing folder for its outputs.
    pub folder: String,
}

impl Run {
    pub fn shapes(&self) -> BTreeMap<String, Vec<u64>> {
        self.inputs.iter().map(|input| (input.name.clone(), input.shape.clone())).collect()
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case", deny_unknown_fields)]
pub enum Event {
    Phase {
        name: String,
    },
    /// One of TensorRT's error messages. A good build may have some.
    Error {
        text: String,
    },
    Failed(FailedEvent),
    Converted(converter::Converted),
    Built(BuiltEvent),
    Ran(RanEvent),
    Refitted {
        /// The plan's.
        size: u64,
    },
    Benchmarked(Benchmarked),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FailedEvent {
    pub cause: Cause,
    pub summary: String,
    /// Empty if there is none.
    pub hint: String,
    /// Empty if there is none.
    pub node: String,
    /// Whether it stands only if the log shows nothing better.
    pub is_tentative: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BuiltEvent {
    /// The plan's size.
    pub size: Option<u64>,
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
    /// Whether each output's first axis is the inputs', if TensorRT could tell.
    pub keeps_first_axis: Option<bool>,
    /// The settings that were in force.
    pub settings: BTreeMap<String, serde_json::Value>,
    /// How many of the request's timing caches, from the first, were merged or found unusable.
    pub timing_caches_used: usize,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RanEvent {
    /// Each run's outputs.
    pub outputs: Vec<Vec<TensorFile>>,
    /// The input and output buffers of the largest run.
    pub io: Option<u64>,
    /// The median time of the largest run.
    pub latency_ms: Option<f64>,
    pub activations: Option<u64>,
    pub weights: Option<u64>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Benchmarked {
    /// One for each of the request's runs, or else of its corners.
    pub runs: Vec<Timed>,
    pub layers: Vec<TimedLayer>,
    /// The file with the JSON of TensorRT's engine inspector.
    pub layer_information: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Timed {
    pub shapes: BTreeMap<String, Vec<u64>>,
    pub median_ms: f64,
    pub p99_ms: Option<f64>,
    pub runs_per_second: f64,
    pub copy_in_ms: Option<f64>,
    pub copy_out_ms: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TimedLayer {
    pub name: String,
    pub median_ms: f64,
    pub spread_ms: Option<f64>,
}

impl Request for BenchmarkRequest<'_> {
    type Event = Event;
    const COMMAND: &'static str = "benchmark";
    const SOURCES: &'static [Source] = BUILDER_SCRIPT;
}

impl Call for BenchmarkRequest<'_> {
    type Reply = Benchmarked;
    const ROLE: ChildRole = ChildRole::Verifier;

    fn reply(last: Event) -> Option<Benchmarked> {
        if let Event::Benchmarked(timed) = last { Some(timed) } else { None }
    }
}

impl Request for RefitRequest {
    type Event = Event;
    const COMMAND: &'static str = "refit";
    const SOURCES: &'static [Source] = BUILDER_SCRIPT;
}

impl Call for RefitRequest {
    type Reply = u64;
    const ROLE: ChildRole = ChildRole::Refitter;

    fn reply(last: Event) -> Option<u64> {
        if let Event::Refitted { size } = last { Some(size) } else { None }
    }
}

impl Request for BuildRequest {
    type Event = Event;
    const COMMAND: &'static str = "build";
    const SOURCES: &'static [Source] = BUILDER_SCRIPT;
}

impl Call for BuildRequest {
    type Reply = BuiltEvent;
    const ROLE: ChildRole = ChildRole::Builder;

    fn reply(last: Event) -> Option<BuiltEvent> {
        if let Event::Built(built) = last { Some(built) } else { None }
    }
}

impl Request for VerifyRequest<'_> {
    type Event = Event;
    const COMMAND: &'static str = "verify";
    const SOURCES: &'static [Source] = BUILDER_SCRIPT;
}

impl Call for VerifyRequest<'_> {
    type Reply = RanEvent;
    const ROLE: ChildRole = ChildRole::Verifier;

    fn reply(last: Event) -> Option<RanEvent> {
        if let Event::Ran(ran) = last { Some(ran) } else { None }
    }
}

impl Request for ConvertCall {
    type Event = Event;
    const COMMAND: &'static str = converter::COMMAND;
    const SOURCES: &'static [Source] = converter::SCRIPT;
}

impl Call for ConvertCall {
    type Reply = converter::Converted;
    const ROLE: ChildRole = ChildRole::Converter;

    fn reply(last: Event) -> Option<converter::Converted> {
        if let Event::Converted(converted) = last { Some(converted) } else { None }
    }
}
