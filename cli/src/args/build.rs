//! The flags of `build`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use trtfarm_base::size;
use trtfarm_core::Result;
use trtfarm_core::job::Priority;
use trtfarm_core::name::{Name, Tag};
use trtfarm_core::record::Level;
use trtfarm_core::selector::Selector;
use trtfarm_core::shape::{Extent, Named, Shape};
use trtfarm_host::toolchain::Requirement;

use trtfarm_workflow::settings::{
    BuildSettings, MaxBatch, PlanSettings, RecipeSettings, SearchSettings, VerifySettings, fraction,
};

use super::options::DeclaredOptions;
use super::release::Why;
use super::{pair, time_limit};

#[derive(Args)]
pub struct Build {
    /// An ONNX file, or a recipe's input: a path, hf://OWNER/REPO[@REVISION]/FILE, https://… or s3://…
    /// [default: every model of trtfarm.toml]
    pub model: Option<String>,
    /// Write the batch that a search finds into trtfarm.toml
    #[arg(long, conflicts_with = "no_wait")]
    pub save: bool,
    /// Fail, and release nothing, if trtfarm.lock would change
    #[arg(long, conflicts_with_all = ["model", "no_wait", "save"])]
    pub locked: bool,
    /// List what is stored and what would be built, and do neither
    #[arg(long, conflicts_with_all = ["no_wait", "save", "out", "junit"])]
    pub dry_run: bool,
    #[command(flatten)]
    pub placement: Placement,
    #[command(flatten)]
    pub collect: Collect,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Args)]
pub struct Trtexec {
    /// trtexec's own arguments, such as --onnx=m.onnx --fp16 --saveEngine=m.plan. The options below
    /// may stand anywhere among them
    #[arg(value_name = "ARGS")]
    pub words: Vec<String>,
    /// For --int8: an .npz file with many samples of each input
    #[arg(long, value_name = "FILE")]
    pub calibration_data: Option<PathBuf>,
    /// Nodes to keep in FP32 besides those found unsafe: names, patterns with *, or operators
    #[arg(long, value_name = "NODES", value_delimiter = ',')]
    pub keep_fp32: Vec<String>,
    #[command(flatten)]
    pub placement: Placement,
    #[command(flatten)]
    pub collect: Collect,
    #[command(flatten)]
    pub verify: Verify,
}

/// All that decides what is built for a target, and what it must pass.
#[derive(Args, Clone, Default)]
pub struct Settings {
    #[command(flatten)]
    pub plan: Plan,
    #[command(flatten)]
    pub search: Search,
    #[command(flatten)]
    pub verify: Verify,
    #[command(flatten)]
    pub recipe: Recipe,
}

/// Where a build goes, and under what name.
#[derive(Args)]
pub struct Placement {
    /// `local`, a target id, or GPU[:MEMORY][@TENSORRT], such as rtx-sm86 or t4@8.6, or a name
    /// from trtfarm.toml; repeatable
    #[arg(long, short)]
    pub target: Vec<Selector>,
    /// [NAMESPACE/]NAME to publish under [default: the file's stem]. With no MODEL, the one to build
    #[arg(long)]
    pub name: Option<Name>,
    /// The tag to move once every target has succeeded
    #[arg(long, default_value_t)]
    pub tag: Tag,
    /// Build and check the plans, and move no tag
    #[arg(long, conflicts_with_all = ["tag", "message", "label"])]
    pub no_tag: bool,
    #[command(flatten)]
    pub why: Why,
    /// Build on this twin with more memory, and only run the plan on the target
    #[arg(long, value_name = "TARGET")]
    pub build_on: Option<Selector>,
    /// Build again even if the plan is stored
    #[arg(long)]
    pub rebuild: bool,
    /// Build even what the estimate says cannot fit
    #[arg(long)]
    pub force: bool,
    /// low, normal or high
    #[arg(long, default_value_t)]
    pub priority: Priority,
    /// Fail a build that runs longer than this
    #[arg(long, value_name = "SECONDS", value_parser = time_limit)]
    pub time_limit: Option<Duration>,
    /// Submit, print the request's id and exit. The farm runs it to its end
    #[arg(long, conflicts_with_all = ["out", "timeout"])]
    pub no_wait: bool,
    /// For a local build, first install this if it is missing, such as tensorrt-rtx==1.7
    #[arg(long, value_name = "PACKAGE")]
    pub install: Vec<Requirement>,
}

/// What `build` and `wait` share.
#[derive(Args, Default)]
pub struct Collect {
    /// Write the plans into this folder
    #[arg(long, short, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Stop waiting after this long. A farm's work goes on
    #[arg(long, value_name = "SECONDS", value_parser = time_limit)]
    pub timeout: Option<Duration>,
    /// Write a JUnit XML report, with a test case for each model and target
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Write the one plan to this file instead. Only `trtexec` sets it.
    #[arg(skip)]
    pub file: Option<PathBuf>,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "The plan")]
