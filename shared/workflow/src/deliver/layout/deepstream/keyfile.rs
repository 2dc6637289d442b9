//! The key files of GLib, in which nvinfer is configured.

use std::fmt;

use crate::deliver::layout::settings::Fault;

/// The group that describes the model.
const PROPERTY: &str = "property";

pub struct Key {
    group: String,
    pub name: String,
    /// As it is written, with its escapes.
    pub value: String,
    /// Where it was read, or 0.
    pub line: usize,
}

#[derive(Default)]
pub struct KeyFile(Vec<Key>);

/// `text` as a value, or as one of the items that `;` separates.
pub fn escape(text: &str) -> String {
    let text =
        text.replace('\\', r"\\").replace('\n', r"\n").replace('\r', r"\r").replace('\t', r"\t");
    text.replace(' ', r"\s").replace(';', r"\;").replace(char::is_control, "")
}

impl Key {
    /// The items of a list, with their escapes.
    pub fn items(&self) -> Vec<&str> {
        let mut is_escaped = false;
        let separates = |character| {
            let ends = character == ';' && !is_escaped;
            is_escaped = character == '\\' && !is_escaped;
            ends
        };
        self.value.split(separates).map(str::trim).filter(|item| !item.is_empty()).collect()
    }

    /// Its value as so many whole numbers. GLib ignores what follows a number and a space.
    pub fn numbers<const N: usize>(&self) -> Result<[u64; N], Fault> {
        let number = |item: &&str| item.split_whitespace().next()?.parse().ok();
        let numbers: Option<Vec<u64>> = self.items().iter().map(number).collect();
        numbers.and_then(|numbers| numbers.try_into().ok()).ok_or_else(|| {
            let hint = match N {
                1 => "Write a whole number.".to_owned(),
                _ => format!("Write {N} whole numbers, with `;` between them."),
            };
            Fault::at(self.line, format!("{} cannot be `{}`", self.name, self.value), hint)
        })
    }
}

impl KeyFile {
    /// Keys that come before any group are taken for properties.
    pub fn parse(text: &str) -> Result<Self, Fault> {
        let mut file = Self::default();
        let mut group = PROPERTY;
        for (line, text) in (1..).zip(text.lines().map(str::trim)) {
            if text.is_empty() || text.starts_with(['#', ';']) {
                continue;
            }
            Fault::unless_decoded(line, text)?;
            if let Some(name) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
                group = name.trim();
                if group != PROPERTY && group.eq_ignore_ascii_case(PROPERTY) {
                    let message = format!("nvinfer ignores the group [{group}]");
                    return Err(Fault::at(line, message, "Write [property]."));
                }
                continue;
            }
            let is_name = |name: &str| {
                !name.is_empty()
                    && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
            };
            let pair = text.split_once('=').map(|(name, value)| (name.trim(), value.trim()));
            let (name, value) = pair.filter(|(name, _)| is_name(name)).ok_or_else(|| {
                let hint =
                    "Write it as in nvinfer's text file, such as `interval=2`. YAML is not read.";
                Fault::at(line, "this is neither KEY=VALUE nor a [group]", hint)
            })?;
            file.put(Key { group: group.into(), name: name.into(), value: value.into(), line });
        }
        Ok(file)
    }

    pub fn property(&self, name: &str) -> Option<&Key> {
        self.0.iter().find(|key| key.group == PROPERTY && key.name == name)
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.put(Key {
            group: PROPERTY.into(),
            name: name.into(),
            value: value.to_string(),
            line: 0,
        });
    }

    pub fn overlay(&mut self, other: Self) {
        for key in other.0 {
            self.put(key);
        }
    }

    /// Whether everything that `other` sets is set the same here.
    pub fn includes(&self, other: &Self) -> bool {
        other.0.iter().all(|key| self.find(key).is_some_and(|at| self.0[at].value == key.value))
    }

    fn find(&self, like: &Key) -> Option<usize> {
        self.0.iter().position(|key| key.group == like.group && key.name == like.name)
    }

    /// As in GLib, the later of two values wins. The keys of a group stay together.
    fn put(&mut self, key: Key) {
        if let Some(at) = self.find(&key) {
            self.0[at] = key;
        } else {
            let last = self.0.iter().rposition(|other| other.group == key.group);
            self.0.insert(last.map_or(self.0.len(), |last| last + 1), key);
        }
    }
}

impl fmt::Display for KeyFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, group) in self.0.chunk_by(|a, b| a.group == b.group).enumerate() {
            writeln!(f, "{}[{}]", if index == 0 { "" } else { "\n" }, group[0].group)?;
            for Key { name, value, .. } in group {
                writeln!(f, "{name}={value}")?;
            }
        }
        Ok(())
    }
}
