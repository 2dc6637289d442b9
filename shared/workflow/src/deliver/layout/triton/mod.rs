//! One model of a Triton repository.

mod batching;
mod config;
mod groups;
mod max_batch;
mod parse;
mod pbtxt;
mod tensors;
#[cfg(test)]
mod tests;
mod vet;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use trtfarm_core::record::Manifest;
use trtfarm_core::{Code, Problem, Result};

use self::config::Subject;
use self::parse::parse;
use self::pbtxt::{Message, Value};
use super::settings::Fault;
use super::{Laid, Model, Served};

/// Clients name a model's version, so it stays the same from one release to the next.
const VERSION: &str = "1";
const PLATFORM: &str = "tensorrt_plan";
const DEFAULT_FILE: &str = "model.plan";

pub fn says_all_of(new: &str, old: &str) -> bool {
    matches!((parse(new), parse(old)), (Ok(new), Ok(old)) if new.includes(&old))
}

pub fn lay(
    laid: &mut Laid,
    model: Model<'_>,
    plans: &[Served<'_>],
    repository: &Path,
) -> Result<()> {
    let manifests: Vec<&Manifest> = plans.iter().map(|plan| plan.manifest).collect();
    refuse_scalars(model, &manifests)?;
    let folder = repository.join(model.name.as_str());
    let is_mixed = manifests.iter().any(|manifest| manifest.target != manifests[0].target);
    let file_of = |manifest: &Manifest| {
        if is_mixed { format!("{}.plan", manifest.target.id()) } else { DEFAULT_FILE.to_owned() }
    };
    let files: Vec<String> = manifests.iter().copied().map(file_of).collect();
    for (manifest, file) in manifests.iter().zip(&files) {
        laid.plan(manifest, folder.join(VERSION).join(file), Vec::new());
    }

    let refuse = |fault: Fault| model.refuse(fault);
    let own = parse(model.settings_text()).map_err(refuse)?;
    vet::settings(&own, model.name, &files, &mut laid.warnings).map_err(refuse)?;
    let write = |laid: &mut Laid, path, plans: &[&Manifest], choice| {
        let subject = Subject { model: model.name, plans, own: &own };
        let config = config::write(subject, choice, &mut laid.warnings).map_err(refuse)?;
        laid.config(model, path, &config.to_lines(), None);
        Ok(())
    };
    let mut choice = Message::default();
    if is_mixed {
        for (manifest, file) in manifests.iter().zip(&files) {
            let path = folder.join("configs").join(format!("{}.pbtxt", manifest.target.id()));
            let only = Message::default().with("default_model_filename", Value::text(file));
            write(laid, path, &[manifest], only)?;
        }
        choice = by_capability(plans, &files, &mut laid.warnings);
    }
    write(laid, folder.join("config.pbtxt"), &manifests, choice)
}

/// With no model.plan to fall back on, a GPU that is not listed fails to load, as it should.
fn by_capability(plans: &[Served<'_>], files: &[String], warnings: &mut Vec<String>) -> Message {
    let mut grouped = BTreeMap::<_, BTreeSet<_>>::new();
    for (plan, file) in plans.iter().zip(files) {
        grouped.entry(plan.capability).or_default().insert(file);
    }
    let mut choice = Message::default();
    for (capability, names) in grouped {
        if let [only] = Vec::from_iter(names)[..] {
            let pair = Message::default()
                .with("key", Value::text(capability))
                .with("value", Value::text(only));
            choice.add("cc_model_filenames", Value::Message(pair));
        } else {
            warnings.push(format!(
                "config.pbtxt cannot tell the plans for compute capability {capability} apart. Start \
                 those servers with --model-config-name set to their target's id"
            ));
        }
    }
    choice
}

fn refuse_scalars(model: Model<'_>, manifests: &[&Manifest]) -> Result<()> {
    let products = manifests.iter().map(|manifest| &manifest.product);
    let mut tensors = products.flat_map(|product| product.inputs.iter().chain(&product.outputs));
    let Some(scalar) = tensors.find(|tensor| tensor.axes.is_empty()) else { return Ok(()) };
    let message =
        format!("`{}` of {} is a scalar, which Triton cannot serve", scalar.name, model.name);
    Err(Problem::new(Code::Unsupported, message)
        .hint("Export the model with the shape [1] for that tensor, and build it again."))
}
