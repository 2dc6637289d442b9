//! `trtfarm plans`, `targets` and `agents`.

use std::collections::BTreeSet;

use serde::Serialize;
use trtfarm_base::size;
use trtfarm_base::text::{join, listing};
use trtfarm_client::Client;
use trtfarm_core::api::{AgentStatus, TaggedPlan, TargetStatus};
use trtfarm_core::name::{DeviceName, Name};
use trtfarm_core::selector::Selector;
use trtfarm_core::target::Target;
use trtfarm_core::{Code, Problem, Result};

use super::devices::name_some;
use crate::context::Context;
use crate::farm::Demand;
use crate::ui::{report, table};

pub async fn plans(context: &Context<'_>, name: Option<Name>) -> Result<()> {
    let client = context.connect().await?;
    let name = match name {
        Some(name) => Some(context.full_name(&client, &name).await?),
        None => None,
    };
    let mut all = client.plans(name.as_ref(), None).await?;
    while let Some(after) = all.next.take() {
        let page = client.plans(name.as_ref(), Some(&after)).await?;
        all.plans.extend(page.plans);
        all.next = page.next;
    }
    let row = |plan: &TaggedPlan| {
        [
            format!("{}:{}", plan.name, plan.tag),
            plan.target.to_string(),
            plan.verification.to_string(),
            size::show(plan.plan.size),
            plan.plan.sha256.short(),
            report::ago(plan.created),
        ]
    };
    let headings = ["NAME", "TARGET", "VERIFICATION", "SIZE", "SHA-256", "BUILT"];
    context.ui.result(&all, || table(headings, all.plans.iter().map(row)));
    Ok(())
}

/// The farm, which with no URL has this host as its one agent.
async fn fleet(context: &Context<'_>) -> Result<Client> {
    let client = context.connect().await?;
    context.farm.start_agents(context, &client, None, Demand::default()).await?;
    Ok(client)
}

pub async fn targets(context: &Context<'_>) -> Result<()> {
    let targets = fleet(context).await?.targets().await?;
    let row = |status: &TargetStatus| {
        let agents = match (status.agents_online, status.last_seen) {
            (0, Some(seen)) => format!("offline, seen {}", report::ago(seen)),
            (0, None) => "offline".to_owned(),
            (count, _) => format!("{count} online"),
        };
        let target = &status.target;
        [
            target.to_string(),
            report::platform(target),
            agents,
            status.running.to_string(),
            status.queued.to_string(),
            target.id().to_string(),
        ]
    };
    let headings = ["TARGET", "PLATFORM", "AGENTS", "RUNNING", "QUEUED", "ID"];
    context.ui.result(&targets, || table(headings, targets.targets.iter().map(row)));
    Ok(())
}

pub async fn agents(context: &Context<'_>) -> Result<()> {
    let mut agents = fleet(context).await?.agents().await?;
    AgentStatus::sort(&mut agents.agents);
    let row = |agent: &AgentStatus| {
        let state = match (agent.online, agent.jobs.as_slice()) {
            (false, _) => format!("offline, seen {}", report::ago(agent.last_seen)),
            (true, []) if !agent.out_of_service.is_empty() => {
                format!("out of service ({})", join(&agent.out_of_service, "; "))
            }
            (true, []) => "idle".to_owned(),
            (true, jobs) => format!("building {}", join(jobs, " ")),
        };
        [
            agent.name.clone(),
            agent.id.to_string(),
            state,
            agent.version.clone(),
            join(&agent.targets, " "),
        ]
    };
    context.ui.result(&agents, || {
        table(["AGENT", "ID", "STATE", "VERSION", "TARGETS"], agents.agents.iter().map(row))
    });
    Ok(())
}

#[derive(Serialize)]
struct Retired<'a> {
    #[serde(flatten)]
    target: &'a Target,
    /// Those whose last fetch of some tag was for it.
    devices: BTreeSet<&'a DeviceName>,
}

pub async fn retire(context: &Context<'_>, selector: Selector) -> Result<()> {
    let refusal = Problem::input("the local store remembers no targets: they are this host's");
    context.farm.require_lasting(refusal.hint("Set TRTFARM_URL."))?;
    let client = context.connect().await?;
    let known: Vec<_> = client.targets().await?.targets.into_iter().map(|it| it.target).collect();
    let matching = Selector::resolve(&context.selectors(std::slice::from_ref(&selector))?, &known)?;
    let [target] = &matching[..] else {
        return Err(Problem::new(
            Code::Ambiguous,
            format!("`{selector}` matches {} targets", matching.len()),
        )
        .hint(listing("Retire them one at a time:", matching.iter().map(|it| it.id()))));
    };
    let followers = client.followers(Some(target.id())).await?.devices;
    let target = client.retire(target.id()).await?;
    let devices = BTreeSet::from_iter(followers.iter().map(|it| &it.report.device));
    if !devices.is_empty() {
        let named = name_some(&Vec::from_iter(&devices), false);
        context.ui.warn(&format!("these devices still use {target}: {named}"));
        context.ui.hint(
            "Their fetches fail once a release has no plan for it. Upgrade them first, or start an \
             agent like them, which brings the target back.",
        );
    }
    context.ui.result(&Retired { target: &target, devices }, || format!("retired {target}\n"));
    Ok(())
}
