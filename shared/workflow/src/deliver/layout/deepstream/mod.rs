//! An engine with the keys by which DeepStream's nvinfer loads it.

mod keyfile;
mod network;
#[cfg(test)]
mod tests;
mod vet;

use std::path::Path;

use trtfarm_base::text::join;
use trtfarm_core::Result;
use trtfarm_core::record::Manifest;

use self::keyfile::{KeyFile, escape};
use self::network::{GRAY, MAX_BATCH, Network};
use super::settings::Fault;
use super::{Laid, Model, labels};

pub const SUFFIX: &str = ".nvinfer.txt";

// The values of `network-type`.
const DETECTOR: u64 = 0;
const CLASSIFIER: u64 = 1;
/// nvinfer leaves the outputs of such a network as they are.
const OTHER: u64 = 100;

/// Ultralytics' models take pixels from 0 to 1.
const PIXEL_SCALE: f64 = 1.0 / 255.0;
const BOX_PARSERS: [&str; 2] = ["parse-bbox-func-name", "parse-bbox-instance-mask-func-name"];

pub fn says_all_of(new: &str, old: &str) -> bool {
    matches!((KeyFile::parse(new), KeyFile::parse(old)), (Ok(new), Ok(old)) if new.includes(&old))
}

pub fn lay(laid: &mut Laid, model: Model<'_>, manifest: &Manifest, folder: &Path) -> Result<()> {
    let name = model.name;
    let engine = format!("{name}.engine");
    laid.plan(manifest, folder.join(&engine), Vec::new());
    let network = Network::of(manifest);
    let refuse = |fault: Fault| model.refuse(fault);
    let own = KeyFile::parse(model.settings_text()).map_err(refuse)?;
    vet::settings(&own, &network, &engine, &mut laid.warnings).map_err(refuse)?;

    let mut keys = KeyFile::default();
    // nvinfer has no default for it.
    keys.set("gie-unique-id", 1);
    keys.set("model-engine-file", engine);
    describe(&mut keys, &network);
    let mut companions = manifest.product.companions.iter().map(|it| it.path.as_str());
    if let Some(library) = companions.find(|path| path.ends_with(".so")) {
        keys.set("custom-lib-path", escape(library));
    }

    let labels = labels::of(manifest);
    let kind = network_type(&own, manifest, !labels.is_empty()).map_err(refuse)?;
    let is_ultralytics = !labels.is_empty() && manifest.product.metadata.contains_key("task");
    if is_ultralytics {
        keys.set("net-scale-factor", PIXEL_SCALE);
    }
    keys.set("network-type", kind);
    match kind {
        OTHER => keys.set("output-tensor-meta", 1),
        DETECTOR if !labels.is_empty() => keys.set("num-detected-classes", labels.len()),
        _ => {}
    }
    let mut label_file = None;
    if !labels.is_empty() && own.property("labelfile-path").is_none() {
        // A classifier has a line for each output, with that output's classes on it.
        let text = join(labels, if kind == CLASSIFIER { ";" } else { "\n" }) + "\n";
        let file = format!("{name}.labels.txt");
        keys.set("labelfile-path", &file);
        label_file = Some((folder.join(file), text));
    }

    let needs_parser = is_ultralytics && kind == DETECTOR;
    laid.warnings.extend(remarks(model, &own, &keys, &network, needs_parser));
    keys.overlay(own);
    laid.config(model, folder.join(format!("{name}{SUFFIX}")), &keys.to_string(), label_file);
    Ok(())
}

fn describe(keys: &mut KeyFile, network: &Network) {
    if let Some(batch) = network.batch {
        keys.set("batch-size", batch.max.min(MAX_BATCH));
    }
    keys.set("network-mode", network.mode.unwrap_or(0));
    if let Some(image) = network.image {
        keys.set("infer-dims", join(image.dims().map(|axis| axis.opt), ";"));
        if image.is_channels_last {
            keys.set("network-input-order", 1);
        }
        if image.dims()[0].opt == 1 {
            keys.set("model-color-format", GRAY);
        }
    }
    if !network.outputs.is_empty() {
        keys.set("output-blob-names", join(&network.outputs, ";"));
    }
    if let Some(core) = network.dla_core {
        keys.set("enable-dla", 1);
        keys.set("use-dla-core", core);
    }
}

/// nvinfer's default is a detector, which does not start without a number of classes.
fn network_type(own: &KeyFile, manifest: &Manifest, has_labels: bool) -> Result<u64, Fault> {
    if let Some(key) = own.property("network-type") {
        return key.numbers().map(|[kind]| kind);
    }
    let has = |name: &str| own.property(name).is_some();
    let classifies =
        own.property("is-classifier").is_some_and(|it| matches!(&*it.value, "1" | "true"));
    if classifies || manifest.product.metadata.get("task").is_some_and(|task| task == "classify") {
        return Ok(CLASSIFIER);
    }
    let detects = has_labels || has("num-detected-classes") || BOX_PARSERS.into_iter().any(has);
    Ok(if detects { DETECTOR } else { OTHER })
}

/// What the user has yet to do before nvinfer works.
fn remarks(
    model: Model<'_>,
    own: &KeyFile,
    keys: &KeyFile,
    network: &Network,
    needs_parser: bool,
) -> Vec<String> {
    let name = model.name;
    let has = |key: &str| own.property(key).is_some();
    let mut remarks = Vec::new();
    match (network.batch, network.image) {
        (None, _) if !has("batch-size") => remarks.push(format!(
            "the farm does not know the shapes of {name}, so set batch-size in --settings"
        )),
        (Some(batch), _) if batch.min > MAX_BATCH => remarks.push(format!(
            "DeepStream cannot load {name}, since it takes no batch above {MAX_BATCH}"
        )),
        (Some(_), image)
            if !has("input-tensor-from-meta")
                && image.is_none_or(|it| ![1, 3].contains(&it.dims()[0].opt)) =>
        {
            remarks.push(format!(
                "the input of {name} is no image of 1 or 3 channels, so nvinfer needs \
                 nvdspreprocess, and input-tensor-from-meta=1 in --settings"
            ));
        }
        _ => {}
    }
    if needs_parser && !BOX_PARSERS.into_iter().any(has) {
        remarks.push(format!(
            "nvinfer cannot read the boxes of {name} by itself, so name a parser with \
             parse-bbox-func-name and custom-lib-path in --settings"
        ));
    }
    if let Some((plugin, library)) =
        keys.property("custom-lib-path").zip(own.property("custom-lib-path"))
        && plugin.value != library.value
    {
        remarks.push(format!(
            "nvinfer loads one library, which the settings name, so put {} in LD_PRELOAD",
            plugin.value
        ));
    }
    remarks
}
