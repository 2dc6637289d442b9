//! The two promises, held against the released program itself: its agents, clients and devices work
//! with today's coordinator, and what it stored opens. `tests/released/run` builds it.

#[allow(dead_code, unused_imports, reason = "the end-to-end tests use the rest")]
#[path = "../e2e/support/mod.rs"]
mod support;

use serde_json::Value;

use crate::support::*;

const SEARCH: &str = "conv.onnx --max-batch auto --memory 16MiB --target rtx-sm86";

fn released(user: User) -> User {
    let program = std::env::var_os("TRTFARM_TEST_RELEASED");
    user.running(program.expect("tests/released/run starts these"))
}

fn project(batch: u64, memory: &str) -> String {
    format!(
        "[targets]\ndesktop = \"rtx-sm86\"\n[models.m]\npath = \"conv.onnx\"\n\
         dims = {{ batch = {batch} }}\nbudget = {{ memory = \"{memory}\" }}\n"
    )
}

fn revision(user: &User, tagged: &str) -> Value {
    user.json(&format!("tag history {tagged}"), 0)["revisions"][0]["revision"].clone()
}

#[track_caller]
fn assert_fetches(device: &User, tagged: &str, build: &Value) {
    let target = text(&build["target"]["id"]);
    device.run(&format!("fetch {tagged} --target {target} --out fetched.plan"), 0);
    assert_eq!(sha256(&device.path("fetched.plan")), build["plan"]["sha256"]);
}

#[test]
fn a_released_agent_builds_and_verifies_what_todays_client_asks_for() {
    let farm = Farm::start();
    let _agent = farm.agent_on(released(gpu_host()), "");
    let user = farm.submitter().with_onnx_runtime();
    let build = user.build("conv.onnx --dim batch=1..4 --target rtx-3060", 0);
    assert_eq!(build["verification"], "matched");
    let found = user.build(&SEARCH.replace("rtx-sm86", "rtx-3060"), 0);
    assert_eq!(found["verification"], "matched");
    assert!(found["batch_search"]["max_batch"].as_u64().unwrap() > 4, "{found}");
}

#[test]
fn a_released_client_drives_its_own_search_and_budgets_on_todays_farm() {
    let farm = Farm::start();
    let _agent = farm.agent("1.7");
    let user = released(farm.submitter().with_onnx_runtime());
    let found = user.build(SEARCH, 0);
    let today = farm.submitter().with_onnx_runtime().build(SEARCH, 0);
    assert_eq!((&today["batch_search"], &today["plan"]), (&found["batch_search"], &found["plan"]));

    user.write("trtfarm.toml", project(2, "1KiB"));
    assert_eq!(user.json("build", 1)["findings"][0]["check"], "memory");
    user.refusal("tag history m", 3, "not_found");
    user.write("trtfarm.toml", project(2, "1GiB"));
    user.run("build", 0);
    user.run("build --locked --tag prod", 0);
    assert_eq!([revision(&user, "m"), revision(&user, "m:prod")], [1, 1]);
    user.run("tag fill m --target rtx-sm89", 0);
    assert_eq!(revision(&user, "m"), 2);
    for line in ["jobs", "plans", "targets", "agents"] {
        user.json(line, 0);
    }
}

#[test]
fn a_released_device_fetches_what_todays_programs_released() {
    let farm = Farm::start();
    let _agent = farm.agent("1.7");
    let user = farm.submitter().with_onnx_runtime();
    let device = released(farm.admit(User::new(), "fetch"));
    assert_fetches(&device, "conv", &user.build(SEARCH, 0));
    user.write("trtfarm.toml", project(2, "1GiB"));
    let first = user.build("", 0);
    assert_fetches(&device, "m", &first);
    user.write("trtfarm.toml", project(3, "1GiB"));
    assert_fetches(&device, "m", &user.build("", 0));
    user.run("tag rollback m:latest", 0);
    assert_fetches(&device, "m", &first);
}

