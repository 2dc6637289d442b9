//! Making a request again.

use trtfarm_core::api::{Build, NewRequest, RequestState, Submission};
use trtfarm_core::id::{JobId, RequestId};
use trtfarm_core::job::Status;
use trtfarm_core::remedy::Remedy;
use trtfarm_core::selector::Selector;
use trtfarm_core::{Problem, Result};

use super::{Requests, Stored};
use crate::auth::Caller;

impl Requests {
    /// Repeats the request that started a job, with `remedy` for that job's model and target.
    /// They come first in the answer.
    pub async fn retry_job(
        &self,
        caller: &Caller,
        id: &JobId,
        remedy: &Remedy,
    ) -> Result<RequestState> {
        let job = self.store.require_job(id).await?;
        let status = self.jobs.view(&job).await?.status;
        let (true, Some(request)) = (status.has_gone_wrong(), job.request_id()) else {
            let message = format!(
                "job {id} is {status}, and only a request's failed or cancelled job can be retried"
            );
            return Err(
                Problem::input(message).hint("`trtfarm build --rebuild` builds anything again.")
            );
        };
        let earlier = self.state(caller, &request).await?;
        let mut asked = again(&earlier);
        if let Some(model) = asked.iter_mut().find(|model| model.name == job.name) {
            // A twin's job shows as its target's own.
            let shown = earlier.builds.iter().find(|it| it.job == *id && it.name == job.name);
            remedy.apply(model, shown.map_or(&job.target, |build| &build.target).id());
        }
        let mut state = self.repeat(caller, &earlier, asked).await?;
        state.builds.sort_by_key(|build| build.name != job.name || build.target != job.target);
        Ok(state)
    }

    pub async fn retry(&self, caller: &Caller, id: &RequestId) -> Result<RequestState> {
        let state = self.state(caller, id).await?;
        if !state.status.has_gone_wrong()
            && !state.builds.iter().any(|it| it.status.has_gone_wrong())
        {
            let message =
                format!("request {id} is {}, and none of its jobs has failed", state.status);
            return Err(
                Problem::input(message).hint("`trtfarm build --rebuild` builds anything again.")
            );
        }
        self.repeat(caller, &state, again(&state)).await
    }

    /// Accepts `asked` under the lock of the `earlier` request, and as from its commit.
    async fn repeat(
        &self,
        caller: &Caller,
        earlier: &RequestState,
        asked: Vec<Submission>,
    ) -> Result<RequestState> {
        caller.allow_requesting(&earlier.asked)?;
        let effects = match self.find(&earlier.id).await? {
            Stored::Plain(request) => vec![request.effect],
            Stored::Managed(request) => request.models.iter().map(|model| model.effect).collect(),
        };
        let models = effects.into_iter().zip(asked).collect();
        let mut caller = caller.clone();
        caller.checkout = earlier.checkout.clone();
        let NewRequest { lock, together, .. } = &earlier.asked;
        let state = self.accept(&caller, models, lock.clone(), *together).await?;
        self.store.note_retry(&earlier.id, &state.id.serial).await?;
        Ok(state)
    }
}

/// The models of a request, with its searches and budgets. They also keep their place in the order
/// of requests, and so undo no later release.
fn again(earlier: &RequestState) -> Vec<Submission> {
    let again = |asked: &Submission| {
        let own: Vec<&Build> = earlier.builds.iter().filter(|it| it.name == asked.name).collect();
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
    earlier.asked.models.iter().map(again).collect()
}
