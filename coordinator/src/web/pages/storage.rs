//! What uses the store.

use std::cmp::Reverse;

use maud::{Markup, html};
use trtfarm_base::size;
use trtfarm_core::Result;
use trtfarm_core::api::{ModelUsage, NamespaceUsage, Usage};

use crate::web::frame::Page;
use crate::web::link::{self, Link};
use crate::web::parts::table::{self, Row, table};
use crate::web::parts::{self, forms};
use crate::web::read::storage::{self, Reading};
use crate::web::visit::Visit;

const MODELS_SHOWN: usize = 50;
const TAGS_SHOWN: usize = 5;

pub async fn page(visit: Visit) -> Result<Page> {
    visit.caller.allow_admin()?;
    let Reading { last, is_measuring } =
        storage::usage(&visit, visit.params.text("again").is_some());
    let results = match &last {
        Some((_, Ok(usage))) => results(&visit, usage)?,
        Some((_, Err(problem))) => forms::refusal(problem),
        None => html! {},
    };
    Ok(Page::live(
        "The store",
        html! {
            p .crumbs { a href="./" { "Fleet" } " / store" }
            div .heading { h1 { "The store" } div .actions { a .button href=(Link::to("storage").with("again", 1)) { "Measure again" } } }
            p .subject role="status" {
                @if let Some((time, _)) = &last { "It was measured at " (parts::moment(*time)) ". " }
                @if is_measuring { "It is being measured now." }
            }
            (results)
        },
    ))
}

fn results(visit: &Visit, usage: &Usage) -> Result<Markup> {
    let namespace = |it: &NamespaceUsage| {
        let quota = visit.farm.quotas.limit(&it.namespace);
        Row::new(
            &it.namespace,
            [
                html! { a href=(Link::to("storage").with("name", format_args!("{}/*", it.namespace))) { (it.namespace) } },
                html! { (size::show(it.bytes)) @if let Some(quota) = quota { span .faint { " of a quota of " (size::show(quota)) } (parts::gauge(it.bytes, quota)) } },
                html! { (size::show(it.untagged_bytes)) },
            ],
        )
    };
    let untagged: u64 = usage.namespaces.iter().map(|it| it.untagged_bytes).sum();
    Ok(html! {
        (parts::figures([("In all", html! { (size::show(usage.bytes)) }), ("Held by no tag", html! { (size::show(untagged)) })]))
        div .card { (table(&["Namespace", "Size", "Held by no tag"], usage.namespaces.iter().map(namespace))) }
        h2 .section { "Models" }
        p .faint { (parts::prose("Models share chunks, so their sizes add up to more than the whole. A model's own bytes are those that deleting it and running `gc` would free.")) }
        (forms::filter(&visit.params, &[], forms::field(&visit.params, "name", "Name", "part of a name")))
        (forms::unless_mistyped(models(visit, usage))?)
    })
}

fn models(visit: &Visit, usage: &Usage) -> Result<Markup> {
    let pattern = visit.params.names()?;
    let mut models = Vec::from_iter(usage.namespaces.iter().flat_map(|it| &it.models));
    models.retain(|model| pattern.as_ref().is_none_or(|it| it.matches(&model.name)));
    models.sort_by_key(|model| Reverse((model.share.own_bytes, model.share.bytes)));
    let row = |ModelUsage { name, share, tags }: &ModelUsage| {
        let mut tags = Vec::from_iter(tags);
        tags.sort_by_key(|tag| Reverse(tag.share.own_bytes));
        Row::new(
            name,
            [
                html! { a href=(link::model(name)) { (name) } },
                html! { (size::show(share.own_bytes)) },
                html! { (size::show(share.bytes)) },
                html! {
                    @for it in tags.iter().take(TAGS_SHOWN) { div {
                        a href=(link::history(name, &it.tag)) { (it.tag) } @if it.deleted { " (deleted)" }
                        span .faint { " " (size::show(it.share.own_bytes)) " of its own" }
                    } }
                    @if tags.len() > TAGS_SHOWN { a href=(link::model(name)) { "and " (tags.len() - TAGS_SHOWN) " more" } }
                },
            ],
        )
    };
    let window = table::window(&models, MODELS_SHOWN, &visit.params)?;
    Ok(
        html! { div .card { (table(&["Model", "Its own", "Size", "Tags"], window.items.iter().copied().map(row))) } (window.pager) },
    )
}
