//! Installing and finding TensorRT.

use std::process::Command;

use crate::support::*;

/// A host with Python and no TensorRT, whose pip sees only the wheels that `tests/run` fetched.
fn fresh_host() -> User {
    User::new().with("PIP_NO_INDEX", "1").with("PIP_FIND_LINKS", tool("wheels"))
}

fn versions(user: &User) -> Vec<String> {
    list(&user.json("toolchain list", 0)["toolchains"])
        .iter()
        .map(|tools| text(&tools["version"]).to_owned())
        .collect()
}

#[test]
fn tensorrt_is_installed_only_when_asked_for() {
    let user = fresh_host();
    assert_has(
        &user.refusal("build fixed.onnx --target rtx-sm86", 3, "no_such_target"),
        "--install tensorrt-rtx",
    );
    assert_has(
        &user.refusal("toolchain install tensorrt-rtx==0.1", 2, "bad_input"),
        "pip index versions",
    );
    assert!(versions(&user).is_empty());

    let command = "build fixed.onnx --target rtx-sm86 --install tensorrt-rtx==1.7";
    assert_has(&user.run(command, 0).stderr, "installing tensorrt-rtx==1.7");
    assert!(!user.run(command, 0).stderr.contains("installing"));

    user.run("toolchain install tensorrt-rtx==1.4.0.76", 0);
    assert_eq!(versions(&user), ["1.4.0.76", "1.7.1.116"]);
    assert_eq!(list(&user.json("build fixed.onnx --target rtx-sm86", 0)["builds"]).len(), 2);
    assert_eq!(
        versions(&user.with("TRTFARM_PYTHON", rtx("1.7"))),
        ["1.7.1.116"],
        "named ones exclude the rest"
    );
}

#[test]
fn interpreters_that_have_tensorrt_are_found() {
    assert_eq!(versions(&User::new().with("PATH", rtx("1.4").parent().unwrap())), ["1.4.0.76"]);
    assert_eq!(versions(&User::new().with("VIRTUAL_ENV", tool("rtx-1.7"))), ["1.7.1.116"]);
    let both = std::env::join_paths([rtx("1.7"), rtx("1.4"), rtx("1.7")]).unwrap();
    assert_eq!(versions(&User::new().with("TRTFARM_PYTHON", both)), ["1.7.1.116", "1.4.0.76"]);
}

#[test]
fn the_builder_script_runs_on_python_3_6_with_no_numpy() {
    // The probe compiles and imports the whole script before it finds no TensorRT.
    let user = User::new().with("TRTFARM_PYTHON", tool("bin/python3.6"));
    assert_has(&user.refusal("probe", 2, "bad_input"), "python3.6 has no TensorRT");
    // The interpreters that build in every other test have no numpy either.
    assert_has(
        &Daemon::start(Command::new(rtx("1.7")).args(["-c", "import numpy"])).finish(1).stderr,
        "No module named",
    );
}

#[test]
fn the_builder_script_reads_the_clients_calibration_batches_on_python_3_6() {
    use trtfarm_tensors::{Array, Dtype, cases::Writer};
    let mut writer = Writer::new(Vec::new());
    for first in [1.0, 3.0] {
        let batch = Array::from_values("größe", Dtype::Int64, vec![2], [first, first + 1.0]);
        writer.add(0, &[batch], &[]).unwrap();
    }
    let user = User::new().with("PYTHONPATH", repository().join("agent/python"));
    user.write("batches", writer.finish().unwrap());
    let script = r"
from farm_builder import calibration
for batch in calibration.read_batches('batches'):
    print(calibration.convert(*batch['gr\xf6\xdfe'], 'int32').hex())";
    let read =
        Daemon::start(user.program(tool("bin/python3.6")).args(["-B", "-c", script])).finish(0);
    assert_eq!(read.stdout, "0100000002000000\n0300000004000000\n");
}

#[test]
fn the_scripts_types_have_just_the_keys_of_the_golden_messages_on_python_3_6() {
    let folder = repository().join("agent/python");
    let user = User::new().with("PYTHONPATH", &folder);
    let script = "
import json, sys
from typing import get_type_hints
from farm_builder import protocol
from farm_host import channel

golden = json.load(open(sys.argv[1]))
def check(message, kind):
    keys = get_type_hints(kind) if issubclass(kind, channel.Request) else kind.__annotations__
    assert set(message) == set(keys), (kind, set(message) ^ set(keys))
    print(kind.__name__)

for command, request in sorted(golden['requests'].items()):
    check(request, getattr(protocol, command.title() + 'Request'))
for event in golden['events']:
    name = event['event'].title()
    check(event, getattr(protocol, name, None) or getattr(channel, name))
verify = golden['requests']['verify']
check(verify['shapes']['x'], protocol.ShapeRange)
check(verify['runs'][0], protocol.Run)
check(verify['runs'][0]['inputs'][0], protocol.TensorFile)
check(golden['events'][3]['inputs'][0], protocol.Tensor)
check(golden['requests']['build']['layers'][0], protocol.LayerTypes)";
    let mut python = user.program(tool("bin/python3.6"));
    python.args(["-B", "-c", script]).arg(folder.join("protocol.golden.json"));
    assert_eq!(
        Daemon::start(&mut python).finish(0).stdout.trim().replace('\n', " "),
        "BenchmarkRequest BuildRequest RefitRequest VerifyRequest \
         Phase Error Failed Built Ran Refitted Benchmarked \
         ShapeRange Run TensorFile Tensor LayerTypes"
    );
}

#[test]
fn the_builder_script_refuses_a_key_that_it_does_not_know() {
    let user = User::new();
    user.write("build.json", r#"{"events": "build.events", "sparsity": true}"#);
    let mut python = user.program(tool("bin/python3.6"));
    python.arg("-B").arg(repository().join("agent/python/builder.py"));
    Daemon::start(python.args(["build", "build.json"])).finish(1);
    assert_has(&user.text("build.events"), "does not know the request's `sparsity`");
}
