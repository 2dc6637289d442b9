//! A farm in memory, with a T4 and a Nano, as its users see it.

mod agent;
mod bucket;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use trtfarm_base::size::MIB;
use trtfarm_base::time::Clock;
use trtfarm_coordinator::auth::Caller;
use trtfarm_coordinator::bus::MemoryBus;
use trtfarm_coordinator::{Coordinator, Parts};
use trtfarm_core::api::{
    Collected, Moved, NewRequest, NewToken, RequestState, Retention, Submission, TagAction,
    TagMoves, Task, TaskResult,
};
use trtfarm_core::batch::SearchRequest;
use trtfarm_core::check::Check;
use trtfarm_core::file::{Blob, FileIndex};
use trtfarm_core::id::RequestId;
use trtfarm_core::limits::Limits;
use trtfarm_core::lock::ProjectLock;
use trtfarm_core::managed::Standing;
use trtfarm_core::name::{Name, Namespace, Tag};
use trtfarm_core::record::Level;
use trtfarm_core::scope::Scope;
use trtfarm_core::signing::Signer;
use trtfarm_core::spec::{Role, Source, Spec};
use trtfarm_core::tag::TagRevision;
use trtfarm_core::token::{Token, TokenRole};
use trtfarm_core::{Result, Timestamp, fixtures};
use trtfarm_store::Store;
use trtfarm_store::backend::Backend;

pub use self::agent::Gpu::{self, Nano, SmallNano, T4};
pub use self::agent::{Model, graph, model};
pub use self::bucket::{Bucket, Mishap};

pub const LEASE: Duration = Duration::from_secs(20);
pub const NOTHING: [&str; 0] = [];
const AGENT_TOKEN: [u8; 32] = [1; 32];

pub struct Farm {
    pub coordinator: Arc<Coordinator>,
    pub store: Arc<Store>,
    pub bucket: Bucket,
    /// Its token has the label `ci`, and may submit anything.
    pub user: Caller,
    bus: Arc<MemoryBus>,
    clock: Clock,
}

pub fn memory(mib: u64) -> Limits {
    Limits { memory: Some(mib * MIB), ..Limits::default() }
}

pub fn shared_memory(mib: u64) -> Limits {
    Limits { shared_memory: Some(mib * MIB), ..Limits::default() }
}

/// `asked`, with these limits on each of its targets.
pub fn within(limits: Limits, mut asked: Submission) -> Submission {
    for gpu in [T4, Nano] {
        if asked.targets.iter().any(|selector| selector.matches(&gpu.target())) {
            asked.limits.insert(gpu.id(), limits);
        }
    }
    asked
}

/// `asked`, as a search for the largest batch within `mib`.
pub fn searching(mib: u64, asked: Submission) -> Submission {
    let search = SearchRequest { memory: Some(mib * MIB), ..SearchRequest::default() };
    Submission { search: Some(search), ..asked }
}

pub fn new_token(role: TokenRole, scope: Scope) -> NewToken {
    NewToken { role, label: Some("ci".into()), scope, expires_in_seconds: None, max_queued: None }
}

async fn submitter(coordinator: &Coordinator, scope: Scope) -> Caller {
    let issued = coordinator.tokens.create(new_token(TokenRole::Submit, scope)).await.unwrap();
    coordinator.auth.authenticate(Some(issued.token.parse().unwrap()), None).await.unwrap()
}

impl Farm {
    pub async fn start() -> Self {
        let start = Instant::now();
        let clock = Clock::new(move || Timestamp::from_millis(1_700_000_000_000) + start.elapsed());
        Self::on(Bucket::new(clock.clone()), Arc::default(), clock).await
    }

    /// The same farm, through a new coordinator.
    pub async fn second_coordinator(&self) -> Self {
        Self::on(self.bucket.reconnect(), Arc::clone(&self.bus), self.clock.clone()).await
    }

