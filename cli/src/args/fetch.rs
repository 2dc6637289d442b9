//! The flags of `fetch` and `bundle`.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use trtfarm_base::size;
use trtfarm_core::name::{DeviceName, ModelName};
use trtfarm_core::selector::Selector;
use trtfarm_workflow::deliver::layout::Layout;
use trtfarm_workflow::fetch::Asked;

#[derive(Args)]
pub struct Fetch {
    /// NAME[:TAG][@REVISION], 'NAMESPACE/*:TAG' for a whole release, or sha256:DIGEST of the plan
    #[arg(required_unless_present_any = ["locked", "bundle"])]
    pub plan: Option<Asked>,
    /// Must match exactly one plan; repeatable for Triton [default: this host's target]
    #[arg(long, short)]
    pub target: Vec<Selector>,
    /// The file to write; for a whole release, triton, deepstream and ort, the folder [default: in TRTFARM_HOME/plans]
    #[arg(long, short, value_name = "PATH")]
    pub out: Option<PathBuf>,
    /// What is to read the plan
    #[arg(long, value_parser = layout(), default_value_t, ignore_case = true)]
    pub layout: Layout,
    /// Your own part of config.pbtxt, or nvinfer keys, to merge in. Or a folder with MODEL.pbtxt or MODEL.nvinfer.txt for each model
    #[arg(long, value_name = "FILE")]
    pub settings: Option<PathBuf>,
    /// What the model is called in the folder [default: its own name, or `model` for a digest]
    #[arg(long)]
    pub name: Option<ModelName>,
    /// Fetch what trtfarm.lock pins: for NAME, or for every model, into a folder
    #[arg(long)]
    pub locked: bool,
    /// Fetch from this file, which `trtfarm bundle` wrote, and not from a farm
    #[arg(long, value_name = "FILE")]
    pub bundle: Option<PathBuf>,
    /// A shell command to run on new files. If it fails, the old ones come back
    #[arg(long, value_name = "CMD")]
    pub check: Option<String>,
    /// A shell command to run once new files are in place and checked
    #[arg(long, value_name = "CMD")]
    pub on_change: Option<String>,
    /// The most to download in a second, such as 500KiB. A bare number is MiB
    #[arg(long, value_name = "SIZE", value_parser = size::parse)]
    pub limit_rate: Option<u64>,
    /// How much of the chunk cache to keep afterwards
    #[arg(long, value_name = "SIZE", value_parser = size::parse, default_value = "1GiB", env = "TRTFARM_CACHE_SIZE")]
    pub cache_size: u64,
    /// Take an imported plan that no agent has run
    #[arg(long)]
    pub allow_imported: bool,
    /// Take the revision on offer even if this host has had a later one, as from a restored farm, and check every byte in place
    #[arg(long)]
    pub force: bool,
    /// What the farm calls this device [default: the host's name]
    #[arg(long, value_name = "NAME", env = "TRTFARM_DEVICE")]
    pub device: Option<DeviceName>,
    /// Print nothing unless something changed or failed
    #[arg(long, short)]
    pub quiet: bool,
}

#[derive(Args)]
pub struct Bundle {
    /// One model's tag, or that of several, as in 'speech/*:prod'. With --all, only the tag
    #[arg(value_name = "NAME[:TAG]", required_unless_present = "locked")]
    pub release: Option<String>,
    /// That tag of all the project's models, which a device then installs as one
    #[arg(long)]
    pub all: bool,
    /// People try it, since `fetch` has it.
    #[arg(long, hide = true)]
    pub locked: bool,
    /// Only these targets' plans; repeatable [default: all]
    #[arg(long, short)]
    pub target: Vec<Selector>,
    /// The file to write
    #[arg(long, short, value_name = "FILE")]
    pub out: PathBuf,
}

fn layout() -> impl TypedValueParser<Value = Layout> {
    let described = |layout: &Layout| {
        PossibleValue::new(layout.as_str()).help(match layout {
            Layout::Plan => "The plan as it is",
            Layout::Triton => "A model repository, with config.pbtxt",
            Layout::Deepstream => "The engine, and its keys for nvinfer",
            Layout::Ultralytics => "The engine behind its header of metadata",
            Layout::Ort => "An EPContext model for ONNX Runtime",
        })
    };
    PossibleValuesParser::new(Layout::ALL.iter().map(described))
        .try_map(|word| word.parse::<Layout>())
}
