//! The week that `docs/guide/a-release-week.md` walks through, with real TensorRT-RTX 1.4 and 1.7.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

/// `train(name, seed, width)` writes one of the two models.
const TRAIN: &str = "import numpy as np, onnx
from onnx import helper, numpy_helper
def train(name, seed, width):
    weights = np.random.default_rng(seed).standard_normal((256, width)).astype(np.float32)
    nodes = [helper.make_node('MatMul', ['x', 'w'], ['p']), helper.make_node('Tanh', ['p'], ['y'])]
    x, y = (helper.make_tensor_value_info(n, 1, ['batch', 'frames', w]) for n, w in [('x', 256), ('y', width)])
    graph = helper.make_graph(nodes, name, [x], [y], [numpy_helper.from_array(weights, 'w')])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid('', 17)], ir_version=8), f'repo/{name}.onnx')
";
const CRON: &str = "fetch speech/*:prod --out models --device kiosk-1 --quiet --check sh␣selftest --on-change sh␣restart";

fn train(ci: &User, name: &str, seed: u32, width: u32) {
    ci.python("python", &format!("{TRAIN}train('{name}', {seed}, {width})\nprint(0)"));
}

/// The digests of the decoder's and the encoder's plans.
fn built(answer: &Value) -> Vec<String> {
    list(&answer["builds"]).iter().map(|it| text(&it["plan"]["sha256"]).to_owned()).collect()
}

fn on_disk(device: &User) -> Vec<String> {
    files_under(&device.path("models")).iter().map(|path| sha256(path)).collect()
}

fn revisions(user: &User, tag: &str) -> Vec<Value> {
    let tags = user.json(&format!("tag list speech/* --tag {tag}"), 0);
    list(&tags["tags"]).iter().map(|it| it["revision"].clone()).collect()
}

