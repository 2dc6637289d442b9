//! Keeps a move by hand from leaving a target without a plan.

use trtfarm_base::text::join;
use trtfarm_core::fleet::Offer;
use trtfarm_core::key::build_key;
use trtfarm_core::record::Manifest;
use trtfarm_core::tag::{self, Move, TagRevision};
use trtfarm_core::{Digest, Problem, Result};

use super::Releases;
use crate::dispatch;

impl Releases {
    /// Gives `next` each target of `current` that it lacks, where that plan has been built since
    /// and is within the budgets of the release.
    pub(super) async fn keep_targets(
        &self,
        current: &TagRevision,
        next: &mut TagRevision,
        force: bool,
    ) -> Result<()> {
        let namespace = &current.name.namespace;
        let (offers, retired, manifests) = tokio::try_join!(
            self.directory.offers(&[]),
            self.store.retired_targets(),
            self.manifests(next)
        )?;
        let source = next.clone();
        let mut dropped = Vec::new();
        let mut findings = Vec::new();
        for (id, digest) in &current.manifests {
            if next.manifests.contains_key(id) || retired.contains(id) {
                continue;
            }
            let Some(outgoing) = self.store.find_manifest(namespace, *digest).await? else {
                continue;
            };
            let template = tag::template(&manifests, &outgoing.target);
            if let Some(template) = template
                && let Some(built) = self.built_like(template, &outgoing, &offers).await?
            {
                let over = self.over_budget(&source, template, built).await?;
                if over.is_empty() {
                    next.adopt(id, built, &source, template.target.id());
                    continue;
                }
                findings.extend(over);
            }
            dropped.push(outgoing.target);
        }
        if dropped.is_empty() || force {
            return Ok(());
        }
        let TagRevision { name, tag, .. } = current;
        let hint = if findings.is_empty() {
            let source = if let Move::Set { from, .. } = &next.moved_by { from } else { tag };
            let flags = join(dropped.iter().map(|target| format!("--target {target}")), " ");
            format!("Build them with `trtfarm tag fill {name}:{source} {flags}`, or add --force.")
        } else {
            let why = join(findings.iter().map(|finding| &finding.message), ". ");
            format!("{why}. Add --force to move it without them.")
        };
        let message =
            format!("that would leave {name}:{tag} with no plan for {}", join(&dropped, ", "));
        Err(Problem::input(message).hint(hint))
    }

    /// The stored plan of `template`'s model and options, for the target of `outgoing`.
    async fn built_like(
        &self,
        template: &Manifest,
        outgoing: &Manifest,
        offers: &[Offer],
    ) -> Result<Option<Digest>> {
        let offer = dispatch::offer_for(&template.spec, None, &outgoing.target, offers);
        let builder =
            offer.map_or(outgoing.builder.clone(), |offer| offer.builder_of(&template.spec));
        let key = build_key(&template.spec, &outgoing.target, &builder);
        Ok(self.store.hit(&template.namespace, key).await?.map(|(_, manifest)| manifest))
    }
}
