//! Which plan a consumer's folder gets, under which name, and what a failed fetch leaves there.

use super::{TRITON, config, forget_fetches};
use crate::support::*;

fn names_in(user: &User, folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(user.path(folder)).into_iter().flatten();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn a_model_never_takes_anothers_place_in_silence() {
    let user = User::with_tensorrt();
    let [vision, lab] = [("conv", "vision"), ("retrained", "lab")].map(|(model, team)| {
        let built =
            user.build(&format!("{model}.onnx --dim batch=1 -t rtx-sm86 --name {team}/kws"), 0);
        text(&built["plan"]["sha256"]).to_owned()
    });
    let fetch = |what: &str| user.run(&format!("fetch {what} {TRITON}"), 0).stderr;
    let plan = |name: &str| sha256(&user.path(&format!("repo/{name}/1/model.plan")));
    assert!(!fetch("vision/kws").contains("replaces"));
    forget_fetches(&user);
    let warned = fetch("lab/kws");
    assert_has(&warned, "lab/kws replaces vision/kws");
    assert_has(&warned, "--name");
    fetch("vision/kws --name vision-kws");
    assert_eq!([plan("vision-kws"), plan("kws")], [vision.clone(), lab.clone()]);
    assert_eq!(config(&user, "vision-kws/config.pbtxt")["name"], "vision-kws");

    assert!(!fetch(&format!("sha256:{vision}")).contains("replaces"));
    assert_has(&fetch(&format!("sha256:{lab}")), &format!("replaces sha256:{vision}"));
    for digest in [&lab, &vision] {
        assert!(!fetch(&format!("sha256:{digest} --name second")).contains("replaces"));
    }
    assert_eq!([plan("second"), plan("model")], [vision, lab]);

    let ort = "--layout ort -t rtx-sm86 --out ort";
    user.run(&format!("fetch vision/kws {ort}"), 0);
    assert_has(&user.run(&format!("fetch lab/kws {ort}"), 0).stderr, "lab/kws replaces vision/kws");
    let named_twice = "fetch lab/kws -t rtx-sm86 --out m.plan --name other";
    assert_has(&user.refusal(named_twice, 2, "bad_input"), "--out already names");
}

#[test]
fn a_first_fetch_that_fails_or_is_killed_leaves_no_folder() {
    let farm = Farm::start();
    let _agent = farm.agent("1.7");
    farm.submitter().build("mobilenet_v3.onnx --dim batch=1 -t rtx-sm86 --name m", 0);
    let device = farm.admit(User::new(), "fetch");
    let fetch = "fetch m --layout triton -t rtx-sm86 --out new/repo";
    let undo = || device.refusal(&fetch.replace("fetch m", "fetch absent"), 3, "not_found");

    let has_bytes =
        || files_under(&device.path("new")).iter().any(|it| it.metadata().unwrap().len() > 0);
    device
        .start(&format!("{fetch} --limit-rate 1MiB"))
        .until("it downloads", |_| has_bytes())
        .kill();
    assert!(!device.path("new/repo/m").exists(), "Triton would not start");
    undo();
    assert!(!device.path("new").exists());

    device.refusal(&format!("{fetch} --check false"), 1, "check_failed");
    assert!(!device.path("new").exists());

    std::fs::create_dir_all(device.path("new/repo/other")).unwrap();
    device.write("check", "touch checking; while [ -e checking ]; do sleep 0.1; done");
    let checking = device.start(&format!("{fetch} --check sh␣check"));
    checking.until("it checks", |_| device.path("checking").exists()).kill();
    std::fs::remove_file(device.path("checking")).unwrap();
    assert!(device.path("new/repo/m/1/model.plan").exists());
    undo();
    assert_eq!(names_in(&device, "new/repo"), ["other"]);
}

#[test]
fn a_consumer_gets_a_classic_plan_if_there_is_one_and_otherwise_a_warning() {
    let both = [tool("bindings-10.3/bin/python"), repository().join("tests/standins/gpu_python")];
    let user = gpu_host().with("TRTFARM_PYTHON", std::env::join_paths(both).unwrap());
    let runs = user.path("runs");
    let user = user.with("STANDIN_RUNS", runs);
    user.build("fixed.onnx -t rtx-sm86", 0);
    for (layout, out, warning) in [
        ("triton", "repo", "Triton cannot load this plan"),
        ("deepstream", "ds", "DeepStream cannot load this plan"),
        ("ultralytics", "m.engine", "Ultralytics cannot load this plan"),
        ("ort", "ort", "only with NvTensorRTRTXExecutionProvider"),
    ] {
        assert_has(
            &user.run(&format!("fetch fixed --layout {layout} --out {out}"), 0).stderr,
            warning,
        );
    }

    let classic = user.build("fixed.onnx -t rtx-3060@10.3", 0);
    user.build("fixed.onnx -t rtx-3060@1.7", 0);
    for target in ["", "-t rtx-3060"] {
        user.refusal(&format!("fetch fixed {target} --out m.plan"), 2, "ambiguous");
        let ran = user.run(&format!("fetch fixed {target} --layout triton --out repo"), 0);
        assert!(!ran.stderr.contains("cannot load"), "{}", ran.stderr);
        assert_eq!(sha256(&user.path("repo/fixed/1/model.plan")), classic["plan"]["sha256"]);
    }
}
