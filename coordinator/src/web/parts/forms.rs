//! Filters, which live in the address, and buttons, which call the API.

use std::fmt::Display;

use maud::{Markup, html};
use serde::Serialize;
use serde_json::{Value, json};
use trtfarm_core::job::Status;
use trtfarm_core::{Code, Problem, Result};

use super::{prose, says};
use crate::web::link::Link;
use crate::web::params::Params;

pub fn field(params: &Params, name: &str, label: &str, example: &str) -> Markup {
    html! { label { (label) input name=(name) value=[params.text(name)] placeholder=(example) autocapitalize="off" spellcheck="false"; } }
}

pub fn choice(
    params: &Params,
    name: &str,
    label: &str,
    words: impl IntoIterator<Item = impl Display>,
) -> Markup {
    html! { label { (label) select name=(name) {
        option value="" { "any" }
        @for word in words.into_iter().map(|word| word.to_string()) { option selected[params.text(name) == Some(&word)] { (word) } }
    } } }
}

/// A form that leads to `link`, with its `fields` added.
pub fn to(link: &Link, fields: Markup, button: &str) -> Markup {
    html! { form .filters action=(link.page()) {
        @for (name, value) in link.query() { input type="hidden" name=(name) value=(value); }
        (fields)
        button { (button) }
    } }
}

/// A form for the page that it is on. The parameters that are `kept` say what the page is of.
pub fn filter(params: &Params, kept: &[&str], fields: Markup) -> Markup {
    let own = params.link();
    let link =
        kept.iter().fold(Link::to(own.page()), |link, name| link.with_any(name, params.text(name)));
    to(&link, fields, "Filter")
}

/// For a list of jobs or of requests.
pub fn job_filter(params: &Params, statuses: &[Status]) -> Markup {
    let day = |name, label| html! { label { (label) input type="date" name=(name) value=[params.text(name)]; } };
    filter(
        params,
        &["agent"],
        html! {
            (field(params, "name", "Name", "part of a name"))
            (choice(params, "status", "Status", statuses))
            (field(params, "target", "Target", "t4@8.6"))
            (day("from", "From")) (day("to", "To"))
            input type="hidden" name="offset" value=[params.text("offset")] data-offset;
        },
    )
}

/// A mistake in a filter is shown under the form, which keeps what was typed.
pub fn unless_mistyped(results: Result<Markup>) -> Result<Markup> {
    match results {
        Err(problem @ Problem { code: Code::BadInput, .. }) => Ok(refusal(&problem)),
        other => other,
    }
}

pub fn refusal(Problem { message, hint, .. }: &Problem) -> Markup {
    html! { p .alert role="alert" { (says(message)) ". " (prose(hint.as_deref().unwrap_or_default())) } }
}

/// What a button does.
#[derive(Default, Serialize)]
pub struct Action {
    calls: Vec<Value>,
    question: Option<&'static str>,
    /// The page to go to afterwards.
    then: Option<String>,
}

impl Action {
    pub fn post(route: impl Display) -> Self {
        Self::default().and_post(route, Value::Null, None)
    }

    /// `answer` is the parameter in which the next page gets the id of the request that this makes.
    pub fn and_post(
        mut self,
        route: impl Display,
        body: impl Serialize,
        answer: Option<&str>,
    ) -> Self {
        self.calls.push(json!({"route": route.to_string(), "body": body, "answer": answer}));
        self
    }

    /// One call that makes a request, whose page then opens.
    pub fn request(route: impl Display) -> Self {
        Self::default().and_post(route, Value::Null, Some("id")).then(&Link::to("request"))
    }

    pub fn asking(self, question: &'static str) -> Self {
        Self { question: Some(question), ..self }
    }

    pub fn then(self, link: &Link) -> Self {
        Self { then: Some(link.to_string()), ..self }
    }

    pub fn button(&self, class: &str, text: impl Display) -> Markup {
        html! { button type="button" class=(class) data-key=(text) data-action=(json!(self)) { (text) } }
    }
}

/// Where the script says why a button did not work.
pub fn alert() -> Markup {
    html! { p #alert .alert role="alert" data-own hidden {} }
}
