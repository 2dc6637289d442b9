//! Everything that reaches the user. Results go to stdout, and all else to stderr.

mod chart;
mod meter;
mod plot;
mod progress;
pub mod report;
pub mod speed;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};

use console::style;
use indicatif::{MultiProgress, ProgressDrawTarget};
use serde::Serialize;
use trtfarm_base::text::{inert_json, printable};
use trtfarm_core::Problem;
use trtfarm_core::api::ErrorBody;
use trtfarm_workflow::Meter;

pub use self::chart::Canvas;

pub struct Ui {
    pub json: bool,
    /// Where live lines are drawn. Without a terminal there are none.
    live: Option<MultiProgress>,
    /// With `--json`, stdout takes one document and no more.
    answered: Cell<bool>,
    is_diverted: Cell<bool>,
    /// The messages that are being held back, while any are.
    held: RefCell<Option<Vec<(Level, String)>>>,
    /// What the user typed in place of each flag of `build`, under a command with other flags.
    pub typed_flags: OnceCell<BTreeMap<&'static str, String>>,
}

#[derive(Clone, Copy)]
enum Level {
    Note,
    Hint,
    Warning,
    Error,
}

impl Ui {
    pub fn new(json: bool) -> Self {
        let plain = std::env::var("TERM").is_ok_and(|term| term == "dumb")
            || !std::io::stderr().is_terminal();
        let live = (!plain).then(|| MultiProgress::with_draw_target(ProgressDrawTarget::stderr()));
        Self {
            json,
            live,
            answered: Cell::new(false),
            is_diverted: Cell::new(false),
            held: RefCell::new(None),
            typed_flags: OnceCell::new(),
        }
    }

    /// A flag of `build`, as the user typed it.
    pub fn as_typed<'a>(&'a self, flag: &'a str) -> &'a str {
        self.typed_flags.get().and_then(|typed| typed.get(flag)).map_or(flag, String::as_str)
    }

    /// Prints a result: `value` with `--json`, and otherwise `text`.
    pub fn result(&self, value: &impl Serialize, text: impl FnOnce() -> String) {
        if !self.json {
            self.print(&text());
        } else if !self.answered.replace(true) {
            let document = serde_json::to_string_pretty(value).unwrap_or_else(|error| {
                serde_json::json!({"error": Problem::environment(format!("could not write JSON: {error}"))}).to_string()
            });
            let _ = writeln!(std::io::stdout(), "{}", inert_json(&document));
        }
    }

    /// Writes to stdout, and says whether anyone is still reading it.
    pub fn print(&self, text: &str) -> bool {
        let mut stdout = std::io::stdout().lock();
        stdout.write_all(printable(text).as_bytes()).and_then(|()| stdout.flush()).is_ok()
    }

    /// Prints a text of the program's own, which holds nobody else's words.
    pub fn verbatim(&self, text: &str) {
        match self.json {
            true => self.result(&serde_json::json!({"text": text}), String::new),
            false => drop(std::io::stdout().write_all(text.as_bytes())),
        }
    }

    /// From now on, messages are lines of the log.
    pub fn divert_to_log(&self) {
        self.is_diverted.set(true);
    }

    /// From now on, messages are shown only if they are released, or an error follows.
    pub fn hold_messages(&self) {
        self.held.replace(Some(Vec::new()));
    }

    pub fn release_messages(&self) {
        for (level, text) in self.held.take().into_iter().flatten() {
            self.tell(level, &text);
        }
    }

    pub fn say(&self, text: &str) {
        self.tell(Level::Note, text);
    }

    pub fn warn(&self, text: &str) {
        self.tell(Level::Warning, text);
    }

    pub fn error(&self, text: &str) {
        self.release_messages();
        self.tell(Level::Error, text);
    }

    pub fn hint(&self, text: &str) {
        self.tell(Level::Hint, text);
    }

    pub fn problem(&self, problem: &Problem) {
        self.error(&problem.message);
        if let Some(hint) = &problem.hint {
            self.hint(hint);
        }
        self.result(&ErrorBody { error: problem.clone() }, String::new);
    }

