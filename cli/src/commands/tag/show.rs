//! Lists of tags and of their revisions.

use serde_json::json;
use trtfarm_base::text::join;
use trtfarm_core::Result;
use trtfarm_core::api::{Revision, TagStatus};
use trtfarm_core::provenance::Provenance;
use trtfarm_core::scope::{NamePattern, TagPattern};
use trtfarm_core::tag::Move;

use crate::context::Context;
use crate::subject::AtRevision;
use crate::ui::report::{ago, or_dash};
use crate::ui::table;

const COMMIT_DIGITS: usize = 10;

pub async fn list(
    context: &Context<'_>,
    name: Option<NamePattern>,
    tag: Option<TagPattern>,
    deleted: bool,
) -> Result<()> {
    let name = name.map(NamePattern::or_in_any_namespace);
    let tags = context.connect().await?.tags(name.as_ref(), tag.as_ref(), deleted).await?;
    let row = |it: &TagStatus| {
        [
            format!("{}:{}", it.name, it.tag),
            it.revision.to_string(),
            it.targets.len().to_string(),
            ago(it.created),
            who(&it.provenance),
            commit(&it.provenance),
            why(&it.provenance),
        ]
    };
    let headings = [
        "TAG",
        "REVISION",
        "PLANS",
        if deleted { "DELETED" } else { "MOVED" },
        "BY",
        "COMMIT",
        "MESSAGE",
    ];
    context.ui.result(&json!({"tags": tags}), || table(headings, tags.iter().map(row)));
    Ok(())
}

pub async fn history(context: &Context<'_>, text: &str, limit: u64) -> Result<()> {
    let client = context.connect().await?;
    let AtRevision { tagged, revision } = AtRevision::read(context, &client, text).await?;
    let history = client.history(&tagged.name, &tagged.tag, revision, limit).await?;
    context.ui.result(&history, || revisions(&history.revisions));
    Ok(())
}

fn who(provenance: &Provenance) -> String {
    or_dash(provenance.token_label.as_ref().or(provenance.token.as_ref()))
}

/// That of its plans, where it is known.
fn commit(provenance: &Provenance) -> String {
    let short = |commit: &String| {
        let mark = if commit.ends_with("-dirty") { "-dirty" } else { "" };
        let digits = commit.trim_end_matches("-dirty").chars().take(COMMIT_DIGITS);
        digits.collect::<String>() + mark
    };
    or_dash(provenance.built_from.as_ref().map(short))
}

fn why(Provenance { note, .. }: &Provenance) -> String {
    let labels = note.labels.iter().map(|(key, value)| format!("{key}={value}"));
    join(note.message.iter().cloned().chain(labels), " ")
}

fn how(revision: &Revision) -> String {
    match &revision.moved_by {
        _ if revision.deleted => "delete".into(),
        Move::Build => "build".into(),
        Move::Fill => "fill".into(),
        Move::Import => "import".into(),
        Move::Set { from, revision } => format!("set from {from}@{revision}"),
        Move::Rollback { to } => format!("rollback to {to}"),
    }
}

fn model(revision: &Revision) -> String {
    or_dash(revision.plans.iter().find_map(|plan| plan.model.first()).map(|digest| digest.short()))
}

fn targets(revision: &Revision) -> String {
    join(revision.plans.iter().map(|plan| &plan.target), " ")
}

/// Some revisions of one tag.
pub fn revisions(revisions: &[Revision]) -> String {
    let row = |it: &Revision| {
        [
            it.revision.to_string(),
            it.created.whole_seconds().to_string(),
            how(it),
            who(&it.provenance),
            commit(&it.provenance),
            model(it),
            targets(it),
            why(&it.provenance),
        ]
    };
    let headings = ["REVISION", "WHEN", "MOVE", "BY", "COMMIT", "MODEL", "TARGETS", "MESSAGE"];
    table(headings, revisions.iter().map(row))
}

/// One revision each of several tags.
pub fn moved(revisions: &[Revision]) -> String {
    let row = |it: &Revision| {
        let tagged = format!("{}:{}", it.name, it.tag);
        [tagged, it.revision.to_string(), how(it), commit(&it.provenance), model(it), targets(it)]
    };
    table(["TAG", "REVISION", "MOVE", "COMMIT", "MODEL", "TARGETS"], revisions.iter().map(row))
}
