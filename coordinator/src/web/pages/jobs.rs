//! The list of jobs.

use maud::{Markup, html};
use trtfarm_core::Result;
use trtfarm_core::id::Serial;
use trtfarm_core::job::Status;
use trtfarm_core::token::TokenRole::Submit;

use crate::web::frame::Page;
use crate::web::params::Params;
use crate::web::parts::{self, forms, table};
use crate::web::visit::Visit;
use crate::web::{link, read};

pub const SHOWN: usize = 50;

pub async fn page(visit: Visit) -> Result<Page> {
    visit.caller.allow(&[Submit])?;
    let results = forms::unless_mistyped(results(&visit).await)?;
    let params = &visit.params;
    Ok(Page::live(
        "Jobs",
        html! {
            h1 { "Jobs" }
            (forms::job_filter(params, Status::ALL))
            @if let Ok(Some(agent)) = params.get("agent") {
                p { "Only the jobs of " a href=(link::agent(&agent)) { "one agent" } " are shown. " a href=(params.link().without("agent")) { "Show every agent's" } }
            }
            (results)
        },
    ))
}

async fn results(visit: &Visit) -> Result<Markup> {
    let (filter, before) = visit.params.job_filter()?;
    let mut found = visit.recall(read::jobs::list(visit, &filter, before, SHOWN)).await?;
    read::jobs::refresh(visit, &mut found.items).await?;
    found.items.retain(|row| filter.has_status(row.job.status));
    let next = found.next.map(|id| id.serial);
    let rows = (!found.items.is_empty()).then(|| parts::jobs::list(&found.items));
    Ok(newest_first(&visit.params, "jobs", rows, next))
}

/// A page of jobs or of requests, which says how far back it has looked.
pub fn newest_first(
    params: &Params,
    noun: &str,
    rows: Option<Markup>,
    next: Option<Serial>,
) -> Markup {
    let nothing = match (&next, params.link().query().is_empty()) {
        (Some(_), _) => parts::empty(
            &format!("No {noun} found so far"),
            "There are older ones to look through.",
        ),
        (None, false) => parts::empty(&format!("No {noun} match"), "Try a wider filter."),
        (None, true) => parts::empty(
            &format!("No {noun}"),
            "They appear here once a model is submitted with `trtfarm build`.",
        ),
    };
    let reach = html! { @if let Some(last) = &next { "This goes back to " (parts::moment(last.created())) "." } };
    html! { (rows.unwrap_or(nothing)) (table::onward(params, "before", next, reach)) }
}
