//! What an attempt at a job is given to start from.

use trtfarm_core::file::Blob;
use trtfarm_core::job::JobKind;
use trtfarm_core::record::{JobRecord, Manifest, Product};
use trtfarm_core::recovery::BuilderTuning;
use trtfarm_core::target::Capabilities;
use trtfarm_core::{Digest, Result};

use super::Plans;

const MAX_TIMING_CACHES: usize = 8;

pub(crate) enum StartingPoint {
    /// The plan is there, and is only to be verified or timed.
    Plan { manifest: Digest, product: Box<Product> },
    /// A twin has built it. It becomes the target's once it has run there.
    FromTwin(Box<Product>),
    /// The plan is to be made: from `refittable` if it can be, or else with these caches, newest first.
    Sources { refittable: Option<Box<Product>>, timing_caches: Vec<Blob> },
    /// The plan that was to be timed has been collected.
    Gone,
}

impl StartingPoint {
    pub fn files(&self) -> Vec<Blob> {
        match self {
            Self::Plan { product, .. } | Self::FromTwin(product) => product.files().collect(),
            Self::Sources { refittable, timing_caches } => {
                let of_plan = refittable.iter().flat_map(|product| product.files());
                of_plan.chain(timing_caches.iter().copied()).collect()
            }
            Self::Gone => Vec::new(),
        }
    }
}

impl Plans {
    /// Another job may have built the plan since this one was started to.
    pub(crate) async fn starting_point(&self, job: &JobRecord) -> Result<StartingPoint> {
        let namespace = &job.id.namespace;
        let other = async {
            let Some(digest) = job.starts_from else { return Ok(None) };
            self.store.find_manifest(namespace, digest).await
        };
        if job.kind() == JobKind::Benchmark {
            return Ok(match job.starts_from.zip(other.await?) {
                Some((manifest, stored)) => {
                    StartingPoint::Plan { manifest, product: Box::new(stored.product) }
                }
                None => StartingPoint::Gone,
            });
        }
        let caches = async {
            if !Capabilities::of(&job.target).times_tactics() {
                return Ok(Vec::new());
            }
            self.store.timing_caches(namespace, job.target.id()).await
        };
        let built = self.store.generation(namespace, job.key, job.generation);
        let (built, mut timing_caches, other) = tokio::try_join!(built, caches, other)?;
        timing_caches.truncate(MAX_TIMING_CACHES);
        Ok(match (built, other) {
            // Whatever has been stored since, so that a result is known to be about this plan.
            (_, Some(of_twin)) if job.kind() == JobKind::Verify => {
                StartingPoint::FromTwin(Box::new(taken_over(of_twin, job)))
            }
            (Some(manifest), _) => {
                let product = Box::new(self.store.manifest(namespace, manifest).await?.product);
                StartingPoint::Plan { manifest, product }
            }
            (None, other) => {
                let refittable = other.map(|stored| Box::new(stored.product));
                StartingPoint::Sources { refittable, timing_caches }
            }
        })
    }
}

/// A twin's plan, with what the farm chose for it among its settings.
fn taken_over(of_twin: Manifest, job: &JobRecord) -> Product {
    let Manifest { mut product, spec, target, .. } = of_twin;
    let (used, asked) = (&spec.options, &job.spec.options);
    let recorded = product.settings.get("retuned").cloned();
    let mut tuning: BuilderTuning =
        recorded.and_then(|it| serde_json::from_value(it).ok()).unwrap_or_default();
    tuning.without_libraries |= used.tactic_sources != asked.tactic_sources;
    if asked.workspace.is_none() {
        tuning.workspace = used.workspace.or(tuning.workspace);
    }
    if tuning != BuilderTuning::default() {
        product.settings.insert("retuned".into(), serde_json::json!(tuning));
    }
    product.lineage.built_on = Some(target);
    product
}
