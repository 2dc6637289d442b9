//! `trtfarm diff`.

mod changes;
mod layers;

use std::collections::BTreeMap;

use futures::future::try_join_all;
use serde_json::{Value, json};
use trtfarm_client::Client;
use trtfarm_core::api::{Builds, Revision};
use trtfarm_core::diff::{PlanChange, compare};
use trtfarm_core::name::{Name, Tag};
use trtfarm_core::target::TargetId;
use trtfarm_core::{Code, Problem, Result};
use trtfarm_workflow::follow::Followed;

use self::changes::{Change, row};
use self::layers::LayerDiff;
use super::wait;
use crate::args::release::Diff;
use crate::context::Context;
use crate::farm::Demand;
use crate::signals::Signals;
use crate::subject::{AtRevision, Several, Subject, only_tag};
use crate::ui::report::{UNCOUNTED_LOSS, or_dash};
use crate::ui::table;

/// Two revisions of one model. Among several models, one of the two may not exist.
struct Pair {
    name: Name,
    old: Option<Revision>,
    new: Option<Revision>,
    layers: BTreeMap<TargetId, LayerDiff>,
}

pub async fn run(context: &Context<'_>, signals: &mut Signals, args: &Diff) -> Result<()> {
    let client = signals.unless_stopped(context.connect()).await?;
    let (mut pairs, is_one) = signals.unless_stopped(pairs(context, &client, args)).await?;
    if args.layers {
        add_layers(context, signals, &client, &mut pairs).await?;
    }
    let models = Vec::from_iter(pairs.iter().map(Pair::json));
    let text = || trtfarm_base::text::join(pairs.iter().map(Pair::text), "\n");
    context.ui.result(&if is_one { json!(models[0]) } else { json!({"models": models}) }, text);
    Ok(())
}

/// Also says whether one model was named.
async fn pairs(context: &Context<'_>, client: &Client, args: &Diff) -> Result<(Vec<Pair>, bool)> {
    Ok(match (Subject::read(context, client, &args.old, args.all).await?, &args.new) {
        (Subject::One(old), new) => {
            (vec![of_one(context, client, &old, new.as_deref()).await?], true)
        }
        (Subject::Several(several), Some(new)) => {
            (between_tags(client, &several, &only_tag(new)?).await?, false)
        }
        (Subject::Several(several), None) => (of_last_move(client, &several).await?, false),
    })
}

/// Times both plans of each target that has two. One that no agent can run is passed over, unless
/// that leaves none.
async fn add_layers(
    context: &Context<'_>,
    signals: &mut Signals,
    client: &Client,
    pairs: &mut [Pair],
) -> Result<()> {
    let agents = context.farm.start_agents(context, client, None, Demand::default()).await?;
    let mut work = Followed::default();
    let mut places = Vec::new();
    let mut refusals = Vec::new();
    for (position, pair) in pairs.iter().enumerate() {
        let (Some(old), Some(new)) = (&pair.old, &pair.new) else { continue };
        for change in pair.changes() {
            let Some([before, after]) = change.plans.both_targets() else { continue };
            let both = async {
                Ok([
                    layers::submit(client, old, before).await?,
                    layers::submit(client, new, after).await?,
                ])
            };
            match signals.unless_stopped(both).await {
                Ok(both) => {
                    places.push((position, after.id().clone()));
                    for Builds { request, builds } in both {
                        work.requests.extend(request);
                        work.builds.extend(builds);
                    }
                }
                Err(problem @ Problem { code: Code::Unsupported, .. }) => refusals.push(problem),
                Err(problem) => return Err(problem),
            }
        }
    }
    if places.is_empty() {
        return refusals.pop().map_or(Ok(()), Err);
    }
    refusals.iter().for_each(|refusal| context.ui.warn(&refusal.message));
    wait::follow(context, signals, client, &agents, &mut work, None).await?;
    for ((position, target), both) in places.into_iter().zip(work.builds.chunks(2)) {
        pairs[position].layers.insert(target, LayerDiff::between(&both[0], &both[1])?);
    }
    Ok(())
}

