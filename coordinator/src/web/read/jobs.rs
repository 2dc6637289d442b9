//! Jobs, with the requests that give them their meaning.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use trtfarm_core::Result;
use trtfarm_core::api::{Build, JobFilter};
use trtfarm_core::id::{JobId, RequestId, Serial};

use crate::paging::Found;
use crate::web::role::{Context, Role};
use crate::web::visit::Visit;

/// `None` if `gc` has removed the request.
pub async fn context(visit: &Visit, id: &RequestId) -> Result<Option<Context>> {
    let state = visit.farm.requests.find_state(id).await?;
    Ok(state.map(|state| Context {
        is_visible: visit.caller.allow_seeing(&state.asked).is_ok(),
        state,
    }))
}

/// Each is read once, however often it is named.
pub async fn contexts(
    visit: &Visit,
    ids: BTreeSet<RequestId>,
) -> Result<BTreeMap<RequestId, Context>> {
    let found = super::all(ids.iter().map(|id| context(visit, id)).collect()).await?;
    Ok(found.into_iter().flatten().map(|it| (it.state.id.clone(), it)).collect())
}

pub async fn job(visit: &Visit, id: &JobId) -> Result<Build> {
    let read = visit.farm.scheduler.job(id, Duration::ZERO);
    visit.farm.auth.show_job(&visit.caller, id, read).await
}

#[derive(Clone)]
pub struct JobRow {
    pub job: Build,
    /// Set once it has ended.
    role: Option<Role>,
}

impl JobRow {
    pub fn role(&self) -> Role {
        self.role.clone().unwrap_or_else(|| Role::of_job(&self.job, None))
    }
}

pub async fn rows(visit: &Visit, jobs: Vec<Build>) -> Result<Vec<JobRow>> {
    let judged = jobs.iter().filter(|job| job.provisional && job.status.is_finished());
    let contexts = contexts(visit, judged.filter_map(|job| job.request.clone()).collect()).await?;
    let row = |job: Build| {
        let context = job.request.as_ref().and_then(|id| contexts.get(id));
        JobRow { role: job.status.is_finished().then(|| Role::of_job(&job, context)), job }
    };
    Ok(jobs.into_iter().map(row).collect())
}

pub async fn list(
    visit: &Visit,
    filter: &JobFilter,
    before: Option<Serial>,
    limit: usize,
) -> Result<Found<JobId, JobRow>> {
    let before = before.map(|serial| JobId { serial, namespace: Default::default() });
    let found = visit.farm.scheduler.list(&visit.caller, filter, before, limit).await?;
    Ok(Found { items: rows(visit, found.jobs).await?, next: found.next })
}

/// Brings rows that were recalled up to date with the board.
pub async fn refresh(visit: &Visit, rows: &mut [JobRow]) -> Result<()> {
    for row in rows {
        visit.farm.jobs.refresh(&mut row.job).await?;
    }
    Ok(())
}
