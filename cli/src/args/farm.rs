//! The flags of the commands that run and look after a farm.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};
use trtfarm_base::size;
use trtfarm_base::time::parse_span;
use trtfarm_coordinator::quotas::Quota;
use trtfarm_core::api::Expiry;
use trtfarm_core::name::{Reference, Tag};
use trtfarm_core::scope::{NamePattern, TagPattern};
use trtfarm_core::selector::Selector;
use trtfarm_core::token::TokenRole;
use trtfarm_core::{Problem, Result};

use super::time_limit;

#[derive(Args)]
pub struct Serve {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7878", env = "TRTFARM_LISTEN")]
    pub listen: String,
    /// Serve HTTPS with this certificate chain, in PEM. It is read again when it changes
    #[arg(long, value_name = "FILE", env = "TRTFARM_TLS_CERT", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", env = "TRTFARM_TLS_KEY", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Allow an address beyond loopback without TLS, though tokens then cross the network in the clear
    #[arg(long)]
    pub allow_plain_http: bool,
    /// A folder, or an s3://, gs:// or az:// URL [default: TRTFARM_HOME/store]
    #[arg(long, value_name = "URL", env = "TRTFARM_STORE", hide_env_values = true)]
    pub store: Option<String>,
    /// Let devices and agents download straight from the store's bucket, with signed URLs
    #[arg(long, env = "TRTFARM_DIRECT_DOWNLOADS", value_parser = clap::builder::BoolishValueParser::new())]
    pub direct_downloads: bool,
    /// The S3 server's URL as they reach it [default: the one that the coordinator uses]
    #[arg(long, value_name = "URL", env = "TRTFARM_BUCKET_URL", requires = "direct_downloads")]
    pub bucket_url: Option<String>,
    /// The most that a namespace may store, like team=500GiB. With no name, it holds for each other namespace
    #[arg(long, value_name = "[NAMESPACE=]SIZE", env = "TRTFARM_QUOTA", value_delimiter = ',')]
    pub quota: Vec<Quota>,
    /// NATS servers with JetStream, separated by commas [default: start a private one]
    #[arg(long, value_name = "URL", env = "TRTFARM_NATS", hide_env_values = true)]
    pub nats: Option<String>,
    /// Reach NATS only over TLS, and trust this authority
    #[arg(long, value_name = "FILE", env = "TRTFARM_NATS_CA", requires = "nats")]
    pub nats_ca: Option<PathBuf>,
    /// A certificate to present to NATS
    #[arg(long, value_name = "FILE", env = "TRTFARM_NATS_CERT", requires_all = ["nats", "nats_key"])]
    pub nats_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", env = "TRTFARM_NATS_KEY", requires = "nats_cert")]
    pub nats_key: Option<PathBuf>,
    /// A .creds file, for NATS in operator mode
    #[arg(long, value_name = "FILE", env = "TRTFARM_NATS_CREDS", requires = "nats")]
    pub nats_creds: Option<PathBuf>,
    /// The most that each of the farm's two streams may hold, when those are first made
    #[arg(long, value_name = "SIZE", env = "TRTFARM_NATS_MAX_BYTES", value_parser = size::parse)]
    pub nats_max_bytes: Option<u64>,
    /// How many servers hold the streams, when those are first made [default: 3 in a cluster, or else 1]
    #[arg(long, value_name = "N", env = "TRTFARM_NATS_REPLICAS", value_parser = clap::value_parser!(u8).range(1..=5))]
    pub nats_replicas: Option<u8>,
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
    #[arg(long, value_name = "SECONDS", default_value = "20", value_parser = time_limit)]
    pub lease: Duration,
    #[command(flatten)]
    pub logging: Logging,
}

