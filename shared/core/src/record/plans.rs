//! The records of a plan: how it was built, and what running it showed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Format;
use crate::file::{Blob, RelativePath};
use crate::fleet::BuilderId;
use crate::id::JobId;
use crate::misread::inflated_activations;
use crate::name::Namespace;
use crate::options::{is_unset, later};
use crate::precision::Precision;
use crate::refit::Refittable;
use crate::shape::Tensor;
use crate::spec::Spec;
use crate::survey::{Agreement, InputOrigin, Survey};
use crate::target::Target;
use crate::{Digest, Timestamp};

/// What a plan needs on the GPU, in bytes, by TensorRT's account.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PlanMemory {
    pub weights: Option<u64>,
    pub activations: Option<u64>,
    /// Input and output buffers at the largest shapes.
    pub io: Option<u64>,
}

impl PlanMemory {
    /// Each of these figures, or where it is missing, that of `other`.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            weights: self.weights.or(other.weights),
            activations: self.activations.or(other.activations),
            io: self.io.or(other.io),
        }
    }

    /// TensorRT 8.2 does not say what the weights take, and they are most of the `plan`'s file.
    pub fn total(&self, plan: Blob) -> Option<u64> {
        Some(self.weights.unwrap_or(plan.size) + self.activations? + self.io.unwrap_or(0))
    }
}

/// The most that a process held, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PeakMemory {
    pub host: Option<u64>,
    pub device: Option<u64>,
}

/// A file that must lie beside a plan, such as a plugin library.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Companion {
    pub path: RelativePath,
    pub file: Blob,
}

/// What a builder made, and how.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Product {
    pub plan: Blob,
    /// Its file's usual extension, if it is not a plain plan.
    pub extension: Option<String>,
    pub companions: Vec<Companion>,
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
    /// Whether TensorRT gives every output the inputs' first axis as its own first axis, and as no
    /// other. Absent if the builder could not tell.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub keeps_first_axis: Option<bool>,
    /// The builder settings really used, those that the user left open included.
    pub settings: BTreeMap<String, serde_json::Value>,
    pub memory: PlanMemory,
    /// Identifies the ONNX graph apart from the values of its weights.
    #[serde(default)]
    pub graph: Option<Digest>,
    #[serde(default)]
    pub precision: Option<Precision>,
    /// The model's own metadata.
    #[serde(default)]
    pub metadata: BTreeMap<String, String>,
    pub build_seconds: f64,
    pub build_memory: PeakMemory,
    /// That of the agent that made it. See [`crate::fleet::AGENT_REVISION`].
    #[serde(default, skip_serializing_if = "is_unset")]
    pub agent_revision: u32,
    /// Set if the farm lowered the model's precision.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub survey: Option<Survey>,
    /// Set if the farm can refit it.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub refittable: Option<Refittable>,
    #[serde(flatten)]
    pub lineage: Lineage,
}

/// How a plan came about, where that was not simply by a build on its own target.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Lineage {
    /// The SHA-256 of the plan that was given new weights to make it.
    #[serde(skip_serializing_if = "is_unset")]
    pub refitted_from: Option<Digest>,
    /// Why it was built, although a refit was asked for.
    #[serde(skip_serializing_if = "is_unset")]
    pub not_refitted: Option<String>,
    /// The twin with more memory that built it.
    #[serde(skip_serializing_if = "is_unset")]
    pub built_on: Option<Target>,
}

impl Product {
    /// A plan of which nothing is known but its file.
    pub fn of(plan: Blob) -> Self {
        Self {
            plan,
            extension: None,
            companions: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            keeps_first_axis: None,
            settings: BTreeMap::new(),
            memory: PlanMemory::default(),
            graph: None,
            precision: None,
            metadata: BTreeMap::new(),
            build_seconds: 0.0,
            build_memory: PeakMemory::default(),
            agent_revision: 0,
            survey: None,
            refittable: None,
            lineage: Lineage::default(),
        }
    }

    pub fn files(&self) -> impl Iterator<Item = Blob> {
        std::iter::once(self.plan).chain(self.companions.iter().map(|companion| companion.file))
    }
}

