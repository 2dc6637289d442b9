//! Each file in `deploy/`, checked by its own tool.

mod compose;
mod helm;
mod kubernetes;

use serde_json::Value;

use super::output;
use crate::support::*;

/// `serve` or `agent` takes these arguments.
#[track_caller]
fn assert_parses(arguments: &Value) {
    User::new().run(
        &format!("{} --help", trtfarm_base::text::join(list(arguments).iter().map(text), " ")),
        0,
    );
}

/// The documents in a YAML text.
fn documents(user: &User, yaml: &str) -> Vec<Value> {
    user.write("documents.yaml", yaml);
    let read = "import yaml
print(json.dumps([it for it in yaml.safe_load_all(open('documents.yaml')) if it]))";
    list(&user.python("python", read)).to_vec()
}

#[test]
fn the_sample_proxy_configuration_is_one_that_nginx_takes() {
    let sample = std::fs::read_to_string(repository().join("deploy/nginx.conf")).unwrap();
    let farm = Farm::start();
    let location = &sample[sample.find("location").unwrap()..sample.rfind('}').unwrap()];
    let proxy = Nginx::start(&location.replace("http://127.0.0.1:7878", &farm.url));
    proxy.trusted_by(farm.submitter()).with("TRTFARM_URL", &proxy.url).run("jobs", 0);
}

#[test]
fn bash_completes_commands_and_flags() {
    let user = User::new();
    user.write("completions", user.run("completions bash", 0).stdout);
    let script = "source completions; COMP_WORDS=(trtfarm fetch --lay) COMP_CWORD=2; _trtfarm trtfarm --lay fetch; echo ${COMPREPLY[@]}";
    assert_eq!(output(user.program("bash").args(["-c", script])), "--layout\n");
}
