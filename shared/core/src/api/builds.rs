//! Jobs, as users see them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::batch::BatchSearch;
use crate::benchmark::Benchmark;
use crate::check::Check;
use crate::diagnosis::Diagnosis;
use crate::file::Blob;
use crate::id::{AgentId, JobId, RequestId};
use crate::job::{Attempt, JobKind, Progress, Status};
use crate::name::Name;
use crate::record::{JobRecord, Level, Lineage, Measurement, PeakMemory, PlanMemory};
use crate::scope::NamePattern;
use crate::selector::Selector;
use crate::spec::Spec;
use crate::survey::Survey;
use crate::target::Target;
use crate::tune::Tuning;
use crate::waiting::Waiting;
use crate::{Digest, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PlanFile {
    #[serde(flatten)]
    pub file: Blob,
    /// Where the CLI wrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

/// One model on one target: a job, or a cache hit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Build {
    /// For a cache hit, the job that built the plan.
    pub job: JobId,
    /// The request that this answers. For a job that is looked up by its id, the one that started it.
    #[serde(default)]
    pub request: Option<RequestId>,
    /// Whether that request has a search, budgets or a lock for it, so that only the request's
    /// verdict says which plan is released, if any.
    #[serde(default)]
    pub provisional: bool,
    #[serde(default)]
    pub kind: JobKind,
    pub key: Digest,
    pub name: Name,
    /// For a job that is looked up or listed: the other names whose requests it has answered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_names: Vec<Name>,
    pub status: Status,
    /// Whether the plan was stored before this request.
    pub cached: bool,
    /// Whether this request joined a job that an equal one had started.
    pub shared: bool,
    /// Whether its request's tag moves without it.
    #[serde(default)]
    pub optional: bool,
    pub target: Target,
    pub plan: Option<PlanFile>,
    pub manifest: Option<Digest>,
    pub verification: Option<Level>,
    /// What its best verification measured.
    pub measured: Option<Measurement>,
    pub memory: Option<PlanMemory>,
    pub build_memory: Option<PeakMemory>,
    /// The builder settings really used. `retuned` has those that the farm chose.
    pub settings: Option<BTreeMap<String, serde_json::Value>>,
    /// The nodes that compute in FP32 although a lower precision was asked for.
    #[serde(default)]
    pub kept_fp32: Vec<String>,
    /// Why each of those does, and on what inputs that was found.
    #[serde(default)]
    pub survey: Option<Survey>,
    /// Whether the model came quantised and has no `--reference`, so that the error leaves out
    /// what the quantisation lost.
    #[serde(default)]
    pub quantisation_loss_uncounted: bool,
    /// The search for a batch that led to it.
    pub batch_search: Option<BatchSearch>,
    /// The candidates that it was chosen among.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tuning: Option<Tuning>,
    /// What a job of that kind measured. A list of jobs leaves out its layers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub benchmark: Option<Benchmark>,
    #[serde(flatten)]
    pub lineage: Lineage,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refittable: bool,
    /// For a refittable plan: the latency of one that differs only in not being so, if one is stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unrefittable_latency_ms: Option<f64>,
    pub diagnosis: Option<Diagnosis>,
    /// Why it is queued.
    pub waiting: Option<Waiting>,
    pub progress: Option<Progress>,
    pub attempts: Vec<Attempt>,
    pub created: Timestamp,
    pub finished: Option<Timestamp>,
}

impl Build {
    /// A job as it is before anything has happened to it.
    pub fn queued(job: &JobRecord) -> Self {
        Self {
            job: job.id.clone(),
            request: job.request_id(),
            provisional: job.provisional,
            kind: job.kind(),
            key: job.key,
            name: job.name.clone(),
            other_names: Vec::new(),
            status: Status::Queued,
            cached: false,
            shared: false,
            optional: false,
            target: job.target.clone(),
            plan: None,
            manifest: None,
            verification: None,
            measured: None,
            memory: None,
            build_memory: None,
            settings: None,
            kept_fp32: Vec::new(),
            survey: None,
            quantisation_loss_uncounted: false,
            batch_search: None,
            tuning: None,
            benchmark: None,
            lineage: Lineage::default(),
            refittable: false,
            unrefittable_latency_ms: None,
            diagnosis: None,
            waiting: None,
            progress: None,
            attempts: Vec::new(),
            created: job.created,
            finished: None,
        }
    }

    /// This job, for a caller who may see these of its names. The request that started it goes with
    /// its first name.
    #[must_use]
    pub fn under(self, names: &[Name]) -> Self {
        let Some((name, others)) = names.split_first() else { return self };
        let request = self.request.clone().filter(|_| *name == self.name);
        Self { name: name.clone(), other_names: others.to_vec(), request, ..self }
    }

    /// The plan's weights, activations and buffers, by TensorRT's account.
    pub fn counted_memory(&self) -> Option<u64> {
        self.memory?.total(self.plan.as_ref()?.file)
    }

    /// What the plan takes on its GPU. Where the builder does not say, it is what running it took.
    pub fn gpu_memory(&self) -> Option<u64> {
        self.counted_memory().or_else(|| self.measured.as_ref()?.run_memory.device)
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Builds {
    /// The request that they answer. It is null for a fill that had nothing to add to its tag.
    #[serde(default)]
    pub request: Option<RequestId>,
    pub builds: Vec<Build>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Jobs {
    /// Newest first.
    pub jobs: Vec<Build>,
    /// Pass this as `before` to go on. It is null once the oldest job has been looked at.
    #[serde(default)]
    pub next: Option<JobId>,
}

/// Which jobs or requests to list. What is not set limits nothing.
#[derive(Clone, Debug, Default)]
pub struct JobFilter {
    pub status: Option<Status>,
    pub name: Option<NamePattern>,
    pub target: Option<Selector>,
    /// An agent that has made an attempt.
    pub agent: Option<AgentId>,
    /// The earliest time at which it was submitted.
    pub since: Option<Timestamp>,
}

impl JobFilter {
    pub fn has_status(&self, status: Status) -> bool {
        self.status.is_none_or(|wanted| wanted == status)
    }

    pub fn has_name(&self, name: &Name) -> bool {
        self.name.as_ref().is_none_or(|pattern| pattern.matches(name))
    }

    pub fn has_target(&self, target: &Target) -> bool {
        self.target.as_ref().is_none_or(|selector| selector.matches(target))
    }

    pub fn has_agent_of(&self, attempts: &[Attempt]) -> bool {
        self.agent.as_ref().is_none_or(|agent| attempts.iter().any(|it| it.agent == *agent))
    }
}

/// What a job was given to do.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobInputs {
    pub name: Name,
    pub key: Digest,
    pub target: Target,
    pub spec: Spec,
    pub check: Option<Check>,
}

/// A piece of a job's log.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct LogPage {
    pub text: String,
    /// Pass this as `cursor` for what follows.
    pub cursor: String,
    /// Whether the job has ended and nothing follows.
    pub complete: bool,
}
