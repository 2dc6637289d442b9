//! Each layout, read back by its consumer's own parser where one can be installed.

use serde_json::{Value, json};

use super::config;
use crate::support::*;

const OUTPUT: &str = "out \"0\"\n;é\\";
const LABEL: &str = "it's \"a\"\ncafé; <b>";

#[test]
fn each_layout_is_read_back_with_its_names_and_metadata_as_text() {
    let user = User::with_tensorrt();
    let built = user.json("build yolo.onnx --shape images=1..4x3x32x64 -t rtx-sm86 -t rtx-sm89", 0);
    let sm86 = list(&built["builds"]).iter().find(|it| it["target"]["gpu"] == "rtx-sm86").unwrap();
    let plan = text(&sm86["plan"]["sha256"]);

    let ran = user.run("fetch yolo --layout Triton -t rtx-sm86 -t rtx-sm89 --out repo", 0);
    assert_has(&ran.stderr, "not plain data: kpt_shape");
    let read = config(&user, "yolo/config.pbtxt");
    assert_eq!((&read["name"], &read["max_batch_size"]), (&json!("yolo"), &json!(4)));
    let tensor =
        |name| json!([{"name": name, "data_type": "TYPE_FP32", "dims": ["3", "32", "64"]}]);
    assert_eq!((&read["input"], &read["output"]), (&tensor("images"), &tensor(OUTPUT)));
    assert_eq!(read["metadata"]["names"]["1"], LABEL);
    let file = text(&read["cc_model_filenames"]["8.6"]);
    assert_eq!(sha256(&user.path(&format!("repo/yolo/1/{file}"))), plan);
    assert_eq!(
        config(&user, &format!("yolo/configs/{}", file.replace(".plan", ".pbtxt")))["default_model_filename"],
        file
    );
    user.run("fetch yolo --layout triton -t rtx-sm86 --out repo", 0);
    assert_eq!(
        files_under(&user.path("repo")),
        ["repo/yolo/1/model.plan", "repo/yolo/config.pbtxt"].map(|it| user.path(it))
    );

    user.run("fetch yolo --layout ort -t rtx-sm86 --out ort", 0);
    let read = "import onnx
model = onnx.load('ort/yolo_ctx.onnx')
onnx.checker.check_model(model)
(node,), (output,) = model.graph.node, model.graph.output
values = {it.name: it.s.decode() if it.s else it.i for it in node.attribute}
dims = [it.dim_value for it in output.type.tensor_type.shape.dim]
print(json.dumps([node.domain, node.op_type, values, output.name, dims]))";
    let values = json!({"embed_mode": 0, "ep_cache_context": "yolo.engine", "hardware_architecture": "86",
        "source": "NvTensorRTRTXExecutionProvider"});
    assert_eq!(
        user.python("python", read),
        json!(["com.microsoft", "EPContext", values, OUTPUT, [0, 3, 32, 64]])
    );
    assert_eq!(sha256(&user.path("ort/yolo.engine")), plan);

    user.run("fetch yolo --layout deepstream -t rtx-sm86 --out ds", 0);
    let read = "import configparser
keys = configparser.ConfigParser()
keys.read('ds/yolo.nvinfer.txt', 'utf-8')
print(json.dumps(dict(keys['property'])))";
    let keys = json!({"model-engine-file": "yolo.engine", "batch-size": "4", "network-mode": "0", "infer-dims": "3;32;64",
        "output-blob-names": r#"out\s"0"\n\;é\\"#, "labelfile-path": "yolo.labels.txt", "num-detected-classes": "2",
        "gie-unique-id": "1", "network-type": "0", "net-scale-factor": (1.0_f64 / 255.0).to_string()});
    assert_eq!(user.python("python", read), keys);
    assert_eq!(user.text("ds/yolo.labels.txt"), "person\nit's \"a\" café  <b>\n");

    user.run("fetch yolo --layout ultralytics -t rtx-sm86 --out yolo.engine", 0);
    let header = &user.json("inspect yolo.engine", 0);
    let expected = json!({"task": "detect", "stride": 32, "batch": 4, "channels": 3, "imgsz": [32, 64],
        "names": {"0": "person", "1": LABEL}, "args": {"nms": false, "dynamic": true, "batch": 4}});
    assert_eq!(header["ultralytics"], expected);
    assert_eq!(
        user.read("yolo.engine")[header["offset"].as_u64().unwrap() as usize..],
        user.read("ort/yolo.engine")
    );
}

#[test]
fn triton_batches_only_what_can_be_batched() {
    let user = User::with_tensorrt();
    for (model, batch, input, output) in [
        (
            "conv.onnx --dim batch=2",
            Value::Null,
            json!(["2", "3", "16", "16"]),
            json!(["2", "32", "16", "16"]),
        ),
        (
            "conv.onnx --dim batch=2..4",
            Value::Null,
            json!(["-1", "3", "16", "16"]),
            json!(["-1", "32", "16", "16"]),
        ),
        (
            "lookup.onnx --profile batch=1 --profile batch=2..8",
            json!(8),
            json!(["6"]),
            json!(["6", "4"]),
        ),
    ] {
        user.build(&format!("{model} -t rtx-sm86 --name m"), 0);
        user.run("fetch m --layout triton -t rtx-sm86 --out repo", 0);
        let read = config(&user, "m/config.pbtxt");
        assert_eq!(
            [&read["max_batch_size"], &read["input"][0]["dims"], &read["output"][0]["dims"]],
            [&batch, &input, &output]
        );
    }
    assert_eq!(config(&user, "m/config.pbtxt")["instance_group"][0]["profile"], json!(["0", "1"]));
}
