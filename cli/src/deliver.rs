//! Checks a plan's signed records, and writes its files.

use std::path::Path;

use trtfarm_client::Client;
use trtfarm_client::download::is_in_place;
use trtfarm_core::name::{Name, Reference};
use trtfarm_core::record::Manifest;
use trtfarm_core::tag::TagRevision;
use trtfarm_core::{Code, Digest, Problem, Result};

use crate::ui::Ui;

/// The name of a plan's file in a folder of plans.
pub fn file_name(name: &Name, manifest: &Manifest) -> String {
    let is_plain = |text: &&str| {
        (1..=16).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_alphanumeric())
    };
    let extension = manifest.product.extension.as_deref().filter(is_plain).unwrap_or("plan");
    format!("{}.{}.{extension}", name.model, manifest.target.id())
}

/// The manifests that `reference` names, with their digests, once the signatures from it to each
/// of them hold.
pub async fn manifests(client: &Client, reference: &Reference) -> Result<Vec<(Digest, Manifest)>> {
    let release = client.release(reference).await?;
    let revision: Option<TagRevision> =
        release.revision.map(|signed| signed.open(&release.keys)).transpose()?;
    let mut manifests = Vec::new();
    for plan in release.plans {
        let (digest, manifest): (_, Manifest) =
            (plan.manifest.digest(), plan.manifest.open(&release.keys)?);
        let belongs = match reference {
            Reference::Plan(sha256) => manifest.product.plan.sha256 == *sha256,
            Reference::Tagged(name, tag) => revision.as_ref().is_some_and(|revision| {
                (&revision.name, &revision.tag) == (name, tag)
                    && revision.manifests.get(manifest.target.id()) == Some(&digest)
            }),
        };
        if !belongs {
            return Err(Problem::new(
                Code::Corrupt,
                format!("manifest {} is not one of {reference}", digest.short()),
            )
            .hint("The store was changed or damaged. Restore it, or build again with --rebuild."));
        }
        manifests.push((digest, manifest));
    }
    Ok(manifests)
}

/// Puts the plan at `path` and its companions beside it, and returns the bytes downloaded. Nothing
/// is replaced until every file has arrived and been checked.
pub async fn write(client: &Client, ui: &Ui, manifest: &Manifest, path: &Path) -> Result<u64> {
    let companions = manifest.product.companions.iter();
    let files =
        companions.map(|companion| (companion.file, path.with_file_name(companion.path.as_str())));
    let (mut staged, mut downloaded) = (Vec::new(), 0);
    for (blob, path) in files.chain([(manifest.product.plan, path.to_owned())]) {
        if !is_in_place(&path, blob).await {
            let meter = ui.meter(&path.display().to_string());
            let count = |bytes| meter.count("fetching", bytes, Some(blob.size));
            staged.push(client.download(&manifest.namespace, blob, &path, &count).await?);
            downloaded += blob.size;
        }
    }
    for file in staged {
        file.commit().await?;
    }
    Ok(downloaded)
}
