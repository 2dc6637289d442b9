//! One request: what was asked, what came of it on each target, and whether its tags moved.

mod budgets;
mod trials;

use std::collections::BTreeSet;

use maud::{Markup, html};
use trtfarm_base::text::first_few;
use trtfarm_base::time;
use trtfarm_core::Result;
use trtfarm_core::api::{Build, RequestState, Submission};
use trtfarm_core::id::RequestId;
use trtfarm_core::job::Status;
use trtfarm_core::name::Name;
use trtfarm_core::provenance::Provenance;

use crate::web::frame::Page;
use crate::web::link::{self, Link};
use crate::web::parts::forms::{self, Action};
use crate::web::parts::table::{self, Row, table};
use crate::web::parts::{self, Tone, origin};
use crate::web::role::{Context, Role};
use crate::web::visit::Visit;
use crate::web::{now, read};

const MODELS_SHOWN: usize = 20;
const FINDINGS_SHOWN: usize = 10;

#[derive(Clone)]
struct View {
    context: Context,
    retry: Option<RequestId>,
    /// The models whose tag got a revision from this request.
    moved: BTreeSet<Name>,
}

pub async fn page(visit: Visit) -> Result<Page> {
    let mut view = visit.recall(gather(&visit, visit.params.require("id")?)).await?;
    for build in &mut view.context.state.builds {
        visit.farm.jobs.refresh(build).await?;
    }
    let state = &view.context.state;
    let names = Vec::from_iter(state.asked.models.iter().map(|model| &model.name));
    let title = first_few(&names, 3);
    let models = table::window(&state.asked.models, MODELS_SHOWN, &visit.params)?;
    let body = html! {
        p .crumbs { a href="requests" { "Requests" } " / " (state.id) }
        div .heading {
            h1 { (title) }
            span role="status" { (parts::badge(Tone::of(state.status), state.status, &Link::here("results"))) }
            div .actions { @if visit.caller.allow_requesting(&state.asked).is_ok() { (buttons(&view)) } }
        }
        (forms::alert())
        div { (troubles(&view)) }
        div .columns {
            (parts::card("Asked for", asked(state)))
            (parts::card("Tags", html! {
                @if state.asked.together { p .faint { "They move together, or not at all." } }
                ul .plain { @for model in models.items { li { (tag(&view, model)) } } }
            }))
        }
        div #results { @for model in models.items { (results(&view.context, model)) } }
        (models.pager)
    };
    Ok(Page::live(format_args!("{title} {}", state.status), body))
}

async fn gather(visit: &Visit, id: RequestId) -> Result<View> {
    let store = &visit.farm.store;
    let state = visit.farm.requests.state(&visit.caller, &id).await?;
    let reads = state.releases.iter().map(|it| store.revisions(&it.name, &it.tag, it.revision, 1));
    let revisions = read::all(reads.collect()).await?.concat();
    let own = revisions.into_iter().filter(|it| it.provenance.action.as_ref() == Some(&id.serial));
    Ok(View {
        moved: own.map(|revision| revision.name).collect(),
        retry: store.last_retry(&id).await?,
        context: Context { state, is_visible: true },
    })
}

fn buttons(View { context, retry, .. }: &View) -> Markup {
    let RequestState { id, status, builds, finished, .. } = &context.state;
    // A plan that broke a budget would be found again, and break it again.
    let has_gone_wrong =
        *status == Status::Cancelled || builds.iter().any(|it| it.status.has_gone_wrong());
    html! {
        @if finished.is_none() {
            (Action::post(format_args!("v1/requests/{id}/cancel")).asking("Cancel this request? Its tags stay as they are now.").button("danger", "Cancel"))
        }
        @if has_gone_wrong && retry.is_none() {
            (Action::request(format_args!("v1/requests/{id}/retry")).button("primary", "Retry"))
        }
    }
}

