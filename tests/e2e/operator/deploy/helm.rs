//! What the Helm chart renders.

use serde_json::{Value, json};

use super::{assert_parses, documents};
use crate::support::*;

fn helm(user: &User, words: &str, values: &Value) -> Daemon {
    user.write("values.json", values.to_string());
    let mut command = user.program(tool("bin/helm"));
    command.args(words.split(' ')).args(["--values", "values.json"]);
    Daemon::start(command.arg(repository().join("deploy/helm/trtfarm")))
}

/// The pods of the agents, in the order of their names, and then the coordinators' and gc's.
fn pods(values: &Value) -> Vec<Value> {
    let user = User::new();
    helm(&user, "lint --strict", values).finish(0);
    let rendered = helm(&user, "template farm", values).finish(0).stdout;
    let places = ["/spec/template/spec", "/spec/jobTemplate/spec/template/spec"];
    let pod = |document: &Value| places.iter().find_map(|it| document.pointer(it)).cloned();
    documents(&user, &rendered).iter().filter_map(pod).collect()
}

#[test]
fn the_charts_pods_have_commands_that_parse_and_use_an_image_that_the_node_has() {
    let pods = pods(&json!({
        "image": "trtfarm:latest",
        "ingress": {"host": "farm.example.com"},
        "gc": {"schedule": "0 3 * * 0", "arguments": ["--keep", 5]},
        "agents": {"l4": {"image": "my-triton", "arguments": ["--exit-when-idle"]}},
    }));
    let containers: Vec<&Value> = pods.iter().map(|pod| &pod["containers"][0]).collect();
    let images: Vec<&str> = containers.iter().map(|it| text(&it["image"])).collect();
    assert_eq!(images, ["my-triton", "trtfarm:latest", "trtfarm:latest"]);
    for container in containers {
        assert_parses(&container["args"]);
        assert_eq!(container["imagePullPolicy"], "IfNotPresent");
    }
    assert_eq!(pods[0]["initContainers"][0]["imagePullPolicy"], "IfNotPresent");
    assert_eq!(pods[0].get("runtimeClassName"), None);
}

#[test]
fn the_chart_names_the_value_that_is_missing() {
    for (values, words) in [
        (json!({}), "image must be the one that you built"),
        (json!({"image": "a", "agents": {"l4": {"replicas": 1}}}), "agents.l4.image must be"),
        (json!({"image": "a", "gc": {"expireTags": ["pr-*=14d"]}}), "without gc.schedule"),
    ] {
        assert_has(&helm(&User::new(), "template farm", &values).finish(1).stderr, words);
    }
}

#[test]
fn a_pool_keeps_its_gpu_unless_it_names_another_device() {
    let memory = json!({"memory": "8Gi"});
    let slice = json!({"nvidia.com/mig-1g.10gb": 1});
    let none = json!({"nvidia.com/gpu": 0});
    let pods = pods(&json!({"image": "a", "coordinator": {"replicas": 0}, "agents": {
        "a": {"image": "b"},
        "b": {"image": "b", "resources": {"limits": memory}},
        "c": {"image": "b", "resources": {"requests": memory}},
        "d": {"image": "b", "resources": {"limits": slice}},
        "e": {"image": "b", "resources": {"limits": none}},
    }}));
    let resources: Value = pods.iter().map(|it| it["containers"][0]["resources"].clone()).collect();
    let expected = json!([
        {"limits": {"nvidia.com/gpu": 1}},
        {"limits": {"nvidia.com/gpu": 1, "memory": "8Gi"}},
        {"limits": {"nvidia.com/gpu": 1}, "requests": memory},
        {"limits": slice},
        {"limits": none},
    ]);
    assert_eq!(resources, expected);
}

#[test]
fn a_pool_takes_a_runtime_and_variables_and_gc_takes_tags_to_expire() {
    let variable = json!({"name": "LD_LIBRARY_PATH", "value": "/a: {b} #c"});
    let pods = pods(&json!({
        "image": "a",
        "gc": {"schedule": "@daily", "expireTags": ["pr-*=14d", "*-rc=1d"], "arguments": ["--json"]},
        "agents": {"l4": {"image": "b", "runtimeClassName": "nvidia", "env": [variable]}},
    }));
    assert_eq!(pods[0]["runtimeClassName"], "nvidia");
    assert_eq!(list(&pods[0]["containers"][0]["env"]).last(), Some(&variable));
    assert_eq!(
        pods[2]["containers"][0]["args"],
        json!(["gc", "--expire-tags=pr-*=14d", "--expire-tags=*-rc=1d", "--json"])
    );
}
