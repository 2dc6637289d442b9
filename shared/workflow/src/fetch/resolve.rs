//! From what a fetch asks for to the files that it is to write.

use std::path::Path;

use trtfarm_core::name::Reference;
use trtfarm_core::target::Target;
use trtfarm_core::{Code, Result};

use super::Fetch;
use super::choice::Chooser;
use super::is_among_others;
use super::owner::owner_of;
use super::records::releases;
use super::settings::GivenSettings;
use super::state::{Fetched, FetchedPlan};
use super::wanted::Wanted;
use crate::Context;
use crate::deliver::layout::{Config, Model, Served};
use crate::deliver::{Item, Origin};

pub struct Resolved {
    pub fetched: Fetched,
    pub items: Vec<Item>,
    pub configs: Vec<Config>,
    /// Whether the files are named after their models, in a folder that other models may share.
    pub shares_folder: bool,
    /// Whether they are several models' that change as one.
    pub is_whole: bool,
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
    let releases = releases(context, origin, wanted).await?;
    let is_among_others = is_among_others(args, wanted);
    let mut plans = Vec::new();
    let mut items = Vec::new();
    let mut configs = Vec::new();
    let mut names = Vec::new();
    let mut misses = Vec::new();
    for (name, what, release) in &releases {
        let by_digest = matches!(wanted, Wanted::Named(Reference::Plan(_)));
        let served = match chooser.choose(&release.plans, what, by_digest).await {
            Err(miss) if miss.code == Code::NotFound && wanted.is_whole() => {
                let own = "Nothing was replaced, since a release is fetched whole. A narrower pattern leaves that model out.";
                let hint = format!("{own} {}", miss.hint.as_deref().unwrap_or_default());
                return Err(miss.hint(hint));
            }
            // A project's models need not all be for every device.
            Err(miss) if miss.code == Code::NotFound => {
                misses.push(miss);
                continue;
            }
            answer => answer?,
        };
        let name = args.name.as_ref().unwrap_or(&name.model);
        names.push(name);
        let path = match is_among_others {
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
                revision: release.revision,
                revision_digest: release.revision_digest,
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
    let is_one_file =
        !args.layout.is_folder() && !wanted.is_whole() && (args.plan.is_some() || !args.locked);
    let path = if is_one_file { plans[0].file.clone() } else { out.display().to_string() };
    let only = Some(&releases[0].2).filter(|_| !wanted.is_whole());
    let revision = only.and_then(|release| release.revision);
    let revision_digest = only.and_then(|release| release.revision_digest);
    Ok(Resolved {
        fetched: Fetched { path, revision, revision_digest, plans },
        items,
        configs,
        shares_folder: args.layout.is_folder() || is_among_others,
        is_whole: wanted.is_whole(),
    })
}

fn warn_of_system(context: &Context<'_>, target: &Target) {
    if let Some(os) = target.os.as_ref().filter(|os| *os != std::env::consts::OS) {
        context.progress.warn(&format!("this plan loads only on {os}, so not on this host"));
    }
}
