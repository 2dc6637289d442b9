//! Jobs and their inputs, wherever they are shown.

use maud::{Markup, html};
use trtfarm_base::size;
use trtfarm_core::api::Build;
use trtfarm_core::check::Check;
use trtfarm_core::spec::Spec;
use trtfarm_core::waiting::Waiting;

use super::table::{Row, table};
use super::{ago, badge, prose, says, sentence};
use crate::web::link;
use crate::web::read::jobs::JobRow;
use crate::web::role::Role;

const FILES_SHOWN: usize = 6;

/// What a job is doing, why it failed, or else what became of it.
pub fn detail(job: &Build, role: &Role) -> Markup {
    match (&job.waiting, &job.progress, &job.diagnosis) {
        (Some(waiting), ..) => why_waiting(waiting),
        (_, Some(progress), _) => html! { (sentence(&progress.phase)) },
        (.., Some(diagnosis)) => says(&diagnosis.summary),
        _ if !role.explanation.is_empty() => prose(&role.explanation),
        _ => html! { @if let Some(plan) = &job.plan { "A plan of " (size::show(plan.file.size)) } },
    }
}

/// The message ends with the time at which the last agent was heard, which is shown as any other.
pub fn why_waiting(Waiting { message, offline_since, .. }: &Waiting) -> Markup {
    let Some(since) = offline_since else { return says(message) };
    let start = message.trim_end_matches(&since.whole_seconds().to_string());
    html! { (says(start)) (super::moment(*since)) }
}

pub fn list(rows: &[JobRow]) -> Markup {
    let row = |row: &JobRow| {
        let (job, role) = (&row.job, row.role());
        let page = link::job(&job.job);
        Row::new(
            &job.job,
            [
                html! {
                    a href=(page) { (job.name) }
                    @if !job.other_names.is_empty() { small { "also " (trtfarm_base::text::first_few(&job.other_names, 3)) } }
                    small { (job.job) }
                },
                badge(role.tone, role.label, &page),
                super::target(&job.target),
                detail(job, &role),
                ago(job.created),
            ],
        )
    };
    html! { div .card { (table(&["Model", "Status", "Target", "Detail", "Submitted"], rows.iter().map(row))) } }
}

/// The shapes, options and files of a build.
pub fn inputs(spec: &Spec, check: Option<&Check>) -> Markup {
    let options = &spec.options;
    let mut all: Vec<(String, Markup)> = Vec::new();
    all.extend(spec.recipe.iter().map(|recipe| ("Recipe".into(), html! { (recipe) })));
    for (number, profile) in options.profiles.iter().enumerate().filter(|(_, it)| !it.is_empty()) {
        let name =
            if options.profiles.len() > 1 { format!("Profile {number}") } else { "Shapes".into() };
        all.push((
            name,
            html! { @for (input, shape) in profile { div { code { (input) "=" (shape) } } } },
        ));
    }
    let flags = options.flags();
    all.push((
        "Options".into(),
        html! {
            @if flags.is_empty() { span .faint { "none set" } }
            @for flag in flags { div { code { (flag) } } }
        },
    ));
    if let Some(Check { level, tolerance, .. }) = check {
        all.push((
            "Check".into(),
            html! { (level) @if let Some(most) = tolerance { ", within " (super::error(*most)) } },
        ));
    }
    all.push(("Files".into(), html! {
        @for source in spec.sources.iter().take(FILES_SHOWN) { div {
            (source.role) @if let Some(path) = &source.path { " " (path) } ", " (size::show(source.file.size)) " "
            code title=(source.file.sha256) { (source.file.sha256.short()) }
        } }
        @if spec.sources.len() > FILES_SHOWN { "and " (spec.sources.len() - FILES_SHOWN) " more" }
    }));
    super::facts(all)
}
