//! One job from start to finish: fetch its files, build, verify and upload.

use trtfarm_base::size;
use trtfarm_client::Client;
use trtfarm_client::split::LocalFile;
use trtfarm_core::api::{Assignment, Report, TimingUpdate};
use trtfarm_core::file::Blob;
use trtfarm_core::fleet::AGENT_REVISION;
use trtfarm_core::record::{Companion, Lineage, Product};
use trtfarm_core::survey::KeptNode;
use trtfarm_core::{Context, Result};

use super::cache::Cache;
use super::folder::CASES;
use super::retune::{PlanMaker, VerifiedPlan};
use super::{benchmark, mend, verify};
use crate::builder::context::{
    COMPANIONS, JobContext, PLAN, STORED_PLAN, TIMING_CACHE, source_path,
};
use crate::builder::error::JobError;
use crate::builder::interface::{Built, CpuChecked, cannot_refit};
use crate::builder::offered::OfferedBuilder;
use crate::config::Config;

pub struct Pipeline<'a> {
    pub client: &'a Client,
    pub cache: &'a Cache,
    pub assignment: &'a Assignment,
    pub config: &'a Config,
    pub offered: &'a OfferedBuilder,
    pub job: JobContext<'a>,
}

impl Pipeline<'_> {
    /// Checks a stored plan. If the check's inputs show that it needs more nodes in FP32, a new
    /// plan takes its place.
    pub async fn verify(&self, product: &Product) -> Result<Report, JobError> {
        let journal = self.job.journal();
        match &product.lineage.built_on {
            Some(twin) => {
                journal.note(format_args!("{twin} has built the plan, which must run here"))
            }
            None => journal.note("the plan is built already, and lacks only this check"),
        }
        self.fetch_cases().await?;
        let kept = product.survey.as_ref().map_or(&[][..], |survey| &survey.kept);
        let job = JobContext { outputs: &product.outputs, kept, ..self.job };
        if job.runs_plan() {
            self.fetch_plan(product).await?;
            // The first release's coordinators send no kind, and take no second plan.
            let may_replace = self.assignment.kind.is_some();
            match verify::run(self.offered, &job, &product.inputs).await {
                Err(JobError::Failed(why)) if may_replace && mend::may_help(&job, &why) => {
                    journal.note(&why.summary);
                }
                verified => return Ok(Report::Verified { measurement: verified? }),
            }
            self.fetch_sources().await?;
        } else {
            self.fetch_sources().await?;
            let CpuChecked { survey, measurement } =
                self.offered.builder.check_on_cpu(&job).await?;
            let mut both = survey.iter().zip(&product.survey);
            if both.all(|(now, stored)| now.has_the_result_of(stored)) {
                return Ok(Report::Verified { measurement });
            }
        }
        journal.note("the stored plan does not suit these inputs, so it is built again");
        self.make(kept, true, None).await
    }

    /// Builds a plan, verifies it and stores it.
    pub async fn build(&self) -> Result<Report, JobError> {
        self.fetch_sources().await?;
        self.fetch_cases().await?;
        self.make(&[], false, self.assignment.not_refitted.clone()).await
    }

    /// Gives a stored plan the model's weights, verifies it and stores it. Whatever goes wrong with
    /// that, a build may still succeed.
    pub async fn refit(&self, stored: &Product) -> Result<Report, JobError> {
        self.fetch_sources().await?;
        self.fetch_cases().await?;
        self.job.journal().phase("fetching the plan to refit");
        let refitted = match self.fetch(stored.plan, STORED_PLAN).await {
            Ok(()) => {
                let maker =
                    PlanMaker { offered: self.offered, job: self.job, watchdog_helper: None };
                let refitted = maker.refit(stored).await;
                std::fs::remove_file(self.job.folder.join(STORED_PLAN))
                    .context("could not clear the stored plan away")?;
                refitted
            }
            Err(problem) => {
                Err(cannot_refit(format!("the stored plan could not be had: {problem}")))
            }
        };
        match refitted {
            Ok(plan) => {
                let lineage =
                    Lineage { refitted_from: Some(stored.plan.sha256), ..Lineage::default() };
                self.deliver(plan, lineage, &[], false).await
            }
            Err(JobError::Failed(why)) => self.make(&[], false, Some(why.summary)).await,
            Err(retryable) => Err(retryable),
        }
    }

    pub async fn benchmark(&self, product: &Product) -> Result<Report, JobError> {
        self.fetch_plan(product).await?;
        let job = JobContext { outputs: &product.outputs, ..self.job };
        let options = self.assignment.benchmark.unwrap_or_default();
        Ok(Report::Timed { benchmark: benchmark::run(self.offered, &job, product, options).await? })
    }

    async fn make(
        &self,
        kept: &[KeptNode],
        replaces: bool,
        not_refitted: Option<String>,
    ) -> Result<Report, JobError> {
        if let Some(why) = &not_refitted {
            self.job.journal().note(format_args!("building in place of a refit: {why}"));
        }
        let given = self.fetch_timing_caches().await;
        let timing_caches = Vec::from_iter(given.iter().map(timing_cache_path));

        let maker = PlanMaker {
            offered: self.offered,
            job: JobContext { timing_caches: &timing_caches, kept, ..self.job },
            watchdog_helper: self.config.watchdog_helper.as_deref(),
        };
        let lineage = Lineage { not_refitted, ..Lineage::default() };
        self.deliver(mend::run(&maker).await?, lineage, &given, replaces).await
    }

    /// Stores a plan. `given` are the timing caches that its build had.
    async fn deliver(
        &self,
        VerifiedPlan { built, build_seconds, measurement }: VerifiedPlan,
        lineage: Lineage,
        given: &[Blob],
        replaces: bool,
    ) -> Result<Report, JobError> {
        let journal = self.job.journal();
        journal.phase("storing the plan");
        let Built {
            extension,
            inputs,
            outputs,
            keeps_first_axis,
            memory,
            settings,
            graph,
            precision,
            metadata,
            timing_caches_used,
            peak: build_memory,
            survey,
            refittable,
            ..
        } = built;
        let plan = self.store(PLAN).await?;
        let companions = self.store_companions().await?;
        let new = if self.job.size_of(TIMING_CACHE) > 0 {
            Some(self.store(TIMING_CACHE).await?)
        } else {
            None
        };
        let obsolete = given.iter().take(timing_caches_used).map(|cache| cache.sha256).collect();
        let product = Product {
            plan,
            extension,
            companions,
            inputs,
            outputs,
            keeps_first_axis,
            settings,
            memory,
            graph,
            precision: precision.or(self.job.spec.options.precision),
            metadata,
            build_seconds,
            build_memory,
            agent_revision: AGENT_REVISION,
            survey,
            refittable,
            lineage,
        };
        Ok(Report::Built {
            product: Box::new(product),
            measurement,
            timing: TimingUpdate { new, obsolete },
            tries: journal.tries(),
            replaces,
        })
    }

    async fn fetch(&self, file: Blob, path: &str) -> Result<()> {
        self.cache
            .fetch(self.client, &self.assignment.job.namespace, file, &self.job.folder.join(path))
            .await
    }

    async fn fetch_sources(&self) -> Result<()> {
        self.job.journal().phase("fetching the model");
        for source in &self.job.spec.sources {
            // A stored plan's plugins may have come with it.
            if !self.job.folder.join(source_path(source)).exists() {
                self.fetch(source.file, &source_path(source)).await?;
            }
        }
        Ok(())
    }

    async fn fetch_plan(&self, product: &Product) -> Result<()> {
        self.job.journal().phase("fetching the plan");
        self.fetch(product.plan, PLAN).await?;
        for companion in &product.companions {
            self.fetch(companion.file, &format!("{COMPANIONS}/{}", companion.path)).await?;
        }
        Ok(())
    }

    async fn fetch_cases(&self) -> Result<()> {
        match self.job.check.and_then(|check| check.cases) {
            Some(file) => self.fetch(file, CASES).await,
            None => Ok(()),
        }
    }

    /// A timing cache only saves time, so one that cannot be had is passed over.
    async fn fetch_timing_caches(&self) -> Vec<Blob> {
        let mut fetched = Vec::new();
        for file in &self.assignment.timing_caches {
            match self.fetch(*file, &timing_cache_path(file)).await {
                Ok(()) => fetched.push(*file),
                Err(problem) => {
                    self.job.journal().note(format_args!("passing over a timing cache: {problem}"))
                }
            }
        }
        fetched
    }

    async fn store(&self, path: &str) -> Result<Blob> {
        let file = LocalFile::read(&self.job.folder.join(path)).await?;
        let sent = self.client.upload(&self.assignment.job.namespace, &file, &|_| {}).await?;
        self.job
            .journal()
            .note(format_args!("stored {path}, of which {} was new", size::show(sent)));
        Ok(file.index.file)
    }

    async fn store_companions(&self) -> Result<Vec<Companion>> {
        let mut companions = Vec::new();
        for entry in std::fs::read_dir(self.job.folder.join(COMPANIONS)).into_iter().flatten() {
            let name = entry
                .context("could not list the plan's companions")?
                .file_name()
                .to_string_lossy()
                .into_owned();
            companions.push(Companion {
                file: self.store(&format!("{COMPANIONS}/{name}")).await?,
                path: name.parse()?,
            });
        }
        companions.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(companions)
    }
}

fn timing_cache_path(file: &Blob) -> String {
    format!("timing/{}", file.sha256)
}
