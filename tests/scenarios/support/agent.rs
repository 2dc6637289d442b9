//! The played agents, and the models that they build.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use trtfarm_base::size::MIB;
use trtfarm_core::api::{Assignment, Claim, Report};
use trtfarm_core::benchmark::{Benchmark, Corner, Timing};
use trtfarm_core::diagnosis::{Cause, Diagnosis};
use trtfarm_core::fleet::{AGENT_REVISION, AgentInfo, Feature, Offer, Slot};
use trtfarm_core::id::AgentId;
use trtfarm_core::job::JobKind;
use trtfarm_core::options::later;
use trtfarm_core::precision::Precision;
use trtfarm_core::record::{Level, Lineage, Measurement, PlanMemory, Product};
use trtfarm_core::refit::Refittable;
use trtfarm_core::spec::Spec;
use trtfarm_core::target::{Target, TargetId};
use trtfarm_core::{Digest, Result, fixtures};

use super::Farm;

/// Longer than a job rests between two attempts.
const CLAIM_WAIT: Duration = Duration::from_secs(10);

/// What a model's file holds. On a T4 its plan takes its weights and 10 MiB for each of the batch,
/// and on a Nano twice that. Unless there is a search, the batch is 8.
#[derive(Clone, Serialize, Deserialize)]
pub struct Model {
    pub version: String,
    pub weights_mib: u64,
    pub latency_ms: f64,
    pub error: f64,
    /// Whether other programs are using the GPU when its plans are verified.
    pub is_disturbed: bool,
}

/// A model that takes 180 MiB on a T4, and 360 MiB on a Nano.
pub fn model(version: &str) -> Model {
    Model {
        version: version.into(),
        weights_mib: 100,
        latency_ms: 5.0,
        error: 0.001,
        is_disturbed: false,
    }
}

/// That of every model.
pub fn graph() -> Digest {
    Digest::of("graph")
}

