//! The pieces that pages share.

pub mod charts;
pub mod difference;
pub mod forms;
pub mod jobs;
pub mod origin;
pub mod table;

use std::fmt::Display;

use maud::{Markup, Render, html};
use trtfarm_base::text::shell_word;
use trtfarm_base::{size, time};
use trtfarm_core::Timestamp;
use trtfarm_core::job::Status;
use trtfarm_core::record::Level;
use trtfarm_core::target::{Target, gpu_slug};

use super::link::Link;
use super::now;

/// Each has a shape as well as a colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Bad,
    Warn,
    Busy,
    Idle,
    Good,
}

impl Tone {
    pub fn of(status: Status) -> Self {
        match status {
            Status::Succeeded => Self::Good,
            Status::Failed => Self::Bad,
            Status::Running => Self::Busy,
            Status::Queued | Status::Cancelled => Self::Idle,
        }
    }
}

/// As its class in the style sheet.
impl Render for Tone {
    fn render_to(&self, buffer: &mut String) {
        buffer.push_str(&format!("{self:?}").to_lowercase());
    }
}

pub fn sentence(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Text in which backticks mark code.
pub fn prose(text: &str) -> Markup {
    html! { @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}

/// A message of the farm's, as a sentence.
pub fn says(message: &str) -> Markup {
    prose(&sentence(message))
}

pub fn faint(text: &str) -> Markup {
    html! { span .faint { (text) } }
}

pub fn note(tone: Tone, text: Markup) -> Markup {
    html! { p class={ "note " (tone) } { (text) } }
}

/// Every badge leads to what explains it.
pub fn badge(tone: Tone, text: impl Display, link: &Link) -> Markup {
    html! { a class={ "badge " (tone) } href=(link) { (text) } }
}

pub fn verification(level: Level) -> &'static str {
    match level {
        Level::Imported => "imported, not run",
        Level::Built => "built, not run",
        Level::Ran => "ran on the GPU",
        Level::Matched => "outputs matched",
    }
}

pub fn bytes(value: f64) -> String {
    size::show(value as u64)
}

pub fn milliseconds(value: f64) -> String {
    if value < 1.0 { format!("{value:.3} ms") } else { format!("{value:.2} ms") }
}

pub fn error(value: f64) -> String {
    format!("{value:.1e}")
}

/// The script gives it a title in the reader's time zone.
pub fn ago(then: Timestamp) -> Markup {
    html! { time datetime=(then) title=(then.whole_seconds()) { (time::span(now().since(then))) " ago" } }
}

pub fn target(target: &Target) -> Markup {
    html! {
        strong title=(target.id()) { (target.gpu) @if let Some(gib) = target.memory_gib { ", " (gib) " GiB" } }
        small {
            (target.flavor.title()) " " (target.tensorrt)
            @if let Some((os, arch)) = target.os.as_ref().zip(target.arch.as_ref()) { " · " (os) " " (arch) }
        }
    }
}

/// The script puts it in the reader's time zone.
pub fn moment(then: Timestamp) -> Markup {
    html! { time datetime=(then) data-local { (then.whole_seconds()) } }
}

/// Devices come first. Figures sort by their value, so that `sm75` is before `sm120`.
pub fn target_order(target: &Target) -> impl Ord + use<> {
    let gpu = if target.is_device() { gpu_slug(&target.gpu) } else { String::new() };
    (
        !target.is_device(),
        gpu,
        target.memory_gib,
        target.tensorrt,
        target.compute_capability,
        target.id().clone(),
    )
}

/// A bar that turns amber near its end, and red past it.
pub fn gauge(used: u64, limit: u64) -> Markup {
    let share = used as f64 / limit.max(1) as f64;
    let tone = if share > 1.0 {
        Tone::Bad
    } else if share > 0.9 {
        Tone::Warn
    } else {
        Tone::Good
    };
    html! { svg class={ "gauge " (tone) } aria-hidden="true" { rect .track width="100%" height="100%" {} rect width={ (format!("{:.1}", share.min(1.0) * 100.0)) "%" } height="100%" {} } }
}

/// A command to copy, with these `words` after `trtfarm`. Behind a proxy only the browser knows
/// the farm's address, so the script fills that in.
pub fn command(words: &[&str]) -> Markup {
    html! { div .command {
        code {
            span { "trtfarm" }
            @for word in words { " " span { (shell_word(word)) } }
            " " span { "--url" } " " span data-farm-url { "\"$TRTFARM_URL\"" }
        }
        button type="button" data-copy data-own aria-live="polite" { "Copy" }
    } }
}

pub fn empty(title: &str, text: &str) -> Markup {
    html! { section .card .empty { h2 { (says(title)) } p { (prose(text)) } } }
}

pub fn figures(all: impl IntoIterator<Item = (&'static str, Markup)>) -> Markup {
    html! { dl .figures { @for (name, value) in all { div .card { dt { (name) } dd { (value) } } } } }
}

/// Names and their values.
pub fn facts<N: Display>(all: impl IntoIterator<Item = (N, Markup)>) -> Markup {
    html! { dl .facts { @for (name, value) in all { dt { (name) } dd { (value) } } } }
}

pub fn card(title: &str, body: Markup) -> Markup {
    html! { section .card .padded data-key=(title) { h2 { (title) } (body) } }
}
