//! Answers a browser that asks for an address where there is no page.

use axum::extract::Request;
use axum::http::header::ACCEPT;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;

use super::frame::{self, Page};
use super::is_page;

/// `None` for a page, and for whatever a program asks.
pub fn answer(request: &Request) -> Option<Response> {
    let path = request.uri().path();
    let is_api = path.starts_with("/v1/") || ["/healthz", "/readyz", "/metrics"].contains(&path);
    if request.method() != Method::GET || is_api || is_page(path) {
        return None;
    }
    let root = format!("./{}", "../".repeat(path.matches('/').count().saturating_sub(1)));
    if let Some(page) = path.strip_suffix('/').filter(|page| is_page(page)) {
        let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
        return Some(Redirect::temporary(&format!("{root}{}{query}", &page[1..])).into_response());
    }
    let accepted = request.headers().get(ACCEPT)?.to_str().ok()?;
    let body = html! { section .card .empty {
        h1 { "There is no such page" }
        p { a href=(root) { "Go to the first page" } }
    } };
    let page = Page::still("Not found", body);
    accepted
        .contains("text/html")
        .then(|| frame::document(StatusCode::NOT_FOUND, &root, html! {}, page))
}
