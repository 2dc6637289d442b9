//! Has two plans timed on their device, and shows the layers whose time differs.

use maud::{Markup, html};
use trtfarm_base::text::join;
use trtfarm_core::Result;
use trtfarm_core::api::{Build, NewBenchmark, Revision};
use trtfarm_core::benchmark::layers::{self, LayerChange};
use trtfarm_core::benchmark::{Benchmark, LayerTime};
use trtfarm_core::diff::PlanChange;
use trtfarm_core::id::RequestId;
use trtfarm_core::target::Target;

use crate::web::link::{self, Link};
use crate::web::parts::difference::before_and_after;
use crate::web::parts::forms::{self, Action};
use crate::web::parts::table::{Row, table};
use crate::web::parts::{self, Tone};
use crate::web::role::Role;
use crate::web::visit::Visit;

/// The parameters that name the requests which time the old plan and the new one.
const REQUESTS: [&str; 2] = ["old_timing", "new_timing"];
const SHOWN: usize = 100;

/// The jobs of those requests.
pub type Timings = [Build; 2];

pub async fn read(visit: &Visit) -> Result<Option<Timings>> {
    let mut jobs = Vec::new();
    for name in REQUESTS {
        let Some(id) = visit.params.get::<RequestId>(name)? else { return Ok(None) };
        jobs.extend(visit.farm.requests.state(&visit.caller, &id).await?.builds.pop());
    }
    Ok(jobs.try_into().ok())
}

pub fn section(
    page: &Link,
    revisions: [&Revision; 2],
    changes: &[PlanChange<'_>],
    timings: Option<&Timings>,
) -> Markup {
    let button = |targets: [&Target; 2]| {
        let mut action = Action::default().then(&page.clone().at("layers"));
        for ((revision, target), parameter) in revisions.into_iter().zip(targets).zip(REQUESTS) {
            let asked = NewBenchmark::of_layers(revision, target);
            action = action.and_post("v1/benchmarks", asked, Some(parameter));
        }
        action.button("", format_args!("Time on {}", targets[1]))
    };
    let buttons = Vec::from_iter(changes.iter().filter_map(PlanChange::both_targets).map(button));
    html! { @if !buttons.is_empty() {
        h2 #layers .section { "Layers" }
        p .faint { "An agent with that GPU times both plans now, layer by layer." }
        div .filters { @for button in buttons { (button) } }
        (forms::alert())
        @if let Some(timings) = timings { (outcome(timings, changes)) }
    } }
}

fn outcome([old, new]: &Timings, changes: &[PlanChange<'_>]) -> Markup {
    let Some((before, after)) = old.benchmark.as_ref().zip(new.benchmark.as_ref()) else {
        return html! { ul .plain { @for (which, job) in [("The old plan", old), ("The new plan", new)] {
            @let role = Role::of_job(job, None);
            li { (which) ": " (parts::badge(role.tone, role.label, &link::job(&job.job))) " " (parts::jobs::detail(job, &role)) }
        } } };
    };
    let [old_plan, new_plan] = [old, new].map(|job| job.plan.as_ref().map(|plan| plan.file));
    let is_timed = |it: &PlanChange<'_>| {
        (it.old.map(|it| it.plan), it.new.map(|it| it.plan)) == (old_plan, new_plan)
    };
    if !changes.iter().any(is_timed) {
        return parts::note(
            Tone::Warn,
            html! { "The timings in this address are of other plans." },
        );
    }
    let run = |job: &Build, timed: &Benchmark| {
        html! { a href=(link::job(&job.job)) { (timed.largest().map_or("not timed".into(), |it| parts::milliseconds(it.median_ms))) } }
    };
    let changed = layers::changes(&before.layers, &after.layers);
    html! {
        p { "On " (new.target) ", a whole run took " (run(old, before)) " with the old plan and " (run(new, after)) " with the new one." }
        @if let Some(why) = before.disturbance().or(after.disturbance()) {
            (parts::note(Tone::Warn, html! { "They were timed while " (why) ", so a difference may not be the plans' own." }))
        }
        @if before.layers.is_empty() || after.layers.is_empty() { p { "This builder does not time layers." } }
        @else if changed.is_empty() { p { "No layer's time differs by more than noise." } }
        @else {
            div .card { (table(&["Layer", "Change", "Time", "Precision", "ONNX nodes"], changed.iter().take(SHOWN).enumerate().map(row))) }
            @if changed.len() > SHOWN { p .faint { "These are the " (SHOWN) " of " (changed.len()) " that cost the most." } }
        }
    }
}

fn row(
    (number, LayerChange { name, change, difference_ms, old, new }): (usize, &LayerChange),
) -> Row {
    let both = |show: fn(&LayerTime) -> Option<String>| {
        let [old, new] =
            [old, new].map(|layer| layer.as_ref().and_then(show).map(|text| html! { (text) }));
        before_and_after(old, new)
    };
    let tone = if *difference_ms > 0.0 { Tone::Bad } else { Tone::Good };
    Row::new(
        number,
        [
            html! { code { (name) } },
            html! { strong class={ "toned " (tone) } { (change) } small { (format!("{difference_ms:+.3} ms")) } },
            both(|layer| Some(parts::milliseconds(layer.median_ms))),
            both(|layer| layer.precision.clone()),
            html! { @if let Some(layer) = new.as_ref().or(old.as_ref()) { (join(&layer.nodes, ", ")) } },
        ],
    )
}
