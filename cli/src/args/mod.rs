//! The command line. Doc comments here are the `--help` text.

mod analysis;
pub mod build;
mod convert;
mod farm;
mod fetch;
mod options;
pub mod release;
mod speed;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use trtfarm_base::time::parse_span;
use trtfarm_core::id::{JobId, RequestId};
use trtfarm_core::job::Status;
use trtfarm_core::name::Name;
use trtfarm_core::scope::NamePattern;
use trtfarm_core::selector::Selector;
use trtfarm_core::{Problem, Result};
use trtfarm_host::toolchain::Requirement;

pub use self::analysis::{Estimate, Explain};
pub use self::build::{Build, Collect, Trtexec};
pub use self::convert::Convert;
pub use self::farm::{Agent, AgentAction, Gc, Install, Key, LogFormat, Logging, Pin, Serve, Token};
pub use self::fetch::{Bundle, Fetch};
pub use self::speed::{Bench, Tune, Waiting};

/// A build farm for TensorRT plans
#[derive(Parser)]
#[command(name = "trtfarm", version, max_term_width = 100)]
#[command(after_help = "Local state is kept in TRTFARM_HOME (default: ~/.trtfarm).")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The farm's URL. Without one, commands work on the local store
    #[arg(long, global = true, env = "TRTFARM_URL", hide_env_values = true)]
    pub url: Option<String>,
    /// The token for the farm
    #[arg(long, global = true, env = "TRTFARM_TOKEN", hide_env_values = true)]
    pub token: Option<String>,
    /// A file that holds the token, which then shows in no list of processes
    #[arg(long, global = true, value_name = "FILE", env = "TRTFARM_TOKEN_FILE")]
    pub token_file: Option<OsString>,
    /// The authority that issued the farm's certificate, in PEM [default: the system's]
    #[arg(long, global = true, value_name = "FILE", env = "TRTFARM_CA_CERT")]
    pub ca_cert: Option<OsString>,
    /// The farm's public key, as `trtfarm key` prints it; repeatable [default: the one pinned on first use]
    #[arg(long, global = true, env = "TRTFARM_KEY", value_delimiter = ',', hide_env_values = true)]
    pub key: Vec<String>,
    /// An interpreter that has TensorRT; repeatable. If any is given, no others are used
    /// [env: TRTFARM_PYTHON, a list like PATH]
    #[arg(long, global = true, value_name = "PATH")]
    pub python: Vec<PathBuf>,
    /// A trtexec program, for a TensorRT that has no Python bindings; repeatable
    /// [env: TRTFARM_TRTEXEC, a list like PATH]
    #[arg(long, global = true, value_name = "PATH")]
    pub trtexec: Vec<PathBuf>,
    /// What this host's owner allows its builds: recipes, plugins, limits [default: TRTFARM_HOME/agent.toml]
    #[arg(long, global = true, value_name = "PATH", env = "TRTFARM_CONFIG")]
    pub config: Option<PathBuf>,
    /// The project file [default: the nearest trtfarm.toml, in or above this folder]
    #[arg(long, global = true, value_name = "PATH", env = "TRTFARM_PROJECT")]
    pub project: Option<PathBuf>,
    /// Print the result, or the error, as one JSON document
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Build a model for some targets, or find it built
    Build(Box<Build>),
    /// Run an existing trtexec build command line on the farm
    Trtexec(Trtexec),
    /// Find each target's fastest plan that is within limits on error, latency and memory
    Tune(Box<Tune>),
    /// Time a release's plans on their devices
    Bench(Bench),
    /// Write the FP16 or INT8 graph that a strongly typed build would get, with no GPU
    Convert(Convert),
    /// Predict a model's GPU memory, with no GPU and no TensorRT
    Estimate(Estimate),
    /// Name the root cause in any build or load log
    Explain(Explain),
    /// Download a plan, check it, and put it in place
    Fetch(Fetch),
    /// Write trtfarm.toml for the models in a folder
    Init(Init),
    /// Print the JSON Schema of trtfarm.toml
    Schema,
    /// List, promote, roll back, fill and delete releases
    #[command(subcommand)]
    Tag(release::TagCommand),
    /// Delete a model, or bring it back
    #[command(subcommand)]
    Model(release::ModelCommand),
    /// Compare two releases
    Diff(release::Diff),
    /// Take in a plan that was built elsewhere
    Import(release::Import),
    /// Write a release as one signed file, for a device with no network
    Bundle(Bundle),
    /// List the revision of a tag that each device last fetched
    Devices {
        /// One model's tag, or that of several, as in 'speech/*:prod' [default: every tag]
        #[arg(value_name = "NAME:TAG")]
        tagged: Option<String>,
    },
    /// Print the farm's public key, or replace it
    Key {
        #[command(subcommand)]
        action: Option<Key>,
    },
    /// Delete what no tag, pin or running job refers to
    Gc(Gc),
    /// Show what uses the store
    Du {
        /// What each row is for
        #[arg(long, value_enum, default_value_t)]
        by: Grouping,
    },
    /// Check every stored byte
    Fsck {
        /// Put what is damaged out of use, so that building again replaces it
        #[arg(long)]
        repair: bool,
    },
    /// Keep plans from garbage collection
    #[command(subcommand)]
    Pin(Pin),
    /// Wait for jobs to end
    Wait(Wait),
    /// Print a job's log
    Logs {
        job: JobId,
        /// Keep printing until the job ends
        #[arg(long, short)]
        follow: bool,
    },
    /// Cancel a request, or a job for every request that shares it
    Cancel {
        /// The id of a request or of a job
        id: JobId,
    },
    /// Make a failed or cancelled request again, under the same budgets, and print its jobs
    Retry {
        /// The id of the request, or of one of its jobs
        id: JobId,
    },
    /// Show what a request asked, who made it, and its builds, trials and verdict
    Request {
        /// The request's id, as `build --no-wait` prints it
        id: RequestId,
    },
    /// List jobs, newest first
    Jobs(Jobs),
    /// Write a job's sources into a folder, with the command that repeats it on this host
    Reproduce {
        job: JobId,
        /// The folder to write, which must be new or empty
        #[arg(long, short, value_name = "DIR")]
        out: PathBuf,
    },
    /// List the plans that tags point at
    Plans {
        /// Only this model's
        name: Option<Name>,
    },
    /// List the targets that can be built for
    Targets {
        #[command(subcommand)]
        action: Option<Targets>,
    },
    /// List the farm's agents
    Agents,
    /// Show this host's GPUs, TensorRT versions and targets
    Probe,
    /// Build, run and compare a few tiny models on this host, and say what fails and why
    Doctor(Doctor),
    /// Describe a model, a plan or a bundle, and say whether a plan loads on this host
    Inspect { file: String },
    /// Run a coordinator
    Serve(Box<Serve>),
    /// Join a farm, and build for this host's targets
    Agent(Agent),
    /// Create, list and revoke tokens
    #[command(subcommand)]
    Token(Token),
    /// Install and list TensorRT versions
    #[command(subcommand)]
    Toolchain(Toolchain),
    /// Print a script that completes commands and flags in a shell
    Completions { shell: clap_complete::Shell },
    /// Print a page of the reference
    #[command(hide = true)]
    Reference { page: Page },
}

