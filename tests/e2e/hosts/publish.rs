//! Plays an agent over the HTTP API, to give a farm plans for GPUs that the tests lack.

use serde_json::{Value, json};
use trtfarm_core::Digest;
use trtfarm_core::target::Target;

use crate::support::*;

#[track_caller]
fn send(farm: &Farm, token: &str, path: &str, body: &Value, extra: &[&str]) -> Value {
    let (body, url) = (body.to_string(), format!("{}/v1/{path}", farm.url));
    let (status, answer) = curl(token, &[extra, &["--data", &body, &url]].concat());
    assert!(status < 300, "{path}: {status} {}", String::from_utf8_lossy(&answer));
    serde_json::from_slice(&answer).unwrap_or_default()
}

/// Uploads `bytes` as a file of one chunk.
fn upload(farm: &Farm, bytes: &[u8]) -> Value {
    let file = json!({"sha256": Digest::of(bytes), "size": bytes.len()});
    let index = json!({"file": file, "chunks": [file]});
    let announce = || send(farm, &farm.admin, "namespaces/default/uploads", &index, &[]);
    announce();
    farm.operator.write("chunk", bytes);
    let (path, url) = (
        farm.operator.path("chunk"),
        format!("{}/v1/namespaces/default/chunks/{}", farm.url, Digest::of(bytes)),
    );
    assert_eq!(curl(&farm.admin, &["--upload-file", path.to_str().unwrap(), &url]).0, 204);
    announce();
    file
}

/// Makes `target` known to the farm, and returns the agent's token and slot.
pub fn join(farm: &Farm, target: &Value) -> (String, Value) {
    let offer = json!({"target": target, "builder": {"name": "onnx", "revision": "1"}});
    let (token, slot) = (farm.token("agent"), json!({"name": "gpu0", "offers": [offer]}));
    let greeting = json!({"name": "played", "version": "0", "slots": [slot]});
    send(farm, &token, "agents/played", &greeting, &["--request", "PUT"]);
    (token, slot)
}

/// Adds to `m:latest` a plan for `target`, built with `options`, and returns its bytes.
pub fn plan(farm: &Farm, target: &Value, options: Value) -> Vec<u8> {
    let (token, slot) = join(farm, target);
    let id = serde_json::from_value::<Target>(target.clone()).unwrap().id().clone();
    let model = upload(farm, &farm.operator.read("fixed.onnx"));
    let spec = json!({"sources": [{"role": "model", "file": model}], "options": options});
    send(farm, &farm.admin, "builds", &json!({"name": "m", "targets": [id], "spec": spec}), &[]);
    let claim = json!({"agent": "played", "agent_name": "played", "slot": slot});
    let assignment = send(farm, &token, "claims", &claim, &[]);

    let bytes = format!("a plan for {id}").into_bytes();
    let product = json!({"plan": upload(farm, &bytes), "companions": [], "inputs": [], "outputs": [],
        "settings": {}, "memory": {}, "build_seconds": 1, "build_memory": {}});
    let ran = json!({"level": "ran", "settings": {}, "run_memory": {}});
    let report = json!({"result": "built", "product": product, "measurement": ran});
    let ticket = format!("Trtfarm-Ticket: {}", text(&assignment["ticket"]));
    send(farm, &token, "attempt/report", &report, &["--header", &ticket]);
    bytes
}
