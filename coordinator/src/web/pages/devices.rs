//! The devices that follow a release.

use maud::{Markup, html};
use trtfarm_base::text::join;
use trtfarm_core::Result;
use trtfarm_core::name::{Namespace, Tag};
use trtfarm_core::token::TokenRole::Submit;

use crate::web::frame::Page;
use crate::web::link;
use crate::web::parts::table::{self, Row, table};
use crate::web::parts::{self, Tone, forms};
use crate::web::read::devices::{self, Device, Filter, Report, State};
use crate::web::read::release;
use crate::web::visit::Visit;

const SHOWN: usize = 50;
const REPORTS_SHOWN: usize = 4;

pub async fn page(visit: Visit) -> Result<Page> {
    visit.caller.allow(&[Submit])?;
    let (namespace, tag) = release::addressed(&visit)?;
    let params = &visit.params;
    let results = forms::unless_mistyped(results(&visit, &namespace, &tag).await)?;
    let fields = html! {
        (forms::field(params, "device", "Device", "part of its name"))
        (forms::choice(params, "status", "Status", State::ALL))
        (forms::field(params, "name", "Model", "part of a name"))
        (forms::field(params, "target", "Target", "t4@8.6"))
    };
    Ok(Page::live(
        format_args!("Devices of {tag}"),
        html! {
            p .crumbs { a href="releases" { "Releases" } " / " (namespace) " / " a href=(link::release(&namespace, &tag)) { (tag) } }
            h1 { "Devices of " (tag) }
            (forms::filter(params, &["namespace", "tag"], fields))
            (results)
        },
    ))
}

async fn results(visit: &Visit, namespace: &Namespace, tag: &Tag) -> Result<Markup> {
    let params = &visit.params;
    let filter = Filter {
        state: params.get("status")?,
        target: params.get("target")?,
        after: params.get("after")?,
    };
    let read = async {
        let members = release::members(visit, namespace, tag).await?;
        devices::list(visit, &Vec::from_iter(members.values().flatten()), filter, SHOWN).await
    };
    let found = visit.recall(read).await?;
    let reach = html! { @if let Some(last) = &found.next { "This goes up to " (last) "." } };
    Ok(html! {
        @match (found.items.is_empty(), &found.next) {
            (false, _) => { (table_of(&found.items, tag)) }
            (true, Some(_)) => { (parts::empty("No devices found so far", "There are more to look through.")) }
            (true, None) => { (parts::empty("No devices match", "A device appears here once it has run `trtfarm fetch` for this tag.")) }
        }
        (table::onward(params, "after", found.next, reach))
    })
}

pub fn table_of(devices: &[Device], tag: &Tag) -> Markup {
    let row = |device: &Device| {
        let mut reports = Vec::from_iter(&device.reports);
        reports.sort_by_key(|report| std::cmp::Reverse(report.state));
        let Report { name, newest, record, state } = reports[0];
        let tone = match state {
            State::Current => Tone::Good,
            State::Behind => Tone::Warn,
            State::Rejected => Tone::Bad,
        };
        let fetched =
            reports.iter().filter(|it| it.record.revision > 0).map(|it| it.record.fetched).max();
        Row::new(
            &device.name,
            [
                html! { (device.name) small { (join(&record.targets, ", ")) } },
                parts::badge(tone, state, &link::revision(name, tag, *newest)),
                html! {
                    @for report in reports.iter().take(REPORTS_SHOWN) { div { (holding(report, tag)) } }
                    @if reports.len() > REPORTS_SHOWN { details {
                        summary { (reports.len() - REPORTS_SHOWN) " more" }
                        @for report in &reports[REPORTS_SHOWN..] { div { (holding(report, tag)) } }
                    } }
                },
                fetched.map_or(parts::faint("never"), parts::ago),
            ],
        )
    };
    html! { div .card { (table(&["Device", "Status", "Has", "Last updated"], devices.iter().map(row))) } }
}

fn holding(Report { name, newest, record, state }: &Report, tag: &Tag) -> Markup {
    html! {
        a href=(link::history(name, tag)) { (name.model) } ": "
        @if record.revision == 0 { "nothing" } @else { "revision " (record.revision) }
        @match state {
            State::Current if record.revision != *newest => { span .faint { ", with the plans of " (newest) } }
            State::Current => {}
            State::Behind => { ", and the newest is " (newest) }
            State::Rejected => { ", and its check rejected " (newest) }
        }
    }
}
