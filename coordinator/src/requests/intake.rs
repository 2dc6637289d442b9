//! Finds what answers for one model on one target: a stored plan, a job under way, or a new job.

use std::sync::Arc;

use futures::future::try_join;
use futures::future::try_join_all;
use trtfarm_base::time::Clock;
use trtfarm_core::api::{Submission, Variation};
use trtfarm_core::benchmark::BenchmarkRequest;
use trtfarm_core::check::run_key;
use trtfarm_core::fleet::Offer;
use trtfarm_core::id::JobId;
use trtfarm_core::job::{Job, JobKind, Priority};
use trtfarm_core::key::build_key;
use trtfarm_core::name::Namespace;
use trtfarm_core::record::{Companion, Ending, Format, JobRecord, Product};
use trtfarm_core::spec::Role;
use trtfarm_core::{Code, Digest, Problem, Result, refit};
use trtfarm_store::{RequestRef, Store};

use crate::auth::Caller;
use crate::board::Board;
use crate::directory::TargetDirectory;
use crate::files::Files;
use crate::jobs::Jobs;
use crate::metrics::Metrics;
use crate::new_serial;
use crate::plans::{Plans, StoredPlan};
use crate::quotas::Quotas;
use crate::releases::Measurements;

/// How many unfinished jobs a token may have, unless it says otherwise.
const MAX_QUEUED: usize = 10_000;

pub struct Intake {
    pub(crate) store: Arc<Store>,
    pub(crate) board: Arc<Board>,
    pub(crate) directory: Arc<dyn TargetDirectory>,
    pub(crate) files: Arc<Files>,
    pub(crate) quotas: Arc<Quotas>,
    pub(crate) plans: Arc<Plans>,
    pub(crate) jobs: Arc<Jobs>,
    pub(crate) measurements: Arc<Measurements>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) clock: Clock,
}

/// One plan that is wanted.
pub(super) struct Wanted<'a> {
    pub asked: &'a Submission,
    pub offer: &'a Offer,
    pub own: Variation,
}

impl Wanted<'_> {
    pub fn namespace(&self) -> &Namespace {
        &self.asked.name.namespace
    }

    pub fn key(&self) -> Digest {
        build_key(&self.own.spec, &self.offer.target, &self.offer.builder_of(&self.own.spec))
    }
}

/// On whose account a job is started.
pub(super) struct Origin {
    pub submitter: Option<String>,
    pub request: RequestRef,
    pub provisional: bool,
}

/// What the store has for a wanted plan.
pub(super) enum Found {
    Plan(Box<StoredPlan>),
    Running(Box<JobRecord>),
    /// What a new job would be.
    Nothing {
        run: u64,
        generation: u64,
        work: Work,
    },
}

/// What a new job is to do. See the fields of [`JobRecord`].
#[derive(Default)]
pub(super) struct Work {
    pub kind: JobKind,
    pub starts_from: Option<Digest>,
    pub not_refitted: Option<String>,
}

impl Work {
    pub fn of(kind: JobKind, starts_from: Option<Digest>) -> Self {
        Self { kind, starts_from, not_refitted: None }
    }
}

impl Found {
    /// Whether the plan would have to be made.
    pub fn lacks_plan(&self) -> bool {
        matches!(self, Self::Nothing { work, .. } if work.kind != JobKind::Verify)
    }
}

pub(super) struct Answer {
    pub job: JobRecord,
    pub hit: Option<Box<StoredPlan>>,
    pub joined: bool,
}

impl Intake {
    /// Only reads.
    pub(super) async fn survey(&self, wanted: &Wanted<'_>) -> Result<Found> {
        let runs = run_key(wanted.key(), wanted.own.check.as_ref());
        let read = || try_join(self.running(wanted.namespace(), runs), self.stored(wanted));
        let ((last_run, running), mut found) = self.store.read_ahead(read).await?;
        if last_run > 0 && running.is_none() && !matches!(found, Found::Plan(_)) {
            // A job fills its key before it ends, so it may have done both between those reads.
            found = self.stored(wanted).await?;
        }
        let Found::Nothing { generation, work, .. } = found else { return Ok(found) };
        // A job that only verifies the old plan is no answer to a rebuild.
        Ok(match running {
            Some(job) if !wanted.own.rebuild || job.makes_a_plan() => Found::Running(Box::new(job)),
            _ => Found::Nothing { run: last_run + 1, generation, work },
        })
    }

