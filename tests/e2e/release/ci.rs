//! GitHub Actions and GitLab: the reports, and the shipped action and template.

mod arguments;
mod installing;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::SMALL;
use crate::support::*;

fn on_github(user: User) -> User {
    user.with("GITHUB_ACTIONS", "true")
        .with("GITHUB_OUTPUT", "outputs")
        .with("GITHUB_STEP_SUMMARY", "summary.md")
}

/// One job of `github` or `gitlab` under the stand-in runner. Each input is `NAME=VALUE`.
fn job(user: &User, system: &str, inputs: &[&str]) -> Command {
    let mut command = user.program(tool("python/bin/python"));
    command.arg(repository().join("tests/standins/ci_runner.py")).arg(system).args(inputs);
    command
}

/// All that a job prints, which must exit with `code`.
#[track_caller]
fn log_of(mut job: Command, code: i32) -> String {
    let ran = Daemon::start(&mut job).finish(code);
    ran.stdout + &ran.stderr
}

/// A `trtfarm` that prints its arguments.
const ECHO: &str = "#!/bin/sh\nprintf '<%s>' \"$@\"\n";

fn write_program(user: &User, name: &str, script: &str) {
    std::fs::create_dir_all(user.path(name).parent().unwrap()).unwrap();
    user.write(name, script);
    std::fs::set_permissions(user.path(name), PermissionsExt::from_mode(0o755)).unwrap();
}

/// A job for a `trtfarm` that never calls its farm.
fn job_without_farm(user: &User, system: &str, inputs: &[&str]) -> Command {
    let mut command = job(user, system, inputs);
    match system {
        "github" => command.args(["url=unused", "token=unused"]),
        _ => command.env("TRTFARM_URL", "unused").env("TRTFARM_TOKEN", "unused"),
    };
    command
}

fn junit(user: &User, file: &str) -> serde_json::Value {
    let read = format!(
        "from xml.etree import ElementTree
cases = ElementTree.parse('{file}').iter('testcase')
print(json.dumps({{it.get('classname'): [fault.get('message') for fault in it] for it in cases}}))"
    );
    user.python("python", &read)
}

#[test]
fn a_models_own_text_stays_text_in_every_report() {
    let user = on_github(User::with_tensorrt());
    let rename = r#"import onnx
model = onnx.load('unknown_operator.onnx')
model.graph.node[0].op_type = '<img|src>"]]>&\x1b[0m##[group]'
model.graph.node[0].name = 'x\n::add-mask::y'
onnx.save(model, 'bad.onnx')
print(0)"#;
    user.python("python", rename);
    user.write("trtfarm.toml", format!("{SMALL}[models.bad]\npath = \"bad.onnx\"\n"));
    let ran = user.run("build --junit reports/junit.xml", 1);
    let log = user.run(
        &format!(
            "logs {}",
            text(&user.jobs().iter().find(|it| it["name"] == "bad").unwrap()["job"])
        ),
        0,
    );
    let all = [ran.stdout, ran.stderr, log.stdout].concat();
    let commands: Vec<&str> = all.lines().filter(|line| line.trim().starts_with("::")).collect();
    assert!(
        matches!(commands[..], [only] if only.starts_with("::error title=trtfarm::bad for rtx-sm86")),
        "{all}"
    );
    assert!(!all.contains("##[") && !all.contains('\x1b'), "{all}");

    let summary = user.text("summary.md");
    assert_has(&summary, "| m | succeeded, ");
    assert_has(&summary, "&#60;img&#124;src&#62;");
    assert!(!summary.contains("<img"), "{summary}");
    let cases = junit(&user, "reports/junit.xml");
    assert_eq!(cases["m"], json!([]));
    assert_has(text(&cases["bad"][0]), "bad for rtx-sm86");
    assert_eq!(user.text("outputs").lines().count(), 4);

    user.write("trtfarm.toml", format!("{SMALL}pth = 1"));
    let ran = user.run("build --json", 2);
    assert_has(&ran.stderr, "::error title=trtfarm,file=trtfarm.toml,line=6::");
    assert_eq!(ran.json()["error"]["code"], "bad_input");
}

#[test]
fn the_action_and_its_workflow_pass_actionlint() {
    let user = User::new();
    for folder in [".git", ".github/workflows", "deploy/github"] {
        std::fs::create_dir_all(user.path(folder)).unwrap();
    }
    let shipped = |name: &str| {
        std::fs::read_to_string(repository().join("deploy/github").join(name)).unwrap()
    };
    user.write("deploy/github/action.yml", shipped("action.yml"));
    for (workflow, code) in
        [(shipped("workflow.yml"), 0), (shipped("workflow.yml").replace("locked:", "lock:"), 1)]
    {
        user.write(".github/workflows/plans.yml", workflow);
        Daemon::start(&mut user.program(tool("bin/actionlint"))).finish(code);
    }
}

#[test]
fn the_action_and_the_gitlab_template_build_on_a_farm() {
    let farm = Farm::start();
    let _agent = farm.agent("1.7");
    let binary = Path::new(env!("CARGO_BIN_EXE_trtfarm")).parent().unwrap();
    let user = farm.submitter().with("PATH", format!("{}:/usr/bin:/bin", binary.display()));
    user.write("trtfarm.toml", SMALL);
    let url = format!("url={}", farm.url);
    let token = format!("token={}", farm.token("submit"));
    let github = |inputs: &[&str]| job(&user, "github", &[&[&*url, &*token], inputs].concat());
    let gitlab = || job(&user, "gitlab", &["tag=main", "locked=true"]);

    log_of(github(&["locked=true"]), 1);
    log_of(gitlab(), 1);
    assert_has(&log_of(github(&["url="]), 2), "A pull request from a fork");
    log_of(github(&["tag=$(touch pwned)"]), 2);
    assert!(!user.path("pwned").exists());

    log_of(github(&["out=my plans", "arguments=--priority=high\n"]), 0);
    assert_has(&user.text("outputs"), "\"path\":\"my plans/m.");
    log_of(gitlab(), 0);
    assert_eq!(junit(&user, "trtfarm-junit.xml"), json!({"m": []}));
}

#[test]
fn the_gitlab_job_gets_a_shell_in_any_image_and_keeps_a_lock_file_from_any_folder() {
    let user = User::new().with("TEMPLATE", repository().join("deploy/gitlab/trtfarm.yml"));
    std::fs::create_dir_all(user.path("models/speech")).unwrap();
    user.write("trtfarm.lock", "");
    user.write("models/speech/trtfarm.lock", "");
    let read = "import glob, os, yaml
_, jobs = yaml.load_all(open(os.environ['TEMPLATE']), yaml.BaseLoader)
job = jobs['trtfarm-build']
kept = [path for it in job['artifacts']['paths'] for path in glob.glob(it, recursive=True)]
print(json.dumps([jobs[job['extends']]['image']['entrypoint'], sorted(kept)]))";
    assert_eq!(
        user.python("python", read),
        json!([[""], ["models/speech/trtfarm.lock", "trtfarm.lock"]])
    );
}
