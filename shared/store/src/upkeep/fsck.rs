//! Reads every stored byte, and works out which plans the damage affects.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use trtfarm_core::api::{AffectedPlan, Checked, Damage};
use trtfarm_core::file::Blob;
use trtfarm_core::name::Namespace;
use trtfarm_core::record::{self, Manifest, Verification};
use trtfarm_core::signing::{PublicKey, Signable};
use trtfarm_core::tag::TagRevision;
use trtfarm_core::{Code, Digest, Result};

use super::each;
use super::inventory::{Content, Inventory, Object, Place};
use crate::files::{chunk_path, index_path};
use crate::jobs::job_folder;
use crate::objects::Entry;
use crate::plans::manifest_path;
use crate::{Store, checksum};

const FARM_FOLDERS: [&str; 8] =
    ["keys", "open", "retired", "retired-keys", "revoked", "targets", "tasks", "tokens"];
const QUARANTINE: &str = "quarantine";

/// What one object is, or what is wrong with it. `None` if it has gone since it was listed.
type Examined = Option<Result<Object, Damage>>;

fn damage(path: &str, why: &str) -> Damage {
    Damage { path: path.to_owned(), why: why.to_owned(), repaired: false }
}

impl Store {
    pub async fn check(&self, repair: bool) -> Result<Checked> {
        let (mut checked, mut entries) = (Checked::default(), Vec::new());
        for folder in FARM_FOLDERS {
            entries.extend(self.objects.entries(folder).await?);
        }
        if let Some(bytes) = self.objects.bytes("farm.json").await? {
            entries.push(Entry {
                path: "farm.json".into(),
                size: bytes.len() as u64,
                written: super::now(),
            });
        }
        self.examine_all(entries, None, &mut checked).await?;
        // With a damaged key, every signature would seem to be false.
        if checked.damaged.iter().all(|it| !it.path.starts_with("keys/")) {
            let keys = self.keys().await?;
            for namespace in self.namespaces().await? {
                let entries = self.objects.entries(&format!("ns/{namespace}")).await?;
                let inventory =
                    self.examine_all(entries, Some((&namespace, &keys)), &mut checked).await?;
                self.follow_references(&namespace, &inventory, repair, &mut checked).await?;
            }
        }
        // Removing one of these would change who is trusted.
        let must_stay = |path: &str| {
            ["farm.json", "keys/", "revoked/", "retired-keys/"]
                .iter()
                .any(|it| path.starts_with(it))
        };
        for damage in checked.damaged.iter_mut().filter(|it| repair && !must_stay(&it.path)) {
            self.quarantine(&damage.path).await?;
            damage.repaired = true;
        }
        Ok(checked)
    }

    async fn quarantine(&self, path: &str) -> Result<()> {
        if let Some(bytes) = self.objects.bytes(path).await? {
            self.objects.create_bytes(&format!("{QUARANTINE}/{path}"), bytes).await?;
        }
        self.objects.delete(path).await
    }

    async fn examine_all(
        &self,
        entries: Vec<Entry>,
        within: Option<(&Namespace, &[PublicKey])>,
        checked: &mut Checked,
    ) -> Result<Inventory> {
        checked.objects += entries.len() as u64;
        checked.bytes += entries.iter().map(|entry| entry.size).sum::<u64>();
        let mut inventory = Inventory::default();
        for examined in
            each(entries, |entry| self.examine(entry, within)).await?.into_iter().flatten()
        {
            match examined {
                Ok(object) => inventory.objects.push(object),
                Err(damage) => checked.damaged.push(damage),
            }
        }
        inventory.objects.sort_by(|a, b| a.entry.path.cmp(&b.entry.path));
        Ok(inventory)
    }

    async fn examine(
        &self,
        entry: Entry,
        within: Option<(&Namespace, &[PublicKey])>,
    ) -> Result<Examined> {
        let (path, place) = (entry.path.as_str(), Place::of(&entry.path));
        let Some(bytes) = self.objects.bytes(path).await? else { return Ok(None) };
        let is_whole = match &place {
            Place::Chunk(digest)
            | Place::Manifest(digest)
            | Place::Verification { own: digest, .. } => Digest::of(&bytes) == *digest,
            Place::Revision => true,
            _ if path.ends_with("/log.txt") => checksum::unseal_log(&bytes).1,
            _ if path.ends_with(".json") && !bytes.is_empty() => {
                checksum::unseal(&bytes).1 == Some(true)
            }
            Place::File(_) | Place::Generation(_) | Place::Signature(_) | Place::Run => false,
            // A marker, or a file that trtfarm did not put there.
            _ => true,
        };
        let is_signed = match (&place, within.filter(|_| is_whole)) {
            (Place::Manifest(_), Some(within)) => self.is_signed::<Manifest>(within, path).await?,
            (Place::Verification { .. }, Some(within)) => {
                self.is_signed::<Verification>(within, path).await?
            }
            (Place::Revision, Some(within)) => self.is_signed::<TagRevision>(within, path).await?,
            _ => true,
        };
        let why = match (is_whole, is_signed) {
            (false, _) => "its bytes are not those that were stored",
            (_, false) if !self.objects.exists(path).await? => return Ok(None),
            (_, false) => "it has no valid signature",
            _ => {
                if path.ends_with(".json") && !bytes.is_empty() {
                    record::decode::<serde::de::IgnoredAny>(&bytes, path)?;
                }
                match Content::parse(path, &place, &bytes) {
                    Ok(content) => {
                        return Ok(Some(Ok(Object { entry, place, content: Arc::new(content) })));
                    }
                    Err(_) => "it is not the record that belongs there",
                }
            }
        };
        Ok(Some(Err(damage(path, why))))
    }

