//! A release: the models of one namespace that have one tag.

use std::collections::{BTreeMap, BTreeSet};

use trtfarm_core::api::{Build, ReleasedPlan};
use trtfarm_core::id::{RequestId, Serial};
use trtfarm_core::limits::Limits;
use trtfarm_core::name::{Name, Namespace, Tag};
use trtfarm_core::tag::TagRevision;
use trtfarm_core::target::{Target, TargetId};
use trtfarm_core::{Result, Timestamp};
use trtfarm_store::RequestRef;

use super::devices::{self, Census};
use super::revisions::{self, Traced};
use crate::web::parts;
use crate::web::role::{Context, Role};
use crate::web::visit::Visit;

/// How many models of the last move are described.
const MOVED_SHOWN: usize = 8;

/// Each model's newest revision. One that has only been asked for has none.
pub type Members = BTreeMap<Name, Option<TagRevision>>;

/// The release that a page's address names.
pub fn addressed(visit: &Visit) -> Result<(Namespace, Tag)> {
    Ok((
        visit.params.get("namespace")?.unwrap_or_default(),
        visit.params.get("tag")?.unwrap_or_default(),
    ))
}

async fn asked_for(visit: &Visit, namespace: &Namespace, tag: &Tag) -> Result<Vec<Name>> {
    if !visit.sees_work() {
        return Ok(Vec::new());
    }
    let models = visit.farm.store.asked_models(namespace, tag).await?;
    let names = models.into_iter().map(|model| Name { namespace: namespace.clone(), model });
    Ok(names.filter(|name| visit.caller.may_read(name, tag)).collect())
}

/// Only those that the address's `name` finds.
pub async fn members(visit: &Visit, namespace: &Namespace, tag: &Tag) -> Result<Members> {
    let store = &visit.farm.store;
    let pattern = visit.params.names()?;
    let (tagged, asked) =
        tokio::try_join!(store.names(namespace), asked_for(visit, namespace, tag))?;
    let asked = BTreeSet::from_iter(asked);
    let mut names = BTreeSet::from_iter(tagged.iter().chain(&asked));
    names.retain(|name| {
        visit.caller.may_read(name, tag) && pattern.as_ref().is_none_or(|it| it.matches(name))
    });
    let newest = super::all(names.iter().map(|name| store.revision(name, tag)).collect()).await?;
    let mut members = Members::from_iter(names.into_iter().cloned().zip(newest));
    members.retain(|name, newest| newest.as_ref().map_or(asked.contains(name), |it| !it.deleted));
    Ok(members)
}

/// One release, as the list of them shows it.
#[derive(Clone, Default)]
pub struct Listed {
    pub names: BTreeSet<Name>,
    pub moved: Option<Timestamp>,
}

pub async fn index(visit: &Visit) -> Result<BTreeMap<(Namespace, Tag), Listed>> {
    let Visit { farm, caller, .. } = visit;
    let mut index = BTreeMap::<_, Listed>::new();
    for namespace in farm.auth.namespaces_of(caller).await? {
        let mut names = farm.store.names(&namespace).await?;
        names.retain(|name| caller.scope.has_name(name));
        let reads = names.iter().map(|name| farm.releases.tags_of(caller, name, None));
        let newest = super::all(reads.collect()).await?.concat();
        let deleted = BTreeSet::from_iter(
            newest.iter().filter(|it| it.deleted).map(|it| (&it.name, &it.tag)),
        );
        for revision in newest.iter().filter(|revision| !revision.deleted) {
            let listed = index.entry((namespace.clone(), revision.tag.clone())).or_default();
            listed.names.insert(revision.name.clone());
            listed.moved = listed.moved.max(Some(revision.created));
        }
        for tag in farm.store.asked_tags(&namespace).await? {
            for name in asked_for(visit, &namespace, &tag).await? {
                if !deleted.contains(&(&name, &tag)) {
                    index.entry((namespace.clone(), tag.clone())).or_default().names.insert(name);
                }
            }
        }
    }
    Ok(index)
}

/// The last move of any of a release's tags.
#[derive(Clone)]
pub struct LastMove {
    pub made: Traced,
    /// The first of its revisions, each after the one that it replaced.
    pub revisions: Vec<(Option<TagRevision>, TagRevision)>,
    pub models: usize,
}

