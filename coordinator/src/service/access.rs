//! Who is calling, and what they may do.

use std::time::{Duration, Instant};

use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use trtfarm_core::api::{IssuedToken, NewToken};
use trtfarm_core::id::JobId;
use trtfarm_core::job::Attempt;
use trtfarm_core::name::Namespace;
use trtfarm_core::record::{self, Format};
use trtfarm_core::signing::{Signable, Signed};
use trtfarm_core::text::join;
use trtfarm_core::token::{Token, TokenRecord, TokenRole};
use trtfarm_core::{Code, Digest, Problem, Result};

use super::Coordinator;
use crate::{now, random};

/// How long a token is trusted without asking the store, and so how long a revocation takes.
const TOKEN_TRUST: Duration = Duration::from_secs(3);
const MAX_LABEL: usize = 200;

pub struct TokenCache(Cache<Digest, (TokenRecord, Instant)>);

impl Default for TokenCache {
    fn default() -> Self {
        Self(Cache::new(4096))
    }
}

/// Proof that an attempt was issued. It says all that is needed to take the attempt's result, even
/// after NATS has lost its data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ticket {
    pub format: Format,
    pub job: JobId,
    pub attempt: Attempt,
}

impl Signable for Ticket {
    const KIND: &str = "ticket";
}

#[derive(Clone)]
pub struct Caller {
    pub role: TokenRole,
    pub token_id: Option<String>,
    ticket: Option<Ticket>,
}

fn forbidden(message: impl Into<String>) -> Problem {
    Problem::new(Code::Forbidden, message)
}

impl Caller {
    /// Admits an admin, and any of `roles`.
    pub fn allow(&self, roles: &[TokenRole]) -> Result<()> {
        if self.role == TokenRole::Admin || roles.contains(&self.role) {
            return Ok(());
        }
        let needed = join(roles.iter().chain([&TokenRole::Admin]), " or ");
        Err(forbidden(format!("a token with the role `{}` cannot do this", self.role))
            .hint(format!("Use one with the role {needed}; `trtfarm token create` makes them.")))
    }

    /// The attempt that an agent is calling for.
    pub fn ticket(&self) -> Result<&Ticket> {
        self.allow(&[TokenRole::Agent])?;
        self.ticket
            .as_ref()
            .ok_or_else(|| forbidden("an agent may do this only for a job that it was given"))
    }

    fn ticket_in(&self, namespace: &Namespace) -> Result<&Ticket> {
        let ticket = self.ticket()?;
        if ticket.job.namespace != *namespace {
            return Err(forbidden("the agent's job is in another namespace"));
        }
        Ok(ticket)
    }

    pub fn allow_upload(&self, namespace: &Namespace) -> Result<()> {
        match self.role {
            TokenRole::Agent => self.ticket_in(namespace).map(drop),
            _ => self.allow(&[TokenRole::Submit]),
        }
    }
}

impl Coordinator {
    pub async fn authenticate(&self, token: Option<Token>, ticket: Option<&str>) -> Result<Caller> {
        let (role, token_id) = match self.settings.local {
            true => (TokenRole::Admin, None),
            false => self.known_token(token).await.map(|record| (record.role, Some(record.id)))?,
        };
        let open = |text| {
            let signed: Signed = serde_json::from_slice(&hex::decode(text).ok()?).ok()?;
            signed.open(&self.keys).ok()
        };
        let ticket = ticket
            .map(|text| open(text).ok_or_else(|| forbidden("this farm did not issue that ticket")));
        Ok(Caller { role, token_id, ticket: ticket.transpose()? })
    }

    async fn known_token(&self, token: Option<Token>) -> Result<TokenRecord> {
        let refuse = |message| {
            Problem::new(Code::Unauthorized, message).hint(
                "Set TRTFARM_TOKEN (over HTTP, `Authorization: Bearer`) to one from `trtfarm token create`. \
                 The first is in admin.token in the coordinator's TRTFARM_HOME.",
            )
        };
        let digest = token.ok_or_else(|| refuse("the farm needs a token"))?.digest();
        if let Some((record, _)) =
            self.tokens.0.get(&digest).filter(|(_, read)| read.elapsed() < TOKEN_TRUST)
        {
            return Ok(record);
        }
        let record = self.store.token(digest).await?;
        let record =
            record.ok_or_else(|| refuse("the farm refused the token: it is unknown or revoked"))?;
        self.tokens.0.insert(digest, (record.clone(), Instant::now()));
        Ok(record)
    }

    pub(super) fn issue_ticket(&self, job: &JobId, attempt: &Attempt) -> String {
        let ticket =
            Ticket { format: Format::default(), job: job.clone(), attempt: attempt.clone() };
        hex::encode(record::encode(&self.signer.sign(&ticket)))
    }

    /// Agents read their job's sources, and fetch tokens read what builds have put out.
    pub async fn allow_read(
        &self,
        caller: &Caller,
        namespace: &Namespace,
        file: Digest,
    ) -> Result<()> {
        let allowed = match caller.role {
            TokenRole::Admin | TokenRole::Submit => true,
            TokenRole::Agent => {
                let job = self.record(&caller.ticket_in(namespace)?.job).await?;
                job.inputs().any(|input| input.sha256 == file) || {
                    let (existing, timing_caches) = self.starting_point(&job).await?;
                    let plan = existing.iter().flat_map(|(_, product)| product.files());
                    plan.chain(timing_caches).any(|other| other.sha256 == file)
                }
            }
            TokenRole::Fetch => self.store.is_output(namespace, file).await?,
        };
        if allowed {
            Ok(())
        } else {
            Err(forbidden(format!("this `{}` token cannot read that file", caller.role)))
        }
    }

    /// Makes `token` valid, unless it was revoked.
    pub async fn register_token(&self, token: &Token, new: NewToken) -> Result<IssuedToken> {
        if new.label.as_ref().is_some_and(|label| label.len() > MAX_LABEL) {
            return Err(Problem::input("the label is too long")
                .hint(format!("Keep it to {MAX_LABEL} bytes.")));
        }
        let NewToken { role, label } = new;
        let record = TokenRecord {
            format: Format::default(),
            id: token.digest().short(),
            role,
            label,
            created: now(),
        };
        self.store.add_token(token.digest(), &record).await?;
        Ok(IssuedToken { token: token.expose().to_owned(), id: record.id, role })
    }

    pub async fn create_token(&self, new: NewToken) -> Result<IssuedToken> {
        self.register_token(&Token::new(random()), new).await
    }

    pub async fn revoke_token(&self, id: &str) -> Result<TokenRecord> {
        let record =
            self.store.tokens().await?.into_iter().find(|token| token.id == id).ok_or_else(
                || {
                    Problem::new(Code::NotFound, format!("no valid token has the id `{id}`"))
                        .hint("`trtfarm token list` shows the ids.")
                },
            )?;
        self.store.revoke_token(&record, now()).await?;
        self.tokens.0.clear();
        Ok(record)
    }
}
