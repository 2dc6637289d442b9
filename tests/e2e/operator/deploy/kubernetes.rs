//! The example in which Triton's pod fetches its release.

use super::documents;
use crate::support::*;

#[test]
fn tritons_pod_fetches_the_plans_for_its_own_gpu_into_tritons_repository() {
    const L4: &str = "NVIDIA L4,8.9,23034,GPU-a";
    let farm = Farm::start();
    let trtexec = Trtexec::new("10.3.0.26");
    let _agent = farm.agent_on(trtexec.host(L4), "");
    let built = farm.submitter().build("fixed.onnx --name speech/encoder --tag prod -t l4", 0);

    let key = farm.administrator().run("key", 0).stdout;
    let node = farm.admit(trtexec.host(L4), "fetch --names speech/* --tags prod");
    let node = node.with("TRTFARM_KEY", key.trim());
    let example = std::fs::read_to_string(repository().join("deploy/kubernetes/triton.yaml"));
    let pod = &documents(&node, &example.unwrap())[0]["spec"]["template"]["spec"];
    let fetch = &pod["initContainers"][1];
    let triton = &pod["containers"][0];
    assert_eq!((&fetch["image"], &fetch["resources"]), (&triton["image"], &triton["resources"]));

    // Each volume is a folder in the node's own.
    let mut command = node.program(&node.trtfarm);
    command.args(list(&fetch["args"]).iter().map(|it| text(it).trim_start_matches('/')));
    for variable in list(&fetch["env"]) {
        let value = variable["value"].as_str().unwrap_or("node-1");
        command.env(text(&variable["name"]), value.trim_start_matches('/'));
    }
    Daemon::start(&mut command).finish(0);

    let models = text(&triton["args"][1]).strip_prefix("--model-repository=/").unwrap();
    let files = files_under(&node.path(models));
    assert!(matches!(&files[..], [_, config] if config.ends_with("config.pbtxt")), "{files:?}");
    assert_eq!(sha256(&files[0]), text(&built["plan"]["sha256"]));
    assert_has(&farm.administrator().run("devices speech/encoder:prod", 0).stdout, "node-1");
}
