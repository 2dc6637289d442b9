//! Holds a request's plans to its budgets and its lock, and says which may be released.

use std::collections::{BTreeMap, BTreeSet};

use super::{Action, ManagedRequest, Model, StepId};
use crate::Digest;
use crate::api::Build;
use crate::job::Status;
use crate::limits::{Criterion, Finding};
use crate::lock::{Pin, ProjectLock, has_passed};
use crate::record::Effect;
use crate::target::TargetId;

pub(super) struct Review {
    pub findings: Vec<Finding>,
    pub releases: Vec<(StepId, Action)>,
    /// Whether a plan that is needed has been built, and cannot be judged until others have.
    pub is_undecided: bool,
}

/// By its position in the request, each model that may be released, with the plans that may.
type Passed<'a> = BTreeMap<usize, Vec<&'a Build>>;

/// A plan is released only once everything that could count against it is known.
pub(super) fn review(request: &ManagedRequest, builds: &[Build]) -> Review {
    let lock = request.lock.clone().unwrap_or_default();
    let needed_have_ended = builds.iter().all(|it| it.optional || it.status.is_finished());
    // What the project would have if every plan were within its budgets.
    let pins = lock.after(builds, &[]);

    let mut findings = Vec::new();
    let mut judged = Vec::new();
    let mut is_undecided = false;
    for (index, model) in request.models.iter().enumerate() {
        let built = |it: &&Build| it.name == model.asked.name && it.status == Status::Succeeded;
        for build in builds.iter().filter(built) {
            let limits = model.limits(&build.target);
            findings.extend(limits.check(build));
            let shares = limits.shared_memory.is_some();
            if (lock.enforced && !needed_have_ended) || (shares && awaits_others(build, builds)) {
                is_undecided |= !build.optional;
                continue;
            }
            findings.extend(limits.check_shared(build, &neighbours(build, &pins)));
            judged.push((index, build));
        }
    }
    check_beside_those_held_back(request, &lock, &judged, builds, &mut findings);
    if lock.enforced && needed_have_ended {
        findings.extend(lock.changes_to(&pins));
    }

    let breaks_lock = findings.iter().any(|it| it.check == Criterion::Lock && !it.optional);
    let mut passed = Passed::new();
    for (index, model) in request.models.iter().enumerate() {
        let own = judged.iter().filter(|(model, _)| *model == index).map(|(_, build)| *build);
        let mut own: Vec<&Build> = own.collect();
        if !breaks_lock && may_release(model, &own, builds, &findings) {
            own.retain(|build| !findings.iter().any(|finding| finding.is_on(build)));
            passed.insert(index, own);
        }
    }
    let releases = if request.together {
        Vec::from_iter(release_together(request, passed, builds))
    } else {
        passed.iter().filter_map(|(model, plans)| release(*model, plans)).collect()
    };
    Review { findings, releases, is_undecided }
}

/// A model that is held back keeps its pinned plan, which may be larger than its new one. The others
/// must fit beside that too, and one that does not is held back in its turn.
fn check_beside_those_held_back(
    request: &ManagedRequest,
    lock: &ProjectLock,
    judged: &[(usize, &Build)],
    builds: &[Build],
    findings: &mut Vec<Finding>,
) {
    loop {
        let pins = lock.after(builds, findings);
        let mut found = Vec::new();
        for (index, build) in judged {
            if !findings.iter().any(|finding| finding.is_on(build)) {
                let limits = request.models[*index].limits(&build.target);
                found.extend(limits.check_shared(build, &neighbours(build, &pins)));
            }
        }
        if found.is_empty() {
            return;
        }
        findings.extend(found);
    }
}

/// Whether it is yet to be seen what the other models take on the target of `build`. Until a
/// model has passed, that may be its new plan or its pinned one.
fn awaits_others(build: &Build, builds: &[Build]) -> bool {
    let matters = |other: &Build| !other.optional || other.target == build.target;
    let others = builds.iter().filter(|other| other.name != build.name);
    others.filter(|other| matters(other)).any(|other| !other.status.is_finished())
}

/// The memory of the other models on the target of `build`.
fn neighbours<'a>(build: &Build, pins: &'a [Pin]) -> Vec<(&'a crate::name::Name, Option<u64>)> {
    let others =
        pins.iter().filter(|pin| pin.target == *build.target.id() && pin.name != build.name);
    others.map(|pin| (&pin.name, pin.memory)).collect()
}

/// `judged` are those of the model's plans of which all is known.
fn may_release(model: &Model, judged: &[&Build], builds: &[Build], findings: &[Finding]) -> bool {
    let name = &model.asked.name;
    match model.effect {
        Effect::Trial => false,
        Effect::Fill => true,
        Effect::Release | Effect::Import => {
            let needed = builds.iter().filter(|it| it.name == *name && !it.optional).count();
            let needed_and_judged = judged.iter().filter(|it| !it.optional).count();
            needed_and_judged == needed && has_passed(name, builds, findings)
        }
    }
}

fn manifests(plans: &[&Build]) -> BTreeMap<TargetId, Digest> {
    plans.iter().filter_map(|build| Some((build.target.id().clone(), build.manifest?))).collect()
}

fn release(model: usize, plans: &[&Build]) -> Option<(StepId, Action)> {
    let manifests = manifests(plans);
    if manifests.is_empty() {
        return None;
    }
    let id = StepId::Release { model, plans: manifests.len() };
    Some((id, Action::Release { model, manifests }))
}

/// Nothing is released until every model has passed. A plan that may join its tag later, as a
/// fill's or an optional target's does, waits for the other models' plans for its target.
fn release_together(
    request: &ManagedRequest,
    mut passed: Passed<'_>,
    builds: &[Build],
) -> Option<(StepId, Action)> {
    let mut models = request.models.iter().enumerate();
    if models.any(|(index, model)| model.effect != Effect::Trial && !passed.contains_key(&index)) {
        return None;
    }
    let ready: BTreeSet<_> =
        passed.values().flatten().map(|it| (&it.name, it.target.id())).collect();
    let lacking = builds.iter().filter(|it| !ready.contains(&(&it.name, it.target.id())));
    let incomplete: BTreeSet<&TargetId> = lacking.map(|build| build.target.id()).collect();
    for (model, plans) in &mut passed {
        let may_come_later = &request.models[*model].asked.optional;
        plans.retain(|it| {
            !(incomplete.contains(it.target.id()) && may_come_later.contains(it.target.id()))
        });
    }
    let mut models: Vec<_> =
        passed.iter().map(|(model, plans)| (*model, manifests(plans))).collect();
    models.retain(|(_, manifests)| !manifests.is_empty());
    let plans = models.iter().map(|(_, manifests)| manifests.len()).sum();
    (plans > 0).then_some((StepId::ReleaseTogether { plans }, Action::ReleaseTogether { models }))
}
