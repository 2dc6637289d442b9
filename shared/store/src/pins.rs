//! Pins: labelled sets of plans that garbage collection leaves.

use std::collections::BTreeMap;

use trtfarm_core::api::PinSet;
use trtfarm_core::name::{Namespace, Tag};
use trtfarm_core::{Digest, Result};

use crate::Store;

impl Store {
    pub async fn set_pinned(
        &self,
        namespace: &Namespace,
        label: &Tag,
        manifest: Digest,
        pinned: bool,
    ) -> Result<()> {
        let path = format!("ns/{namespace}/pins/{label}/{manifest}");
        if pinned { self.objects.mark(&path).await } else { self.objects.delete(&path).await }
    }

    pub async fn pins(&self, namespace: &Namespace) -> Result<Vec<PinSet>> {
        let mut sets = BTreeMap::<Tag, Vec<Digest>>::new();
        for entry in self.objects.entries(&format!("ns/{namespace}/pins")).await? {
            if let [_, _, _, label, manifest] = entry.path.split('/').collect::<Vec<_>>()[..]
                && let (Ok(label), Ok(manifest)) = (label.parse(), manifest.parse())
            {
                sets.entry(label).or_default().push(manifest);
            }
        }
        Ok(sets
            .into_iter()
            .map(|(label, manifests)| PinSet { namespace: namespace.clone(), label, manifests })
            .collect())
    }
}
