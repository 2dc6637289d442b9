//! Benchmarks and tunings as text.

use trtfarm_base::size;
use trtfarm_base::text::join;
use trtfarm_core::api::Build;
use trtfarm_core::benchmark::layers::total_ms;
use trtfarm_core::benchmark::{Benchmark, LayerTime, Timing};
use trtfarm_core::job::JobKind;
use trtfarm_core::tune::{Trial, Tuning, Verdict};

use super::plot::{self, Mark};
use super::report::or_dash;
use super::{Canvas, shorten, table};

/// How many layers are shown. `--json` has them all.
pub const LAYERS_SHOWN: usize = 25;
pub const NAME_WIDTH: usize = 60;

/// A tuning, or a benchmark job's figures. Any other build has neither.
pub fn describe(build: &Build) -> Option<String> {
    let text = match (&build.tuning, &build.benchmark) {
        (Some(tuned), _) if !tuned.candidates.is_empty() => tuning(tuned),
        (_, Some(timed)) if build.kind == JobKind::Benchmark => benchmark(timed),
        _ => return None,
    };
    Some(format!("{} for {}\n{text}", build.name, build.target))
}

pub fn milliseconds(time: f64) -> String {
    format!("{time:.3} ms")
}

fn rate(samples: f64) -> String {
    if samples < 100.0 { format!("{samples:.1}/s") } else { format!("{samples:.0}/s") }
}

fn benchmark(benchmark: &Benchmark) -> String {
    let has_profiles = benchmark.timings.iter().any(|timing| timing.profile > 0);
    let row = |timing: &Timing| {
        let corners = join(&timing.corners, ", ");
        let shapes =
            timing.shapes.iter().map(|(name, shape)| format!("{name}={}", join(shape, "x")));
        [
            if has_profiles { format!("profile {}: {corners}", timing.profile) } else { corners },
            or_dash(Some(join(shapes, " ")).filter(|shapes| !shapes.is_empty())),
            milliseconds(timing.median_ms),
            or_dash(timing.p99_ms.map(milliseconds)),
            rate(timing.throughput),
            or_dash(timing.copy_in_ms.map(milliseconds)),
            or_dash(timing.copy_out_ms.map(milliseconds)),
        ]
    };
    let headings = ["AT", "SHAPES", "GPU MEDIAN", "GPU P99", "THROUGHPUT", "COPY IN", "COPY OUT"];
    let mut text = table(headings, benchmark.timings.iter().map(row));
    if let Some(why) = benchmark.disturbance() {
        text += &format!("These were timed while {why}, so the plan itself may be faster.\n");
    }
    if !benchmark.layers.is_empty() {
        text += &format!("\n{}", layers(&benchmark.layers));
    }
    text
}

fn layers(all: &[LayerTime]) -> String {
    let total = total_ms(all);
    let mut slowest = all.to_vec();
    slowest.sort_by(|one, other| other.median_ms.total_cmp(&one.median_ms));
    let rest = slowest.split_off(LAYERS_SHOWN.min(slowest.len()));
    let row = |layer: &LayerTime| {
        [
            milliseconds(layer.median_ms),
            format!("{:.1}%", 100.0 * layer.median_ms / total),
            or_dash(layer.precision.as_ref()),
            shorten(&layer.name, NAME_WIDTH),
            nodes(layer),
        ]
    };
    let mut text =
        table(["TIME", "SHARE", "PRECISION", "LAYER", "ONNX NODES"], slowest.iter().map(row));
    if !rest.is_empty() {
        text += &format!("{} more layers take {}.\n", rest.len(), milliseconds(total_ms(&rest)));
    }
    text += &format!(
        "Timed one by one, the layers take {}, which is more than a whole run.\n",
        milliseconds(total)
    );
    if all.iter().all(|layer| layer.precision.is_none()) {
        text += "TensorRT gives their precisions for a plan built with --profiling-verbosity detailed.\n";
    }
    text
}

pub fn nodes(layer: &LayerTime) -> String {
    or_dash((!layer.nodes.is_empty()).then(|| shorten(&layer.nodes.join(", "), NAME_WIDTH)))
}

/// What one candidate has shown by itself.
pub fn finding(trial: &Trial) -> String {
    match (trial.verdict, trial.latency_ms.zip(trial.throughput)) {
        (Verdict::Best | Verdict::Lost, Some((latency, throughput))) => {
            format!("{}, {}", milliseconds(latency), rate(throughput))
        }
        _ => verdict(trial),
    }
}

fn verdict(trial: &Trial) -> String {
    let word = trial.verdict.as_str().replace('_', " ");
    let mut text = join([word].into_iter().chain(trial.reason.clone()), ": ");
    if let Some(why) = &trial.disturbance {
        text += &format!("; timed while {why}");
    }
    text
}

/// What stands for a candidate in the table and in the plot.
fn letter(position: usize) -> char {
    ('a'..='z').chain('A'..='Z').chain('0'..='9').nth(position).unwrap_or('?')
}

fn tuning(tuning: &Tuning) -> String {
    let row = |(position, trial): (usize, &Trial)| {
        [
            letter(position).to_string(),
            trial.label(),
            or_dash(trial.latency_ms.map(milliseconds)),
            or_dash(trial.throughput.map(rate)),
            or_dash(trial.error.map(|error| format!("{error:.1e}"))),
            or_dash(trial.memory.map(size::show)),
            verdict(trial),
        ]
    };
    let mark = |(position, trial): (usize, &Trial)| {
        let is_chosen = trial.verdict == Verdict::Best;
        Some(Mark {
            x: trial.latency_ms?,
            y: trial.throughput?,
            letter: letter(position),
            is_chosen,
        })
    };
    let candidates = || tuning.candidates.iter().enumerate();
    let headings = ["", "CANDIDATE", "LATENCY", "THROUGHPUT", "ERROR", "MEMORY", "RESULT"];
    let mut text = table(headings, candidates().map(row));
    let marks = Vec::from_iter(candidates().filter_map(mark));
    if marks.len() > 1 {
        text += &format!("\n{}", plot::scatter(Canvas::of_stdout(), &marks, milliseconds, rate));
    }
    if let Some(best) = tuning.best() {
        let so_far = if tuning.is_complete { "" } else { " so far" };
        text += &format!("\nThe best for {}{so_far} is {}.\n", tuning.goal, best.label());
    }
    text
}
