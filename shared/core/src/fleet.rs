//! Agents, and what they offer to build.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Timestamp;
use crate::id::AgentId;
use crate::job::Job;
use crate::name::Namespace;
use crate::options::is_unset;
use crate::recipe::RecipeInfo;
use crate::scope::{self, NamePattern};
use crate::spec::Spec;
use crate::target::Target;

/// What this release's agents can be relied on for. It is 0 in whatever does not give it.
///
/// From 1, an agent asks TensorRT itself for its version, its CUDA and a plan's memory (see
/// [`crate::misread`]), and has [`Feature::Fp16Fallback`] and [`Feature::SingleSamples`].
pub const AGENT_REVISION: u32 = 3;
/// From this revision, an agent keeps in FP32 the nodes that FP16 would ruin. If it has ONNX
/// Runtime, it also has [`Feature::Quantisation`] and [`Feature::CpuCheck`].
pub const SAFE_FP16_REVISION: u32 = 2;
/// From this revision, an agent takes jobs of the kinds `refit` and `benchmark`.
pub const REFIT_REVISION: u32 = 3;

/// What turns sources into a plan. Its revision changes whenever its plans would.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct BuilderId {
    pub name: String,
    pub revision: String,
}

impl BuilderId {
    /// The built-in builder, through the Python bindings or trtexec alike. Raise its revision when
    /// the same request would give another plan.
    pub fn onnx() -> Self {
        Self { name: Self::name_for(None), revision: "1".into() }
    }

    /// This builder, where it surveys a model before it converts it. Its other plans are the same
    /// as before, so only these have another revision.
    fn with_survey(&self) -> Self {
        Self { name: self.name.clone(), revision: format!("{}+survey", self.revision) }
    }

    pub fn name_for(recipe: Option<&str>) -> String {
        recipe.map_or_else(|| "onnx".into(), |name| format!("recipe:{name}"))
    }
}

words! {
    /// Something that a job may need, and that not every agent for its target can do.
    Feature, "feature" {
        Plugins = "plugins",
        /// Several optimisation profiles.
        Profiles = "profiles",
        CalibrationData = "calibration_data",
        Fp16Conversion = "fp16_conversion",
        /// Running an ahead-of-time plan.
        Run = "run",
        /// Running a plan that was built elsewhere.
        Imports = "imports",
        /// Calibrated INT8 whose other layers may be FP16.
        Fp16Fallback = "fp16_fallback",
        /// Calibrating at another batch than the one that the plan is tuned for.
        SingleSamples = "single_samples",
        /// Adding Q/DQ nodes to a graph.
        Quantisation = "quantisation",
        /// Checking the graph of an ahead-of-time plan on the CPU.
        CpuCheck = "cpu_check",
        Benchmarks = "benchmarks",
    }
}

impl Feature {
    /// What it lets an agent do, to follow "can".
    pub fn ability(self) -> &'static str {
        match self {
            Self::Plugins => "load plugins",
            Self::Profiles => "build several profiles",
            Self::CalibrationData => "calibrate from data",
            Self::Fp16Conversion => "convert a model's types",
            Self::Quantisation => "quantise a model",
            Self::CpuCheck => "check a model on the CPU",
            Self::Run => "run the plan",
            Self::Benchmarks => "time a plan",
            Self::Imports => "run an imported plan",
            Self::Fp16Fallback => "build INT8 with FP16 to fall back on",
            Self::SingleSamples => "calibrate during a search for the batch",
        }
    }

    pub fn remedy(self) -> &'static str {
        match self {
            Self::Plugins => {
                "Plugins are code: an agent's owner allows them with `allow_plugins = true` in agent.toml."
            }
            Self::Profiles | Self::CalibrationData => {
                "Install TensorRT's Python bindings on that host; its trtexec cannot."
            }
            Self::Fp16Conversion => {
                "That plan takes its types from the graph. Run `trtfarm toolchain install onnxruntime` on that host."
            }
            Self::Quantisation | Self::CpuCheck => {
                "Upgrade trtfarm on that host, and run `trtfarm toolchain install onnxruntime` there."
            }
            Self::Imports => {
                "A plan can hold code: an agent's owner allows that with `allow_imports = true` in agent.toml."
            }
            Self::Fp16Fallback | Self::SingleSamples | Self::Benchmarks => {
                "Upgrade trtfarm on that host."
            }
            Self::Run => {
                "That takes a GPU of that compute capability. Without --require, the plan is only built."
            }
        }
    }
}

