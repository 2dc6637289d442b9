//! An engine with the keys by which DeepStream's nvinfer loads it.

use std::path::Path;

use trtfarm_base::text::join;
use trtfarm_core::name::ModelName;
use trtfarm_core::precision::Precision;
use trtfarm_core::record::Manifest;

use super::signature::Signature;
use super::{Laid, metadata};

/// A value in a GLib key file, where `;` separates the items of a list.
fn escape(text: &str) -> String {
    let text =
        text.replace('\\', r"\\").replace('\n', r"\n").replace('\r', r"\r").replace('\t', r"\t");
    text.replace(' ', r"\s").replace(';', r"\;").replace(char::is_control, "")
}

pub fn lay(laid: &mut Laid, model: &ModelName, manifest: &Manifest, folder: &Path) {
    let engine = format!("{model}.engine");
    let Signature { outputs, extents, .. } = Signature::of(manifest);
    laid.plan(manifest, folder.join(&engine), Vec::new());

    let mut keys = vec![("model-engine-file", engine)];
    match extents.first() {
        Some(batch) => keys.push(("batch-size", batch.max.to_string())),
        None => laid
            .warnings
            .push("the farm does not know this plan's shapes, so set batch-size yourself".into()),
    }
    let mode = match manifest.product.precision {
        Some(Precision::Int8) => 1,
        Some(Precision::Fp16) => 2,
        _ => 0,
    };
    keys.push(("network-mode", mode.to_string()));
    if let [_, channels, height, width] = extents[..] {
        keys.push(("infer-dims", join([channels.opt, height.opt, width.opt], ";")));
    }
    if !outputs.is_empty() {
        keys.push(("output-blob-names", join(outputs.iter().map(|it| escape(&it.name)), ";")));
    }
    if let Some(dla) = manifest.spec.options.dla {
        keys.extend([("enable-dla", "1".into()), ("use-dla-core", dla.core.to_string())]);
    }
    let mut libraries =
        manifest.product.companions.iter().filter(|it| it.path.as_str().ends_with(".so"));
    keys.extend(libraries.next().map(|it| ("custom-lib-path", escape(it.path.as_str()))));
    if libraries.next().is_some() {
        laid.warnings.push(
            "nvinfer loads one library, so put the plan's other plugins in LD_PRELOAD".into(),
        );
    }
    let (data, _) = metadata::read(&manifest.product.metadata);
    let labels = metadata::labels(&data);
    if !labels.is_empty() {
        let file = format!("{model}.labels.txt");
        let line = |it: &&str| it.replace(|c: char| c.is_control() || c == ';', " ") + "\n";
        laid.file(folder.join(&file), labels.iter().map(line).collect::<String>());
        keys.extend([("labelfile-path", file), ("num-detected-classes", labels.len().to_string())]);
    }
    let keys = join(keys.iter().map(|(key, value)| format!("{key}={value}")), "\n");
    let note =
        "# Written by trtfarm. With no onnx-file, a mismatch fails where it would start a rebuild.";
    laid.file(folder.join(format!("{model}.nvinfer.txt")), format!("{note}\n[property]\n{keys}\n"));
}