/// In FP32 a run takes 1 ms, and 1 ms more for each of the batch. FP16 halves that, the highest
/// optimisation level saves a tenth, and leaving cuDNN out saves a hundredth.
fn timed(spec: &Spec, batch: u64) -> Benchmark {
    let options = &spec.options;
    let gains = [
        (options.precision == Some(Precision::Fp16), 0.5),
        (options.optimization_level == Some(5), 0.9),
        (!options.tactic_sources.is_empty(), 0.99),
    ];
    let factor: f64 =
        gains.iter().filter(|(applies, _)| *applies).map(|(_, factor)| factor).product();
    let median_ms = (1 + batch) as f64 * factor;
    let timing = Timing {
        profile: 0,
        corners: vec![Corner::Largest],
        shapes: Default::default(),
        batch,
        median_ms,
        p99_ms: None,
        throughput: batch as f64 * 1000.0 / median_ms,
        copy_in_ms: None,
        copy_out_ms: None,
    };
    Benchmark { timings: vec![timing], ..Benchmark::default() }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gpu {
    T4,
    Nano,
    /// A twin of that one. It joins only when it is greeted.
    SmallNano,
}

impl Gpu {
    pub fn target(self) -> Target {
        match self {
            Self::T4 => fixtures::device("Tesla T4", 15, "8.6.1.6"),
            Self::Nano => fixtures::device("Jetson Nano", 4, "8.2.1.8"),
            Self::SmallNano => fixtures::device("Jetson Nano", 2, "8.2.1.8"),
        }
    }

    pub fn id(self) -> TargetId {
        self.target().id().clone()
    }

    fn agent(self) -> AgentId {
        format!("{self:?}").parse().unwrap()
    }

    fn slot(self, name: String) -> Slot {
        // The small Nano has the first release's agent.
        let is_new = self != Self::SmallNano;
        let offers = vec![Offer {
            agent_revision: if is_new { AGENT_REVISION } else { 0 },
            later_options: if is_new { later::declared() } else { Default::default() },
            features: [Feature::Run].into(),
            ..fixtures::offer(&self.target())
        }];
        Slot { name, free_memory: None, offers, out_of_service: None }
    }
}

impl Farm {
    pub async fn greet(&self, gpu: Gpu) {
        let caller = self.agent_caller(None).await;
        let info = AgentInfo {
            name: format!("{gpu:?}"),
            version: "0.1.0".into(),
            slots: vec![gpu.slot("gpu0".into())],
            warnings: Vec::new(),
        };
        let id = caller.agent_id(&gpu.agent()).unwrap();
        self.coordinator.fleet.greet(&caller, id, info).await.unwrap();
    }

    /// Each claim is from a slot of its own, so that it gives up no earlier lease.
    pub async fn try_claim(&self, gpu: Gpu) -> Result<Option<Assignment>> {
        let slot = gpu.slot(trtfarm_coordinator::new_serial(&self.clock).to_string());
        let claim = Claim { agent: gpu.agent(), agent_name: format!("{gpu:?}"), slot };
        self.coordinator.scheduler.claim(&self.agent_caller(None).await, claim, CLAIM_WAIT).await
    }

    pub async fn claim(&self, gpu: Gpu) -> Assignment {
        self.try_claim(gpu).await.unwrap().expect("a job is queued")
    }

    /// Reads the model from the farm, and builds or verifies its plan.
    pub async fn deliver(&self, assignment: &Assignment) -> Result<()> {
        self.deliver_larger(assignment, 0).await
    }

    /// The same, where the builder picks tactics that take `extra_mib` more.
    pub async fn deliver_larger(&self, assignment: &Assignment, extra_mib: u64) -> Result<()> {
        let namespace = &assignment.job.namespace;
        let spec: Spec = serde_json::from_value(assignment.spec.clone()).unwrap();
        let file = self.download(namespace, spec.sources[0].file).await?;
        let model: Model = serde_json::from_str(&file).unwrap();
        let measurement = Measurement {
            error: Some(model.error),
            latency_ms: Some(model.latency_ms),
            gpu_shared: model.is_disturbed,
            ..Measurement::at(assignment.check.as_ref().map_or(Level::Ran, |check| check.level))
        };
        if assignment.kind == Some(JobKind::Verify) {
            return self.report(assignment, Report::Verified { measurement }).await;
        }

        let batch = spec.options.profiles[0]["x"].0[0].max;
        if assignment.kind == Some(JobKind::Benchmark) {
            return self.report(assignment, Report::Timed { benchmark: timed(&spec, batch) }).await;
        }
        let is_nano = assignment.target == Gpu::Nano.target();
        let (gpu, unit) = if is_nano { (Gpu::Nano, 2 * MIB) } else { (Gpu::T4, MIB) };
        // Like real plans, no two are the same.
        let plan = format!("{} for {gpu:?} at {batch}\n{}", model.version, assignment.job);
        let refitted_from = assignment.existing.as_ref().map(|stored| stored.plan.sha256);
        let refittable = Refittable { structure: graph(), constants: Vec::new() };
        let product = Product {
            memory: PlanMemory {
                weights: Some(model.weights_mib * unit),
                activations: Some(10 * batch * unit + extra_mib * MIB),
                io: Some(0),
            },
            graph: spec.options.refit.then(graph),
            refittable: spec.options.refit.then_some(refittable),
            lineage: Lineage {
                refitted_from,
                not_refitted: assignment.not_refitted.clone(),
                built_on: None,
            },
            build_seconds: 1.0,
            agent_revision: AGENT_REVISION,
            ..Product::of(self.upload(namespace, plan).await?)
        };
        let report = Report::Built {
            replaces: false,
            product: Box::new(product),
            measurement: Some(measurement),
            timing: Default::default(),
            tries: Vec::new(),
        };
        self.report(assignment, report).await
    }

    async fn report(&self, assignment: &Assignment, report: Report) -> Result<()> {
        let caller = self.agent_caller(Some(&assignment.ticket)).await;
        self.coordinator.scheduler.report(caller.ticket()?, report).await
    }

    pub async fn build_next(&self, gpu: Gpu) {
        self.deliver(&self.claim(gpu).await).await.unwrap();
    }

    /// Times the next job's plan at twice its own time, with other programs on the GPU.
    pub async fn disturb_next(&self, gpu: Gpu) {
        let assignment = self.claim(gpu).await;
        let spec: Spec = serde_json::from_value(assignment.spec.clone()).unwrap();
        let mut benchmark = timed(&spec, spec.options.profiles[0]["x"].0[0].max);
        benchmark.gpu_shared = true;
        benchmark.timings[0].median_ms *= 2.0;
        self.report(&assignment, Report::Timed { benchmark }).await.unwrap();
    }

    pub async fn fail_next(&self, gpu: Gpu, cause: Cause) {
        let diagnosis = Diagnosis::new(cause, "it failed");
        let report = Report::Failed { diagnosis, tries: Vec::new(), is_suspect: false };
        self.report(&self.claim(gpu).await, report).await.unwrap();
    }

    /// Does jobs until there are none, and says how many that was.
    pub async fn try_work(&self, gpu: Gpu) -> Result<usize> {
        let mut count = 0;
        while let Some(assignment) = self.try_claim(gpu).await? {
            self.deliver(&assignment).await?;
            count += 1;
            assert!(count < 50, "the jobs never end");
        }
        Ok(count)
    }

    pub async fn work(&self, gpu: Gpu) -> usize {
        self.try_work(gpu).await.unwrap()
    }
}
