//! Takes a managed request through its steps. Each can be repeated, by any coordinator.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use quick_cache::sync::Cache;
use tokio::sync::Mutex;
use trtfarm_core::Result;
use trtfarm_core::api::{Build, RequestState};
use trtfarm_core::id::{JobId, RequestId};
use trtfarm_core::job::Status;
use trtfarm_core::managed::{
    self, Action, History, JobStep, ManagedRequest, Next, Standing, Step, StepId, Taken,
};
use trtfarm_core::record::Format;
use trtfarm_core::tag::Change;
use trtfarm_store::RequestRef;

use super::{Requests, show_as_cancelled};

const STEPS_AT_ONCE: usize = 16;

/// What this coordinator has read of the requests that it has worked on. It only saves reading.
pub struct Running(Cache<RequestId, Arc<Known>>);

impl Default for Running {
    fn default() -> Self {
        Self(Cache::new(1024))
    }
}

struct Known {
    request: Arc<ManagedRequest>,
    /// Held while the request is advanced, so that one coordinator does not race itself.
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    history: History,
    /// The jobs whose end is known to wake the request.
    marked: BTreeSet<JobId>,
    /// The jobs that it was waiting for, if it had nothing else to do when it was last advanced.
    awaited: Option<Vec<JobId>>,
}

impl Requests {
    fn known(&self, request: &Arc<ManagedRequest>) -> Arc<Known> {
        let new = || {
            let known = Known { request: Arc::clone(request), progress: Mutex::default() };
            Ok::<_, std::convert::Infallible>(Arc::new(known))
        };
        let Ok(known) = self.running.0.get_or_insert_with(&request.id, new);
        known
    }

    pub(super) async fn find_managed(&self, id: &RequestId) -> Result<Option<Arc<ManagedRequest>>> {
        match self.running.0.get(id) {
            Some(known) => Ok(Some(Arc::clone(&known.request))),
            None => Ok(self.store.managed_request(id).await?.map(Arc::new)),
        }
    }

    pub(super) async fn accept_managed(&self, request: ManagedRequest) -> Result<RequestState> {
        self.store.add_managed_request(&request).await?;
        self.managed_state(&Arc::new(request)).await
    }

    pub(super) async fn managed_state(
        &self,
        request: &Arc<ManagedRequest>,
    ) -> Result<RequestState> {
        let Standing { status, builds, findings, releases, error, finished, .. } =
            self.advance(request).await?;
        Ok(RequestState {
            id: request.id.clone(),
            status,
            submitter: request.submitter.clone(),
            submitter_label: request.submitter_label.clone(),
            checkout: request.checkout.clone(),
            asked: request.asked(),
            builds,
            findings,
            releases,
            error,
            created: request.created,
            finished,
        })
    }

    /// Drops what is known of requests that another coordinator has ended. Once `gc` had removed
    /// their verdicts, they would seem to be running again.
    pub(crate) fn forget_all_but(&self, running: &[RequestId]) {
        let running = BTreeSet::from_iter(running);
        self.running.0.retain(|id, _| running.contains(id));
    }

    /// For the reconciler: advances a request, unless all that it waits for is still on the board.
    pub(crate) async fn resume(&self, id: &RequestId) -> Result<()> {
        let Some(request) = self.find_managed(id).await? else {
            return self.store.stop_running(id).await;
        };
        let awaited = self.known(&request).progress.lock().await.awaited.clone();
        if awaited.is_some_and(|jobs| jobs.iter().all(|job| self.intake.board.has(job))) {
            return Ok(());
        }
        if self.advance(&request).await?.finished.is_some() {
            // Whoever wrote its verdict may have been killed just then.
            self.store.close_managed_request(&request).await?;
        }
        Ok(())
    }

    /// Takes every step that is due, and says where the request then stands.
    pub(super) async fn advance(&self, request: &Arc<ManagedRequest>) -> Result<Standing> {
        let known = self.known(request);
        let mut progress = known.progress.lock().await;
        // It is a large future, and many others hold this one.
        Box::pin(self.advance_with(request, &mut progress)).await
    }

    async fn advance_with(
        &self,
        request: &ManagedRequest,
        progress: &mut Progress,
    ) -> Result<Standing> {
        progress.awaited = None;
        loop {
            let (verdict, taken) = tokio::try_join!(
                self.store.verdict(&request.id),
                self.store.steps_taken(&request.id)
            )?;
            if let Some(verdict) = verdict {
                self.running.0.remove(&request.id);
                return Ok(verdict);
            }
            self.read_steps(request, taken, &mut progress.history).await?;
            self.read_jobs(request, progress).await?;
            match managed::advance(request, &progress.history, self.clock.now()) {
                Next::Steps(due) => {
                    let take = |(id, action)| self.take(request, id, action);
                    let taking =
                        futures::stream::iter(due).map(take).buffer_unordered(STEPS_AT_ONCE);
                    progress.history.steps.extend(taking.try_collect::<Vec<_>>().await?);
                }
                Next::Rest(standing) if standing.finished.is_some() => {
                    return self.conclude(request, standing).await;
                }
                Next::Rest(standing) => {
                    progress.awaited = Some(unfinished_jobs(&standing.builds));
                    return Ok(standing);
                }
            }
        }
    }

