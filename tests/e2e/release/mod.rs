//! From a commit to the right plan on every device.

mod ci;
mod device;
mod housekeeping;
mod messages;
mod project;
mod python;
mod reproduce;
mod tags;
mod tampering;
mod week;
mod whole;

use serde_json::Value;

use crate::support::*;

const SMALL: &str = "[targets]\ndesktop = \"rtx-sm86\"\n\n[models.m]\npath = \"fixed.onnx\"\n";

#[track_caller]
fn plan_of<'a>(answer: &'a Value, name: &str, gpu: &str) -> &'a str {
    let is_it = |build: &&Value| build["name"] == name && build["target"]["gpu"] == gpu;
    text(&list(&answer["builds"]).iter().find(is_it).unwrap()["plan"]["sha256"])
}

fn share_downloaded(fetched: &Value) -> f64 {
    fetched["downloaded_bytes"].as_f64().unwrap() / fetched["size"].as_f64().unwrap()
}

#[test]
fn a_repository_goes_through_build_lock_tag_fetch_change_delta_and_rollback() {
    let farm = Farm::start();
    let _agent = farm.agent_on(User::with_tensorrt(), "--cpu-builds 2");
    let ci = farm.submitter();
    let device = farm.admit(User::new(), "fetch");
    std::fs::create_dir_all(ci.path("repo/models")).unwrap();
    ci.write("repo/models/classifier.onnx", ci.read("resnet18.onnx"));
    ci.write("repo/models/edges.onnx", ci.read("conv.onnx"));
    let ci = ci.with("TRTFARM_PROJECT", "repo");
    ci.run("init repo -t rtx-sm80 -t rtx-sm86 -t rtx-sm89", 0);

    let actions = || {
        Vec::from_iter(
            list(&ci.json("build --dry-run", 0)["builds"])
                .iter()
                .map(|it| text(&it["action"]).to_owned()),
        )
    };
    assert_eq!(actions(), ["build"; 6]);
    assert!(ci.jobs().is_empty());
    let first = ci.json("build", 0);
    let lock = ci.text("repo/trtfarm.lock");
    assert_eq!(lock.matches("[[plan]]").count(), 6);
    let matrix = ci.run("build --locked", 0).stdout;
    assert_eq!((matrix.lines().count(), matrix.matches("cached").count()), (3, 6), "{matrix}");
    assert_eq!(ci.text("repo/trtfarm.lock"), lock);

    ci.run("tag set classifier:prod latest", 0);
    let fetch = |target: &str| {
        device.json(&format!("fetch classifier:prod -t {target} --out m.plan --device kiosk-1"), 0)
    };
    assert!(share_downloaded(&fetch("rtx-sm89")) > 0.8);
    // With no cache, the file that is being replaced still gives most of its sibling.
    std::fs::remove_dir_all(device.path("home/chunks")).unwrap();
    let sibling = fetch("rtx-sm86");
    assert!(share_downloaded(&sibling) <= 0.1, "{sibling}");
    let old = plan_of(&first, "classifier", "rtx-sm86");
    assert_eq!(sha256(&device.path("m.plan")), old);

    let retrain = "import onnx
path = 'repo/models/classifier.onnx'
model = onnx.load(path)
bias = next(it for it in model.graph.initializer if it.dims == [1000])
bias.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(bias) + 1, bias.name))
onnx.save(model, path)
print(0)";
    ci.python("python", retrain);
    assert_eq!(actions(), ["build", "build", "build", "hit", "hit", "hit"]);
    assert_has(&ci.refusal("build --locked", 1, "check_failed"), "has another model");
    assert_eq!(ci.jobs().len(), 6);
    let second = ci.json("build", 0);
    let relocked = ci.text("repo/trtfarm.lock");
    assert_eq!(lock.lines().zip(relocked.lines()).filter(|(a, b)| a != b).count(), 6, "{relocked}");

    let diff = ci.json("diff classifier:prod latest", 0);
    assert!(
        list(&diff["targets"])
            .iter()
            .all(|it| it["change"] == "changed" && it["causes"][0] == "model")
    );
    assert_eq!(fetch("rtx-sm86")["changed"], false);
    ci.run("tag set classifier:prod latest", 0);
    assert_has(&ci.run("devices classifier:prod", 0).stdout, "behind: the newest is 2");
    let delta = fetch("rtx-sm86");
    assert!(share_downloaded(&delta) > 0.0 && share_downloaded(&delta) <= 0.1, "{delta}");
    assert_eq!(sha256(&device.path("m.plan")), plan_of(&second, "classifier", "rtx-sm86"));

    ci.run("tag rollback classifier:prod", 0);
    assert_eq!(fetch("rtx-sm86")["revision"], 3);
    assert_eq!(sha256(&device.path("m.plan")), old);
    assert_has(&ci.run("tag history classifier:prod", 0).stdout, "rollback to 1");
    let seen = &ci.json("devices classifier:prod", 0)["devices"][0];
    assert_eq!((text(&seen["device"]), &seen["revision"]), ("kiosk-1", &3.into()));

    device.write("trtfarm.lock", relocked);
    device.run("fetch --locked -t rtx-sm80 --out all", 0);
    for name in ["classifier", "edges"] {
        assert_eq!(
            sha256(&device.path(&format!("all/{name}.plan"))),
            plan_of(&second, name, "rtx-sm80")
        );
    }
}
