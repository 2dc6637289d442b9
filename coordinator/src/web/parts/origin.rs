//! Where a revision or a request came from.

use maud::{Markup, html};
use trtfarm_core::provenance::Provenance;
use trtfarm_core::tag::Move;

use crate::web::link;
use crate::web::read::revisions::Traced;

/// How a revision came about.
pub fn how(Traced { revision, request, sees_source }: &Traced) -> Markup {
    let verb = match &revision.moved_by {
        _ if revision.deleted => "Deleted",
        Move::Build => "Built",
        Move::Fill => "Filled",
        Move::Import => "Imported",
        Move::Rollback { to } => return html! { "Rolled back to revision " (to) },
        Move::Set { from, revision: number } if *sees_source => {
            return html! { "Promoted from " a href=(link::history(&revision.name, from)) { (from) } ", revision " (number) };
        }
        Move::Set { .. } => "Promoted",
    };
    html! { (verb) @if let Some(id) = request { " by " a href=(link::request(id)) { "request " (id) } } }
}

pub fn who(provenance: &Provenance) -> Option<String> {
    let token = provenance.token.as_ref().map(|id| format!("token {id}"));
    provenance.token_label.clone().or(token)
}

/// A whole hash is cut short, and `-dirty` stays.
pub fn commit(text: &str) -> Markup {
    let is_hash = text.len() >= 40 && text.bytes().take(40).all(|byte| byte.is_ascii_hexdigit());
    let dirty = if text.ends_with("-dirty") { "-dirty" } else { "" };
    html! { code title=(text) { @if is_hash { (text[..10]) (dirty) } @else { (text) } } }
}

/// Whoever submitted chose the address, so only a web address becomes a link.
fn ci_run(address: &str) -> Markup {
    let is_web = url::Url::parse(address).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    html! { @if is_web { a href=(address) rel="noreferrer" { (address) } } @else { (address) } }
}

pub fn facts(provenance: &Provenance) -> Vec<(String, Markup)> {
    let Provenance { checkout, note, built_from, .. } = provenance;
    let moved_from = checkout.commit.as_ref().filter(|it| Some(*it) != built_from.as_ref());
    let all = [
        ("By", who(provenance).map(|who| html! { (who) })),
        ("Commit", built_from.as_deref().map(commit)),
        ("Moved at commit", moved_from.map(|it| commit(it))),
        ("CI run", checkout.ci_run.as_deref().map(ci_run)),
        ("Message", note.message.as_ref().map(|text| html! { span .message { (text) } })),
        (
            "Labels",
            (!note.labels.is_empty()).then(
                || html! { @for (key, value) in &note.labels { code { (key) "=" (value) } " " } },
            ),
        ),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

/// The same in a line or two, for a table.
pub fn brief(provenance: &Provenance) -> Markup {
    html! {
        @if let Some(message) = &provenance.note.message { div .message { (message) } }
        small { (who(provenance).unwrap_or_default()) " " @if let Some(text) = &provenance.built_from { (commit(text)) } }
    }
}

/// All that is known of a revision.
pub fn of_revision(traced: &Traced) -> Markup {
    let created = traced.revision.created;
    let first = [
        ("How".to_owned(), how(traced)),
        ("When".to_owned(), html! { (super::moment(created)) " (" (super::ago(created)) ")" }),
    ];
    super::facts(first.into_iter().chain(facts(&traced.revision.provenance)))
}
