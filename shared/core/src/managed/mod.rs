//! Requests that take steps: those with a search, a tuning, a twin, a benchmark, budgets, a lock
//! file or several models.
//!
//! The store holds the request and each step that has been taken. [`advance`] is a pure function
//! from those to the steps that are due, or to the verdict. Any coordinator may take a step, and
//! the first record of it stands, so a request outlives its client and every coordinator.

mod course;
mod review;
mod search;
mod step;
mod tune;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use self::course::Lane;
pub use self::search::SearchStart;
pub use self::step::{Action, History, JobRole, JobStep, PlanStep, Step, StepId, Taken};
pub use self::tune::TuneStart;
use crate::api::{Build, NewRequest, Released, Submission, Variation};
use crate::file::Blob;
use crate::fleet::Offer;
use crate::id::{RequestId, Serial};
use crate::job::Status;
use crate::limits::{Finding, Limits};
use crate::lock::ProjectLock;
use crate::provenance::{Checkout, Provenance};
use crate::record::{Effect, Format};
use crate::recovery::BuilderTuning;
use crate::tag::Change;
use crate::target::Target;
use crate::{Problem, Timestamp};

/// What was accepted. All that depends on the moment, such as free memory, is fixed here.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ManagedRequest {
    pub format: Format,
    /// It is in the namespace of the first model.
    pub id: RequestId,
    pub created: Timestamp,
    /// The id of the token that submitted it.
    pub submitter: Option<String>,
    pub submitter_label: Option<String>,
    pub models: Vec<Model>,
    pub lock: Option<ProjectLock>,
    /// Whether its tags move all at once or not at all.
    #[serde(default)]
    pub together: bool,
    #[serde(default)]
    pub checkout: Checkout,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    pub asked: Submission,
    pub effect: Effect,
    /// What its selectors came to.
    pub targets: Vec<ModelTarget>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelTarget {
    pub offer: Offer,
    pub search: Option<SearchStart>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tuning: Option<TuneStart>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub twin: Option<Twin>,
}

/// The target with more memory that builds for another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Twin {
    pub offer: Offer,
    /// What it builds with, where the request's options are open.
    pub tuning: BuilderTuning,
}

/// How far a request has come.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Standing {
    pub format: Format,
    pub status: Status,
    /// One for each model and target, in the request's order.
    pub builds: Vec<Build>,
    pub findings: Vec<Finding>,
    pub releases: Vec<Released>,
    pub error: Option<Problem>,
    /// Set once nothing is left to do. It is then stored, as the verdict.
    pub finished: Option<Timestamp>,
}

pub enum Next {
    /// Take these steps, in any order, and ask again.
    Steps(Vec<(StepId, Action)>),
    /// Nothing is due until another job ends.
    Rest(Standing),
}

impl ManagedRequest {
    pub fn asked(&self) -> NewRequest {
        let models = self.models.iter().map(|model| model.asked.clone()).collect();
        NewRequest { models, lock: self.lock.clone(), together: self.together }
    }

    /// What one model's plans do to its tag.
    pub fn change(&self, model: &Model) -> Change {
        let asked = &model.asked;
        let earlier: Option<&Serial> = asked.order.as_ref().filter(|it| **it < self.id.serial);
        let is_its_own = |id: &_| model.targets.iter().any(|it| it.offer.target.id() == id);
        let mut budgets = asked.budgets.clone();
        for (target, limits) in &asked.limits {
            if let Some(bytes) = limits.memory.or(limits.shared_memory) {
                budgets.entry(target.clone()).or_insert(bytes);
            }
        }
        budgets.retain(|target, _| is_its_own(target));
        Change {
            name: asked.name.clone(),
            tag: asked.tag.clone(),
            effect: model.effect,
            spec: asked.release_digest(),
            request: self.id.serial.clone(),
            order: earlier.unwrap_or(&self.id.serial).clone(),
            budgets,
            limits: asked.limits.clone(),
            provenance: Provenance::of_request(
                &self.id.serial,
                (&self.submitter, &self.submitter_label),
                &self.checkout,
                &asked.note,
            ),
        }
    }

    fn is_locked(&self) -> bool {
        self.lock.as_ref().is_some_and(|lock| lock.enforced)
    }

    /// Whether more than the success of its jobs decides what becomes of a model.
    pub fn is_provisional(&self, model: &Model) -> bool {
        self.together || self.is_locked() || !model.asked.is_plain()
    }
}

impl Model {
    /// Every stored file that its jobs may read.
    pub fn files(&self) -> Vec<Blob> {
        let wanted = self.targets.iter().map(|it| self.asked.for_target(&it.offer.target));
        wanted.flat_map(|wanted: Variation| Vec::from_iter(wanted.files())).collect()
    }

    fn limits(&self, target: &Target) -> Limits {
        self.asked.limits.get(target.id()).copied().unwrap_or_default()
    }

    /// A fill's plans join the tag one by one, and yet each must succeed for the fill to.
    fn is_optional(&self, target: &Target) -> bool {
        self.effect != Effect::Fill && self.asked.optional.contains(target.id())
    }
}

/// What follows from the steps that have been taken, and from the state of their jobs.
pub fn advance(request: &ManagedRequest, history: &History, now: Timestamp) -> Next {
    let mut due = BTreeMap::new();
    let mut builds = Vec::new();
    let mut error = None;
    for (model_index, model) in request.models.iter().enumerate() {
        for (target_index, own) in model.targets.iter().enumerate() {
            let target = &own.offer.target;
            let lane = Lane { model: model_index, target: target_index, own, history };
            let course = lane.course(&model.asked.for_target(target), &model.limits(target));
            let optional = model.is_optional(target);
            due.extend(course.due);
            if !optional {
                error = error.or(course.error);
            }
            builds.extend(course.build.map(|build| Build {
                name: model.asked.name.clone(),
                request: Some(request.id.clone()),
                provisional: request.is_provisional(model),
                optional,
                ..build
            }));
        }
    }
    if !due.is_empty() {
        return Next::Steps(due.into_iter().collect());
    }

    let review = review::review(request, &builds);
    due.extend(review.releases.into_iter().filter(|(id, _)| !history.has_taken(id)));
    if !due.is_empty() {
        return Next::Steps(due.into_iter().collect());
    }
    let has_ended = builds.iter().all(|build| build.status.is_finished());
    let status = match status(&builds, &review.findings) {
        Status::Succeeded if review.is_undecided => Status::Running,
        status => status,
    };
    Next::Rest(Standing {
        format: Format::default(),
        status,
        builds,
        findings: review.findings,
        releases: history.releases(request),
        error,
        finished: has_ended.then_some(now),
    })
}

/// The verdict on these builds, or `Running` while one that is needed has yet to end.
pub fn status(builds: &[Build], findings: &[Finding]) -> Status {
    let any_needed = |is_so: fn(Status) -> bool| {
        builds.iter().any(|build| !build.optional && is_so(build.status))
    };
    if any_needed(|status| !status.is_finished()) {
        Status::Running
    } else if any_needed(|status| status == Status::Failed) {
        Status::Failed
    } else if any_needed(|status| status == Status::Cancelled) {
        Status::Cancelled
    } else if findings.iter().any(|finding| !finding.optional) {
        Status::Failed
    } else {
        Status::Succeeded
    }
}
