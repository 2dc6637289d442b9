//! What a job took, and what it measured.

use maud::{Markup, html};
use trtfarm_base::text::join;
use trtfarm_base::{size, time};
use trtfarm_core::api::Build;
use trtfarm_core::benchmark::{Benchmark, LayerTime, Timing};
use trtfarm_core::job::Status;
use trtfarm_core::record::Level;

use crate::web::now;
use crate::web::parts::table::{Row, table};
use crate::web::parts::{self, Tone};

const LAYERS_SHOWN: usize = 30;

pub fn of(job: &Build) -> Markup {
    let end = job.finished.unwrap_or_else(now);
    let first = job.attempts.first().map(|attempt| attempt.started);
    // A job whose agent was lost is queued again, and is not running.
    let (waited_until, worked) = match job.status {
        Status::Queued => (end, None),
        Status::Running => {
            (first.unwrap_or(end), job.attempts.last().map(|it| ("Running for", it.started)))
        }
        _ => (first.unwrap_or(end), first.map(|started| ("Took", started))),
    };
    let is_requeued = job.status == Status::Queued && first.is_some();
    let mut all = vec![(
        if is_requeued { "Unfinished for" } else { "Queued for" },
        time::span(waited_until.since(job.created)),
    )];
    all.extend(worked.map(|(name, started)| (name, time::span(end.since(started)))));

    let measured = job.measured.as_ref();
    let is_disturbed = measured.is_some_and(|it| it.disturbance().is_some());
    let is_on_cpu = measured.is_some_and(|it| it.level == Level::Built);
    let results = [
        ("Plan", job.plan.as_ref().map(|plan| size::show(plan.file.size))),
        ("Plan's memory", job.counted_memory().map(size::show)),
        ("GPU peak to build", job.build_memory.and_then(|peak| peak.device).map(size::show)),
        (
            if is_disturbed { "Latency, on a busy or slowed GPU" } else { "Latency" },
            measured.and_then(|it| it.latency_ms).map(parts::milliseconds),
        ),
        (
            if is_on_cpu { "Error on the CPU" } else { "Error" },
            measured.and_then(|it| it.error).map(parts::error),
        ),
    ];
    all.extend(results.into_iter().filter_map(|(name, value)| Some((name, value?))));
    html! {
        (parts::figures(all.into_iter().map(|(name, value)| (name, html! { (value) }))))
        div { @if !job.kept_fp32.is_empty() { details .card .part .spaced {
            summary { (parts::counted(job.kept_fp32.len(), "node")) " kept in FP32" }
            p { code { (join(&job.kept_fp32, ", ")) } }
        } } }
    }
}

pub fn timings(benchmark: &Benchmark) -> Markup {
    let optional =
        |value: Option<f64>| html! { (value.map(parts::milliseconds).unwrap_or_default()) };
    let timing = |(number, it): (usize, &Timing)| {
        Row::new(
            number,
            [
                html! { (join(&it.corners, ", ")) small { "batch " (it.batch) ", profile " (it.profile) } },
                optional(Some(it.median_ms)),
                optional(it.p99_ms),
                html! { (format!("{:.0}/s", it.throughput)) },
                optional(it.copy_in_ms.zip(it.copy_out_ms).map(|(to, from)| to + from)),
            ],
        )
    };
    let mut layers = Vec::from_iter(&benchmark.layers);
    layers.sort_by(|one, other| other.median_ms.total_cmp(&one.median_ms));
    let layer = |(number, it): (usize, &&LayerTime)| {
        let precision = html! { (it.precision.as_deref().unwrap_or_default()) };
        Row::new(
            number,
            [
                html! { code { (it.name) } },
                optional(Some(it.median_ms)),
                precision,
                html! { (join(&it.nodes, ", ")) },
            ],
        )
    };
    html! {
        @if let Some(why) = benchmark.disturbance() { (parts::note(Tone::Warn, html! { "It was timed while " (why) "." })) }
        section .card .group {
            div .title { h2 { "Timings" } }
            (table(&["Shapes", "Median", "p99", "Throughput", "Copies"], benchmark.timings.iter().enumerate().map(timing)))
        }
        @if !layers.is_empty() { section .card .group {
            div .title { h2 { @if layers.len() > LAYERS_SHOWN { "The slowest " (LAYERS_SHOWN) " of " (layers.len()) " layers" } @else { "Layers" } } }
            (table(&["Layer", "Time", "Precision", "ONNX nodes"], layers.iter().take(LAYERS_SHOWN).enumerate().map(layer)))
        } }
    }
}
