//! Requests, from their acceptance to their verdict.
//!
//! A plain request is one model whose jobs are known at once, and whose tag moves when they have
//! succeeded. Any other is managed: the coordinator takes it through the steps that
//! [`trtfarm_core::managed::advance`] names.

mod benchmark;
mod fill;
mod intake;
mod list;
mod managed;
mod plain;
mod resolve;
mod retry;
mod steps;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::try_join_all;
use trtfarm_base::time::Clock;
use trtfarm_core::api::{Build, Lookup, NewRequest, RequestState, Submission};
use trtfarm_core::check::Check;
use trtfarm_core::id::{JobId, RequestId};
use trtfarm_core::job::Status;
use trtfarm_core::lock::ProjectLock;
use trtfarm_core::managed::{ManagedRequest, Model};
use trtfarm_core::name::{Name, Namespace, Tag, Tagged};
use trtfarm_core::record::{Effect, Format, Request};
use trtfarm_core::spec::Role;
use trtfarm_core::token::TokenRole;
use trtfarm_core::{Code, Digest, Problem, Result, Timestamp};
use trtfarm_store::{RequestRef, Store};

pub use self::intake::Intake;
use self::intake::Wanted;
pub(crate) use self::list::RequestSummary;
use crate::auth::Caller;
use crate::jobs::Jobs;
use crate::new_serial;
use crate::order::next_order;
use crate::releases::Releases;

const MAX_MODELS: usize = 1000;
/// The most models times targets.
const MAX_BUILDS: usize = 10_000;

pub struct Requests {
    pub(crate) store: Arc<Store>,
    pub(crate) intake: Intake,
    pub(crate) jobs: Arc<Jobs>,
    pub(crate) releases: Arc<Releases>,
    pub(crate) running: managed::Running,
    pub(crate) clock: Clock,
}

enum Stored {
    Plain(Box<Request>),
    Managed(Arc<ManagedRequest>),
}

impl Stored {
    fn tags(&self) -> Vec<Tagged> {
        let tagged = |name: &Name, tag: &Tag| Tagged { name: name.clone(), tag: tag.clone() };
        match self {
            Self::Plain(request) => vec![tagged(&request.name, &request.tag)],
            Self::Managed(request) => {
                request.models.iter().map(|it| tagged(&it.asked.name, &it.asked.tag)).collect()
            }
        }
    }

    fn is_shown_to(&self, caller: &Caller) -> bool {
        let has_all = self.tags().iter().all(|it| caller.scope.has_name(&it.name));
        has_all && caller.allow(&[TokenRole::Submit]).is_ok()
    }
}

/// Ends the unfinished builds of a cancelled request. Their jobs may go on for another request.
fn show_as_cancelled(builds: &mut [Build], when: Timestamp) {
    for build in builds.iter_mut().filter(|build| !build.status.is_finished()) {
        build.status = Status::Cancelled;
        build.finished = Some(when);
        build.waiting = None;
        build.progress = None;
    }
}

impl Requests {
    pub async fn submit(&self, caller: &Caller, request: NewRequest) -> Result<RequestState> {
        caller.allow_requesting(&request)?;
        if request.models.iter().flat_map(|it| &it.variations).any(|it| it.benchmark.is_some()) {
            return Err(Problem::input("a request to build cannot have a `benchmark`")
                .hint("Use POST /v1/benchmarks."));
        }
        let with_effect = |model: Submission| (model.effect(), model);
        let NewRequest { models, lock, together } = request;
        let models = models.into_iter().map(with_effect).collect();
        self.with_refit_costs(Box::pin(self.accept(caller, models, lock, together)).await?).await
    }

    async fn with_refit_costs(&self, mut state: RequestState) -> Result<RequestState> {
        try_join_all(state.builds.iter_mut().map(|build| self.jobs.add_refit_cost(build))).await?;
        Ok(state)
    }

    pub async fn look_up(
        &self,
        caller: &Caller,
        asked: Submission,
        with_order: bool,
    ) -> Result<Lookup> {
        caller.allow_submitting(&asked)?;
        self.intake.look_up(asked, with_order).await
    }

