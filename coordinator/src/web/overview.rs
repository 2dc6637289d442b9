//! What the web pages show, gathered from the board and the store.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt};
use trtfarm_core::api::{AgentStatus, Build, ReleasedPlan, Revision, TargetStatus};
use trtfarm_core::id::JobId;
use trtfarm_core::job::Status;
use trtfarm_core::name::{Name, Namespace, Tag};
use trtfarm_core::scope::TagPattern;
use trtfarm_core::tag::TagRevision;
use trtfarm_core::target::{Target, TargetId};
use trtfarm_core::token::TokenRole;
use trtfarm_core::{Result, Timestamp};

use crate::Coordinator;
use crate::auth::Caller;

/// The most models that a release's page shows.
pub const MODELS_SHOWN: usize = 200;

pub struct FleetRow {
    pub status: TargetStatus,
    pub free_memory: Option<u64>,
    pub agents: Vec<AgentStatus>,
    pub running: Vec<Running>,
}

pub struct Running {
    pub job: JobId,
    pub name: Name,
    pub phase: String,
    pub started: Timestamp,
}

#[derive(Clone)]
pub struct ReleaseRow {
    pub name: Name,
    pub revision: Option<Revision>,
    pub cells: BTreeMap<TargetId, Cell>,
}

#[derive(Clone)]
pub struct Cell {
    pub target: Target,
    pub released: Option<ReleasedPlan>,
    /// The last request's build, if that is not what was released.
    pub next: Option<Build>,
    pub budget: Option<u64>,
    /// How many devices have this plan, and how many fetch this target at all.
    pub devices: (usize, usize),
}

pub struct Overview<'a>(pub &'a Coordinator);