/// A page of `docs/reference`.
#[derive(Clone, Copy, ValueEnum)]
pub enum Page {
    Cli,
    Api,
    Config,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Grouping {
    Namespace,
    #[default]
    Model,
    Tag,
}

#[derive(Args)]
pub struct Jobs {
    /// queued, running, succeeded, failed or cancelled
    #[arg(long)]
    pub status: Option<Status>,
    /// A model's name, in which `*` stands for any text
    #[arg(long)]
    pub name: Option<NamePattern>,
    /// A target id, GPU[:MEMORY][@TENSORRT], or a name from trtfarm.toml
    #[arg(long, short)]
    pub target: Option<Selector>,
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..=500))]
    pub limit: u16,
    /// Only jobs older than this one
    #[arg(long, value_name = "JOB")]
    pub before: Option<JobId>,
}

#[derive(Args)]
pub struct Wait {
    /// The id of a request or of a job
    #[arg(required = true, value_name = "ID")]
    pub ids: Vec<JobId>,
    #[command(flatten)]
    pub collect: Collect,
}

#[derive(Args)]
pub struct Doctor {
    /// Also write the results and the logs of failures to this file, as JSON with no secrets in it
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
}

#[derive(Args)]
pub struct Init {
    /// The folder to look for ONNX models in, and to write trtfarm.toml into
    #[arg(default_value = ".")]
    pub folder: PathBuf,
    /// Repeatable [default: the farm's GPUs, or this host's, or else rtx-sm86]
    #[arg(long, short)]
    pub target: Vec<Selector>,
    /// Replace the file if it exists
    #[arg(long)]
    pub force: bool,
}

#[derive(Subcommand)]
pub enum Targets {
    /// Take a scrapped device's target out of the farm, until an agent offers it again
    Retire {
        /// Its id, or a selector that matches it alone
        #[arg(value_name = "ID")]
        target: Selector,
    },
}

#[derive(Subcommand)]
pub enum Toolchain {
    /// Install a TensorRT version from PyPI into TRTFARM_HOME, for the Python that --python names
    /// or the one on PATH
    Install {
        /// tensorrt-rtx==VERSION or tensorrt==VERSION, which bring ONNX Runtime along, or onnxruntime.
        /// The driver decides the CUDA, unless the name does, as in tensorrt-cu12
        package: Requirement,
    },
    /// List the TensorRT versions that builds can use
    List,
}

/// A time limit: seconds, or a span such as `10m`.
fn time_limit(text: &str) -> Result<Duration> {
    const YEAR: Duration = Duration::from_secs(365 * 86_400);
    let span = parse_span(text)?;
    if span.is_zero() || span > YEAR {
        return Err(Problem::input(format!("`{text}` is not above zero and within a year"))
            .hint("Give seconds, such as 600, or a span, such as 10m."));
    }
    Ok(span)
}

fn pair(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').ok_or_else(|| {
        Problem::input(format!("`{text}` has no value")).hint("Write NAME=VALUE.")
    })?;
    Ok((name.trim().to_owned(), value.to_owned()))
}
