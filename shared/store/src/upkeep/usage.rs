//! Works out how much of the store each model and tag holds.

use std::collections::{HashMap, HashSet};

use trtfarm_core::api::{ModelUsage, NamespaceUsage, Share, TagUsage, Usage};
use trtfarm_core::name::Namespace;
use trtfarm_core::{Digest, Result};

use super::content::Content;
use super::inventory::Inventory;
use crate::Store;
use crate::path::Item;

type Chunks = HashSet<Digest>;

impl Store {
    pub async fn usage(&self) -> Result<Usage> {
        let mut usage = Usage::default();
        for namespace in self.namespaces().await? {
            let inventory =
                self.inventory(&namespace, &Inventory::default(), self.clock.now()).await?;
            let own = measure(namespace, &inventory);
            usage.bytes += own.bytes;
            usage.namespaces.push(own);
        }
        Ok(usage)
    }
}

/// The way from a manifest to its bytes.
#[derive(Default)]
struct Parts<'a> {
    files: HashMap<Digest, Vec<Digest>>,
    chunks: HashMap<Digest, &'a [Digest]>,
    sizes: HashMap<Digest, u64>,
    pinned: Vec<Digest>,
}

impl<'a> Parts<'a> {
    fn of(inventory: &'a Inventory) -> Self {
        let mut parts = Self::default();
        for object in &inventory.objects {
            match (object.item(), &*object.content) {
                (Some(Item::Manifest(digest)), Content::Manifest(manifest)) => {
                    let sources = manifest.spec.sources.iter().map(|source| source.file);
                    let files = manifest.product.files().chain(sources).map(|file| file.sha256);
                    parts.files.insert(*digest, files.collect());
                }
                (Some(Item::File(digest)), Content::File { chunks, .. }) => {
                    parts.chunks.insert(*digest, chunks);
                }
                (Some(Item::Chunk(digest)), _) => {
                    parts.sizes.insert(*digest, object.entry.size);
                }
                (Some(Item::Pin { manifest, .. }), _) => parts.pinned.push(*manifest),
                _ => {}
            }
        }
        parts
    }

    fn chunks_of<'m>(&self, manifests: impl Iterator<Item = &'m Digest>) -> Chunks {
        let files: HashSet<&Digest> =
            manifests.filter_map(|it| self.files.get(it)).flatten().collect();
        files
            .into_iter()
            .filter_map(|file| self.chunks.get(file))
            .copied()
            .flatten()
            .copied()
            .collect()
    }

    fn size<'c>(&self, chunks: impl Iterator<Item = &'c Digest>) -> u64 {
        chunks.filter_map(|chunk| self.sizes.get(chunk)).sum()
    }
}

/// How many of `sets` have each chunk.
fn holders<'a>(sets: impl Iterator<Item = &'a Chunks>) -> HashMap<Digest, usize> {
    let mut counts = HashMap::new();
    for chunk in sets.flatten() {
        *counts.entry(*chunk).or_default() += 1;
    }
    counts
}

fn measure(namespace: Namespace, inventory: &Inventory) -> NamespaceUsage {
    let parts = Parts::of(inventory);
    let pinned = parts.chunks_of(parts.pinned.iter());
    let mut tags = Vec::new();
    for revisions in inventory.tags() {
        let chunks = parts.chunks_of(revisions.iter().flat_map(|(_, it)| it.manifests.values()));
        if let Some((_, newest)) = revisions.last().filter(|_| !chunks.is_empty()) {
            tags.push((*newest, chunks));
        }
    }
    let all = holders(tags.iter().map(|(_, chunks)| chunks));
    let share = |within: HashMap<Digest, usize>| {
        let is_own = |chunk: &&Digest| within[*chunk] == all[*chunk] && !pinned.contains(*chunk);
        Share {
            bytes: parts.size(within.keys()),
            own_bytes: parts.size(within.keys().filter(is_own)),
        }
    };

    let mut models = Vec::new();
    for own in tags.chunk_by(|(one, _), (other, _)| one.name == other.name) {
        let tags = own.iter().map(|(newest, chunks)| TagUsage {
            tag: newest.tag.clone(),
            deleted: newest.deleted,
            share: share(holders([chunks].into_iter())),
        });
        models.push(ModelUsage {
            name: own[0].0.name.clone(),
            share: share(holders(own.iter().map(|(_, chunks)| chunks))),
            tags: tags.collect(),
        });
    }
    let bytes = inventory.objects.iter().map(|object| object.entry.size).sum();
    NamespaceUsage { namespace, bytes, untagged_bytes: bytes - parts.size(all.keys()), models }
}
