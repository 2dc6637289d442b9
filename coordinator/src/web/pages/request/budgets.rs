//! A plan's figures beside the budgets that its request has for them.

use maud::{Markup, html};
use trtfarm_core::api::{Build, RequestState, Submission};
use trtfarm_core::limits::Criterion;
use trtfarm_core::record::Level;

use crate::web::parts;

/// Its memory, latency and error.
pub fn cells(state: &RequestState, model: &Submission, build: &Build) -> [Markup; 3] {
    let limits = model.limits.get(build.target.id()).copied().unwrap_or_default();
    let budget = |criterion, limit: Option<f64>, show: fn(f64) -> String| {
        let is_broken = state.findings.iter().any(|it| it.is_on(build) && it.check == criterion);
        let name = if criterion == Criterion::SharedMemory { "shared budget" } else { "budget" };
        html! { @if let Some(limit) = limit {
            @if is_broken { small .toned .bad { strong { (name) " of " (show(limit)) " not met" } } }
            @else { small .figure { (name) " " (show(limit)) } }
        } }
    };
    let figure = |value: Option<f64>, show: fn(f64) -> String| match value {
        Some(value) => html! { span .figure { (show(value)) } },
        None if build.plan.is_some() => parts::faint("not measured"),
        None => parts::faint("no plan"),
    };
    let measured = build.measured.as_ref();
    let as_figure = |bytes: Option<u64>| bytes.map(|bytes| bytes as f64);
    [
        html! {
            (figure(as_figure(build.gpu_memory()), parts::bytes))
            (budget(Criterion::Memory, as_figure(limits.memory), parts::bytes))
            (budget(Criterion::SharedMemory, as_figure(limits.shared_memory), parts::bytes))
        },
        html! {
            (figure(measured.and_then(|it| it.latency_ms), parts::milliseconds))
            @if let Some(why) = measured.and_then(|it| it.disturbance()) { small { "while " (why) } }
            (budget(Criterion::Latency, limits.latency_ms, parts::milliseconds))
        },
        html! {
            (figure(measured.and_then(|it| it.error), parts::error))
            @if measured.is_some_and(|it| it.level < Level::Ran && it.error.is_some()) { small { "on the CPU" } }
            (budget(Criterion::Error, limits.error, parts::error))
        },
    ]
}