    async fn accept(
        &self,
        caller: &Caller,
        models: Vec<(Effect, Submission)>,
        lock: Option<ProjectLock>,
        together: bool,
    ) -> Result<RequestState> {
        if !(1..=MAX_MODELS).contains(&models.len()) {
            return Err(Problem::input(format!("a request needs 1 to {MAX_MODELS} models")));
        }
        let tags = models.iter().map(|(_, it)| (it.name.clone(), it.tag.clone())).collect();
        let models = self.resolve_all(models).await?;
        let wanted: Vec<Wanted<'_>> = models.iter().flat_map(resolve::first_wanted).collect();
        self.intake.check_quota(caller, &wanted).await?;
        try_join_all(wanted.iter().map(|one| self.allow_import(caller, one))).await?;

        let mut needed = BTreeMap::<Namespace, BTreeSet<Digest>>::new();
        for model in &models {
            let files = model.files().into_iter().map(|file| file.sha256);
            needed.entry(model.asked.name.namespace.clone()).or_default().extend(files);
        }
        for one in &wanted {
            needed.entry(one.namespace().clone()).or_default().insert(one.key());
        }
        let order = next_order(&self.store, &self.clock, tags).boxed().shared();
        let record = async {
            let namespace = models[0].asked.name.namespace.clone();
            let id = RequestId { serial: order.clone().await?, namespace };
            match &models[..] {
                [only] if only.asked.is_plain() && lock.is_none() => {
                    Box::pin(self.accept_plain(caller, &id, only, &wanted)).await
                }
                _ => {
                    try_join_all(models.iter().map(|model| self.require_files(model))).await?;
                    try_join_all(wanted.iter().map(|one| self.intake.import(one))).await?;
                    let request = ManagedRequest {
                        format: Format::default(),
                        id: id.clone(),
                        created: self.clock.now(),
                        submitter: caller.token_id(),
                        submitter_label: caller.token_label(),
                        models: models.clone(),
                        lock,
                        together: together && models.len() > 1,
                        checkout: caller.checkout.clone(),
                    };
                    self.accept_managed(request).await
                }
            }
        };
        let writer = new_serial(&self.clock);
        let protected = self.store.protecting(&writer, needed.into_iter().collect(), record);
        // The order is read while the protection is written.
        tokio::join!(order.clone(), protected).1
    }

    async fn resolve_all(&self, models: Vec<(Effect, Submission)>) -> Result<Vec<Model>> {
        let mut resolved: Vec<Model> = Vec::new();
        let mut builds = 0;
        for (effect, asked) in models {
            if resolved.iter().any(|other| other.asked.name == asked.name) {
                return Err(Problem::input(format!("the request has {} twice", asked.name))
                    .hint("Give it once, with `variations` for the targets that differ."));
            }
            let model = self.intake.resolve(asked, effect).await?;
            for target in &model.targets {
                model
                    .asked
                    .for_target(&target.offer.target)
                    .checks()
                    .try_for_each(Check::validate)?;
            }
            builds += model.targets.len();
            if builds > MAX_BUILDS {
                return Err(Problem::new(
                    Code::TooLarge,
                    format!("a request may have {MAX_BUILDS} builds"),
                )
                .hint("Split it by models."));
            }
            resolved.push(model);
        }
        Ok(resolved)
    }

    /// Passes whatever brings no plan.
    async fn allow_import(&self, caller: &Caller, wanted: &Wanted<'_>) -> Result<()> {
        let spec = &wanted.own.spec;
        if !spec.has(Role::Plan) || wanted.own.benchmark.is_some() {
            return Ok(());
        }
        for source in spec.sources(Role::Plan).chain(spec.sources(Role::Plugin)) {
            self.intake.files.require(wanted.namespace(), vec![source.file]).await?;
            self.releases.auth.allow_import(caller, wanted.namespace(), source.file.sha256).await?;
        }
        Ok(())
    }

    async fn require_files(&self, model: &Model) -> Result<()> {
        let distinct = BTreeSet::from_iter(model.files());
        self.intake.files.require(&model.asked.name.namespace, distinct.into_iter().collect()).await
    }

