//! Building with no server.

use rustix::process::Signal;

use crate::support::*;

#[test]
fn a_model_from_the_hub_builds_and_is_then_a_cache_hit() {
    let hub = Nginx::hub();
    let user = hub.trusted_by(User::with_tensorrt());
    let arguments = format!("{MINILM} --target rtx-sm86 --out plans");

    let first = user.build(&arguments, 0);
    let plan = user.path(text(&first["plan"]["path"]));
    assert_eq!(
        (&first["status"], &first["cached"], &first["verification"]),
        (&"succeeded".into(), &false.into(), &"built".into())
    );
    assert_eq!(plan_version(&plan), "1.7.1.116");
    assert_eq!(sha256(&plan), first["plan"]["sha256"]);
    assert!(first["memory"]["weights"].as_u64().unwrap() > 80 << 20);
    assert_eq!(first["memory"]["io"], 8 * 128 * (3 * 8 + 384 * 4));

    std::fs::remove_file(&plan).unwrap();
    let second = user.build(&arguments, 0);
    assert_eq!((&second["cached"], &second["key"]), (&true.into(), &first["key"]));
    assert_eq!(sha256(&plan), first["plan"]["sha256"]);
    assert_eq!((user.jobs().len(), hub.count("GET /bytes")), (1, 1));
}

#[test]
fn only_bytes_options_and_target_decide_a_hit() {
    let user = User::with_tensorrt();
    let cached = |arguments: &str| {
        user.build(&format!("{arguments} --target rtx-sm86"), 0)["cached"] == true
    };
    user.write("renamed.onnx", user.read("conv.onnx"));

    assert!(!cached("conv.onnx --dim batch=1..4"));
    assert!(cached("renamed.onnx --precision FP32 --shape x=1..4..4x3x16x16"));
    assert!(!cached("conv.onnx --dim batch=1..4 --workspace 64"));
    assert!(cached("conv.onnx --workspace 64MiB --dim batch=1..4"));
    assert!(!cached("conv.onnx --dim batch=1..4 --name team/conv"), "namespaces share nothing");
    assert!(!cached("conv.onnx --dim batch=1..4 --rebuild"));
    assert!(!cached(&format!("conv.onnx --dim batch=1..4 --python {}", rtx("1.4").display())));
    user.write("conv.onnx", user.read("retrained.onnx"));
    assert!(!cached("conv.onnx --dim batch=1..4"));
}

#[test]
fn a_tag_gains_targets_for_one_model_and_is_replaced_by_another() {
    let user = User::with_tensorrt();
    let build = |model: &str, target: &str| {
        user.build(&format!("{model} --dim batch=1 --name 检测 --tag v1 -t {target}"), 0)
    };
    let old = build("conv.onnx", "rtx-sm86");
    build("conv.onnx", "rtx-sm89");
    assert_eq!(list(&user.json("plans", 0)["plans"]).len(), 2);

    let new = build("retrained.onnx", "rtx-sm86");
    assert_eq!(
        user.json("fetch 检测:v1 -t rtx-sm86 --out m.plan", 0)["sha256"],
        new["plan"]["sha256"]
    );
    assert_has(
        &user.refusal("fetch 检测:v1 -t rtx-sm89 --out m.plan", 3, "not_found"),
        "rtx-sm86@1.7.1.116",
    );
    assert_has(
        &user.refusal("fetch 检测 -t rtx-sm86 --out m.plan", 3, "not_found"),
        "Its tags are: v1",
    );
    assert_has(&user.refusal("fetch 检测:v1 --out m.plan", 3, "no_such_target"), "--target");

    let _socket = std::os::unix::net::UnixListener::bind(user.path("socket")).unwrap();
    assert_has(
        &user.refusal("fetch 检测:v1 -t rtx-sm86 --out socket", 2, "bad_input"),
        "not a regular file",
    );

    let by_digest = format!("fetch sha256:{} --out m.plan", text(&old["plan"]["sha256"]));
    assert_eq!(user.json(&by_digest, 0)["downloaded_bytes"], old["plan"]["size"]);
    assert_eq!(user.json(&by_digest, 0)["downloaded_bytes"], 0);
    assert_eq!(sha256(&user.path("m.plan")), old["plan"]["sha256"]);
}

