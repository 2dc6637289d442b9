//! Recognises the configurations that the first release wrote, which have no checksum.
//!
//! This describes files that exist already, so it must not follow changes to the layouts.

use std::sync::LazyLock;

use regex::Regex;
use trtfarm_base::text::join;
use trtfarm_core::precision::Precision;
use trtfarm_core::record::Manifest;
use trtfarm_core::shape::{Axis, Extent, Tensor};

use super::labels;
use super::signature::Signature;

const HEADING: &str = "# Written by trtfarm.";

/// The lines that it wrote. `STRING` stands for a quoted string.
const LINES: [&str; 13] = [
    r"# Written by trtfarm\.( With no onnx-file, a mismatch fails where it would start a rebuild\.)?",
    r#"(name|default_model_filename): STRING|platform: "tensorrt_plan""#,
    r"max_batch_size: [0-9]+",
    r"(input|output) \{ name: STRING data_type: [A-Z0-9_]+ dims: \[ [-0-9, ]+ \]( reshape \{ shape: \[ \] \})? \}",
    r"cc_model_filenames \{ key: STRING value: STRING \}",
    r#"instance_group \{ kind: KIND_GPU profile: \[ "0"(, STRING)+ \] \}"#,
    r#"parameters \{ key: "metadata" value \{ string_value: STRING \} \}"#,
    r"\[property\]",
    r"model-engine-file=[^/]+\.engine|labelfile-path=[^/]+\.labels\.txt",
    r"(batch-size|network-mode|num-detected-classes|use-dla-core)=[0-9]+|enable-dla=1",
    r"infer-dims=[0-9;]+",
    r"output-blob-names=.+",
    r"custom-lib-path=.+\.so",
];

/// How the lines start whose values people change.
const FIGURES: [&str; 6] = [
    "max_batch_size:",
    "batch-size=",
    "network-mode=",
    "infer-dims=",
    "num-detected-classes=",
    "custom-lib-path=",
];

static LINE: LazyLock<Regex> = LazyLock::new(|| {
    let any = LINES.join("|").replace("STRING", r#""([^"\\]|\\.)*""#);
    Regex::new(&format!("^({any})?$")).expect("the pattern is valid")
});

pub fn has_heading(text: &str) -> bool {
    text.lines().any(|line| line.starts_with(HEADING))
}

pub fn has_only_its_lines(text: &str) -> bool {
    text.lines().all(|line| LINE.is_match(line.trim_end()))
}

/// Whether each figure in `text` is what it wrote for one of these plans.
pub fn has_figures_of(text: &str, manifests: &[Manifest]) -> bool {
    let written: Vec<String> = manifests.iter().flat_map(figures).collect();
    let lines = text.lines().map(str::trim_end);
    let mut found = lines.filter(|line| FIGURES.iter().any(|start| line.starts_with(start)));
    found.all(|line| written.iter().any(|own| own == line))
}

/// Whether `text` has the names of one of these plans' classes, in order.
pub fn are_labels_of(text: &str, manifests: &[Manifest]) -> bool {
    let found = || text.lines().flat_map(|line| line.split(';')).map(str::trim);
    manifests.iter().any(|manifest| found().eq(labels::of(manifest).iter().map(|it| it.trim())))
}

fn figures(manifest: &Manifest) -> Vec<String> {
    let signature = Signature::of_all_profiles(manifest);
    let varies = |it: &Tensor| it.axes.first().is_some_and(|axis| !matches!(axis, Axis::Fixed(_)));
    let batch = |input| {
        let first = signature.extents_of(input).first().copied();
        first.filter(|it| it.min <= 1).map_or(0, |it| it.max)
    };
    let mut max_batch = 0;
    if signature.inputs.iter().chain(&signature.outputs).all(varies) {
        max_batch = signature.inputs.iter().map(batch).min().unwrap_or(0);
    }
    let mode = match manifest.product.precision {
        Some(Precision::Int8) => 1,
        Some(Precision::Fp16) => 2,
        _ => 0,
    };
    let mut lines = vec![
        format!("max_batch_size: {max_batch}"),
        format!("network-mode={mode}"),
        format!("num-detected-classes={}", labels::of(manifest).len()),
    ];
    if let [Extent { max, .. }, image @ ..] = &signature.first_extents()[..] {
        lines.push(format!("batch-size={max}"));
        lines.push(format!("infer-dims={}", join(image.iter().map(|it| it.opt), ";")));
    }
    for companion in &manifest.product.companions {
        lines.push(format!("custom-lib-path={}", companion.path.as_str().replace(' ', r"\s")));
    }
    lines
}
