//! Who is calling, and the rights that depend on what is stored.

mod allowance;
mod caller;
mod revocations;
pub mod secrets;
mod tokens;

use std::sync::Arc;

use async_trait::async_trait;
use quick_cache::sync::Cache;
use trtfarm_core::api::Build;
use trtfarm_core::id::{JobId, RequestId};
use trtfarm_core::job::Attempt;
use trtfarm_core::name::{Name, Namespace, Tag};
use trtfarm_core::record::{self, Effect, Format, JobRecord};
use trtfarm_core::scope::Scope;
use trtfarm_core::signing::Signed;
use trtfarm_core::token::{Token, TokenRecord, TokenRole};
use trtfarm_core::{Code, Digest, Problem, Result};
use trtfarm_store::{RequestRef, Store};

pub(crate) use self::allowance::Allowances;
use self::caller::forbidden;
pub use self::caller::{Caller, Ticket};
pub use self::tokens::Tokens;
use crate::keys::Keys;
use crate::plans::Plans;

/// Decides whether a caller is let in.
#[async_trait]
pub trait Authenticator: Send + Sync {
    /// The record of the token with this digest, or `None` for a caller who needs no token.
    async fn identify(&self, token: Option<Digest>) -> Result<Option<Arc<TokenRecord>>>;
}

/// Takes every caller for an admin. It is for a coordinator that only its own process can reach.
pub struct Owner;

#[async_trait]
impl Authenticator for Owner {
    async fn identify(&self, _: Option<Digest>) -> Result<Option<Arc<TokenRecord>>> {
        Ok(None)
    }
}

pub struct Auth {
    store: Arc<Store>,
    keys: Arc<Keys>,
    plans: Arc<Plans>,
    authenticator: Arc<dyn Authenticator>,
    /// The files that a token, by its id, has been found to have the right to.
    grants: Cache<(Option<String>, Namespace, Digest), ()>,
}

impl Auth {
    pub(crate) fn new(
        store: Arc<Store>,
        keys: Arc<Keys>,
        plans: Arc<Plans>,
        authenticator: Arc<dyn Authenticator>,
    ) -> Self {
        Self { store, keys, plans, authenticator, grants: Cache::new(16_384) }
    }

    pub async fn authenticate(&self, token: Option<Token>, ticket: Option<&str>) -> Result<Caller> {
        let digest = token.as_ref().map(Token::digest);
        let record = self.authenticator.identify(digest).await?;
        let ticket = match ticket {
            Some(text) => Some(self.open_ticket(text).await?),
            None => None,
        };
        Ok(Caller {
            role: record.as_ref().map_or(TokenRole::Admin, |record| record.role),
            scope: record.as_ref().map_or_else(Scope::default, |record| record.scope.clone()),
            token: digest.zip(record),
            ticket,
            checkout: Default::default(),
        })
    }

    /// Refuses a caller whose token has been revoked since it was let in.
    pub(crate) async fn confirm(&self, caller: &Caller) -> Result<()> {
        self.authenticator.identify(caller.token.as_ref().map(|(digest, _)| *digest)).await?;
        Ok(())
    }

    pub(crate) fn issue_ticket(&self, caller: &Caller, job: &JobId, attempt: &Attempt) -> String {
        let ticket = Ticket {
            format: Format::default(),
            job: job.clone(),
            attempt: attempt.clone(),
            token: caller.token_id(),
        };
        hex::encode(record::encode(&self.keys.signer.sign(&ticket)))
    }

    async fn open_ticket(&self, text: &str) -> Result<Ticket> {
        let refusal = || forbidden("this farm did not issue that ticket");
        let bytes = hex::decode(text).map_err(|_| refusal())?;
        let signed: Signed = serde_json::from_slice(&bytes).map_err(|_| refusal())?;
        match signed.open(&[self.keys.signer.public()]) {
            Ok(ticket) => Ok(ticket),
            // Another coordinator may have another key, while that is being rotated.
            Err(_) => signed.open(&self.keys.in_use().await?).map_err(|_| refusal()),
        }
    }

    /// The namespaces of which the caller has at least a part.
    pub(crate) async fn namespaces_of(&self, caller: &Caller) -> Result<Vec<Namespace>> {
        let mut namespaces = self.store.namespaces().await?;
        namespaces.retain(|namespace| caller.scope.has_part_of(namespace));
        Ok(namespaces)
    }

    /// Those of a job's names that are the caller's: its own, and then those of the other requests
    /// that it has answered. With none, the caller may not see the job.
    pub(crate) async fn names_of(&self, caller: &Caller, job: &JobRecord) -> Result<Vec<Name>> {
        let sharers = self.store.sharers(&job.id).await?.into_iter();
        let others = sharers.map(|model| Name { namespace: job.id.namespace.clone(), model });
        let all = std::iter::once(job.name.clone()).chain(others);
        Ok(all.filter(|name| caller.scope.has_name(name)).collect())
    }

    async fn may_see(&self, caller: &Caller, job: &JobRecord) -> Result<bool> {
        Ok(caller.scope.has_name(&job.name) || !self.names_of(caller, job).await?.is_empty())
    }