    fn tell(&self, level: Level, text: &str) {
        if let Some(held) = self.held.borrow_mut().as_mut() {
            return held.push((level, text.to_owned()));
        }
        if self.is_diverted.get() {
            return match level {
                Level::Error => tracing::error!("{text}"),
                _ => tracing::warn!("{text}"),
            };
        }
        let label = match level {
            Level::Note => style(""),
            Level::Hint => style("hint: ").cyan().bold(),
            Level::Warning => style("warning: ").yellow().bold(),
            Level::Error => style("error: ").red().bold(),
        };
        let label = label.for_stderr();
        let write = || drop(writeln!(std::io::stderr(), "{label}{}", printable(text)));
        match &self.live {
            Some(live) => live.suspend(write),
            None => write(),
        }
    }

    /// Gives a CI runner a command. It reads both streams, and with `--json` stdout is taken.
    pub fn command(&self, line: &str) {
        let _ = if self.json {
            writeln!(std::io::stderr(), "{line}")
        } else {
            writeln!(std::io::stdout(), "{line}")
        };
    }

    /// A line for some long work, which starts with `label`.
    pub fn meter(&self, label: &str) -> Meter {
        meter::meter(self.live.as_ref(), label)
    }
}

/// A name on one line of at most `width` columns. Its end is kept, because names from one model
/// differ there.
pub fn shorten(name: &str, width: usize) -> String {
    const CUT: &str = "...";
    let name = printable(name).replace(['\n', '\t'], " ");
    if console::measure_text_width(&name) <= width {
        return name;
    }
    let fits = |end: &&str| console::measure_text_width(end) + CUT.len() <= width;
    let ends = name.char_indices().rev().map(|(at, _)| &name[at..]);
    format!("{CUT}{}", ends.take_while(fits).last().unwrap_or_default())
}

/// Prose in lines of at most `width` columns, unless one word is longer. A command between
/// backticks is one word, so that it can be pasted.
pub fn wrap(text: &str, width: usize) -> String {
    let mut lines: Vec<String> = Vec::new();
    let text = printable(text).replace(['\n', '\t'], " ");
    let mut is_quoted = false;
    let words = text.split(|c| {
        is_quoted ^= c == '`';
        c == ' ' && !is_quoted
    });
    for word in words.filter(|word| !word.is_empty()) {
        let length = console::measure_text_width(word);
        match lines.last_mut().filter(|line| console::measure_text_width(line) + length < width) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(word.to_owned()),
        }
    }
    lines.into_iter().map(|line| line + "\n").collect()
}

/// Rows in aligned columns under `headings`.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    grid(&Vec::from_iter(std::iter::once(headings.map(String::from)).chain(rows).map(Vec::from)))
}

/// Rows of equal length, in aligned columns.
pub fn grid(rows: &[Vec<String>]) -> String {
    let one_line = |row: &Vec<String>| {
        row.iter().map(|cell| printable(cell).replace(['\n', '\t'], " ")).collect()
    };
    let rows: Vec<Vec<String>> = rows.iter().map(one_line).collect();
    let widest = |column: usize| {
        rows.iter().map(|row| console::measure_text_width(&row[column])).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(widest).collect();
    let mut text = String::new();
    for row in &rows {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| console::pad_str(cell, width + 2, console::Alignment::Left, None));
        text.push_str(cells.collect::<String>().trim_end());
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_is_broken_between_words_and_not_within_a_command() {
        assert_eq!(
            wrap("To fix\nit, run `a b c d` again.", 12),
            "To fix it,\nrun\n`a b c d`\nagain.\n"
        );
        assert_eq!(wrap("", 12), "");
    }

    #[test]
    fn a_long_name_keeps_its_end() {
        assert_eq!(shorten("/backbone/layer4/Conv", 14), "...layer4/Conv");
        assert_eq!(shorten("a\nb", 3), "a b");
    }
}
