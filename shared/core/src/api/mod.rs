//! The bodies of the HTTP API. The CLI's `--json` prints the same types.

mod attempts;
mod builds;
mod devices;
mod files;
mod requests;
mod tags;
mod upkeep;
mod usage;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::attempts::*;
pub use self::builds::*;
pub use self::devices::*;
pub use self::files::{LOCATION_LIFETIME, LOCATIONS_PER_PAGE, Locations, OfferedFile};
pub use self::requests::*;
pub use self::tags::*;
pub use self::upkeep::*;
pub use self::usage::*;
use crate::file::Blob;
use crate::id::{AgentId, JobId};
use crate::name::{Name, Tag};
use crate::options::Options;
use crate::options::later::beside_options;
use crate::record::{Level, PlanMemory};
use crate::scope::{NamePattern, Scope};
use crate::signing::{PublicKey, Signed};
use crate::target::Target;
use crate::token::{TokenRecord, TokenRole};
use crate::{Digest, Problem, Timestamp};

/// The header in which an agent shows which attempt a call is for.
pub const TICKET_HEADER: &str = "trtfarm-ticket";
/// Calls that have the same text in this header are one call, sent again after a lost reply.
pub const IDEMPOTENCY_HEADER: &str = "idempotency-key";
/// The headers in which a client says where it runs. The first release's coordinators pass over
/// them, where they would refuse a field of the body.
pub const COMMIT_HEADER: &str = "trtfarm-commit";
pub const CI_RUN_HEADER: &str = "trtfarm-ci-run";
/// The header in which a client says which protocol it speaks. Without it, that is 1.
pub const PROTOCOL_HEADER: &str = "trtfarm-protocol";
/// Raised only when a client relies on what an older coordinator would get wrong without a word.
pub const PROTOCOL: u32 = 1;
/// The longest that a request is held open, under the 30 s at which proxies begin to give up.
pub const MAX_WAIT_SECONDS: u64 = 20;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ErrorBody {
    pub error: Problem,
}

/// The state of an upload.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Upload {
    /// Whether the file is stored and checked. If not, send what is missing and ask again.
    pub complete: bool,
    pub missing: Vec<Digest>,
}

/// The memory of one plan that the farm has built.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Measured {
    pub job: JobId,
    pub target: Target,
    #[serde(flatten, with = "beside_options")]
    #[schema(value_type = beside_options::RecordedOptions)]
    pub options: Options,
    pub memory: PlanMemory,
    /// The most that a process held on the GPU while it ran the plan.
    pub run_memory: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Measurements {
    /// Newest first.
    pub measurements: Vec<Measured>,
}

/// A plan's signed records.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SignedPlan {
    pub manifest: Signed,
    pub verifications: Vec<Signed>,
}

/// The plans that a tag or a digest names, with all that is needed to check them.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Release {
    /// The tag's newest revision. Null when plans were asked for by digest.
    pub revision: Option<Signed>,
    pub plans: Vec<SignedPlan>,
    pub keys: Vec<PublicKey>,
}

/// Asks for one tag of several models, as they all stood at one moment.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SnapshotQuery {
    /// A pattern takes the models that have the tag. A model that is named must have it.
    pub names: Vec<NamePattern>,
    pub tag: Tag,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Snapshot {
    /// Never empty.
    pub models: BTreeMap<Name, Release>,
}

/// One plan that a tag points at.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TaggedPlan {
    pub name: Name,
    pub tag: Tag,
    pub revision: u64,
    pub target: Target,
    pub plan: Blob,
    pub verification: Level,
    pub job: JobId,
    pub created: Timestamp,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Plans {
    pub plans: Vec<TaggedPlan>,
    /// Pass this as `after` for the next page. Null on the last.
    pub next: Option<Name>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TargetStatus {
    #[serde(flatten)]
    pub target: Target,
    pub agents_online: usize,
    pub last_seen: Option<Timestamp>,
    pub queued: usize,
    pub running: usize,
    /// The only names that can be built for it, if all of its agents' tokens are limited.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<NamePattern>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Targets {
    pub targets: Vec<TargetStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AgentStatus {
    pub id: AgentId,
    pub name: String,
    pub version: String,
    pub online: bool,
    pub last_seen: Timestamp,
    pub targets: Vec<Target>,
    /// The jobs that it is running.
    pub jobs: Vec<JobId>,
    /// Why it takes no jobs on some of its GPUs.
    #[serde(default)]
    pub out_of_service: Vec<String>,
    /// What may break or slow a build on its host.
    #[serde(default)]
    pub warnings: Vec<String>,
}

impl AgentStatus {
    /// For people: those that are online first, and then by name.
    pub fn sort(agents: &mut [Self]) {
        agents.sort_by(|a, b| (!a.online, &a.name).cmp(&(!b.online, &b.name)));
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Agents {
    pub agents: Vec<AgentStatus>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub role: TokenRole,
    pub label: Option<String>,
    #[serde(default)]
    pub scope: Scope,
    pub expires_in_seconds: Option<u64>,
    /// How many unfinished jobs it may have. By default, 10,000.
    pub max_queued: Option<usize>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct IssuedToken {
    /// Shown this once.
    pub token: String,
    pub id: String,
    pub role: TokenRole,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Tokens {
    pub tokens: Vec<TokenRecord>,
}
