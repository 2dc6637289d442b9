//! The records of a job: what it is to do, and how it ended.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Format;
use crate::benchmark::{self, Benchmark, BenchmarkOptions};
use crate::check::{Check, run_key};
use crate::diagnosis::Diagnosis;
use crate::file::Blob;
use crate::fleet::{BuilderId, Feature};
use crate::id::{JobId, RequestId, Serial};
use crate::job::{Attempt, Job, JobKind, Priority, Status};
use crate::name::Name;
use crate::options::{is_unset, later};
use crate::spec::{Role, Spec};
use crate::target::Target;
use crate::{Digest, Timestamp};

/// Sees to it that one generation of one key exists and passes a check, and equal requests share
/// it. Or it times a stored plan, for one request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobRecord {
    pub format: Format,
    pub id: JobId,
    pub key: Digest,
    /// The generation of the key that it is to fill.
    pub generation: u64,
    /// The name in the first request for it.
    pub name: Name,
    pub spec: Spec,
    pub target: Target,
    pub builder: BuilderId,
    pub check: Option<Check>,
    pub priority: Priority,
    pub time_limit_seconds: Option<u64>,
    /// The id of the token that started it.
    #[serde(default)]
    pub submitter: Option<String>,
    /// The plain request that started it.
    #[serde(default)]
    pub request: Option<Serial>,
    /// The managed request that started it, which may be in another namespace.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub managed_by: Option<RequestId>,
    /// Whether that request has a search, budgets or a lock for it.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub provisional: bool,
    /// Null in the first release's records. See [`Self::kind`].
    #[serde(default, skip_serializing_if = "is_unset")]
    pub kind: Option<JobKind>,
    /// The manifest of the plan that it refits, times, or takes over from a twin.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub starts_from: Option<Digest>,
    /// Why it builds, although a refit was asked for.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub not_refitted: Option<String>,
    /// Set for the kind `benchmark`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub benchmark: Option<BenchmarkOptions>,
    pub created: Timestamp,
}

/// What an agent must be able to do for a job.
pub fn needs(spec: &Spec, check: Option<&Check>, target: &Target) -> BTreeSet<Feature> {
    // An imported plan needs an agent only to be run.
    let mut needs =
        if spec.has(Role::Plan) && check.is_none() { BTreeSet::new() } else { spec.needs(target) };
    if let Some(check) = check.filter(|_| !target.is_device()) {
        needs.insert(if check.is_on_cpu() { Feature::CpuCheck } else { Feature::Run });
    }
    needs
}

impl JobRecord {
    /// What it was started to do.
    pub fn kind(&self) -> JobKind {
        match (self.kind, self.spec.has(Role::Plan), &self.check) {
            (Some(kind), ..) => kind,
            (None, false, _) => JobKind::Build,
            (None, true, Some(_)) => JobKind::Verify,
            (None, true, None) => JobKind::Import,
        }
    }

    /// Whether it was started to give its key a new plan.
    pub fn makes_a_plan(&self) -> bool {
        match self.kind() {
            JobKind::Build | JobKind::Refit => true,
            JobKind::Verify => self.starts_from.is_some(),
            JobKind::Import | JobKind::Benchmark => false,
        }
    }

    /// What makes another job the same job.
    pub fn run_key(&self) -> Digest {
        match &self.benchmark {
            Some(options) => {
                let parts = (&self.managed_by, self.starts_from, options);
                Digest::of_json("trtfarm benchmark 1", &parts)
            }
            None => run_key(self.key, self.check.as_ref()),
        }
    }

    /// The request that started it.
    pub fn request_id(&self) -> Option<RequestId> {
        let plain = |serial: &Serial| RequestId {
            serial: serial.clone(),
            namespace: self.id.namespace.clone(),
        };
        self.managed_by.clone().or(self.request.as_ref().map(plain))
    }

    /// The files that its agent may read, apart from timing caches and the plan to verify.
    pub fn inputs(&self) -> impl Iterator<Item = Blob> {
        self.spec
            .sources
            .iter()
            .map(|source| source.file)
            .chain(self.check.as_ref().and_then(|check| check.cases))
    }

    /// The job as it first goes on the board.
    pub fn queued(&self) -> Job {
        Job {
            id: self.id.clone(),
            target: self.target.id().clone(),
            builder: self.builder.clone(),
            needs: match self.kind() {
                JobKind::Benchmark => benchmark::needs(&self.spec),
                _ => needs(&self.spec, self.check.as_ref(), &self.target),
            },
            later_options: later::set_in(&self.spec.in_force(&self.target).options),
            priority: self.priority,
            not_before: Timestamp::from_millis(0),
            attempts: Vec::new(),
            lease: None,
            submitter: self.submitter.clone(),
            log_bytes: 0,
            handed_back: 0,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Ending {
    Succeeded { manifest: Digest },
    Failed { diagnosis: Diagnosis },
    Cancelled,
}

impl Ending {
    pub fn status(&self) -> Status {
        match self {
            Self::Succeeded { .. } => Status::Succeeded,
            Self::Failed { .. } => Status::Failed,
            Self::Cancelled => Status::Cancelled,
        }
    }
}

/// How a job ended. The first one written stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub format: Format,
    pub ending: Ending,
    pub attempts: Vec<Attempt>,
    /// What a job of that kind measured.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub benchmark: Option<Benchmark>,
    pub finished: Timestamp,
}
