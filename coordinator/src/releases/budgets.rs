//! Holds a plan that is added to a release to the budgets of that release.

use trtfarm_core::limits::Finding;
use trtfarm_core::lock::Pin;
use trtfarm_core::record::Manifest;
use trtfarm_core::tag::{self, TagRevision};
use trtfarm_core::target::Target;
use trtfarm_core::{Digest, Result};

use super::Releases;

impl Releases {
    /// What speaks against adding `plan` to `release`, in which it is modelled on `template`.
    pub(super) async fn over_budget(
        &self,
        release: &TagRevision,
        template: &Manifest,
        plan: Digest,
    ) -> Result<Vec<Finding>> {
        let limits = release.limits_of(template.target.id());
        if !limits.is_set() {
            return Ok(Vec::new());
        }
        let build = self.plans.as_build(&template.namespace, plan).await?;
        let mut findings = limits.check(&build);
        if limits.shared_memory.is_some() {
            let pins = self.neighbours(release, &[&build.target]).await?;
            let others: Vec<_> = pins.iter().map(|pin| (&pin.name, pin.memory)).collect();
            findings.extend(limits.check_shared(&build, &others));
        }
        Ok(findings)
    }

    /// The other models that share a budget with `own` on each of `targets`: those of the namespace
    /// that were released under the same tag with a shared budget. One that has no plan for a
    /// target yet counts with the plan that it would be filled from.
    pub(crate) async fn neighbours(
        &self,
        own: &TagRevision,
        targets: &[&Target],
    ) -> Result<Vec<Pin>> {
        let names = self.store.names(&own.name.namespace).await?;
        let mut pins = Vec::new();
        for name in names.iter().filter(|name| **name != own.name) {
            let Some(revision) = self.store.live_revision(name, &own.tag).await? else { continue };
            let manifests = self.manifests(&revision).await?;
            for target in targets {
                if let Some(nearest) = tag::template(&manifests, target) {
                    pins.extend(self.share_of(&revision, nearest, target).await?);
                }
            }
        }
        Ok(pins)
    }

    /// What `plan`, of `revision`, counts for on `target`, if it was released under a shared budget.
    async fn share_of(
        &self,
        revision: &TagRevision,
        plan: &Manifest,
        target: &Target,
    ) -> Result<Option<Pin>> {
        if revision.limits_of(plan.target.id()).shared_memory.is_none() {
            return Ok(None);
        }
        let digest = revision.manifests[plan.target.id()];
        let build = self.plans.as_build(&plan.namespace, digest).await?;
        Ok(Some(Pin {
            name: revision.name.clone(),
            target: target.id().clone(),
            key: plan.key,
            sha256: plan.product.plan.sha256,
            size: plan.product.plan.size,
            memory: build.gpu_memory(),
            optional: false,
        }))
    }
}
