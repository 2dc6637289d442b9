//! The time of a plan's layers, and which of them differ between two plans.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A change must be this many times the wavering of the two measurements.
const SPREADS: f64 = 3.0;
/// It must also be this share of the layer's time, since one process differs from the next by more
/// than the runs within either do.
const LEAST_SHARE_OF_LAYER: f64 = 0.1;
/// And this share of the plan's time.
const LEAST_SHARE_OF_PLAN: f64 = 0.01;
/// CUDA's events cannot tell less than this apart.
const LEAST_MS: f64 = 0.002;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LayerTime {
    pub name: String,
    pub median_ms: f64,
    /// The range of the middle half of its runs. trtexec does not give that.
    pub spread_ms: Option<f64>,
    /// The type of its output. TensorRT gives it for a plan with detailed profiling verbosity.
    pub precision: Option<String>,
    /// The ONNX nodes that it was made from, as far as TensorRT names them.
    pub nodes: Vec<String>,
}

words! {
    LayerVerdict, "change of a layer" {
        Slower = "slower",
        Faster = "faster",
        Added = "added",
        Removed = "removed",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LayerChange {
    pub name: String,
    pub change: LayerVerdict,
    /// How much longer a run takes for it.
    pub difference_ms: f64,
    pub old: Option<LayerTime>,
    pub new: Option<LayerTime>,
}

pub fn total_ms(layers: &[LayerTime]) -> f64 {
    layers.iter().map(|layer| layer.median_ms).sum()
}

/// The layers whose time differs by more than noise, those that cost the most first.
pub fn changes(old: &[LayerTime], new: &[LayerTime]) -> Vec<LayerChange> {
    let floor = LEAST_MS.max(LEAST_SHARE_OF_PLAN * total_ms(old).min(total_ms(new)));
    let mut pairs = BTreeMap::<_, [Option<&LayerTime>; 2]>::new();
    for (side, layers) in [old, new].into_iter().enumerate() {
        let mut seen = BTreeMap::<&str, usize>::new();
        for layer in layers {
            // A name may come more than once.
            let repeat = seen.entry(&layer.name).and_modify(|count| *count += 1).or_default();
            pairs.entry((&layer.name, *repeat)).or_default()[side] = Some(layer);
        }
    }
    let mut changes = Vec::new();
    for ((name, _), [old, new]) in pairs {
        let [before, after] = [old, new].map(|it| it.map_or(0.0, |layer| layer.median_ms));
        let spread: f64 = old.iter().chain(&new).filter_map(|layer| layer.spread_ms).sum();
        let noise = floor.max(SPREADS * spread).max(LEAST_SHARE_OF_LAYER * before);
        let difference_ms = after - before;
        let change = match (old, new) {
            _ if difference_ms.abs() <= noise => continue,
            (None, _) => LayerVerdict::Added,
            (_, None) => LayerVerdict::Removed,
            _ if difference_ms > 0.0 => LayerVerdict::Slower,
            _ => LayerVerdict::Faster,
        };
        let (old, new) = (old.cloned(), new.cloned());
        changes.push(LayerChange { name: name.clone(), change, difference_ms, old, new });
    }
    changes.sort_by(|one, other| other.difference_ms.total_cmp(&one.difference_ms));
    changes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(layers: &[(&str, f64, f64)]) -> Vec<LayerTime> {
        let layer = |(name, median_ms, spread): &(&str, f64, f64)| LayerTime {
            name: name.to_string(),
            median_ms: *median_ms,
            spread_ms: Some(*spread),
            precision: None,
            nodes: Vec::new(),
        };
        layers.iter().map(layer).collect()
    }

    #[test]
    fn only_what_stands_out_from_noise_is_a_change() {
        let old = [("conv", 1.0, 0.01), ("drift", 2.0, 0.0), ("jumpy", 0.5, 0.1)];
        let new = [("conv", 1.5, 0.01), ("drift", 2.1, 0.0), ("jumpy", 0.9, 0.1)];
        let old = plan(&[&old[..], &[("tiny", 0.004, 0.0), ("gone", 0.3, 0.0)]].concat());
        let new = plan(&[&new[..], &[("tiny", 0.012, 0.0), ("copy", 0.2, 0.0)]].concat());
        let found = changes(&old, &new);
        let found = Vec::from_iter(found.iter().map(|it| format!("{} {}", it.name, it.change)));
        assert_eq!(found, ["conv slower", "copy added", "gone removed"]);
        assert_eq!(changes(&old, &old), []);
    }
}
