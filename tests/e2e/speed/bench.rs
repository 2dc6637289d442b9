use serde_json::{Value, json};

use super::with_models;
use crate::bindings::{V8_6, V10_16, V11, host, host_with_old_interface, matched};
use crate::support::*;

fn corners(benchmark: &Value) -> Value {
    list(&benchmark["timings"]).iter().map(|it| json!([it["corners"], it["batch"]])).collect()
}

#[test]
fn every_version_times_each_corner_and_its_layers() {
    for user in [host_with_old_interface(), host(V11)] {
        let user = with_models(user);
        matched(&user, "clipped.onnx --dim batch=1..2..4");
        let build = &user.json("bench clipped --layers", 0)["builds"][0];
        let benchmark = &build["benchmark"];
        assert_eq!(build["kind"], "benchmark");
        assert_eq!(
            corners(benchmark),
            json!([[["smallest"], 1], [["tuned"], 2], [["largest"], 4]])
        );
        for timing in list(&benchmark["timings"]) {
            let [median, p99, throughput, batch, copy] =
                ["median_ms", "p99_ms", "throughput", "batch", "copy_in_ms"]
                    .map(|it| timing[it].as_f64().unwrap());
            assert!(0.0 < copy && copy < median && median <= p99, "{timing}");
            assert!(throughput > 0.0 && throughput < 2000.0 * batch / median, "{timing}");
        }
        let layer = json!({"name": "Conv", "median_ms": 1.0, "spread_ms": 0.0, "precision": null, "nodes": ["Conv"]});
        assert_eq!(benchmark["layers"][0], layer);
    }
}

#[test]
fn an_imported_plan_is_timed_at_the_shapes_that_its_engine_has() {
    let user = host(V8_6);
    let (build, _) = matched(&user, "conv.onnx --dim batch=2..4");
    user.run(&format!("import {} --target local --name theirs", text(&build["plan"]["path"])), 0);
    let benchmark = &user.json("bench theirs", 0)["builds"][0]["benchmark"];
    assert_eq!(corners(benchmark), json!([[["smallest"], 2], [["tuned", "largest"], 4]]));
}

#[test]
fn trtexec_times_a_plan_with_its_copies_apart() {
    for version in ["8.0.1.6", "11.0.0.1"] {
        let trtexec = Trtexec::new(version);
        let user = trtexec.host("NVIDIA A10,8.6,23028,GPU-a10");
        user.build("fixed.onnx --target local", 0);
        let benchmark = &user.json("bench fixed --layers", 0)["builds"][0]["benchmark"];
        assert_eq!(corners(benchmark), json!([[["smallest", "tuned", "largest"], 1]]));
        let timing = &benchmark["timings"][0];
        assert_eq!((&timing["copy_in_ms"], &timing["copy_out_ms"]), (&json!(0.25), &json!(0.125)));
        assert_eq!(benchmark["layers"][0]["nodes"], json!(["a", "b"]));
    }
}

#[test]
fn a_hot_gpu_is_named_and_its_figure_fails_no_budget_before_a_second_try() {
    let user = host(V10_16);
    let flag = user.path("throttled");
    let user = user.with("STANDIN_THROTTLED", flag);
    user.write("throttled", "");
    let project = "[models.fixed]\npath = \"fixed.onnx\"\ntargets = [\"local\"]\nbudget = { latency = \"1us\" }";
    user.write("trtfarm.toml", project);
    let answer = user.json("build", 1);
    assert_has(
        text(&answer["findings"][0]["message"]),
        "timed while the GPU was throttled by heat",
    );
    assert_eq!(
        Vec::from_iter(user.jobs().iter().map(|it| text(&it["kind"]).to_owned())),
        ["benchmark", "build"]
    );

    // The plan's next timing is steady, and takes the place of the disturbed one for good.
    std::fs::remove_file(user.path("throttled")).unwrap();
    for _ in 0..2 {
        let answer = user.json("build", 1);
        assert!(!text(&answer["findings"][0]["message"]).contains("timed while"), "{answer}");
        assert_eq!(user.jobs().len(), 3);
    }
}

#[test]
fn diff_names_the_layer_that_a_release_added_and_no_other() {
    let user = with_models(host(V10_16));
    for model in ["clipped", "clipped_longer"] {
        matched(&user, &format!("{model}.onnx --dim batch=1 --name m"));
    }
    let layers = &user.json("diff m --layers", 0)["targets"][0]["layers"];
    let changes =
        Vec::from_iter(list(&layers["changes"]).iter().map(|it| json!([it["name"], it["change"]])));
    assert_eq!(changes, [json!(["Sqrt", "added"]), json!(["Identity", "removed"])]);
}

#[test]
fn a_plan_that_no_gpu_can_run_is_refused() {
    let user = User::with_tensorrt();
    user.build("fixed.onnx --target rtx-sm86", 0);
    assert_has(&user.refusal("bench fixed", 2, "unsupported"), "an agent with a GPU");
    user.refusal("bench fixed:prod", 3, "not_found");
}
