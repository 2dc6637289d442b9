//! Lists requests, newest first.

use futures::future::try_join_all;
use trtfarm_core::api::{JobFilter, RequestState};
use trtfarm_core::id::{RequestId, Serial};
use trtfarm_core::job::Status;
use trtfarm_core::name::Tagged;
use trtfarm_core::provenance::Provenance;
use trtfarm_core::record::Effect;
use trtfarm_core::{Code, Problem, Result, Timestamp};

use super::{Requests, Stored};
use crate::auth::Caller;
use crate::paging::{self, Found};

/// One request, as a list shows it.
#[derive(Clone)]
pub(crate) struct RequestSummary {
    pub id: RequestId,
    pub status: Status,
    pub tags: Vec<Tagged>,
    pub moves_tags: bool,
    /// Whether a later request had given one of its tags other plans.
    pub is_superseded: bool,
    pub provenance: Provenance,
    /// The first thing that went wrong.
    pub trouble: Option<String>,
    pub created: Timestamp,
}

impl RequestSummary {
    /// As if it had succeeded.
    fn of(id: RequestId, request: &Stored) -> Self {
        let (change, created) = match request {
            Stored::Plain(request) => (request.change(), request.created()),
            Stored::Managed(request) => (request.change(&request.models[0]), request.created),
        };
        Self {
            id,
            status: Status::Succeeded,
            tags: request.tags(),
            moves_tags: change.effect != Effect::Trial,
            is_superseded: false,
            provenance: change.provenance,
            trouble: None,
            created,
        }
    }

    fn at(self, state: &RequestState) -> Self {
        let failure = state.builds.iter().find_map(|build| {
            Some(format!(
                "{} for {}: {}",
                build.name,
                build.target,
                build.diagnosis.as_ref()?.summary
            ))
        });
        let finding = state.findings.first().map(|finding| finding.message.clone());
        Self {
            status: state.status,
            is_superseded: state.releases.iter().any(|release| release.superseded),
            trouble: failure.or(finding),
            ..self
        }
    }
}

impl Requests {
    /// Up to `limit` requests that the caller may see, as [`paging::search`] finds them.
    pub(crate) async fn list(
        &self,
        caller: &Caller,
        filter: &JobFilter,
        before: Option<Serial>,
        limit: usize,
    ) -> Result<Found<RequestId, RequestSummary>> {
        let namespaces = &self.releases.auth.namespaces_of(caller).await?;
        let leads = |before: Option<RequestId>, count| async move {
            let before = before.as_ref().map(|id| &id.serial);
            let each = namespaces.iter().map(|it| self.store.recent_requests(it, before, count));
            let mut ids = try_join_all(each).await?.concat();
            ids.retain(|id| filter.since.is_none_or(|since| id.serial.created() >= since));
            Ok(paging::newest(ids, count))
        };
        let read = |id| async move {
            match self.summary_if_wanted(caller, filter, id).await {
                // Its jobs are stored beside it, and may not be there yet.
                Err(Problem { code: Code::NotFound, .. }) => Ok(None),
                summary => summary,
            }
        };
        let before = before.map(|serial| RequestId { serial, namespace: Default::default() });
        paging::search(before, limit, leads, read).await
    }

    async fn summary_if_wanted(
        &self,
        caller: &Caller,
        filter: &JobFilter,
        id: RequestId,
    ) -> Result<Option<RequestSummary>> {
        let request = self.try_find(&id).await?.filter(|request| request.is_shown_to(caller));
        let Some(request) = request else { return Ok(None) };
        let mut summary = RequestSummary::of(id, &request);
        let has_name = summary.tags.iter().any(|it| filter.has_name(&it.name));
        if !has_name || !self.has_target(&request, filter).await? {
            return Ok(None);
        }
        // Most requests have succeeded, which a plain one's outcome shows without its jobs.
        let outcome = match request {
            Stored::Plain(_) => self.store.request_outcome(&summary.id).await?,
            Stored::Managed(_) => None,
        };
        match outcome.filter(|outcome| outcome.succeeded) {
            Some(outcome) => summary.is_superseded = outcome.superseded,
            None => {
                summary = summary.at(&self.state_of(&request, self.asked(&request).await?).await?)
            }
        }
        Ok(filter.has_status(summary.status).then_some(summary))
    }

    async fn has_target(&self, request: &Stored, filter: &JobFilter) -> Result<bool> {
        let Some(selector) = &filter.target else { return Ok(true) };
        match request {
            Stored::Plain(request) => {
                for build in request.builds.iter().filter(|it| selector.may_match(&it.target)) {
                    if selector.matches(&self.store.require_job(&build.job).await?.target) {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
            Stored::Managed(request) => {
                let mut targets = request.models.iter().flat_map(|model| &model.targets);
                Ok(targets.any(|it| selector.matches(&it.offer.target)))
            }
        }
    }
}
