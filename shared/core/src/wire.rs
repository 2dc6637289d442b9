//! bincode messages: what goes over NATS, and agents' log and progress frames.
//!
//! bincode cannot evolve, so these layouts are frozen behind a version byte, and anything that may
//! grow travels inside them as JSON.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Code, Context, Problem, Result};

const VERSION: u8 = 1;
/// Without a limit, a few hostile bytes make the decoder allocate until the process aborts.
const LIMIT: usize = 1 << 20;
/// The most log text in one frame. It keeps a frame well under NATS's 1 MiB.
pub const MAX_FRAME_TEXT: usize = 256 << 10;

/// A value as JSON, in a fixed envelope.
#[derive(Serialize, Deserialize)]
struct Envelope {
    json: Vec<u8>,
}

/// A running attempt's heartbeat.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    /// Counts an attempt's frames, so that one sent twice is logged once.
    pub sequence: u64,
    pub phase: String,
    pub host_memory: Option<u64>,
    /// New, whole lines of the log.
    pub text: String,
}

impl Frame {
    pub fn encode(&self) -> Vec<u8> {
        encode(self)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        decode(bytes)
    }
}

/// Puts a value in an envelope.
pub fn seal(value: &impl Serialize) -> Vec<u8> {
    encode(&Envelope { json: crate::record::encode(value).into_bytes() })
}

pub fn unseal<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let Envelope { json } = decode(bytes)?;
    serde_json::from_slice(&json).or_problem(Code::NewerFormat, "a message is not understood")
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = vec![VERSION];
    bincode::serde::encode_into_std_write(value, &mut bytes, bincode::config::standard())
        .expect("writing to memory succeeds");
    bytes
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    match bytes {
        [VERSION, body @ ..] => {
            let config = bincode::config::standard().with_limit::<LIMIT>();
            match bincode::serde::decode_from_slice(body, config) {
                Ok((value, used)) if used == body.len() => Ok(value),
                _ => Err(Problem::input("a binary message is damaged or too large")),
            }
        }
        [version, ..] => {
            let message =
                format!("a message is in version {version}, and this trtfarm reads {VERSION}");
            Err(Problem::new(Code::NewerFormat, message).hint("Upgrade the coordinators first."))
        }
        [] => Err(Problem::input("a binary message is empty")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layouts_are_frozen() {
        let frame =
            Frame { sequence: 3, phase: "p".into(), host_memory: Some(9), text: "l\n".into() };
        assert_eq!(frame.encode(), b"\x01\x03\x01p\x01\x09\x02l\n");
        assert_eq!(Frame::decode(&frame.encode()), Ok(frame));
        assert_eq!(seal(&[1, 2]), b"\x01\x05[1,2]");
    }

    #[test]
    fn a_huge_length_or_a_newer_version_is_refused() {
        assert!(Frame::decode(b"\x01\x00\xfd\xff\xff\xff\xff\xff\xff\xff\x7f").is_err());
        assert_eq!(Frame::decode(b"\x02").unwrap_err().code, Code::NewerFormat);
    }
}
