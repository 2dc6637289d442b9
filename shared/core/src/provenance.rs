//! Who moved a tag, from where, and why.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::id::Serial;
use crate::options::is_unset;
use crate::{Code, Problem, Result};

const MAX_MESSAGE: usize = 2000;
const MAX_LABELS: usize = 20;
/// For a label with its key, a commit, and the address of a CI run.
pub const MAX_FACT: usize = 500;

/// What a person says of a move.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Note {
    pub message: Option<String>,
    pub labels: BTreeMap<String, String>,
}

impl Note {
    pub fn is_empty(&self) -> bool {
        is_unset(self)
    }

    pub fn validate(&self) -> Result<()> {
        let is_long = |(key, value): (&String, &String)| key.len() + value.len() > MAX_FACT;
        let limit = if self.message.as_ref().is_some_and(|text| text.len() > MAX_MESSAGE) {
            format!("a message may have {MAX_MESSAGE} bytes")
        } else if self.labels.len() > MAX_LABELS || self.labels.iter().any(is_long) {
            format!("a revision may have {MAX_LABELS} labels of {MAX_FACT} bytes each")
        } else if self.labels.contains_key("") {
            return Err(Problem::input("a label has no key").hint("Write --label KEY=VALUE."));
        } else {
            return Ok(());
        };
        Err(Problem::new(Code::TooLarge, limit).hint("Shorten it, or link to the rest."))
    }
}

/// Where a command ran, on its own word.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Checkout {
    /// It ends in `-dirty` if tracked files had been changed.
    pub commit: Option<String>,
    /// The address of the CI run.
    pub ci_run: Option<String>,
}

/// Where a revision came from. All of it is null in the first release's revisions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Provenance {
    /// The id of the token that made it.
    pub token: Option<String>,
    pub token_label: Option<String>,
    #[serde(flatten)]
    pub checkout: Checkout,
    #[serde(flatten)]
    pub note: Note,
    /// The commit of the build that released its plans. A promotion or a rollback carries it along.
    pub built_from: Option<String>,
    /// The request or the move that made it, which is the same for the tags that moved with it.
    pub action: Option<Serial>,
}

impl Provenance {
    /// That of the request `id`.
    pub fn of_request(
        id: &Serial,
        (token, token_label): (&Option<String>, &Option<String>),
        checkout: &Checkout,
        note: &Note,
    ) -> Self {
        Self {
            token: token.clone(),
            token_label: token_label.clone(),
            checkout: checkout.clone(),
            note: note.clone(),
            built_from: checkout.commit.clone(),
            action: Some(id.clone()),
        }
    }
}
