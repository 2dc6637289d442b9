//! The list of models.

use itertools::Itertools;
use maud::{Markup, html};
use trtfarm_core::Result;
use trtfarm_core::api::TagStatus;
use trtfarm_core::name::Name;
use trtfarm_core::scope::TagPattern;
use trtfarm_core::token::TokenRole::{Fetch, Submit};

use crate::web::frame::Page;
use crate::web::link;
use crate::web::parts::table::{self, Row, table};
use crate::web::parts::{self, forms};
use crate::web::visit::Visit;

const TAGS_SHOWN: usize = 8;

pub async fn page(visit: Visit) -> Result<Page> {
    visit.caller.allow(&[Submit, Fetch])?;
    let params = &visit.params;
    let fields = html! {
        (forms::field(params, "name", "Name", "part of a name"))
        (forms::field(params, "tag", "Tag", "prod, or pr-*"))
    };
    let results = forms::unless_mistyped(results(&visit).await)?;
    Ok(Page::live(
        "Models",
        html! { h1 { "Models" } (forms::filter(params, &[], fields)) (results) },
    ))
}

async fn results(visit: &Visit) -> Result<Markup> {
    let Visit { farm, caller, params, .. } = visit;
    let names = params.names()?;
    let tags: Option<TagPattern> = params.get("tag")?;
    let after: Option<Name> = params.get("after")?;
    let read = async {
        let found = farm
            .releases
            .list_tags(caller, (names.as_ref(), tags.as_ref()), false, after.as_ref())
            .await?;
        Ok((found.tags, found.next))
    };
    let (found, next) = visit.recall(read).await?;
    let rows = found.chunk_by(|one, other| one.name == other.name).map(row);
    Ok(html! {
        @match (found.is_empty(), &next) {
            (false, _) => { div .card { (table(&["Model", "Tags", "Last moved"], rows)) } }
            (true, Some(_)) => { (parts::empty("No models found so far", "There are more to look through.")) }
            (true, None) => { (parts::empty("No models were found", "A model appears here once it has a tag.")) }
        }
        (table::onward(params, "after", next, html! {}))
    })
}

/// One model's tags.
fn row(tags: &[TagStatus]) -> Row {
    let name = &tags[0].name;
    let latest_first = tags.iter().sorted_by_key(|it| std::cmp::Reverse(it.created)).collect_vec();
    Row::new(
        name,
        [
            html! { a href=(link::model(name)) { (name) } },
            html! {
                @for it in latest_first.iter().take(TAGS_SHOWN) { a .word href=(link::history(name, &it.tag)) { (it.tag) "@" (it.revision) } " " }
                @if tags.len() > TAGS_SHOWN { a href=(link::model(name)) { "and " (tags.len() - TAGS_SHOWN) " more" } }
            },
            parts::ago(latest_first[0].created),
        ],
    )
}