fn troubles(View { context: Context { state, .. }, retry, .. }: &View) -> Markup {
    let tone = |is_optional| if is_optional { Tone::Warn } else { Tone::Bad };
    let mut all = Vec::from_iter(
        state.findings.iter().map(|it| parts::note(tone(it.optional), html! { (it.message) })),
    );
    for build in &state.builds {
        let Some(diagnosis) = &build.diagnosis else { continue };
        all.push(parts::note(tone(build.optional), html! {
            a href=(link::job_in(&build.job, &state.id)) { (build.name) " for " (build.target) } " failed: " (parts::prose(&diagnosis.summary))
        }));
    }
    html! {
        @if let Some(retry) = retry { (parts::note(Tone::Busy, html! { "It was retried as " a href=(link::request(retry)) { "request " (retry) } "." })) }
        @if let Some(problem) = &state.error { (forms::refusal(problem)) }
        @for note in all.iter().take(FINDINGS_SHOWN) { (note) }
        @if all.len() > FINDINGS_SHOWN { p { a href="#results" { (all.len() - FINDINGS_SHOWN) " more are below." } } }
    }
}

fn asked(state: &RequestState) -> Markup {
    let by = (&state.submitter, &state.submitter_label);
    let note = state.asked.models.first().map(|model| model.note.clone()).unwrap_or_default();
    let mut facts =
        origin::facts(&Provenance::of_request(&state.id.serial, by, &state.checkout, &note));
    facts.push(("Submitted".into(), parts::moment(state.created)));
    let (name, end) = state.finished.map_or(("Open for", now()), |end| ("Took", end));
    facts.push((name.into(), html! { (time::span(end.since(state.created))) }));
    if state.asked.lock.as_ref().is_some_and(|lock| lock.enforced) {
        facts.push(("Lock".into(), html! { "The plans must be those of the lock file." }));
    }
    parts::facts(facts)
}

fn tag(View { context: Context { state, .. }, moved, .. }: &View, model: &Submission) -> Markup {
    let Submission { name, tag, .. } = model;
    if model.trial {
        return html! { a href=(link::model(name)) { (name) } " moves no tag." };
    }
    let history = link::history(name, tag);
    let (tone, word, page, rest) = match state.releases.iter().find(|it| it.name == *name) {
        Some(it) if it.superseded => {
            (Tone::Warn, "not moved", history, "had other plans from a later request.".into())
        }
        Some(it) if moved.contains(name) => (
            Tone::Good,
            "moved",
            link::revision(name, tag, it.revision),
            format!("went to revision {}.", it.revision),
        ),
        Some(it) => (
            Tone::Good,
            "released",
            history,
            format!("had these plans at revision {}.", it.revision),
        ),
        None if state.status.is_finished() => {
            (Tone::Bad, "not moved", history, "stayed as it was.".into())
        }
        None => (Tone::Idle, "not yet", history, "moves once its plans have passed.".to_owned()),
    };
    html! { (parts::badge(tone, word, &page)) " " a href=(link::release(&name.namespace, tag)) { (name) ":" (tag) } " " (rest) }
}

fn results(context: &Context, model: &Submission) -> Markup {
    let state = &context.state;
    let mut builds = Vec::from_iter(state.builds.iter().filter(|build| build.name == model.name));
    builds.sort_by_cached_key(|build| parts::target_order(&build.target));
    let row = |build: &&Build| {
        let role = Role::of_result(build, context);
        let mut cells = vec![
            html! { (parts::target(&build.target)) @if build.optional { small { "optional" } } },
            html! {
                (parts::badge(role.tone, role.label, &link::job_in(&build.job, &state.id)))
                @if build.cached { small { "from the cache" } }
            },
        ];
        cells.extend(budgets::cells(state, model, build));
        cells.push(parts::jobs::detail(build, &role));
        Row::new(build.target.id(), cells)
    };
    html! { section .card .group data-key=(model.name) {
        div .title { h2 { a href=(link::model(&model.name)) { (model.name) } } }
        (table(&["Target", "Status", "Memory", "Latency", "Error", "Detail"], builds.iter().map(row)))
        @for build in &builds {
            @if let Some(search) = &build.batch_search { (trials::search(search, build, &state.id)) }
            @if let Some(tuning) = &build.tuning { (trials::tuning(tuning, build, &state.id)) }
        }
        details .part {
            summary { "Shapes and options" }
            (parts::jobs::inputs(&model.spec, model.check.as_ref()))
            @for build in &builds {
                @let own = model.for_target(&build.target);
                @if own.spec != model.spec { h3 { "For " (build.target) } (parts::jobs::inputs(&own.spec, own.check.as_ref())) }
            }
        }
    } }
}
