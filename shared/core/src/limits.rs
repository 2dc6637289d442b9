//! The budgets that a plan must stay within to be released, and what is said of one that does not.

use serde::{Deserialize, Serialize};
use trtfarm_base::size;
use trtfarm_base::text::join;
use utoipa::ToSchema;

use crate::api::Build;
use crate::name::Name;
use crate::record::{Level, Measurement};
use crate::target::TargetId;

/// The budgets of one model on one target. One that cannot be checked is not met.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Limits {
    /// The bytes of the plan's weights, activations and buffers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<u64>,
    /// The same, for all of the project's models on that target together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared_memory: Option<u64>,
    /// The median time of one run at the largest shapes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency_ms: Option<f64>,
    /// The largest error against the reference, relative to each output's size.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<f64>,
}

words! {
    /// What a plan was held to.
    Criterion, "criterion" {
        Memory = "memory",
        SharedMemory = "shared_memory",
        Latency = "latency",
        Error = "error",
        Lock = "lock",
    }
}

/// A reason why a plan that was built is not released.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub name: Name,
    pub target: TargetId,
    pub check: Criterion,
    pub message: String,
    /// Whether its target is optional, so that it fails nothing else.
    pub optional: bool,
}

impl Finding {
    fn on(build: &Build, check: Criterion, complaint: String) -> Self {
        Self {
            name: build.name.clone(),
            target: build.target.id().clone(),
            check,
            message: format!("{} for {} {complaint}", build.name, build.target),
            optional: build.optional,
        }
    }

    pub fn is_on(&self, build: &Build) -> bool {
        self.name == build.name && self.target == *build.target.id()
    }
}

/// The lower of two limits, either of which may be unset.
fn lower<T: PartialOrd>(one: Option<T>, other: Option<T>) -> Option<T> {
    match (one, other) {
        (Some(one), Some(other)) => Some(if other < one { other } else { one }),
        (one, other) => one.or(other),
    }
}

/// What is wrong with `value`, if anything. `remedy` says how to have it measured.
fn complaint(
    check: Criterion,
    limit: f64,
    value: Option<f64>,
    show: fn(f64) -> String,
    remedy: &str,
) -> Option<String> {
    match value {
        Some(value) if value <= limit => None,
        Some(value) => {
            Some(format!("is over its {check} budget: {} against {}", show(value), show(limit)))
        }
        None => Some(format!(
            "has a budget for {check}, which was not measured. {remedy}, or move that budget under `on`"
        )),
    }
}

impl Limits {
    pub fn is_set(&self) -> bool {
        *self != Self::default()
    }

    /// Whether they can be met only by a plan that has been run.
    pub fn need_a_run(&self) -> bool {
        self.latency_ms.is_some() || self.error.is_some()
    }

    /// The stricter of each.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self {
            memory: lower(self.memory, other.memory),
            shared_memory: lower(self.shared_memory, other.shared_memory),
            latency_ms: lower(self.latency_ms, other.latency_ms),
            error: lower(self.error, other.error),
        }
    }

    /// Holds a plan to the limits that concern it alone.
    pub fn check(&self, build: &Build) -> Vec<Finding> {
        let checked = [
            (Criterion::Memory, self.check_memory(build)),
            (Criterion::Latency, self.check_latency(build)),
            (Criterion::Error, self.check_error(build)),
        ];
        let finding =
            |(check, complaint): (_, Option<_>)| Some(Finding::on(build, check, complaint?));
        checked.into_iter().filter_map(finding).collect()
    }

    fn check_memory(&self, build: &Build) -> Option<String> {
        let taken = build.gpu_memory().map(|bytes| bytes as f64);
        let show = |bytes| size::show(bytes as u64);
        let remedy = "Have its recipe report `memory`";
        complaint(Criterion::Memory, self.memory? as f64, taken, show, remedy)
    }

    fn check_latency(&self, build: &Build) -> Option<String> {
        let measured = build.measured.as_ref();
        let latency = measured.and_then(|it| it.latency_ms);
        let show = |ms| format!("{ms:.3} ms");
        let remedy = "Set require = \"ran\"";
        let mut text = complaint(Criterion::Latency, self.latency_ms?, latency, show, remedy)?;
        if let Some(why) = measured.and_then(Measurement::disturbance) {
            text += &format!(", timed while {why}");
        }
        Some(text)
    }

    /// Whether a plan is over its latency budget by a figure that was disturbed.
    pub fn needs_second_timing(&self, build: &Build) -> bool {
        let is_disturbed = build.measured.as_ref().and_then(Measurement::disturbance).is_some();
        is_disturbed && self.check_latency(build).is_some()
    }

    fn check_error(&self, build: &Build) -> Option<String> {
        // A graph's error on the CPU is not its plan's.
        let on_gpu = build.measured.as_ref().filter(|it| it.level >= Level::Ran);
        let error = on_gpu.and_then(|it| it.error);
        let show = |error| format!("{error:.2e}");
        complaint(Criterion::Error, self.error?, error, show, "Set require = \"matched\"")
    }

    /// Holds a plan to the memory that it shares with `others`, the rest of its target's models.
    pub fn check_shared(&self, build: &Build, others: &[(&Name, Option<u64>)]) -> Option<Finding> {
        let limit = self.shared_memory?;
        let mut all = others.to_vec();
        all.push((&build.name, build.gpu_memory()));
        all.sort();
        let total: Option<u64> =
            all.iter().try_fold(0u64, |sum, (_, bytes)| sum.checked_add((*bytes)?));
        let remedy = match total {
            Some(total) if total <= limit => return None,
            Some(_) => "",
            None => ". Build the whole project, to measure what is unknown",
        };
        let part = |(name, bytes): &(&Name, Option<u64>)| {
            format!("{name} {}", bytes.map_or("unknown".into(), size::show))
        };
        let complaint = format!(
            "is over the {} that its target's models share: {}{remedy}",
            size::show(limit),
            join(all.iter().map(part), " + ")
        );
        Some(Finding::on(build, Criterion::SharedMemory, complaint))
    }
}
