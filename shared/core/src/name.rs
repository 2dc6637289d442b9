//! What users call their models: `team/detector:prod`.

use std::fmt;
use std::str::FromStr;

use crate::{Digest, Problem, Result};

/// Percent-encoded at three to one, a name of this many bytes still fits in a file name.
const MAX_BYTES: usize = 80;

checked_string!(Namespace, "The edge of deduplication, cache hits and access", check_namespace);
checked_string!(ModelName, "A model's name within its namespace", |text| check(text, "model name"));
checked_string!(Tag, "A movable label on a model's set of plans", |text| check(text, "tag"));
checked_string!(DeviceName, "What a device that fetches calls itself", |text| check(
    text,
    "device name"
));

fn check_namespace(text: &str) -> Result<String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    if text.len() <= 40 && text.starts_with(char::is_alphanumeric) && text.chars().all(allowed) {
        return Ok(text.to_ascii_lowercase());
    }
    Err(Problem::input(format!("`{text}` is not a valid namespace"))
        .hint("Use up to 40 ASCII letters, digits, `-` and `_`, starting with a letter or digit."))
}

fn is_name_char(c: char) -> bool {
    c.is_alphanumeric() || "._-+".contains(c)
}

fn check(text: &str, noun: &str) -> Result<String> {
    let starts_well = text.starts_with(|c: char| c.is_alphanumeric() || c == '_');
    if text.len() <= MAX_BYTES && starts_well && text.chars().all(is_name_char) {
        return Ok(text.to_owned());
    }
    Err(Problem::input(format!("`{text}` is not a valid {noun}")).hint(format!(
        "Use up to {MAX_BYTES} bytes of letters, digits, `.`, `_`, `+` and `-`, starting with a \
         letter or digit."
    )))
}

impl Default for Namespace {
    fn default() -> Self {
        Self("default".into())
    }
}

impl Default for Tag {
    fn default() -> Self {
        Self("latest".into())
    }
}

/// A model's full name. The `default` namespace is not shown.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub namespace: Namespace,
    pub model: ModelName,
}

impl Name {
    /// The nearest valid name to a file's stem, whatever that holds.
    pub fn from_stem(stem: &str) -> Self {
        let words = stem.split(|c| !is_name_char(c)).filter(|word| !word.is_empty());
        let mut name =
            trtfarm_base::text::join(words, "-").trim_start_matches(['.', '-', '+']).to_owned();
        if name.is_empty() {
            name.push_str("model");
        } else if name.len() > MAX_BYTES {
            // Long stems tend to differ only at the end, so the cut keeps a trace of it.
            let trace = Digest::of(stem).short();
            name.truncate(name.floor_char_boundary(MAX_BYTES - 1 - trace.len()));
            name = format!("{name}-{trace}");
        }
        Self { namespace: Namespace::default(), model: ModelName(name) }
    }
}

impl FromStr for Name {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        let (namespace, model) = text.trim().split_once('/').unwrap_or(("default", text.trim()));
        Ok(Self { namespace: namespace.parse()?, model: model.parse()? })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace != Namespace::default() {
            write!(f, "{}/", self.namespace)?;
        }
        write!(f, "{}", self.model)
    }
}

serde_as_text!(Name, "`model` or `namespace/model`");

/// One model's tag: `NAME[:TAG]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tagged {
    pub name: Name,
    pub tag: Tag,
}

impl Tagged {
    pub fn reference(&self) -> Reference {
        Reference::Tagged(self.name.clone(), self.tag.clone())
    }
}

impl FromStr for Tagged {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        match text.parse()? {
            Reference::Tagged(name, tag) => Ok(Self { name, tag }),
            Reference::Plan(_) => {
                Err(Problem::input("a digest names one plan, and this needs a release")
                    .hint("Write NAME:TAG. `trtfarm plans` lists them."))
            }
        }
    }
}

impl fmt::Display for Tagged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.tag)
    }
}

serde_as_text!(Tagged, "`name:tag`");

/// The plans of a tag, or one plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reference {
    Tagged(Name, Tag),
    /// The digest of a plan's bytes.
    Plan(Digest),
}

impl FromStr for Reference {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().split_once(':') {
            Some((kind, digest)) if kind.eq_ignore_ascii_case("sha256") => {
                digest.parse().map(Self::Plan)
            }
            Some((name, tag)) => Ok(Self::Tagged(name.parse()?, tag.parse()?)),
            None => Ok(Self::Tagged(text.parse()?, Tag::default())),
        }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tagged(name, tag) => write!(f, "{name}:{tag}"),
            Self::Plan(digest) => write!(f, "sha256:{digest}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_default_their_namespace_and_tag() {
        for (typed, full) in [
            ("detector", "detector:latest"),
            ("default/detector:v1.2", "detector:v1.2"),
            ("Team/Detector", "team/Detector:latest"),
        ] {
            assert_eq!(typed.parse::<Reference>().unwrap().to_string(), full);
        }
    }

    #[test]
    fn names_cannot_act_as_paths() {
        for text in ["..", "../x", "a/../b", "a/b/c", "a\\b", "", "/a", "a/", "-rf", "a\nb"] {
            assert!(text.parse::<Name>().is_err(), "{text}");
        }
    }

    #[test]
    fn any_file_stem_gives_a_valid_name() {
        assert_eq!(Name::from_stem("My Model (v2)").to_string(), "My-Model-v2");
        assert_eq!(Name::from_stem("检测器").to_string(), "检测器");
        let long = |end| Name::from_stem(&format!("{}{end}", "é".repeat(90)));
        assert_ne!(long(1), long(2));
        for name in [long(1), Name::from_stem("..."), Name::from_stem("$(x)")] {
            assert_eq!(name.to_string().parse(), Ok(name));
        }
    }
}
