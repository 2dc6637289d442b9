//! How people name a release: `kws:prod`, `kws:prod@7` or `speech/*:prod`.

use std::str::FromStr;

use crate::name::{Name, Tag, Tagged};
use crate::scope::NamePattern;
use crate::{Problem, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Models {
    One(Name),
    Matching(NamePattern),
}

/// `NAME[:TAG][@REVISION]` or `PATTERN[:TAG]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TagSpec {
    pub models: Models,
    pub tag: Tag,
    /// Only one model's tag has one.
    pub revision: Option<u64>,
}

/// Takes `@REVISION` off the end of `text`.
pub fn split_revision(text: &str) -> Result<(&str, Option<u64>)> {
    let Some((rest, number)) = text.split_once('@') else { return Ok((text, None)) };
    let number = number.trim().parse().map_err(|_| {
        Problem::input(format!("`{number}` is not a revision's number"))
            .hint("`trtfarm tag history` lists them.")
    })?;
    Ok((rest, Some(number)))
}

impl FromStr for TagSpec {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        let (rest, revision) = split_revision(text.trim())?;
        let (names, tag) = rest.split_once(':').unwrap_or((rest, "latest"));
        if !names.contains('*') {
            let Tagged { name, tag } = rest.parse()?;
            return Ok(Self { models: Models::One(name), tag, revision });
        }
        if revision.is_some() {
            return Err(Problem::input(format!(
                "`{text}` is several models, and a revision is one model's"
            ))
            .hint("Leave out the @ and its number."));
        }
        Ok(Self { models: Models::Matching(names.parse()?), tag: tag.parse()?, revision })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_revision_goes_with_one_model_only() {
        let one: TagSpec = " kws:prod@7 ".parse().unwrap();
        assert_eq!((one.models, one.revision), (Models::One("kws".parse().unwrap()), Some(7)));
        let several: TagSpec = "Speech/*".parse().unwrap();
        assert_eq!(several.models, Models::Matching("speech/*".parse().unwrap()));
        assert_eq!(several.tag, Tag::default());
        for text in ["speech/*:prod@7", "kws:pr-*", "kws:prod@new", "../*:prod"] {
            assert!(text.parse::<TagSpec>().is_err(), "{text}");
        }
    }
}