#[derive(Args)]
pub struct Agent {
    /// The name to show in the farm [default: the host's name]
    #[arg(long, global = true)]
    pub name: Option<String>,
    /// How many ahead-of-time builds to run at once, beside those on GPUs
    #[arg(long, global = true, value_name = "N", default_value_t = 1)]
    pub cpu_builds: u8,
    /// Fail a build that runs longer than this
    #[arg(long, global = true, value_name = "SECONDS", default_value = "21600", value_parser = time_limit)]
    pub time_limit: Duration,
    /// Leave the farm and exit after this long with nothing to do [default with no value: 5m]
    #[arg(long, value_name = "SPAN", num_args = 0..=1, default_missing_value = "5m", value_parser = parse_span)]
    pub exit_when_idle: Option<Duration>,
    #[command(flatten)]
    pub logging: Logging,
    #[command(subcommand)]
    pub action: Option<AgentAction>,
}

#[derive(Subcommand)]
pub enum AgentAction {
    /// Set this host up to run the agent as a service, with the options given here, and start it
    Install(Install),
}

#[derive(Args)]
pub struct Install {
    /// On Linux, the user to run as, whose TensorRT installations it uses [default: who ran sudo]
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
    /// Only write the files, below this folder, as for an image
    #[arg(long, value_name = "FOLDER")]
    pub root: Option<PathBuf>,
    /// Start the service without first running `trtfarm doctor` as its user
    #[arg(long)]
    pub skip_doctor: bool,
}

#[derive(Args)]
pub struct Logging {
    /// With json, each line is one object, whose `job` is set where it is about one
    #[arg(
        long,
        value_enum,
        default_value_t,
        env = "TRTFARM_LOG_FORMAT",
        ignore_case = true,
        global = true
    )]
    pub log_format: LogFormat,
    /// Append the log to this file [default: stderr]
    #[arg(long, value_name = "FILE", global = true)]
    pub log_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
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
        /// Only these names, such as 'team/*'; repeatable
        #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
        names: Vec<NamePattern>,
        /// Only these tags, such as 'pr-*', to move or for a fetch token to read; repeatable
        #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
        tags: Vec<TagPattern>,
        /// For an agent, only these targets; repeatable
        #[arg(long, value_name = "SELECTOR", value_delimiter = ',', alias = "target")]
        targets: Vec<Selector>,
        /// How long it lasts, such as 90d [default: until it is revoked]
        #[arg(long, value_name = "SPAN", value_parser = parse_span)]
        expires: Option<Duration>,
        /// How many unfinished jobs it may have [default: 10000]
        #[arg(long, value_name = "N")]
        max_queued: Option<usize>,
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
pub enum Key {
    /// Replace a coordinator's signing key with a new one, which the old one endorses
    Rotate {
        /// [default: TRTFARM_HOME/signing.key]
        #[arg(long, value_name = "PATH", env = "TRTFARM_SIGNING_KEY")]
        signing_key: Option<PathBuf>,
    },
    /// Once every coordinator has the new key: sign everything with it, and retire the old ones
    Retire {
        /// Also retire this public key, whose private key was lost; may be repeated
        #[arg(long, value_name = "KEY")]
        lost: Vec<String>,
    },
}

#[derive(Args)]
pub struct Gc {
    /// How many of each tag's newest revisions to keep, however old
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = revisions)]
    pub keep: u64,
    /// How long to keep anything else after it was last built, asked for or released
    #[arg(long, value_name = "SPAN", default_value = "30d", value_parser = parse_span)]
    pub retention: Duration,
    /// First delete the tags that have been neither moved nor built for in that long, as in
    /// 'pr-*=14d'; repeatable
    #[arg(long, value_name = "PATTERN=SPAN")]
    pub expire_tags: Vec<Expiry>,
    /// Say what would go, and delete nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Subcommand)]
pub enum Pin {
    /// Keep plans from garbage collection
    Add {
        /// What to call this set, such as a version of the product
        label: Tag,
        /// NAME[:TAG] or sha256:DIGEST [default: all that trtfarm.lock lists]
        plans: Vec<Reference>,
    },
    /// List the pinned sets
    List,
    /// Let a set be collected again
    Remove { label: Tag },
}

fn revisions(text: &str) -> Result<u64> {
    text.trim().parse().ok().filter(|count| *count > 0).ok_or_else(|| {
        Problem::input(format!("--keep is `{text}`, and a tag keeps at least its newest revision"))
            .hint("Give 1 or more. `trtfarm tag delete` lets a whole tag go.")
    })
}
