//! One job: its part in its request, how it went, why it failed, and its log.

mod course;
mod figures;

use std::collections::BTreeSet;
use std::sync::Arc;

use maud::{Markup, html};
use trtfarm_base::size;
use trtfarm_core::Result;
use trtfarm_core::api::Build;
use trtfarm_core::diagnosis::Diagnosis;
use trtfarm_core::id::{JobId, RequestId};
use trtfarm_core::record::JobRecord;
use trtfarm_core::remedy::Remedy;
use trtfarm_diagnosis::EvidenceFinder;

use crate::web::frame::Page;
use crate::web::link::{self, Link};
use crate::web::parts::forms::{self, Action};
use crate::web::parts::{self, Tone};
use crate::web::read;
use crate::web::role::{Context, Role};
use crate::web::visit::Visit;

#[derive(Clone)]
struct View {
    job: Build,
    record: Arc<JobRecord>,
    /// The request that the address names, or else the one that started the job.
    context: Option<Context>,
    /// The lines of the log that show why it failed.
    evidence: BTreeSet<usize>,
    successor: Option<Successor>,
    may_cancel: bool,
    may_retry: bool,
}

#[derive(Clone)]
enum Successor {
    Retry(RequestId),
    /// A later job for the same plan.
    Job(JobId),
}

pub async fn page(visit: Visit) -> Result<Page> {
    let mut view = visit.recall(gather(&visit, visit.params.require("id")?)).await?;
    visit.farm.jobs.refresh(&mut view.job).await?;
    let View { job, record, context, evidence, .. } = &view;
    let role = Role::of_job(job, context.as_ref());
    let request = context.as_ref().filter(|it| it.is_visible).map(|it| &it.state.id);
    let body = html! {
        p .crumbs {
            a href="jobs" { "Jobs" } " / "
            @if let Some(id) = request { a href=(link::request(id)) { "request " (id) } " / " }
            (job.job)
        }
        div .heading {
            h1 { (job.name) }
            span role="status" { (parts::badge(role.tone, role.label, &request.map_or(Link::here("log"), link::request))) }
            div .actions { (buttons(&visit, &view)) }
        }
        p .subject { a href=(link::target(job.target.id())) { (parts::target(&job.target)) } }
        (forms::alert())
        // Each part keeps its place in the page, so that an update moves nothing under the reader.
        div { (notes(&view, &role, request)) }
        div { @if let Some(diagnosis) = &job.diagnosis { (failure(&view, diagnosis)) } }
        (figures::of(job))
        div { @if let Some(plan) = job.plan.as_ref().filter(|_| !role.is_rejected) {
            (parts::command(&["fetch", &format!("sha256:{}", plan.file.sha256), "--target", job.target.id().as_str()]))
        } }
        div { @if let Some(benchmark) = &job.benchmark { (figures::timings(benchmark)) } }
        div .columns {
            (parts::card("Timeline", course::timeline(job)))
            (parts::card("Given", given(&visit, &view)))
        }
        div .columns { (course::memory(job)) }
        section .card .log {
            div .title {
                h2 { "Log" }
                (super::log::search_form(&visit.params, &record.id))
                a .button href=(link::log_file(&job.job)) download { "Download" }
            }
            p #log-notice data-own hidden {
                "Only the last " span {} " lines are shown here. " a href=(link::log(&job.job)) { "Read it from the start." }
            }
            pre #log .lines data-own data-job=(job.job) data-evidence=(serde_json::json!(evidence)) data-empty="Nothing has been logged." tabindex="0" role="log" aria-live="off" aria-label="Log" {}
        }
    };
    Ok(Page::live(format_args!("{} {}", job.name, role.label), body))
}

async fn gather(visit: &Visit, id: JobId) -> Result<View> {
    let Visit { farm, caller, .. } = visit;
    let job = read::jobs::job(visit, &id).await?;
    let record = farm.store.require_job(&id).await?;
    let own = match &job.request {
        Some(request) => read::jobs::context(visit, request).await?,
        None => None,
    };
    let may_retry = own.as_ref().is_some_and(|it| caller.allow_requesting(&it.state.asked).is_ok());
    let successor = successor(visit, &job, &record, own.as_ref()).await?;
    let context = match visit.params.get("request")? {
        Some(named) if job.request.as_ref() != Some(&named) => {
            let named = read::jobs::context(visit, &named).await?;
            named.filter(|it| it.is_visible && it.involves(&id)).or(own)
        }
        _ => own,
    };
    let mut finder = EvidenceFinder::new(job.diagnosis.as_ref());
    if job.diagnosis.is_some() {
        Arc::clone(&farm.jobs)
            .each_line(id.clone(), |number, line| finder.read(number, line))
            .await?;
    }
    let may_cancel =
        !job.status.is_finished() && farm.auth.allow_cancelling(caller, &id).await.is_ok();
    Ok(View { job, record, context, evidence: finder.lines(), successor, may_cancel, may_retry })
}