#[test]
fn an_encoder_and_a_decoder_go_through_a_week_as_one_release() {
    let farm = Farm::start();
    let admin = farm.administrator();
    let old_agent = farm.agent("1.4");
    let ci =
        farm.admit(User::new(), "submit --label ci --names speech/* --tags pr-* --tags staging");
    let ci = ci
        .with("TRTFARM_PROJECT", "repo")
        .with("GITHUB_SHA", "c0ffee0123456789")
        .with("GITHUB_RUN_ID", "41");
    let ci = ci
        .with("GITHUB_SERVER_URL", "https://git.example")
        .with("GITHUB_REPOSITORY", "team/speech");
    let lead =
        farm.admit(User::new(), "submit --label lead").with("TRTFARM_PROJECT", ci.path("repo"));
    let device = farm.admit(User::new(), "fetch --names speech/* --tags prod");
    device.write("selftest", "test ! -e broken");
    device.write("restart", "echo >> restarts");
    let poll =
        |version: &str, code| device.run(&format!("{CRON} --target rtx-sm86@{version}"), code);

    // Monday: CI builds the project, and it is promoted and fetched.
    std::fs::create_dir(ci.path("repo")).unwrap();
    train(&ci, "encoder", 1, 1024);
    train(&ci, "decoder", 2, 1024);
    ci.run("init repo -t rtx-sm86", 0);
    let budget = "path = \"decoder.onnx\"\nbudget = { memory = \"16MiB\" }";
    let project = ci.text("repo/trtfarm.toml").replace("path = \"decoder.onnx\"", budget);
    ci.write("repo/trtfarm.toml", format!("namespace = \"speech\"\n{project}"));
    let first = built(&ci.json("build --tag staging -m First␣release", 0));
    ci.refusal("tag set --all prod staging", 4, "forbidden");
    lead.run("tag set --all prod staging -m Checked --label ticket=12", 0);
    assert_has(&poll("1.4", 0).stderr, "speech/encoder:prod for rtx-sm86@1.4");
    assert_eq!(on_disk(&device), first);
    let idle = poll("1.4", 0);
    assert_eq!((idle.stdout + &idle.stderr, device.text("restarts")), (String::new(), "\n".into()));

    let staged = &lead.json("tag history decoder:staging", 0)["revisions"][0];
    let facts = ["token_label", "commit", "ci_run", "message"].map(|field| text(&staged[field]));
    assert_eq!(
        facts,
        [
            "ci",
            "c0ffee0123456789",
            "https://git.example/team/speech/actions/runs/41",
            "First release"
        ]
    );
    let promoted = &lead.json("tag history encoder:prod", 0)["revisions"][0];
    let facts = ["token_label", "built_from", "labels"].map(|field| promoted[field].clone());
    assert_eq!(facts, [json!("lead"), json!("c0ffee0123456789"), json!({"ticket": "12"})]);

    // Tuesday: the decoder outgrows its budget, and holds back the encoder too.
    train(&ci, "encoder", 3, 1024);
    train(&ci, "decoder", 4, 8192);
    let lock = ci.text("repo/trtfarm.lock");
    assert_has(&ci.run("build --tag staging", 1).stderr, "none of them was released");
    assert_eq!(
        (revisions(&ci, "staging"), ci.text("repo/trtfarm.lock")),
        (vec![json!(1); 2], lock)
    );

    // Wednesday: a release passes CI, the device's own check turns it down, and it is rolled back.
    train(&ci, "decoder", 5, 1024);
    let second = built(&ci.json("build --tag staging", 0));
    let diff = lead.json("diff --all prod staging", 0);
    assert!(
        list(&diff["models"]).iter().all(|it| it["targets"][0]["causes"] == json!(["model"])),
        "{diff}"
    );
    lead.run("tag set --all prod staging", 0);
    device.write("broken", "");
    poll("1.4", 1);
    assert_eq!(on_disk(&device), first);
    assert_eq!(
        lead.run("devices speech/*:prod", 0).stdout.matches("rejected revision 2").count(),
        2
    );
    lead.run("tag rollback --all prod -m The␣kiosks␣reject␣it", 0);
    std::fs::remove_file(device.path("broken")).unwrap();
    poll("1.4", 0);
    assert_eq!((on_disk(&device), device.text("restarts")), (first.clone(), "\n".into()));
    assert_eq!(lead.run("devices", 0).stdout.matches("current").count(), 2);

    // Thursday: a new TensorRT.
    assert_has(
        &lead.refusal("tag fill --all prod --tensorrt 1.7", 3, "no_such_target"),
        "rtx-sm86@1.4",
    );
    assert_has(&poll("1.7", 3).stderr, "trtfarm tag fill");
    let _new_agent = farm.agent("1.7");
    let upgraded = built(&lead.json("tag fill --all prod --tensorrt 1.7 --history 0", 0));
    for model in list(&lead.json("diff --all prod", 0)["models"]) {
        let paired = list(&model["targets"]).iter().find(|it| it["change"] == "added").unwrap();
        let versions = [&paired["upgrades"], &paired["old"]["target"], &paired["target"]]
            .map(|it| text(&it["tensorrt"]));
        assert_eq!(versions, ["1.4.0.76", "1.4.0.76", "1.7.1.116"]);
    }
    old_agent.process.signal(Signal::TERM);
    old_agent.process.finish(0);
    let retired = admin.run("targets retire rtx-sm86@1.4 --json", 0);
    assert_has(&retired.stderr, "these devices still use rtx-sm86@1.4.0.76: kiosk-1");
    assert_eq!(retired.json()["devices"], json!(["kiosk-1"]));
    poll("1.7", 0);
    assert_eq!(
        (on_disk(&device), plan_version(&device.path("models/encoder.plan"))),
        (upgraded, "1.7.1.116".into())
    );

    // Friday: a pull request's tag expires, and its bytes go.
    train(&ci, "encoder", 6, 4096);
    let of_pull_request = built(&ci.json("build --tag pr-7", 0));
    let stored = || {
        files_under(&farm.operator.path("home/store"))
            .iter()
            .map(|it| it.metadata().unwrap().len())
            .sum::<u64>()
    };
    let before = stored();
    assert_eq!(admin.json("gc --expire-tags pr-*=14d", 0)["expired"], json!([]));
    assert_eq!(list(&admin.json("gc --expire-tags pr-*=0s", 0)["expired"]).len(), 2);
    assert!(before - stored() > 4 << 20, "only {} bytes were freed", before - stored());
    assert_eq!(revisions(&ci, "pr-7"), Vec::<Value>::new());
    lead.refusal(&format!("fetch sha256:{}", of_pull_request[1]), 3, "not_found");
    lead.run(&format!("fetch sha256:{}", second[1]), 0);
    admin.run("fsck", 0);
    assert_eq!(poll("1.7", 0).stderr, "");
}
