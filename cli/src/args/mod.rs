//! The command line. Doc comments here are the `--help` text.

pub mod build;
mod fetch;
pub mod release;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use trtfarm_agent::toolchain::Requirement;
use trtfarm_core::id::JobId;
use trtfarm_core::name::Name;
use trtfarm_core::selector::Selector;
use trtfarm_core::token::TokenRole;
use trtfarm_core::{Problem, Result};

pub use self::build::{Build, Collect, Tuning, Verify};
pub use self::fetch::{Bundle, Fetch};
pub use self::release::Tagged;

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

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The farm's URL. Without one, commands work on the local store
    #[arg(long, global = true, env = "TRTFARM_URL", hide_env_values = true)]
    pub url: Option<String>,
    /// The token for the farm
    #[arg(long, global = true, env = "TRTFARM_TOKEN", hide_env_values = true)]
    pub token: Option<String>,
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
    Trtexec(crate::commands::trtexec::Arguments),
    /// Predict a model's GPU memory, with no GPU and no TensorRT
    Estimate(crate::commands::estimate::Arguments),
    /// Name the root cause in any build or load log
    Explain(crate::commands::explain::Arguments),
    /// Download a plan, check it, and put it in place
    Fetch(Fetch),
    /// Write trtfarm.toml for the models in a folder
    Init(Init),
    /// Print the JSON Schema of trtfarm.toml
    Schema,
    /// Promote, look back on, roll back and fill releases
    #[command(subcommand)]
    Tag(release::TagCommand),
    /// Compare two releases
    Diff(release::Diff),
    /// Take in a plan that was built elsewhere
    Import(release::Import),
    /// Write a release as one signed file, for a device with no network
    Bundle(Bundle),
    /// List the revision of a tag that each device last fetched
    Devices {
        #[arg(value_name = "NAME:TAG")]
        tagged: Tagged,
    },
    /// Print the farm's public key
    Key,
    /// Wait for jobs to end
    Wait(Wait),
    /// Print a job's log
    Logs {
        job: JobId,
        /// Keep printing until the job ends
        #[arg(long, short)]
        follow: bool,
    },
    /// Cancel a job, for every request that shares it
    Cancel { job: JobId },
    /// List jobs, newest first
    Jobs {
        #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..=500))]
        limit: u16,
        /// Only jobs older than this one
        #[arg(long, value_name = "JOB")]
        before: Option<JobId>,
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
    /// Describe a model or a plan, and say whether the plan loads on this host
    Inspect { file: String },
    /// Run a coordinator
    Serve(Serve),
    /// Join a farm, and build for this host's targets
    Agent(Agent),
    /// Create, list and revoke tokens
    #[command(subcommand)]
    Token(Token),
    /// Install and list TensorRT versions
    #[command(subcommand)]
    Toolchain(Toolchain),
}

#[derive(Args)]
pub struct Wait {
    #[arg(required = true, value_name = "JOB")]
    pub jobs: Vec<JobId>,
    #[command(flatten)]
    pub collect: Collect,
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

#[derive(Args)]
pub struct Serve {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7878", env = "TRTFARM_LISTEN")]
    pub listen: String,
    /// Allow an address beyond loopback, though tokens then cross the network in the clear
    #[arg(long)]
    pub allow_plain_http: bool,
    /// A folder, or an s3://, gs:// or az:// URL [default: TRTFARM_HOME/store]
    #[arg(long, value_name = "URL", env = "TRTFARM_STORE", hide_env_values = true)]
    pub store: Option<String>,
    /// NATS servers with JetStream, separated by commas [default: start a private one]
    #[arg(long, value_name = "URL", env = "TRTFARM_NATS", hide_env_values = true)]
    pub nats: Option<String>,
    /// The nats-server program to start [default: the one on PATH]
    #[arg(long, value_name = "PATH", env = "TRTFARM_NATS_SERVER")]
    pub nats_server: Option<PathBuf>,
    /// The key file that all coordinators share [default: TRTFARM_HOME/signing.key]
    #[arg(long, value_name = "PATH", env = "TRTFARM_SIGNING_KEY")]
    pub signing_key: Option<PathBuf>,
    /// Start with a key that the store does not list, because the old one is lost
    #[arg(long)]
    pub add_signing_key: bool,
    /// How long an agent may be silent before its job goes to another
    #[arg(long, value_name = "SECONDS", default_value = "20", value_parser = seconds)]
    pub lease: Duration,
}

#[derive(Args)]
pub struct Agent {
    /// The name to show in the farm [default: the host's name]
    #[arg(long)]
    pub name: Option<String>,
    /// How many ahead-of-time builds to run at once, beside those on GPUs
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub cpu_builds: u8,
    /// Fail a build that runs longer than this
    #[arg(long, value_name = "SECONDS", default_value = "21600", value_parser = seconds)]
    pub time_limit: Duration,
}

#[derive(Subcommand)]
pub enum Token {
    /// Create a token, and print only that
    Create {
        /// admin, submit, fetch or agent
        #[arg(long)]
        role: TokenRole,
        /// A note on who holds it
        #[arg(long)]
        label: Option<String>,
    },
    /// List the tokens that are valid
    List,
    /// Revoke a token
    Revoke {
        /// Its id in `token list`, or the token itself
        id: String,
    },
}

#[derive(Subcommand)]
pub enum Toolchain {
    /// Install a TensorRT version from PyPI into TRTFARM_HOME, for the Python that --python names
    /// or the one on PATH
    Install {
        /// tensorrt-rtx==VERSION or tensorrt==VERSION, which bring ONNX Runtime along, or onnxruntime
        package: Requirement,
    },
    /// List the TensorRT versions that builds can use
    List,
}

fn seconds(text: &str) -> Result<Duration> {
    const YEAR: f64 = 365.0 * 86_400.0;
    let number = text
        .trim()
        .trim_end_matches('s')
        .parse()
        .ok()
        .filter(|number| *number > 0.0 && *number <= YEAR);
    number.map(Duration::from_secs_f64).ok_or_else(|| {
        Problem::input(format!("`{text}` is not a number of seconds"))
            .hint("Give one above 0, such as 600.")
    })
}