pub async fn last_move(visit: &Visit, members: &Members) -> Result<Option<LastMove>> {
    fn action(revision: &TagRevision) -> &Serial {
        revision.provenance.action.as_ref().unwrap_or(&revision.request)
    }
    let Some(latest) = members.values().flatten().max_by_key(|it| it.created) else {
        return Ok(None);
    };
    let moved =
        Vec::from_iter(members.values().flatten().filter(|it| action(it) == action(latest)));
    let mut revisions = Vec::new();
    for revision in moved.iter().copied().take(MOVED_SHOWN) {
        let TagRevision { name, tag, number, .. } = revision;
        revisions.push((
            visit.farm.store.revisions(name, tag, number - 1, 1).await?.pop(),
            revision.clone(),
        ));
    }
    let made = revisions::trace(visit, visit.farm.releases.describe(latest).await?).await?;
    Ok(Some(LastMove { made, revisions, models: moved.len() }))
}

#[derive(Clone)]
pub struct ModelRow {
    pub name: Name,
    pub revision: Option<TagRevision>,
    pub plans: Vec<PlanRow>,
    /// `None` for a reader who may not see devices.
    pub devices: Option<Census>,
}

#[derive(Clone)]
pub struct PlanRow {
    pub target: Target,
    /// With the budgets that it was released under.
    pub released: Option<(ReleasedPlan, Limits)>,
    pub next: Option<Next>,
}

/// The last request's build, if that is not what the tag has.
#[derive(Clone)]
pub struct Next {
    pub build: Build,
    pub role: Role,
    /// Set if the reader may see it.
    pub request: Option<RequestId>,
}

pub async fn rows(
    visit: &Visit,
    tag: &Tag,
    members: &[(&Name, &Option<TagRevision>)],
) -> Result<Vec<ModelRow>> {
    let lasts =
        super::all(members.iter().map(|(name, _)| last_request(visit, name, tag)).collect())
            .await?;
    let contexts = super::jobs::contexts(visit, lasts.iter().flatten().cloned().collect()).await?;
    let mut reads = Vec::new();
    for ((name, current), last) in members.iter().zip(&lasts) {
        reads.push(row(
            visit,
            name,
            current.as_ref(),
            last.as_ref().and_then(|id| contexts.get(id)),
        ));
    }
    super::all(reads).await
}

async fn last_request(visit: &Visit, name: &Name, tag: &Tag) -> Result<Option<RequestId>> {
    if !visit.sees_work() {
        return Ok(None);
    }
    Ok(visit.farm.store.last_request(name, tag).await?.map(|last| match last {
        RequestRef::Plain(serial) => RequestId { serial, namespace: name.namespace.clone() },
        RequestRef::Managed(id) => id,
    }))
}

async fn row(
    visit: &Visit,
    name: &Name,
    current: Option<&TagRevision>,
    last: Option<&Context>,
) -> Result<ModelRow> {
    let mut plans = BTreeMap::<TargetId, PlanRow>::new();
    let mut devices = None;
    if let Some(current) = current {
        for plan in visit.farm.releases.describe(current).await?.plans {
            let target = plan.target.clone();
            let mut limits = current.limits_of(target.id());
            limits.memory = limits.memory.or(limits.shared_memory);
            plans.insert(
                target.id().clone(),
                PlanRow { target, released: Some((plan, limits)), next: None },
            );
        }
        if visit.sees_work() {
            devices = Some(devices::census(visit, current).await?);
        }
    }
    for next in last.map(|last| to_come(name, current, last)).unwrap_or_default() {
        let target = next.build.target.clone();
        let blank = PlanRow { target: target.clone(), released: None, next: None };
        plans.entry(target.id().clone()).or_insert(blank).next = Some(next);
    }
    let mut plans = Vec::from_iter(plans.into_values());
    plans.sort_by_cached_key(|plan| parts::target_order(&plan.target));
    Ok(ModelRow { name: name.clone(), revision: current.cloned(), plans, devices })
}

/// The builds of a tag's `last` request that the tag does not have.
fn to_come(name: &Name, current: Option<&TagRevision>, last: &Context) -> Vec<Next> {
    let Context { state, is_visible } = last;
    let asked = state.asked.models.iter().find(|model| model.name == *name);
    let order = asked.and_then(|it| it.order.as_ref()).into_iter().chain([&state.id.serial]).min();
    // One that a later promotion or rollback has overtaken is of no interest.
    if current.is_some_and(|current| order < Some(&current.request)) {
        return Vec::new();
    }
    let is_out = |build: &Build| {
        build.manifest.is_some()
            && current.and_then(|it| it.manifests.get(build.target.id())) == build.manifest.as_ref()
    };
    let next = |build: &Build| Next {
        build: build.clone(),
        role: Role::of_result(build, last),
        request: is_visible.then(|| state.id.clone()),
    };
    let own = state.builds.iter().filter(|build| build.name == *name).map(next);
    own.filter(|next| !is_out(&next.build) || next.role.is_rejected).collect()
}
