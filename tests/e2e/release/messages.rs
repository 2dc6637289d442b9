//! What a day's commands say when they do not do what was expected.

use crate::support::*;

const PROJECT: &str = "namespace = \"vision\"\ntogether = true\n[targets]\ndesktop = \"rtx-sm86\"\n\
    [models.kws]\npath = \"fixed.onnx\"\n[models.cls]\npath = \"half.onnx\"\n";

#[test]
fn the_projects_namespace_applies_to_every_command() {
    let user = User::with_tensorrt();
    user.write("trtfarm.toml", PROJECT);
    let git =
        |line: &str| Daemon::start(user.program("git").args(line.split(' '))).finish(0).stdout;
    git("init");
    git("add trtfarm.toml");
    git("-c user.name=ci -c user.email=ci@example.com commit --message first");
    user.run("build --tag staging", 0);
    assert_eq!(
        user.json("tag history kws:staging", 0)["revisions"][0]["commit"],
        git("rev-parse HEAD").trim()
    );

    assert_has(
        &user.run("tag set kws:prod staging", 0).stderr,
        "this moves vision/kws without vision/cls",
    );
    assert_eq!(list(&user.json("plans kws", 0)["plans"]).len(), 2);
    for line in [
        "fetch kws:prod -t desktop",
        "fetch *:staging -t desktop",
        "diff kws:prod staging",
        "devices kws:prod",
    ] {
        user.run(line, 0);
    }
    assert_has(&user.refusal("build kws", 2, "bad_input"), "trtfarm build --name kws");
    assert_has(&user.refusal("tag set --all kws:prod staging", 2, "bad_input"), "only a tag");

    // A script that publishes under the bare name still gets what it published.
    let own = user.build("conv.onnx --dim batch=1 --name kws --tag prod -t desktop", 0);
    let fetched = user.run("fetch kws:prod -t desktop --json", 0);
    assert_eq!(fetched.json()["sha256"], own["plan"]["sha256"]);
    assert_has(&fetched.stderr, "and not vision/kws");
}

#[test]
fn init_writes_named_axes_and_a_shape_that_overrules_one_is_told_of() {
    let user = User::with_tensorrt();
    std::fs::create_dir(user.path("repo")).unwrap();
    for name in ["yolo.onnx", "minus_one.onnx"] {
        user.write(&format!("repo/{name}"), user.read(name));
    }
    user.run("init repo -t rtx-sm86", 0);
    let project = user.text("repo/trtfarm.toml");
    assert_has(&project, "[models.yolo.dims]\nbatch = 1");
    assert_has(&project, "[models.minus_one.shapes]\nx = \"1x3x224x224\"");
    assert!(!user.run("build --project repo --dry-run", 0).stderr.contains("warning"));
    let overruled =
        user.run("build conv.onnx --shape x=1x3x16x16 --dim batch=1..16 -t rtx-sm86 --dry-run", 0);
    assert_has(
        &overruled.stderr,
        "`batch=1..16` is not used: the shape of `x` sets that axis to 1",
    );
    let lacking = user.run("build mask.onnx -t rtx-sm86 --dry-run", 0);
    assert_has(&lacking.stderr, "uses `NonZero`, which TensorRT-RTX 1.7.1.116 does not have");
    let diagnosis = user.build("mask.onnx -t rtx-sm86", 1)["diagnosis"].to_string();
    assert!(!diagnosis.contains("newer TensorRT") && diagnosis.contains("NonZero"), "{diagnosis}");
}

#[test]
fn a_generic_name_warns_when_it_replaces_another_model() {
    let user = User::with_tensorrt();
    let warns = |source: &str, flags: &str| {
        user.write("model.onnx", user.read(source));
        user.run(&format!("build model.onnx -t rtx-sm86 {flags}"), 0)
            .stderr
            .contains("model:latest has another model")
    };
    let answers =
        [("fixed.onnx", ""), ("fixed.onnx", ""), ("half.onnx", ""), ("fixed.onnx", "--name model")];
    assert_eq!(answers.map(|(source, flags)| warns(source, flags)), [false, false, true, false]);
}

#[test]
fn an_earlier_revision_is_fetched_by_its_number() {
    let farm = Farm::start();
    let (agent, device) = (Played::join(&farm, &played::t4()), farm.admit(User::new(), "fetch"));
    agent.release("m:prod", 1, "the first");
    agent.release("m:prod", 2, "the second");
    for (revision, plan) in
        [("", "the second"), ("@1", "the first"), ("@1", "the first"), ("", "the second")]
    {
        device.run(&format!("fetch m:prod{revision} -t t4 --out m.plan"), 0);
        assert_eq!(device.text("m.plan"), plan);
    }
    assert_has(&device.refusal("fetch m:prod@3 -t t4", 3, "not_found"), "has no revision 3");
}

#[test]
fn a_refusal_names_its_real_cause() {
    let user = User::new();
    assert_has(&user.refusal("fetch vision/kws:prod -t t4", 3, "not_found"), "No farm URL is set");
    assert_has(&user.refusal("gc --keep 0", 2, "bad_input"), "keeps at least its newest revision");
    assert_has(&user.refusal("gc --expire-tags pr-*", 2, "bad_input"), "PATTERN=SPAN");
    assert_has(&user.refusal("bundle --locked --out x", 2, "bad_input"), "--all");
    assert!(!user.refusal("fetch m --silent", 2, "bad_input").contains("as a value"));
    assert_has(&user.refusal("tag rollback --all prod", 2, "bad_input"), "'NAMESPACE/*:prod'");
    assert_has(
        &user.refusal(&format!("tag rollback m -m {}", "x".repeat(2001)), 2, "too_large"),
        "2000 bytes",
    );
}
