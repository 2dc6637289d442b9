//! Looking back on a tag.

use futures::future::try_join_all;
use trtfarm_core::api::{History, ReleasedPlan, Revision};
use trtfarm_core::name::{Name, Tag};
use trtfarm_core::provenance::Provenance;
use trtfarm_core::record::Manifest;
use trtfarm_core::spec::Role;
use trtfarm_core::tag::{self, TagRevision};
use trtfarm_core::{Code, Digest, Problem, Result};

use super::Releases;
use crate::plans::StoredPlan;

/// How many revisions are searched for earlier releases.
const LOOK_BACK: u64 = 200;

impl Releases {
    /// Up to `limit` revisions, from `newest` down.
    pub async fn history(
        &self,
        name: &Name,
        tag: &Tag,
        newest: Option<u64>,
        limit: u64,
    ) -> Result<History> {
        let newest = self.revision_at(name, tag, newest).await?.number;
        let revisions = self.store.revisions(name, tag, newest, limit).await?;
        Ok(History { revisions: try_join_all(revisions.iter().map(|it| self.describe(it))).await? })
    }

    /// `current` and the revisions before it, newest first.
    pub(super) async fn looking_back(&self, current: &TagRevision) -> Result<Vec<TagRevision>> {
        self.store.revisions(&current.name, &current.tag, current.number, LOOK_BACK).await
    }

    /// The `count` releases before `current`, newest first.
    pub(crate) async fn earlier(
        &self,
        current: &TagRevision,
        count: usize,
    ) -> Result<Vec<TagRevision>> {
        let history = if count == 0 { Vec::new() } else { self.looking_back(current).await? };
        Ok(tag::earlier_releases(&history).into_iter().take(count).cloned().collect())
    }

    /// The newest revision unless `number` is given. It may be a deletion.
    pub(crate) async fn revision_at(
        &self,
        name: &Name,
        tag: &Tag,
        number: Option<u64>,
    ) -> Result<TagRevision> {
        let Some(newest) = self.store.revision(name, tag).await? else {
            return Err(self.no_such_tag(name, tag).await?);
        };
        let Some(number) = number.filter(|number| *number != newest.number) else {
            return Ok(newest);
        };
        self.store.revisions(name, tag, number, 1).await?.pop().ok_or_else(|| {
            Problem::new(Code::NotFound, format!("{name}:{tag} has no revision {number}"))
                .hint(format!("`trtfarm tag history {name}:{tag}` lists those that garbage collection has left."))
        })
    }

    pub(crate) async fn manifests(&self, revision: &TagRevision) -> Result<Vec<Manifest>> {
        let read = |digest: &Digest| self.store.manifest(&revision.name.namespace, *digest);
        try_join_all(revision.manifests.values().map(read)).await
    }

    pub(crate) async fn describe(&self, revision: &TagRevision) -> Result<Revision> {
        let namespace = &revision.name.namespace;
        let one = |digest: Digest| async move {
            let Some(plan) = self.plans.find(namespace, digest).await? else { return Ok(None) };
            let best = plan.best_check().map(|check| check.measurement.clone());
            let StoredPlan { manifest, checks, .. } = plan;
            let model =
                manifest.spec.sources(Role::Model).chain(manifest.spec.sources(Role::Weights));
            Ok::<_, Problem>(Some(ReleasedPlan {
                verification: manifest.level(&checks),
                memory: manifest.memory(&checks),
                latency_ms: best.as_ref().and_then(|it| it.latency_ms),
                gpu_shared: best.as_ref().is_some_and(|it| it.gpu_shared),
                error: best.as_ref().and_then(|it| it.error),
                quantisation_loss_uncounted: manifest.hides_quantisation_loss(best.as_ref()),
                model: model.map(|source| source.file.sha256).collect(),
                target: manifest.target,
                plan: manifest.product.plan,
                job: manifest.job,
                options: manifest.spec.options,
            }))
        };
        Ok(Revision {
            name: revision.name.clone(),
            tag: revision.tag.clone(),
            revision: revision.number,
            moved_by: revision.moved_by.clone(),
            created: revision.created,
            deleted: revision.deleted,
            provenance: Provenance {
                action: revision
                    .provenance
                    .action
                    .clone()
                    .or_else(|| Some(revision.request.clone())),
                ..revision.provenance.clone()
            },
            stranded: Vec::new(),
            has_more_devices: false,
            plans: try_join_all(revision.manifests.values().copied().map(one))
                .await?
                .into_iter()
                .flatten()
                .collect(),
        })
    }
}
