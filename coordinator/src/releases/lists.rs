//! Lists of tags and of their plans, a page of models at a time.

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use trtfarm_core::api::{self, TagStatus, TaggedPlan, Tags};
use trtfarm_core::name::Namespace;
use trtfarm_core::name::{Name, Tag};
use trtfarm_core::scope::{NamePattern, TagPattern};
use trtfarm_core::tag::TagRevision;
use trtfarm_core::{Digest, Result};

use super::Releases;
use crate::auth::Caller;
use crate::plans::StoredPlan;

const NAMES_PER_PAGE: usize = 50;
/// How many are listed at a time once it is clear that not all are wanted.
const NAMES_PER_SEARCH: usize = 1000;
const NAMESPACES_AT_ONCE: usize = 16;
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
        let is_wanted =
            |name: &Name| caller.scope.has_name(name) && pattern.is_none_or(|it| it.matches(name));
        let mut names = Vec::new();
        for some in namespaces.chunks(NAMESPACES_AT_ONCE) {
            let each = some.iter().map(|namespace| self.first_names(namespace, after, &is_wanted));
            names.extend(try_join_all(each).await?.concat());
            if names.len() > NAMES_PER_PAGE {
                break;
            }
        }
        let next = (names.len() > NAMES_PER_PAGE).then(|| names[NAMES_PER_PAGE - 1].clone());
        names.truncate(NAMES_PER_PAGE);
        Ok((names, next))
    }

    /// Enough of a namespace's wanted names to fill a page and show that more follow, if it has them.
    async fn first_names(
        &self,
        namespace: &Namespace,
        after: Option<&Name>,
        is_wanted: &(dyn Fn(&Name) -> bool + Sync),
    ) -> Result<Vec<Name>> {
        let mut after = after.filter(|it| it.namespace == *namespace).map(|it| it.model.clone());
        let mut names = Vec::new();
        let mut count = NAMES_PER_PAGE + 1;
        loop {
            let page = self.store.names_after(namespace, after.as_ref(), count).await?;
            names.extend(page.iter().filter(|name| is_wanted(name)).cloned());
            if page.len() < count || names.len() > NAMES_PER_PAGE {
                return Ok(names);
            }
            after = page.last().map(|last| last.model.clone());
            count = NAMES_PER_SEARCH;
        }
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
        let read = || async {
            let (names, next) = self.page_of_names(caller, names, after).await?;
            let each = names.iter().map(|name| self.tags_of(caller, name, tags));
            Result::Ok((try_join_all(each).await?, next))
        };
        let (all, next) = self.store.read_ahead(read).await?;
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
        let read = || async {
            let (names, next) = self.page_of_names(caller, only.as_ref(), after).await?;
            let plans = try_join_all(names.iter().map(|name| self.plans_of(caller, name))).await?;
            Ok(api::Plans { plans: plans.concat(), next })
        };
        self.store.read_ahead(read).await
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
