//! One model of a release, with a row for each of its targets.

use maud::{Markup, html};
use trtfarm_base::size::{self, GIB};
use trtfarm_core::api::ReleasedPlan;
use trtfarm_core::limits::Limits;
use trtfarm_core::name::Tag;
use trtfarm_core::record::Level;

use crate::web::link;
use crate::web::parts::difference::{LATENCY, MEMORY, SIZE};
use crate::web::parts::table::{Row, table};
use crate::web::parts::{self, Tone, badge, faint};
use crate::web::read::devices::{Census, State};
use crate::web::read::release::{ModelRow, Next, PlanRow};
use crate::web::visit::Visit;

pub fn of_model(visit: &Visit, tag: &Tag, model: &ModelRow) -> Markup {
    let mut headings = vec!["Target", "Status", "Size", "Memory", "Latency", "Fetch"];
    if visit.sees_work() {
        headings.insert(5, "Devices");
    }
    html! { section .card .group .plans data-key=(model.name) aria-label=(model.name) {
        div .title {
            h2 { a href=(link::history(&model.name, tag)) { (model.name.model) } }
            span .faint { @match &model.revision {
                Some(it) => { a href=(link::revision(&model.name, tag, it.number)) { "revision " (it.number) } ", " (parts::ago(it.created)) }
                None => { "not released yet" }
            } }
        }
        @if model.plans.is_empty() { p .part .faint { "It has no plan for such a target." } }
        @else { (table(&headings, model.plans.iter().map(|plan| row(visit, tag, model, plan)))) }
    } }
}

fn row(
    visit: &Visit,
    tag: &Tag,
    model: &ModelRow,
    PlanRow { target, released, next }: &PlanRow,
) -> Row {
    let mut cells = vec![parts::target(target)];
    match released {
        Some((plan, limits)) => {
            let history = link::history(&model.name, tag).with("target", target.id());
            let page = if visit.sees_work() { link::job(&plan.job) } else { history };
            cells.extend([
                html! { (badge(Tone::Good, "released", &page)) small { (parts::verification(plan.verification)) } },
                SIZE.of(plan),
                memory(plan, limits),
                html! { (LATENCY.of(plan)) @if let Some(most) = limits.latency_ms { small { "budget " (parts::milliseconds(most)) } } },
            ]);
            cells.extend(model.devices.as_ref().map(|census| devices(model, tag, plan, census)));
            cells.push(fetch(model, tag, plan));
        }
        None => cells.push(faint("no plan")),
    }
    Row::new(target.id(), cells).with_notes(next.iter().map(coming))
}

fn memory(plan: &ReleasedPlan, limits: &Limits) -> Markup {
    let budget = limits.memory.map(|bytes| (bytes, " budget"));
    let room = budget.or(plan.target.memory_gib.map(|gib| (gib * GIB, "")));
    html! {
        (MEMORY.of(plan))
        @if let Some((taken, (limit, word))) = plan.memory.total(plan.plan).zip(room) {
            small { "of " (size::show(limit)) (word) } (parts::gauge(taken, limit))
        }
    }
}

fn devices(model: &ModelRow, tag: &Tag, plan: &ReleasedPlan, census: &Census) -> Markup {
    let id = plan.target.id();
    let list = link::of_release("devices", &model.name.namespace, tag)
        .with("name", link::only(&model.name));
    let reports = match census {
        Census::TooMany(count) => {
            return html! { a href=(list) { "over " (count) " on all targets" } };
        }
        Census::Counted(all) => {
            Vec::from_iter(all.iter().filter(|it| it.record.targets.contains(id)))
        }
    };
    let list = list.with("target", id);
    let count = |state| reports.iter().filter(|report| report.state == state).count();
    html! {
        @if reports.is_empty() { (faint("none yet")) }
        @else { a href=(list) { (count(State::Current)) " of " (reports.len()) " current" } }
        @if count(State::Rejected) > 0 {
            div { (badge(Tone::Bad, format_args!("{} rejected", count(State::Rejected)), &list.with("status", State::Rejected))) }
        }
    }
}

fn fetch(model: &ModelRow, tag: &Tag, plan: &ReleasedPlan) -> Markup {
    let tagged = format!("{}:{tag}", model.name);
    let mut words = vec!["fetch", &tagged, "--target", plan.target.id().as_str()];
    if plan.verification == Level::Imported {
        words.push("--allow-imported");
    }
    html! { details .popover name="fetch" { summary { "Command" } (parts::command(&words)) } }
}

fn coming(Next { build, role, request }: &Next) -> Markup {
    let page = request.as_ref().map_or(link::job(&build.job), link::request);
    html! { p .next { span .faint { "Next: " } (badge(role.tone, role.label, &page)) " " (parts::jobs::detail(build, role)) } }
}
