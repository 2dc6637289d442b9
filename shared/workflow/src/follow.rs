//! Follows requests and jobs until they end. The farm does all of the work, so stopping this
//! changes nothing.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use trtfarm_client::Client;
use trtfarm_core::api::{Build, Builds, Released, RequestState};
use trtfarm_core::id::{JobId, RequestId};
use trtfarm_core::job::Status;
use trtfarm_core::limits::{Criterion, Finding};
use trtfarm_core::waiting::WaitReason;
use trtfarm_core::{Code, Problem, Result};

use crate::Progress;

/// How long a wait outlasts an unreachable farm, as when its coordinator restarts.
pub const RETRY_DEADLINE: Duration = Duration::from_secs(300);
const POLL_SECONDS: u64 = 2;

/// The latest that is known of some work.
#[derive(Default)]
pub struct Followed {
    /// The requests that were made or named, as opposed to those that single jobs belong to.
    pub requests: Vec<RequestId>,
    pub builds: Vec<Build>,
    pub findings: Vec<Finding>,
    /// The tags that lack these builds' plans, because a later request had given them others.
    pub superseded: Vec<Released>,
    /// Whether the models' tags were to move all at once or not at all.
    pub together: bool,
}

impl From<Builds> for Followed {
    fn from(Builds { request, builds }: Builds) -> Self {
        Self { requests: Vec::from_iter(request), builds, ..Self::default() }
    }
}

impl Followed {
    /// The work with these ids, each of a job or of a request.
    pub async fn look_up(client: &Client, ids: &[JobId]) -> Result<Self> {
        let mut all = Self::default();
        for one in try_join_all(ids.iter().map(|id| look_up_one(client, id))).await? {
            all.requests.extend(one.request);
            all.builds.extend(one.builds);
        }
        Ok(all)
    }

    /// Updates this in place, so that it holds the latest state even if the wait is dropped.
    pub async fn until_finished(&mut self, client: &Client, progress: &dyn Progress) -> Result<()> {
        let was_settled = self.builds.iter().all(|it| it.status.is_finished() && !it.provisional);
        let is_one_model = self.builds.iter().all(|build| build.name == self.builds[0].name);
        let follower = Follower { client, progress, is_one_model };
        try_join_all(self.builds.iter_mut().map(|build| follower.follow_build(build))).await?;
        // The farm answers a cache hit only once it has moved the tag.
        if was_settled && self.builds.iter().all(|build| build.cached) {
            return Ok(());
        }
        let deciding =
            self.builds.iter().filter(|it| it.provisional).filter_map(|it| it.request.as_ref());
        let requests: BTreeSet<RequestId> = deciding.chain(&self.requests).cloned().collect();
        for id in requests {
            self.take_verdict(follower.verdict(&id).await?)?;
        }
        Ok(())
    }

    fn take_verdict(&mut self, state: RequestState) -> Result<()> {
        let mut names = BTreeSet::new();
        for build in self.builds.iter_mut().filter(|it| it.request.as_ref() == Some(&state.id)) {
            if let Some(last) = counterpart(&state, build).filter(|it| it.provisional) {
                *build = last.clone();
            }
            names.insert(build.name.clone());
        }
        let together = state.asked.together;
        self.together |= together;
        // A lock that would change holds back every model.
        let concerns =
            |it: &Finding| names.contains(&it.name) || it.check == Criterion::Lock || together;
        self.findings.extend(state.findings.into_iter().filter(concerns));
        let is_passed_over = |it: &Released| it.superseded && names.contains(&it.name);
        self.superseded.extend(state.releases.into_iter().filter(is_passed_over));
        if let Some(problem) = state.error {
            return Err(problem);
        }
        // Whoever follows one model's job has not seen the failure of another's.
        let is_explained = self.findings.iter().any(|it| !it.optional)
            || self.builds.iter().any(|it| !it.optional && it.status != Status::Succeeded);
        if together && state.status == Status::Failed && !is_explained {
            let message = format!("another model of request {} failed, so no tag moved", state.id);
            return Err(Problem::new(Code::CheckFailed, message)
                .hint(format!("See `trtfarm request {}`.", state.id)));
        }
        // Its jobs may have gone on, for another request that shares them.
        if state.status == Status::Cancelled
            && self.builds.iter().all(|it| it.status != Status::Cancelled)
        {
            let message = format!("request {} was cancelled", state.id);
            return Err(
                Problem::new(Code::CheckFailed, message).hint("`trtfarm retry` makes it again.")
            );
        }
        Ok(())
    }

    /// Cancels all that has not ended, even what other requests wait for.
    pub async fn cancel(&mut self, client: &Client) -> Result<()> {
        for id in &self.requests {
            let state = client.cancel_request(id).await?;
            for build in &mut self.builds {
                if let Some(last) = counterpart(&state, build).filter(|it| it.provisional) {
                    client.cancel(&last.job).await?;
                    *build = last.clone();
                }
            }
        }
        for build in self.builds.iter_mut().filter(|build| !build.status.is_finished()) {
            *build = updated(build, client.cancel(&build.job).await?);
        }
        Ok(())
    }
}

