//! Tables, which become lists on a phone, and the way from one page of rows to the next.

use std::fmt::Display;

use maud::{Markup, html};
use trtfarm_core::Result;

use crate::web::params::Params;

pub struct Row {
    /// The script keeps a row's elements, and so the keyboard's focus, when others come and go.
    key: String,
    cells: Vec<Markup>,
    notes: Vec<Markup>,
}

impl Row {
    /// The first cell is its heading.
    pub fn new(key: impl Display, cells: impl Into<Vec<Markup>>) -> Self {
        Self { key: key.to_string(), cells: cells.into(), notes: Vec::new() }
    }

    /// Adds lines that span the table.
    pub fn with_notes(self, notes: impl IntoIterator<Item = Markup>) -> Self {
        Self { notes: notes.into_iter().collect(), ..self }
    }
}

/// A row's cells beyond the headings are left out.
pub fn table(headings: &[&str], rows: impl IntoIterator<Item = Row>) -> Markup {
    html! { table .rows {
        thead { tr { @for heading in headings { th scope="col" data-label=(heading) { (heading) } } } }
        @for Row { key, cells, notes } in rows { tbody data-key=(key) {
            tr { @for (index, (heading, cell)) in headings.iter().zip(cells).enumerate() {
                @if index == 0 { th scope="row" { (cell) } } @else { td data-label=(heading) { div { (cell) } } }
            } }
            @for note in notes { tr { td colspan=(headings.len()) { (note) } } }
        } }
    } }
}

/// One page of a list that is known whole.
pub struct Window<'a, T> {
    pub items: &'a [T],
    /// It says which part this is, and links to the parts beside it.
    pub pager: Markup,
}

pub fn window<'a, T>(all: &'a [T], size: usize, params: &Params) -> Result<Window<'a, T>> {
    let pages = all.len().div_ceil(size).max(1);
    let page = params.number::<usize>("page")?.unwrap_or(1).clamp(1, pages);
    let start = (page - 1) * size;
    let items = &all[start..all.len().min(start + size)];
    let pager = html! { @if pages > 1 { nav .pager aria-label="Pages" {
        @if page > 1 { a .button href=(params.link().with("page", page - 1)) { "Previous" } }
        span .faint { (start + 1) " to " (start + items.len()) " of " (all.len()) }
        @if page < pages { a .button href=(params.link().with("page", page + 1)) { "Next" } }
    } } };
    Ok(Window { items, pager })
}

/// The links of a list that goes on from a cursor, which is the parameter `name`.
pub fn onward(params: &Params, name: &str, next: Option<impl Display>, text: Markup) -> Markup {
    html! { nav .pager aria-label="Pages" {
        @if params.text(name).is_some() { a .button href=(params.link().without(name)) { "First page" } }
        @if let Some(next) = next {
            span .faint { (text) }
            a .button href=(params.link().with(name, next)) { "Next" }
        }
    } }
}
