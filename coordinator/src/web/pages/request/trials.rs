//! The trials of a search or of a tuning, with the pick marked.

use maud::{Markup, html};
use trtfarm_base::size;
use trtfarm_core::api::Build;
use trtfarm_core::batch::{BatchSearch, BatchTrial};
use trtfarm_core::id::RequestId;
use trtfarm_core::tune::{Trial, Tuning, Verdict};

use crate::web::link::{self, Link};
use crate::web::parts::charts::{self, Axis, Plot, Point};
use crate::web::parts::table::{Row, table};
use crate::web::parts::{self, Tone};
use crate::web::role::Role;

pub fn search(search: &BatchSearch, build: &Build, request: &RequestId) -> Markup {
    let budget = search.budget_bytes as f64;
    let mut trials = Vec::from_iter(&search.trials);
    trials.sort_by_key(|trial| trial.batch);
    let plot = Plot {
        across: Axis::counting(0, trials.last().map_or(1, |trial| trial.batch), charts::whole),
        up: Axis::over(
            trials.iter().filter_map(|it| it.memory).map(|it| it as f64).chain([budget]),
            parts::bytes,
        ),
        caption: "batch",
    };
    let is_picked = |trial: &BatchTrial| search.max_batch == Some(trial.batch);
    let tone = |trial: &BatchTrial| match (trial.cause, trial.fits) {
        (Some(_), _) => Tone::Bad,
        (None, false) => Tone::Warn,
        (None, true) if is_picked(trial) => Tone::Good,
        (None, true) => Tone::Idle,
    };
    let outcome = |trial: &BatchTrial| match (trial.cause, trial.memory.map(size::show)) {
        (Some(cause), _) => format!("failed: {cause}"),
        (None, Some(taken)) if trial.fits => format!("fits in {taken}"),
        (None, Some(taken)) => format!("takes {taken}"),
        (None, None) => if trial.fits { "fits" } else { "does not fit" }.to_owned(),
    };
    // A trial that was never measured has no place on the plot.
    let point = |trial: &&BatchTrial| {
        let title = format!("batch {} {}", trial.batch, outcome(trial));
        let y = trial.memory? as f64;
        Some(Point {
            x: trial.batch as f64,
            y,
            tone: tone(trial),
            title,
            is_picked: is_picked(trial),
        })
    };
    let points = Vec::from_iter(trials.iter().filter_map(point));
    let marks = html! { (plot.ceiling(budget, "budget")) (plot.points(&points)) };
    html! { div .part data-key={ "search " (build.target.id()) } {
        h3 { "Batch search on " (build.target) }
        p { @match search.max_batch {
            Some(batch) => { "The largest batch within " (parts::bytes(budget)) " is " strong { (batch) } "." }
            None if build.status.is_finished() => { "It found no batch within " (parts::bytes(budget)) "." }
            None => { "It is looking for the largest batch within " (parts::bytes(budget)) "." }
        } }
        div .columns {
            (plot.draw("The memory of each batch that was tried, against the budget", marks))
            ol .plain { @for trial in &trials { li {
                (parts::badge(tone(trial), format_args!("batch {}", trial.batch), &link::job_in(&trial.job, request)))
                " " (outcome(trial)) @if is_picked(trial) { ", and is " strong { "picked" } }
            } } }
        }
    } }
}

pub fn tuning(tuning: &Tuning, build: &Build, request: &RequestId) -> Markup {
    let role = |trial: &Trial| Role::of_candidate(trial, tuning.is_complete);
    let point = |trial: &Trial| {
        let (x, y) = trial.latency_ms.zip(trial.throughput)?;
        let is_picked = tuning.is_complete && trial.verdict == Verdict::Best;
        Some(Point { x, y, tone: role(trial).tone, title: trial.label(), is_picked })
    };
    let points = Vec::from_iter(tuning.candidates.iter().filter_map(point));
    // A limit that no candidate comes near would squeeze them all into a corner.
    let limit =
        tuning.limits.latency_ms.filter(|limit| points.iter().any(|it| it.x * 3.0 > *limit));
    let plot = Plot {
        across: Axis::over(points.iter().map(|it| it.x).chain(limit), parts::milliseconds),
        up: Axis::over(points.iter().map(|it| it.y), per_second),
        caption: "latency",
    };
    let marks = html! { @if let Some(limit) = limit { (plot.wall(limit, "limit")) } (plot.points(&points)) };
    let figure = |value: Option<f64>, show: fn(f64) -> String| html! { span .figure { (value.map(show).unwrap_or_default()) } };
    let row = |trial: &Trial| {
        let Role { tone, label, .. } = role(trial);
        let page =
            trial.job.as_ref().map_or(Link::here("results"), |job| link::job_in(job, request));
        Row::new(
            trial.label(),
            [
                html! { (trial.label()) },
                parts::badge(tone, label.trim_start_matches("trial, "), &page),
                figure(trial.throughput, per_second),
                html! { (figure(trial.latency_ms, parts::milliseconds)) @if let Some(why) = &trial.disturbance { small { "while " (why) } } },
                figure(trial.memory.map(|bytes| bytes as f64), parts::bytes),
                figure(trial.error, parts::error),
                parts::says(trial.reason.as_deref().unwrap_or_default()),
            ],
        )
    };
    let limits = &tuning.limits;
    let limits = [
        limits.memory.map(|bytes| format!("{} of memory", size::show(bytes))),
        limits.latency_ms.map(parts::milliseconds),
        limits.error.map(|error| format!("an error of {}", parts::error(error))),
    ];
    let limits = trtfarm_base::text::join(limits.into_iter().flatten(), ", ");
    html! {
        div .part data-key={ "tuning " (build.target.id()) } {
            h3 { "Tuning on " (build.target) }
            p { "It looks for the best " (tuning.goal) @if !limits.is_empty() { " within " (limits) } "." }
            @if !points.is_empty() { (plot.draw("The throughput and the latency of each candidate that was timed", marks)) }
        }
        (table(&["Candidate", "Verdict", "Throughput", "Latency", "Memory", "Error", "Detail"], tuning.candidates.iter().map(row)))
    }
}

fn per_second(samples: f64) -> String {
    format!("{samples:.0}/s")
}