    /// Adds the steps that other coordinators have taken.
    async fn read_steps(
        &self,
        request: &ManagedRequest,
        mut taken: Vec<StepId>,
        history: &mut History,
    ) -> Result<()> {
        taken.retain(|id| !history.steps.contains_key(id));
        let read = |id| async move {
            Result::Ok(self.store.step(&request.id, id).await?.map(|step| (id, step.taken)))
        };
        let steps: Vec<_> =
            futures::stream::iter(taken).map(read).buffered(STEPS_AT_ONCE).try_collect().await?;
        history.steps.extend(steps.into_iter().flatten());
        Ok(())
    }

    /// Reads again each job that had not ended.
    async fn read_jobs(&self, request: &ManagedRequest, progress: &mut Progress) -> Result<()> {
        let Progress { history, marked, .. } = progress;
        let mut open = Vec::new();
        for (id, taken) in &history.steps {
            if let StepId::Job(step) = id
                && history.builds.get(step).is_none_or(|build| !build.status.is_finished())
            {
                open.push((*step, taken.clone()));
            }
        }
        let was_marked = &*marked;
        let read = |(step, taken)| async move {
            Result::Ok((step, self.follow(request, step, taken, was_marked).await?))
        };
        let builds: BTreeMap<JobStep, Option<Build>> =
            futures::stream::iter(open).map(read).buffered(STEPS_AT_ONCE).try_collect().await?;
        for (step, build) in builds {
            let Some(build) = build else { continue };
            marked.insert(build.job.clone());
            history.builds.insert(step, build);
        }
        Ok(())
    }

    /// The state of a step's job. If that has not ended, this sees to it that it is queued, and
    /// that its end will wake the request.
    async fn follow(
        &self,
        request: &ManagedRequest,
        step: JobStep,
        taken: Taken,
        marked: &BTreeSet<JobId>,
    ) -> Result<Option<Build>> {
        let Taken::Job { job, hit, joined } = taken else { return Ok(None) };
        let record = self.store.require_job(&job).await?;
        if let Some(manifest) = hit {
            return self.jobs.view_hit(&record, manifest).await.map(Some);
        }
        let is_new = !marked.contains(&job);
        if (is_new || !self.intake.board.has(&job)) && self.store.outcome(&job).await?.is_none() {
            // The marker comes before the view, so the job cannot end unseen by both.
            self.store.start_waiting(&job, RequestRef::Managed(request.id.clone())).await?;
            self.intake.enqueue(&record, request.models[step.model].asked.priority).await;
        }
        Ok(Some(Build { shared: joined, ..self.jobs.view(&record).await? }))
    }

    /// Takes a step, and returns the record of it that stands.
    async fn take(
        &self,
        request: &ManagedRequest,
        id: StepId,
        action: Action,
    ) -> Result<(StepId, Taken)> {
        let taken = match action {
            Action::Start { step, wanted, from_twin } => {
                return Ok((id, self.start_job(request, step, *wanted, from_twin).await?));
            }
            Action::Benchmark { step, plan } => {
                return Ok((id, self.start_benchmark(request, step, plan).await?));
            }
            Action::KeepSearch { id, search, winner } => {
                self.store.add_batch_search(id, &search, &winner).await?;
                Taken::KeptSearch
            }
            Action::Release { model, manifests } => {
                let change = request.change(&request.models[model]);
                let applied = self.releases.apply(&change, &manifests).await?;
                // What is left can only add to this release, so later requests need not allow for it.
                self.store.stop_pending(&change.name, &change.tag, &change.request).await?;
                Taken::Released {
                    revision: applied.map(|it| it.revision),
                    superseded: applied.is_some_and(|it| it.superseded),
                }
            }
            Action::ReleaseTogether { models } => {
                let change =
                    |(model, manifests)| (request.change(&request.models[model]), manifests);
                let changes: Vec<(Change, _)> = models.into_iter().map(change).collect();
                let tags = self.releases.apply_together(&changes).await?;
                for (change, _) in &changes {
                    self.store.stop_pending(&change.name, &change.tag, &change.request).await?;
                }
                Taken::ReleasedTogether { tags }
            }
        };
        Ok((id, self.record_step(request, id, taken).await?))
    }

    pub(super) async fn record_step(
        &self,
        request: &ManagedRequest,
        id: StepId,
        taken: Taken,
    ) -> Result<Taken> {
        let step = Step { format: Format::default(), taken };
        Ok(self.store.add_step(&request.id, id, step).await?.taken)
    }

    /// Stores a verdict, and returns the one that stands.
    async fn conclude(&self, request: &ManagedRequest, standing: Standing) -> Result<Standing> {
        let verdict = self.store.add_verdict(&request.id, standing).await?;
        self.store.close_managed_request(request).await?;
        self.running.0.remove(&request.id);
        tracing::info!(request = %request.id, "{}", verdict.status);
        Ok(verdict)
    }

    /// What has been released stays, and nothing more will be.
    pub(super) async fn cancel_managed(&self, request: &Arc<ManagedRequest>) -> Result<Vec<JobId>> {
        let known = self.known(request);
        let mut progress = known.progress.lock().await;
        let mut standing = self.advance_with(request, &mut progress).await?;
        let jobs = unfinished_jobs(&standing.builds);
        if standing.finished.is_some() {
            return Ok(jobs);
        }
        let now = self.clock.now();
        show_as_cancelled(&mut standing.builds, now);
        if !standing.status.is_finished() {
            standing.status = Status::Cancelled;
        }
        standing.finished = Some(now);
        self.conclude(request, standing).await?;
        Ok(jobs)
    }
}

fn unfinished_jobs(builds: &[Build]) -> Vec<JobId> {
    builds
        .iter()
        .filter(|build| !build.status.is_finished())
        .map(|build| build.job.clone())
        .collect()
}
