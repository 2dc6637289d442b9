//! The list of releases.

use std::cmp::Reverse;

use maud::{Markup, html};
use trtfarm_base::text::first_few;
use trtfarm_core::Result;
use trtfarm_core::name::{Namespace, Tag};
use trtfarm_core::token::TokenRole::{Fetch, Submit};

use crate::web::frame::Page;
use crate::web::link;
use crate::web::parts::table::{self, Row, table};
use crate::web::parts::{self, forms};
use crate::web::read::release::{self, Listed};
use crate::web::visit::Visit;

const SHOWN: usize = 50;
const NAMES_SHOWN: usize = 6;

pub async fn page(visit: Visit) -> Result<Page> {
    visit.caller.allow(&[Submit, Fetch])?;
    let params = &visit.params;
    let fields = html! {
        (forms::field(params, "tag", "Tag", "part of a tag"))
        (forms::field(params, "name", "Name", "part of a model's name"))
    };
    let results = forms::unless_mistyped(results(&visit).await)?;
    Ok(Page::live(
        "Releases",
        html! { h1 { "Releases" } (forms::filter(params, &[], fields)) (results) },
    ))
}

async fn results(visit: &Visit) -> Result<Markup> {
    let pattern = visit.params.names()?;
    let mut all = Vec::from_iter(visit.recall(release::index(visit)).await?);
    if all.is_empty() {
        return Ok(parts::empty(
            "Nothing is released yet",
            "A release is a tag, with a plan for each of its models and targets.",
        ));
    }
    all.retain(|((_, tag), listed)| {
        visit.params.finds("tag", tag.as_str())
            && pattern.as_ref().is_none_or(|it| listed.names.iter().any(|name| it.matches(name)))
    });
    if all.is_empty() {
        return Ok(parts::empty("No releases match", "Try a wider filter."));
    }
    all.sort_by_key(|(_, listed)| Reverse(listed.moved));
    let row = |((namespace, tag), Listed { names, moved }): &((Namespace, Tag), Listed)| {
        let page = link::release(namespace, tag);
        let models = Vec::from_iter(names.iter().map(|name| &name.model));
        Row::new(
            &page,
            [
                html! { a href=(page) { (tag) } },
                html! { (namespace) },
                html! { a .plain href=(page) tabindex="-1" { (first_few(&models, NAMES_SHOWN)) } },
                moved.map_or(parts::faint("not released yet"), parts::ago),
            ],
        )
    };
    let window = table::window(&all, SHOWN, &visit.params)?;
    Ok(
        html! { div .card { (table(&["Tag", "Namespace", "Models", "Last moved"], window.items.iter().map(row))) } (window.pager) },
    )
}
