//! Warns when a model's default name is one that unrelated models have too.

use trtfarm_client::Client;
use trtfarm_core::name::Tag;
use trtfarm_core::spec::Role;
use trtfarm_core::{Code, Problem, Result};

use super::prepare::PreparedModel;
use crate::Progress;

/// The file names that exporters choose, which a suffix such as `_fp16` leaves as general.
const GENERIC: [&str; 11] = [
    "best",
    "decoder",
    "encoder",
    "end2end",
    "export",
    "inference",
    "last",
    "model",
    "net",
    "network",
    "output",
];

fn is_generic(name: &str) -> bool {
    let first_word = name.split(['_', '-', '.']).next().unwrap_or_default();
    GENERIC.iter().any(|generic| generic.eq_ignore_ascii_case(first_word))
}

/// For a model that is named after its file.
pub async fn warn_of_generic_name(
    client: &Client,
    progress: &dyn Progress,
    model: &PreparedModel<'_>,
    tag: &Tag,
) -> Result<()> {
    let name = model.name;
    if !is_generic(name.model.as_str()) {
        return Ok(());
    }
    let history = match client.history(name, tag, None, 1).await {
        Err(Problem { code: Code::NotFound, .. }) => return Ok(()),
        history => history?,
    };
    let mut own = model.variants[model.base].inputs.spec.sources(Role::Model);
    let own = own.next().map(|source| source.file.sha256);
    let plans = history.revisions.iter().flat_map(|revision| &revision.plans);
    if let Some(other) = plans.filter_map(|plan| plan.model.first()).find(|it| Some(**it) != own) {
        progress.warn(&format!(
            "{name}:{tag} has another model (sha256:{}), which this one replaces",
            other.short()
        ));
        progress.hint(&format!(
            "Many files have that name, so give this one its own with --name. `trtfarm tag rollback {name}:{tag}` brings the other back."
        ));
    }
    Ok(())
}
