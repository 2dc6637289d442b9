//! Bearer tokens and their roles.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::record::Format;
use crate::scope::Scope;
use crate::{Code, Digest, Problem, Result, Timestamp};

const PREFIX: &str = "trtf_";

words! {
    TokenRole, "role" {
        /// Everything.
        Admin = "admin",
        /// Build, watch, cancel and fetch.
        Submit = "submit",
        /// Read published plans.
        Fetch = "fetch",
        /// Take jobs and deliver their results.
        Agent = "agent",
    }
}

/// A secret. It never prints.
#[derive(Clone, PartialEq, Eq)]
pub struct Token(String);

impl Token {
    pub fn new(random: [u8; 32]) -> Self {
        Self(format!("{PREFIX}{}", hex::encode(random)))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// All that the farm stores of it.
    pub fn digest(&self) -> Digest {
        Digest::of(&self.0)
    }
}

impl FromStr for Token {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        // Tokens arrive through `$(cat file)` and CI variables, with whatever those add.
        let bare = text.trim_matches(|c: char| c.is_whitespace() || "\u{feff}\"'".contains(c));
        if bare.is_empty() || !bare.bytes().all(|b| b.is_ascii_graphic()) {
            return Err(Problem::new(
                Code::Unauthorized,
                "the token is empty or holds stray characters",
            )
            .hint("Use exactly what `trtfarm token create` printed."));
        }
        Ok(Self(bare.to_owned()))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(hidden)")
    }
}

/// What a token may do. An unknown field could be a restriction, so it is refused, not skipped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenRecord {
    pub format: Format,
    /// The start of the token's digest.
    pub id: String,
    pub role: TokenRole,
    pub label: Option<String>,
    pub created: Timestamp,
    #[serde(default, skip_serializing_if = "Scope::is_open")]
    pub scope: Scope,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
    /// How many unfinished jobs it may have, if not the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_queued: Option<usize>,
}

/// `text` with the secret part of any token in it hidden.
pub fn redact(text: &str) -> String {
    let mut parts = text.split(PREFIX);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |safe, part| match part.trim_start_matches(|c: char| c.is_ascii_hexdigit()) {
        rest if part.len() - rest.len() >= 32 => safe + PREFIX + "[hidden]" + rest,
        _ => safe + PREFIX + part,
    })
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Revocation {
    pub format: Format,
    pub revoked: Timestamp,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_survives_being_saved_and_pasted() {
        let token = Token::new([7; 32]);
        assert_eq!(format!("\u{feff}{}\r\n", token.expose()).parse(), Ok(token.clone()));
        assert!(!format!("{token:?}").contains("0707"));
    }
}
