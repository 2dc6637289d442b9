//! Which release a fetch asks for.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use trtfarm_base::text::{first_few, join};
use trtfarm_client::Client;
use trtfarm_core::name::{Name, Reference, Tag};
use trtfarm_core::scope::NamePattern;
use trtfarm_core::wanted::{Models, TagSpec};
use trtfarm_core::{Code, Digest, Problem, Result};

use super::Fetch;
use crate::Context;
use crate::deliver::bundle::{Bundle, Held};
use crate::project::lock::Lock;

/// What the user has named.
#[derive(Clone)]
pub enum Asked {
    Tag(TagSpec),
    Plan(Digest),
}

impl FromStr for Asked {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().split_once(':') {
            Some((kind, digest)) if kind.eq_ignore_ascii_case("sha256") => {
                digest.parse().map(Self::Plan)
            }
            _ => text.parse().map(Self::Tag),
        }
    }
}

pub enum Wanted {
    Named(Reference),
    /// One revision of a tag, wherever the tag has moved since.
    Revision(Name, Tag, u64),
    /// One tag of every model that matches, as one release.
    Whole(Vec<NamePattern>, Tag),
    /// Each model's plans, by digest and target.
    Locked(BTreeMap<Name, Vec<(Digest, String)>>),
}

impl Wanted {
    pub async fn of_farm(context: &Context<'_>, args: &Fetch, client: &Client) -> Result<Self> {
        let TagSpec { models, tag, revision } = match args.plan.clone() {
            _ if args.locked => return Self::locked(context, args.plan.as_ref(), &Tag::default()),
            Some(Asked::Tag(spec)) => spec,
            Some(Asked::Plan(digest)) => return Ok(Self::Named(Reference::Plan(digest))),
            None => return Err(Problem::input("no plan was named").hint("Give NAME:TAG.")),
        };
        Ok(match models {
            Models::Matching(pattern) => Self::Whole(vec![context.full_pattern(pattern)], tag),
            Models::One(name) => Self::one(context.full_name(client, &name).await?, tag, revision),
        })
    }

    pub fn of_bundle(context: &Context<'_>, args: &Fetch, bundle: &Bundle) -> Result<Self> {
        let (held, own_tag) = bundle.contents();
        let names = Vec::from_iter(held.releases().into_iter().map(|(name, _)| name));
        if let Some(Asked::Tag(TagSpec { models, tag, .. })) = &args.plan {
            let (is_held, given) = match models {
                Models::One(name) => (names.contains(&name), name.to_string()),
                Models::Matching(pattern) => {
                    (names.iter().any(|it| pattern.matches(it)), pattern.to_string())
                }
            };
            if !is_held || (tag != own_tag && *tag != Tag::default()) {
                let own = Vec::from_iter(names.iter().map(|name| format!("{name}:{own_tag}")));
                let message =
                    format!("the bundle holds {}, and not {given}:{tag}", first_few(&own, 5));
                return Err(Problem::new(Code::NotFound, message).hint("Leave out the name."));
            }
        }
        let one = |name: &Name| TagSpec {
            models: Models::One(name.clone()),
            tag: own_tag.clone(),
            revision: None,
        };
        let asked = match (&args.plan, held) {
            (None, Held::One { name, .. }) => Some(Asked::Tag(one(name))),
            (asked, _) => asked.clone(),
        };
        if args.locked {
            return Self::locked(context, asked.as_ref(), own_tag);
        }
        let tag = own_tag.clone();
        Ok(match asked {
            Some(Asked::Plan(digest)) => Self::Named(Reference::Plan(digest)),
            Some(Asked::Tag(TagSpec { models: Models::One(name), revision, .. })) => {
                Self::one(name, tag, revision)
            }
            Some(Asked::Tag(TagSpec { models: Models::Matching(pattern), .. })) => {
                Self::Whole(vec![pattern], tag)
            }
            None => {
                let namespaces = BTreeSet::from_iter(names.iter().map(|name| &name.namespace));
                let patterns =
                    namespaces.into_iter().map(|namespace| format!("{namespace}/*").parse());
                Self::Whole(patterns.collect::<Result<_>>()?, tag)
            }
        })
    }

    fn one(name: Name, tag: Tag, revision: Option<u64>) -> Self {
        match revision {
            Some(number) => Self::Revision(name, tag, number),
            None => Self::Named(Reference::Tagged(name, tag)),
        }
    }

    /// A model's name may come with no other tag than `harmless`.
    fn locked(context: &Context<'_>, asked: Option<&Asked>, harmless: &Tag) -> Result<Self> {
        let only = match asked {
            None => None,
            Some(Asked::Tag(TagSpec { models: Models::One(name), tag, revision: None }))
                if tag == harmless || *tag == Tag::default() =>
            {
                Some(name)
            }
            Some(_) => {
                return Err(Problem::input(
                    "--locked takes its plans from the lock file, and not from a tag or a digest",
                )
                .hint("Give only the model's name, or none for all."));
            }
        };
        let mut models = BTreeMap::<_, Vec<_>>::new();
        for pin in Lock::find(context.project_file.as_deref())?.pins_of(only)? {
            models.entry(pin.name.clone()).or_default().push((pin.sha256, pin.target.to_string()));
        }
        Ok(Self::Locked(models))
    }

    pub fn is_whole(&self) -> bool {
        matches!(self, Self::Whole(..))
    }

    pub fn identity(&self) -> String {
        match self {
            Self::Named(reference) => reference.to_string(),
            Self::Revision(name, tag, number) => format!("{name}:{tag}@{number}"),
            Self::Whole(patterns, tag) => format!("{}:{tag}", join(patterns, ",")),
            Self::Locked(models) => format!("{models:?}"),
        }
    }

    /// The models that it is for, whatever their tag.
    pub fn models(&self) -> String {
        match self {
            Self::Named(Reference::Tagged(name, _)) | Self::Revision(name, ..) => name.to_string(),
            Self::Named(Reference::Plan(_)) => String::new(),
            Self::Whole(patterns, _) => join(patterns, " "),
            Self::Locked(models) => join(models.keys(), " "),
        }
    }
}
