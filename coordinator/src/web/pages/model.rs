//! One model: its tags, and one tag's history with its figures charted.

use std::cmp::Reverse;

use itertools::Itertools;
use maud::{Markup, html};
use trtfarm_core::Result;
use trtfarm_core::api::{ReleasedPlan, Revision};
use trtfarm_core::name::{Name, Tag};
use trtfarm_core::tag::TagRevision;
use trtfarm_core::target::{Target, TargetId};
use trtfarm_core::token::TokenRole::{Fetch, Submit};

use super::compare;
use crate::web::frame::Page;
use crate::web::link::{self, Link};
use crate::web::parts::charts::{self, Axis, Plot, Point};
use crate::web::parts::difference::{FIGURES, Figure};
use crate::web::parts::table::{self, Row, table};
use crate::web::parts::{self, Tone, forms, origin};
use crate::web::read;
use crate::web::read::revisions::Traced;
use crate::web::visit::Visit;

const TAGS_SHOWN: usize = 10;
const REVISIONS_SHOWN: u64 = 30;

#[derive(Clone)]
struct View {
    /// The newest revision of each, the last to move first.
    tags: Vec<TagRevision>,
    /// That of the chosen tag, newest first.
    history: Vec<Traced>,
}

pub async fn page(visit: Visit) -> Result<Page> {
    let Visit { caller, params, .. } = &visit;
    caller.allow(&[Submit, Fetch])?;
    let name: Name = params.require("name")?;
    caller.within(caller.scope.has_name(&name), format_args!("read {name}"))?;
    let View { tags, history } = visit.recall(gather(&visit, &name)).await?;
    let window = table::window(&tags, TAGS_SHOWN, params)?;
    let work = |list| Link::to(list).with("name", link::only(&name));
    Ok(Page::live(
        &name,
        html! {
            p .crumbs { a href="models" { "Models" } " / " (name.namespace) }
            div .heading {
                h1 { (name) }
                div .actions { @if visit.sees_work() { a .button href=(work("requests")) { "Its requests" } a .button href=(work("jobs")) { "Its jobs" } } }
            }
            @if tags.is_empty() { (parts::empty("This model has no tag", "A tag appears once every target of a build has passed.")) }
            @else { div .card { (table(&["Tag", "Revision", "Release", "Origin", "Moved"], window.items.iter().map(tag_row))) } (window.pager) }
            div { @if !history.is_empty() { (of_tag(&visit, &tags, &history)?) } }
        },
    ))
}

async fn gather(visit: &Visit, name: &Name) -> Result<View> {
    let Visit { farm, caller, params, .. } = visit;
    let mut tags = farm.releases.tags_of(caller, name, None).await?;
    tags.sort_by_key(|it| (it.deleted, Reverse(it.created)));
    let asked: Option<Tag> = params.get("tag")?;
    let Some(chosen) = tags.iter().find(|it| asked.as_ref().is_none_or(|tag| *tag == it.tag))
    else {
        return Ok(View { tags, history: Vec::new() });
    };
    let newest = params.number("from")?.unwrap_or(chosen.number).min(chosen.number);
    let revisions = farm.store.revisions(name, &chosen.tag, newest, REVISIONS_SHOWN).await?;
    let mut reads = Vec::new();
    for revision in &revisions {
        reads.push(async move {
            read::revisions::trace(visit, farm.releases.describe(revision).await?).await
        });
    }
    Ok(View { history: read::all(reads).await?, tags })
}

fn tag_row(newest: &TagRevision) -> Row {
    let TagRevision { name, tag, number, .. } = newest;
    let release = link::release(&name.namespace, tag).with("name", link::only(name));
    Row::new(
        tag,
        [
            html! { a href=(link::history(name, tag).at("history")) { (tag) } },
            html! { a href=(link::revision(name, tag, *number)) { (number) } },
            html! { @if newest.deleted { (parts::faint("deleted")) } @else { a href=(release) { (parts::counted(newest.manifests.len(), "plan")) } } },
            origin::brief(&newest.provenance),
            parts::ago(newest.created),
        ],
    )
}

