//! Adds what TensorRT's engine inspector says of each layer to its time.

use std::collections::HashMap;

use serde_json::Value;
use trtfarm_core::benchmark::LayerTime;

use crate::builder::protocol::TimedLayer;

/// How TensorRT's names for a tensor's type begin, in lower case, with trtfarm's.
const PRECISIONS: [(&str, &str); 11] = [
    ("fp32", "fp32"),
    ("float", "fp32"),
    ("fp16", "fp16"),
    ("half", "fp16"),
    ("bf16", "bf16"),
    ("bfloat16", "bf16"),
    ("fp8", "fp8"),
    ("int8", "int8"),
    ("int32", "int32"),
    ("int64", "int64"),
    ("bool", "bool"),
];

/// `information` is the inspector's JSON. Without detailed verbosity it has only the names.
pub fn describe(layers: Vec<TimedLayer>, information: &Value) -> Vec<LayerTime> {
    let entries = information["Layers"].as_array().into_iter().flatten();
    let details: HashMap<&str, &Value> =
        entries.filter_map(|entry| Some((entry["Name"].as_str()?, entry))).collect();
    let describe = |TimedLayer { name, median_ms, spread_ms }| {
        let detail = details.get(name.as_str()).copied().unwrap_or(&Value::Null);
        let nodes = match detail["Metadata"].as_str() {
            Some(metadata) => nodes_in_metadata(metadata),
            None => nodes_in_name(&name),
        };
        let precision = detail["Outputs"][0]["Format/Datatype"].as_str().and_then(precision);
        LayerTime { name, median_ms, spread_ms, precision, nodes }
    };
    layers.into_iter().map(describe).collect()
}

/// From text such as `Channel major FP16 format where channel % 8 == 0`, or `Half`.
fn precision(format: &str) -> Option<String> {
    let format = format.to_lowercase();
    let mut words = format.split_whitespace();
    words.find_map(|word| Some(PRECISIONS.iter().find(|(own, _)| *own == word)?.1.to_owned()))
}

/// From TensorRT 8.6 on.
fn nodes_in_metadata(metadata: &str) -> Vec<String> {
    let entries = metadata.split("[ONNX Layer: ").skip(1);
    entries.filter_map(|entry| Some(entry.rsplit_once(']')?.0.to_owned())).collect()
}

/// A fused layer's name is made of those of its parts, as in `PWN(Sigmoid_1, Mul_2)`.
fn nodes_in_name(name: &str) -> Vec<String> {
    // These are TensorRT's own layers. One of Myelin's names only its first and last node.
    if ["Reformatting CopyNode", "{ForeignNode", "__myl"].iter().any(|it| name.starts_with(it)) {
        return Vec::new();
    }
    let flat = name.replace("PWN(", "").replace(" || ", " + ").replace(", ", " + ");
    let parts = flat.split(" + ").filter(|part| !part.starts_with("(Unnamed Layer"));
    parts.map(|part| part.trim_end_matches(')').to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn described(name: &str, entry: Value) -> (Option<String>, Vec<String>) {
        let layer = TimedLayer { name: name.into(), median_ms: 1.0, spread_ms: None };
        let layer = describe(vec![layer], &json!({"Layers": [entry]})).remove(0);
        (layer.precision, layer.nodes)
    }

    #[test]
    fn a_layer_has_what_its_version_of_tensorrt_tells() {
        let name = "/a/Conv + PWN(PWN(/a/Sigmoid), /a/Mul) + (Unnamed Layer* 4) [Shuffle]";
        let nodes = ["/a/Conv", "/a/Sigmoid", "/a/Mul"].map(String::from).to_vec();
        assert_eq!(described(name, json!(name)), (None, nodes.clone()));
        let format = "Channel major FP16 format where channel % 8 == 0";
        let detailed = json!({"Name": name, "Outputs": [{"Format/Datatype": format}]});
        assert_eq!(described(name, detailed), (Some("fp16".into()), nodes));

        let metadata = "[ONNX Layer: a[0]]\u{1e}[ONNX Layer: b]";
        let newer = json!({"Name": "__myl_Fc", "Metadata": metadata, "Outputs": [{"Format/Datatype": "Float"}]});
        assert_eq!(
            described("__myl_Fc", newer),
            (Some("fp32".into()), vec!["a[0]".into(), "b".into()])
        );
        assert_eq!(
            described("Reformatting CopyNode for Input Tensor 0 to a", json!("")),
            (None, vec![])
        );
    }
}
