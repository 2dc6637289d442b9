//! Making a request again.

use trtfarm_core::api::{Build, RequestState, Submission};
use trtfarm_core::id::{JobId, RequestId};
use trtfarm_core::job::Status;
use trtfarm_core::selector::Selector;
use trtfarm_core::{Problem, Result};

use super::{Requests, Stored};
use crate::auth::Caller;

fn has_gone_wrong(status: Status) -> bool {
    matches!(status, Status::Failed | Status::Cancelled)
}

impl Requests {
    /// Repeats the request that started a job. That job's model and target come first in the answer.
    pub async fn retry_job(&self, caller: &Caller, id: &JobId) -> Result<RequestState> {
        let job = self.store.require_job(id).await?;
        let status = self.jobs.view(&job).await?.status;
        let (true, Some(request)) = (has_gone_wrong(status), job.request_id()) else {
            let message = format!(
                "job {id} is {status}, and only a request's failed or cancelled job can be retried"
            );
            return Err(
                Problem::input(message).hint("`trtfarm build --rebuild` builds anything again.")
            );
        };
        let mut state = self.repeat(caller, self.state(caller, &request).await?).await?;
        state.builds.sort_by_key(|build| build.name != job.name || build.target != job.target);
        Ok(state)
    }

    pub async fn retry(&self, caller: &Caller, id: &RequestId) -> Result<RequestState> {
        let state = self.state(caller, id).await?;
        if !has_gone_wrong(state.status) && !state.builds.iter().any(|it| has_gone_wrong(it.status))
        {
            let message =
                format!("request {id} is {}, and none of its jobs has failed", state.status);
            return Err(
                Problem::input(message).hint("`trtfarm build --rebuild` builds anything again.")
            );
        }
        self.repeat(caller, state).await
    }

    /// The new request has the old one's searches, budgets and lock. It also keeps its place in
    /// the order of requests, and so undoes no later release.
    async fn repeat(&self, caller: &Caller, earlier: RequestState) -> Result<RequestState> {
        caller.allow_requesting(&earlier.asked)?;
        let effects = match self.find(&earlier.id).await? {
            Stored::Plain(request) => vec![request.effect],
            Stored::Managed(request) => request.models.iter().map(|model| model.effect).collect(),
        };
        let again = |asked: &Submission| {
            let own: Vec<&Build> =
                earlier.builds.iter().filter(|it| it.name == asked.name).collect();
            let vary = |build: &&Build| {
                let mut variation = asked.for_target(&build.target);
                // What has been rebuilt once is not rebuilt again.
                variation.rebuild &= build.status != Status::Succeeded;
                variation
            };
            Submission {
                targets: own.iter().map(|build| Selector::from(&build.target)).collect(),
                variations: own.iter().map(vary).collect(),
                order: asked.order.iter().chain([&earlier.id.serial]).min().cloned(),
                ..asked.clone()
            }
        };
        let models = effects.into_iter().zip(earlier.asked.models.iter().map(again)).collect();
        // Its models are from the first request's commit, wherever this is asked from.
        let mut caller = caller.clone();
        caller.checkout = earlier.checkout.clone();
        self.accept(&caller, models, earlier.asked.lock.clone(), earlier.asked.together).await
    }
}
