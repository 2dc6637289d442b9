//! Published plans, and the tags that point at them.

mod apply;
mod budgets;
mod by_hand;
mod devices;
mod expiry;
mod history;
mod joint;
mod lists;
mod measurements;
mod targets;
mod together;

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::try_join_all;
use trtfarm_base::text::{closest, join};
use trtfarm_base::time::Clock;
use trtfarm_core::api::{Release, SignedPlan};
use trtfarm_core::name::{Name, Namespace, Tag};
use trtfarm_core::record::Manifest;
use trtfarm_core::selector::Selector;
use trtfarm_core::signing::Signer;
use trtfarm_core::tag::TagRevision;
use trtfarm_core::{Code, Digest, Problem, Result, choose};
use trtfarm_store::Store;

pub use self::by_hand::Mover;
pub use self::measurements::Measurements;
pub(crate) use self::together::MovePlan;
use crate::auth::{Auth, Caller};
use crate::directory::TargetDirectory;
use crate::plans::Plans;

/// The most tags that move or are read as one.
const MAX_TAGS: usize = 1000;
const TAGS_AT_ONCE: usize = 16;
/// How many names are looked through for one that a misspelt name is near to.
const NAMES_FOR_A_HINT: usize = 1000;
const TAGS_IN_A_HINT: usize = 20;

pub struct Releases {
    pub(crate) store: Arc<Store>,
    pub(crate) plans: Arc<Plans>,
    pub(crate) auth: Arc<Auth>,
    pub(crate) directory: Arc<dyn TargetDirectory>,
    pub(crate) signer: Arc<Signer>,
    pub(crate) clock: Clock,
}

impl Releases {
    pub async fn release(&self, name: &Name, tag: &Tag, number: Option<u64>) -> Result<Release> {
        let read = || async { self.signed_release(&self.numbered(name, tag, number).await?).await };
        self.store.read_ahead(read).await
    }

    /// The newest revision, unless `number` is given. A deleted tag has none.
    pub(crate) async fn numbered(
        &self,
        name: &Name,
        tag: &Tag,
        number: Option<u64>,
    ) -> Result<TagRevision> {
        let mut revision = self.revision(name, tag).await?;
        if number.is_some() {
            revision = self.revision_at(name, tag, number).await?;
        }
        if revision.deleted {
            return Err(deleted(&revision));
        }
        Ok(revision)
    }

    async fn signed_release(&self, revision: &TagRevision) -> Result<Release> {
        let namespace = &revision.name.namespace;
        let plans = revision.manifests.values().map(|digest| self.signed_plan(namespace, *digest));
        let (signed, plans, keys) = tokio::try_join!(
            self.store.signed_revision(revision),
            try_join_all(plans),
            self.store.keys()
        )?;
        Ok(Release { revision: Some(signed), plans, keys })
    }

    /// The manifests whose plan is the file `plan`.
    pub async fn release_of(&self, caller: &Caller, plan: Digest) -> Result<Release> {
        let one = async |namespace: &Namespace, digest| {
            let (manifest, may_have, signed) = tokio::join!(
                self.store.find_manifest(namespace, digest),
                self.auth.may_have(caller, namespace, digest),
                self.signed_plan(namespace, digest)
            );
            let is_it = manifest?.is_some_and(|it| it.product.plan.sha256 == plan) && may_have?;
            is_it.then_some(signed).transpose()
        };
        let within = async |namespace: Namespace| {
            let digests = self.store.manifests_with_output(&namespace, plan).await?;
            try_join_all(digests.into_iter().map(|digest| one(&namespace, digest))).await
        };
        let all = async {
            try_join_all(self.auth.namespaces_of(caller).await?.into_iter().map(within)).await
        };
        let (all, keys) = tokio::try_join!(all, self.store.keys())?;
        let plans: Vec<SignedPlan> = all.into_iter().flatten().flatten().collect();
        if plans.is_empty() {
            return Err(Problem::new(Code::NotFound, format!("no plan has the digest {plan}"))
                .hint("`trtfarm plans --json` lists the digests."));
        }
        Ok(Release { revision: None, plans, keys })
    }