    async fn is_signed<T: Signable>(
        &self,
        (namespace, keys): (&Namespace, &[PublicKey]),
        path: &str,
    ) -> Result<bool> {
        match self.signed(namespace, path, None).await.and_then(|signed| signed.open::<T>(keys)) {
            Err(problem) if problem.code != Code::Corrupt => Err(problem),
            opened => Ok(opened.is_ok()),
        }
    }

    /// Whether `part` is damaged or gone while `owner` is still there. Builds and garbage collection
    /// go on meanwhile, so what the listing lacks is asked for again.
    async fn lacks(
        &self,
        owner: &str,
        part: &str,
        whole: &HashSet<&str>,
        damaged: &HashSet<String>,
    ) -> Result<bool> {
        Ok(!whole.contains(part)
            && (damaged.contains(part)
                || (!self.objects.exists(part).await? && self.objects.exists(owner).await?)))
    }

    async fn follow_references(
        &self,
        namespace: &Namespace,
        inventory: &Inventory,
        repair: bool,
        checked: &mut Checked,
    ) -> Result<()> {
        let mut whole: HashSet<&str> =
            inventory.objects.iter().map(|it| it.entry.path.as_str()).collect();
        let mut damaged: HashSet<String> =
            checked.damaged.iter().map(|it| it.path.clone()).collect();
        for Object { entry, place, content } in &inventory.objects {
            let (Place::File(_), Content::Chunks(_, chunks)) = (place, &**content) else {
                continue;
            };
            for chunk in chunks {
                if self.lacks(&entry.path, &chunk_path(namespace, *chunk), &whole, &damaged).await?
                {
                    checked.damaged.push(damage(
                        &entry.path,
                        &format!("its chunk {} is damaged or missing", chunk.short()),
                    ));
                    whole.remove(entry.path.as_str());
                    damaged.insert(entry.path.clone());
                    break;
                }
            }
        }

        let mut affected = BTreeMap::<Digest, AffectedPlan>::new();
        let blank = |manifest| AffectedPlan {
            manifest,
            sha256: None,
            target: None,
            tags: Vec::new(),
            is_hit: false,
            only_sources: false,
        };
        for Object { entry, place, content } in &inventory.objects {
            let (Place::Manifest(digest), Content::Manifest(manifest)) = (place, &**content) else {
                continue;
            };
            let file = |blob: Blob| index_path(namespace, blob.sha256);
            let own = manifest
                .product
                .files()
                .map(file)
                .chain([format!("{}/job.json", job_folder(&manifest.job))]);
            let sources = manifest.spec.sources.iter().map(|source| (file(source.file), true));
            let parts: Vec<(String, bool)> = own.map(|path| (path, false)).chain(sources).collect();
            for (part, only_sources) in parts {
                if self.lacks(&entry.path, &part, &whole, &damaged).await? {
                    let (sha256, target) =
                        (Some(manifest.product.plan.sha256), Some(manifest.target.clone()));
                    affected.insert(
                        *digest,
                        AffectedPlan { sha256, target, only_sources, ..blank(*digest) },
                    );
                    break;
                }
            }
        }

        // What leads to a plan: each key's generations, and each tag's newest revision.
        let mut ways: Vec<(&Object, Digest, Option<String>)> = Vec::new();
        for object in &inventory.objects {
            if let Content::Generation(manifest) = *object.content {
                ways.push((object, manifest, None));
            }
        }
        for (object, it) in inventory.tags().iter().filter_map(|revisions| revisions.last()) {
            ways.extend(
                it.manifests
                    .values()
                    .map(|manifest| (*object, *manifest, Some(format!("{}:{}", it.name, it.tag)))),
            );
        }
        let mut unusable = Vec::new();
        for (Object { entry, .. }, manifest, tag) in ways {
            if self
                .lacks(&entry.path, &manifest_path(namespace, manifest), &whole, &damaged)
                .await?
            {
                affected.entry(manifest).or_insert_with(|| blank(manifest));
            }
            match (affected.get_mut(&manifest), tag) {
                (Some(plan), Some(tag)) => plan.tags.push(tag),
                (Some(plan), None) if repair && !plan.only_sources => {
                    unusable.push(entry.path.as_str())
                }
                (Some(plan), None) => plan.is_hit = true,
                (None, _) => {}
            }
        }
        for generation in unusable {
            self.quarantine(generation).await?;
        }
        checked.plans.extend(affected.into_values());
        Ok(())
    }
}