async fn of_one(
    context: &Context<'_>,
    client: &Client,
    old: &AtRevision,
    new: Option<&str>,
) -> Result<Pair> {
    let read = async |AtRevision { tagged, revision }: &AtRevision, count| {
        Result::Ok(client.history(&tagged.name, &tagged.tag, *revision, count).await?.revisions)
    };
    let both = match new {
        Some(new) => {
            [read(&old.sibling(context, client, new).await?, 1).await?, read(old, 1).await?]
                .concat()
        }
        None => read(old, 2).await?,
    };
    let Ok([new, older]) = <[Revision; 2]>::try_from(both) else {
        let message = format!("{} has no earlier revision", old.tagged);
        return Err(Problem::new(Code::NotFound, message).hint("Name two releases."));
    };
    Ok(Pair::new(new.name.clone(), Some(older), Some(new)))
}

/// A tag's last `count` revisions, newest first. There are none if the model does not have it.
async fn latest(client: &Client, name: &Name, tag: &Tag, count: u64) -> Result<Vec<Revision>> {
    match client.history(name, tag, None, count).await {
        Err(Problem { code: Code::NotFound, .. }) => Ok(Vec::new()),
        history => Ok(history?.revisions),
    }
}

async fn between_tags(client: &Client, several: &Several, new: &Tag) -> Result<Vec<Pair>> {
    let other = Several { names: several.names.clone(), tag: new.clone() };
    let (mut names, more) =
        tokio::try_join!(several.listed(client, false), other.listed(client, false))?;
    names.extend(more);
    names.sort();
    names.dedup();
    let pair = async |name: Name| {
        let (mut old, mut new) = tokio::try_join!(
            latest(client, &name, &several.tag, 1),
            latest(client, &name, new, 1)
        )?;
        Ok(Pair::new(name, old.pop(), new.pop()))
    };
    try_join_all(names.into_iter().map(pair)).await
}

/// What the last move of any of the tags did. A model that it left alone is compared with itself.
async fn of_last_move(client: &Client, several: &Several) -> Result<Vec<Pair>> {
    let names = several.listed(client, false).await?;
    let histories =
        try_join_all(names.iter().map(|name| latest(client, name, &several.tag, 2))).await?;
    let action = |history: &[Revision]| history.first()?.provenance.action.clone();
    let last = histories.iter().filter_map(|history| action(history)).max();
    let pair = |(name, history): (Name, Vec<Revision>)| {
        let old = if action(&history) == last { history.get(1) } else { history.first() };
        Pair::new(name, old.cloned(), history.first().cloned())
    };
    Ok(names.into_iter().zip(histories).map(pair).collect())
}

fn label(revision: &Revision) -> String {
    format!("{}:{}@{}", revision.name, revision.tag, revision.revision)
}

impl Pair {
    fn new(name: Name, old: Option<Revision>, new: Option<Revision>) -> Self {
        Self { name, old, new, layers: BTreeMap::new() }
    }

    fn changes<'a>(&'a self) -> Vec<Change<'a>> {
        let [old, new] =
            [&self.old, &self.new].map(|it| it.as_ref().map_or(&[][..], |it| &it.plans));
        let with_layers =
            |plans: PlanChange<'a>| Change { layers: self.layers.get(plans.target.id()), plans };
        compare(old, new).into_iter().map(with_layers).collect()
    }

    fn json(&self) -> Value {
        let [old, new] = [&self.old, &self.new].map(|it| it.as_ref().map(label));
        json!({"name": self.name, "old": old, "new": new, "targets": self.changes()})
    }

    fn text(&self) -> String {
        let headings = ["TARGET", "CHANGE", "SIZE", "MEMORY", "LATENCY", "ERROR", "VERIFICATION"];
        let rows = table(headings, self.changes().iter().map(row));
        let hides_loss = |it: &&Revision| it.plans.iter().any(|it| it.quantisation_loss_uncounted);
        let note = |it: &Revision| format!("{}: {UNCOUNTED_LOSS}\n", label(it));
        let notes: String = self.old.iter().chain(&self.new).filter(hides_loss).map(note).collect();
        let [old, new] = [&self.old, &self.new].map(|it| or_dash(it.as_ref().map(label)));
        let layers: String =
            self.changes().iter().filter_map(|it| Some(it.layers?.text(it.plans.target))).collect();
        format!("{old} -> {new}\n{rows}{notes}{layers}")
    }
}
