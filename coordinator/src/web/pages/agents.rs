//! The list of agents, and each one's page.

use maud::{Markup, html};
use trtfarm_base::{size, words};
use trtfarm_core::Result;
use trtfarm_core::api::{AgentStatus, JobFilter};
use trtfarm_core::fleet::Slot;
use trtfarm_core::id::AgentId;
use trtfarm_core::selector::Selector;
use trtfarm_core::token::TokenRole::Submit;

use crate::directory::distinct_targets;
use crate::web::frame::Page;
use crate::web::link::{self, Link};
use crate::web::parts::table::{self, Row, table};
use crate::web::parts::{self, Tone, forms};
use crate::web::read;
use crate::web::visit::Visit;

const AGENTS_SHOWN: usize = 50;
const JOBS_SHOWN: usize = 20;

words! {
    State, "state of an agent" {
        Online = "online",
        OutOfService = "out of service",
        Offline = "offline",
    }
}

fn state(agent: &AgentStatus) -> (Tone, State) {
    match (agent.online, agent.out_of_service.is_empty()) {
        (false, _) => (Tone::Idle, State::Offline),
        (true, false) => (Tone::Bad, State::OutOfService),
        (true, true) => (Tone::Good, State::Online),
    }
}

pub fn badge(agent: &AgentStatus) -> Markup {
    let (tone, state) = state(agent);
    html! {
        (parts::badge(tone, &agent.name, &link::agent(&agent.id)))
        @if state != State::Online { small { (state) @if !agent.online { ", seen " (parts::ago(agent.last_seen)) } } }
    }
}

pub fn troubles(agent: &AgentStatus) -> impl Iterator<Item = (Tone, &String)> {
    let faults = agent.out_of_service.iter().map(|text| (Tone::Bad, text));
    faults.chain(agent.warnings.iter().map(|text| (Tone::Warn, text)))
}

pub fn table_of(agents: &[AgentStatus]) -> Markup {
    let row = |agent: &AgentStatus| {
        let page = link::agent(&agent.id);
        let count = |count: usize, noun: &str| html! { @if count == 0 { (parts::faint("none")) } @else { a href=(page) { (parts::counted(count, noun)) } } };
        let targets = match &agent.targets[..] {
            [only] => html! { a href=(link::target(only.id())) { (only) } },
            several => count(several.len(), "target"),
        };
        let cells = [
            badge(agent),
            targets,
            count(agent.jobs.len(), "job"),
            count(troubles(agent).count(), "warning"),
            html! { (agent.version) },
        ];
        Row::new(&agent.id, cells)
    };
    html! { div .card { (table(&["Agent", "Targets", "Building", "Warnings", "Version"], agents.iter().map(row))) } }
}

pub async fn list(visit: Visit) -> Result<Page> {
    visit.caller.allow(&[Submit])?;
    let params = &visit.params;
    let fields = html! {
        (forms::field(params, "name", "Name", "part of a name"))
        (forms::choice(params, "status", "Status", State::ALL))
        (forms::field(params, "target", "Target", "t4@8.6"))
    };
    Ok(Page::live(
        "Agents",
        html! {
            p .crumbs { a href="./" { "Fleet" } " / agents" }
            h1 { "Agents" }
            (forms::filter(params, &[], fields))
            (forms::unless_mistyped(results(&visit))?)
        },
    ))
}

fn results(visit: &Visit) -> Result<Markup> {
    let params = &visit.params;
    let wanted: Option<State> = params.get("status")?;
    let selector: Option<Selector> = params.get("target")?;
    let mut agents = read::fleet::agents(visit);
    agents.retain(|agent| {
        params.finds("name", &agent.name)
            && wanted.is_none_or(|wanted| wanted == state(agent).1)
            && selector
                .as_ref()
                .is_none_or(|it| agent.targets.iter().any(|target| it.matches(target)))
    });
    if agents.is_empty() {
        return Ok(parts::empty(
            "No agents match",
            "An agent appears here once it has joined the farm.",
        ));
    }
    let window = table::window(&agents, AGENTS_SHOWN, params)?;
    Ok(html! { (table_of(window.items)) (window.pager) })
}

pub async fn page(visit: Visit) -> Result<Page> {
    visit.caller.allow(&[Submit])?;
    let id: AgentId = visit.params.require("id")?;
    let filter = JobFilter { agent: Some(id.clone()), ..JobFilter::default() };
    let mut jobs = visit.recall(read::jobs::list(&visit, &filter, None, JOBS_SHOWN)).await?;
    read::jobs::refresh(&visit, &mut jobs.items).await?;
    let agent = read::fleet::agents(&visit).into_iter().find(|agent| agent.id == id);
    let slots =
        visit.farm.board.contents().agent(&id).map(|it| it.info.slots.clone()).unwrap_or_default();
    let name = agent.as_ref().map_or(id.as_str(), |agent| &agent.name);
    Ok(Page::live(
        name,
        html! {
            p .crumbs { a href="./" { "Fleet" } " / " a href="agents" { "agents" } " / " (id) }
            div .heading {
                h1 { (name) }
                @if let Some((tone, state)) = agent.as_ref().map(state) {
                    span role="status" { (parts::badge(tone, state, &Link::to("agents").with("status", state))) }
                }
            }
            div { @match &agent {
                Some(agent) => { (about(agent, &slots)) }
                None => { (parts::note(Tone::Idle, html! { "The farm has not heard from an agent with this id lately." })) }
            } }
            h2 .section { "Recent jobs" }
            @if jobs.items.is_empty() { p .faint { "None were found." } } @else { (parts::jobs::list(&jobs.items)) }
            nav .pager aria-label="Pages" { a .button href=(Link::to("jobs").with("agent", &id)) { "All of its jobs" } }
        },
    ))
}

fn about(agent: &AgentStatus, slots: &[Slot]) -> Markup {
    let row = |slot: &Slot| {
        let mut targets = distinct_targets(&slot.offers);
        targets.sort_by_cached_key(parts::target_order);
        let free = slot.free_memory.filter(|_| agent.online);
        Row::new(
            &slot.name,
            [
                html! { (slot.name) },
                free.map_or(parts::faint("not known"), |bytes| html! { (size::show(bytes)) }),
                html! { @for target in &targets { a .word href=(link::target(target.id())) { (target) } " " } },
            ],
        )
    };
    html! {
        p .subject { "It runs trtfarm " (agent.version) ", and was last heard " (parts::ago(agent.last_seen)) "." }
        @for (tone, text) in troubles(agent) { (parts::note(tone, parts::prose(text))) }
        div .card { (table(&["Slot", "Free when last idle", "Targets"], slots.iter().map(row))) }
    }
}
