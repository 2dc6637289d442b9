//! Places one model with the farm: searches for the batches that are open, and submits the rest.

use std::cell::RefCell;

use futures::future::try_join_all;
use trtfarm_core::Result;
use trtfarm_core::api::{Build, Submission};
use trtfarm_core::id::JobId;
use trtfarm_core::target::Target;

use super::draft::Order;
use super::prepare::Model;
use super::request::Sender;
use super::search::{Searched, Searcher};
use crate::args::build::How;
use crate::commands::estimate::Predictor;

/// The targets that are built in one way.
pub struct Part<'a> {
    pub how: &'a How,
    pub order: Order,
    pub targets: Vec<Target>,
}

/// Submits all of a model's parts as one request, whose plans count as those of its base. If a
/// search finds no batch, the tag stays, and that search's own last build is the answer. `trials` is
/// given the id of each trial's job.
///
/// With `holds`, the tag stays too, and the request that would move it is returned.
pub async fn place(
    sender: &Sender<'_>,
    model: &Model<'_>,
    holds: bool,
    trials: &RefCell<Vec<JobId>>,
) -> Result<(Vec<Build>, Option<Submission>)> {
    let parts: Vec<&Part<'_>> =
        model.parts.iter().filter(|part| !part.targets.is_empty()).collect();
    let searches = try_join_all(parts.iter().map(|part| search(sender, part, trials))).await?;
    let mut staged = Vec::new();
    for (Part { how, order, targets }, searches) in parts.iter().zip(&searches) {
        let Some(axis) = &order.batch else {
            let mut submission = sender.plain(&order.spec, targets);
            sender.stage(&mut submission, order, &how.verify, targets).await?;
            staged.push((submission, targets.clone()));
            continue;
        };
        for (target, Searched { search, .. }) in searches {
            let Some(batch) = search.max_batch else { continue };
            let (order, targets) = (
                order.with_options(axis.set(&order.spec.options, batch)).await?,
                vec![target.clone()],
            );
            // The search has built it, again if that was asked for.
            let mut submission =
                Submission { rebuild: false, ..sender.plain(&order.spec, &targets) };
            sender.stage(&mut submission, &order, &how.verify, &targets).await?;
            staged.push((submission, targets));
        }
    }

    let searches: Vec<_> = searches.into_iter().flatten().collect();
    // A tag moves only for the whole set.
    let trial = searches
        .iter()
        .any(|(target, it)| it.search.max_batch.is_none() && !model.is_optional(target));
    let (mut builds, mut held) = (Vec::new(), None);
    if !staged.is_empty() {
        let optional =
            staged.iter().flat_map(|(_, targets)| targets).filter(|it| model.is_optional(it));
        let optional = optional.map(|target| target.id().clone()).collect();
        let mut request = Submission {
            trial: trial || holds,
            optional,
            ..sender.merge(&model.parts[model.base].order.spec, &staged)
        };
        let budget = |target: &Target| {
            let ways = model.ways_to(target);
            let limits = ways.filter_map(|way| {
                way.budget.memory().or(way.how.search.memory).or(way.shared_memory)
            });
            Some((target.id().clone(), limits.min()?))
        };
        request.budgets =
            staged.iter().flat_map(|(_, targets)| targets).filter_map(budget).collect();
        if holds && !trial {
            request.order = Some(sender.client.look_up(&request).await?.order);
            held = Some(request.clone());
        }
        builds = sender.submit(&request).await?;
    }
    for (target, Searched { search, build: own }) in searches {
        let (batch_search, optional) = (Some(search), model.is_optional(&target));
        match (builds.iter_mut().find(|build| build.target == target), own) {
            (Some(build), Some(own)) if build.job == own.job => {
                *build = Build { batch_search, optional, ..own }
            }
            (Some(build), _) => build.batch_search = batch_search,
            (None, own) => builds.extend(own.map(|own| Build { batch_search, optional, ..own })),
        }
    }
    Ok((builds, held))
}

async fn search(
    sender: &Sender<'_>,
    Part { how, order, targets }: &Part<'_>,
    jobs: &RefCell<Vec<JobId>>,
) -> Result<Vec<(Target, Searched)>> {
    let Some(axis) = &order.batch else { return Ok(Vec::new()) };
    let predictor = match &order.graph {
        Some(graph) => {
            let unaided = |problem: trtfarm_core::Problem| {
                sender.context.ui.warn(&format!("the search starts with no estimate: {problem}"));
            };
            Predictor::open(sender.context, graph).await.map_err(unaided).ok()
        }
        None => None,
    };
    let searcher = &Searcher { sender, order, axis, how, predictor: predictor.as_ref(), jobs };
    let one = async |target: &Target| Ok((target.clone(), searcher.run(target).await?));
    try_join_all(targets.iter().map(one)).await
}