async fn successor(
    visit: &Visit,
    job: &Build,
    record: &JobRecord,
    own: Option<&Context>,
) -> Result<Option<Successor>> {
    let Visit { farm, caller, .. } = visit;
    if !job.status.has_gone_wrong() {
        return Ok(None);
    }
    if let Some(own) = own.filter(|it| it.is_visible)
        && let Some(retry) = farm.store.last_retry(&own.state.id).await?
    {
        return Ok(Some(Successor::Retry(retry)));
    }
    match farm.store.latest_run(&job.job.namespace, record.run_key()).await? {
        Some((_, last))
            if last.id != job.job && farm.auth.allow_job(caller, &last.id).await.is_ok() =>
        {
            Ok(Some(Successor::Job(last.id)))
        }
        _ => Ok(None),
    }
}

fn buttons(
    visit: &Visit,
    View { job, record, successor, may_cancel, may_retry, .. }: &View,
) -> Markup {
    let id = &job.job;
    if *may_cancel && !job.status.is_finished() {
        let cancel = Action::post(format_args!("v1/jobs/{id}/cancel"));
        return cancel
            .asking("Cancel this job for everyone who is waiting for it?")
            .button("danger", "Cancel");
    }
    if !job.status.has_gone_wrong() || !may_retry || matches!(successor, Some(Successor::Retry(_)))
    {
        return html! {};
    }
    let remedy = job.diagnosis.as_ref().and_then(|diagnosis| {
        let tries = job.attempts.last().map_or(&[][..], |attempt| &attempt.tries);
        Remedy::suggested(
            record,
            diagnosis,
            visit.farm.scheduler.twin_for(record, diagnosis, tries).as_ref(),
        )
    });
    let retry = |remedy: &Remedy| {
        Action::request(format_args!(
            "v1/jobs/{id}/retry?{}",
            serde_urlencoded::to_string(remedy).unwrap_or_default()
        ))
    };
    html! {
        @if let Some(remedy) = &remedy { (retry(remedy).button("primary", format_args!("Retry with {}", remedy.flags()))) }
        @if successor.is_none() { (retry(&Remedy::default()).button(if remedy.is_some() { "" } else { "primary" }, "Retry")) }
    }
}

fn notes(View { job, successor, .. }: &View, role: &Role, request: Option<&RequestId>) -> Markup {
    html! {
        @if !role.explanation.is_empty() { (parts::note(role.tone, html! {
            (parts::prose(&role.explanation))
            @if let Some(id) = request { " " a href=(link::request(id)) { "See its request." } }
        })) }
        @match successor {
            Some(Successor::Retry(id)) => { (parts::note(Tone::Busy, html! { "It was retried as " a href=(link::request(id)) { "request " (id) } "." })) }
            Some(Successor::Job(id)) => { (parts::note(Tone::Busy, html! { "The same plan was asked for again, as " a href=(link::job(id)) { "job " (id) } "." })) }
            None => {}
        }
        @if let Some(waiting) = &job.waiting { (parts::note(Tone::Warn, parts::jobs::why_waiting(waiting))) }
    }
}

fn failure(View { job, evidence, .. }: &View, diagnosis: &Diagnosis) -> Markup {
    html! { section .card .padded .diagnosis {
        h2 { (parts::says(&diagnosis.summary)) }
        p .faint {
            "Cause: " code { (diagnosis.cause) }
            @if let Some(node) = &diagnosis.node { " · at node " code { (node) } }
            @if let Some(bytes) = diagnosis.workspace_needed { " · workspace needed: " (size::show(bytes)) }
            @if let Some(line) = evidence.first() { " · " a href=(link::log_line(&job.job, *line)) { "line " (line) " of the log" } }
        }
        @if !diagnosis.evidence.is_empty() { pre { (diagnosis.evidence.join("\n")) } }
        @for hint in &diagnosis.hints { p { (parts::prose(hint)) } }
    } }
}

fn given(visit: &Visit, View { job, record, .. }: &View) -> Markup {
    let mut facts = vec![
        (
            "Names",
            html! { @for name in [&job.name].into_iter().chain(&job.other_names) { div { a href=(link::model(name)) { (name) } } } },
        ),
        ("Kind", html! { (job.kind) ", at " (record.priority) " priority" }),
    ];
    facts.extend(
        job.lineage
            .built_on
            .as_ref()
            .map(|twin| ("Built on", html! { a href=(link::target(twin.id())) { (twin) } })),
    );
    facts.extend(
        job.lineage
            .refitted_from
            .map(|plan| ("Refitted from", html! { code title=(plan) { (plan.short()) } })),
    );
    facts.extend(job.lineage.not_refitted.as_ref().map(|why| ("Not refitted", parts::says(why))));
    let id = job.job.to_string();
    html! {
        (parts::facts(facts))
        (parts::jobs::inputs(&record.spec, record.check.as_ref()))
        // Only a token for a whole namespace may read its models.
        @if job.diagnosis.is_some() && visit.caller.scope.has_all_of(&job.job.namespace) {
            (parts::command(&["reproduce", &id, "--out", &format!("job-{id}")]))
        }
    }
}
