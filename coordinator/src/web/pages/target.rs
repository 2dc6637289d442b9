//! One target: its queue and its agents.

use maud::html;
use trtfarm_core::Result;
use trtfarm_core::target::TargetId;
use trtfarm_core::token::TokenRole::Submit;

use super::{agents, fleet};
use crate::web::frame::Page;
use crate::web::link::Link;
use crate::web::visit::Visit;
use crate::web::{parts, read};

const SHOWN: usize = 50;

pub async fn page(visit: Visit) -> Result<Page> {
    visit.caller.allow(&[Submit])?;
    let id: TargetId = visit.params.require("id")?;
    let jobs = Link::to("jobs").with("target", &id);
    let crumbs = html! { p .crumbs { a href="./" { "Fleet" } " / " (id) } };
    let all_jobs = html! { a .button href=(jobs) { "All of its jobs" } };
    let Some(row) = read::fleet::targets(&visit, Some(&id)).await?.pop() else {
        let nothing = parts::empty(
            "The farm does not have this target",
            "It has been retired, or no agent has offered it.",
        );
        return Ok(Page::live(
            &id,
            html! { (crumbs) div .heading { h1 { (id) } div .actions { (all_jobs) } } (nothing) },
        ));
    };
    let mut queue = visit.recall(read::fleet::queue(&visit, &id, SHOWN)).await?;
    read::jobs::refresh(&visit, &mut queue).await?;

    let status = &row.status;
    let all_agents = Link::to("agents").with("target", &id);
    let figures = [
        (
            "Agents online",
            html! { a href=(all_agents) { (status.agents_online) " of " (row.agents.len()) } },
        ),
        (
            "Building",
            html! { a href=(jobs.clone().with("status", "running")) { (status.running) } },
        ),
        ("Queued", html! { a href=(jobs.clone().with("status", "queued")) { (status.queued) } }),
        ("GPU memory", fleet::memory(&row)),
    ];
    Ok(Page::live(
        &status.target,
        html! {
            (crumbs)
            div .heading { h1 { (status.target) } div .actions { (all_jobs) } }
            p .subject { (parts::target(&status.target)) }
            (parts::figures(figures))
            (fleet::others_note(&visit))
            h2 .section { "Queue" }
            @if queue.is_empty() { p .faint { "There is no job to show." } } @else {
                p .faint { "These are in order of priority and age. Namespaces and tokens also take turns." @if queue.len() == SHOWN { " Only the first " (SHOWN) " are shown." } }
                (parts::jobs::list(&queue))
            }
            h2 .section { "Agents" }
            (agents::table_of(&row.agents[..row.agents.len().min(SHOWN)]))
            @if row.agents.len() > SHOWN { p { a href=(all_agents) { "Show all " (row.agents.len()) } } }
        },
    ))
}