async fn look_up_one(client: &Client, id: &JobId) -> Result<Builds> {
    let mut build = match client.job(id, 0).await {
        Err(no_job @ Problem { code: Code::NotFound, .. }) => {
            return match client.request(&id.as_request()).await {
                Err(Problem { code: Code::NotFound, .. }) => Err(no_job),
                state => Ok(state?.into()),
            };
        }
        build => build?,
    };
    if build.provisional
        && let Some(request) = &build.request
    {
        match client.request(request).await {
            Ok(state) => build = counterpart(&state, &build).cloned().unwrap_or(build),
            // A job can outlast the request that started it.
            Err(Problem { code: Code::NotFound, .. }) => build.provisional = false,
            Err(problem) => return Err(problem),
        }
    }
    Ok(Builds { request: None, builds: vec![build] })
}

/// What a request has for the model and target of `build`.
fn counterpart<'a>(state: &'a RequestState, build: &Build) -> Option<&'a Build> {
    state.builds.iter().find(|it| it.name == build.name && it.target == build.target)
}

/// `job` as it is now, in the role that it has in `build`'s request.
fn updated(build: &Build, job: Build) -> Build {
    Build {
        name: build.name.clone(),
        // The job may be its twin's.
        target: build.target.clone(),
        tuning: build.tuning.clone(),
        request: build.request.clone(),
        provisional: build.provisional,
        shared: build.shared,
        optional: build.optional,
        batch_search: build.batch_search.clone().or(job.batch_search.clone()),
        ..job
    }
}

/// Nobody waits for an optional target that has no agent online.
fn is_awaited(build: &Build) -> bool {
    let reason = build.waiting.as_ref().map(|waiting| waiting.reason);
    let is_left_behind =
        build.optional && matches!(reason, Some(WaitReason::Offline | WaitReason::Unable));
    !build.status.is_finished() && !is_left_behind
}

struct Follower<'a> {
    client: &'a Client,
    progress: &'a dyn Progress,
    is_one_model: bool,
}

impl Follower<'_> {
    /// Follows one model on one target, through every job that its request has for it.
    async fn follow_build(&self, build: &mut Build) -> Result<()> {
        let mut trials_told = 0;
        while is_awaited(build) {
            self.tell_trials(build, &mut trials_told);
            self.follow_job(build).await?;
            if build.provisional
                && let Some(request) = &build.request
            {
                let state = self.client.with_retries_for(RETRY_DEADLINE).request(request).await?;
                *build = counterpart(&state, build).unwrap_or(build).clone();
                self.tell_trials(build, &mut trials_told);
            }
        }
        Ok(())
    }

    fn tell_trials(&self, build: &Build, told: &mut usize) {
        for trial in build.tuning.iter().flat_map(|it| &it.candidates).skip(*told) {
            self.progress.candidate_ended(build, trial);
            *told += 1;
        }
        let Some(search) = &build.batch_search else { return };
        for trial in search.trials.iter().skip(*told) {
            self.progress.trial_ended(build, trial, search.budget_bytes);
            *told += 1;
        }
    }

    async fn follow_job(&self, build: &mut Build) -> Result<()> {
        let mut label = match self.is_one_model {
            true => build.target.to_string(),
            false => format!("{} for {}", build.name, build.target),
        };
        if let Some(search) = build.batch_search.as_ref().filter(|it| it.max_batch.is_none()) {
            label = format!("{label}, trial {}", search.trials.len() + 1);
        }
        if let Some(tuning) = &build.tuning {
            label = format!("{label}, candidate {}", tuning.candidates.len() + 1);
        }
        if let Some(twin) = &build.lineage.built_on {
            label = format!("{label}, on {twin}");
        }
        let meter = self.progress.meter(&label);
        let mut attempts_told = 0;
        let mut since = Instant::now();
        while is_awaited(build) {
            for attempt in build.attempts.iter().skip(attempts_told) {
                let Some(why) = &attempt.lost else { break };
                let agent = &attempt.agent_name;
                self.progress
                    .warn(&format!("{}: the attempt on {agent} was lost: {why}", build.target));
                attempts_told += 1;
                since = Instant::now();
            }
            self.progress.job_is(&meter, build, since.elapsed());
            let job = match self.client.job(&build.job, POLL_SECONDS).await {
                Err(problem) if problem.is_transient() => {
                    meter.show("the farm is not answering; still waiting", "");
                    self.client.with_retries_for(RETRY_DEADLINE).job(&build.job, 0).await?
                }
                job => job?,
            };
            *build = updated(build, job);
        }
        Ok(())
    }

    /// A request's state once it has a verdict, which may wait for jobs that are not being followed.
    async fn verdict(&self, id: &RequestId) -> Result<RequestState> {
        let client = self.client.with_retries_for(RETRY_DEADLINE);
        loop {
            let state = client.request(id).await?;
            let awaited = state.builds.iter().find(|it| !it.optional && !it.status.is_finished());
            match awaited {
                Some(build) if !state.status.is_finished() => {
                    client.job(&build.job, POLL_SECONDS).await?;
                }
                _ => return Ok(state),
            }
        }
    }
}