    /// The same, as if no job had ever run.
    async fn stored(&self, wanted: &Wanted<'_>) -> Result<Found> {
        let nothing = |generation, work| Found::Nothing { run: 1, generation, work };
        let Some((generation, digest)) = self.store.hit(wanted.namespace(), wanted.key()).await?
        else {
            return Ok(nothing(1, self.making(wanted).await?));
        };
        if wanted.own.rebuild {
            return Ok(nothing(generation + 1, self.making(wanted).await?));
        }
        let plan = self.plans.get(wanted.namespace(), digest).await?;
        if plan.is_hit(wanted.own.check.as_ref(), wanted.offer) {
            return Ok(Found::Plan(Box::new(plan)));
        }
        Ok(nothing(generation, Work::of(JobKind::Verify, None)))
    }

    /// A refit where that was asked for and can be done, and otherwise a build.
    async fn making(&self, wanted: &Wanted<'_>) -> Result<Work> {
        let Variation { spec, check, graph, rebuild, .. } = &wanted.own;
        let built = |why: &str| Work { not_refitted: Some(why.to_owned()), ..Work::default() };
        if !spec.options.refit {
            return Ok(Work::default());
        }
        if let Some(why) = refit::obstacle(spec, check.as_ref(), *rebuild) {
            return Ok(built(why));
        }
        if graph.is_none() {
            return Ok(built("the request does not give the digest of its graph"));
        }
        Ok(match self.to_refit(wanted).await? {
            Some(manifest) => Work::of(JobKind::Refit, Some(manifest)),
            None => built("no refittable plan of this graph and these options was stored"),
        })
    }

    pub(super) async fn to_refit(&self, wanted: &Wanted<'_>) -> Result<Option<Digest>> {
        let Variation { spec, graph, .. } = &wanted.own;
        let Some(graph) = graph.filter(|_| spec.options.refit) else { return Ok(None) };
        self.plans.to_refit(wanted.namespace(), graph, spec, &wanted.offer.target).await
    }

    /// The number of a run key's last job, and that job if it has not ended.
    async fn running(
        &self,
        namespace: &Namespace,
        key: Digest,
    ) -> Result<(u64, Option<JobRecord>)> {
        let Some((number, job)) = self.store.latest_run(namespace, key).await? else {
            return Ok((0, None));
        };
        let has_ended = self.store.outcome(&job.id).await?.is_some();
        Ok((number, if has_ended { None } else { Some(job) }))
    }

    /// Starts a run if nothing was `found`. Of requests that race to, all get the first one's job.
    pub(super) async fn answer(
        &self,
        wanted: &Wanted<'_>,
        found: Found,
        origin: &Origin,
    ) -> Result<Answer> {
        let answer = match found {
            Found::Plan(plan) => {
                let job = JobRecord::clone(&*self.store.require_job(&plan.manifest.job).await?);
                Answer { job, hit: Some(plan), joined: false }
            }
            Found::Running(job) => Answer { job: *job, hit: None, joined: true },
            Found::Nothing { run, generation, work } => {
                self.start(run, self.proposal(wanted, generation, work), origin).await?
            }
        };
        self.metrics.requested(answer.hit.is_some(), answer.joined);
        Ok(answer)
    }

    /// Starts a job that times a stored plan. Coordinators that race to all get the first one's.
    pub(super) async fn start_benchmark(
        &self,
        wanted: &Wanted<'_>,
        BenchmarkRequest { manifest, options }: BenchmarkRequest,
        origin: &Origin,
    ) -> Result<Answer> {
        let work = Work::of(JobKind::Benchmark, Some(manifest));
        let mut job = JobRecord {
            check: None,
            builder: wanted.offer.builder.clone(),
            benchmark: Some(options),
            ..self.proposal(wanted, 0, work)
        };
        if let Some(stored) = self.store.find_manifest(wanted.namespace(), manifest).await? {
            (job.key, job.spec) = (stored.key, stored.spec);
        }
        Ok(Answer { joined: false, ..self.start(1, job, origin).await? })
    }

    async fn start(&self, run: u64, mut proposal: JobRecord, origin: &Origin) -> Result<Answer> {
        proposal.submitter = origin.submitter.clone();
        proposal.provisional = origin.provisional;
        match &origin.request {
            RequestRef::Plain(serial) => proposal.request = Some(serial.clone()),
            RequestRef::Managed(id) => proposal.managed_by = Some(id.clone()),
        }
        let proposed = proposal.id.clone();
        let job = self.store.start_run(run, proposal).await?;
        Ok(Answer { joined: job.id != proposed, job, hit: None })
    }

