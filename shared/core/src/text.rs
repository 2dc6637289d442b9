//! Values that travel as text, and text that is safe to show.

use std::borrow::Cow;
use std::fmt::Display;

/// Gives a `Display + FromStr` type its JSON form, so that deserialising runs the same check as
/// parsing.
macro_rules! serde_as_text {
    ($type:ty, $description:literal) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl utoipa::ToSchema for $type {}

        impl utoipa::PartialSchema for $type {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                utoipa::openapi::ObjectBuilder::new()
                    .schema_type(utoipa::openapi::Type::String)
                    .description(Some($description))
                    .into()
            }
        }
    };
}

/// Declares a string that has passed `$check`, a `fn(&str) -> Result<String>`.
macro_rules! checked_string {
    ($type:ident, $description:literal, $check:expr) => {
        #[doc = $description]
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(String);

        impl $type {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::Problem;

            fn from_str(text: &str) -> $crate::Result<Self> {
                $check(text).map(Self)
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }

        serde_as_text!($type, $description);
    };
}

/// Declares an enum whose variants are fixed words: in JSON, on screen and, in any letter case, on
/// the command line.
macro_rules! words {
    ($(#[$meta:meta])* $type:ident, $noun:literal { $($(#[$doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        pub enum $type {
            $($(#[$doc])* #[serde(rename = $word)] $variant,)+
        }

        impl $type {
            pub const ALL: &'static [Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::Problem;

            fn from_str(text: &str) -> $crate::Result<Self> {
                let mut all = Self::ALL.iter().copied();
                all.find(|word| word.as_str().eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
                    $crate::Problem::input(format!("`{text}` is not a known {}", $noun))
                        .hint(format!("Use one of: {}.", [$($word),+].join(", ")))
                })
            }
        }
    };
}

fn is_unsafe(c: char) -> bool {
    c.is_control() && c != '\n' && c != '\t'
}

/// Whether a CI runner would take `text` for the start of a command: `##[error]`, `##vso[…]`.
fn is_runner_command(text: &str) -> bool {
    text.strip_prefix("##").is_some_and(|rest| {
        rest.trim_start_matches(|c: char| c.is_ascii_lowercase()).starts_with('[')
    })
}

/// Escapes control characters other than newline and tab, and the marks by which CI runners know
/// their commands, so that text from a model, a log or a peer can drive neither a terminal nor a runner.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) && !text.contains("##") && !text.contains("::") {
        return Cow::Borrowed(text);
    }
    let (mut safe, mut starts_line) = (String::with_capacity(text.len() + 8), true);
    for (at, c) in text.char_indices() {
        match c {
            _ if is_unsafe(c) => safe.extend(c.escape_default()),
            '#' if is_runner_command(&text[at..]) => safe.push_str("# "),
            ':' if starts_line && text[at..].starts_with("::") => safe.push_str(": "),
            _ => safe.push(c),
        }
        starts_line = c == '\n' || (starts_line && c.is_whitespace());
    }
    Cow::Owned(safe)
}

/// The same for a JSON document, whose meaning stays.
pub fn inert_json(document: &str) -> String {
    let mut safe = String::with_capacity(document.len());
    for (at, c) in document.char_indices() {
        match is_unsafe(c) || is_runner_command(&document[at..]) {
            true => safe.push_str(&format!("\\u{:04x}", u32::from(c))),
            false => safe.push(c),
        }
    }
    safe
}

/// Quotes `word` for a POSIX shell where it needs that, for commands that hints invite pasting.
pub fn shell_word(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=@+,".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// The candidate that `typed` is most likely a misspelling of.
pub fn closest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    candidates
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&typed, &name.to_lowercase()), name))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// Joins items with `separator`.
pub fn join<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// A heading and its items, one to an indented line.
pub fn listing<T: Display>(heading: &str, items: impl IntoIterator<Item = T>) -> String {
    format!("{heading}\n  {}", join(items, "\n  "))
}

/// Text as an editor or a shell redirection saved it: UTF-8 or UTF-16, with or without a
/// byte-order mark.
pub fn decode(bytes: &[u8]) -> String {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.chunks_exact(2).map(|pair| unit([pair[0], pair[1]])).collect();
        String::from_utf16_lossy(&units)
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_are_shown_not_run() {
        assert_eq!(printable("a\x1b[2Jb\r\tc\n"), "a\\u{1b}[2Jb\\r\tc\n");
    }

    #[test]
    fn shell_words_stay_text() {
        assert_eq!(shell_word("onnx::Conv_1=1x3"), "onnx::Conv_1=1x3");
        assert_eq!(shell_word("$(it's)"), r"'$(it'\''s)'");
    }

    #[test]
    fn saved_text_reads_the_same_in_every_encoding() {
        for bytes in [&b"ab"[..], b"\xef\xbb\xbfab", b"\xff\xfea\0b\0", b"\xfe\xff\0a\0b"] {
            assert_eq!(decode(bytes), "ab");
        }
    }

    #[test]
    fn text_cannot_give_a_ci_runner_a_command() {
        let text =
            "::add-mask::x\n  ::stop-commands::y\nstd::vector ###[error] ##vso[task.x] ## [a]";
        let safe =
            ": :add-mask::x\n  : :stop-commands::y\nstd::vector ## #[error] # #vso[task.x] ## [a]";
        assert_eq!(printable(text), safe);
        let document = inert_json(&serde_json::json!("##[error]\u{9b}").to_string());
        assert_eq!(document, r#""\u0023#[error]\u009b""#);
    }
}