    async fn try_find(&self, id: &RequestId) -> Result<Option<Stored>> {
        if let Some(request) = self.find_managed(id).await? {
            return Ok(Some(Stored::Managed(request)));
        }
        Ok(self.store.request(id).await?.map(|request| Stored::Plain(Box::new(request))))
    }

    async fn find(&self, id: &RequestId) -> Result<Stored> {
        self.try_find(id).await?.ok_or_else(|| {
            Problem::new(Code::NotFound, format!("there is no request {id}"))
                .hint("Check TRTFARM_URL. `gc` removes old requests, and their plans stay.")
        })
    }

    async fn asked(&self, request: &Stored) -> Result<NewRequest> {
        Ok(match request {
            Stored::Plain(request) => NewRequest::of(vec![self.submission_of(request).await?]),
            Stored::Managed(request) => request.asked(),
        })
    }

    /// What was asked, and what has come of it. Any step that is due is taken first, so a verdict
    /// of success means that the tags have moved.
    pub async fn state(&self, caller: &Caller, id: &RequestId) -> Result<RequestState> {
        caller.allow_namespace(&id.namespace)?;
        let request = self.find(id).await?;
        let asked = self.asked(&request).await?;
        caller.allow_seeing(&asked)?;
        self.with_refit_costs(self.state_of(&request, asked).await?).await
    }

    /// The same, whoever asks, unless `gc` has removed the request.
    pub(crate) async fn find_state(&self, id: &RequestId) -> Result<Option<RequestState>> {
        let Some(request) = self.try_find(id).await? else { return Ok(None) };
        Ok(Some(self.state_of(&request, self.asked(&request).await?).await?))
    }

    async fn state_of(&self, request: &Stored, asked: NewRequest) -> Result<RequestState> {
        match request {
            Stored::Plain(request) => Box::pin(self.plain_state(request, asked)).await,
            Stored::Managed(request) => self.managed_state(request).await,
        }
    }

    /// Whether a request is stored, and the caller may see it.
    pub(crate) async fn is_shown_to(&self, caller: &Caller, id: &RequestId) -> Result<bool> {
        Ok(self.try_find(id).await?.is_some_and(|request| request.is_shown_to(caller)))
    }

    /// Ends a request that has not ended, and returns the jobs that it was waiting for.
    pub(crate) async fn cancel(&self, caller: &Caller, id: &RequestId) -> Result<Vec<JobId>> {
        caller.allow_namespace(&id.namespace)?;
        let request = self.find(id).await?;
        caller.allow_requesting(&self.asked(&request).await?)?;
        let (jobs, waiter) = match request {
            Stored::Plain(request) => {
                (self.cancel_plain(&request).await?, RequestRef::Plain(id.serial.clone()))
            }
            Stored::Managed(request) => {
                (self.cancel_managed(&request).await?, RequestRef::Managed(id.clone()))
            }
        };
        try_join_all(jobs.iter().map(|job| self.store.stop_waiting(job, waiter.clone()))).await?;
        Ok(jobs)
    }

    /// Carries on each request that was waiting for `job`.
    pub(crate) async fn job_ended(&self, job: &JobId) -> Result<()> {
        for waiter in self.store.requests_waiting_for(job).await? {
            match self.find_by(&waiter, &job.namespace).await? {
                Some(Stored::Plain(request)) => self.carry_on_plain(&request).await?,
                Some(Stored::Managed(request)) => {
                    self.advance(&request).await?;
                }
                None => tracing::warn!(%job, "request {waiter} is missing from the store"),
            }
            self.store.stop_waiting(job, waiter).await?;
        }
        Ok(())
    }

    async fn find_by(&self, reference: &RequestRef, within: &Namespace) -> Result<Option<Stored>> {
        Ok(match reference {
            RequestRef::Plain(serial) => {
                let id = RequestId { serial: serial.clone(), namespace: within.clone() };
                self.store.request(&id).await?.map(|request| Stored::Plain(Box::new(request)))
            }
            RequestRef::Managed(id) => self.find_managed(id).await?.map(Stored::Managed),
        })
    }
}
