//! Lists jobs, newest first.

use futures::future::try_join_all;
use itertools::Itertools;
use trtfarm_core::Result;
use trtfarm_core::api::{Build, JobFilter, Jobs};
use trtfarm_core::id::{JobId, Serial};
use trtfarm_core::job::{Job, Status};
use trtfarm_core::name::{Name, Namespace};
use trtfarm_core::target::TargetId;
use trtfarm_store::Heading;

use super::Scheduler;
use crate::auth::Caller;
use crate::paging::{self, Found};

/// A filter that matches more names or targets than this is not narrow enough to look them up.
const MAX_HEADINGS: usize = 32;

/// Where the jobs of one namespace are that a filter may pass.
enum Source {
    All,
    Listed(Vec<Heading>),
    Board,
}

impl Scheduler {
    /// Up to `limit` jobs that the caller may see. It looks for a bounded time, so an answer with
    /// fewer may still have a `next`.
    pub async fn list(
        &self,
        caller: &Caller,
        filter: &JobFilter,
        before: Option<JobId>,
        limit: usize,
    ) -> Result<Jobs> {
        let found =
            self.store.read_ahead(|| self.search(caller, filter, before.clone(), limit)).await?;
        try_join_all(found.jobs.iter().map(|build| self.settle(build, self.board.has(&build.job))))
            .await?;
        Ok(found)
    }

    async fn search(
        &self,
        caller: &Caller,
        filter: &JobFilter,
        before: Option<JobId>,
        limit: usize,
    ) -> Result<Jobs> {
        let mut namespaces = self.auth.namespaces_of(caller).await?;
        namespaces.retain(|it| filter.name.as_ref().is_none_or(|pattern| pattern.reaches(it)));
        let sources = try_join_all(namespaces.iter().map(|it| self.source(filter, it))).await?;
        let sources = &Vec::from_iter(namespaces.into_iter().zip(sources));

        let leads = |before: Option<JobId>, count| async move {
            let before = before.as_ref().map(|id| &id.serial);
            let each = sources.iter().map(|source| self.leads(filter, source, before, count));
            let mut ids = try_join_all(each).await?.concat();
            ids.retain(|id| filter.since.is_none_or(|since| id.serial.created() >= since));
            Ok(paging::newest(ids, count))
        };
        let read = |id| self.view_if_wanted(caller, filter, id);
        let Found { items, next } = paging::search(before, limit, leads, read).await?;
        Ok(Jobs { jobs: items, next })
    }

    /// Goes by the part of the filter that is likely to pass the fewest jobs.
    async fn source(&self, filter: &JobFilter, namespace: &Namespace) -> Result<Source> {
        if let Some(agent) = &filter.agent {
            return Ok(Source::Listed(vec![Heading::Agent(agent.clone())]));
        }
        if filter.name.is_some() && filter.status != Some(Status::Running) {
            let mut models = self.store.listed_models(namespace).await?;
            let name =
                |model: &_| Name { namespace: namespace.clone(), model: Clone::clone(model) };
            models.retain(|model| filter.has_name(&name(model)));
            if models.len() <= MAX_HEADINGS {
                return Ok(Source::Listed(models.into_iter().map(Heading::Model).collect()));
            }
        }
        let by_status = |status| Source::Listed(vec![Heading::Status(status)]);
        match filter.status {
            Some(Status::Queued | Status::Running) => return Ok(Source::Board),
            Some(rare @ (Status::Failed | Status::Cancelled)) => return Ok(by_status(rare)),
            Some(Status::Succeeded) | None => {}
        }
        if let Some(selector) = &filter.target {
            let mut targets = self.store.listed_targets(namespace).await?;
            targets.retain(|target| selector.may_match(target));
            if targets.len() <= MAX_HEADINGS {
                return Ok(Source::Listed(targets.into_iter().map(Heading::Target).collect()));
            }
        }
        Ok(filter.status.map_or(Source::All, by_status))
    }

    async fn leads(
        &self,
        filter: &JobFilter,
        (namespace, source): &(Namespace, Source),
        before: Option<&Serial>,
        count: usize,
    ) -> Result<Vec<JobId>> {
        let is_in_range =
            |id: &JobId| id.namespace == *namespace && before.is_none_or(|it| id.serial < *it);
        let mut ids = match source {
            Source::All => self.store.recent_jobs(namespace, before, count).await?,
            Source::Listed(headings) => {
                self.store.recent_jobs_under(namespace, headings, before, count).await?
            }
            // A command's own board lacks the jobs of other commands.
            Source::Board if self.board.contents().queue.ids().next().is_none() => {
                self.store.open_jobs().await?
            }
            Source::Board => Vec::new(),
        };
        // No job is listed under its agent until it has ended.
        if matches!(source, Source::Board) || filter.agent.is_some() {
            let contents = self.board.contents();
            let may_match =
                |id: &TargetId| filter.target.as_ref().is_none_or(|it| it.may_match(id));
            let jobs = contents.queue.jobs_for(may_match);
            let wanted = jobs.filter(|job| is_in_range(&job.id) && may_pass(filter, job));
            ids.extend(wanted.map(|job| &job.id).k_largest(count).cloned());
        }
        ids.retain(is_in_range);
        Ok(ids)
    }

    async fn view_if_wanted(
        &self,
        caller: &Caller,
        filter: &JobFilter,
        id: JobId,
    ) -> Result<Option<Build>> {
        let record = self.store.job(&id).await?.filter(|job| filter.has_target(&job.target));
        let Some(record) = record else { return Ok(None) };
        let names = self.auth.names_of(caller, &record).await?;
        if !names.iter().any(|name| filter.has_name(name)) {
            return Ok(None);
        }
        let mut build = self.jobs.view(&record).await?.under(&names);
        if let Some(benchmark) = &mut build.benchmark {
            benchmark.layers.clear();
        }
        let is_wanted = filter.has_status(build.status) && filter.has_agent_of(&build.attempts);
        Ok(is_wanted.then_some(build))
    }
}

/// As far as the board can tell.
fn may_pass(filter: &JobFilter, job: &Job) -> bool {
    let status = if job.lease.is_some() { Status::Running } else { Status::Queued };
    filter.has_status(status) && filter.has_agent_of(&job.attempts)
}
