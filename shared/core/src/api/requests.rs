//! What users ask the farm for, and what has come of it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Build, Builds};
use crate::batch::SearchRequest;
use crate::benchmark::BenchmarkRequest;
use crate::check::Check;
use crate::id::{RequestId, Serial};
use crate::job::{Priority, Status};
use crate::key::spec_digest;
use crate::limits::{Finding, Limits};
use crate::lock::ProjectLock;
use crate::name::{Name, Tag};
use crate::options::is_unset;
use crate::provenance::{Checkout, Note};
use crate::recipe::RecipeInfo;
use crate::record::Effect;
use crate::selector::Selector;
use crate::spec::{Role, Spec};
use crate::target::{Target, TargetId};
use crate::tune::{Candidate, TuneRequest};
use crate::{Digest, Problem, Timestamp};

/// A request for one or more models, which the farm runs to its end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NewRequest {
    pub models: Vec<Submission>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub lock: Option<ProjectLock>,
    /// Whether the models' tags move all at once or not at all.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub together: bool,
}

impl NewRequest {
    /// A request in which each model stands by itself.
    pub fn of(models: Vec<Submission>) -> Self {
        Self { models, lock: None, together: false }
    }
}

/// What is asked for one model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Submission {
    pub name: Name,
    #[serde(default)]
    pub tag: Tag,
    pub spec: Spec,
    pub targets: Vec<Selector>,
    /// What must be true of each device plan. It is run even without one.
    pub check: Option<Check>,
    /// Whether the check is for ahead-of-time plans too, which then need an agent with a GPU.
    #[serde(default)]
    pub check_ahead_of_time: bool,
    /// Search each target for the largest batch, whatever batch `spec` has.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub search: Option<SearchRequest>,
    /// Choose among these candidates, whatever `spec` and `check` are.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub tuning: Option<TuneRequest>,
    /// Selects the twins with more memory that build for the targets which have one among them.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub build_on: Option<Selector>,
    /// With the option `refit`: the digest of the model's graph, by which a plan to refit is found.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub graph: Option<Digest>,
    /// By target id, the budgets that a plan must be within to be released.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub limits: BTreeMap<TargetId, Limits>,
    /// Build again even if a plan is stored.
    #[serde(default)]
    pub rebuild: bool,
    #[serde(default)]
    pub priority: Priority,
    /// Fail a build that runs longer than this.
    pub time_limit_seconds: Option<u64>,
    /// Targets that are built otherwise. For the tag, their plans count as those of `spec`.
    #[serde(default)]
    pub variations: Vec<Variation>,
    /// Whether it is an experiment, which moves no tag.
    #[serde(default)]
    pub trial: bool,
    /// Targets that do not hold up the tag. Each joins it when it has succeeded.
    #[serde(default)]
    pub optional: Vec<TargetId>,
    /// What identifies the release, in place of the digest of `spec`. New plans are added to those
    /// that the tag has if this is the same as theirs, and otherwise replace them.
    pub set: Option<Digest>,
    /// The `order` of an earlier look-up, if the request is to count as made then.
    pub order: Option<Serial>,
    /// By target id, the bytes that the pages show a plan's memory against. This request does not
    /// enforce them, as it does `limits`.
    #[serde(default)]
    pub budgets: BTreeMap<TargetId, u64>,
    /// For an imported plan: its model's metadata.
    #[serde(default)]
    pub metadata: BTreeMap<String, String>,
    /// What the tag's new revision is to say.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub note: Note,
}

/// What one target gets in place of its request's fields of the same names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Variation {
    pub target: TargetId,
    pub spec: Spec,
    pub check: Option<Check>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub search: Option<SearchRequest>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub tuning: Option<TuneRequest>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub build_on: Option<Selector>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub graph: Option<Digest>,
    /// A stored plan to time, in place of a build. Only `POST /v1/benchmarks` sets it.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub benchmark: Option<BenchmarkRequest>,
    #[serde(default)]
    pub rebuild: bool,
}

/// Asks for a release's plans to be timed on their devices.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NewBenchmark {
    pub name: Name,
    #[serde(default)]
    pub tag: Tag,
    /// By default the newest.
    pub revision: Option<u64>,
    /// By default every target of the release that some agent can run.
    #[serde(default)]
    pub targets: Vec<Selector>,
    /// Whether each layer is timed too.
    #[serde(default)]
    pub layers: bool,
    #[serde(default)]
    pub priority: Priority,
}

impl NewBenchmark {
    /// Times the plan that a revision has for `target`, layer by layer.
    pub fn of_layers(revision: &super::Revision, target: &crate::target::Target) -> Self {
        Self {
            name: revision.name.clone(),
            tag: revision.tag.clone(),
            revision: Some(revision.revision),
            targets: vec![target.into()],
            layers: true,
            priority: Default::default(),
        }
    }
}

