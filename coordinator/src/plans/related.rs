//! Finds the stored plans of an equal graph: one to refit, and one to compare a refittable plan with.

use futures::{StreamExt, TryStreamExt};
use trtfarm_core::name::Namespace;
use trtfarm_core::options::Options;
use trtfarm_core::record::Manifest;
use trtfarm_core::spec::Spec;
use trtfarm_core::target::Target;
use trtfarm_core::{Digest, Result, refit};

use super::{Plans, StoredPlan};

/// How many of a graph's plans for one target are looked at.
const MOST_READ: usize = 500;
const READ_AT_ONCE: usize = 16;

impl Plans {
    async fn newest_of_graph(
        &self,
        namespace: &Namespace,
        graph: Digest,
        target: &Target,
        is_wanted: impl Fn(&Manifest) -> bool,
    ) -> Result<Option<Digest>> {
        let mut digests = self.store.manifests_of_graph_for(namespace, graph, target.id()).await?;
        digests.truncate(MOST_READ);
        let read = |digest| async move {
            Result::Ok((digest, self.store.find_manifest(namespace, digest).await?))
        };
        let mut stored = futures::stream::iter(digests).map(read).buffered(READ_AT_ONCE);
        let mut newest = None;
        while let Some((digest, manifest)) = stored.try_next().await? {
            newest = newest.max(manifest.filter(&is_wanted).map(|it| (it.job, digest)));
        }
        Ok(newest.map(|(_, digest)| digest))
    }

    /// The manifest of the plan that a model with `graph` can be refitted into.
    pub(crate) async fn to_refit(
        &self,
        namespace: &Namespace,
        graph: Digest,
        spec: &Spec,
        target: &Target,
    ) -> Result<Option<Digest>> {
        self.newest_of_graph(namespace, graph, target, |stored| refit::suits(stored, spec)).await
    }

    /// If `plan` is refittable, the latency of one with the same graph and options that is not.
    /// Figures that were disturbed are not compared.
    pub(crate) async fn unrefittable_latency(&self, plan: &StoredPlan) -> Result<Option<f64>> {
        let steady_latency = |plan: &StoredPlan| {
            let measured = &plan.best_check()?.measurement;
            measured.latency_ms.filter(|_| measured.disturbance().is_none())
        };
        let Manifest { namespace, spec, target, product, .. } = &plan.manifest;
        let Some(graph) = product.graph.filter(|_| spec.options.refit) else { return Ok(None) };
        let options = Options { refit: false, ..spec.in_force(target).options };
        let is_plain = |stored: &Manifest| stored.spec.in_force(target).options == options;
        let plain = match self.newest_of_graph(namespace, graph, target, is_plain).await? {
            Some(digest) => self.find(namespace, digest).await?,
            None => None,
        };
        Ok(steady_latency(plan).and(plain.as_ref().and_then(steady_latency)))
    }
}
