//! One release: where it came from, its plans, and its devices.

mod plans;

use maud::{Markup, html};
use trtfarm_core::Result;
use trtfarm_core::name::{DeviceName, Namespace, Tag};
use trtfarm_core::selector::Selector;
use trtfarm_core::tag::TagRevision;
use trtfarm_core::token::TokenRole::{Fetch, Submit};

use super::devices;
use crate::paging::Found;
use crate::web::frame::Page;
use crate::web::link;
use crate::web::parts::{self, counted, forms, origin, table};
use crate::web::read;
use crate::web::read::devices::Device;
use crate::web::read::release::{self, LastMove, ModelRow};
use crate::web::role::Role;
use crate::web::visit::Visit;

const MODELS_SHOWN: usize = 20;
const DEVICES_SHOWN: usize = 5;

#[derive(Clone)]
struct View {
    models: usize,
    last_move: Option<LastMove>,
    rows: Vec<ModelRow>,
    pager: Markup,
    /// `None` for a reader who may not see devices.
    devices: Option<Found<DeviceName, Device>>,
}

pub async fn page(visit: Visit) -> Result<Page> {
    visit.caller.allow(&[Submit, Fetch])?;
    let (namespace, tag) = release::addressed(&visit)?;
    let body = match content(&visit, &namespace, &tag).await {
        Ok(content) => content,
        Err(problem) => html! { (filter(&visit)) (forms::unless_mistyped(Err(problem))?) },
    };
    Ok(Page::live(
        format_args!("{tag} in {namespace}"),
        html! {
            p .crumbs { a href="releases" { "Releases" } " / " (namespace) }
            h1 { (tag) }
            (body)
        },
    ))
}

fn filter(Visit { params, .. }: &Visit) -> Markup {
    forms::filter(
        params,
        &["namespace", "tag"],
        html! {
            (forms::field(params, "name", "Name", "part of a name"))
            (forms::field(params, "target", "Target", "t4@8.6"))
        },
    )
}

async fn content(visit: &Visit, namespace: &Namespace, tag: &Tag) -> Result<Markup> {
    let selector: Option<Selector> = visit.params.get("target")?;
    let mut view = visit.recall(gather(visit, namespace, tag)).await?;
    if view.rows.is_empty() {
        let nothing = parts::empty(
            "No model was found with this tag",
            "Build for it with `--tag`, or promote another release to it.",
        );
        return Ok(html! { (filter(visit)) (nothing) });
    }
    for row in &mut view.rows {
        row.plans.retain(|plan| selector.as_ref().is_none_or(|it| it.matches(&plan.target)));
        let coming = row.plans.iter_mut().filter_map(|plan| plan.next.as_mut());
        for next in coming.filter(|next| !next.build.status.is_finished()) {
            visit.farm.jobs.refresh(&mut next.build).await?;
            next.role = Role::of_job(&next.build, None);
        }
    }
    let all_devices =
        link::of_release("devices", namespace, tag).with_any("name", visit.params.text("name"));
    Ok(html! {
        div .columns {
            @if let Some(last) = &view.last_move {
                (parts::card("Last change", last_move(visit, last)))
                @if visit.sees_work() { (parts::card("Move it", moves(visit, namespace, tag))) }
            }
        }
        h2 #models .section { a .plain href=(link::Link::to("models").with("name", format_args!("{namespace}/*")).with("tag", tag)) { (counted(view.models, "model")) } }
        (filter(visit))
        div { @for row in &view.rows { (plans::of_model(visit, tag, row)) } }
        (view.pager)
        div { @if let Some(found) = &view.devices {
            h2 .section { "Devices" }
            @if found.items.is_empty() { p .faint { "No device has reported fetching this release." } } @else {
                (devices::table_of(&found.items, tag))
                nav .pager aria-label="Devices" {
                    a .button href=(all_devices) { "All devices" }
                    a .button href=(all_devices.clone().with("status", "behind")) { "Those behind" }
                    a .button href=(all_devices.clone().with("status", "rejected")) { "Those that rejected it" }
                }
            }
        } }
    })
}

async fn gather(visit: &Visit, namespace: &Namespace, tag: &Tag) -> Result<View> {
    let members = release::members(visit, namespace, tag).await?;
    let all = Vec::from_iter(&members);
    let window = table::window(&all, MODELS_SHOWN, &visit.params)?;
    let mut devices = None;
    if visit.sees_work() {
        let tags = Vec::from_iter(members.values().flatten());
        devices = Some(read::devices::list(visit, &tags, Default::default(), DEVICES_SHOWN).await?);
    }
    Ok(View {
        models: members.len(),
        last_move: release::last_move(visit, &members).await?,
        rows: release::rows(visit, tag, window.items).await?,
        pager: window.pager,
        devices,
    })
}

fn last_move(visit: &Visit, LastMove { made, revisions, models }: &LastMove) -> Markup {
    html! {
        (origin::of_revision(made))
        ul .plain {
            @for (before, after) in revisions { li {
                a href=(link::revision(&after.name, &after.tag, after.number)) { (after.name.model) ", revision " (after.number) ": " (summary(before.as_ref(), after)) }
            } }
            @if *models > revisions.len() { li { a href=(visit.params.link().at("models")) { "and " (models - revisions.len()) " more" } } }
        }
    }
}

fn summary(before: Option<&TagRevision>, after: &TagRevision) -> String {
    let Some(before) = before else { return counted(after.manifests.len(), "plan") };
    let new = after
        .manifests
        .iter()
        .filter(|(target, plan)| before.manifests.get(*target) != Some(plan))
        .count();
    let removed =
        before.manifests.keys().filter(|target| !after.manifests.contains_key(*target)).count();
    match (new, removed) {
        (0, 0) => "the same plans".into(),
        (new, 0) => counted(new, "new plan"),
        (new, removed) => format!("{}, and {removed} removed", counted(new, "new plan")),
    }
}

fn moves(visit: &Visit, namespace: &Namespace, tag: &Tag) -> Markup {
    let names = visit.params.text("name");
    let confirmation = link::of_release("move", namespace, tag).with_any("name", names);
    html! {
        p .faint { "A move takes " @if names.is_some() { "the models that the filter finds" } @else { "all of these models" } ". You see the difference first." }
        (forms::to(&confirmation, html! { label { "Promote to the tag" input name="to" required autocapitalize="off" spellcheck="false"; } }, "Promote…"))
        @if visit.caller.scope.has_tag(tag) { p { a .button .danger href=(confirmation) { "Roll back…" } } }
    }
}
