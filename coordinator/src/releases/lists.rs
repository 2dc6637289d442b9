//! Lists of tags and of their plans, a page of models at a time.

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use trtfarm_core::api::{self, TagStatus, TaggedPlan, Tags};
use trtfarm_core::name::{Name, Tag};
use trtfarm_core::scope::{NamePattern, TagPattern};
use trtfarm_core::tag::TagRevision;
use trtfarm_core::{Digest, Result};

use super::Releases;
use crate::auth::Caller;
use crate::plans::StoredPlan;

const NAMES_PER_PAGE: usize = 50;
/// For each of those names.
const TAGS_AT_ONCE: usize = 4;

impl Releases {
    /// The caller's names after `after`, and the last of them if more follow.
    async fn page_of_names(
        &self,
        caller: &Caller,
        pattern: Option<&NamePattern>,
        after: Option<&Name>,
    ) -> Result<(Vec<Name>, Option<Name>)> {
        if let Some(only) = pattern.and_then(NamePattern::name) {
            return Ok((vec![only], None));
        }
        let mut namespaces = self.auth.namespaces_of(caller).await?;
        namespaces.retain(|namespace| {
            after.is_none_or(|after| *namespace >= after.namespace)
                && pattern.is_none_or(|pattern| pattern.reaches(namespace))
        });
        let mut names = Vec::new();
        for namespace in &namespaces {
            names.extend(self.store.names(namespace).await?);
            names.retain(|name| {
                caller.scope.has_name(name)
                    && after.is_none_or(|after| name > after)
                    && pattern.is_none_or(|pattern| pattern.matches(name))
            });
            if names.len() > NAMES_PER_PAGE {
                break;
            }
        }
        let next = (names.len() > NAMES_PER_PAGE).then(|| names[NAMES_PER_PAGE - 1].clone());
        names.truncate(NAMES_PER_PAGE);
        Ok((names, next))
    }

    /// The newest revision of each of a model's tags that the caller may read, deletions included.
    pub(crate) async fn tags_of(
        &self,
        caller: &Caller,
        name: &Name,
        pattern: Option<&TagPattern>,
    ) -> Result<Vec<TagRevision>> {
        let mut tags = self.store.tags(name).await?;
        tags.retain(|tag| caller.may_read(name, tag) && pattern.is_none_or(|it| it.matches(tag)));
        let read =
            |tag: Tag| async move { self.store.revision(name, &tag).await.map(Vec::from_iter) };
        futures::stream::iter(tags).map(read).buffered(TAGS_AT_ONCE).try_concat().await
    }

    /// The tags that exist, or else those that have been `deleted`.
    pub async fn list_tags(
        &self,
        caller: &Caller,
        (names, tags): (Option<&NamePattern>, Option<&TagPattern>),
        deleted: bool,
        after: Option<&Name>,
    ) -> Result<Tags> {
        let (names, next) = self.page_of_names(caller, names, after).await?;
        let all = try_join_all(names.iter().map(|name| self.tags_of(caller, name, tags))).await?;
        let status = |it: TagRevision| TagStatus {
            name: it.name,
            tag: it.tag,
            revision: it.number,
            created: it.created,
            deleted: it.deleted,
            targets: it.manifests.into_keys().collect(),
            provenance: it.provenance,
        };
        let wanted = all.into_iter().flatten().filter(|it| it.deleted == deleted);
        Ok(Tags { tags: wanted.map(status).collect(), next })
    }

    /// The plans that tags point at, for one name or for a page of names.
    pub async fn list(
        &self,
        caller: &Caller,
        only: Option<Name>,
        after: Option<&Name>,
    ) -> Result<api::Plans> {
        let only = only.as_ref().map(NamePattern::from);
        let (names, next) = self.page_of_names(caller, only.as_ref(), after).await?;
        let plans = try_join_all(names.iter().map(|name| self.plans_of(caller, name))).await?;
        Ok(api::Plans { plans: plans.concat(), next })
    }

    async fn plans_of(&self, caller: &Caller, name: &Name) -> Result<Vec<TaggedPlan>> {
        let describe = |revision: TagRevision| async move { self.tagged_plans(&revision).await };
        let revisions = self.tags_of(caller, name, None).await?;
        futures::stream::iter(revisions).map(describe).buffered(TAGS_AT_ONCE).try_concat().await
    }

    async fn tagged_plans(&self, revision: &TagRevision) -> Result<Vec<TaggedPlan>> {
        let one = async |digest: &Digest| {
            let found = self.plans.find(&revision.name.namespace, *digest).await?;
            Result::Ok(found.map(|StoredPlan { manifest, checks, .. }| TaggedPlan {
                name: revision.name.clone(),
                tag: revision.tag.clone(),
                revision: revision.number,
                verification: manifest.level(&checks),
                plan: manifest.product.plan,
                target: manifest.target,
                job: manifest.job,
                created: manifest.created,
            }))
        };
        Ok(try_join_all(revision.manifests.values().map(one))
            .await?
            .into_iter()
            .flatten()
            .collect())
    }
}