/// One thing that an agent can do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Offer {
    pub target: Target,
    pub builder: BuilderId,
    #[serde(default)]
    pub features: BTreeSet<Feature>,
    /// Set if the builder is a recipe.
    pub recipe: Option<RecipeInfo>,
    /// See [`AGENT_REVISION`].
    #[serde(default, skip_serializing_if = "is_unset")]
    pub agent_revision: u32,
    /// The options that it knows, of those that the first release did not have.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub later_options: BTreeSet<String>,
    /// The names that its agent's token is limited to, if it is. The coordinator fills this in.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub names: Vec<NamePattern>,
}

impl Offer {
    pub fn serves(&self, namespace: &Namespace) -> bool {
        scope::serves(&self.names, namespace)
    }

    /// Those of `needs` that it does not meet. A feature that comes with a revision is not among
    /// `features`, where an earlier coordinator would refuse its name.
    pub fn lacks(&self, needs: &BTreeSet<Feature>) -> Vec<Feature> {
        let has = |feature: &Feature| match feature {
            Feature::Fp16Fallback | Feature::SingleSamples => self.agent_revision >= 1,
            Feature::Quantisation | Feature::CpuCheck => {
                self.has_safe_fp16() && self.features.contains(&Feature::Fp16Conversion)
            }
            Feature::Benchmarks => self.agent_revision >= REFIT_REVISION,
            listed => self.features.contains(listed),
        };
        needs.iter().copied().filter(|feature| !has(feature)).collect()
    }

    pub fn has_safe_fp16(&self) -> bool {
        self.agent_revision >= SAFE_FP16_REVISION
    }

    pub fn refits(&self) -> bool {
        self.agent_revision >= REFIT_REVISION
    }

    /// The builder that is in the key of its plan of `spec`.
    pub fn builder_of(&self, spec: &Spec) -> BuilderId {
        let has_graph = self.recipe.as_ref().is_none_or(|recipe| recipe.exports_onnx);
        if self.has_safe_fp16() && has_graph && spec.is_converted_for(&self.target) {
            self.builder.with_survey()
        } else {
            self.builder.clone()
        }
    }

    pub fn has_builder(&self, builder: &BuilderId) -> bool {
        self.builder == *builder || (self.has_safe_fp16() && self.builder.with_survey() == *builder)
    }

    /// The only test of whether a job may go to an agent.
    pub fn covers(&self, job: &Job) -> bool {
        *self.target.id() == job.target
            && self.has_builder(&job.builder)
            && self.serves(&job.id.namespace)
            && self.lacks(&job.needs).is_empty()
            && job.later_options.is_subset(&self.later_options)
    }
}

/// A place where one build runs at a time: a GPU, or the CPU for ahead-of-time targets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Slot {
    /// Unique within its agent.
    pub name: String,
    /// The bytes free on its GPU when it last had no job.
    #[serde(default)]
    pub free_memory: Option<u64>,
    pub offers: Vec<Offer>,
    /// Why it takes no jobs for now.
    #[serde(default)]
    pub out_of_service: Option<String>,
}

impl Slot {
    pub fn would_take(&self, job: &Job) -> bool {
        self.out_of_service.is_none() && self.offers.iter().any(|offer| offer.covers(job))
    }
}

/// What an agent says about itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AgentInfo {
    pub name: String,
    /// Its trtfarm release.
    pub version: String,
    pub slots: Vec<Slot>,
    #[serde(default)]
    pub warnings: Vec<String>,
}

impl AgentInfo {
    pub fn offers(&self) -> impl Iterator<Item = &Offer> {
        self.slots.iter().flat_map(|slot| &slot.offers)
    }
}

/// An agent as coordinators last heard it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Presence {
    pub id: AgentId,
    pub info: AgentInfo,
    pub last_seen: Timestamp,
    pub online_until: Timestamp,
}

impl Presence {
    pub fn is_online(&self, now: Timestamp) -> bool {
        now < self.online_until
    }
}