/// The files built, with their sources, options and target. Signed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub format: Format,
    pub namespace: Namespace,
    pub key: Digest,
    pub job: JobId,
    #[serde(flatten, with = "later::beside_spec")]
    pub spec: Spec,
    pub target: Target,
    pub builder: BuilderId,
    /// Whether the plan was built outside the farm.
    pub imported: bool,
    pub product: Product,
    pub created: Timestamp,
}

/// Leads from a build key to a manifest. The newest generation is the cache hit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyGeneration {
    pub format: Format,
    pub manifest: Digest,
}

words! {
    /// How much is known to be true of a plan, from least to most.
    Level, "verification level" {
        /// Built elsewhere, and never run by the farm.
        Imported = "imported",
        /// Built by the farm, and never run.
        Built = "built",
        /// Loaded and run on a GPU in a fresh process.
        Ran = "ran",
        /// Run, with outputs that agree with the reference.
        Matched = "matched",
    }
}

/// What running a plan showed. At the level `built`, it is what running its graph on the CPU did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Measurement {
    pub level: Level,
    /// The GPU that ran it. A stored verification has that beside its measurement instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<Target>,
    /// The digest of the user's own inputs. Without it, they were seeded.
    pub inputs: Option<Digest>,
    /// The settings of the check.
    pub settings: BTreeMap<String, serde_json::Value>,
    /// The largest error against the reference, relative to the size of the output.
    pub error: Option<f64>,
    /// The median time of one run at the largest shapes.
    pub latency_ms: Option<f64>,
    pub run_memory: PeakMemory,
    /// What the loaded engine took, by its own account.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub memory: PlanMemory,
    /// Whether other programs were keeping the GPU busy, so that the latency is too high.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub gpu_shared: bool,
    /// What held the GPU's clocks down, with the same effect.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub throttled: Option<String>,
    /// Why the outputs were not compared, although the check had a tolerance.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub not_compared: Option<String>,
    /// Where the compared inputs came from.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub origin: Option<InputOrigin>,
    /// The digest of the model that gave the reference outputs, if that was not the plan's own.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub reference: Option<Digest>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub agreement: Vec<Agreement>,
}

impl Measurement {
    /// One that has no figures yet.
    pub fn at(level: Level) -> Self {
        Self {
            level,
            device: None,
            inputs: None,
            settings: BTreeMap::new(),
            error: None,
            latency_ms: None,
            run_memory: PeakMemory::default(),
            memory: PlanMemory::default(),
            gpu_shared: false,
            throttled: None,
            not_compared: None,
            origin: None,
            reference: None,
            agreement: Vec::new(),
        }
    }

    pub fn disturbance(&self) -> Option<String> {
        crate::benchmark::disturbance(self.gpu_shared, self.throttled.as_deref())
    }
}

/// One passed check of one plan on one device. Signed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Verification {
    pub format: Format,
    pub manifest: Digest,
    pub device: Target,
    pub measurement: Measurement,
    pub build_memory: PeakMemory,
    pub created: Timestamp,
}

impl Manifest {
    /// What the plan needs. Activations that were recorded wrongly are left out, unless one of
    /// these verifications of it has measured them since.
    pub fn memory(&self, verifications: &[Verification]) -> PlanMemory {
        let mut recorded = self.product.memory;
        if inflated_activations(self).is_some() {
            recorded.activations = None;
        }
        verifications.iter().map(|check| check.measurement.memory).fold(recorded, PlanMemory::or)
    }

    /// Whether the plan must be run again before its memory is known.
    pub fn needs_measuring(&self, verifications: &[Verification]) -> bool {
        inflated_activations(self).is_some() && self.memory(verifications).activations.is_none()
    }

    /// Whether `measured` compares a model that came quantised with nothing but itself.
    pub fn hides_quantisation_loss(&self, measured: Option<&Measurement>) -> bool {
        self.product.precision == Some(Precision::Int8)
            && !self.spec.is_calibrated()
            && measured.is_none_or(|measured| measured.reference.is_none())
    }

    /// The level that these verifications of it establish.
    pub fn level<'a>(&self, verifications: impl IntoIterator<Item = &'a Verification>) -> Level {
        let unverified = if self.imported { Level::Imported } else { Level::Built };
        verifications.into_iter().map(|check| check.measurement.level).fold(unverified, Level::max)
    }
}
