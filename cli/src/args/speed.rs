//! The flags of `bench` and `tune`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use trtfarm_base::size;
use trtfarm_core::job::Priority;
use trtfarm_core::limits::Limits;
use trtfarm_core::name::Name;
use trtfarm_core::precision::Precision;
use trtfarm_core::selector::Selector;
use trtfarm_core::shape::{Extent, Named, Shape};
use trtfarm_core::tune::Goal;
use trtfarm_workflow::build::TuneSettings;
use trtfarm_workflow::settings::{
    BuildSettings, MaxBatch, PlanSettings, SearchSettings, VerifySettings, fraction, latency,
};

use super::options::DeclaredOptions;
use super::time_limit;

#[derive(Args)]
pub struct Bench {
    /// The release whose plans are timed
    #[arg(value_name = "NAME[:TAG[@REVISION]]")]
    pub release: String,
    /// One of its targets; repeatable [default: all that an agent can run]
    #[arg(long, short)]
    pub target: Vec<Selector>,
    /// Time each layer too
    #[arg(long)]
    pub layers: bool,
    #[command(flatten)]
    pub waiting: Waiting,
}

#[derive(Args)]
pub struct Waiting {
    /// low, normal or high
    #[arg(long, default_value_t)]
    pub priority: Priority,
    /// Submit, print the request's id and exit. `trtfarm wait` shows the result
    #[arg(long, conflicts_with = "timeout")]
    pub no_wait: bool,
    /// Stop waiting after this long. A farm's work goes on
    #[arg(long, value_name = "SECONDS", value_parser = time_limit)]
    pub timeout: Option<Duration>,
}

#[derive(Args)]
pub struct Tune {
    /// An ONNX file, as for `build` [default: every model of trtfarm.toml]
    pub model: Option<String>,
    /// A target, as for `build`; repeatable
    #[arg(long, short)]
    pub target: Vec<Selector>,
    /// The model's name [default: the file's stem]. With no MODEL, the one to tune
    #[arg(long)]
    pub name: Option<Name>,
    /// The precisions to try [default: fp32,fp16, and int8 with calibration]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub precision: Vec<Precision>,
    /// The largest batches to try [default: 1,8,32,128, unless the shapes settle the batch]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = batch)]
    pub batch: Vec<u64>,
    /// What the best candidate has: the highest `throughput`, or the lowest `latency`
    #[arg(long, default_value_t)]
    pub goal: Goal,
    /// The largest error allowed, relative to each output's size [default: by precision]
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    pub max_error: Option<f64>,
    /// The longest that one run may take at the largest shapes, such as 5ms
    #[arg(long, value_name = "TIME", value_parser = latency)]
    pub max_latency: Option<f64>,
    /// The most that the plan's weights, activations and buffers may take
    #[arg(long, value_name = "SIZE", value_parser = size::parse)]
    pub memory: Option<u64>,
    /// Write each target's choice into trtfarm.toml
    #[arg(long, conflicts_with = "no_wait")]
    pub save: bool,
    #[command(flatten)]
    pub waiting: Waiting,
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Args)]
#[command(next_help_heading = "For every candidate, as in `build`")]
pub struct Shared {
    /// An input's shape, such as images=1x3x640x640; repeatable
    #[arg(long, value_name = "INPUT=SHAPE")]
    pub shape: Vec<Named<Shape>>,
    /// A named axis in every input, such as sequence=128; repeatable
    #[arg(long, value_name = "AXIS=SIZE")]
    pub dim: Vec<Named<Extent>>,
    /// The named axis that is the batch [default: each input's first axis]
    #[arg(long, value_name = "NAME")]
    pub batch_dim: Option<String>,
    #[command(flatten)]
    pub options: DeclaredOptions<false>,
    /// For int8: an .npz file with many samples of each input
    #[arg(long, value_name = "FILE")]
    pub calibration_data: Option<PathBuf>,
    /// For int8: the cache that an earlier calibration wrote
    #[arg(long, value_name = "FILE")]
    pub calibration_cache: Option<PathBuf>,
    /// An .npz file of samples to compare outputs on [default: seeded ones]
    #[arg(long, value_name = "FILE")]
    pub inputs: Option<PathBuf>,
    /// The FP32 model that a quantised one is compared with
    #[arg(long, value_name = "MODEL")]
    pub reference: Option<String>,
    /// A plugin library; repeatable
    #[arg(long, value_name = "FILE")]
    pub plugin: Vec<PathBuf>,
    /// Build on this twin with more memory, and only run the plans on the target
    #[arg(long, value_name = "TARGET")]
    pub build_on: Option<Selector>,
}

fn batch(text: &str) -> Result<u64, String> {
    match text.trim().parse::<i32>() {
        Ok(batch @ 1..) => Ok(batch as u64),
        _ => Err("a batch is a whole number from 1, as in --batch 1,8,32".into()),
    }
}

impl From<&Tune> for TuneSettings {
    fn from(args: &Tune) -> Self {
        Self {
            precisions: args.precision.clone(),
            batches: args.batch.clone(),
            limits: Limits {
                memory: args.memory,
                shared_memory: None,
                latency_ms: args.max_latency,
                error: args.max_error,
            },
            goal: args.goal,
        }
    }
}

impl From<&Shared> for BuildSettings {
    fn from(args: &Shared) -> Self {
        Self {
            plan: PlanSettings {
                options: args.options.0.clone(),
                shape: args.shape.clone(),
                dim: args.dim.clone(),
                calibration_data: args.calibration_data.clone(),
                calibration_cache: args.calibration_cache.clone(),
                plugin: args.plugin.clone(),
                ..PlanSettings::default()
            },
            search: SearchSettings {
                // Each candidate has a batch of its own in the place of this.
                max_batch: args.batch_dim.as_ref().map(|_| MaxBatch::Auto),
                batch_dim: args.batch_dim.clone(),
                memory: None,
            },
            verify: VerifySettings {
                inputs: args.inputs.clone(),
                reference: args.reference.clone(),
                ..VerifySettings::default()
            },
            build_on: args.build_on.clone(),
            ..Self::default()
        }
    }
}
