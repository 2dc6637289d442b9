//! The difference between two plans of one target, as the command shows it.

use serde::Serialize;
use trtfarm_base::size;
use trtfarm_base::text::join;
use trtfarm_core::api::ReleasedPlan;
use trtfarm_core::diff::{PlanChange, growth};
use trtfarm_core::target::Target;

use super::layers::LayerDiff;

#[derive(Serialize)]
pub struct Change<'a> {
    #[serde(flatten)]
    pub plans: PlanChange<'a>,
    /// With `--layers`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layers: Option<&'a LayerDiff>,
}

pub fn row(change: &Change<'_>) -> [String; 7] {
    let PlanChange { target, change, causes, upgrades, old, new } = &change.plans;
    let pair = |texts: [Option<String>; 2]| match texts {
        [Some(old), Some(new)] if old != new => format!("{old} -> {new}"),
        [old, new] => new.or(old).unwrap_or_else(|| "-".into()),
    };
    let figure = |read: fn(&ReleasedPlan) -> Option<f64>, show: fn(f64) -> String| {
        let values = [old, new].map(|plan| plan.and_then(read));
        let growth = growth(values[0], values[1]).map(|percent| format!(" ({percent:+.1}%)"));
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
