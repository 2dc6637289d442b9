//! A plain request: one model, whose tag moves once its jobs have succeeded.

use std::collections::BTreeMap;

use futures::future::{join_all, try_join_all};
use futures::{StreamExt, TryStreamExt};
use trtfarm_core::api::{Build, NewRequest, Released, RequestState, Submission, Variation};
use trtfarm_core::id::{JobId, RequestId};
use trtfarm_core::job::Status;
use trtfarm_core::managed::{self, Model};
use trtfarm_core::record::{Effect, Ending, Format, Request, RequestOutcome, RequestedBuild};
use trtfarm_core::tag::Applied;
use trtfarm_core::{Result, Timestamp};
use trtfarm_store::RequestRef;

use super::intake::{Answer, Origin, Wanted};
use super::{Requests, show_as_cancelled};
use crate::auth::Caller;

const READ_AT_ONCE: usize = 16;

impl Requests {
    pub(super) async fn accept_plain(
        &self,
        caller: &Caller,
        id: &RequestId,
        model: &Model,
        wanted: &[Wanted<'_>],
    ) -> Result<RequestState> {
        let asked = &model.asked;
        // Nothing is written before the files are known to be there, and an import checks its own.
        let survey = async {
            try_join_all(wanted.iter().map(|one| self.intake.import(one))).await?;
            try_join_all(wanted.iter().map(|one| self.intake.survey(one))).await
        };
        let ((), found) = tokio::try_join!(self.require_files(model), survey)?;
        let origin = Origin {
            submitter: caller.token_id(),
            request: RequestRef::Plain(id.serial.clone()),
            provisional: false,
        };
        let answer = |(one, found)| self.intake.answer(one, found, &origin);
        let answers = try_join_all(wanted.iter().zip(found).map(answer)).await?;

        let request = record(caller, id, model, &answers, self.clock.now());
        let filed = try_join_all(answers.iter().map(|answer| self.intake.file_job(asked, answer)));
        tokio::try_join!(self.store.add_request(&request), filed)?;
        // Only an open request keeps `gc` off the files that its jobs will read.
        self.store.open_request(&request).await?;
        let awaited = answers.iter().filter(|answer| answer.hit.is_none());
        join_all(awaited.map(|answer| self.intake.enqueue(&answer.job, asked.priority))).await;

        let view = async |(Answer { job, hit, joined }, requested): (Answer, &RequestedBuild)| {
            let build = match hit {
                Some(plan) => plan.describe(Build {
                    status: Status::Succeeded,
                    cached: true,
                    ..Build::queued(&job)
                }),
                None => self.jobs.view(&job).await?,
            };
            Result::Ok(Build { shared: joined, ..answering(&request, requested, build) })
        };
        let builds = try_join_all(answers.into_iter().zip(&request.builds).map(view)).await?;
        // A job that ended before the request was open did not see it waiting.
        let applied = self.settle(&request).await?;
        let asked = NewRequest::of(vec![asked.clone()]);
        Ok(state(&request, asked, builds, applied))
    }

    /// For a request whose job has ended. One that was cancelled may still be marked as waiting.
    pub(super) async fn carry_on_plain(&self, request: &Request) -> Result<()> {
        match self.store.request_outcome(&request.full_id()).await? {
            // Whoever wrote that may have been killed before the request had stopped pending.
            Some(_) => self.store.stop_pending(&request.name, &request.tag, &request.id).await,
            None => self.settle(request).await.map(drop),
        }
    }

    /// Moves a request's tag once every job that is not optional has succeeded, and records its end
    /// once all have ended. Says where the tag stands, if the request has been applied to it.
    pub(super) async fn settle(&self, request: &Request) -> Result<Option<Applied>> {
        let read = |build: RequestedBuild| async move {
            let ending = match build.hit {
                Some(manifest) => Some(Ending::Succeeded { manifest }),
                None => self.store.outcome(&build.job).await?.map(|outcome| outcome.ending),
            };
            Result::Ok((build, ending))
        };
        let mut endings =
            futures::stream::iter(request.builds.clone()).map(read).buffered(READ_AT_ONCE);
        let mut built = BTreeMap::new();
        let mut succeeded = true;
        let mut has_ended = true;
        while let Some((build, ending)) = endings.try_next().await? {
            match ending {
                Some(Ending::Succeeded { manifest }) => {
                    built.insert(build.target, manifest);
                }
                Some(_) => succeeded &= build.optional,
                None if build.optional => has_ended = false,
                None => return Ok(None),
            }
        }
        let moves_tag = succeeded && !built.is_empty() && request.effect != Effect::Trial;
        let applied =
            if moves_tag { self.releases.apply(&request.change(), &built).await? } else { None };
        if has_ended {
            self.store.end_request(request, &RequestOutcome::new(succeeded, applied)).await?;
        } else if moves_tag || !succeeded {
            // What is left can only add to this release, so later requests need not allow for it.
            self.store.stop_pending(&request.name, &request.tag, &request.id).await?;
        }
        Ok(applied)
    }

    pub(super) async fn plain_builds(&self, request: &Request) -> Result<Vec<Build>> {
        let view = |requested: RequestedBuild| async move {
            let job = self.store.require_job(&requested.job).await?;
            let build = match requested.hit {
                Some(manifest) => self.jobs.view_hit(&job, manifest).await?,
                None => Build {
                    shared: job.request.as_ref() != Some(&request.id),
                    ..self.jobs.view(&job).await?
                },
            };
            Ok(answering(request, &requested, build))
        };
        futures::stream::iter(request.builds.clone())
            .map(view)
            .buffered(READ_AT_ONCE)
            .try_collect()
            .await
    }

    pub(super) async fn plain_state(
        &self,
        request: &Request,
        asked: NewRequest,
    ) -> Result<RequestState> {
        let mut builds = self.plain_builds(request).await?;
        let Some(outcome) = self.store.request_outcome(&request.full_id()).await? else {
            return Ok(state(request, asked, builds, self.settle(request).await?));
        };
        if outcome.cancelled {
            // Its record does not say when that was.
            show_as_cancelled(&mut builds, request.created());
        }
        let mut state = state(request, asked, builds, outcome.applied());
        if outcome.cancelled && !outcome.succeeded {
            state.status = Status::Cancelled;
        }
        Ok(state)
    }

    pub(super) async fn cancel_plain(&self, request: &Request) -> Result<Vec<JobId>> {
        let builds = self.plain_builds(request).await?;
        if self.store.request_outcome(&request.full_id()).await?.is_none() {
            let applied = self.settle(request).await?;
            let succeeded = managed::status(&builds, &[]) == Status::Succeeded;
            let outcome =
                RequestOutcome { cancelled: true, ..RequestOutcome::new(succeeded, applied) };
            self.store.end_request(request, &outcome).await?;
        }
        Ok(builds
            .into_iter()
            .filter(|build| !build.status.is_finished())
            .map(|build| build.job)
            .collect())
    }

    /// What was asked, as far as a request's record and its jobs say.
    pub(super) async fn submission_of(&self, request: &Request) -> Result<Submission> {
        let jobs =
            try_join_all(request.builds.iter().map(|it| self.store.require_job(&it.job))).await?;
        let mut variations = Vec::new();
        for (build, job) in request.builds.iter().zip(&jobs) {
            let is_hit = build.hit.is_some();
            // The check of a cache hit's job is that of an earlier request.
            let check = if is_hit { None } else { job.check.clone() };
            variations.push(Variation {
                rebuild: !is_hit && job.generation > 1 && job.makes_a_plan(),
                ..Variation::new(build.target.clone(), job.spec.clone(), check)
            });
        }
        // The job that this request started has its priority and its time limit.
        let own =
            jobs.iter().find(|job| job.request.as_ref() == Some(&request.id)).unwrap_or(&jobs[0]);
        let optional = request.builds.iter().filter(|build| build.optional);
        let targets = jobs.iter().map(|job| &job.target);
        Ok(Submission {
            variations,
            optional: optional.map(|build| build.target.clone()).collect(),
            set: Some(request.spec),
            order: request.order.clone(),
            trial: request.effect == Effect::Trial,
            budgets: request.budgets.clone(),
            note: request.note.clone(),
            priority: own.priority,
            time_limit_seconds: own.time_limit_seconds,
            ..Submission::new(request.name.clone(), request.tag.clone(), own.spec.clone(), targets)
        })
    }
}

fn record(
    caller: &Caller,
    id: &RequestId,
    model: &Model,
    answers: &[Answer],
    now: Timestamp,
) -> Request {
    let asked = &model.asked;
    let requested = |Answer { job, hit, .. }: &Answer| RequestedBuild {
        target: job.target.id().clone(),
        job: job.id.clone(),
        hit: hit.as_ref().map(|plan| plan.digest),
        optional: asked.optional.contains(job.target.id()),
    };
    let mut budgets = asked.budgets.clone();
    budgets.retain(|target, _| answers.iter().any(|answer| answer.job.target.id() == target));
    Request {
        format: Format::default(),
        id: id.serial.clone(),
        created: Some(now),
        order: asked.order.as_ref().map(|order| order.min(&id.serial).clone()),
        name: asked.name.clone(),
        tag: asked.tag.clone(),
        spec: asked.release_digest(),
        builds: answers.iter().map(requested).collect(),
        submitter: caller.token_id(),
        submitter_label: caller.token_label(),
        effect: model.effect,
        budgets,
        checkout: caller.checkout.clone(),
        note: asked.note.clone(),
    }
}

/// A job as an answer to `request`, which may not be the one that started it.
fn answering(request: &Request, requested: &RequestedBuild, build: Build) -> Build {
    Build {
        name: request.name.clone(),
        request: Some(request.full_id()),
        provisional: false,
        // A fill's plans join the tag one by one, and yet each must succeed for the fill to.
        optional: requested.optional && request.effect != Effect::Fill,
        ..build
    }
}

fn state(
    request: &Request,
    asked: NewRequest,
    builds: Vec<Build>,
    applied: Option<Applied>,
) -> RequestState {
    let created = request.created();
    let ends: Option<Vec<_>> = builds.iter().map(|build| build.finished).collect();
    let released = |Applied { revision, superseded }| Released {
        name: request.name.clone(),
        tag: request.tag.clone(),
        revision,
        superseded,
    };
    RequestState {
        id: request.full_id(),
        status: managed::status(&builds, &[]),
        submitter: request.submitter.clone(),
        submitter_label: request.submitter_label.clone(),
        checkout: request.checkout.clone(),
        asked,
        builds,
        findings: Vec::new(),
        releases: applied.map(released).into_iter().collect(),
        error: None,
        created,
        finished: ends.map(|ends| ends.into_iter().fold(created, Ord::max)),
    }
}
