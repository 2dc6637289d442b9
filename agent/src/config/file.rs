//! A TOML file that a person wrote, and errors that point into it.

use std::fmt::Display;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use toml::Value;
use trtfarm_core::text::{closest, decode, join};
use trtfarm_core::{Code, Context, Problem, Result};

const MAX_BYTES: u64 = 16 << 20;
const QUOTE_PATHS: &str = "Put a path that has backslashes in 'single quotes'.";

pub struct TomlFile {
    pub path: PathBuf,
    /// Absolute. Relative paths in the file start here.
    pub folder: PathBuf,
    /// With `\n` for every line ending.
    pub text: String,
}

impl TomlFile {
    pub fn read(path: &Path) -> Result<Self> {
        let shown = path.display().to_string();
        // Between double quotes, the `\t` of `C:\tools` is a tab.
        let hint = match shown.contains(char::is_control) {
            true => QUOTE_PATHS,
            false => "Check the path, which must name a TOML file.",
        };
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .or_problem(Code::BadInput, format_args!("could not read {shown}"))
            .map_err(|problem| problem.hint(hint))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(Problem::new(
                Code::TooLarge,
                format!("{shown} is past the limit of 16 MiB"),
            )
            .hint(hint));
        }
        Self::new(path, &bytes)
    }

    pub fn new(path: &Path, bytes: &[u8]) -> Result<Self> {
        let mut folder = std::path::absolute(path).context("could not find the current folder")?;
        folder.pop();
        let text = decode(bytes).replace("\r\n", "\n").replace('\r', "\n");
        Ok(Self { path: path.to_owned(), folder, text })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| self.explain(&error))
    }

    pub fn refuse(&self, why: impl Display) -> Problem {
        Problem::input(format!("{}: {why}", self.path.display()))
    }

    /// A path from this file's folder. A bare name that is not there is left to `PATH`.
    pub fn locate(&self, written: &str) -> String {
        let path = self.folder.join(written);
        match written.contains(std::path::is_separator) || path.exists() {
            true => path.to_string_lossy().into_owned(),
            false => written.to_owned(),
        }
    }

    fn explain(&self, error: &toml::de::Error) -> Problem {
        let start = error.span().map_or(0, |span| span.start);
        let number = self.text.bytes().take(start).filter(|byte| *byte == b'\n').count();
        let line = self.text.lines().nth(number).unwrap_or_default().trim();
        let message = error.message().trim_end();
        let unknown = [("unknown field `", "key"), ("unknown variant `", "value")]
            .into_iter()
            .find_map(|(opening, noun)| Some((message.strip_prefix(opening)?, noun)));
        let (why, hint) = match unknown {
            Some((rest, noun)) => {
                let mut quoted = rest.split('`').step_by(2);
                let (typed, valid) = (quoted.next().unwrap_or_default(), Vec::from_iter(quoted));
                let near = closest(typed, valid.iter().copied())
                    .map_or(String::new(), |near| format!("Did you mean `{near}`? "));
                let hint = format!("{near}The {noun}s here are: {}.", join(valid, ", "));
                (format!("unknown {noun} `{typed}`"), hint)
            }
            None if line.contains(['“', '”', '‘', '’', '\u{a0}']) => {
                (message.to_owned(), format!("Use plain quotes and spaces in: {line}"))
            }
            None if line.contains('\\') => (message.to_owned(), QUOTE_PATHS.to_owned()),
            None => (message.to_owned(), format!("That line is: {line}")),
        };
        Problem::input(format!("{}, line {}: {why}", self.path.display(), number + 1)).hint(hint)
    }
}

/// A string as it is, and any other value as it was written.
pub fn text<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Ok(match Value::deserialize(from)? {
        Value::String(text) => text,
        other => other.to_string(),
    })
}
