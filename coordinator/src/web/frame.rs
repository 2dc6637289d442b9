//! What surrounds every page.

use axum::http::StatusCode;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use std::fmt::Display;
use trtfarm_core::Result;
use trtfarm_core::token::TokenRole;

use super::parts;
use crate::auth::Caller;
use crate::http::extract::Failure;

const STYLE: &str = include_str!("assets/style.css");
const SCRIPT: &str = concat!(
    include_str!("assets/live.js"),
    include_str!("assets/actions.js"),
    include_str!("assets/log.js"),
);
const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E%3Cpath fill='%232f9e63' d='M1 1h6v6H1zM9 1h6v6H9zM1 9h6v6H1zM9 9h6v6H9z'/%3E%3C/svg%3E";

#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Fleet,
    Releases,
    Models,
    Requests,
    Jobs,
}

pub struct Page {
    title: String,
    body: Markup,
    is_live: bool,
}

impl Page {
    /// One that keeps itself current.
    pub fn live(title: impl Display, body: Markup) -> Self {
        Self { title: title.to_string(), body, is_live: true }
    }

    /// One that must not change under its reader.
    pub fn still(title: impl Display, body: Markup) -> Self {
        Self { is_live: false, ..Self::live(title, body) }
    }
}

pub fn respond(section: Section, caller: &Caller, page: Result<Page>) -> Response {
    let mut links = vec![
        (Section::Fleet, "./", "Fleet"),
        (Section::Releases, "releases", "Releases"),
        (Section::Models, "models", "Models"),
        (Section::Requests, "requests", "Requests"),
        (Section::Jobs, "jobs", "Jobs"),
    ];
    match caller.role {
        TokenRole::Fetch => {
            links.retain(|(it, ..)| matches!(it, Section::Releases | Section::Models))
        }
        TokenRole::Agent => links.clear(),
        TokenRole::Admin | TokenRole::Submit => {}
    }
    let navigation = html! {
        nav aria-label="Sections" {
            @for (it, href, name) in links { a href=(href) aria-current=[(it == section).then_some("page")] { (name) } }
        }
        form method="post" { button .quiet name="token" value="" { "Sign out" } }
    };
    match page {
        Ok(page) => document(StatusCode::OK, "./", navigation, page),
        Err(problem) => {
            let status = Failure(problem.clone()).status();
            let title = status.canonical_reason().unwrap_or_default();
            let hint = problem.hint.as_deref().unwrap_or_default();
            let body = html! { h1 { (title) } (parts::empty(&problem.message, hint)) };
            document(status, "./", navigation, Page::live(title, body))
        }
    }
}

/// Only the style and the script here can run, whatever else found its way into a page.
/// `root` is the way from the page to the first one.
pub fn document(
    status: StatusCode,
    root: &str,
    navigation: Markup,
    Page { title, body, is_live }: Page,
) -> Response {
    let nonce = hex::encode(crate::random::<16>());
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · trtfarm" }
                link rel="icon" href=(ICON);
                style nonce=(nonce) { (PreEscaped(STYLE)) }
            }
            body {
                a .skip href="#main" { "Skip to the content" }
                header { div .bar { a .brand href=(root) aria-label="trtfarm" { img src=(ICON) alt="" width="18" height="18"; span { "trtfarm" } } (navigation) } }
                p #link role="status" {}
                main #main tabindex="-1" data-live[is_live] data-title={ (title) " · trtfarm" } { (body) }
                @if status != StatusCode::UNAUTHORIZED { script type="module" nonce=(nonce) { (PreEscaped(SCRIPT)) } }
            }
        }
    };
    let policy = format!(
        "default-src 'none'; style-src 'nonce-{nonce}'; script-src 'nonce-{nonce}'; img-src data:; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    );
    let headers = [
        (CONTENT_SECURITY_POLICY, policy.as_str()),
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
    ];
    (status, headers, Html(page.into_string())).into_response()
}
