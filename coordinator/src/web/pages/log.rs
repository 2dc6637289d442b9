//! A job's whole log: a stretch of it, the lines that have some text, or all of it as a file.

use std::sync::Arc;

use axum::body::Body;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Response};
use futures::TryStreamExt;
use maud::{Markup, html};
use trtfarm_core::Result;
use trtfarm_core::id::JobId;
use trtfarm_diagnosis::{EvidenceFinder, NOTE_PREFIX};

use crate::web::frame::{self, Page, Section};
use crate::web::params::Params;
use crate::web::parts::{self, forms};
use crate::web::visit::Visit;
use crate::web::{link, read};

const LINES_SHOWN: usize = 1000;
/// A longer line is cut short on the page.
const LINE_BYTES: usize = 4000;

/// Picks the lines of one page out of a log.
struct Excerpt {
    /// In lower case. Every line has the empty text.
    sought: String,
    /// How many lines that have it are on earlier pages.
    skipped: usize,
    lines: Vec<(usize, String)>,
    found: usize,
    total: usize,
}

impl Excerpt {
    fn read(&mut self, number: usize, line: &str) {
        self.total = number;
        if !self.sought.is_empty() && !line.to_ascii_lowercase().contains(&self.sought) {
            return;
        }
        self.found += 1;
        if self.found > self.skipped && self.lines.len() < LINES_SHOWN {
            let start = &line[..line.floor_char_boundary(LINE_BYTES)];
            let cut =
                if start.len() < line.len() { " … (the download has the rest)" } else { "" };
            self.lines.push((number, format!("{start}{cut}")));
        }
    }

    fn marked(&self, line: &str) -> Markup {
        let found =
            line.to_ascii_lowercase().find(&self.sought).filter(|_| !self.sought.is_empty());
        let Some(start) = found else { return html! { (line) } };
        let end = start + self.sought.len();
        html! { (line[..start]) mark { (line[start..end]) } (line[end..]) }
    }
}

pub async fn page(visit: Visit) -> Result<Page> {
    let params = &visit.params;
    let id: JobId = params.require("id")?;
    let job = read::jobs::job(&visit, &id).await?;
    let chosen: Option<usize> = params.number("line")?;
    let page = params
        .number("page")?
        .or(chosen.map(|line| line.div_ceil(LINES_SHOWN)))
        .unwrap_or(1)
        .max(1);
    let mut excerpt = Excerpt {
        sought: params.text("q").unwrap_or_default().to_ascii_lowercase(),
        skipped: (page - 1).saturating_mul(LINES_SHOWN),
        lines: Vec::new(),
        found: 0,
        total: 0,
    };
    let mut finder = EvidenceFinder::new(job.diagnosis.as_ref());
    let read = |number, line: &str| {
        finder.read(number, line);
        excerpt.read(number, line);
    };
    Arc::clone(&visit.farm.jobs).each_line(id.clone(), read).await?;

    let evidence = finder.lines();
    let is_search = !excerpt.sought.is_empty();
    let last_page = excerpt.found.div_ceil(LINES_SHOWN);
    let turn = |page: usize, text| html! { a .button href=(params.link().without("line").with("page", page)) { (text) } };
    let body = html! {
        p .crumbs { a href="jobs" { "Jobs" } " / " a href=(link::job(&id)) { (id) } " / log" }
        h1 { "Log of " (job.name) " for " (job.target) }
        section .card .log {
            div .title {
                (search_form(params, &id))
                (forms::to(&link::log(&id), html! { label { "Line" input type="number" name="line" min="1" value=[chosen]; } }, "Go"))
                a .button href=(link::log_file(&id)) download { "Download" }
            }
            p role="status" {
                @if is_search { "That text is in " (excerpt.found) " of " a href=(link::log(&id)) { (parts::counted(excerpt.total, "line")) } "." }
                @else { "It has " (parts::counted(excerpt.total, "line")) "." }
                @if let Some((first, last)) = excerpt.lines.first().zip(excerpt.lines.last()).filter(|_| last_page > 1) { " This page goes from line " (first.0) " to " (last.0) "." }
                @if !job.status.is_finished() { " The job has not ended, so there may be more by now." }
            }
            pre .lines .whole data-empty="There are no such lines." {
                @for (number, line) in &excerpt.lines {
                    span .own[line.starts_with(NOTE_PREFIX)] .evidence[evidence.contains(number)] id=[(chosen == Some(*number)).then_some("line")] {
                        a href=(link::log_line(&id, *number)) data-number=(number) aria-label={ "Line " (number) } tabindex=[(!is_search).then_some(-1)] {}
                        (excerpt.marked(line)) "\n"
                    }
                }
            }
        }
        nav .pager aria-label="Pages" {
            @if page > 1 { (turn(1, "First")) (turn((page - 1).min(last_page), "Previous")) }
            @if page < last_page { (turn(page + 1, "Next")) (turn(last_page, "Last")) }
        }
    };
    Ok(Page::still(format_args!("Log of {}", job.name), body))
}

pub fn search_form(params: &Params, id: &JobId) -> Markup {
    forms::to(&link::log(id), forms::field(params, "q", "Text", "error"), "Search")
}

pub async fn download(visit: Visit) -> Response {
    let allowed = async {
        let id: JobId = visit.params.require("id")?;
        visit.farm.auth.allow_job(&visit.caller, &id).await?;
        Ok(id)
    };
    let id = match allowed.await {
        Ok(id) => id,
        Err(problem) => return frame::respond(Section::Jobs, &visit.caller, Err(problem)),
    };
    let disposition = format!("attachment; filename=\"{id}.log\"");
    let headers = [
        (CONTENT_TYPE, "text/plain; charset=utf-8"),
        (CONTENT_DISPOSITION, &disposition),
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    // A failure breaks the download off, so that a part is not taken for the whole.
    let text = Arc::clone(&visit.farm.jobs).whole_log(id).map_err(|problem| problem.to_string());
    (headers, Body::from_stream(text)).into_response()
}
