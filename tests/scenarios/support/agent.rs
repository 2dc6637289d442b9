//! The played agents, and the models that they build.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use trtfarm_base::size::MIB;
use trtfarm_core::api::{Assignment, Claim, Report};
use trtfarm_core::diagnosis::{Cause, Diagnosis};
use trtfarm_core::fleet::{AGENT_REVISION, AgentInfo, Slot};
use trtfarm_core::id::AgentId;
use trtfarm_core::job::JobKind;
use trtfarm_core::record::{Level, Measurement, PlanMemory, Product};
use trtfarm_core::spec::Spec;
use trtfarm_core::target::{Target, TargetId};
use trtfarm_core::{Result, fixtures};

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
}

/// A model that takes 180 MiB on a T4, and 360 MiB on a Nano.
pub fn model(version: &str) -> Model {
    Model { version: version.into(), weights_mib: 100, latency_ms: 5.0, error: 0.001 }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gpu {
    T4,
    Nano,
}

impl Gpu {
    pub fn target(self) -> Target {
        match self {
            Self::T4 => fixtures::device("Tesla T4", 15, "8.6.1.6"),
            Self::Nano => fixtures::device("Jetson Nano", 4, "8.2.1.8"),
        }
    }

    pub fn id(self) -> TargetId {
        self.target().id().clone()
    }

    fn agent(self) -> AgentId {
        format!("{self:?}").parse().unwrap()
    }

    fn slot(self, name: String) -> Slot {
        let offers = vec![fixtures::offer(&self.target())];
        Slot { name, free_memory: None, offers, out_of_service: None }
    }
}

impl Farm {
    pub(super) async fn greet(&self, gpu: Gpu) {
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
            ..Measurement::at(assignment.check.as_ref().map_or(Level::Ran, |check| check.level))
        };
        if assignment.kind == Some(JobKind::Verify) {
            return self.report(assignment, Report::Verified { measurement }).await;
        }

        let batch = spec.options.profiles[0]["x"].0[0].max;
        let is_nano = assignment.target == Gpu::Nano.target();
        let (gpu, unit) = if is_nano { (Gpu::Nano, 2 * MIB) } else { (Gpu::T4, MIB) };
        // Like real plans, no two are the same.
        let plan = format!("{} for {gpu:?} at {batch}\n{}", model.version, assignment.job);
        let product = Product {
            survey: None,
            plan: self.upload(namespace, plan).await?,
            extension: None,
            companions: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            keeps_first_axis: None,
            settings: Default::default(),
            memory: PlanMemory {
                weights: Some(model.weights_mib * unit),
                activations: Some(10 * batch * unit + extra_mib * MIB),
                io: Some(0),
            },
            graph: None,
            precision: None,
            metadata: Default::default(),
            build_seconds: 1.0,
            build_memory: Default::default(),
            agent_revision: AGENT_REVISION,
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