#[test]
fn a_released_farms_store_opens_whole_and_its_agent_stays() {
    let mut farm = Farm::with(released(User::new()), "");
    let _agent = farm.agent_on(released(User::with_tensorrt()), "");
    let user = released(farm.submitter().with_onnx_runtime());
    let found = user.build(SEARCH, 0);
    user.write("trtfarm.toml", project(2, "1GiB"));
    let built = user.build("", 0);
    let jobs = user.jobs();
    let plans = user.json("plans", 0);

    farm.upgrade();
    assert_eq!((user.jobs(), user.json("plans", 0)), (jobs, plans));
    let today = farm.submitter().with_onnx_runtime();
    for name in ["trtfarm.toml", "trtfarm.lock"] {
        today.write(name, user.read(name));
    }
    assert_eq!(today.build("--locked", 0)["cached"], true);
    assert_eq!(today.build(SEARCH, 0)["batch_search"], found["batch_search"]);
    today.run("tag fill m --target rtx-sm89", 0);

    let administrator = farm.administrator();
    administrator.run("gc", 0);
    administrator.run("fsck", 0);
    assert_fetches(&farm.admit(User::new(), "fetch"), "m", &built);
}

#[test]
fn a_released_local_store_opens_whole() {
    let user = released(User::with_tensorrt());
    let built = user.build("conv.onnx --dim batch=2 --target rtx-sm86", 0);
    let user = user.running(env!("CARGO_BIN_EXE_trtfarm"));
    assert_eq!(user.build("conv.onnx --dim batch=2 --target rtx-sm86", 0)["cached"], true);
    user.run("fsck", 0);
    assert_fetches(&user, "conv", &built);
}

#[test]
fn a_released_device_fetches_plans_that_have_the_new_options() {
    let farm = Farm::start();
    let _agent = farm.agent_on(gpu_host().with_onnx_runtime(), "");
    let user = farm.submitter().with_onnx_runtime();
    let device = released(farm.admit(User::new(), "fetch"));
    let classifier = "precision/classifier.onnx --dim batch=1..4";
    let fp16 = "--precision fp16 --keep-fp32 Relu --io-precision fp16 --sparsity --aux-streams 1 \
        --profiling-verbosity detailed --inputs precision/vectors.npz";
    for line in [
        format!("{classifier} {fp16}"),
        format!("{classifier} --best --calibration-data precision/vectors.npz"),
        "precision/resize.onnx --values size=16..32x16..32".to_owned(),
    ] {
        for target in ["rtx-sm86", "rtx-3060"] {
            assert_fetches(&device, "m", &user.build(&format!("{line} --name m -t {target}"), 0));
        }
    }
}

#[test]
fn a_plan_from_the_released_conversion_is_no_hit_and_can_still_be_fetched() {
    let farm = Farm::start();
    let line = "precision/big_constants.onnx --dim batch=2 --precision fp16 -t rtx-sm86 --name m";
    let user = farm.submitter().with_onnx_runtime();
    let _old_agent = farm.agent_on(released(User::with_tensorrt().with_onnx_runtime()), "");
    let ran = user.run(&format!("build {line} --tag old --json"), 0);
    assert_has(&ran.stderr, "keeps no unsafe node in FP32");
    let old = ran.json()["builds"][0].clone();

    let _agent = farm.agent_on(User::with_tensorrt().with_onnx_runtime(), "--name upgraded");
    let safe = user.build(line, 0);
    assert!(safe["cached"] == false && !list(&safe["kept_fp32"]).is_empty(), "{safe}");
    assert_eq!(released(farm.submitter()).build(line, 0)["plan"], safe["plan"]);
    assert_fetches(&released(farm.admit(User::new(), "fetch")), "m:old", &old);
}

#[test]
fn released_programs_follow_a_tag_that_moves_with_others_and_is_deleted() {
    let farm = Farm::start();
    let _agent = farm.agent("1.7");
    let user = farm.submitter();
    let device = released(farm.admit(User::new(), "fetch"));
    let other = "[models.other]\npath = \"fixed.onnx\"";
    user.write("trtfarm.toml", format!("together = true\n{}{other}", project(2, "1GiB")));
    let built = user.json("build -m First --label by=ci", 0)["builds"][0].clone();
    user.run("tag set --all prod latest", 0);
    assert_fetches(&device, "m:prod", &built);

    user.run("tag delete --all prod", 0);
    device.refusal("fetch m:prod --target rtx-sm86 --out fetched.plan", 3, "not_found");
    user.run("tag restore --all prod", 0);
    assert_fetches(&device, "m:prod", &built);
    assert_eq!(revision(&released(farm.submitter()), "m:prod"), 3);

    user.run(&format!("bundle --all prod --out {}", device.path("all.bundle").display()), 0);
    device.refusal("fetch --bundle all.bundle --target rtx-sm86 --out m.plan", 1, "newer_format");
    user.run(&format!("bundle m:prod --out {}", device.path("one.bundle").display()), 0);
    device.run("fetch --bundle one.bundle --target rtx-sm86 --out m.plan", 0);
}
