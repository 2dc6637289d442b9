//! The bodies of the routes by which agents take jobs and deliver them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Digest;
use crate::benchmark::{Benchmark, BenchmarkOptions};
use crate::check::Check;
use crate::diagnosis::Diagnosis;
use crate::file::Blob;
use crate::fleet::{BuilderId, Slot};
use crate::id::{AgentId, JobId};
use crate::job::JobKind;
use crate::record::{Measurement, Product};
use crate::recovery::Try;
use crate::target::Target;

/// A coordinator's answer to an agent's greeting.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Welcome {
    /// How often to greet again, and to send a frame for each running attempt.
    pub heartbeat_ms: u64,
}

/// A free slot asking for work.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Claim {
    pub agent: AgentId,
    pub agent_name: String,
    pub slot: Slot,
}

/// One attempt at one job.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Assignment {
    pub job: JobId,
    /// Proves that the attempt was issued. Send it in the `Trtfarm-Ticket` header.
    pub ticket: String,
    pub attempt: usize,
    pub target: Target,
    pub builder: BuilderId,
    /// A `Spec`, left as JSON so that an agent can refuse by name what it does not know.
    pub spec: serde_json::Value,
    pub check: Option<Check>,
    /// What this attempt is to do. It is null from a coordinator that does not say.
    #[serde(default)]
    pub kind: Option<JobKind>,
    /// For every kind but `build`: the stored plan.
    pub existing: Option<Product>,
    /// For the kind `build`: why it is no refit, if one was asked for.
    #[serde(default)]
    pub not_refitted: Option<String>,
    /// For the kind `benchmark`.
    #[serde(default)]
    pub benchmark: Option<BenchmarkOptions>,
    /// Newest first.
    pub timing_caches: Vec<Blob>,
    pub time_limit_seconds: Option<u64>,
    pub heartbeat_ms: u64,
}

/// What a build did with the timing caches that it was given.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct TimingUpdate {
    /// The cache that it ended with, uploaded.
    pub new: Option<Blob>,
    /// Those that it merged into that one, or that TensorRT rejected.
    pub obsolete: Vec<Digest>,
}

/// What goes with a frame in its query, since a frame's own layout is frozen.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::IntoParams,
)]
#[into_params(parameter_in = Query)]
pub struct Gauges {
    /// The most bytes of GPU memory that the builder has held since the frame before.
    pub device_memory: Option<u64>,
}

/// The answer to a frame.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Directive {
    /// The job has ended, so the attempt should too.
    pub stop: bool,
}

/// How an attempt ended.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum Report {
    /// The product's files are uploaded. A device plan must come with a measurement.
    Built {
        product: Box<Product>,
        measurement: Option<Measurement>,
        #[serde(default)]
        timing: TimingUpdate,
        #[serde(default)]
        tries: Vec<Try>,
        /// Whether it takes the place of the assignment's existing plan, which the check's inputs
        /// showed to need more nodes in FP32.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        replaces: bool,
    },
    /// An existing plan passed the check.
    Verified { measurement: Measurement },
    /// An existing plan was timed.
    Timed { benchmark: Benchmark },
    /// The build failed, and would fail again.
    Failed {
        diagnosis: Diagnosis,
        #[serde(default)]
        tries: Vec<Try>,
        /// Whether this agent then failed on a trivial model too, so that another should try.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_suspect: bool,
    },
    /// This agent cannot finish, and another attempt may.
    Abandoned { why: String },
}
