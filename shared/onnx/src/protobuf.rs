//! A protobuf reader that seeks past what it is not asked for. A generated decoder would hold
//! every weight in memory. Also the two kinds of field that a small model is written with.

use std::io::{self, BufRead, BufReader, Read, Seek};

use trtfarm_base::digest::Hasher;

const MAX_DEPTH: usize = 100;
const MAX_TEXT: u64 = 1 << 20;
/// What a graph may have in all, apart from its weights. This is what bounds a reader's memory.
const MAX_MESSAGES: u64 = 4_000_000;
const MAX_ALL_TEXT: u64 = 128 << 20;

#[derive(Debug)]
pub enum Fault {
    /// The file ends early. It should have at least this many bytes, if that is known.
    CutShort(Option<u64>),
    Malformed,
    /// The file is protobuf, and this is wrong with it.
    Unusable {
        why: String,
        hint: &'static str,
    },
    Io(io::Error),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::CutShort(None),
            _ => Self::Io(error),
        }
    }
}

pub fn too_large(limit: &str) -> Fault {
    Fault::Unusable { why: format!("has more than {limit}"), hint: "Split it into several models." }
}

pub type Result<T> = std::result::Result<T, Fault>;

/// One field of a message.
pub struct Field {
    pub number: u64,
    /// Where its tag is.
    pub at: u64,
    pub value: Value,
}

#[derive(Clone, Copy)]
pub enum Value {
    Number(u64),
    /// A string or a message, which runs from the reader's position to this one.
    Until(u64),
    /// Four or eight bytes, which run to this position.
    Fixed(u64),
}

pub struct Reader<R> {
    input: BufReader<R>,
    position: u64,
    depth: usize,
    messages: u64,
    text_bytes: u64,
}

impl<R: Read + Seek> Reader<R> {
    pub fn new(input: R) -> Self {
        Self {
            input: BufReader::with_capacity(32 << 10, input),
            position: 0,
            depth: 0,
            messages: 0,
            text_bytes: 0,
        }
    }

    /// Calls `visit` for each field up to `end`, and skips whatever it leaves unread.
    pub fn message(
        &mut self,
        end: u64,
        mut visit: impl FnMut(&mut Self, Field) -> Result<()>,
    ) -> Result<()> {
        self.depth += 1;
        self.messages += 1;
        if self.messages > MAX_MESSAGES {
            return Err(too_large("4 million nodes, attributes, tensors and axes"));
        }
        if self.depth > MAX_DEPTH {
            let why = format!("nests more than {MAX_DEPTH} levels deep");
            return Err(Fault::Unusable { why, hint: "Flatten its nested If and Loop graphs." });
        }
        while self.position < end {
            let at = self.position;
            let tag = self.varint()?;
            let (value, next) = match (tag >> 3, tag & 7) {
                (1.., 0) => (Value::Number(self.varint()?), self.position),
                (1.., 1) => (Value::Fixed(self.position + 8), self.position + 8),
                (1.., 5) => (Value::Fixed(self.position + 4), self.position + 4),
                (1.., 2) => {
                    let next = self.varint()?.saturating_add(self.position);
                    (Value::Until(next), next)
                }
                _ => return Err(Fault::Malformed),
            };
            if next > end {
                return Err(if self.depth == 1 {
                    Fault::CutShort(Some(next))
                } else {
                    Fault::Malformed
                });
            }
            visit(self, Field { number: tag >> 3, at, value })?;
            let unread = next.checked_sub(self.position).ok_or(Fault::Malformed)?;
            self.input.seek_relative(unread as i64)?;
            self.position = next;
        }
        self.depth -= 1;
        Ok(())
    }

    pub fn bytes(&mut self, end: u64) -> Result<Vec<u8>> {
        if end - self.position > MAX_TEXT {
            return Err(Fault::Malformed);
        }
        let mut bytes = vec![0; (end - self.position) as usize];
        self.input.read_exact(&mut bytes)?;
        self.position = end;
        Ok(bytes)
    }

    /// Adds the bytes before `end` to a digest, however many they are.
    pub fn hash(&mut self, end: u64, hasher: &mut Hasher) -> Result<()> {
        while self.position < end {
            let buffered = self.input.fill_buf()?;
            let count = buffered.len().min((end - self.position) as usize);
            if count == 0 {
                return Err(Fault::CutShort(Some(end)));
            }
            hasher.update(&buffered[..count]);
            self.input.consume(count);
            self.position += count as u64;
        }
        Ok(())
    }

    pub fn text(&mut self, end: u64) -> Result<String> {
        let bytes = self.bytes(end)?;
        self.text_bytes += bytes.len() as u64;
        if self.text_bytes > MAX_ALL_TEXT {
            return Err(too_large("128 MiB of names"));
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The product of a packed list of numbers.
    pub fn product(&mut self, end: u64) -> Result<u64> {
        let mut product: u64 = 1;
        while self.position < end {
            product = product.saturating_mul(self.varint()?);
        }
        Ok(product)
    }

    /// One field of a repeated number, packed or not.
    pub fn numbers(&mut self, value: Value) -> Result<Vec<u64>> {
        match value {
            Value::Number(number) => Ok(vec![number]),
            Value::Until(end) if end - self.position <= MAX_TEXT => {
                let mut numbers = Vec::new();
                while self.position < end {
                    numbers.push(self.varint()?);
                }
                Ok(numbers)
            }
            _ => Err(Fault::Malformed),
        }
    }

    /// How many bytes lie before `end`.
    pub fn distance(&self, end: u64) -> u64 {
        end - self.position
    }

    fn varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let mut byte = [0];
            self.input.read_exact(&mut byte)?;
            self.position += 1;
            value |= u64::from(byte[0] & 0x7f) << shift;
            if byte[0] < 0x80 {
                return Ok(value);
            }
        }
        Err(Fault::Malformed)
    }
}

pub fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

pub fn number(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

/// A string or a message, made of `parts`.
pub fn nest(field: u64, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [varint(field << 3 | 2), varint(body.len() as u64), body].concat()
}
