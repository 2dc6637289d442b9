//! Warns when a model takes the place of another that has the same name in a folder.

use std::path::Path;

use trtfarm_core::name::Reference;

use super::resolve::Resolved;
use super::state::{FetchedPlan, State};
use super::{Fetch, edits};
use crate::Progress;
use crate::deliver::Item;
use crate::deliver::layout::Seal;

/// A model's name without its tag, or else a plan's digest.
pub fn owner_of(reference: &str) -> String {
    match reference.parse() {
        Ok(Reference::Tagged(name, _)) => name.to_string(),
        _ => reference.to_owned(),
    }
}

pub fn warn_of_takeover(
    progress: &dyn Progress,
    args: &Fetch,
    states: &[State],
    resolved: &Resolved,
    lacking: &[&Item],
) {
    if lacking.is_empty() || !resolved.shares_folder {
        return;
    }
    let is_digest = |owner: &str| matches!(owner.parse(), Ok(Reference::Plan(_)));
    let mut told = Vec::new();
    for FetchedPlan { name, file, .. } in &resolved.fetched.plans {
        let new = owner_of(name);
        let Some(old) = present_owner(states, resolved, Path::new(file)) else { continue };
        // Under a name that the user chose, one digest is the update of another.
        let is_update = args.name.is_some() && is_digest(&old) && is_digest(&new);
        if old != new && !is_update && !told.contains(&new) {
            progress.warn(&format!("{new} replaces {old}, which has the same name there: {file}"));
            progress.hint("To keep both, give one of them another name with --name.");
            told.push(new);
        }
    }
}

/// Whose plan lies at `file`, by the configuration beside it or else by this host's memory.
fn present_owner(states: &[State], resolved: &Resolved, file: &Path) -> Option<String> {
    let configs = resolved.configs.iter().filter(|it| it.plans.iter().any(|plan| plan == file));
    let mut seals = configs.filter_map(|config| Seal::of(&edits::read(&config.path)?));
    match seals.next() {
        Some(seal) => Some(seal.owner),
        None => states.iter().find_map(|state| state.plan_at(file)).map(|it| owner_of(&it.name)),
    }
}
