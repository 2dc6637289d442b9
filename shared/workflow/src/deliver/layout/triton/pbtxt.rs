//! Messages in protobuf's text format, kept without their schema so that any Triton's fields pass.

use std::fmt;

use trtfarm_base::text::join;

#[derive(Clone, Debug, Default)]
pub struct Message(pub Vec<Field>);

/// A list of messages is kept as one field for each of them, which means the same.
#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub value: Value,
    /// Where it was read, or 0.
    pub line: usize,
}

#[derive(Clone, Debug)]
pub enum Value {
    /// A number, a truth or a member of an enum.
    Word(String),
    Text(Vec<u8>),
    List(Vec<Value>),
    Message(Message),
}

static EMPTY: Message = Message(Vec::new());

impl Value {
    pub fn word(word: impl ToString) -> Self {
        Self::Word(word.to_string())
    }

    pub fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string().into_bytes())
    }

    /// A word, or a string without its quotes.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Word(word) => Some(word),
            Self::Text(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    pub fn integer(&self) -> Option<i64> {
        let Self::Word(word) = self else { return None };
        // Protobuf reads 010 as 8.
        match word.strip_prefix('0').filter(|rest| !rest.is_empty()) {
            Some(hex) if hex.starts_with(['x', 'X']) => i64::from_str_radix(&hex[1..], 16).ok(),
            Some(octal) => i64::from_str_radix(octal, 8).ok(),
            None => word.parse().ok(),
        }
    }

    /// Its fields. Any other value has none.
    pub fn fields(&self) -> &Message {
        if let Self::Message(message) = self { message } else { &EMPTY }
    }

    fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { std::slice::from_ref(self) }
    }
}

impl Message {
    pub fn with(mut self, name: &str, value: Value) -> Self {
        self.add(name, value);
        self
    }

    pub fn add(&mut self, name: &str, value: Value) {
        self.0.push(Field { name: name.to_owned(), value, line: 0 });
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Field> {
        self.0.iter().filter(move |field| field.name == name)
    }

    pub fn get(&self, name: &str) -> Option<&Field> {
        self.0.iter().find(|field| field.name == name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn str(&self, name: &str) -> Option<&str> {
        self.get(name)?.value.as_str()
    }

    /// The values of a repeated field, whether they were written as a list or one by one.
    pub fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Value> {
        self.all(name).flat_map(|field| field.value.items())
    }

    /// The message in the field `name`, which is empty if there is none.
    pub fn inner(&self, name: &str) -> &Self {
        self.get(name).map_or(&EMPTY, |field| field.value.fields())
    }

    /// Whether everything that `other` sets is set the same here.
    pub fn includes(&self, other: &Self) -> bool {
        other.0.iter().all(|Field { name, value, .. }| match value {
            Value::Message(inner) => self.all(name).any(|own| own.value.fields().includes(inner)),
            _ => self.values(name).map(Value::as_str).eq(other.values(name).map(Value::as_str)),
        })
    }

    /// As a file, with a line for each field.
    pub fn to_lines(&self) -> String {
        join(&self.0, "\n") + "\n"
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colon = if matches!(self.value, Value::Message(_)) { "" } else { ":" };
        write!(f, "{}{colon} {}", self.name, self.value)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escape = |byte: &u8| match *byte {
            b'"' | b'\\' => format!("\\{}", char::from(*byte)),
            b' '..=b'~' => char::from(*byte).to_string(),
            _ => format!("\\{byte:03o}"),
        };
        match self {
            Self::Word(word) => f.write_str(word),
            Self::Text(bytes) => write!(f, "\"{}\"", join(bytes.iter().map(escape), "")),
            Self::List(items) if items.is_empty() => f.write_str("[ ]"),
            Self::List(items) => write!(f, "[ {} ]", join(items, ", ")),
            Self::Message(Message(fields)) if fields.is_empty() => f.write_str("{ }"),
            Self::Message(Message(fields)) => write!(f, "{{ {} }}", join(fields, " ")),
        }
    }
}
