//! What a token is limited to, beyond its role.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::name::{Name, Namespace, Tag};
use crate::selector::Selector;
use crate::target::Target;
use crate::token::TokenRole;
use crate::{Code, Problem, Result};

const MAX_PATTERNS: usize = 100;

checked_string!(NamePattern, "A model's name, in which `*` stands for any text", |text: &str| {
    let text = text.trim();
    text.replace('*', "x").parse::<Name>().map_err(|_| not_a_pattern(text, "team/*"))?;
    Ok(match text.split_once('/') {
        Some((namespace, model)) => format!("{}/{model}", namespace.to_ascii_lowercase()),
        None => text.to_owned(),
    })
});
checked_string!(TagPattern, "A tag, in which `*` stands for any text", |text: &str| {
    let text = text.trim();
    text.replace('*', "x").parse::<Tag>().map_err(|_| not_a_pattern(text, "pr-*"))?;
    Ok(text.to_owned())
});

fn not_a_pattern(text: &str, example: &str) -> Problem {
    Problem::input(format!("`{text}` is not a pattern"))
        .hint(format!("Only * is special, as in '{example}'."))
}

fn matches(pattern: &str, text: &str) -> bool {
    let mut parts = pattern.split('*');
    let first = parts.next().unwrap_or_default();
    let last = parts.next_back();
    let Some(last) = last else { return pattern == text };
    let middle = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    middle
        .and_then(|middle| parts.try_fold(middle, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
}

impl NamePattern {
    /// Like a name, one with no namespace is of the default one. A lone `*` is every name there is.
    fn parts(&self) -> (&str, &str) {
        self.0.split_once('/').unwrap_or((if self.0 == "*" { "*" } else { "default" }, &self.0))
    }

    pub fn matches(&self, name: &Name) -> bool {
        self.reaches(&name.namespace) && matches(self.parts().1, name.model.as_str())
    }

    /// Whether it can match a name in `namespace`.
    pub fn reaches(&self, namespace: &Namespace) -> bool {
        matches(self.parts().0, namespace.as_str())
    }

    /// Its namespace, unless that has a `*`.
    pub fn namespace(&self) -> Option<Namespace> {
        self.parts().0.parse().ok()
    }

    /// The one name that it matches, if it has no `*`.
    pub fn name(&self) -> Option<Name> {
        self.0.parse().ok()
    }

    /// For a search, in which a model's name alone finds it in every namespace.
    #[must_use]
    pub fn or_in_any_namespace(self) -> Self {
        if self.0.contains('/') { self } else { Self(format!("*/{}", self.0)) }
    }

    /// The same within `namespace`, unless it has one of its own.
    #[must_use]
    pub fn or_in(self, namespace: &Namespace) -> Self {
        if self.0.contains('/') { self } else { Self(format!("{namespace}/{}", self.0)) }
    }
}

impl From<&Name> for NamePattern {
    fn from(name: &Name) -> Self {
        Self(name.to_string())
    }
}

impl TagPattern {
    pub fn matches(&self, tag: &Tag) -> bool {
        matches(&self.0, tag.as_str())
    }
}

impl From<&Tag> for TagPattern {
    fn from(tag: &Tag) -> Self {
        Self(tag.to_string())
    }
}

/// Whether an agent whose token is limited to `names` takes a namespace's jobs.
pub fn serves(names: &[NamePattern], namespace: &Namespace) -> bool {
    names.is_empty() || names.iter().any(|pattern| pattern.reaches(namespace))
}

/// The error for a target that the farm has, and that [`serves`] only other namespaces.
pub fn only_for_others(namespace: &Namespace) -> Problem {
    let message = format!("no agent with that target takes jobs in namespace `{namespace}`");
    Problem::new(Code::NoSuchTarget, message).hint(
        "Their tokens are for other names. Start an agent with a token whose --names has yours.",
    )
}

/// An empty list limits nothing. An unknown field could be a restriction, so it is refused.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Scope {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<NamePattern>,
    /// The tags that a `submit` token may move, or a `fetch` token may read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<TagPattern>,
    /// What an agent may build for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<Selector>,
}

impl Scope {
    pub fn is_open(&self) -> bool {
        *self == Self::default()
    }

    fn any_name(&self, namespace: &Namespace, model: impl Fn(&str) -> bool) -> bool {
        let mut parts = self.names.iter().map(NamePattern::parts);
        self.names.is_empty()
            || parts.any(|(own, rest)| matches(own, namespace.as_str()) && model(rest))
    }

    pub fn has_name(&self, name: &Name) -> bool {
        self.any_name(&name.namespace, |pattern| matches(pattern, name.model.as_str()))
    }

    pub fn has_part_of(&self, namespace: &Namespace) -> bool {
        self.any_name(namespace, |_| true)
    }

    pub fn has_all_of(&self, namespace: &Namespace) -> bool {
        self.any_name(namespace, |pattern| pattern == "*")
    }

    /// False only if an agent that is limited to `names` can take no job under any name of this scope.
    pub fn may_be_served_by(&self, names: &[NamePattern]) -> bool {
        let may_be = |own: &NamePattern| own.namespace().is_none_or(|it| serves(names, &it));
        self.names.is_empty() || self.names.iter().any(may_be)
    }

    pub fn has_tag(&self, tag: &Tag) -> bool {
        self.tags.is_empty() || self.tags.iter().any(|pattern| pattern.matches(tag))
    }

    pub fn has_target(&self, target: &Target) -> bool {
        self.targets.is_empty() || self.targets.iter().any(|selector| selector.matches(target))
    }

    /// Refuses a limit that would not hold for `role`.
    pub fn check(&self, role: TokenRole) -> Result<()> {
        let is_agent = role == TokenRole::Agent;
        let (message, hint) = match () {
            () if self.names.len() + self.tags.len() + self.targets.len() > MAX_PATTERNS => {
                ("a token may have at most 100 patterns", "Use * to stand for several.")
            }
            () if role == TokenRole::Admin && !self.is_open() => (
                "an admin can make itself any token, so it cannot be limited",
                "Use --role submit.",
            ),
            () if is_agent && !self.tags.is_empty() => {
                ("an agent has no use for tags", "Leave out --tags.")
            }
            () if is_agent && self.names.iter().any(|it| it.parts().1 != "*") => (
                "a namespace's models share builds, so an agent takes all of them or none",
                "Write --names 'team/*'.",
            ),
            () if !is_agent && !self.targets.is_empty() => {
                ("only an agent is limited to targets", "Leave out --targets.")
            }
            () if self.targets.iter().any(Selector::is_local) => (
                "`local` names no target of the farm",
                "Give the selector that `trtfarm probe` shows there.",
            ),
            () => return Ok(()),
        };
        Err(Problem::input(message).hint(hint))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_names_within_its_namespace() {
        for (pattern, yes, no) in [
            ("Team/*", "team/m", "team2/m"),
            ("det*", "detector", "team/detector"),
            ("*/m", "a/m", "a/m2"),
            ("a*b*a", "abba", "aba2"),
            ("a*a", "aa", "a"),
            ("m", "default/m", "mm"),
        ] {
            let scope = Scope { names: vec![pattern.parse().unwrap()], ..Scope::default() };
            assert!(
                scope.has_name(&yes.parse().unwrap()) && !scope.has_name(&no.parse().unwrap()),
                "{pattern}"
            );
        }
        let every = Scope { names: vec!["*".parse().unwrap()], ..Scope::default() };
        assert!(every.has_all_of(&"team".parse().unwrap()));
        assert!("pr-[0-9]".parse::<TagPattern>().is_err() && "".parse::<NamePattern>().is_err());
    }
}
