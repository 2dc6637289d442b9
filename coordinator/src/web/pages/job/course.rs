//! How a job went, from one moment to the next.

use std::time::Duration;

use maud::{Markup, html};
use trtfarm_base::time;
use trtfarm_core::Timestamp;
use trtfarm_core::api::Build;
use trtfarm_core::job::{Attempt, Course};
use trtfarm_core::recovery::{Step, Try};

use crate::web::link;
use crate::web::parts::{self, Tone, charts};

pub fn timeline(job: &Build) -> Markup {
    let at = |then: Timestamp| html! { time datetime=(then) title=(then) { "+" (time::span(then.since(job.created))) } };
    let attempt = |(number, it): (usize, &Attempt)| {
        html! {
            li .busy { (at(it.started)) div { strong { "Attempt " (number + 1) } " on " a href=(link::agent(&it.agent)) { (it.agent_name) } " (" (it.slot) ")" } }
            @for (millis, phase) in &it.course.phases { li .minor { (at(it.started + Duration::from_millis(*millis))) div { (phase) } } }
            @for (index, tried) in it.tries.iter().enumerate().filter(|_| it.tries.len() > 1) { li .minor { time {} div { (one_try(index + 1, tried)) } } }
            @if let Some(why) = &it.lost { li .warn { time {} div { "Lost: " (why) } } }
        }
    };
    html! { ol .timeline {
        li .idle { (at(job.created)) div { strong { "Submitted" } " " (parts::moment(job.created)) } }
        @for each in job.attempts.iter().enumerate() { (attempt(each)) }
        @if let Some(end) = job.finished {
            li class=(Tone::of(job.status)) {
                (at(end)) div { strong { (parts::sentence(job.status.as_str())) } @if let Some(level) = job.verification { ": " (parts::verification(level)) } }
            }
        }
    } }
}

fn one_try(number: usize, tried: &Try) -> Markup {
    let cause = tried.diagnosis.as_ref().map(|it| it.cause.as_str());
    if tried.step != Step::Probe {
        return html! { "try " (number) ", with " (tried.tuning) ": " (cause.unwrap_or("built")) };
    }
    let limit = tried.tuning.workspace.map_or("no limit".into(), trtfarm_base::size::show);
    html! { "probe with " (limit) " for a workspace: " (cause.unwrap_or("it would build, and that plan is not kept")) }
}

/// The builder's memory in the last attempt that has samples.
pub fn memory(job: &Build) -> Markup {
    let chart = |what: &str, samples: fn(&Course) -> &[(u64, u64)], lack: &str| {
        let last =
            job.attempts.iter().rev().map(|it| samples(&it.course)).find(|it| !it.is_empty());
        parts::card(
            what,
            last.map_or(html! { p .faint { (lack) } }, |samples| charts::memory(what, samples)),
        )
    };
    html! {
        @if job.target.is_device() { (chart("GPU memory", |course| &course.device_memory, "None was reported.")) }
        (chart("Host memory", |course| &course.memory, "No builder has run for long enough to be measured."))
    }
}
