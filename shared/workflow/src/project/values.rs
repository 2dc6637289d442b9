//! The project file's values. Each is read by the same code as its flag.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::path::Path;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use trtfarm_base::size;
use trtfarm_base::toml_file::text;
use trtfarm_core::{Problem, Result};

use crate::settings::fraction;

/// A value that is parsed from its text, whether or not that is quoted.
#[derive(Clone, PartialEq)]
pub struct Text<T>(pub T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        text(from)?.parse().map(Self).map_err(Error::custom)
    }
}

impl<T: Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let text = self.0.to_string();
        match text.parse::<i64>() {
            Ok(number) if number.to_string() == text => to.serialize_i64(number),
            _ => to.serialize_str(&text),
        }
    }
}

impl<T> JsonSchema for Text<T> {
    fn schema_name() -> Cow<'static, str> {
        "Text".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "number", "boolean", "array"]})
    }
}

/// In bytes.
#[derive(Clone, Copy, PartialEq)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        size::parse(text).map(Self)
    }
}

impl Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&size::exactly(self.0))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Fraction(pub f64);

impl FromStr for Fraction {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        fraction(text).map(Self)
    }
}

impl Display for Fraction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Millis(pub f64);

impl FromStr for Millis {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        crate::settings::latency(text).map(Self)
    }
}

impl Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}ms", self.0)
    }
}

/// A path or a URL that a file in `folder` holds, as the command line would give it.
pub fn path_from(folder: &Path, written: &str) -> String {
    if written.contains("://") {
        return written.to_owned();
    }
    let path = folder.join(written.trim().replace('\\', "/"));
    let here = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(here).unwrap_or(&path).to_string_lossy().into_owned()
}

/// The reverse: a path or a URL from the command line, as a file in `folder` holds it.
pub fn path_to(folder: &Path, given: &str) -> String {
    if given.contains("://") {
        return given.to_owned();
    }
    let path = std::path::absolute(given).unwrap_or_else(|_| given.into());
    path.strip_prefix(folder).unwrap_or(&path).to_string_lossy().replace('\\', "/")
}

/// TOML text in which a Windows path between double quotes means what it says: each backslash that
/// is not clearly an escape is doubled. No value of this file holds a tab or a line break.
pub fn with_plain_backslashes(text: &str) -> String {
    let mut plain = String::new();
    let mut within = None;
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        plain.push(character);
        match (within, character) {
            (_, '\n') => within = None,
            (None, '"' | '\'' | '#') => within = Some(character),
            (Some('"'), '\\') => {
                let rest = characters.as_str();
                let code = rest.strip_prefix('u').and_then(|digits| digits.get(..4));
                if rest.starts_with(['\\', '"']) {
                    plain.extend(characters.next());
                } else if !code.is_some_and(|code| code.bytes().all(|b| b.is_ascii_hexdigit())) {
                    plain.push('\\');
                }
            }
            (Some(quote), _) if quote == character && quote != '#' => within = None,
            _ => {}
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_windows_path_reads_the_same_however_it_is_quoted() {
        for written in [
            r#""models\new\users.onnx""#,
            r#""models\\new\\users.onnx""#,
            r"'models\new\users.onnx'",
        ] {
            let text = with_plain_backslashes(&format!("# it's \"a\" path\npath = {written}"));
            let table: toml::Table = text.parse().unwrap();
            assert_eq!(
                path_from(Path::new("/a"), table["path"].as_str().unwrap()),
                "/a/models/new/users.onnx"
            );
        }
        assert_eq!(with_plain_backslashes(r#"a = "\u00e9\"""#), r#"a = "\u00e9\"""#);
    }
}
