//! Promoting, rolling back, deleting and restoring.

use trtfarm_base::text::join;
use trtfarm_client::Client;
use trtfarm_core::api::{DEVICES_WARNED_OF, Revision, TagAction, TagMove, TagMoves};
use trtfarm_core::name::Tagged;
use trtfarm_core::provenance::Note;
use trtfarm_core::scope::NamePattern;
use trtfarm_core::{Code, Problem, Result};

use super::show;
use crate::args::release::{ModelCommand, Which};
use crate::commands::devices::name_some;
use crate::context::Context;
use crate::subject::{AtRevision, Subject, only_tag, warn_if_apart};

async fn subject(context: &Context<'_>, which: &Which) -> Result<(Client, Subject)> {
    let client = context.connect().await?;
    let subject = Subject::read(context, &client, &which.tagged, which.all).await?;
    Ok((client, subject.without_revision()?))
}

fn moves(action: TagAction, tags: Vec<Tagged>, note: Note) -> TagMoves {
    TagMoves { action, tags, from: None, force: false, note, expect: Default::default() }
}

pub async fn set(
    context: &Context<'_>,
    which: &Which,
    from: &str,
    force: bool,
    note: Note,
) -> Result<()> {
    let (client, subject) = subject(context, which).await?;
    match subject {
        Subject::Several(several) => {
            let from = only_tag(from)?;
            let tags = several.tags(several.having(&client, &from).await?);
            let asked = TagMoves { from: Some(from), force, ..moves(TagAction::Set, tags, note) };
            move_several(context, &client, &asked).await
        }
        Subject::One(one) => {
            let AtRevision { tagged: source, revision } =
                one.sibling(context, &client, from).await?;
            if source.name != one.tagged.name {
                return Err(Problem::input(format!("{source} is another model's tag"))
                    .hint(format!("Give one of the tags of {}.", one.tagged.name)));
            }
            let asked = TagMove { from: Some(source.tag), revision, force, after: None, note };
            move_one(context, &client, &one.tagged, asked).await
        }
    }
}

pub async fn roll_back(
    context: &Context<'_>,
    which: &Which,
    to: Option<u64>,
    force: bool,
    note: Note,
) -> Result<()> {
    let (client, subject) = subject(context, which).await?;
    match subject {
        Subject::Several(_) if to.is_some() => {
            Err(Problem::input("--to is one model's revision, and this rolls back several")
                .hint("Leave it out. Each rollback goes back one more release."))
        }
        Subject::Several(several) => {
            let tags = several.tags(several.having(&client, &several.tag).await?);
            let asked = TagMoves { force, ..moves(TagAction::Rollback, tags, note) };
            move_several(context, &client, &asked).await
        }
        Subject::One(one) => {
            let asked = TagMove { revision: to, force, note, ..TagMove::default() };
            move_one(context, &client, &one.tagged, asked).await
        }
    }
}

pub async fn delete_or_restore(
    context: &Context<'_>,
    which: &Which,
    action: TagAction,
    note: Note,
) -> Result<()> {
    let (client, subject) = subject(context, which).await?;
    let tags = match subject {
        Subject::Several(several) => {
            several.tags(several.listed(&client, action == TagAction::Restore).await?)
        }
        Subject::One(_) if !which.tagged.contains(':') => {
            let name = which.tagged.trim();
            return Err(Problem::input(format!("`{name}` has no tag")).hint(format!(
                "Write NAME:TAG. `trtfarm model {action} {name}` takes all of its tags."
            )));
        }
        Subject::One(one) => vec![one.tagged],
    };
    move_several(context, &client, &moves(action, tags, note)).await
}

pub async fn model(context: &Context<'_>, command: ModelCommand) -> Result<()> {
    let (action, name, why) = match command {
        ModelCommand::Delete { name, why } => (TagAction::Delete, name, why),
        ModelCommand::Restore { name, why } => (TagAction::Restore, name, why),
    };
    let note = why.note()?;
    let client = context.connect().await?;
    let name = context.full_name(&client, &name).await?;
    let restores = action == TagAction::Restore;
    let mut tags = client.tags(Some(&NamePattern::from(&name)), None, restores).await?;
    if restores {
        // Those that had been deleted before the model was stay deleted.
        let last = tags.iter().filter_map(|it| it.provenance.action.clone()).max();
        tags.retain(|it| it.provenance.action == last);
    }
    if tags.is_empty() {
        let lacks = if restores { "no deleted tag" } else { "no tag" };
        return Err(Problem::new(Code::NotFound, format!("{name} has {lacks}"))
            .hint("`trtfarm tag list` shows the models, and with --deleted the deleted ones."));
    }
    let tags = tags.into_iter().map(|it| Tagged { name: it.name, tag: it.tag }).collect();
    move_several(context, &client, &moves(action, tags, note)).await
}

async fn move_one(
    context: &Context<'_>,
    client: &Client,
    tagged: &Tagged,
    asked: TagMove,
) -> Result<()> {
    let Tagged { name, tag } = tagged;
    let before = match client.history(name, tag, None, 1).await {
        Err(problem) if problem.code == Code::NotFound => 0,
        history => history?.revisions.first().map_or(0, |it| it.revision),
    };
    let now = client.move_tag(name, tag, &TagMove { after: Some(before), ..asked }).await?;
    if now.revision == before {
        context.ui.say(&format!("{tagged} has those plans already"));
    } else {
        warn_if_apart(context, &[name]);
    }
    warn_of_stranded(context, &now);
    context.ui.result(&now, || show::revisions(std::slice::from_ref(&now)));
    Ok(())
}

async fn move_several(context: &Context<'_>, client: &Client, asked: &TagMoves) -> Result<()> {
    let moved = client.move_tags(asked).await?;
    if !moved.changed {
        context.ui.say("They have those plans already.");
    }
    moved.revisions.iter().for_each(|revision| warn_of_stranded(context, revision));
    context.ui.result(&moved, || show::moved(&moved.revisions));
    if asked.action == TagAction::Delete {
        context.ui.say(
            "The next gc frees the plans. Until then, `restore` in place of `delete` undoes this.",
        );
    }
    Ok(())
}

fn warn_of_stranded(context: &Context<'_>, revision: &Revision) {
    let Revision { name, tag, deleted, stranded, has_more_devices, .. } = revision;
    if stranded.is_empty() {
        if *has_more_devices {
            context.ui.warn(&format!(
                "{name}:{tag} has lost a target, which none of its first {DEVICES_WARNED_OF} devices has"
            ));
            context.ui.hint(&format!("`trtfarm devices {name}:{tag}` lists the others too."));
        }
        return;
    }
    let devices = Vec::from_iter(stranded.iter().map(|it| &it.device));
    let devices = name_some(&devices, *has_more_devices);
    let targets = std::collections::BTreeSet::from_iter(stranded.iter().flat_map(|it| &it.targets));
    let state = if *deleted {
        "is deleted".to_owned()
    } else {
        format!("has no plan for {} now", join(targets, ", "))
    };
    context.ui.warn(&format!("{name}:{tag} {state}, and these devices follow it: {devices}"));
    context.ui.hint("They keep the files that they have, and their fetches fail.");
}