    /// The manifest of the one plan under a tag that `selector` matches.
    pub async fn choose(
        &self,
        name: &Name,
        tag: &Tag,
        selector: &Selector,
        allow_imported: bool,
    ) -> Result<Manifest> {
        let revision = self.revision(name, tag).await?;
        let manifests =
            revision.manifests.values().map(|digest| self.store.manifest(&name.namespace, *digest));
        let mut manifests = try_join_all(manifests).await?;
        let plans: Vec<_> = manifests.iter().map(choose::Plan::from).collect();
        let index = choose::by_selector(&plans, selector, &format!("{name}:{tag}"))?;
        let manifest = manifests.swap_remove(index);
        if manifest.imported && !allow_imported {
            let digest = revision.manifests[manifest.target.id()];
            if self.store.verifications(&name.namespace, digest).await?.is_empty() {
                return Err(choose::unverified(
                    &format!("{name}:{tag}"),
                    &manifest.target,
                    "allow_imported=true",
                ));
            }
        }
        Ok(manifest)
    }

    async fn signed_plan(&self, namespace: &Namespace, digest: Digest) -> Result<SignedPlan> {
        let (manifest, verifications) = tokio::try_join!(
            self.store.signed_manifest(namespace, digest),
            self.store.signed_verifications(namespace, digest)
        )?;
        Ok(SignedPlan { manifest, verifications })
    }

    pub(crate) async fn revision(&self, name: &Name, tag: &Tag) -> Result<TagRevision> {
        match self.store.live_revision(name, tag).await? {
            Some(revision) => Ok(revision),
            None => Err(self.no_such_tag(name, tag).await?),
        }
    }

    /// The error for a tag that does not exist, with a hint at those that do.
    async fn no_such_tag(&self, name: &Name, tag: &Tag) -> Result<Problem> {
        if let Some(deletion) = self.store.revision(name, tag).await?.filter(|it| it.deleted) {
            return Ok(deleted(&deletion));
        }
        let mut tags = self.store.tags(name).await?;
        // Those of closed pull requests pile up, and would crowd out the rest.
        tags.sort_by_key(|tag| tag.as_str().len());
        tags.truncate(TAGS_IN_A_HINT);
        let live = try_join_all(tags.iter().map(|tag| self.store.live_revision(name, tag))).await?;
        let tags = BTreeSet::from_iter(live.into_iter().flatten().map(|revision| revision.tag));
        let hint = if tags.is_empty() {
            let others = self.store.names_after(&name.namespace, None, NAMES_FOR_A_HINT).await?;
            let names = Vec::from_iter(others.iter().filter(|it| *it != name).map(Name::to_string));
            match closest(&name.to_string(), names.iter().map(String::as_str)) {
                Some(near) => format!("Did you mean `{near}`?"),
                None => "A tag appears once every target of its build has succeeded. See `trtfarm tag list`.".into(),
            }
        } else {
            format!("Its tags are: {}.", join(tags, ", "))
        };
        Ok(Problem::new(Code::NotFound, format!("there is no {name}:{tag}")).hint(hint))
    }
}

fn deleted(TagRevision { name, tag, number, .. }: &TagRevision) -> Problem {
    Problem::new(Code::NotFound, format!("{name}:{tag} was deleted, as its revision {number}"))
        .hint(format!("Until the next gc, `trtfarm tag restore {name}:{tag}` undoes that."))
}

pub(crate) fn check_count(tags: usize) -> Result<()> {
    if (1..=MAX_TAGS).contains(&tags) {
        return Ok(());
    }
    Err(Problem::input(format!("one call takes 1 to {MAX_TAGS} tags, and this has {tags}")))
}
