//! From what a fetch asks for to the files that it is to write.

use std::path::Path;

use futures::future::join_all;
use trtfarm_core::name::{Name, Reference};
use trtfarm_core::target::Target;
use trtfarm_core::{Code, Digest, Problem, Result};

use super::Fetch;
use super::choice::Chooser;
use super::is_among_others;
use super::owner::owner_of;
use super::settings::GivenSettings;
use super::state::{Fetched, FetchedPlan};
use super::wanted::Wanted;
use crate::Context;
use crate::deliver::layout::{Config, Model, Served};
use crate::deliver::{Item, Origin, Plan, Verified};

pub struct Resolved {
    pub fetched: Fetched,
    pub items: Vec<Item>,
    pub configs: Vec<Config>,
}

/// The plans that the lock file pins for one model. A bundle may hold only some.
async fn locked(
    context: &Context<'_>,
    origin: &Origin,
    name: &Name,
    pins: &[(Digest, String)],
) -> Result<Verified> {
    let one = async |(sha256, target): &(Digest, String)| {
        let mut plans = origin.release(context, &Reference::Plan(*sha256)).await?.plans;
        plans.retain(|Plan { manifest, .. }| {
            manifest.target.id().as_str() == target && manifest.namespace == name.namespace
        });
        Ok(plans)
    };
    let mut plans = Vec::new();
    let mut missing = None;
    for answer in join_all(pins.iter().map(one)).await {
        match answer {
            Ok(found) => plans.extend(found),
            Err(problem @ Problem { code: Code::NotFound, .. }) => missing = Some(problem),
            Err(problem) => return Err(problem),
        }
    }
    if plans.is_empty() {
        let message =
            format!("{} has none of the plans that the lock file pins for {name}", origin.name());
        return Err(missing
            .unwrap_or_else(|| Problem::new(Code::NotFound, message))
            .hint("Run `trtfarm build` against it."));
    }
    Ok(Verified { revision: None, revision_digest: None, plans })
}

/// Chooses the plans, and works out every file.
pub async fn resolve(
    context: &Context<'_>,
    args: &Fetch,
    origin: &Origin,
    chooser: &Chooser<'_>,
    wanted: &Wanted,
    settings: &GivenSettings,
    out: &Path,
) -> Result<Resolved> {
    let mut releases = Vec::new();
    match wanted {
        Wanted::Named(reference) => {
            let name = match reference {
                Reference::Tagged(name, _) => name.clone(),
                Reference::Plan(_) => Name::from_stem("model"),
            };
            releases.push((name, reference.to_string(), origin.release(context, reference).await?));
        }
        Wanted::Locked(models) => {
            for (name, pins) in models {
                releases.push((
                    name.clone(),
                    name.to_string(),
                    locked(context, origin, name, pins).await?,
                ));
            }
        }
    }
    let mut plans = Vec::new();
    let mut items = Vec::new();
    let mut configs = Vec::new();
    let mut names = Vec::new();
    let mut misses = Vec::new();
    for (name, what, release) in &releases {
        let by_digest = matches!(wanted, Wanted::Named(Reference::Plan(_)));
        let served = match chooser.choose(&release.plans, what, by_digest).await {
            // A project's models need not all be for every device.
            Err(miss) if miss.code == Code::NotFound => {
                misses.push(miss);
                continue;
            }
            answer => answer?,
        };
        let name = args.name.as_ref().unwrap_or(&name.model);
        names.push(name);
        let path = match is_among_others(args) {
            true => args.layout.within(out, name.as_str(), served[0].manifest),
            false => out.to_owned(),
        };
        let model = Model { name, owner: &owner_of(what), settings: settings.of(name) };
        let laid = args.layout.lay(model, &served, &path)?;
        std::collections::BTreeSet::from_iter(&laid.warnings)
            .into_iter()
            .for_each(|it| context.progress.warn(it));
        for (Served { manifest, .. }, file) in served.iter().zip(laid.plans) {
            warn_of_system(context, &manifest.target);
            let target = manifest.target.clone();
            let file = file.display().to_string();
            plans.push(FetchedPlan {
                name: what.clone(),
                plan: manifest.product.plan,
                target,
                file,
            });
        }
        items.extend(laid.items);
        configs.extend(laid.configs);
    }
    if plans.is_empty() {
        return Err(misses.remove(0));
    }
    misses.iter().for_each(|miss| context.progress.warn(&miss.message));
    settings.warn_if_unused(context.progress, args, &names);
    plans.dedup_by(|a, b| a.file == b.file);
    let is_one_file = !args.layout.is_folder() && (args.plan.is_some() || !args.locked);
    let path = if is_one_file { plans[0].file.clone() } else { out.display().to_string() };
    let (_, _, Verified { revision, revision_digest, .. }) = releases[0];
    Ok(Resolved { fetched: Fetched { path, revision, revision_digest, plans }, items, configs })
}

fn warn_of_system(context: &Context<'_>, target: &Target) {
    if let Some(os) = target.os.as_ref().filter(|os| *os != std::env::consts::OS) {
        context.progress.warn(&format!("this plan loads only on {os}, so not on this host"));
    }
}
