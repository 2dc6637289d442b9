//! A user's own settings for a consumer.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use trtfarm_core::Problem;

use super::Model;

pub struct Settings {
    pub path: PathBuf,
    /// Its lines end in `\n`.
    pub text: String,
}

/// What is wrong in a file of settings.
#[derive(Debug)]
pub(super) struct Fault {
    line: usize,
    message: String,
    hint: String,
}

impl Fault {
    pub fn at(line: usize, message: impl Display, hint: impl Display) -> Self {
        Self { line, message: message.to_string(), hint: hint.to_string() }
    }

    /// A value with bytes that were not text would reach the consumer changed.
    pub fn unless_decoded(line: usize, value: &str) -> Result<(), Self> {
        if value.contains([char::REPLACEMENT_CHARACTER, '\0']) {
            return Err(Self::at(line, "this is not UTF-8 text", "Save the file as UTF-8."));
        }
        Ok(())
    }
}

impl Settings {
    pub fn new(path: &Path, text: &str) -> Self {
        Self { path: path.to_owned(), text: text.replace("\r\n", "\n").replace('\r', "\n") }
    }
}

impl<'a> Model<'a> {
    pub(super) fn settings_text(self) -> &'a str {
        self.settings.map_or("", |settings| &settings.text)
    }

    /// The error for a fault in its settings.
    pub(super) fn refuse(self, Fault { line, message, hint }: Fault) -> Problem {
        let file = self.settings.map_or(Path::new("--settings"), |settings| &settings.path);
        Problem::input(format!("{}, line {line}, for {}: {message}", file.display(), self.name))
            .hint(hint)
    }
}
