//! The one interface behind which a plan is built and run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use trtfarm_core::benchmark::Corner;
use trtfarm_core::diagnosis::{Cause, Diagnosis};
use trtfarm_core::fleet::{BuilderId, Feature};
use trtfarm_core::precision::Precision;
use trtfarm_core::recipe::RecipeInfo;
use trtfarm_core::record::{Measurement, PeakMemory, PlanMemory, Product};
use trtfarm_core::refit::Refittable;
use trtfarm_core::shape::Tensor;
use trtfarm_core::survey::Survey;
use trtfarm_core::{Code, Digest, Problem};
use trtfarm_tensors::cases::{Case, Findings};
use trtfarm_tensors::landmarks::Landmark;

use super::context::JobContext;
use super::error::JobError;
use super::protocol::{Benchmarked, Run, TensorFile};
use super::role::ChildRole;

#[async_trait]
pub trait Builder: Send + Sync {
    fn id(&self) -> BuilderId;

    fn features(&self) -> BTreeSet<Feature>;

    fn recipe(&self) -> Option<RecipeInfo> {
        None
    }

    /// Starts the children that will have these roles, where that saves time.
    fn stand_by(&self, _job: &JobContext<'_>, _roles: &[ChildRole]) {}

    /// Writes the plan in the job's folder. The caller checks that it really did.
    async fn build(&self, job: &JobContext<'_>) -> Result<Built, JobError>;

    /// Loads the plan and its companions in a fresh process, and makes each run. Nothing else of the
    /// build need be there.
    async fn verify(&self, job: &JobContext<'_>, runs: &[Run]) -> Result<Ran, JobError>;

    /// Times the plan, likewise.
    async fn benchmark(
        &self,
        job: &JobContext<'_>,
        timetable: &Timetable,
    ) -> Result<Benchmarked, JobError>;

    /// Writes the plan that `stored` becomes with the weights of the job's model. A failure says why
    /// the model must be built instead.
    async fn refit(&self, _job: &JobContext<'_>, _stored: &Product) -> Result<Built, JobError> {
        Err(cannot_refit("a recipe's plan cannot be refitted"))
    }

    /// Makes the graph that a build would give TensorRT, and checks it on the CPU.
    async fn check_on_cpu(&self, _job: &JobContext<'_>) -> Result<CpuChecked, JobError> {
        Err(Problem::new(Code::Unsupported, "only an ONNX model can be checked on the CPU").into())
    }
}

pub type SharedBuilder = Arc<dyn Builder>;

pub fn cannot_refit(why: impl Into<String>) -> JobError {
    Diagnosis::new(Cause::Unknown, why.into()).into()
}

/// The shapes at which a plan is to be timed.
pub struct Timetable {
    /// Each one's profile, and the corners of it that have those shapes.
    pub stops: Vec<(usize, Vec<Corner>)>,
    /// One for each stop. There are none for a plan whose inputs only its engine knows.
    pub runs: Vec<Run>,
    /// The position of the stop whose layers are timed.
    pub profiled: Option<usize>,
}

/// What is known of a plan that was built. A builder that wraps another adds to it.
#[derive(Debug, Default)]
pub struct Built {
    /// The plan's size, if the builder said.
    pub reported_size: Option<u64>,
    /// Its file's usual extension, if it is not a plain plan.
    pub extension: Option<String>,
    /// As the plan has them. Where they are left empty for an ONNX model, the model's are taken.
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
    /// See [`trtfarm_core::record::Product::keeps_first_axis`].
    pub keeps_first_axis: Option<bool>,
    pub memory: PlanMemory,
    /// The settings really used.
    pub settings: BTreeMap<String, serde_json::Value>,
    pub graph: Option<Digest>,
    pub precision: Option<Precision>,
    pub metadata: BTreeMap<String, String>,
    /// How many of the job's timing caches, from the first, were merged or found unusable.
    pub timing_caches_used: usize,
    pub peak: PeakMemory,
    pub survey: Option<Survey>,
    /// How its graph did on the CPU, if that was tried.
    pub on_cpu: Option<Measurement>,
    pub trace: Option<Trace>,
    pub refittable: Option<Refittable>,
}

pub struct CpuChecked {
    pub survey: Option<Survey>,
    pub measurement: Measurement,
}

/// The FP32 values along a model, on one case.
#[derive(Debug)]
pub struct Trace {
    /// The file of cases that holds that one's inputs.
    pub file: String,
    pub case: Case,
    pub landmarks: Vec<Landmark>,
}

impl Trace {
    pub fn split(findings: Findings, file: &str) -> (Survey, Option<Self>) {
        let Findings { survey, traced, landmarks } = findings;
        let traced = traced.filter(|_| !landmarks.is_empty());
        (survey, traced.map(|case| Self { file: file.to_owned(), case, landmarks }))
    }
}

/// What a verifier has shown of a plan.
#[derive(Debug, Default)]
pub struct Ran {
    /// Each run's outputs, in any type. Empty if the verifier does not show them.
    pub outputs: Vec<Vec<TensorFile>>,
    /// The bytes of input and output buffers, and the median time, of the largest run.
    pub io: Option<u64>,
    pub latency_ms: Option<f64>,
    /// In bytes, by the loaded engine's account.
    pub activations: Option<u64>,
    pub weights: Option<u64>,
    /// Why there are no outputs, from a verifier that usually shows them.
    pub unreadable: Option<String>,
    pub peak: PeakMemory,
}
