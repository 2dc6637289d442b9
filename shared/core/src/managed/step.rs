//! The steps of a managed request: their names, what each does, and what is recorded of it.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::ManagedRequest;
use crate::api::{Build, Released, Variation};
use crate::batch::BatchSearch;
use crate::benchmark::BenchmarkRequest;
use crate::id::JobId;
use crate::record::Format;
use crate::target::TargetId;
use crate::{Digest, Problem, Result};

/// One job of a request. Models and targets are counted from 0, in the request's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobStep {
    pub model: usize,
    pub target: usize,
    pub plan: PlanStep,
    pub role: JobRole,
}

/// Which of a target's plans a job is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PlanStep {
    Only,
    /// A search's trial at this batch.
    Trial(u64),
    /// A tuning's trial with this number.
    Candidate(u64),
}

/// What a job does for its plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum JobRole {
    /// Builds it on a twin, unless the target has it already.
    Twin,
    /// Sees to it that the target has it.
    Own,
    Benchmark,
    SecondBenchmark,
}

impl JobRole {
    /// What comes before the name of a step that has the role.
    const PREFIXES: [(Self, &str); 4] = [
        (Self::Twin, "twin-"),
        (Self::Benchmark, "time-"),
        (Self::SecondBenchmark, "retime-"),
        (Self::Own, ""),
    ];
}

/// Names a step, so that it is taken once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum StepId {
    Job(JobStep),
    KeepSearch {
        model: usize,
        target: usize,
    },
    /// A model's tag moves again whenever more of its plans may be released.
    Release {
        model: usize,
        plans: usize,
    },
    /// The same for all of the models at once.
    ReleaseTogether {
        plans: usize,
    },
}

pub enum Action {
    /// Find a stored plan or a job under way, or else start a job.
    Start {
        step: JobStep,
        wanted: Box<Variation>,
        /// The manifest of the plan that a twin has built for it.
        from_twin: Option<Digest>,
    },
    Benchmark {
        step: JobStep,
        plan: BenchmarkRequest,
    },
    /// Store the answer of a search, for the next request that asks the same.
    KeepSearch {
        id: Digest,
        search: BatchSearch,
        winner: JobId,
    },
    Release {
        model: usize,
        manifests: BTreeMap<TargetId, Digest>,
    },
    ReleaseTogether {
        models: Vec<(usize, BTreeMap<TargetId, Digest>)>,
    },
}

/// The record of a step.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub format: Format,
    pub taken: Taken,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Taken {
    Job {
        job: JobId,
        /// Set where the plan was already built.
        hit: Option<Digest>,
        /// Whether an equal request had started the job.
        joined: bool,
    },
    KeptSearch,
    Released {
        /// The tag's newest revision afterwards.
        revision: Option<u64>,
        /// See [`crate::tag::Applied::superseded`].
        superseded: bool,
    },
    ReleasedTogether {
        tags: Vec<Released>,
    },
}

/// What has happened so far.
#[derive(Default)]
pub struct History {
    pub steps: BTreeMap<StepId, Taken>,
    /// The present state of the job of each of those that has one.
    pub builds: BTreeMap<JobStep, Build>,
}

impl History {
    pub(super) fn has_taken(&self, id: &StepId) -> bool {
        self.steps.contains_key(id)
    }

    /// The last move of each model's tag.
    pub(super) fn releases(&self, request: &ManagedRequest) -> Vec<Released> {
        if let Some(Taken::ReleasedTogether { tags }) = self.steps.values().next_back() {
            return tags.clone();
        }
        let mut last = BTreeMap::new();
        for (id, taken) in &self.steps {
            if let (
                StepId::Release { model, .. },
                Taken::Released { revision: Some(revision), superseded },
            ) = (id, taken)
            {
                last.insert(*model, (*revision, *superseded));
            }
        }
        let released = |(model, (revision, superseded)): (usize, (u64, bool))| {
            let asked = &request.models.get(model)?.asked;
            Some(Released {
                name: asked.name.clone(),
                tag: asked.tag.clone(),
                revision,
                superseded,
            })
        };
        last.into_iter().filter_map(released).collect()
    }
}

impl fmt::Display for StepId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Job(JobStep { model, target, plan, role }) => {
                let prefix = JobRole::PREFIXES.iter().find(|(own, _)| own == role);
                f.write_str(prefix.map_or("", |(_, prefix)| prefix))?;
                match plan {
                    PlanStep::Only => write!(f, "build-{model}-{target}"),
                    PlanStep::Trial(batch) => write!(f, "trial-{model}-{target}-{batch}"),
                    PlanStep::Candidate(number) => write!(f, "candidate-{model}-{target}-{number}"),
                }
            }
            Self::KeepSearch { model, target } => write!(f, "search-{model}-{target}"),
            Self::Release { model, plans } => write!(f, "release-{model}-{plans}"),
            Self::ReleaseTogether { plans } => write!(f, "together-{plans}"),
        }
    }
}

impl FromStr for StepId {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        let refuse = || Problem::input(format!("`{text}` names no step"));
        let mut roles = JobRole::PREFIXES.iter();
        let with_role = roles.find_map(|(role, prefix)| Some((*role, text.strip_prefix(prefix)?)));
        let (role, rest) = with_role.ok_or_else(refuse)?;
        let (kind, numbers) = rest.split_once('-').ok_or_else(refuse)?;
        let numbers: Option<Vec<u64>> = numbers.split('-').map(|it| it.parse().ok()).collect();
        let job = |model: u64, target: u64, plan| {
            Self::Job(JobStep { model: model as usize, target: target as usize, plan, role })
        };
        Ok(match (kind, &numbers.ok_or_else(refuse)?[..]) {
            ("build", &[model, target]) => job(model, target, PlanStep::Only),
            ("trial", &[model, target, batch]) => job(model, target, PlanStep::Trial(batch)),
            ("candidate", &[model, target, number]) => {
                job(model, target, PlanStep::Candidate(number))
            }
            _ if role != JobRole::Own => return Err(refuse()),
            ("search", &[model, target]) => {
                Self::KeepSearch { model: model as usize, target: target as usize }
            }
            ("release", &[model, plans]) => {
                Self::Release { model: model as usize, plans: plans as usize }
            }
            ("together", &[plans]) => Self::ReleaseTogether { plans: plans as usize },
            _ => return Err(refuse()),
        })
    }
}