#[test]
fn a_damaged_store_leaves_the_old_plan_in_place() {
    let user = User::with_tensorrt();
    user.build("fixed.onnx --target rtx-sm86", 0);
    user.write("m.plan", "the old plan");
    for folder in ["chunks", "manifests", "tags"] {
        let files = files_under(&user.path(&format!("home/store/ns/default/{folder}")));
        let originals: Vec<Vec<u8>> =
            files.iter().map(|file| std::fs::read(file).unwrap()).collect();
        for (file, bytes) in files.iter().zip(&originals) {
            std::fs::write(file, [bytes, &b" "[..]].concat()).unwrap();
        }
        user.refusal("fetch fixed --target rtx-sm86 --out m.plan", 1, "corrupt");
        assert_eq!(user.read("m.plan"), b"the old plan");
        files.iter().zip(originals).for_each(|(file, bytes)| std::fs::write(file, bytes).unwrap());
    }
    user.run("fetch fixed --target rtx-sm86 --out m.plan", 0);
}

#[test]
fn nothing_stored_ever_changes() {
    let user = User::with_tensorrt();
    user.build("conv.onnx --dim batch=1 --target rtx-sm86", 0);
    let before: Vec<_> = files_under(&user.path("home/store"))
        .into_iter()
        .map(|file| (sha256(&file), file))
        .collect();
    user.build("conv.onnx --dim batch=1 --target rtx-sm86 --rebuild", 0);
    user.build("retrained.onnx --dim batch=1 --target rtx-sm86 --name conv", 0);
    for (digest, file) in before {
        assert_eq!(sha256(&file), digest, "{}", file.display());
    }
}

#[test]
fn two_commands_at_once_share_one_build() {
    let standin = StandIn::holding();
    let user = standin.host();
    let first = user.start("build fixed.onnx --target rtx-sm86");
    standin.wait_for_builds(1);
    let second = user
        .start("build fixed.onnx --target rtx-sm86 --json")
        .until_it_says("waiting for another command");
    standin.release();
    first.finish(0);
    assert_eq!(second.finish(0).json()["builds"][0]["cached"], true);
    assert_eq!(standin.builds().len(), 1);
}

#[test]
fn a_command_that_is_stopped_or_killed_leaves_nothing_in_the_way() {
    let standin = StandIn::holding();
    let user = standin.host();
    let interrupted = user.start("build fixed.onnx --target rtx-sm86 --json");
    standin.wait_for_builds(1);
    interrupted.signal(Signal::INT);
    assert_eq!(interrupted.finish(130).json()["builds"][0]["status"], "cancelled");

    let mut killed = user.start("build fixed.onnx --target rtx-sm86");
    standin.wait_for_builds(2);
    killed.kill();
    standin.wait_until_all_ended();

    standin.release();
    assert_eq!(user.build("fixed.onnx --target rtx-sm86", 0)["status"], "succeeded");
    assert_eq!(files_under(&user.path("home/local/0/scratch")), [] as [std::path::PathBuf; 0]);
}

#[test]
fn progress_is_live_on_a_terminal_and_plain_in_a_log() {
    let user = User::with_tensorrt().with("TERM", "xterm");
    let logged = user.run("build fixed.onnx --target rtx-sm86", 0);
    assert_has(&logged.stderr, "rtx-sm86@1.7.1.116: ");
    assert!(!logged.stderr.contains(['\x1b', '\r']), "{}", logged.stderr);
    assert!(logged.stdout.starts_with("JOB "), "{}", logged.stdout);

    let mut terminal = user.program("python3");
    terminal.args([
        "-c",
        "import pty, sys; pty.spawn(sys.argv[1:])",
        env!("CARGO_BIN_EXE_trtfarm"),
    ]);
    let drawn = Daemon::start(terminal.args(["build", "fixed.onnx", "--target", "rtx-sm89"]))
        .finish(0)
        .stdout;
    assert_has(&drawn, "\x1b[2K");
    assert_has(&drawn, "succeeded");
}
