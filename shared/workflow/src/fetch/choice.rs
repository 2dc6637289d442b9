//! Which of a release's plans a fetch takes.

use trtfarm_client::Client;
use trtfarm_core::choose;
use trtfarm_core::record::Level;
use trtfarm_core::selector::Selector;
use trtfarm_core::target::Target;
use trtfarm_core::version::{ComputeCapability, Flavor};
use trtfarm_core::{Code, Digest, Result};
use trtfarm_host::toolchain;

use super::{Asked, Fetch};
use crate::Context;
use crate::deliver::layout::{Layout, Served};
use crate::deliver::{Origin, Plan};

pub struct Chooser<'a> {
    client: &'a Client,
    args: &'a Fetch,
    has_farm: bool,
    named: Vec<Selector>,
    /// For each of this host's GPUs that is to be served, its targets.
    gpus: Vec<Vec<Target>>,
}

#[derive(Clone, Copy)]
enum Device<'a> {
    Named(&'a Selector),
    /// One of this host's GPUs, with its targets.
    Own(&'a [Target]),
}

impl<'a> Chooser<'a> {
    pub async fn new(context: &Context<'_>, origin: &'a Origin, args: &'a Fetch) -> Result<Self> {
        let (local, named): (Vec<_>, Vec<_>) =
            context.selectors(&args.target)?.into_iter().partition(Selector::is_local);
        let by_digest = matches!(args.plan, Some(Asked::Plan(_)));
        let mut gpus = Vec::new();
        if !local.is_empty() || (named.is_empty() && !by_digest) {
            let host = context.host().await?;
            // An interpreter that was named is the one that will load the plan.
            let looks = !host.gpus.is_empty() && context.toolchains.named.is_empty();
            gpus = host.runtime_targets(&if looks { toolchain::libraries() } else { Vec::new() });
            gpus.resize(
                if args.layout == Layout::Triton { gpus.len().max(1) } else { 1 },
                Vec::new(),
            );
            for targets in &mut gpus {
                targets
                    .retain(|target| local.iter().all(|local| local.matches_but_for_gpu(target)));
            }
        }
        Ok(Self { client: &origin.client, args, has_farm: origin.is_remote(), named, gpus })
    }

    /// Changes whenever the same release could give other plans.
    pub fn identity(&self) -> Digest {
        Digest::of_json("choice", &(&self.named, &self.gpus))
    }

    pub async fn choose<'p>(
        &self,
        all: &'p [Plan],
        what: &str,
        by_digest: bool,
    ) -> Result<Vec<Served<'p>>> {
        // One plan can have several manifests for a target, as after a rebuild to the same bytes.
        let mut all: Vec<&Plan> = all.iter().collect();
        all.sort_by_key(|plan| (plan.manifest.target.id(), std::cmp::Reverse(plan.level)));
        all.dedup_by_key(|plan| plan.manifest.target.id());
        // A digest is a request for those very bytes.
        let is_allowed =
            |plan: &&Plan| plan.level > Level::Imported || self.args.allow_imported || by_digest;
        let allowed: Vec<&Plan> = all.iter().copied().filter(is_allowed).collect();
        match self.among(&allowed, what).await {
            Err(refusal)
                if allowed.len() < all.len()
                    && matches!(refusal.code, Code::NotFound | Code::NoSuchTarget) =>
            {
                let served = self.among(&all, what).await?;
                let imported = served.iter().find(|it| it.manifest.imported).unwrap_or(&served[0]);
                Err(choose::unverified(what, &imported.manifest.target, "--allow-imported"))
            }
            answer => answer,
        }
    }

    async fn among<'p>(&self, all: &[&'p Plan], what: &str) -> Result<Vec<Served<'p>>> {
        // A plan that the layout's consumer cannot load is taken only where there is no other.
        let mut loadable = all.to_vec();
        if self.args.layout.loads_only_classic() {
            loadable.retain(|plan| plan.manifest.target.flavor == Flavor::Classic);
        }
        if loadable.is_empty() {
            loadable = all.to_vec();
        }
        let named = self.named.iter().map(Device::Named);
        let mut chosen = Vec::new();
        for device in named.chain(self.gpus.iter().map(|own| Device::Own(own))) {
            chosen.push(match self.for_device(&loadable, device, what).await {
                Err(miss)
                    if matches!(miss.code, Code::NotFound | Code::NoSuchTarget)
                        && loadable.len() < all.len() =>
                {
                    self.for_device(all, device, what).await?
                }
                answer => answer?,
            });
        }
        if let Some(Plan { manifest, .. }) = loadable.first().filter(|_| chosen.is_empty()) {
            chosen.push(Served { manifest, capability: manifest.target.compute_capability });
        }
        Ok(chosen)
    }

    async fn for_device<'p>(
        &self,
        all: &[&'p Plan],
        device: Device<'_>,
        what: &str,
    ) -> Result<Served<'p>> {
        let plans: Vec<choose::Plan<'_>> = all.iter().map(|plan| (&plan.manifest).into()).collect();
        let (index, capability) = match device {
            Device::Named(selector) => self.for_selector(&plans, selector, what).await?,
            Device::Own(own) => (self.for_gpu(&plans, own, what).await?, own[0].compute_capability),
        };
        Ok(Served { manifest: &all[index].manifest, capability })
    }

    async fn known_targets(&self) -> Result<Vec<Target>> {
        Ok(self.client.targets().await?.targets.into_iter().map(|status| status.target).collect())
    }

    /// The plan built for `selector`, or else one that loads on the one device that it names.
    async fn for_selector(
        &self,
        plans: &[choose::Plan<'_>],
        selector: &Selector,
        what: &str,
    ) -> Result<(usize, ComputeCapability)> {
        let refusal = match choose::by_selector(plans, selector, what) {
            Err(refusal) if refusal.code == Code::NotFound => refusal,
            answer => return answer.map(|index| (index, plans[index].target.compute_capability)),
        };
        let mut named = self.known_targets().await?;
        named.retain(|target| target.is_device() && selector.matches(target));
        match &named[..] {
            [device] => Ok((choose::for_device(plans, device, what)?, device.compute_capability)),
            _ => Err(refusal),
        }
    }

    async fn for_gpu(
        &self,
        plans: &[choose::Plan<'_>],
        own: &[Target],
        what: &str,
    ) -> Result<usize> {
        match choose::for_host(plans, own, what) {
            Err(refusal) if refusal.code == Code::NotFound && self.has_farm => {
                Err(choose::with_missing_builder(refusal, own, &self.known_targets().await?))
            }
            answer => answer,
        }
    }
}
