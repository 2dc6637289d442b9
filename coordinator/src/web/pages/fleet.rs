//! The fleet: each target, with its agents and its work.

use std::collections::BTreeMap;

use maud::{Markup, html};
use trtfarm_base::size::{self, GIB};
use trtfarm_base::time;
use trtfarm_core::Result;
use trtfarm_core::api::TargetStatus;
use trtfarm_core::token::TokenRole::{Fetch, Submit};

use super::agents;
use crate::web::frame::Page;
use crate::web::link::{self, Link};
use crate::web::now;
use crate::web::parts::table::{Row, table};
use crate::web::parts::{self, Tone, badge};
use crate::web::read::fleet::{self, FleetRow};
use crate::web::visit::Visit;

/// How many agents, and how many jobs, one target's row names.
const SHOWN: usize = 4;

pub async fn page(visit: Visit) -> Result<Page> {
    if visit.caller.role == Fetch {
        return super::releases::page(visit).await;
    }
    visit.caller.allow(&[Submit])?;
    let mut rows = fleet::targets(&visit, None).await?;
    rows.retain(|row| visit.caller.scope.may_be_served_by(&row.status.names));
    let agents = fleet::agents(&visit);
    let online = agents.iter().filter(|agent| agent.online).count();
    let jobs = |status: &str, count: fn(&TargetStatus) -> usize| {
        html! { a href=(Link::to("jobs").with("status", status)) { (rows.iter().map(|row| count(&row.status)).sum::<usize>()) } }
    };
    let figures = [
        ("Targets", html! { a href="#targets" { (rows.len()) } }),
        ("Agents online", html! { a href="agents" { (online) " of " (agents.len()) } }),
        ("Building", jobs("running", |status| status.running)),
        ("Queued", jobs("queued", |status| status.queued)),
    ];
    Ok(Page::live(
        "Fleet",
        html! {
            div .heading {
                h1 { "Fleet" }
                div .actions { @if visit.caller.allow_admin().is_ok() { a .button href="storage" { "What uses the store" } } }
            }
            @if rows.is_empty() {
                section .card .empty {
                    h2 { "No agent has joined yet" }
                    p { (parts::prose("Run this on a host with a GPU or with TensorRT-RTX. Its `TRTFARM_TOKEN` must be one from `trtfarm token create --role agent`.")) }
                    (parts::command(&["agent"]))
                }
            } @else {
                (parts::figures(figures))
                (others_note(&visit))
                div #targets .card { (table(&["Target", "Agents", "GPU memory", "Queue", "Building"], rows.iter().map(row))) }
            }
        },
    ))
}

pub fn others_note(visit: &Visit) -> Markup {
    html! { @if !visit.sees_every_name() { p .faint { "The counts include jobs that this token cannot see." } } }
}

pub fn memory(FleetRow { status, free_memory, .. }: &FleetRow) -> Markup {
    match (status.target.memory_gib, free_memory) {
        (Some(gib), Some(free)) => {
            html! { (size::show(*free)) " free" (parts::gauge((gib * GIB).saturating_sub(*free), gib * GIB)) }
        }
        (Some(gib), None) => html! { (gib) " GiB in all" },
        (None, _) => parts::faint("ahead of time"),
    }
}

fn row(row: &FleetRow) -> Row {
    let FleetRow { status, agents, running, .. } = row;
    let page = link::target(status.target.id());
    let queue_tone = if status.agents_online == 0 { Tone::Warn } else { Tone::Idle };
    let unnamed = status.running.saturating_sub(running.len().min(SHOWN));
    let cells = [
        html! { a href=(page) { (parts::target(&status.target)) } },
        html! {
            @for agent in agents.iter().take(SHOWN) { div { (agents::badge(agent)) } }
            @if agents.len() > SHOWN { small { a href=(page) { "and " (agents.len() - SHOWN) " more" } } }
            @if agents.is_empty() { (parts::faint("none")) }
        },
        memory(row),
        html! { @if status.queued == 0 { (parts::faint("empty")) } @else { (badge(queue_tone, format_args!("{} waiting", status.queued), &page)) } },
        html! {
            @for it in running.iter().take(SHOWN) { div data-key=(it.job) {
                (badge(Tone::Busy, &it.name, &link::job(&it.job)))
                small { (time::span(now().since(it.started))) @if !it.phase.is_empty() { " · " (it.phase) } }
            } }
            @if unnamed > 0 { small { a href=(page) { (parts::counted(unnamed, "other job")) } } }
            @if status.running == 0 { (parts::faint("nothing")) }
        },
    ];
    Row::new(status.target.id(), cells).with_notes(notes(row))
}

/// What the target's agents warn of, each text once.
fn notes(FleetRow { status, agents, .. }: &FleetRow) -> Vec<Markup> {
    let mut notes = BTreeMap::<_, Vec<&str>>::new();
    for agent in agents.iter().filter(|agent| agent.online) {
        // A host's warnings are about its GPUs, and would be repeated for each ahead-of-time target.
        let is_its_place = status.target.is_device()
            || agent.targets.first() == Some(&status.target)
                && agent.targets.iter().all(|it| !it.is_device());
        for note in agents::troubles(agent).filter(|(tone, _)| is_its_place || *tone == Tone::Bad) {
            notes.entry(note).or_default().push(&agent.name);
        }
    }
    let note = |((tone, text), names): ((Tone, &String), Vec<&str>)| {
        parts::note(
            tone,
            html! { strong { (trtfarm_base::text::first_few(&names, SHOWN)) ": " } (parts::prose(text)) },
        )
    };
    notes.into_iter().map(note).collect()
}
