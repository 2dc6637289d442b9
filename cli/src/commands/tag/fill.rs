//! `trtfarm tag fill`.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use trtfarm_base::text::join;
use trtfarm_client::Client;
use trtfarm_core::api::{self, Builds, Fills};
use trtfarm_core::name::{Name, Tag};
use trtfarm_core::selector::Selector;
use trtfarm_core::target::Target;
use trtfarm_core::version::VersionPrefix;
use trtfarm_core::{Code, Problem, Result};

use crate::args::release::Fill;
use crate::commands::wait;
use crate::context::Context;
use crate::farm::{self, Agents, Catalog, Demand};
use crate::signals::Signals;
use crate::subject::{Subject, warn_if_apart};

pub async fn run(context: &Context<'_>, signals: &mut Signals, args: &Fill) -> Result<ExitCode> {
    if args.no_wait {
        context.farm.require_lasting(farm::cannot_leave())?;
    }
    let (client, agents, answer) = signals.unless_stopped(start(context, args)).await?;
    if answer.builds.is_empty() {
        context.ui.say(&format!("{} has those plans already", args.which.tagged));
    }
    if args.no_wait {
        return wait::hand_over(context, &client, answer).await;
    }
    let mut work = answer.into();
    let waited =
        wait::follow(context, signals, &client, &agents, &mut work, args.collect.timeout).await;
    wait::conclude(
        context,
        signals,
        &client,
        work.into(),
        &args.collect,
        Default::default(),
        waited,
    )
    .await
}

async fn start(context: &Context<'_>, args: &Fill) -> Result<(Client, Agents, Builds)> {
    let note = args.why.note()?;
    let client = context.connect().await?;
    let subject = Subject::read(context, &client, &args.which.tagged, args.which.all).await?;
    let (names, tag) = match subject.without_revision()? {
        Subject::One(one) => (vec![one.tagged.name], one.tagged.tag),
        Subject::Several(several) => (several.having(&client, &several.tag).await?, several.tag),
    };
    warn_if_apart(context, &Vec::from_iter(&names));

    let selectors = context.selectors(&args.target)?;
    let catalog = context.farm.catalog(context, &selectors, &[]).await?;
    let mut models = match &args.tensorrt {
        Some(version) => upgrades(context, &client, &catalog, (&names, &tag), version).await?,
        None => {
            let one = |name: Name| {
                Ok((name.clone(), exactly(&catalog.resolve(&name.namespace, &selectors)?)))
            };
            names.into_iter().map(one).collect::<Result<_>>()?
        }
    };
    let builds = models.values().map(Vec::len).sum();
    let demand = Demand { builds, converts: true, ..Demand::default() };
    let agents = context.farm.start_agents(context, &client, Some(&catalog), demand).await?;
    let (history, priority) = (args.history, args.priority);
    let answer = if models.len() == 1
        && let Some((name, targets)) = models.pop_first()
    {
        client.fill(&name, &tag, &api::Fill { targets, history, priority, note }).await?
    } else {
        client.fill_together(&Fills { tag, models, history, priority, note }).await?
    };
    Ok((client, agents, answer))
}

fn exactly(targets: &[Target]) -> Vec<Selector> {
    targets.iter().map(Selector::from).collect()
}

/// For each model, the targets with `version` that are otherwise those of its plans.
async fn upgrades(
    context: &Context<'_>,
    client: &Client,
    catalog: &Catalog,
    (names, tag): (&[Name], &Tag),
    version: &VersionPrefix,
) -> Result<BTreeMap<Name, Vec<Selector>>> {
    let mut models = BTreeMap::new();
    let mut left_behind = BTreeSet::new();
    for name in names {
        let mut newer = Vec::new();
        for plan in
            client.history(name, tag, None, 1).await?.revisions.iter().flat_map(|it| &it.plans)
        {
            let is_successor = |it: &&Target| {
                version.covers(it.tensorrt)
                    && (**it == plan.target || it.is_other_version_of(&plan.target))
            };
            let own = Vec::from_iter(catalog.targets.iter().filter(is_successor).cloned());
            if own.is_empty() && !version.covers(plan.target.tensorrt) {
                left_behind.insert(plan.target.to_string());
            }
            newer.extend(own);
        }
        if !newer.is_empty() {
            models.insert(name.clone(), exactly(&newer));
        }
    }
    let lack =
        format!("no agent has TensorRT {version} on hardware like {}", join(&left_behind, ", "));
    let advice = "Start `trtfarm agent` on one upgraded device of each kind. `trtfarm targets` shows those that have joined.";
    if models.is_empty() {
        let message = if left_behind.is_empty() {
            format!("no agent with TensorRT {version} could build for {tag}")
        } else {
            lack
        };
        return Err(Problem::new(Code::NoSuchTarget, message).hint(advice));
    }
    if !left_behind.is_empty() {
        context.ui.warn(&format!("{lack}, which stay as they are"));
        context.ui.hint(advice);
    }
    Ok(models)
}