    fn proposal(&self, wanted: &Wanted<'_>, generation: u64, work: Work) -> JobRecord {
        let Wanted { asked, offer, own } = wanted;
        JobRecord {
            format: Format::default(),
            id: JobId { serial: new_serial(&self.clock), namespace: wanted.namespace().clone() },
            kind: Some(work.kind),
            starts_from: work.starts_from,
            not_refitted: work.not_refitted,
            benchmark: None,
            key: wanted.key(),
            generation,
            check: own.check.clone(),
            name: asked.name.clone(),
            spec: own.spec.clone(),
            target: offer.target.clone(),
            builder: offer.builder_of(&own.spec),
            priority: asked.priority,
            time_limit_seconds: asked.time_limit_seconds,
            submitter: None,
            request: None,
            managed_by: None,
            provisional: false,
            created: self.clock.now(),
        }
    }

    /// Makes an answer's job findable by its id, also for whoever has only the name that was asked for.
    pub(super) async fn file_job(
        &self,
        asked: &Submission,
        Answer { job, hit, .. }: &Answer,
    ) -> Result<()> {
        let add = async { if hit.is_none() { self.store.add_job(job).await } else { Ok(()) } };
        let share = async {
            if job.name == asked.name {
                return Ok(());
            }
            self.store.share_job(&job.id, &asked.name.model).await
        };
        tokio::try_join!(add, share)?;
        Ok(())
    }

    /// Once a request waits for the job, the reconciler queues it if this cannot.
    pub(super) async fn enqueue(&self, job: &JobRecord, priority: Priority) {
        if let Err(problem) = self.board.enqueue(&Job { priority, ..job.queued() }).await {
            tracing::warn!(job = %job.id, "not queued yet: {problem}");
        }
    }

    /// Only new jobs are refused, so cache hits are served however full the queue or the store is.
    pub(super) async fn check_quota(&self, caller: &Caller, wanted: &[Wanted<'_>]) -> Result<()> {
        for one in wanted {
            if let Err(problem) = self.quotas.check(one.namespace(), 0).await
                && matches!(self.survey(one).await?, Found::Nothing { .. })
            {
                return Err(problem);
            }
        }
        self.check_queue(caller, wanted).await
    }

    async fn check_queue(&self, caller: &Caller, wanted: &[Wanted<'_>]) -> Result<()> {
        let Some(token) = caller.token_id() else { return Ok(()) };
        let limit = caller.max_queued().unwrap_or(MAX_QUEUED);
        let open = self.board.contents().queue.count_of(&token);
        if open + wanted.len() <= limit {
            return Ok(());
        }
        let found = try_join_all(wanted.iter().map(|it| self.survey(it))).await?;
        let is_new = |(one, found): &(&Wanted<'_>, &Found)| {
            one.own.benchmark.is_some() || matches!(found, Found::Nothing { .. })
        };
        let new = wanted.iter().zip(&found).filter(is_new).count();
        if new == 0 || open + new <= limit {
            return Ok(());
        }
        let message = format!("this token has {open} unfinished jobs, and may have {limit}");
        Err(Problem::new(Code::QueueFull, message)
            .hint("Wait for some or cancel them, or use a token made with a higher --max-queued."))
    }

    /// Stores the plan that a request brings, if it brings one that has not been. The request is
    /// then a cache hit, or a job that only verifies.
    pub(super) async fn import(&self, wanted: &Wanted<'_>) -> Result<()> {
        let spec = &wanted.own.spec;
        let plan = spec.sources(Role::Plan).next().filter(|_| wanted.own.benchmark.is_none());
        let Some(plan) = plan else { return Ok(()) };
        if self.store.hit(wanted.namespace(), wanted.key()).await?.is_some() {
            return Ok(());
        }
        let plugins = spec.sources(Role::Plugin);
        let product = Product {
            companions: plugins
                .filter_map(|it| Some(Companion { path: it.path.clone()?, file: it.file }))
                .collect(),
            metadata: wanted.asked.metadata.clone(),
            agent_revision: wanted.offer.agent_revision,
            ..Product::of(plan.file)
        };
        self.files.require(wanted.namespace(), product.files().collect()).await?;
        let job =
            JobRecord { check: None, ..self.proposal(wanted, 1, Work::of(JobKind::Import, None)) };
        self.store.add_job(&job).await?;
        let manifest = self.plans.publish(&job, job.generation, product, None).await?;
        self.jobs.end(&job, Ending::Succeeded { manifest }, None).await
    }
}
