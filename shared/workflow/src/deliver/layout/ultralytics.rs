//! The metadata that Ultralytics reads: from the header of an `.engine` file, or through Triton.

use serde_json::{Map, Value, json};
use trtfarm_base::text::join;
use trtfarm_core::record::Manifest;
use trtfarm_core::shape::{Axis, Extent, Tensor};

use super::metadata;
use super::signature::{Signature, sizes};

// What Ultralytics assumes of a model that says nothing.
const STRIDE: u64 = 32;
const IMAGE_SIZE: u64 = 640;
const CLASSES: u64 = 999;
/// A last axis that is longer than this is not taken for a list of classes.
const MAX_CLASSES: u64 = 100_000;

/// The model's metadata, corrected to what the plan was built for.
fn describe(
    manifest: &Manifest,
    extents: &[Extent],
    is_dynamic: bool,
    warnings: &mut Vec<String>,
) -> Map<String, Value> {
    let (mut data, dropped) = metadata::read(&manifest.product.metadata);
    if !dropped.is_empty() {
        warnings
            .push(format!("left out of the metadata, as not plain data: {}", join(dropped, ", ")));
    }
    if let [batch, channels, height, width] = *extents {
        data.insert("batch".into(), batch.max.into());
        data.insert("channels".into(), channels.max.into());
        data.insert("imgsz".into(), json!([height.opt, width.opt]));
        if let Value::Object(args) = data.entry("args").or_insert_with(|| json!({})) {
            args.insert("batch".into(), batch.max.into());
            args.insert("dynamic".into(), is_dynamic.into());
        }
        if is_dynamic {
            let stride = data.get("stride").and_then(Value::as_u64).unwrap_or(STRIDE);
            warnings.extend(padding_warning([batch, channels, height, width], stride));
        }
    }
    if let Some(dla) = manifest.spec.options.dla {
        data.insert("dla".into(), dla.core.into());
    }
    data
}

/// For a plan that it calls dynamic, Ultralytics ignores `imgsz` and pads only to the stride.
fn padding_warning([batch, channels, height, width]: [Extent; 4], stride: u64) -> Option<String> {
    if height.min.max(width.min) <= stride {
        return None;
    }
    let free = [height, width].map(|side| Extent { min: stride.min(side.min), ..side });
    Some(format!(
        "Ultralytics pads an image only to its stride for this plan, which takes a height of {} \
         and a width of {}. Call it with rect=False, imgsz=({}, {}), or build the plan with one \
         fixed shape, or with {batch}x{channels}x{}",
        sizes(height),
        sizes(width),
        height.opt,
        width.opt,
        join(free, "x"),
    ))
}

/// The value of the parameter `metadata` in Triton's configuration, as a Python literal.
pub fn for_triton(manifest: &Manifest, warnings: &mut Vec<String>) -> String {
    let mut extents = Signature::of_first_profile(manifest).first_extents();
    let image_varies = extents.iter().skip(2).any(|side| side.min != side.max);
    // Ultralytics fills each request to a model that is not dynamic with blank images, up to `batch`.
    if let Some(batch) = extents.first_mut().filter(|_| !image_varies) {
        *batch = Extent::fixed(batch.min.max(1));
    }
    metadata::python(&Value::Object(describe(manifest, &extents, image_varies, warnings)))
}

/// A length, and that much JSON.
pub fn header(manifest: &Manifest, warnings: &mut Vec<String>) -> Vec<u8> {
    let signature = Signature::of_first_profile(manifest);
    // Ultralytics finds this in the plan itself, whatever the header says.
    let is_dynamic = Signature::of_all_profiles(manifest).inputs.iter().any(Tensor::is_dynamic);
    let mut data = describe(manifest, &signature.first_extents(), is_dynamic, warnings);
    let (task, classes) = guess(&signature.outputs);
    if !data.contains_key("names") {
        warnings.push(format!(
            "the model has no class names: Ultralytics did not export it, or its metadata was \
             stripped. The header numbers the classes, and gives the task as {}",
            data.get("task").and_then(Value::as_str).unwrap_or(task)
        ));
        let name = |index: u64| (index.to_string(), format!("class{index}").into());
        data.insert("names".into(), Value::Object((0..classes).map(name).collect()));
    }
    // Older versions fail on a header that lacks any of these.
    for (key, default) in [
        ("task", json!(task)),
        ("stride", json!(STRIDE)),
        ("batch", json!(1)),
        ("imgsz", json!([IMAGE_SIZE, IMAGE_SIZE])),
    ] {
        data.entry(key).or_insert(default);
    }
    if let Some(input) = signature.inputs.first().filter(|input| input.name != "images") {
        warnings.push(format!(
            "Ultralytics feeds an input named `images`, and this plan's is `{}`",
            input.name
        ));
    }
    let text = Value::Object(data).to_string();
    [&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat()
}

/// The task and the number of classes that these outputs suggest.
fn guess(outputs: &[Tensor]) -> (&'static str, u64) {
    let shapes: Vec<&[Axis]> = outputs.iter().map(|output| &output.axes[..]).collect();
    match shapes[..] {
        [[_, Axis::Fixed(classes @ 1..=MAX_CLASSES)]] => ("classify", *classes),
        [[_, _, _], [_, _, _, _]] => ("segment", CLASSES),
        _ => ("detect", CLASSES),
    }
}