impl Overview<'_> {
    pub async fn fleet_rows(&self, caller: &Caller) -> Result<Vec<FleetRow>> {
        let mut agents = self.0.fleet.agents(caller, None, usize::MAX);
        let mut rows = Vec::new();
        AgentStatus::sort(&mut agents);
        for status in self.0.fleet.targets(None, usize::MAX).await? {
            let id = status.target.id();
            let jobs: Vec<_> = self.0.board.contents().queue.running_on(id).cloned().collect();
            let mut running = Vec::new();
            for job in jobs {
                let record = self.0.store.require_job(&job.id).await?;
                if caller.scope.has_name(&record.name)
                    && let Some((holder, lease)) = job.holder().zip(job.lease.as_ref())
                {
                    running.push(Running {
                        job: job.id.clone(),
                        name: record.name.clone(),
                        phase: lease.progress.phase.clone(),
                        started: holder.started,
                    });
                }
            }
            let agents = agents
                .iter()
                .filter(|agent| agent.targets.iter().any(|it| it.id() == id))
                .cloned()
                .collect();
            rows.push(FleetRow {
                free_memory: self.0.board.contents().free_memory(&status.target, super::now()),
                agents,
                running,
                status,
            });
        }
        rows.sort_by_key(|FleetRow { status: TargetStatus { target, .. }, .. }| {
            (
                (!target.is_device()).then_some((target.tensorrt, target.compute_capability)),
                target.to_string(),
            )
        });
        Ok(rows)
    }

    /// The models under each tag. With `only`, of that one.
    pub async fn release_index(
        &self,
        caller: &Caller,
        only: Option<(&Namespace, &Tag)>,
    ) -> Result<BTreeMap<(Namespace, Tag), BTreeSet<Name>>> {
        let mut index = BTreeMap::<_, BTreeSet<Name>>::new();
        let mut namespaces = self.0.auth.namespaces_of(caller).await?;
        namespaces.retain(|namespace| only.is_none_or(|(only, _)| only == namespace));
        for namespace in namespaces {
            let mut names = self.0.store.names(&namespace).await?;
            names.retain(|name| caller.scope.has_name(name));
            let pattern = &only.map(|(_, tag)| TagPattern::from(tag));
            let read = |name: Name| async move {
                self.0.releases.tags_of(caller, &name, pattern.as_ref()).await
            };
            let newest = futures::stream::iter(names).map(read).buffered(16).try_concat().await?;
            let mut found: Vec<(Name, Vec<Tag>)> =
                newest.iter().map(|it| (it.name.clone(), vec![it.tag.clone()])).collect();
            let deleted: BTreeSet<(&Name, &Tag)> =
                newest.iter().filter(|it| it.deleted).map(|it| (&it.name, &it.tag)).collect();
            let mut asked = if caller.role == TokenRole::Fetch {
                Vec::new()
            } else {
                self.0.store.asked_tags(&namespace).await?
            };
            asked.retain(|tag| only.is_none_or(|(_, only)| only == tag));
            for tag in asked {
                let models = self.0.store.asked_models(&namespace, &tag).await?.into_iter();
                found.extend(models.map(|model| {
                    (Name { namespace: namespace.clone(), model }, vec![tag.clone()])
                }));
            }
            for (name, tags) in found {
                for tag in tags.into_iter().filter(|tag| {
                    caller.may_read(&name, tag)
                        && !deleted.contains(&(&name, tag))
                        && only.is_none_or(|(_, only)| only == tag)
                }) {
                    index.entry((namespace.clone(), tag)).or_default().insert(name.clone());
                }
            }
        }
        Ok(index)
    }

    pub async fn release_rows(
        &self,
        caller: &Caller,
        namespace: &Namespace,
        tag: &Tag,
    ) -> Result<Vec<ReleaseRow>> {
        let names: Vec<Name> = self
            .release_index(caller, Some((namespace, tag)))
            .await?
            .into_values()
            .flatten()
            .take(MODELS_SHOWN)
            .collect();
        futures::stream::iter(names)
            .map(|name| self.release_row(caller, name, tag))
            .buffered(8)
            .try_collect()
            .await
    }

    async fn release_row(&self, caller: &Caller, name: Name, tag: &Tag) -> Result<ReleaseRow> {
        let current = self.0.store.revision(&name, tag).await?;
        let mut cells = BTreeMap::new();
        let mut revision = None;
        let sees_work = caller.role != TokenRole::Fetch;
        if let Some(current) = &current {
            let devices =
                if sees_work { self.device_counts(current).await? } else { BTreeMap::new() };
            for plan in &revision.insert(self.0.releases.describe(current).await?).plans {
                let target = plan.target.clone();
                let id = plan.target.id();
                let budget = current.budgets.get(id).copied();
                let devices = devices.get(id).copied().unwrap_or_default();
                cells.insert(
                    id.clone(),
                    Cell { target, released: Some(plan.clone()), next: None, budget, devices },
                );
            }
        }
        let last = if sees_work { self.0.requests.last_for(&name, tag).await? } else { None };
        // One that a later promotion or rollback has overtaken is of no interest.
        if let Some((last, builds)) = last
            && current.as_ref().is_none_or(|current| last.order >= current.request)
        {
            for build in builds {
                let blank = Cell {
                    target: build.target.clone(),
                    released: None,
                    next: None,
                    budget: None,
                    devices: (0, 0),
                };
                let cell = cells.entry(build.target.id().clone()).or_insert(blank);
                cell.budget = last.budgets.get(build.target.id()).copied().or(cell.budget);
                let is_out = build.status == Status::Succeeded
                    && cell.released.as_ref().map(|it| it.plan)
                        == build.plan.as_ref().map(|it| it.file);
                cell.next = (!is_out).then_some(build);
            }
        }
        Ok(ReleaseRow { name, revision, cells })
    }

    async fn device_counts(
        &self,
        current: &TagRevision,
    ) -> Result<BTreeMap<TargetId, (usize, usize)>> {
        let mut counts = BTreeMap::<_, (usize, usize)>::new();
        let mut revisions = BTreeMap::new();
        for device in self.0.store.devices(&current.name, &current.tag).await? {
            if let std::collections::btree_map::Entry::Vacant(unread) =
                revisions.entry(device.revision)
            {
                unread.insert(
                    self.0
                        .store
                        .revisions(&current.name, &current.tag, device.revision, 1)
                        .await?
                        .pop(),
                );
            }
            for target in device.targets {
                let has_it = revisions[&device.revision]
                    .as_ref()
                    .is_some_and(|it| it.manifests.get(&target) == current.manifests.get(&target));
                let (have, all) = counts.entry(target).or_default();
                *have += usize::from(has_it);
                *all += 1;
            }
        }
        Ok(counts)
    }
}
