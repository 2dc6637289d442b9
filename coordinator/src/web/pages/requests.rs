//! The list of requests.

use maud::{Markup, html};
use trtfarm_base::text::first_few;
use trtfarm_core::Result;
use trtfarm_core::job::Status;
use trtfarm_core::token::TokenRole::Submit;

use super::jobs::{SHOWN, newest_first};
use crate::requests::RequestSummary;
use crate::web::frame::Page;
use crate::web::link;
use crate::web::parts::table::{Row, table};
use crate::web::parts::{self, Tone, forms, origin};
use crate::web::visit::Visit;

pub async fn page(visit: Visit) -> Result<Page> {
    visit.caller.allow(&[Submit])?;
    let results = forms::unless_mistyped(results(&visit).await)?;
    let statuses = [Status::Running, Status::Succeeded, Status::Failed, Status::Cancelled];
    let body = html! { h1 { "Requests" } (forms::job_filter(&visit.params, &statuses)) (results) };
    Ok(Page::live("Requests", body))
}

async fn results(visit: &Visit) -> Result<Markup> {
    let (filter, before) = visit.params.job_filter()?;
    let found =
        visit.recall(visit.farm.requests.list(&visit.caller, &filter, before, SHOWN)).await?;
    let headings = ["Models", "Status", "Detail", "Origin", "Submitted"];
    let rows = (!found.items.is_empty())
        .then(|| html! { div .card { (table(&headings, found.items.iter().map(row))) } });
    Ok(newest_first(&visit.params, "requests", rows, found.next.map(|id| id.serial)))
}

fn row(request: &RequestSummary) -> Row {
    let page = link::request(&request.id);
    let name = |it: &trtfarm_core::name::Tagged| {
        if request.moves_tags { it.to_string() } else { it.name.to_string() }
    };
    let names = Vec::from_iter(request.tags.iter().map(name));
    let detail = match (&request.trouble, request.status) {
        (Some(trouble), _) => trouble,
        _ if !request.moves_tags => "It moves no tag.",
        _ if request.is_superseded => "A later request had given its tag other plans.",
        (None, Status::Succeeded) => "Its plans were released.",
        (None, Status::Running) => "Its jobs have not all ended.",
        (None, _) => "",
    };
    let tone = if request.is_superseded { Tone::Warn } else { Tone::of(request.status) };
    Row::new(
        &request.id,
        [
            html! { a href=(page) { (first_few(&names, 3)) } small { (request.id) } },
            parts::badge(tone, request.status, &page),
            parts::prose(detail),
            origin::brief(&request.provenance),
            parts::ago(request.created),
        ],
    )
}