pub struct Plan {
    /// An input's shape, such as images=1..8x3x640x640; repeatable
    #[arg(long, value_name = "INPUT=SHAPE")]
    pub shape: Vec<Named<Shape>>,
    /// A named axis in every input: batch=8, batch=1..16 or batch=1..8..16; repeatable
    #[arg(long, value_name = "AXIS=SIZE")]
    pub dim: Vec<Named<Extent>>,
    /// One of several optimisation profiles: shapes and axes, with spaces between them, on top of
    /// --shape and --dim; repeatable
    #[arg(long, value_name = "SETTINGS", value_parser = profile)]
    pub profile: Vec<std::vec::Vec<Named<Shape>>>,
    #[command(flatten)]
    pub options: DeclaredOptions,
    /// For int8: an .npz file with many samples of each input
    #[arg(long, value_name = "FILE")]
    pub calibration_data: Option<PathBuf>,
    /// For int8: the cache that an earlier calibration wrote
    #[arg(long, value_name = "FILE")]
    pub calibration_cache: Option<PathBuf>,
    /// For int8: let the layers that are not INT8 be FP16, and not only FP32
    #[arg(long)]
    pub fp16_fallback: bool,
    /// INT8 with FP16 if the model is quantised or calibrated, and otherwise FP16
    #[arg(long)]
    pub best: bool,
    /// A plugin library, which is delivered with the plan; repeatable
    #[arg(long, value_name = "FILE")]
    pub plugin: Vec<PathBuf>,
    /// Build for this DLA core of a Jetson
    #[arg(long, value_name = "CORE")]
    pub dla: Option<u8>,
    /// Let layers that the DLA lacks run on the GPU
    #[arg(long)]
    pub gpu_fallback: bool,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "The largest batch")]
pub struct Search {
    /// The largest batch that the plan takes. `auto` finds the largest that builds, fits the budget
    /// and, on a device, runs
    #[arg(long, value_name = "auto|N")]
    pub max_batch: Option<MaxBatch>,
    /// The budget for the plan's weights, activations and buffers [default: what the GPU has free,
    /// less the CUDA context]
    #[arg(long, value_name = "SIZE", value_parser = size::parse)]
    pub memory: Option<u64>,
    /// The named axis, or the recipe's parameter, that is the batch [default: each input's first axis]
    #[arg(long, value_name = "NAME")]
    pub batch_dim: Option<String>,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Verification")]
pub struct Verify {
    /// The least that will do: built, ran or matched [default: the most that can be had]
    #[arg(long, value_name = "LEVEL")]
    pub require: Option<Level>,
    #[command(flatten)]
    pub compare: Compare,
}

#[derive(Args, Clone, Default)]
pub struct Compare {
    /// An .npz file of samples to survey the model and compare outputs on [default: seeded ones]
    #[arg(long, value_name = "FILE")]
    pub inputs: Option<PathBuf>,
    /// The largest error allowed, relative to each output's size [default: by precision]
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    pub tolerance: Option<f64>,
    /// The FP32 model that a quantised one is compared with [default: the model itself]
    #[arg(long, value_name = "MODEL")]
    pub reference: Option<String>,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Recipes")]
pub struct Recipe {
    /// Build with a program that the agents' owners have listed
    #[arg(id = "recipe", long = "recipe", value_name = "NAME")]
    pub name: Option<String>,
    /// One of its parameters; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    pub param: Vec<(String, String)>,
    /// One of its further input files; repeatable
    #[arg(long, value_name = "NAME=FILE", value_parser = pair)]
    pub file: Vec<(String, String)>,
}

impl From<&Settings> for BuildSettings {
    fn from(Settings { plan, search, verify, recipe }: &Settings) -> Self {
        let Plan {
            shape,
            dim,
            profile,
            options,
            calibration_data,
            calibration_cache,
            fp16_fallback,
            plugin,
            dla,
            gpu_fallback,
            best,
        } = plan.clone();
        let Search { max_batch, memory, batch_dim } = search.clone();
        let Recipe { name, param, file } = recipe.clone();
        Self {
            plan: PlanSettings {
                options: options.0,
                shape,
                dim,
                profile,
                calibration_data,
                calibration_cache,
                seeded_calibration: false,
                fp16_fallback,
                plugin,
                dla,
                gpu_fallback,
                best,
                by_position: None,
            },
            search: SearchSettings { max_batch, memory, batch_dim },
            verify: verify.into(),
            recipe: RecipeSettings { name, param, file },
            build_on: None,
        }
    }
}

impl From<&Verify> for VerifySettings {
    fn from(Verify { require, compare }: &Verify) -> Self {
        Self { require: *require, ..compare.into() }
    }
}

impl From<&Compare> for VerifySettings {
    fn from(compare: &Compare) -> Self {
        let Compare { inputs, tolerance, reference } = compare.clone();
        Self { require: None, inputs, tolerance, reference }
    }
}

fn profile(text: &str) -> Result<Vec<Named<Shape>>> {
    text.split_whitespace().map(str::parse).collect()
}
