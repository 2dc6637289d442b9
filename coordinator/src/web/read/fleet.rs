//! Targets, with their agents and their work.

use std::cmp::Reverse;

use itertools::Itertools;
use trtfarm_core::api::{AgentStatus, TargetStatus};
use trtfarm_core::id::JobId;
use trtfarm_core::job::Job;
use trtfarm_core::name::Name;
use trtfarm_core::target::{Target, TargetId};
use trtfarm_core::{Result, Timestamp};

use super::jobs::{self, JobRow};
use crate::web::visit::Visit;
use crate::web::{now, parts};

pub struct FleetRow {
    pub status: TargetStatus,
    /// Only an agent that is online can tell.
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

pub fn agents(visit: &Visit) -> Vec<AgentStatus> {
    let mut agents = visit.farm.fleet.agents(&visit.caller, None, usize::MAX);
    AgentStatus::sort(&mut agents);
    agents
}

/// Every target that is not retired, or `only` that one.
pub async fn targets(visit: &Visit, only: Option<&TargetId>) -> Result<Vec<FleetRow>> {
    let agents = agents(visit);
    let mut all = visit.farm.fleet.targets(None, usize::MAX).await?;
    all.retain(|it| only.is_none_or(|id| it.target.id() == id));
    all.sort_by_cached_key(|status| parts::target_order(&status.target));
    let mut rows = Vec::new();
    for status in all {
        let target = &status.target;
        let free_memory = visit.farm.board.contents().free_memory(target, now());
        rows.push(FleetRow {
            free_memory: free_memory.filter(|_| status.agents_online > 0),
            agents: agents.iter().filter(|it| it.targets.contains(target)).cloned().collect(),
            running: running(visit, target).await?,
            status,
        });
    }
    Ok(rows)
}

async fn running(visit: &Visit, target: &Target) -> Result<Vec<Running>> {
    let jobs: Vec<Job> =
        visit.farm.board.contents().queue.running_on(target.id()).cloned().collect();
    let mut running = Vec::new();
    for job in jobs {
        let record = visit.farm.store.require_job(&job.id).await?;
        if visit.caller.scope.has_name(&record.name)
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
    Ok(running)
}

/// The first `count` of a target's unfinished jobs: those that run, and then by priority and age.
pub async fn queue(visit: &Visit, target: &TargetId, count: usize) -> Result<Vec<JobRow>> {
    let ids: Vec<JobId> = {
        let contents = visit.farm.board.contents();
        let all = contents.queue.jobs_for(|id| id == target);
        let own = all.filter(|job| visit.caller.scope.has_part_of(&job.id.namespace));
        let first = own
            .k_smallest_by_key(count, |job| (job.lease.is_none(), Reverse(job.priority), &job.id));
        first.map(|job| job.id.clone()).collect()
    };
    let read = |id: JobId| async move {
        let record = visit.farm.store.require_job(&id).await?;
        let names = visit.farm.auth.names_of(&visit.caller, &record).await?;
        if names.is_empty() {
            return Ok(None);
        }
        Ok(Some(visit.farm.jobs.view(&record).await?.under(&names)))
    };
    let builds = super::all(ids.into_iter().map(read).collect()).await?;
    jobs::rows(visit, builds.into_iter().flatten().collect()).await
}
