//! How two sets of plans differ, target by target.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;
use trtfarm_base::size;
use trtfarm_base::text::join;
use trtfarm_core::api::ReleasedPlan;
use trtfarm_core::target::Target;

use super::layers::LayerDiff;

#[derive(Serialize)]
pub struct Change<'a> {
    pub target: &'a Target,
    /// `same`, `changed`, `added` or `removed`.
    change: &'static str,
    /// `tensorrt`, `model`, and the options that differ.
    causes: Vec<String>,
    /// For an added target: the same hardware with another TensorRT, whose plan `old` then is.
    upgrades: Option<&'a Target>,
    old: Option<&'a ReleasedPlan>,
    new: Option<&'a ReleasedPlan>,
    /// With `--layers`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layers: Option<&'a LayerDiff>,
}

impl Change<'_> {
    /// The targets of the old plan and the new one, if there are two and they differ.
    pub fn both_targets(&self) -> Option<[&Target; 2]> {
        let (old, new) = self.old.zip(self.new).filter(|(old, new)| old.plan != new.plan)?;
        Some([&old.target, &new.target])
    }
}

pub fn compare<'a>(before: &'a [ReleasedPlan], after: &'a [ReleasedPlan]) -> Vec<Change<'a>> {
    let targets: BTreeMap<_, _> =
        before.iter().chain(after).map(|it| (it.target.id(), &it.target)).collect();
    let one = |target: &'a Target| {
        let [own, new] = [before, after].map(|it| it.iter().find(|plan| plan.target == *target));
        let change = match (own, new) {
            (Some(old), Some(new)) if old.plan == new.plan => "same",
            (Some(_), Some(_)) => "changed",
            (Some(_), None) => "removed",
            (None, _) => "added",
        };
        let predecessor = predecessor(before, target).filter(|_| own.is_none());
        let old = own.or(predecessor);
        let causes = old.zip(new).filter(|_| change != "same").map(|(old, new)| causes(old, new));
        let upgrades = predecessor.map(|plan| &plan.target);
        Change {
            target,
            change,
            causes: causes.unwrap_or_default(),
            upgrades,
            old,
            new,
            layers: None,
        }
    };
    targets.into_values().map(one).collect()
}

/// The plan for the same hardware with the newest earlier TensorRT.
fn predecessor<'a>(plans: &'a [ReleasedPlan], target: &Target) -> Option<&'a ReleasedPlan> {
    let is_earlier = |plan: &&ReleasedPlan| {
        plan.target.is_other_version_of(target) && plan.target.tensorrt < target.tensorrt
    };
    plans.iter().filter(is_earlier).max_by_key(|plan| plan.target.tensorrt)
}

fn causes(old: &ReleasedPlan, new: &ReleasedPlan) -> Vec<String> {
    let [before, after] =
        [old, new].map(|plan| serde_json::to_value(&plan.options).unwrap_or_default());
    let keys: BTreeSet<&String> =
        [&before, &after].into_iter().flat_map(Value::as_object).flat_map(|it| it.keys()).collect();
    let options = keys.into_iter().filter(|key| before[key] != after[key]).cloned();
    let others = [("tensorrt", old.target != new.target), ("model", old.model != new.model)];
    let others =
        others.into_iter().filter(|(_, differs)| *differs).map(|(name, _)| name.to_owned());
    others.chain(options).collect()
}

pub fn row(Change { target, change, causes, upgrades, old, new, .. }: &Change<'_>) -> [String; 7] {
    let pair = |texts: [Option<String>; 2]| match texts {
        [Some(old), Some(new)] if old != new => format!("{old} -> {new}"),
        [old, new] => new.or(old).unwrap_or_else(|| "-".into()),
    };
    let figure = |read: fn(&ReleasedPlan) -> Option<f64>, show: fn(f64) -> String| {
        let values = [old, new].map(|plan| plan.and_then(read));
        let growth = values[0].zip(values[1]).map(|(old, new)| (new / old - 1.0) * 100.0);
        let growth = growth
            .filter(|it| it.is_finite() && it.abs() >= 0.05)
            .map(|it| format!(" ({it:+.1}%)"));
        pair(values.map(|value| value.map(show))) + &growth.unwrap_or_default()
    };
    let was_shared = [old, new].iter().any(|plan| plan.is_some_and(|it| it.gpu_shared));
    let shared = if was_shared { ", on a shared GPU" } else { "" };
    [
        pair([upgrades.map(Target::to_string), Some(target.to_string())]),
        if causes.is_empty() {
            change.to_string()
        } else {
            format!("{change}: {}", join(causes, ", "))
        },
        figure(|it| Some(it.plan.size as f64), |bytes| size::show(bytes as u64)),
        figure(
            |it| it.memory.total(it.plan).map(|bytes| bytes as f64),
            |bytes| size::show(bytes as u64),
        ),
        figure(|it| it.latency_ms, |ms| format!("{ms:.2} ms")) + shared,
        figure(|it| it.error, |error| format!("{error:.1e}")),
        pair([old, new].map(|plan| plan.map(|it| it.verification.to_string()))),
    ]
}
