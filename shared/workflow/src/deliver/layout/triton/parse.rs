//! Reads protobuf's text format. The libraries for that need Triton's schema, which changes with
//! each of its releases.

use super::pbtxt::{Field, Message, Value};
use crate::deliver::layout::settings::Fault;

const MAX_DEPTH: usize = 16;
const HINT: &str =
    "Write it as in Triton's config.pbtxt, such as `dynamic_batching { priority_levels: 2 }`.";

pub fn parse(text: &str) -> Result<Message, Fault> {
    Parser { rest: text, line: 1 }.message(None, 0)
}

struct Parser<'a> {
    rest: &'a str,
    line: usize,
}

impl<'a> Parser<'a> {
    /// Reads up to the bracket that `closes` it, which was opened on the line given with that.
    fn message(&mut self, closes: Option<(char, usize)>, depth: usize) -> Result<Message, Fault> {
        if depth > MAX_DEPTH {
            return Err(Fault::at(self.line, "this is nested too deeply", HINT));
        }
        let mut fields = Vec::new();
        loop {
            match (self.peek(), closes) {
                (None, None) => return Ok(Message(fields)),
                (None, Some((bracket, line))) => {
                    return Err(Fault::at(line, format!("no `{bracket}` closes this"), HINT));
                }
                (_, Some((bracket, _))) if self.take(bracket) => return Ok(Message(fields)),
                _ => fields.extend(self.field(depth)?),
            }
        }
    }

    fn field(&mut self, depth: usize) -> Result<Vec<Field>, Fault> {
        let line = self.line;
        let name = self.word(|c| c == '_').ok_or_else(|| self.expected("a field's name"))?;
        let has_colon = self.take(':');
        if !has_colon && !matches!(self.peek(), Some('{' | '<' | '[')) {
            return Err(self.expected(&format!("`:` or `{{` after `{name}`")));
        }
        let field = |(line, value)| Field { name: name.to_owned(), value, line };
        let fields = if self.take('[') {
            let items = self.list(depth)?;
            if items.iter().any(|(_, item)| matches!(item, Value::Message(_))) {
                items.into_iter().map(field).collect()
            } else {
                vec![field((line, Value::List(items.into_iter().map(|(_, it)| it).collect())))]
            }
        } else {
            vec![field((line, self.value(depth)?))]
        };
        if !self.take(',') {
            self.take(';');
        }
        Ok(fields)
    }

    /// Each item, with its line.
    fn list(&mut self, depth: usize) -> Result<Vec<(usize, Value)>, Fault> {
        let mut items = Vec::new();
        while !self.take(']') {
            items.push((self.line, self.value(depth)?));
            if !self.take(',') && self.peek() != Some(']') {
                return Err(self.expected("`,` or `]`"));
            }
        }
        Ok(items)
    }

    fn value(&mut self, depth: usize) -> Result<Value, Fault> {
        for (opens, closes) in [('{', '}'), ('<', '>')] {
            if self.take(opens) {
                return self.message(Some((closes, self.line)), depth + 1).map(Value::Message);
            }
        }
        if let Some(word) = self.word(|c| "_.+-".contains(c)) {
            return Ok(Value::word(word));
        }
        // Strings that follow each other are one.
        let mut text = None;
        while let Some(quote @ ('"' | '\'')) = self.peek() {
            self.advance(1);
            text.get_or_insert_with(Vec::new).extend(self.string(quote)?);
        }
        text.map(Value::Text).ok_or_else(|| self.expected("a value"))
    }

    fn string(&mut self, quote: char) -> Result<Vec<u8>, Fault> {
        let mut bytes = Vec::new();
        loop {
            let plain =
                self.advance(self.rest.find([quote, '\\', '\n']).unwrap_or(self.rest.len()));
            Fault::unless_decoded(self.line, plain)?;
            bytes.extend(plain.bytes());
            if self.rest.is_empty() || self.rest.starts_with('\n') {
                return Err(Fault::at(self.line, "a string is not closed on its line", HINT));
            }
            if self.advance(1) != "\\" {
                return Ok(bytes);
            }
            bytes.extend(self.escape().ok_or_else(|| {
                let hint = r"Write a backslash in a string as `\\`.";
                Fault::at(self.line, "a backslash starts no escape that protobuf has", hint)
            })?);
        }
    }

    /// What follows a backslash.
    fn escape(&mut self) -> Option<Vec<u8>> {
        let letter = self.rest.chars().next().filter(char::is_ascii)?;
        if letter.is_digit(8) {
            return Some(vec![self.digits(8, 1, 3)?.try_into().ok()?]);
        }
        self.advance(1);
        let unicode = |code| Some(char::from_u32(code)?.to_string().into_bytes());
        match letter {
            'x' | 'X' => Some(vec![self.digits(16, 1, 2)?.try_into().ok()?]),
            'u' => unicode(self.digits(16, 4, 4)?),
            'U' => unicode(self.digits(16, 8, 8)?),
            _ => Some(vec![b"\x07\x08\x0c\n\r\t\x0b\\'\"?"["abfnrtv\\'\"?".find(letter)?]]),
        }
    }

    fn digits(&mut self, radix: u32, least: usize, most: usize) -> Option<u32> {
        let count = self.rest.chars().take(most).take_while(|c| c.is_digit(radix)).count();
        u32::from_str_radix(self.advance(count), radix).ok().filter(|_| count >= least)
    }

    /// Letters, digits, and the characters that are `also` allowed.
    fn word(&mut self, also: fn(char) -> bool) -> Option<&'a str> {
        self.peek();
        let end = self.rest.find(|c: char| !c.is_ascii_alphanumeric() && !also(c));
        Some(self.advance(end.unwrap_or(self.rest.len()))).filter(|word| !word.is_empty())
    }

    /// The next character that is neither space nor in a comment.
    fn peek(&mut self) -> Option<char> {
        loop {
            let space = self.advance(self.rest.len() - self.rest.trim_start().len());
            self.line += space.matches('\n').count();
            if !self.rest.starts_with('#') {
                return self.rest.chars().next();
            }
            self.advance(self.rest.find('\n').unwrap_or(self.rest.len()));
        }
    }

    fn take(&mut self, wanted: char) -> bool {
        let is_next = self.peek() == Some(wanted);
        if is_next {
            self.advance(wanted.len_utf8());
        }
        is_next
    }

    fn advance(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest;
        taken
    }

    fn expected(&mut self, what: &str) -> Fault {
        let found = match self.peek() {
            Some('\0') => {
                return Fault::at(self.line, "this is not UTF-8 text", "Save it as UTF-8.");
            }
            Some(next) => format!("`{next}`"),
            None => "the end of the file".to_owned(),
        };
        Fault::at(self.line, format!("expected {what}, and found {found}"), HINT)
    }
}
