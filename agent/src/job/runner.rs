//! Admits a job, readies the host for it, and runs its pipeline.

use std::path::Path;
use std::time::Duration;

use trtfarm_base::json;
use trtfarm_base::size::GIB;
use trtfarm_client::Client;
use trtfarm_core::api::{Assignment, Report};
use trtfarm_core::check::runs_plan;
use trtfarm_core::job::JobKind;
use trtfarm_core::spec::{Role, Spec};
use trtfarm_core::target::Target;
use trtfarm_core::{Code, Context, Problem, Result, benchmark};
use trtfarm_host::Sysroot;
use trtfarm_host::{Gpu, wait_for_room};

use super::cache::Cache;
use super::folder::{CASES, JobFolder};
use super::hooks::Hooks;
use super::pipeline::Pipeline;
use super::retune::is_small;
use super::work::Work;
use crate::builder::child::Standby;
use crate::builder::context::{JobContext, source_path};
use crate::builder::error::JobError;
use crate::builder::offered::OfferedBuilder;
use crate::config::Config;
use crate::journal::Journal;

/// The available memory from which a host has some to spare.
const ROOMY_HOST: u64 = 6 * GIB;

/// What one slot runs its jobs with.
#[derive(Clone, Copy)]
pub struct JobRunner<'a> {
    pub config: &'a Config,
    pub cache: &'a Cache,
    pub hooks: &'a Hooks,
    pub scratch: &'a Path,
    /// The longest that a job may build and verify for, whatever it asks for.
    pub time_limit: Duration,
    pub gpu: Option<&'a Gpu>,
    pub builders: &'a [OfferedBuilder],
}

impl JobRunner<'_> {
    pub async fn run(
        &self,
        assignment: &Assignment,
        client: &Client,
        journal: &Journal,
    ) -> Result<Report, JobError> {
        let target = &assignment.target;
        let work = Work::of(assignment.kind, assignment.existing.as_ref())?;
        let spec: Spec = json::from_str_strictly(&assignment.spec.to_string())
            .or_problem(Code::NewerFormat, "this agent does not understand the job")
            .map_err(|problem| problem.hint("Upgrade trtfarm on it."))?;
        let offered = self.builder_for(assignment, &spec)?;
        spec.validate()?;

        let input_bytes = spec.sources.iter().map(|source| source.file.size).sum();
        self.cache.make_room(input_bytes).await;
        let folder = JobFolder::new(self.scratch, self.gpu, journal).await?;
        // The owner's commands come first, since they may be what frees the GPU.
        let after = self.hooks.before(target, self.gpu, folder.gpu_lock.clone(), journal).await?;
        let check = assignment.check.as_ref();
        if (runs_plan(target, check) || matches!(work, Work::Benchmark(_)))
            && let Some(gpu) = self.gpu
            && let Some(note) =
                wait_for_room(gpu, self.config.gpu_wait, |why| journal.phase(why)).await
        {
            journal.note(note);
        }

        let asked = assignment.time_limit_seconds.map_or(Duration::MAX, Duration::from_secs);
        let standby = Standby::default();
        let supervisor = folder
            .supervisor(self.config, asked.min(self.time_limit))
            .with_standby(self.has_room_to_spare(target).then_some(&standby));
        let model = spec.sources(Role::Model).next().map(source_path).unwrap_or_default();
        let job = JobContext {
            check,
            cases: check.and_then(|check| check.cases).map(|_| CASES),
            ..JobContext::new(&supervisor, target, &spec, folder.path(), &model)
        };
        offered.builder.stand_by(&job, &work.children(job.runs_plan()));
        let pipeline =
            Pipeline { client, cache: self.cache, assignment, config: self.config, offered, job };
        let result = match work {
            Work::Build => pipeline.build().await,
            Work::Refit(product) => pipeline.refit(product).await,
            Work::Benchmark(product) => pipeline.benchmark(product).await,
            Work::Verify(product) => pipeline.verify(product).await,
        };
        standby.dismiss().await;
        after.finish(journal).await;
        result
    }

    /// Whether a job can spend memory to save time, as on a child that waits with TensorRT imported.
    fn has_room_to_spare(&self, target: &Target) -> bool {
        let available = Sysroot::of_this_host().meminfo("MemAvailable");
        let is_short =
            self.config.memory_limit.is_some() || available.is_some_and(|it| it < ROOMY_HOST);
        !is_short && !is_small(target)
    }

    /// The owner's limits hold whatever the coordinator sends.
    fn builder_for(&self, assignment: &Assignment, spec: &Spec) -> Result<&OfferedBuilder> {
        let target = &assignment.target;
        let needs = match assignment.kind {
            Some(JobKind::Benchmark) => benchmark::needs(spec),
            _ => spec.needs(target),
        };
        let covers = |OfferedBuilder { offer, .. }: &&OfferedBuilder| {
            offer.target.id() == target.id()
                && offer.has_builder(&assignment.builder)
                && offer.lacks(&needs).is_empty()
        };
        self.builders.iter().find(covers).ok_or_else(|| {
            Problem::environment(format!("this agent does not offer that job for {target}"))
        })
    }
}
