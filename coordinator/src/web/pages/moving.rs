//! The confirmation of a promotion or a rollback. Its button makes only the move that it shows.

use maud::{Markup, html};
use trtfarm_core::api::{Revision, TagAction, TagMoves};
use trtfarm_core::name::{Namespace, Tag, Tagged};
use trtfarm_core::tag::TagRevision;
use trtfarm_core::token::TokenRole::Submit;
use trtfarm_core::{Code, Problem, Result};

use crate::releases::MovePlan;
use crate::web::frame::Page;
use crate::web::link;
use crate::web::parts::forms::{self, Action};
use crate::web::parts::{self, Tone, counted, difference, origin};
use crate::web::read::{self, release};
use crate::web::visit::Visit;

/// A move, of only the tags that it would change.
struct Proposal {
    asked: TagMoves,
    /// Each tag's plans now, and those that it would get.
    changes: Vec<(Option<Revision>, Revision)>,
    unchanged: usize,
    /// Why the move needs force, if it does.
    objection: Option<Problem>,
}

pub async fn page(visit: Visit) -> Result<Page> {
    visit.caller.allow(&[Submit])?;
    let (namespace, tag) = release::addressed(&visit)?;
    let to: Option<Tag> = visit.params.get("to")?;
    let title = match &to {
        Some(to) => format!("Promote {tag} to {to}"),
        None => format!("Roll back {tag}"),
    };
    let content = match propose(&visit, &namespace, &tag, to.as_ref()).await {
        Ok(proposal) => confirmation(&visit, &proposal, &title),
        Err(problem @ Problem { code: Code::NotFound | Code::BadInput, .. }) => {
            forms::refusal(&problem)
        }
        Err(problem) => return Err(problem),
    };
    Ok(Page::still(
        &title,
        html! {
            p .crumbs { a href="releases" { "Releases" } " / " (namespace) " / " a href=(link::release(&namespace, &tag)) { (tag) } }
            h1 { (title) }
            (content)
        },
    ))
}

async fn propose(
    visit: &Visit,
    namespace: &Namespace,
    tag: &Tag,
    to: Option<&Tag>,
) -> Result<Proposal> {
    let releases = &visit.farm.releases;
    let members = release::members(visit, namespace, tag).await?;
    let moving =
        |it: &TagRevision| Tagged { name: it.name.clone(), tag: to.unwrap_or(tag).clone() };
    let mut asked = TagMoves {
        action: if to.is_some() { TagAction::Set } else { TagAction::Rollback },
        tags: members.values().flatten().map(moving).collect(),
        from: to.map(|_| tag.clone()),
        force: true,
        note: Default::default(),
        expect: Default::default(),
    };
    let all = asked.tags.len();
    if all == 0 {
        return Err(Problem::new(Code::NotFound, format!("no model was found with the tag {tag}")));
    }
    let MovePlan { currents, next, .. } = releases.foresee(&asked).await?;
    let changing = currents
        .iter()
        .zip(&next)
        .filter(|(now, next)| now.as_ref().is_none_or(|it| !it.has_plans_of(next)));
    asked.tags = changing.map(|(_, next)| moving(next)).collect();
    if asked.tags.is_empty() {
        return Err(Problem::input(format!("{} has those plans already", to.unwrap_or(tag)))
            .hint("There is nothing to move."));
    }

    asked.force = false;
    let mut objection = None;
    let plan = match releases.foresee(&asked).await {
        Err(problem @ Problem { code: Code::BadInput, .. }) => {
            objection = Some(problem);
            asked.force = true;
            releases.foresee(&asked).await?
        }
        plan => plan?,
    };
    let mut reads = Vec::new();
    for (current, next) in plan.currents.iter().zip(&plan.next) {
        reads.push(async move {
            let current = match current {
                Some(current) => Some(releases.describe(current).await?),
                None => None,
            };
            Ok((current, releases.describe(next).await?))
        });
    }
    let changes = read::all(reads).await?;
    asked.expect = plan.newest;
    Ok(Proposal { unchanged: all - asked.tags.len(), asked, changes, objection })
}

fn confirmation(
    visit: &Visit,
    Proposal { asked, changes, unchanged, objection }: &Proposal,
    title: &str,
) -> Markup {
    let Tagged { name, tag } = &asked.tags[0];
    let release = link::release(&name.namespace, tag);
    let right = asked.tags.iter().try_for_each(|it| visit.caller.allow_moving(&it.name, &it.tag));
    let action = Action::default().and_post("v1/moves", asked, None).then(&release);
    html! {
        p .subject {
            "This changes " (counted(changes.len(), "model")) " at once. Devices that follow " (tag) " get these plans at their next fetch."
            @if *unchanged > 0 { " It leaves " (counted(*unchanged, "other model")) " unchanged." }
        }
        @if let Some(problem) = objection { (parts::note(Tone::Bad, html! { (parts::says(&problem.message)) ". Devices with such a target could no longer fetch it." })) }
        @for (current, next) in changes { (change(current.as_ref(), next, asked.from.as_ref())) }
        (forms::alert())
        @match right {
            Err(problem) => { (forms::refusal(&problem)) }
            Ok(()) => { div .filters {
                label .wide { "Message, for the history" input #message maxlength="500"; }
                @if asked.force { (action.button("danger", format_args!("{title}, and drop those plans"))) }
                @else { (action.button("primary", title)) }
                a .button href=(release) { "Leave it as it is" }
            } }
        }
    }
}

fn change(current: Option<&Revision>, next: &Revision, from: Option<&Tag>) -> Markup {
    let old = current.map_or(&[][..], |revision| &revision.plans);
    html! { section .card .group aria-label=(next.name) {
        div .title {
            h2 { a href=(link::history(&next.name, &next.tag)) { (next.name) } }
            span .faint {
                @match current { Some(it) => { "Revision " (it.revision) " gives way to" } None => { "It gets" } }
                " the plans of " (from.unwrap_or(&next.tag)) "@" (next.revision)
                @if let Some(commit) = &next.provenance.built_from { ", built from " (origin::commit(commit)) }
            }
        }
        (difference::of_plans(&difference::changes(old, &next.plans)))
    } }
}
