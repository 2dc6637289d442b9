//! What timing a stored plan on its device shows.

pub mod layers;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::layers::LayerTime;
use crate::Digest;
use crate::fleet::Feature;
use crate::spec::{Role, Spec};
use crate::target::Target;

/// What a benchmark job measures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct BenchmarkOptions {
    /// Whether each layer is timed too.
    pub layers: bool,
    /// Whether the smallest and the tuned shapes are left out.
    pub only_largest: bool,
    /// Whether it repeats a measurement that was disturbed.
    pub is_second_try: bool,
}

/// A stored plan to time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct BenchmarkRequest {
    pub manifest: Digest,
    pub options: BenchmarkOptions,
}

words! {
    /// One of the three shapes that an optimisation profile gives an input.
    Corner, "corner" {
        Smallest = "smallest",
        Tuned = "tuned",
        Largest = "largest",
    }
}

/// A plan's speed at one set of shapes. A recipe's own verifier gives only the median.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Timing {
    pub profile: usize,
    /// Those that have these shapes.
    pub corners: Vec<Corner>,
    pub shapes: BTreeMap<String, Vec<u64>>,
    /// The samples in one run.
    pub batch: u64,
    /// The GPU's time for one run, without copies.
    pub median_ms: f64,
    pub p99_ms: Option<f64>,
    /// Samples a second, in runs that follow each other with their inputs on the GPU.
    pub throughput: f64,
    /// The median time to copy the inputs to the GPU, and the outputs back.
    pub copy_in_ms: Option<f64>,
    pub copy_out_ms: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Benchmark {
    /// The GPU that ran the plan.
    pub device: Option<Target>,
    pub timings: Vec<Timing>,
    /// In the order in which they run, at the first profile's tuned shapes.
    pub layers: Vec<LayerTime>,
    /// Whether other programs were keeping the GPU busy.
    pub gpu_shared: bool,
    /// What held the GPU's clocks down, if anything did.
    pub throttled: Option<String>,
}

impl Benchmark {
    /// The slowest of the timings at the largest shapes, which is what budgets are held to.
    pub fn largest(&self) -> Option<&Timing> {
        let largest = self.timings.iter().filter(|it| it.corners.contains(&Corner::Largest));
        largest.max_by(|one, other| one.median_ms.total_cmp(&other.median_ms))
    }

    pub fn disturbance(&self) -> Option<String> {
        disturbance(self.gpu_shared, self.throttled.as_deref())
    }
}

/// Why a time may be higher than the plan's own, to follow "timed while".
pub fn disturbance(gpu_shared: bool, throttled: Option<&str>) -> Option<String> {
    let shared = "other programs were using the GPU";
    match (gpu_shared, throttled) {
        (false, None) => None,
        (true, None) => Some(shared.to_owned()),
        (false, Some(why)) => Some(format!("the GPU was throttled by {why}")),
        (true, Some(why)) => Some(format!("{shared}, and it was throttled by {why}")),
    }
}

/// What an agent must be able to do to time a plan of `spec`.
pub fn needs(spec: &Spec) -> BTreeSet<Feature> {
    let mut needs = BTreeSet::from([Feature::Benchmarks, Feature::Run]);
    if spec.has(Role::Plugin) {
        needs.insert(Feature::Plugins);
    }
    if spec.has(Role::Plan) {
        needs.insert(Feature::Imports);
    }
    if spec.recipe.is_none() && spec.options.profiles.len() > 1 {
        needs.insert(Feature::Profiles);
    }
    needs
}
