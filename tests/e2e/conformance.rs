//! One suite that every kind of builder passes.

use serde_json::Value;

use crate::recipes::configured;
use crate::support::*;

/// What every builder must make of a bad model and of its own failures.
fn assert_conforms(user: &User, target: &str, set_fault: &dyn Fn(&str), pids: &dyn Fn() -> Value) {
    let diagnosis = &user.build(&format!("unknown_operator.onnx -t {target}"), 1)["diagnosis"];
    assert_eq!([&diagnosis["cause"], &diagnosis["node"]], ["unsupported_operator", "the_node"]);
    assert_has(text(&diagnosis["summary"]), "Mystery");
    for (fault, flags, expected, summary) in [
        ("exit 3", "", "unknown", "exited with code 3"),
        ("exit 0", "", "unknown", "exited without a result"),
        ("SIGKILL", "", "out_of_host_memory", "was killed"),
        ("empty", "", "unknown", "wrote an empty file"),
        ("garbage", "", "unknown", "not a plan"),
        ("hang", "--time-limit 8", "timeout", "was stopped after"),
    ] {
        set_fault(fault);
        let build = user.build(&format!("fixed.onnx --target {target} {flags}"), 1);
        assert_eq!(build["diagnosis"]["cause"], expected, "{build}");
        assert_has(text(&build["diagnosis"]["summary"]), summary);
    }
    let hung = pids().as_u64().unwrap();
    eventually("the builder that hung has ended", || (!is_running(hung)).then_some(()));
    assert!(list(&user.json("plans", 0)["plans"]).is_empty());
    set_fault("");
    assert_eq!(user.build(&format!("fixed.onnx --target {target}"), 0)["cached"], false);
}

#[test]
fn the_trtexec_builder_conforms() {
    let trtexec = Trtexec::new("8.6.1.6");
    let pid = || trtexec.calls("build").pop().unwrap()["pid"].clone();
    assert_conforms(
        &trtexec.host("NVIDIA A10,8.6,23028,GPU-a10"),
        "local",
        &|fault| trtexec.set_fault(fault),
        &pid,
    );
}

#[test]
fn the_python_builder_conforms() {
    let standin = StandIn::new();
    let pid = || standin.builds().pop().unwrap()["pids"][0].clone();
    assert_conforms(&standin.host(), "rtx-sm86", &|fault| standin.set_fault(fault), &pid);
}

#[test]
fn a_recipe_conforms() {
    let standin = StandIn::new();
    let user = standin.host();
    let recipe =
        "name = 'copy'\ninput = 'onnx'\nproduces = 'onnx'\nbuild = ['cp', '{input}', '{output}']";
    user.write("copy.toml", recipe);
    let user = configured(user, "recipes = ['copy.toml']");
    let pid = || standin.builds().pop().unwrap()["pids"][0].clone();
    assert_conforms(&user, "rtx-sm86 --recipe copy", &|fault| standin.set_fault(fault), &pid);
}
