//! Stored plans: publishing them, recording their checks, and reading them back.

mod related;
mod start;

use std::sync::Arc;

use trtfarm_base::time::Clock;
use trtfarm_core::api::{Build, PlanFile, TimingUpdate};
use trtfarm_core::benchmark::Benchmark;
use trtfarm_core::check::Check;
use trtfarm_core::fleet::Offer;
use trtfarm_core::job::JobKind;
use trtfarm_core::name::Namespace;
use trtfarm_core::record::{
    Format, JobRecord, Level, Manifest, Measurement, PeakMemory, Product, Verification,
};
use trtfarm_core::signing::Signer;
use trtfarm_core::survey::Survey;
use trtfarm_core::{Digest, Problem, Result};
use trtfarm_store::Store;

pub(crate) use self::start::StartingPoint;
use crate::files::Files;

pub struct Plans {
    pub(crate) store: Arc<Store>,
    pub(crate) files: Arc<Files>,
    pub(crate) signer: Arc<Signer>,
    pub(crate) clock: Clock,
}

pub(crate) struct StoredPlan {
    pub digest: Digest,
    pub manifest: Manifest,
    pub checks: Vec<Verification>,
}

fn meets(checks: &[Verification], check: Option<&Check>) -> bool {
    check.is_none_or(|check| checks.iter().any(|done| check.is_met_by(&done.measurement)))
}

impl StoredPlan {
    /// Whether it answers a request with no work. If its memory was recorded wrongly, it is run
    /// again as soon as an agent can measure that.
    pub fn is_hit(&self, check: Option<&Check>, offer: &Offer) -> bool {
        let is_to_be_measured =
            offer.agent_revision >= 1 && self.manifest.needs_measuring(&self.checks);
        meets(&self.checks, check) && !is_to_be_measured
    }

    /// The latest of the verifications that show the most.
    pub fn best_check(&self) -> Option<&Verification> {
        self.checks.iter().max_by_key(|Verification { measurement, created, .. }| {
            (measurement.level, measurement.reference.is_some(), *created)
        })
    }

    /// `build`, with this plan and its figures.
    pub fn describe(self, build: Build) -> Build {
        let measured = self.best_check().map(|check| Measurement {
            device: Some(check.device.clone()),
            ..check.measurement.clone()
        });
        let Self { digest, manifest, checks } = self;
        Build {
            plan: Some(PlanFile { file: manifest.product.plan, path: None }),
            manifest: Some(digest),
            verification: Some(manifest.level(&checks)),
            memory: Some(manifest.memory(&checks)),
            quantisation_loss_uncounted: manifest.hides_quantisation_loss(measured.as_ref()),
            measured,
            kept_fp32: manifest.product.survey.iter().flat_map(Survey::kept_names).collect(),
            survey: manifest.product.survey,
            lineage: manifest.product.lineage,
            refittable: manifest.spec.options.refit,
            build_memory: Some(manifest.product.build_memory),
            settings: Some(manifest.product.settings),
            finished: build.finished.or(Some(manifest.created)),
            ..build
        }
    }
}

impl Plans {
    /// `None` if upkeep has removed it.
    pub(crate) async fn find(
        &self,
        namespace: &Namespace,
        digest: Digest,
    ) -> Result<Option<StoredPlan>> {
        let (manifest, checks) = tokio::try_join!(
            self.store.find_manifest(namespace, digest),
            self.store.verifications(namespace, digest)
        )?;
        Ok(manifest.map(|manifest| StoredPlan { digest, manifest, checks }))
    }

    /// The same, for a plan that must be there.
    pub(crate) async fn get(&self, namespace: &Namespace, digest: Digest) -> Result<StoredPlan> {
        let (manifest, checks) = tokio::try_join!(
            self.store.manifest(namespace, digest),
            self.store.verifications(namespace, digest)
        )?;
        Ok(StoredPlan { digest, manifest, checks })
    }

    /// A plan, as the result of the job that built it.
    pub(crate) async fn as_build(&self, namespace: &Namespace, digest: Digest) -> Result<Build> {
        let plan = self.get(namespace, digest).await?;
        let job = self.store.require_job(&plan.manifest.job).await?;
        Ok(plan.describe(Build::queued(&job)))
    }