    pub async fn allow_job(&self, caller: &Caller, id: &JobId) -> Result<()> {
        caller.allow_namespace(&id.namespace)?;
        let job = self.store.require_job(id).await?;
        caller.within(self.may_see(caller, &job).await?, format_args!("see job {id}"))
    }

    /// The job that `read` gives, under the caller's own names for it.
    pub async fn show_job(
        &self,
        caller: &Caller,
        id: &JobId,
        read: impl Future<Output = Result<Build>>,
    ) -> Result<Build> {
        self.allow_job(caller, id).await?;
        let job = self.store.require_job(id).await?;
        let (build, names) = tokio::try_join!(read, self.names_of(caller, &job))?;
        Ok(build.under(&names))
    }

    /// Cancelling a job holds back the tags of every request that waits for it.
    pub async fn allow_cancelling(&self, caller: &Caller, id: &JobId) -> Result<()> {
        self.allow_job(caller, id).await?;
        if caller.scope.is_open() {
            return Ok(());
        }
        for request in self.store.requests_waiting_for(id).await? {
            for (name, tag) in self.tags_of(request, &id.namespace).await? {
                let may = caller.allow_moving(&name, &tag).is_ok();
                caller.within(may, format_args!("cancel job {id}, which another tag waits for"))?;
            }
        }
        Ok(())
    }

    async fn tags_of(&self, request: RequestRef, within: &Namespace) -> Result<Vec<(Name, Tag)>> {
        Ok(match request {
            RequestRef::Plain(serial) => {
                let id = RequestId { serial, namespace: within.clone() };
                let request = self
                    .store
                    .request(&id)
                    .await?
                    .filter(|it| it.effect != Effect::Trial || it.order.is_some());
                request.into_iter().map(|it| (it.name, it.tag)).collect()
            }
            RequestRef::Managed(id) => {
                let models =
                    self.store.managed_request(&id).await?.into_iter().flat_map(|it| it.models);
                let releases = models.filter(|model| model.effect != Effect::Trial);
                releases.map(|model| (model.asked.name, model.asked.tag)).collect()
            }
        })
    }

    /// Whether a plan has been released under a tag that the caller may read, or is of a job of theirs.
    pub(crate) async fn may_have(
        &self,
        caller: &Caller,
        namespace: &Namespace,
        manifest: Digest,
    ) -> Result<bool> {
        let is_fetch = caller.role == TokenRole::Fetch;
        if caller.scope.has_all_of(namespace) && !is_fetch {
            return Ok(true);
        }
        let releases = self.store.releases_of(namespace, manifest).await?;
        if releases.iter().any(|(name, tag)| caller.may_read(name, tag)) {
            return Ok(true);
        }
        if is_fetch {
            return Ok(false);
        }
        match self.store.find_manifest(namespace, manifest).await? {
            Some(manifest) => {
                self.may_see(caller, &*self.store.require_job(&manifest.job).await?).await
            }
            None => Ok(false),
        }
    }

    /// Agents read their job's sources. Only a submitter with a whole namespace reads any other
    /// source, and the rest read the plans that they may have.
    pub async fn allow_read(
        &self,
        caller: &Caller,
        namespace: &Namespace,
        file: Digest,
    ) -> Result<()> {
        let refusal = || forbidden(format!("this `{}` token cannot read that file", caller.role));
        let job = match caller.role {
            TokenRole::Agent => {
                Some(self.store.require_job(&caller.ticket_in(namespace)?.job).await?)
            }
            TokenRole::Admin | TokenRole::Submit if caller.scope.has_all_of(namespace) => {
                return Ok(());
            }
            _ if caller.scope.has_part_of(namespace) => None,
            _ => return Err(refusal()),
        };
        let is_an_input = job.iter().flat_map(|job| job.inputs()).any(|input| input.sha256 == file);
        let grant = (caller.token_id(), namespace.clone(), file);
        if is_an_input || self.grants.get(&grant).is_some() {
            return Ok(());
        }
        let is_allowed = match &job {
            Some(job) => {
                self.plans.starting_point(job).await?.files().iter().any(|it| it.sha256 == file)
            }
            None => self.is_of_a_plan_for(caller, namespace, file).await?,
        };
        if !is_allowed {
            return Err(refusal());
        }
        self.grants.insert(grant, ());
        Ok(())
    }

    /// Whoever imports a file can read it afterwards, so knowing its digest is not enough.
    pub(crate) async fn allow_import(
        &self,
        caller: &Caller,
        namespace: &Namespace,
        file: Digest,
    ) -> Result<()> {
        let Some(token) = caller.token_id() else { return Ok(()) };
        match self.allow_read(caller, namespace, file).await {
            Err(Problem { code: Code::Forbidden, .. }) => {}
            answer => return answer,
        }
        if self.store.was_uploaded_by(namespace, file, token).await? {
            return Ok(());
        }
        Err(forbidden(format!(
            "this token cannot import file {file}, which another token has stored"
        ))
        .hint(format!("Use a token for all of the namespace, made with --names '{namespace}/*'.")))
    }

    async fn is_of_a_plan_for(
        &self,
        caller: &Caller,
        namespace: &Namespace,
        file: Digest,
    ) -> Result<bool> {
        for manifest in self.store.manifests_with_output(namespace, file).await? {
            if self.may_have(caller, namespace, manifest).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
