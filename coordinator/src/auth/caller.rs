//! Who is calling, and the rights that their token alone decides.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use trtfarm_base::text::join;
use trtfarm_core::api::{NewRequest, Submission};
use trtfarm_core::id::{AgentId, JobId};
use trtfarm_core::job::Attempt;
use trtfarm_core::name::{Name, Namespace, Tag};
use trtfarm_core::provenance::{Checkout, Note, Provenance};
use trtfarm_core::record::Format;
use trtfarm_core::scope::Scope;
use trtfarm_core::signing::Signable;
use trtfarm_core::token::{TokenRecord, TokenRole};
use trtfarm_core::{Code, Digest, Problem, Result};

/// Proof that an attempt was issued. It says all that is needed to take the attempt's result, even
/// after NATS has lost its data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ticket {
    pub format: Format,
    pub job: JobId,
    pub attempt: Attempt,
    /// The id of the one token that may use it.
    pub(super) token: Option<String>,
}

impl Signable for Ticket {
    const KIND: &str = "ticket";
}

#[derive(Clone)]
pub struct Caller {
    pub role: TokenRole,
    pub scope: Scope,
    /// Its token, by digest. The one caller of a local coordinator has none.
    pub(super) token: Option<(Digest, Arc<TokenRecord>)>,
    pub(super) ticket: Option<Ticket>,
    /// Where it says that it runs.
    pub checkout: Checkout,
}

pub(super) fn forbidden(message: impl Into<String>) -> Problem {
    Problem::new(Code::Forbidden, message)
}

impl Caller {
    pub fn token_id(&self) -> Option<String> {
        self.token.as_ref().map(|(_, record)| record.id.clone())
    }

    pub fn token_label(&self) -> Option<String> {
        self.token.as_ref().and_then(|(_, record)| record.label.clone())
    }

    /// What a revision that it makes by hand says of it.
    pub fn provenance(&self, note: &Note) -> Result<Provenance> {
        note.validate()?;
        Ok(Provenance {
            token: self.token_id(),
            token_label: self.token_label(),
            checkout: self.checkout.clone(),
            note: note.clone(),
            ..Provenance::default()
        })
    }

    /// What identifies one call of this caller's, which came with an idempotency `key`.
    pub fn call(&self, key: &[u8], body: &impl Serialize) -> Digest {
        Digest::of_json("trtfarm call 1", &(self.token_id(), Digest::of(key), body))
    }

    /// How many unfinished jobs its token may have, if the token says.
    pub fn max_queued(&self) -> Option<usize> {
        self.token.as_ref().and_then(|(_, record)| record.max_queued)
    }

    /// An agent picks its own id, so each token has a space of them, and none can speak for another's.
    pub fn agent_id(&self, own: &AgentId) -> Result<AgentId> {
        self.allow(&[TokenRole::Agent])?;
        self.token_id()
            .map_or(Ok(own.clone()), |token| Digest::of(format!("{token} {own}")).short().parse())
    }

    pub fn allow_admin(&self) -> Result<()> {
        self.allow(&[])
    }

    /// Admits an admin, and any of `roles`.
    pub fn allow(&self, roles: &[TokenRole]) -> Result<()> {
        if self.role == TokenRole::Admin || roles.contains(&self.role) {
            return Ok(());
        }
        let needed = join(roles.iter().chain([&TokenRole::Admin]), " or ");
        Err(forbidden(format!("a token with the role `{}` cannot do this", self.role))
            .hint(format!("Use one with the role {needed}; `trtfarm token create` makes them.")))
    }

    pub(crate) fn within(&self, is_within: bool, what: std::fmt::Arguments<'_>) -> Result<()> {
        if is_within {
            return Ok(());
        }
        let show = |patterns: String| if patterns.is_empty() { "*".to_owned() } else { patterns };
        let names = show(join(&self.scope.names, ", "));
        let tags = show(join(&self.scope.tags, ", "));
        Err(forbidden(format!("this token cannot {what}"))
            .hint(format!("It is for the names {names}, and the tags {tags}.")))
    }

    pub fn allow_namespace(&self, namespace: &Namespace) -> Result<()> {
        self.allow(&[TokenRole::Submit])?;
        self.within(
            self.scope.has_part_of(namespace),
            format_args!("use the namespace `{namespace}`"),
        )
    }

    pub fn may_read(&self, name: &Name, tag: &Tag) -> bool {
        self.scope.has_name(name) && (self.role != TokenRole::Fetch || self.scope.has_tag(tag))
    }

    pub fn allow_reading(&self, name: &Name, tag: &Tag) -> Result<()> {
        self.allow(&[TokenRole::Submit, TokenRole::Fetch])?;
        self.within(self.may_read(name, tag), format_args!("read {name}:{tag}"))
    }

    pub fn allow_moving(&self, name: &Name, tag: &Tag) -> Result<()> {
        self.allow(&[TokenRole::Submit])?;
        self.within(
            self.scope.has_name(name) && self.scope.has_tag(tag),
            format_args!("move {name}:{tag}"),
        )
    }

    /// A request shows all of its models, so the caller must have each of them.
    pub fn allow_seeing(&self, request: &NewRequest) -> Result<()> {
        self.allow(&[TokenRole::Submit])?;
        let has_all = request.models.iter().all(|model| self.scope.has_name(&model.name));
        self.within(has_all, format_args!("see that request"))
    }

    /// For making a request, and for cancelling or retrying it.
    pub fn allow_requesting(&self, request: &NewRequest) -> Result<()> {
        self.allow(&[TokenRole::Submit])?;
        request.models.iter().try_for_each(|model| self.allow_submitting(model))
    }

    /// A trial moves no tag. But one that has a place in its tag's order shows on that tag's page.
    pub fn allow_submitting(&self, model: &Submission) -> Result<()> {
        if !model.trial || model.order.is_some() {
            return self.allow_moving(&model.name, &model.tag);
        }
        self.allow(&[TokenRole::Submit])?;
        self.within(self.scope.has_name(&model.name), format_args!("build {}", model.name))
    }

    /// A pin's label counts as a tag.
    pub fn allow_pinning(&self, namespace: &Namespace, label: &Tag) -> Result<()> {
        self.allow_namespace(namespace)?;
        self.within(self.scope.has_tag(label), format_args!("change the pins labelled {label}"))
    }

    /// The attempt that an agent is calling for.
    pub fn ticket(&self) -> Result<&Ticket> {
        self.allow(&[TokenRole::Agent])?;
        let own = self.ticket.as_ref().filter(|ticket| ticket.token == self.token_id());
        own.ok_or_else(|| forbidden("an agent may do this only for a job that it was given"))
    }

    pub(super) fn ticket_in(&self, namespace: &Namespace) -> Result<&Ticket> {
        let ticket = self.ticket()?;
        if ticket.job.namespace != *namespace {
            return Err(forbidden("the agent's job is in another namespace"));
        }
        Ok(ticket)
    }

    pub fn allow_upload(&self, namespace: &Namespace) -> Result<()> {
        match self.role {
            TokenRole::Agent => self.ticket_in(namespace).map(drop),
            _ => self.allow_namespace(namespace),
        }
    }
}