    /// Whether some verification of `manifest` meets `check`.
    pub(crate) async fn passes(
        &self,
        namespace: &Namespace,
        manifest: Digest,
        check: Option<&Check>,
    ) -> Result<bool> {
        Ok(check.is_none() || meets(&self.store.verifications(namespace, manifest).await?, check))
    }

    /// The generation that comes after every stored plan of the job's key.
    pub(crate) async fn next_generation(&self, job: &JobRecord) -> Result<u64> {
        let newest = self.store.hit(&job.id.namespace, job.key).await?;
        Ok(newest.map_or(job.generation, |(generation, _)| generation + 1))
    }

    /// Signs and stores a result, and returns the manifest that stands for `generation`: the first.
    pub(crate) async fn publish(
        &self,
        job: &JobRecord,
        generation: u64,
        product: Product,
        measurement: Option<Measurement>,
    ) -> Result<Digest> {
        let namespace = &job.id.namespace;
        let imported = job.kind() == JobKind::Import;
        let has_run = measurement.as_ref().is_some_and(|check| check.level >= Level::Ran);
        if job.target.is_device() && !has_run && !imported {
            return Err(Problem::input(
                "a device plan cannot be published until it has run on that device",
            ));
        }
        if product.plan.size == 0 {
            return Err(Problem::input("an empty plan cannot be published"));
        }
        self.files.require(namespace, product.files().collect()).await?;
        let manifest = Manifest {
            format: Format::default(),
            namespace: namespace.clone(),
            key: job.key,
            job: job.id.clone(),
            spec: job.spec.clone(),
            target: job.target.clone(),
            builder: job.builder.clone(),
            imported: job.spec.has(trtfarm_core::spec::Role::Plan),
            product,
            created: self.clock.now(),
        };
        let signed = self.signer.sign(&manifest);
        let digest = signed.digest();
        let verified = async {
            let Some(measurement) = measurement else { return Ok(()) };
            self.add_verification(job, digest, measurement, manifest.product.build_memory).await
        };
        // Nothing leads to either until both are stored.
        tokio::try_join!(verified, self.store.put_manifest(namespace, &signed))?;
        self.store.index_manifest(&manifest, digest).await?;
        self.store.fill_generation(namespace, job.key, generation, digest).await
    }

    pub(crate) async fn add_verification(
        &self,
        job: &JobRecord,
        manifest: Digest,
        mut measurement: Measurement,
        build_memory: PeakMemory,
    ) -> Result<()> {
        let device = measurement.device.take().unwrap_or_else(|| job.target.clone());
        let verification = Verification {
            format: Format::default(),
            manifest,
            device,
            measurement,
            build_memory,
            created: self.clock.now(),
        };
        self.store
            .put_verification(&job.id.namespace, manifest, &self.signer.sign(&verification))
            .await
    }

    /// Puts a benchmark's latency in the place of one that was disturbed, by a further verification.
    pub(crate) async fn correct_latency(
        &self,
        job: &JobRecord,
        manifest: Digest,
        benchmark: &Benchmark,
    ) -> Result<()> {
        let plan = self.get(&job.id.namespace, manifest).await?;
        let Some((best, timing)) = plan.best_check().zip(benchmark.largest()) else {
            return Ok(());
        };
        let is_better = benchmark.disturbance().is_none()
            || Some(timing.median_ms) < best.measurement.latency_ms;
        if best.measurement.disturbance().is_none() || !is_better {
            return Ok(());
        }
        let measurement = Measurement {
            device: Some(best.device.clone()),
            latency_ms: Some(timing.median_ms),
            gpu_shared: benchmark.gpu_shared,
            throttled: benchmark.throttled.clone(),
            ..best.measurement.clone()
        };
        self.add_verification(job, manifest, measurement, best.build_memory).await
    }

    pub(crate) async fn update_timing(
        &self,
        job: &JobRecord,
        TimingUpdate { new, obsolete }: TimingUpdate,
    ) -> Result<()> {
        let namespace = &job.id.namespace;
        let target = job.target.id();
        if let Some(file) = new {
            self.files.require(namespace, vec![file]).await?;
            self.store.add_timing_cache(namespace, target, file, self.clock.now()).await?;
        }
        for old in obsolete.into_iter().filter(|old| new.is_none_or(|new| new.sha256 != *old)) {
            self.store.drop_timing_cache(namespace, target, old).await?;
        }
        Ok(())
    }
}
