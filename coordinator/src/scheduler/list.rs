//! Lists jobs, newest first.

use futures::{StreamExt, TryStreamExt};
use trtfarm_core::Result;
use trtfarm_core::api::{Build, JobFilter, Jobs};
use trtfarm_core::id::JobId;

use super::Scheduler;
use crate::auth::Caller;

const PAGES_SEARCHED: usize = 50;
/// A filter passes few jobs, so it looks through at least this many at a time.
const FILTERED_PAGE: usize = 100;

impl Scheduler {
    /// Up to `limit` jobs that the caller may see. It looks through a bounded number of them, so an
    /// answer with fewer may still have a `next`.
    pub async fn list(
        &self,
        caller: &Caller,
        filter: &JobFilter,
        mut before: Option<JobId>,
        limit: usize,
    ) -> Result<Jobs> {
        let mut namespaces = self.auth.namespaces_of(caller).await?;
        namespaces.retain(|it| filter.name.as_ref().is_none_or(|pattern| pattern.reaches(it)));
        let size = if filter.is_set() { limit.max(FILTERED_PAGE) } else { limit };
        let mut jobs = Vec::new();
        for _ in 0..PAGES_SEARCHED {
            let ids = self.store.recent_jobs(&namespaces, before.as_ref(), size).await?;
            before = ids.last().filter(|_| ids.len() == size).cloned();
            let view = |id| self.view_if_wanted(caller, filter, id);
            let page: Vec<_> =
                futures::stream::iter(ids).map(view).buffered(32).try_collect().await?;
            jobs.extend(page.into_iter().flatten());
            if jobs.len() > limit {
                jobs.truncate(limit);
                before = jobs.last().map(|build| build.job.clone());
            }
            if before.is_none() || jobs.len() == limit {
                break;
            }
        }
        Ok(Jobs { jobs, next: before })
    }

    async fn view_if_wanted(
        &self,
        caller: &Caller,
        filter: &JobFilter,
        id: JobId,
    ) -> Result<Option<Build>> {
        let Some(record) = self.store.job(&id).await? else { return Ok(None) };
        if !filter.admits(&record) || !self.auth.may_see(caller, &record).await? {
            return Ok(None);
        }
        let mut build = self.settled_view(&record).await?;
        if let Some(benchmark) = &mut build.benchmark {
            benchmark.layers.clear();
        }
        Ok(filter.status.is_none_or(|status| status == build.status).then_some(build))
    }
}