impl Submission {
    pub fn new<'a>(
        name: Name,
        tag: Tag,
        spec: Spec,
        targets: impl IntoIterator<Item = &'a Target>,
    ) -> Self {
        Self {
            name,
            tag,
            spec,
            targets: targets.into_iter().map(Selector::from).collect(),
            check: None,
            check_ahead_of_time: false,
            search: None,
            tuning: None,
            build_on: None,
            graph: None,
            limits: BTreeMap::new(),
            rebuild: false,
            priority: Priority::default(),
            time_limit_seconds: None,
            variations: Vec::new(),
            trial: false,
            optional: Vec::new(),
            set: None,
            order: None,
            metadata: BTreeMap::new(),
            budgets: BTreeMap::new(),
            note: Note::default(),
        }
    }

    /// What `target` gets: its variation, or else what the request says for all.
    pub fn for_target(&self, target: &Target) -> Variation {
        if let Some(own) = self.variations.iter().find(|it| it.target == *target.id()) {
            return own.clone();
        }
        let mut usual = Variation {
            target: target.id().clone(),
            spec: self.spec.clone(),
            check: self.check.clone(),
            search: self.search.clone(),
            tuning: self.tuning.clone(),
            build_on: self.build_on.clone(),
            graph: self.graph,
            benchmark: None,
            rebuild: self.rebuild,
        };
        if !target.is_device() && !self.check_ahead_of_time {
            usual.check = None;
            if let Some(search) = &mut usual.search {
                search.checks.clear();
            }
        }
        usual
    }

    /// Whether its jobs are known at once, and their success is all that its tag waits for.
    pub fn is_plain(&self) -> bool {
        (self.search.is_none() && self.tuning.is_none() && self.build_on.is_none())
            && self.variations.iter().all(Variation::is_plain)
            && !self.limits.values().any(Limits::is_set)
    }

    pub fn effect(&self) -> Effect {
        if self.trial {
            Effect::Trial
        } else if self.spec.has(Role::Plan) {
            Effect::Import
        } else {
            Effect::Release
        }
    }

    /// What identifies its release.
    pub fn release_digest(&self) -> Digest {
        self.set.unwrap_or_else(|| spec_digest(&self.spec))
    }
}

impl Variation {
    /// One build, with nothing more to it.
    pub fn new(target: TargetId, spec: Spec, check: Option<Check>) -> Self {
        Self {
            target,
            spec,
            check,
            search: None,
            tuning: None,
            build_on: None,
            graph: None,
            benchmark: None,
            rebuild: false,
        }
    }

    fn is_plain(&self) -> bool {
        self.search.is_none()
            && self.tuning.is_none()
            && self.build_on.is_none()
            && self.benchmark.is_none()
    }

    /// One trial of its tuning.
    #[must_use]
    pub fn as_candidate(&self, candidate: &Candidate) -> Self {
        let (spec, check) = (candidate.spec.clone(), candidate.check.clone());
        Self { spec, check, tuning: None, ..self.clone() }
    }

    fn candidates(&self) -> impl Iterator<Item = &Candidate> {
        let all = self.tuning.iter().flat_map(|tuning| &tuning.candidates);
        all.filter(|candidate| candidate.refused.is_none())
    }

    /// One trial of its search.
    #[must_use]
    pub fn at_batch(&self, batch: u64) -> Self {
        let mut trial = Self { search: None, ..self.clone() };
        if let Some(search) = &self.search {
            trial.spec.options = search.options_at(&self.spec.options, batch);
            trial.check = search.check_at(batch).or(self.check.as_ref()).cloned();
        }
        trial
    }

    /// Its own check, and those of its trials.
    pub fn checks(&self) -> impl Iterator<Item = &Check> {
        let of_trials = self.search.iter().flat_map(|search| &search.checks);
        let of_candidates = self.candidates().flat_map(|candidate| &candidate.check);
        self.check.iter().chain(of_trials.map(|it| &it.check)).chain(of_candidates)
    }

    /// Every stored file that its jobs may read.
    pub fn files(&self) -> impl Iterator<Item = crate::file::Blob> {
        let specs = [&self.spec].into_iter().chain(self.candidates().map(|it| &it.spec));
        let sources = specs.flat_map(|spec| &spec.sources).map(|source| source.file);
        sources.chain(self.checks().filter_map(|check| check.cases))
    }
}

/// A request, and how far it has come.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RequestState {
    pub id: RequestId,
    /// `running` until there is a verdict, which optional targets do not hold up.
    pub status: Status,
    /// The id of the token that submitted it.
    pub submitter: Option<String>,
    /// That token's label.
    pub submitter_label: Option<String>,
    #[serde(flatten)]
    pub checkout: Checkout,
    pub asked: NewRequest,
    /// One for each model and target. During a search or a tuning it is the job in hand, and its
    /// `batch_search` or `tuning` has the trials before.
    pub builds: Vec<Build>,
    /// Why plans that were built are not released.
    pub findings: Vec<Finding>,
    /// Where each tag stood once it had been given the request's plans.
    pub releases: Vec<Released>,
    /// What kept a search from going on, where that was no build's failure.
    pub error: Option<Problem>,
    pub created: Timestamp,
    /// When its last job ended, the optional ones included.
    pub finished: Option<Timestamp>,
}

impl From<RequestState> for Builds {
    fn from(state: RequestState) -> Self {
        Self { request: Some(state.id), builds: state.builds }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Released {
    pub name: Name,
    pub tag: Tag,
    /// The tag's newest revision once the request had been applied to it.
    pub revision: u64,
    /// Whether the tag lacks the request's plans, because a later request had given it others.
    #[serde(default)]
    pub superseded: bool,
}

/// Whether a request would need any work.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Lookup {
    /// The targets whose plan is not stored, or lacks the check.
    pub missing: Vec<Target>,
    pub targets: Vec<Prospect>,
    /// This moment, in the order of requests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<Serial>,
}

/// What a request would meet on one target.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Prospect {
    pub target: Target,
    pub key: Digest,
    /// The bytes free on the fullest of its GPUs, when each was last idle.
    pub free_memory: Option<u64>,
    /// Set if the builder is a recipe.
    pub recipe: Option<RecipeInfo>,
    /// Whether its agent keeps in FP32 the nodes that FP16 would ruin.
    #[serde(default)]
    pub has_safe_fp16: bool,
    /// Whether its agent takes a check of the level `built`.
    #[serde(default)]
    pub checks_on_cpu: bool,
    /// Whether a stored plan would be refitted, given reference outputs.
    #[serde(default)]
    pub refits: bool,
}
