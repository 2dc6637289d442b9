//! One model of a Triton repository.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::Value;
use trtfarm_base::text::join;
use trtfarm_core::name::ModelName;
use trtfarm_core::record::Manifest;
use trtfarm_core::shape::{Axis, Tensor};

use super::signature::Signature;
use super::{Laid, Served, metadata, ultralytics};

/// Clients name a model's version, so it stays the same from one release to the next.
const VERSION: &str = "1";
const DEFAULT_FILE: &str = "model.plan";

/// A string in protobuf's text format.
fn quote(text: &str) -> String {
    let byte = |byte: u8| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(byte).collect::<String>())
}

fn data_type(dtype: &str) -> Option<String> {
    match dtype {
        "float16" | "float32" | "float64" => Some(dtype.replace("float", "TYPE_FP")),
        "bfloat16" => Some("TYPE_BF16".into()),
        "bool" | "uint8" | "int8" | "int32" | "int64" => {
            Some(format!("TYPE_{}", dtype.to_uppercase()))
        }
        _ => None,
    }
}

/// What a configuration says of one plan.
struct Described {
    max_batch: u64,
    /// Empty where Triton must read them from the plan.
    tensors: String,
    rest: String,
}

fn describe(manifest: &Manifest, warnings: &mut Vec<String>) -> Described {
    let Signature { inputs, outputs, batched, .. } = Signature::of(manifest);
    let tensor = |(kind, Tensor { name, dtype, axes }): (&str, &Tensor)| {
        let size =
            |axis: &Axis| if let Axis::Fixed(size) = axis { size.to_string() } else { "-1".into() };
        let dims = match &axes[usize::from(batched.is_some())..] {
            [] => "[ 1 ] reshape { shape: [ ] }".to_owned(),
            axes => format!("[ {} ]", join(axes.iter().map(size), ", ")),
        };
        Some(format!(
            "{kind} {{ name: {} data_type: {} dims: {dims} }}\n",
            quote(name),
            data_type(dtype)?
        ))
    };
    let all = inputs.iter().map(|it| ("input", it)).chain(outputs.iter().map(|it| ("output", it)));
    let options = &manifest.spec.options;
    // Triton has its own rules for shape tensors and other formats, and finds both in the plan.
    let is_plain = !outputs.is_empty() && options.values.is_empty() && options.io_format.is_empty();
    let tensors = if is_plain { all.map(tensor).collect::<Option<String>>() } else { None };

    let mut rest = String::new();
    if options.profiles.len() > 1 {
        let profiles = join((0..options.profiles.len()).map(|index| format!("\"{index}\"")), ", ");
        rest += &format!("instance_group {{ kind: KIND_GPU profile: [ {profiles} ] }}\n");
    }
    if manifest.product.metadata.contains_key("names") {
        let text =
            quote(&metadata::python(&Value::Object(ultralytics::describe(manifest, warnings))));
        rest += &format!("parameters {{ key: \"metadata\" value {{ string_value: {text} }} }}\n");
    }
    if options.version_compatible {
        warnings.push(
            "Triton loads this plan only with --backend-config=tensorrt,version-compatible=true"
                .into(),
        );
    }
    if !manifest.product.companions.is_empty() {
        warnings.push(
            "Triton needs the libraries beside this plan in --backend-config=tensorrt,plugins=…"
                .into(),
        );
    }
    Described { max_batch: batched.unwrap_or(0), tensors: tensors.unwrap_or_default(), rest }
}

fn config(
    model: &ModelName,
    Described { max_batch, tensors, rest }: &Described,
    files: &str,
) -> String {
    let batch =
        if tensors.is_empty() { String::new() } else { format!("max_batch_size: {max_batch}\n") };
    let name = quote(model.as_str());
    format!(
        "# Written by trtfarm.\nname: {name}\nplatform: \"tensorrt_plan\"\n{batch}{tensors}{files}{rest}"
    )
}

pub fn lay(laid: &mut Laid, model: &ModelName, plans: &[Served<'_>], repository: &Path) {
    let folder = repository.join(model.as_str());
    let is_mixed = plans.iter().any(|plan| plan.manifest.target != plans[0].manifest.target);
    let (mut all, mut by_capability) = (Vec::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for Served { manifest, capability } in plans {
        let id = manifest.target.id();
        let file = if is_mixed { format!("{id}.plan") } else { DEFAULT_FILE.to_owned() };
        laid.plan(manifest, folder.join(VERSION).join(&file), Vec::new());
        let described = describe(manifest, &mut laid.warnings);
        if is_mixed {
            let own =
                config(model, &described, &format!("default_model_filename: {}\n", quote(&file)));
            laid.file(folder.join("configs").join(format!("{id}.pbtxt")), own);
            by_capability.entry(*capability).or_default().insert(file);
        }
        all.push(described);
    }

    // With no model.plan to fall back on, a GPU that is not listed fails to load, as it should.
    let mut files = String::new();
    for (capability, names) in by_capability {
        match Vec::from_iter(names).as_slice() {
            [only] => files += &format!("cc_model_filenames {{ key: \"{capability}\" value: {} }}\n", quote(only)),
            _ => laid.warnings.push(format!(
                "config.pbtxt cannot tell the plans for compute capability {capability} apart. Start \
                 those servers with --model-config-name set to their target's id"
            )),
        }
    }
    all.sort_by_key(|described| described.max_batch);
    let mut common = all.remove(0);
    if all.iter().any(|other| other.tensors != common.tensors) {
        laid.warnings.push("these plans take different shapes, so config.pbtxt leaves Triton to read them from the plan".into());
        common.tensors.clear();
    }
    laid.file(folder.join("config.pbtxt"), config(model, &common, &files));
}