    /// The same, where that coordinator's clock is `ahead`.
    pub async fn coordinator_ahead_by(&self, ahead: Duration) -> Self {
        let right = self.clock.clone();
        let clock = Clock::new(move || right.now() + ahead);
        Self::on(self.bucket.reconnect(), Arc::clone(&self.bus), clock).await
    }

    /// The same, after NATS has lost its data.
    pub async fn with_empty_bus(&self) -> Self {
        Self::on(self.bucket.reconnect(), Arc::default(), self.clock.clone()).await
    }

    async fn on(bucket: Bucket, bus: Arc<MemoryBus>, clock: Clock) -> Self {
        let store = Arc::new(Store::new(Backend::of(bucket.clone()), clock.clone()));
        store.farm_id(trtfarm_coordinator::new_serial(&clock)).await.unwrap();
        let parts = Parts {
            store: Arc::clone(&store),
            bus: bus.clone(),
            signer: Signer::from_seed([7; 32]),
            clock: clock.clone(),
            lease: LEASE,
            add_signing_key: false,
            quotas: Vec::new(),
        };
        let coordinator = Coordinator::for_farm(parts).await.unwrap();
        let for_agents = new_token(TokenRole::Agent, Scope::default());
        coordinator.tokens.register(&Token::new(AGENT_TOKEN), for_agents).await.unwrap();
        let user = submitter(&coordinator, Scope::default()).await;
        let farm = Self { coordinator, store, bucket, user, bus, clock };
        farm.greet(T4).await;
        farm.greet(Nano).await;
        farm
    }

    async fn agent_caller(&self, ticket: Option<&str>) -> Caller {
        self.coordinator.auth.authenticate(Some(Token::new(AGENT_TOKEN)), ticket).await.unwrap()
    }

    /// A submitter whose token is only for the names that match `pattern`.
    pub async fn user_of(&self, pattern: &str) -> Caller {
        let scope = Scope { names: vec![pattern.parse().unwrap()], ..Scope::default() };
        submitter(&self.coordinator, scope).await
    }

    /// Lets time pass with the reconciler running.
    pub async fn reconcile_for(&self, time: Duration) {
        let running = tokio::time::timeout(time, self.coordinator.reconciler.run_for_farm());
        running.await.expect_err("the reconciler never returns");
    }

    async fn upload(&self, namespace: &Namespace, text: String) -> Result<Blob> {
        let files = &self.coordinator.files;
        let file = Blob::of(text.as_bytes());
        let index = FileIndex { format: Default::default(), file, chunks: vec![file] };
        while !files.upload(namespace.clone(), index.clone(), false, None).await?.complete {
            files.put_chunk(namespace, file.sha256, text.clone().into()).await?;
        }
        Ok(file)
    }

    async fn download(&self, namespace: &Namespace, file: Blob) -> Result<String> {
        let files = &self.coordinator.files;
        let index = files.index(namespace, file.sha256).await?;
        let bytes = files.chunk(namespace, index.chunks[0].sha256).await?;
        Ok(String::from_utf8(bytes.into()).unwrap())
    }

    /// Uploads a model, and returns the plain submission of it.
    pub async fn ask(&self, name: &str, model: Model, gpus: &[Gpu]) -> Submission {
        self.try_ask(name, model, gpus).await.unwrap()
    }

    async fn try_ask(&self, name: &str, model: Model, gpus: &[Gpu]) -> Result<Submission> {
        let name: Name = name.parse().unwrap();
        let text = serde_json::to_string(&model).unwrap();
        let file = self.upload(&name.namespace, text).await?;
        let sources = vec![Source { role: Role::Model, path: None, file }];
        let targets: Vec<_> = gpus.iter().map(|gpu| gpu.target()).collect();
        Ok(Submission::new(name, Tag::default(), Spec { sources, ..fixtures::spec() }, &targets))
    }

    /// Uploads a model and submits it for a T4, in a farm that may refuse.
    pub async fn try_submit(
        &self,
        name: &str,
        model: Model,
        limits: Limits,
    ) -> Result<RequestState> {
        let models = vec![within(limits, self.try_ask(name, model, &[T4]).await?)];
        self.coordinator.requests.submit(&self.user, NewRequest::of(models)).await
    }

