//! How two sets of plans differ, target by target.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use crate::api::ReleasedPlan;
use crate::target::Target;

words! {
    Difference, "difference" {
        Same = "same",
        Changed = "changed",
        Added = "added",
        Removed = "removed",
    }
}

#[derive(Serialize)]
pub struct PlanChange<'a> {
    pub target: &'a Target,
    pub change: Difference,
    /// `tensorrt`, `model`, and the options that differ.
    pub causes: Vec<String>,
    /// For an added target: the same hardware with another TensorRT, whose plan `old` then is.
    pub upgrades: Option<&'a Target>,
    pub old: Option<&'a ReleasedPlan>,
    pub new: Option<&'a ReleasedPlan>,
}

impl PlanChange<'_> {
    /// The targets of the old plan and the new one, if there are two and they differ.
    pub fn both_targets(&self) -> Option<[&Target; 2]> {
        let (old, new) = self.old.zip(self.new).filter(|(old, new)| old.plan != new.plan)?;
        Some([&old.target, &new.target])
    }
}

/// By how many percent a figure has grown, unless that would show as none.
pub fn growth(old: Option<f64>, new: Option<f64>) -> Option<f64> {
    let percent = (new? / old? - 1.0) * 100.0;
    (percent.is_finite() && percent.abs() >= 0.05).then_some(percent)
}

pub fn compare<'a>(before: &'a [ReleasedPlan], after: &'a [ReleasedPlan]) -> Vec<PlanChange<'a>> {
    let targets: BTreeMap<_, _> =
        before.iter().chain(after).map(|it| (it.target.id(), &it.target)).collect();
    let one = |target: &'a Target| {
        let [own, new] = [before, after].map(|it| it.iter().find(|plan| plan.target == *target));
        let change = match (own, new) {
            (Some(old), Some(new)) if old.plan == new.plan => Difference::Same,
            (Some(_), Some(_)) => Difference::Changed,
            (Some(_), None) => Difference::Removed,
            (None, _) => Difference::Added,
        };
        let predecessor = predecessor(before, target).filter(|_| own.is_none());
        let old = own.or(predecessor);
        let causes =
            old.zip(new).filter(|_| change != Difference::Same).map(|(old, new)| causes(old, new));
        let upgrades = predecessor.map(|plan| &plan.target);
        PlanChange { target, change, causes: causes.unwrap_or_default(), upgrades, old, new }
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
