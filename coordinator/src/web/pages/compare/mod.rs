//! Two revisions of one model, side by side.

mod layers;

use std::str::FromStr;

use maud::{Markup, html};
use trtfarm_core::name::{Name, Tag};
use trtfarm_core::token::TokenRole::{Fetch, Submit};
use trtfarm_core::{Code, Problem, Result};

use crate::web::frame::Page;
use crate::web::link::{self, Link};
use crate::web::parts::{self, difference, forms, origin};
use crate::web::read::revisions::{self, Traced};
use crate::web::visit::Visit;

/// `TAG` or `TAG@REVISION`.
struct Place {
    tag: Tag,
    number: Option<u64>,
}

impl FromStr for Place {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        let Some((tag, number)) = text.split_once('@') else {
            return Ok(Self { tag: text.parse()?, number: None });
        };
        let number = number.trim().parse().map_err(|_| {
            Problem::input(format!("`{text}` names no revision"))
                .hint("Write a tag, or a tag and a number, as in `prod@3`.")
        })?;
        Ok(Self { tag: tag.trim().parse()?, number: Some(number) })
    }
}

#[derive(Clone)]
struct View {
    /// `None` if nothing is stored from before `new`.
    old: Option<Traced>,
    new: Traced,
    timings: Option<layers::Timings>,
}

/// `known` are the revisions to suggest.
pub fn form(name: &Name, old: Option<&str>, new: &str, known: &[String]) -> Markup {
    let field = |name, label, value: Option<&str>| html! { label { (label) input name=(name) value=[value] list="revisions" placeholder="prod@3" autocapitalize="off"; } };
    let fields = html! {
        (field("old", "Old revision", old)) (field("new", "New revision", Some(new)))
        datalist #revisions { @for place in known { option value=(place) {} } }
    };
    forms::to(&Link::to("compare").with("name", name), fields, "Compare")
}

pub async fn page(visit: Visit) -> Result<Page> {
    visit.caller.allow(&[Submit, Fetch])?;
    let params = &visit.params;
    let name: Name = params.require("name")?;
    let (old, content) = match visit.recall(gather(&visit, &name)).await {
        Ok(view) => (view.old.as_ref().map(place), content(&visit, &view)),
        Err(problem @ Problem { code: Code::NotFound | Code::BadInput, .. }) => {
            (None, forms::refusal(&problem))
        }
        Err(problem) => return Err(problem),
    };
    Ok(Page::live(
        format_args!("Changes of {name}"),
        html! {
            p .crumbs { a href="models" { "Models" } " / " a href=(link::model(&name)) { (name) } " / compare" }
            h1 { "Changes of " (name) }
            (form(&name, params.text("old").or(old.as_deref()), params.text("new").unwrap_or_default(), &[]))
            (content)
        },
    ))
}

async fn gather(visit: &Visit, name: &Name) -> Result<View> {
    let releases = &visit.farm.releases;
    let read = async |Place { tag, number }: Place| {
        visit.caller.allow_reading(name, &tag)?;
        releases.revision_at(name, &tag, number).await
    };
    let new = read(visit.params.require("new")?).await?;
    let old = match visit.params.get("old")? {
        Some(place) => Some(read(place).await?),
        None => visit.farm.store.revisions(name, &new.tag, new.number - 1, 1).await?.pop(),
    };
    let old = match old {
        Some(old) => Some(revisions::trace(visit, releases.describe(&old).await?).await?),
        None => None,
    };
    let new = revisions::trace(visit, releases.describe(&new).await?).await?;
    Ok(View { old, new, timings: layers::read(visit).await? })
}

fn place(Traced { revision, .. }: &Traced) -> String {
    format!("{}@{}", revision.tag, revision.revision)
}

fn content(visit: &Visit, View { old, new, timings }: &View) -> Markup {
    let before = old.as_ref().map_or(&[][..], |old| &old.revision.plans);
    let changes = difference::changes(before, &new.revision.plans);
    html! {
        div .columns {
            @match old {
                Some(old) => { (parts::card(&format!("Old: {}", place(old)), origin::of_revision(old))) }
                None if new.revision.revision == 1 => { (parts::card("Old", html! { p .faint { "This is the tag's first revision." } })) }
                None => { (parts::card("Old", html! { p .faint { "The revision before is no longer stored, so every plan shows as added." } })) }
            }
            (parts::card(&format!("New: {}", place(new)), origin::of_revision(new)))
        }
        div .card { (difference::of_plans(&changes)) }
        div { @if let Some(old) = old.as_ref().filter(|_| visit.sees_work()) {
            // The revisions are named by number, so that a tag which moves meanwhile changes nothing.
            @let page = Link::to("compare").with("name", &new.revision.name).with("old", place(old)).with("new", place(new));
            (layers::section(&page, [&old.revision, &new.revision], &changes, timings.as_ref()))
        } }
    }
}
