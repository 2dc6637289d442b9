//! Times two plans on their devices, and shows the layers whose time differs.

use serde::Serialize;
use trtfarm_client::Client;
use trtfarm_core::api::{Build, Builds, NewBenchmark, Revision};
use trtfarm_core::benchmark::Benchmark;
use trtfarm_core::benchmark::layers::{self, LayerChange};
use trtfarm_core::target::Target;
use trtfarm_core::{Code, Problem, Result};

use crate::ui::report::{failure_message, or_dash};
use crate::ui::speed::{LAYERS_SHOWN, NAME_WIDTH, milliseconds, nodes};
use crate::ui::{shorten, table};

#[derive(Serialize)]
pub struct LayerDiff {
    /// The median time of a whole run at the largest shapes.
    old_ms: Option<f64>,
    new_ms: Option<f64>,
    /// What may have slowed one of the two.
    disturbance: Option<String>,
    changes: Vec<LayerChange>,
}

pub async fn submit(client: &Client, revision: &Revision, target: &Target) -> Result<Builds> {
    let asked = NewBenchmark::of_layers(revision, target);
    Ok(client.benchmark(&asked).await?.into())
}

fn benchmark(build: &Build) -> Result<&Benchmark> {
    let why = failure_message(build).unwrap_or_else(|| format!("{} gave no layers", build.target));
    build.benchmark.as_ref().filter(|it| !it.layers.is_empty()).ok_or_else(|| {
        Problem::new(Code::CheckFailed, format!("the layers could not be timed: {why}"))
            .hint(format!("`trtfarm logs {}` prints the whole log.", build.job))
    })
}

impl LayerDiff {
    pub fn between(old: &Build, new: &Build) -> Result<Self> {
        let (old, new) = (benchmark(old)?, benchmark(new)?);
        Ok(Self {
            old_ms: old.largest().map(|timing| timing.median_ms),
            new_ms: new.largest().map(|timing| timing.median_ms),
            disturbance: old.disturbance().or(new.disturbance()),
            changes: layers::changes(&old.layers, &new.layers),
        })
    }

    pub fn text(&self, target: &Target) -> String {
        let [old, new] = [self.old_ms, self.new_ms].map(|it| or_dash(it.map(milliseconds)));
        let mut text = format!("\n{target}, timed now: {old} -> {new}\n");
        if let Some(why) = &self.disturbance {
            text += &format!(
                "They were timed while {why}, so a difference may not be the plans' own.\n"
            );
        }
        if self.changes.is_empty() {
            return text + "No layer's time differs by more than noise.\n";
        }
        let row = |LayerChange { name, change, difference_ms, old, new }: &LayerChange| {
            let [before, after] = [old, new].map(Option::as_ref);
            let precisions = [before, after].map(|it| it.and_then(|layer| layer.precision.clone()));
            [
                format!("{difference_ms:+.3} ms"),
                change.to_string(),
                or_dash(before.map(|layer| milliseconds(layer.median_ms))),
                or_dash(after.map(|layer| milliseconds(layer.median_ms))),
                match precisions {
                    [Some(old), Some(new)] if old != new => format!("{old} -> {new}"),
                    [old, new] => or_dash(new.or(old)),
                },
                shorten(name, NAME_WIDTH),
                or_dash(after.or(before).map(nodes)),
            ]
        };
        let headings = ["DIFFERENCE", "CHANGE", "OLD", "NEW", "PRECISION", "LAYER", "ONNX NODES"];
        text += &table(headings, self.changes.iter().take(LAYERS_SHOWN).map(row));
        if let Some(more @ 1..) = self.changes.len().checked_sub(LAYERS_SHOWN) {
            text += &format!("--json has {more} more.\n");
        }
        text
    }
}
