use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::Value;

use super::with_models;
use crate::bindings::{V8_6, V10_16, V11, host, matched};
use crate::support::*;

fn refit(user: &User, model: &str) -> Value {
    matched(user, &format!("{model} --dim batch=1..2 --refit")).0
}

/// One with TensorRT 8.6, whose Python alone looks for modules in `folder` first.
fn host_that_imports_from(folder: &Path) -> User {
    let user = host(V8_6);
    let (wrapper, python) = (user.path("python"), tool("bindings-8.6/bin/python"));
    let (folder, python) = (folder.display(), python.display());
    user.write("python", format!("#!/bin/sh\nPYTHONPATH='{folder}' exec '{python}' \"$@\"\n"));
    std::fs::set_permissions(&wrapper, PermissionsExt::from_mode(0o755)).unwrap();
    user.with("TRTFARM_PYTHON", wrapper)
}

#[track_caller]
fn assert_built(build: &Value, why: &str) {
    assert!(build["refitted_from"].is_null(), "{build}");
    assert_has(text(&build["not_refitted"]), why);
}

#[test]
fn every_version_refits_a_retrained_model_and_shows_what_that_costs() {
    let with_numpy = host_that_imports_from(&tool("numpy-3.6"));
    for (user, options) in [(with_numpy, ""), (host(V10_16), "--precision fp16"), (host(V11), "")] {
        let user = with_models(user);
        let plain = matched(&user, &format!("clipped.onnx --dim batch=1..2 {options}")).0;
        let first = refit(&user, &format!("clipped.onnx {options}"));
        assert_built(&first, "no refittable plan of this graph");
        let second = refit(&user, &format!("clipped_retrained.onnx {options}"));
        assert_eq!(second["kind"], "refit", "{second}");
        assert_eq!(second["refitted_from"], first["plan"]["sha256"], "{second}");
        assert_ne!(second["plan"]["sha256"], first["plan"]["sha256"]);
        assert_eq!(second["unrefittable_latency_ms"], plain["measured"]["latency_ms"]);
    }
}

#[test]
fn a_constant_that_cannot_be_refitted_is_built_however_little_it_has_changed() {
    let user = with_models(host(V10_16));
    refit(&user, "clipped.onnx");
    // TensorRT itself does not list the first, and the second is compiled into its node.
    assert_built(&refit(&user, "clipped_louder.onnx"), "the constant `gain` has changed");
    assert_built(&refit(&user, "clipped_higher.onnx"), "the constant `top` has changed");
    assert_built(&refit(&user, "clipped_longer.onnx"), "no refittable plan of this graph");
    assert_built(&refit(&user, "clipped.onnx --rebuild"), "--rebuild asks for a build");
    assert_built(&refit(&user, "clipped_retrained.onnx --no-tf32"), "these options");
}

#[test]
fn stale_weights_are_never_published() {
    let user = with_models(host(V10_16)).with("STANDIN_STALE", "1");
    refit(&user, "clipped.onnx");
    let build = refit(&user, "clipped_retrained.onnx");
    assert_built(&build, "the refitted plan failed");
    let log = user.run(&format!("logs {}", text(&build["job"])), 0).stdout;
    assert_has(&log, "building in place of a refit");
}

#[test]
fn a_host_that_cannot_refit_builds_and_says_why() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("numpy.py"), "raise ImportError").unwrap();
    let user = with_models(host_that_imports_from(folder.path()));
    refit(&user, "clipped.onnx");
    assert_built(&refit(&user, "clipped_retrained.onnx"), "NumPy");

    let trtexec = Trtexec::new("8.5.3.1");
    let user = with_models(trtexec.host("NVIDIA A10,8.6,23028,GPU-a10"));
    refit(&user, "clipped.onnx");
    assert_built(&refit(&user, "clipped_retrained.onnx"), "Python bindings");
}
