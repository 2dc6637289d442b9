//! The tag that a command is about: one model's, or the same tag of several.

use trtfarm_base::text::first_few;
use trtfarm_client::Client;
use trtfarm_core::api::SnapshotQuery;
use trtfarm_core::name::{Name, Tag, Tagged};
use trtfarm_core::scope::{NamePattern, TagPattern};
use trtfarm_core::wanted::{Models, TagSpec, split_revision};
use trtfarm_core::{Code, Problem, Result};
use trtfarm_workflow::project::FILE_NAME;

use crate::context::Context;

pub enum Subject {
    One(AtRevision),
    Several(Several),
}

/// One model's tag, at its newest revision unless another is named.
#[derive(Clone)]
pub struct AtRevision {
    pub tagged: Tagged,
    pub revision: Option<u64>,
}

pub struct Several {
    /// The project's models by name, or one pattern.
    pub names: Vec<NamePattern>,
    pub tag: Tag,
}

impl Subject {
    /// With `all`, `text` is only a tag.
    pub async fn read(
        context: &Context<'_>,
        client: &Client,
        text: &str,
        all: bool,
    ) -> Result<Self> {
        if all {
            let tag = only_tag(text)?;
            let project = context.project()?.ok_or_else(|| {
                Problem::input(format!(
                    "--all takes a project's models, and there is no {FILE_NAME} here"
                ))
                .hint(format!(
                    "Name it with --project, or write 'NAMESPACE/*:{tag}' in place of --all."
                ))
            })?;
            let names = project.names()?.iter().map(NamePattern::from).collect();
            return Ok(Self::Several(Several { names, tag }));
        }
        let TagSpec { models, tag, revision } = text.parse()?;
        Ok(match models {
            Models::Matching(pattern) => {
                Self::Several(Several { names: vec![context.full_pattern(pattern)], tag })
            }
            Models::One(name) => {
                let tagged = Tagged { name: context.full_name(client, &name).await?, tag };
                Self::One(AtRevision { tagged, revision })
            }
        })
    }

    /// Refuses a revision's number, for a command that acts on the tag itself.
    pub fn without_revision(self) -> Result<Self> {
        if let Self::One(AtRevision { tagged, revision: Some(number) }) = &self {
            return Err(Problem::input(format!(
                "this takes the tag {tagged}, and not its revision {number}"
            ))
            .hint(format!("Leave out @{number}.")));
        }
        Ok(self)
    }
}

/// A tag that is to apply to several models, whose revisions are numbered each by itself.
pub fn only_tag(text: &str) -> Result<Tag> {
    if text.contains([':', '@']) {
        return Err(Problem::input(format!("for several models this is only a tag, and `{text}` is more"))
            .hint("Write it like `trtfarm tag set --all prod staging`. A revision's number is one model's."));
    }
    text.trim().parse()
}

impl AtRevision {
    pub async fn read(context: &Context<'_>, client: &Client, text: &str) -> Result<Self> {
        match Subject::read(context, client, text, false).await? {
            Subject::One(one) => Ok(one),
            Subject::Several(_) => {
                Err(Problem::input(format!("`{text}` is a pattern, and this takes one model"))
                    .hint("`trtfarm tag list` shows the models that it matches."))
            }
        }
    }

    /// `text` is `TAG[@REVISION]` of this model, or the same after a name.
    pub async fn sibling(
        &self,
        context: &Context<'_>,
        client: &Client,
        text: &str,
    ) -> Result<Self> {
        if text.contains(':') {
            return Self::read(context, client, text).await;
        }
        let (tag, revision) = split_revision(text)?;
        Ok(Self {
            tagged: Tagged { name: self.tagged.name.clone(), tag: tag.trim().parse()? },
            revision,
        })
    }
}

impl Several {
    /// Every model of the project, or each one that matches and has `tag`.
    pub async fn having(&self, client: &Client, tag: &Tag) -> Result<Vec<Name>> {
        if let Some(named) = self.names.iter().map(NamePattern::name).collect() {
            return Ok(named);
        }
        let query = SnapshotQuery { names: self.names.clone(), tag: tag.clone() };
        Ok(client.snapshot(&query).await?.models.into_keys().collect())
    }

    /// Those whose tag exists, or else has been `deleted`. There must be some.
    pub async fn listed(&self, client: &Client, deleted: bool) -> Result<Vec<Name>> {
        let tag = TagPattern::from(&self.tag);
        let mut found = Vec::new();
        for pattern in &self.names {
            let tags = client.tags(Some(pattern), Some(&tag), deleted).await?;
            found.extend(tags.into_iter().map(|status| status.name));
        }
        if found.is_empty() {
            let (state, flag) =
                if deleted { ("a deleted tag", " --deleted") } else { ("the tag", "") };
            let message = format!("no model of {} has {state} {tag}", first_few(&self.names, 5));
            return Err(Problem::new(Code::NotFound, message)
                .hint(format!("See `trtfarm tag list{flag}`.")));
        }
        Ok(found)
    }

    pub fn tags(&self, names: Vec<Name>) -> Vec<Tagged> {
        names.into_iter().map(|name| Tagged { name, tag: self.tag.clone() }).collect()
    }
}

/// Warns if `moving` is only a part of a project whose tags are to move together.
pub fn warn_if_apart(context: &Context<'_>, moving: &[&Name]) {
    let project = context.project().ok().flatten().filter(|project| project.moves_together());
    let names = project.and_then(|project| project.names().ok()).unwrap_or_default();
    let (own, others): (Vec<&Name>, Vec<&Name>) =
        names.iter().partition(|name| moving.contains(name));
    if !own.is_empty() && !others.is_empty() {
        context.ui.warn(&format!(
            "{FILE_NAME} has together = true, and this moves {} without {}",
            first_few(&own, 5),
            first_few(&others, 5)
        ));
    }
}