fn plan_of<'a>(revision: &'a Revision, target: Option<&Target>) -> Option<&'a ReleasedPlan> {
    revision.plans.iter().find(|plan| Some(&plan.target) == target)
}

fn of_tag(visit: &Visit, tags: &[TagRevision], history: &[Traced]) -> Result<Markup> {
    let params = &visit.params;
    let Revision { name, tag, revision: newest, .. } = &history[0].revision;
    let plans = history.iter().flat_map(|it| &it.revision.plans);
    let mut targets = plans.map(|plan| &plan.target).unique_by(|target| target.id()).collect_vec();
    targets.sort_by_cached_key(|target| parts::target_order(target));
    let asked: Option<TargetId> = params.get("target")?;
    let target =
        targets.iter().find(|it| Some(it.id()) == asked.as_ref()).or(targets.first()).copied();

    let row = |traced: &Traced| {
        let Revision { revision: number, created, provenance, .. } = &traced.revision;
        let mut cells = vec![
            html! { a href=(link::revision(name, tag, *number)) { "Revision " (number) } small { (parts::ago(*created)) } },
            html! { (origin::how(traced)) (origin::brief(provenance)) },
        ];
        let plan = plan_of(&traced.revision, target);
        cells.extend(
            FIGURES
                .iter()
                .map(|figure| plan.map_or(parts::faint("no plan"), |plan| figure.of(plan))),
        );
        Row::new(number, cells)
    };
    let choice = html! { label { "Figures for" select name="target" {
        @for it in &targets { option value=(it.id()) selected[Some(*it) == target] { (it) @if let Some(arch) = &it.arch { " (" (arch) ")" } } }
    } } };
    let oldest = history[history.len() - 1].revision.revision;
    let older = (history.len() as u64 == REVISIONS_SHOWN && oldest > 1).then(|| oldest - 1);
    let at = |tag: &Tag, number: u64| format!("{tag}@{number}");
    let heads = tags.iter().filter(|it| it.tag != *tag).map(|it| at(&it.tag, it.number));
    let known = history.iter().map(|it| at(tag, it.revision.revision)).chain(heads).collect_vec();
    Ok(html! {
        h2 #history .section { "History of " (tag) }
        div .forms {
            (forms::to(&link::history(name, tag).with_any("from", params.text("from")), choice, "Show"))
            (compare::form(name, known.get(1).map(String::as_str), &at(tag, *newest), &known))
        }
        div .columns .pairs { @for figure in &FIGURES { (parts::card(figure.name, chart(figure, history, target))) } }
        div .card { (table(&["Revision", "Origin", "Size", "Memory", "Latency", "Error"], history.iter().map(row))) }
        (table::onward(params, "from", older, html! {}))
    })
}

fn chart(figure: &Figure, history: &[Traced], target: Option<&Target>) -> Markup {
    let point = |Traced { revision, .. }: &Traced| {
        let plan = plan_of(revision, target)?;
        let y = (figure.read)(plan)?;
        let caveat = (figure.caveat)(plan);
        let title = format!(
            "revision {}: {} {}",
            revision.revision,
            (figure.show)(y),
            caveat.unwrap_or_default()
        );
        let tone = if caveat.is_some() { Tone::Warn } else { Tone::Busy };
        Some(Point { x: revision.revision as f64, y, tone, title, is_picked: false })
    };
    let points = history.iter().rev().filter_map(point).collect_vec();
    if points.is_empty() {
        return html! { p .faint { "It was not measured for this target." } };
    }
    let [newest, oldest] = [0, history.len() - 1].map(|index| history[index].revision.revision);
    let plot = Plot {
        across: Axis::counting(oldest, newest, charts::whole),
        up: Axis::over(points.iter().map(|point| point.y), figure.show),
        caption: "revision",
    };
    let marks = html! { (plot.line(points.iter().map(|it| (it.x, it.y)))) (plot.points(&points)) };
    plot.draw(&format!("{} over revisions", figure.name), marks)
}