    pub async fn collect(&self, retention: Retention) -> Result<Collected> {
        self.perform(Task::Gc(retention)).await
    }

    /// For the tasks that end in a collection.
    pub async fn perform(&self, task: Task) -> Result<Collected> {
        let upkeep = &self.coordinator.upkeep;
        let mut state = upkeep.start_task(task, Default::default()).await?;
        loop {
            match (state.result, state.error) {
                (Some(TaskResult::Gc(collected)), _) => return Ok(collected),
                (_, Some(problem)) => return Err(problem),
                _ => state = upkeep.task(&state.id, Duration::from_secs(20)).await?,
            }
        }
    }

    /// `asked`, with a check that plans pass only when they are built or verified for it.
    pub async fn matching(&self, asked: Submission) -> Submission {
        let cases = self.upload(&asked.name.namespace, "cases".into()).await.unwrap();
        let check =
            Check { level: Level::Matched, inputs: None, tolerance: Some(0.1), cases: Some(cases) };
        Submission { check: Some(check), ..asked }
    }

    pub async fn submit(&self, asked: Submission) -> RequestState {
        self.submit_project(vec![asked], None).await
    }

    pub async fn submit_project(
        &self,
        models: Vec<Submission>,
        lock: Option<ProjectLock>,
    ) -> RequestState {
        self.coordinator
            .requests
            .submit(&self.user, NewRequest { models, lock, together: false })
            .await
            .unwrap()
    }

    /// Promotes, rolls back, deletes or restores `tags`, which are written with spaces between them.
    pub async fn move_tags(
        &self,
        action: TagAction,
        tags: &str,
        from: Option<&str>,
    ) -> Result<Moved> {
        let asked = TagMoves {
            action,
            tags: tags.split(' ').map(|it| it.parse().unwrap()).collect(),
            from: from.map(|it| it.parse().unwrap()),
            force: false,
            note: Default::default(),
            expect: Default::default(),
        };
        self.coordinator.releases.move_together(&asked, &Default::default()).await
    }

    /// Submits a model, and builds it on a T4.
    pub async fn release(&self, asked: Submission) -> RequestState {
        let request = self.submit(asked).await;
        self.work(T4).await;
        request
    }

    /// Asking for this takes any step that is due. [`Self::verdict`] and [`Self::released`] take none.
    pub async fn state(&self, id: &RequestId) -> RequestState {
        self.coordinator.requests.state(&self.user, id).await.unwrap()
    }

    pub async fn cancel(&self, id: &RequestId) -> RequestState {
        self.coordinator.scheduler.cancel_request(&self.user, id).await.unwrap()
    }

    /// How a managed request has ended.
    pub async fn verdict(&self, id: &RequestId) -> Standing {
        self.store.verdict(id).await.unwrap().expect("the request has ended")
    }

    pub async fn revision(&self, name: &str) -> Option<TagRevision> {
        self.store.revision(&name.parse().unwrap(), &Tag::default()).await.unwrap()
    }

    /// The plans that a device could fetch under a name, each like `v1 for T4 at 8`, in order.
    pub async fn released(&self, name: &str) -> Vec<String> {
        match self.revision(name).await {
            Some(revision) => self.plans_of(&revision).await,
            None => Vec::new(),
        }
    }

    pub async fn plans_of(&self, revision: &TagRevision) -> Vec<String> {
        let namespace = &revision.name.namespace;
        let mut plans = Vec::new();
        for digest in revision.manifests.values() {
            let manifest = self.store.manifest(namespace, *digest).await.unwrap();
            let plan = self.download(namespace, manifest.product.plan).await.unwrap();
            plans.push(plan.lines().next().unwrap().to_owned());
        }
        plans.sort();
        plans
    }

    /// The objects that say that something is unfinished.
    pub fn markers(&self) -> Vec<String> {
        ["open/", "pending/", "running/", "moving/"]
            .map(|part| self.bucket.paths_with(part))
            .concat()
    }
}
