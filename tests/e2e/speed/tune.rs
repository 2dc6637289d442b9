use serde_json::{Value, json};

use crate::bindings::{V10_16, host};
use crate::support::*;

fn verdicts(answer: &Value) -> Vec<String> {
    let line =
        |it: &Value| format!("{} {} {}", text(&it["precision"]), it["batch"], text(&it["verdict"]));
    list(&answer["candidates"]).iter().map(line).collect()
}

#[test]
fn a_saved_choice_makes_the_release_a_cache_hit() {
    let farm = Farm::start();
    let _agent = farm.agent_on(host(V10_16), "");
    let user = farm.submitter();
    user.write("trtfarm.toml", "# Ours.\n[targets]\ngpu = \"a10\"\n");
    let line = "tune conv.onnx -t gpu --precision fp16 --batch 4,64,128 --memory 1MiB --max-error 3% --save";
    let answer = user.json(line, 0);
    let [best] = list(&answer["best"]) else { panic!("{answer}") };
    assert_eq!((&best["batch"], &best["target"]["memory_gib"]), (&json!(4), &json!(23)));
    assert_eq!(verdicts(&answer)[1..3], ["fp16 64 skipped", "fp16 128 skipped"]);
    assert_has(text(&answer["candidates"][1]["reason"]), "predicted to take at least");
    assert_eq!(answer["candidates"][3]["settings"], json!({"optimization_level": 5}));
    assert_eq!(user.json("plans", 0)["plans"], json!([]));

    assert_has(&user.text("trtfarm.toml"), "# Ours.");
    let release = user.build("", 0);
    assert_eq!((&release["cached"], &release["plan"]["sha256"]), (&json!(true), &best["plan"]));

    let shown = user.run(&format!("wait {}", text(&answer["request"])), 0).stdout;
    for part in ["CANDIDATE", "The best for throughput is fp16, batch 4", " +---"] {
        assert_has(&shown, part);
    }
}

#[test]
fn a_projects_other_targets_keep_what_the_choice_must_do_without() {
    let user = host(V10_16);
    let project = "[models.fixed]\npath = \"fixed.onnx\"\ntargets = [\"local\", \"t4\"]\n\
                   precision = \"fp16\"\nkeep_fp32 = [\"Conv\"]\noptimization_level = 2\n";
    user.write("trtfarm.toml", project);
    let answer = user.json("tune -t local --precision fp32 --save", 0);
    assert_eq!(verdicts(&answer), ["fp32 null best"]);
    assert_eq!(user.build("-t local", 0)["cached"], true);
    assert_has(&user.text("trtfarm.toml"), "[models.fixed.on.t4]\nkeep_fp32 = [\"Conv\"]");
}

#[test]
fn a_tuning_with_no_candidate_within_its_limits_fails_and_saves_nothing() {
    let user = host(V10_16);
    let answer = user
        .json("tune conv.onnx -t local --precision fp32 --batch 1,2 --max-latency 1us --save", 1);
    assert_eq!(verdicts(&answer), ["fp32 1 over_limit", "fp32 2 skipped"]);
    assert_eq!(
        (&answer["best"], &answer["builds"][0]["diagnosis"]["cause"]),
        (&json!([]), &json!("over_limits"))
    );
    assert!(!user.path("trtfarm.toml").exists());
}

#[test]
fn what_cannot_be_tuned_is_refused_before_any_build() {
    let user = host(V10_16);
    assert_has(
        &user.refusal("tune fixed.onnx -t local --batch 1,2", 2, "bad_shapes"),
        "fixed batch",
    );
    assert_has(
        &user.refusal("tune conv.onnx -t local --precision int8", 2, "unsupported"),
        "no candidate can be built",
    );
    let many = trtfarm_base::text::join(1..40, ",");
    user.refusal(&format!("tune conv.onnx -t local --batch {many}"), 2, "too_large");
    assert_eq!(user.jobs().len(), 0);
    let refusal = User::with_tensorrt().refusal(
        "tune conv.onnx -t rtx-sm86 --precision fp32",
        2,
        "unsupported",
    );
    assert_has(&refusal, "an agent with a GPU");
}

#[test]
fn an_int8_choice_is_saved_with_its_calibration() {
    let user = host(V10_16);
    let samples = "import numpy as np\n\
                   np.savez('samples.npz', x=np.random.rand(8, 3, 16, 16).astype('f4'))\n\
                   print(0)";
    user.python("python", samples);
    let options = "--precision int8 --batch 4 --calibration-data samples.npz";
    let answer = user.json(&format!("tune conv.onnx -t local {options} --save"), 0);
    let release = user.build("", 0);
    assert_eq!(release["plan"]["sha256"], answer["best"][0]["plan"]);
    assert_eq!(release["cached"], true);
}
