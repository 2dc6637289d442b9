//! The Compose files. Their commands run on this host, with folders in place of the volumes.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

/// A file in `deploy/docker` as Compose reads it, with no variable set.
fn config(file: &str) -> Value {
    let user = User::new();
    let mut command = user.program(tool("bin/docker-compose"));
    command.arg("--file").arg(repository().join("deploy/docker").join(file));
    Daemon::start(command.args(["config", "--format", "json"])).finish(0).json()
}

/// `path` of a container, in the folder that `host` has for its volume.
fn on_host(host: &User, path: &Value) -> String {
    let home = host.path("home");
    text(path).replace("/var/lib/trtfarm", home.to_str().unwrap())
}

fn start_coordinator(host: &User, port: u16) -> Daemon {
    let service = &config("compose.yaml")["services"]["coordinator"];
    let words = list(&service["entrypoint"]).iter().chain(list(&service["command"]));
    let words: Vec<String> = words.map(|word| text(word).replace("$$", "$")).collect();
    let folders = [host.trtfarm.parent().unwrap(), Path::new("/usr/bin"), Path::new("/bin")];
    let mut command = host.program(&words[0]);
    command.args(&words[1..]).env("PATH", std::env::join_paths(folders).unwrap());
    for (name, value) in service["environment"].as_object().unwrap() {
        command.env(name, on_host(host, value));
    }
    command.env("TRTFARM_LISTEN", format!("127.0.0.1:{port}"));
    Daemon::start(command.env("TRTFARM_NATS_SERVER", tool("bin/nats-server-2.9")))
}

#[test]
fn a_new_farm_needs_no_password_and_no_image_but_its_own_and_starts_twice() {
    let services = &config("compose.yaml")["services"];
    for service in services.as_object().unwrap().values() {
        let build = &service["build"];
        assert!(Path::new(text(&build["context"])).join(text(&build["dockerfile"])).is_file());
    }
    let host = User::new();
    for _ in 0..2 {
        let port = free_port();
        let _serve = start_coordinator(&host, port).until_it_says("listening on");
        let url = format!("http://127.0.0.1:{port}");
        host.run(&format!("jobs --url {url} --token-file home/admin.token"), 0);
    }
}

#[test]
fn a_farm_in_minio_does_not_start_empty_and_keeps_its_plans_and_tokens_once_copied() {
    let mut minio = Minio::start();
    std::fs::create_dir(minio.data.path().join("data/trtfarm")).unwrap();
    let mut farm = Farm::with(User::new().with_all(minio.variables()), "--store s3://trtfarm");
    let agent = farm.agent_on(quick_host(), "");
    let built = farm.submitter().build("fixed.onnx --name team/café+1 -t rtx-sm86", 0);
    let device = farm.admit(User::new(), "fetch");
    let administrator = farm.administrator();
    drop(agent);
    farm.serve.kill();
    minio.daemon.kill();
    let host = &farm.operator;
    assert_has(&start_coordinator(host, farm.port()).finish(2).stderr, "from-minio/compose.yaml");

    let upgrade = config("from-minio/compose.yaml");
    assert_eq!(upgrade["volumes"]["home"], config("compose.yaml")["volumes"]["home"]);
    assert_eq!(upgrade["volumes"]["store"], json!({"name": "trtfarm_store"}));
    let copy = |data: &str| {
        let mut command = host.program("bash");
        command.env("PATH", format!("{}:/usr/bin:/bin", tool("bin").display()));
        command.arg(repository().join("deploy/docker/from-minio/copy.sh"));
        command.arg(minio.data.path().join(data));
        command.arg(on_host(host, &upgrade["services"]["copy"]["command"][1]));
        Daemon::start(command.arg(free_port().to_string()))
    };
    assert_has(&copy("elsewhere").finish(2).stderr, "holds no farm");
    copy("data").finish(0);
    assert_has(&copy("data").finish(2).stderr, "is there already");

    let _serve = start_coordinator(host, farm.port()).until_it_says("listening on");
    administrator.run("fsck", 0);
    device.run("fetch team/café+1 -t rtx-sm86 --out m.plan", 0);
    assert_eq!(sha256(&device.path("m.plan")), text(&built["plan"]["sha256"]));
}

#[test]
fn the_env_file_of_compose_is_neither_committed_nor_sent_to_a_build() {
    let lines = |file| std::fs::read_to_string(repository().join(file)).unwrap();
    assert!(lines(".gitignore").lines().any(|line| line == ".env"));
    assert!(lines(".dockerignore").lines().any(|line| line == "**/.env"));
}
