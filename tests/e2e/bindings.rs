//! The builder script under NVIDIA's real Python bindings of classic TensorRT. The closed libraries
//! beneath them are played by `tests/standins/bindings`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::{Value, json};
use trtfarm_tensors::cases::Writer;
use trtfarm_tensors::{Array, Dtype};

use crate::support::*;

const A10: &str = "NVIDIA A10,8.6,23028,GPU-a10";
const TWO_PROFILES: &str = "conv.onnx --profile batch=1..2 --profile batch=5..6..8";
/// The profile and batch of each run that verifies such a plan.
const CORNERS: [(u64, u64); 4] = [(0, 1), (0, 2), (1, 5), (1, 8)];

/// The bindings of the first two call themselves `8.6.1` and `10.3.0`.
const VERSIONS: [&str; 4] = [V8_6, V10_3, V10_16, V11];
pub const V8_6: &str = "8.6.1.6";
pub const V10_3: &str = "10.3.0.26";
pub const V10_16: &str = "10.16.1.11";
pub const V11: &str = "11.4.0.106";

fn environment(version: &str) -> PathBuf {
    let numbers: Vec<&str> = version.split('.').collect();
    tool(&format!("bindings-{}.{}", numbers[0], numbers[1]))
}

pub fn host(version: &str) -> User {
    let user = with_gpus(User::new(), A10);
    let runs = user.path("runs");
    user.with("TRTFARM_PYTHON", environment(version).join("bin/python")).with("STANDIN_RUNS", runs)
}

/// One whose 8.6 has only the members that 8.2 had.
pub fn host_with_old_interface() -> User {
    host(V8_6).with("STANDIN_OLD_INTERFACE", "1")
}

/// One whose installation has lost the files or folders with this name.
fn host_without(version: &str, name: &str) -> User {
    let user = host(version);
    Daemon::start(user.program("cp").arg("-a").arg(environment(version)).arg("copy")).finish(0);
    let remove = ["copy", "-name", name, "-prune", "-exec", "rm", "-r", "{}", "+"];
    Daemon::start(user.program("find").args(remove)).finish(0);
    let python = user.path("copy/bin/python");
    user.with("TRTFARM_PYTHON", python)
}

/// Runs one of the scripts in `tests/standins/bindings`, in the user's folder.
#[track_caller]
pub fn run_script(user: &User, python: &str, script: &str, arguments: &[&str]) {
    let script = repository().join("tests/standins/bindings").join(script);
    Daemon::start(user.program(tool(python)).arg(script).args(arguments)).finish(0);
}

/// Builds a plan that must match its model. Returns the build, and what the plan was built with.
#[track_caller]
pub fn matched(user: &User, arguments: &str) -> (Value, Value) {
    let build = user.build(&format!("{arguments} --target local --out plans"), 0);
    assert_eq!(build["verification"], "matched", "{build}");
    let facts = Trtexec::facts_of(&user.read(text(&build["plan"]["path"])));
    (build, facts)
}

#[track_caller]
fn import(user: &User, arguments: &str, code: i32) -> Value {
    user.json(&format!("import {arguments} --target local"), code)["builds"][0].clone()
}

/// The profiles and batches at which plans of `conv.onnx` have run since the last call.
fn take_runs(user: &User) -> BTreeSet<(u64, u64)> {
    let lines = user.text("runs");
    user.write("runs", "");
    let runs = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    runs.map(|run| (run["profile"].as_u64().unwrap(), run["shapes"]["x"][0].as_u64().unwrap()))
        .collect()
}

#[test]
fn the_target_has_the_librarys_version_and_cuda() {
    for (version, own) in VERSIONS.into_iter().zip(["8.6.1", "10.3.0", V10_16, V11]) {
        let user = host(version);
        let mut python = user.program(environment(version).join("bin/python"));
        python.args(["-c", "import tensorrt; print(tensorrt.__version__)"]);
        assert_eq!(Daemon::start(&mut python).finish(0).stdout.trim(), own);

        let probe = user.json("probe", 0);
        assert_eq!(list(&probe["targets"]).len(), 1, "{probe}");
        assert_eq!(probe["targets"][0]["tensorrt"], version);
        assert_eq!(probe["targets"][0]["cuda"], 12, "{version}");
    }
}

#[test]
fn every_version_builds_two_profiles_that_match_and_can_be_imported() {
    for version in VERSIONS {
        let user = host(version);
        let options = "--workspace 2G --no-tf32 --optimization-level 2 \
            --tactic-sources=-jit_convolutions";
        let (build, facts) = matched(&user, &format!("{TWO_PROFILES} {options}"));
        assert_eq!(build["target"]["tensorrt"], version);
        assert_eq!(build["memory"]["activations"], facts["activations"], "{version}");
        assert_eq!(build["memory"]["io"], 8 * (3 + 32) * 16 * 16 * 4);
        if version != V8_6 {
            assert_eq!(build["memory"]["weights"], 32 * 27 * 4, "{version}");
        }
        assert_eq!(take_runs(&user), BTreeSet::from(CORNERS));
        let shapes = [5, 6, 8].map(|batch| [batch, 3, 16, 16]);
        assert_eq!(facts["profiles"][1]["x"], json!(shapes));
        assert_eq!(facts["workspace"], 2u64 << 30);
        assert_eq!(facts["flags"], json!([]));
        assert_eq!(facts["optimization_level"], 2);
        assert!(list(&facts["tactic_sources"]).contains(&json!("EDGE_MASK_CONVOLUTIONS")));
        assert!(!list(&facts["tactic_sources"]).contains(&json!("JIT_CONVOLUTIONS")));

        // With no model to go by, it is run at its first profile's largest shape.
        let imported = import(&user, &format!("{} --name theirs", text(&build["plan"]["path"])), 0);
        assert_eq!(imported["verification"], "ran", "{imported}");
        assert_eq!(take_runs(&user), BTreeSet::from([(0, 2)]));
    }
}

#[test]
fn fp16_is_a_flag_before_11_and_a_converted_model_from_then_on() {
    for version in VERSIONS {
        let (build, facts) = matched(&host(version), &format!("{TWO_PROFILES} --precision fp16"));
        if version == V11 {
            assert_eq!(facts["flags"], json!(["TF32"]));
            assert_eq!(build["memory"]["weights"], 32 * 27 * 2);
        } else {
            assert_eq!(facts["flags"], json!(["FP16", "TF32"]), "{version}");
        }
    }
}

#[test]
fn an_output_whose_size_depends_on_the_data_matches() {
    let author = User::new();
    run_script(&author, "python/bin/python", "models.py", &[]);
    for version in VERSIONS {
        let user = host(version);
        user.write("nonzero.onnx", author.read("nonzero.onnx"));
        let (_, facts) = matched(&user, "nonzero.onnx");
        assert_eq!(facts["profiles"], json!([{}]), "{version}");
    }
}

#[test]
fn int8_is_calibrated_from_batches_or_from_a_cache() {
    let author = User::new();
    run_script(&author, "python/bin/python", "models.py", &[]);
    for version in [V8_6, V10_3, V10_16] {
        let user = host(version);
        user.write("tokens.npz", author.read("tokens.npz"));
        // The tokens are int64, which 8.6 takes as int32.
        let line = "lookup.onnx --dim batch=1..2..4 --precision int8 --calibration-data tokens.npz";
        let (_, facts) = matched(&user, line);
        assert_eq!(facts["flags"], json!(["INT8", "TF32"]));
        let batches = json!([{"ids": 6}, {"ids": 12}]);
        let expected = json!({"algorithm": "ENTROPY_CALIBRATION_2", "batches": batches});
        assert_eq!(facts["calibration"], expected, "{version}");

        user.write("cache", "TRT-8601-MinMaxCalibration\r\nx: 3c010a14\r\n");
        let (_, facts) = matched(&user, "fixed.onnx --precision int8 --calibration-cache cache");
        assert_eq!(facts["calibration"], json!({"algorithm": "MINMAX_CALIBRATION", "batches": []}));
    }
}

/// Has the builder script calibrate `lookup.onnx`, tuned for a batch of 4, on batches of these sizes.
/// The tokens of the nth batch are all n. Returns the script's last event.
#[track_caller]
fn calibrate(user: &User, version: &str, batch_sizes: &[u64], code: i32) -> Value {
    let mut writer = Writer::new(Vec::new());
    for (index, &size) in batch_sizes.iter().enumerate() {
        let tokens = vec![index as f64 + 1.0; size as usize * 6];
        let batch = Array::from_values("ids", Dtype::Int64, vec![size, 6], tokens);
        writer.add(0, &[batch], &[]).unwrap();
    }
    user.write("calibration.data", writer.finish().unwrap());
    let golden = std::fs::read(repository().join("agent/python/protocol.golden.json")).unwrap();
    let mut request = serde_json::from_slice::<Value>(&golden).unwrap()["requests"]["build"].take();
    let changes = json!({
        "version": version,
        "model": tool("models/lookup.onnx"),
        "profiles": [{"ids": {"min": [1, 6], "opt": [4, 6], "max": [4, 6]}}],
        "flags": ["INT8"],
        "plugins": [],
        "values": {},
        "layers": [],
        "preview": {},
        "io_types": {},
        "io_formats": {},
        "compat": null,
        "dla_core": null,
        "timing_caches": [],
    });
    request.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    user.write("build.json", request.to_string());
    let mut python = user.program(environment(version).join("bin/python"));
    python.arg("-B").arg(repository().join("agent/python/builder.py"));
    Daemon::start(python.args(["build", "build.json"])).finish(code);
    serde_json::from_str(user.text("build.events").lines().last().unwrap()).unwrap()
}

#[test]
fn single_samples_calibrate_a_plan_that_is_tuned_for_a_larger_batch() {
    for version in [V8_6, V10_16] {
        let user = host(version);
        assert_eq!(calibrate(&user, version, &[1, 1, 1], 0)["event"], "built");
        let facts = Trtexec::facts_of(&user.read("out.plan"));
        assert_eq!(facts["calibration"]["batches"], json!([{"ids": 6}, {"ids": 12}, {"ids": 18}]));
        assert_eq!(facts["profiles"], json!([{"ids": [[1, 6], [4, 6], [4, 6]]}]));
    }
}

#[test]
fn calibration_batches_of_two_shapes_are_refused_before_tensorrt_reads_them() {
    let failure = calibrate(&host(V10_16), V10_16, &[2, 1], 1);
    assert_eq!(failure["cause"], "calibration");
    assert_has(text(&failure["summary"]), "does not fit the input `ids`");
}

#[test]
fn a_version_compatible_plan_is_built_and_is_imported_only_when_declared() {
    for version in VERSIONS {
        let user = host(version);
        let (build, facts) = matched(&user, "fixed.onnx --version-compatible");
        assert_eq!(facts["flags"], json!(["TF32", "VERSION_COMPATIBLE"]), "{version}");
        assert_eq!(facts["parser_flags"], json!(["NATIVE_INSTANCENORM"]));

        let line = format!("{} --name theirs", text(&build["plan"]["path"]));
        assert_eq!(import(&user, &line, 1)["diagnosis"]["cause"], "plan_incompatible");
        assert_eq!(
            import(&user, &format!("{line} --version-compatible"), 0)["verification"],
            "ran"
        );
    }
}

#[test]
fn a_version_compatible_build_without_the_lean_runtime_says_so() {
    let user = host_without(V10_3, "tensorrt_lean_libs");
    let build = user.build("fixed.onnx --version-compatible --target local", 1);
    assert_eq!(build["diagnosis"]["cause"], "environment", "{build}");
    assert_has(&build["diagnosis"].to_string(), "libnvinfer_lean.so.10");
}

#[test]
fn a_hardware_compatible_plan_has_its_level_and_no_instance_norm_plugin() {
    for (version, mode, level) in [
        (V8_6, "ampere+", "AMPERE_PLUS"),
        (V10_3, "ampere+", "AMPERE_PLUS"),
        (V10_16, "same-cc", "SAME_COMPUTE_CAPABILITY"),
        (V11, "same-cc", "SAME_COMPUTE_CAPABILITY"),
    ] {
        let (_, facts) = matched(&host(version), &format!("fixed.onnx --compat {mode}"));
        assert_eq!(facts["compatibility"], level, "{version}");
        assert_eq!(facts["parser_flags"], json!(["NATIVE_INSTANCENORM"]), "{version}");
    }
}

#[test]
fn a_plan_with_an_implicit_batch_is_imported_and_run_at_its_largest() {
    for user in [host(V8_6), host_with_old_interface()] {
        let arguments = ["conv.onnx", "3", "old.engine"];
        run_script(&user, "bindings-8.6/bin/python", "implicit_batch.py", &arguments);
        let imported = import(&user, "old.engine", 0);
        assert_eq!(imported["verification"], "ran", "{imported}");
        assert_eq!(take_runs(&user), BTreeSet::from([(0, 3)]));
    }
}

#[test]
fn python_3_6_builds_and_verifies_through_the_interfaces_before_8_4() {
    let user = host_with_old_interface();
    let code = "import sys, tensorrt
has = [hasattr(tensorrt.ICudaEngine, 'num_io_tensors'), hasattr(tensorrt, 'MemoryPoolType')]
print(json.dumps([sys.version_info[:2], has]))";
    assert_eq!(user.python("bindings-8.6", code), json!([[3, 6], [false, false]]));

    let (build, facts) = matched(&user, &format!("{TWO_PROFILES} --workspace 64"));
    assert_eq!(facts["workspace"], 64 << 20);
    assert_eq!(take_runs(&user), BTreeSet::from(CORNERS));
    let imported = import(&user, &format!("{} --name theirs", text(&build["plan"]["path"])), 0);
    assert_eq!(imported["verification"], "ran", "{imported}");
    assert_eq!(take_runs(&user), BTreeSet::from([(0, 2)]));
}

#[test]
fn a_later_build_gets_the_timing_cache_and_registers_its_plugin() {
    for version in [V8_6, V11] {
        let user = host(version);
        assert_eq!(matched(&user, "fixed.onnx").1["timed_before"], 0);

        // A library with this function registers nothing until TensorRT is told to load it.
        user.write("ours.c", "void getCreators(void) {}");
        Daemon::start(user.program("cc").args(["-shared", "-o", "libours.so", "ours.c"])).finish(0);
        let (_, facts) = matched(&user, "conv.onnx --dim batch=2 --plugin libours.so");
        assert_eq!(facts["timed_before"], 1, "{version}");
        assert_eq!(facts["plugin_libraries"], json!(["libours.so"]));
    }
}

#[test]
fn an_operator_that_the_parser_lacks_is_named() {
    for version in [V8_6, V11] {
        let build = host(version).build("unknown_operator.onnx --target local", 1);
        assert_eq!(build["diagnosis"]["cause"], "unsupported_operator", "{build}");
        assert_has(text(&build["diagnosis"]["summary"]), "Mystery");
    }
}

#[test]
fn a_module_whose_library_does_not_load_is_reported_with_the_loaders_reason() {
    for (version, library) in [
        (V8_6, "libcublas.so.12"),
        (V10_3, "libnvinfer.so.10"),
        (V10_16, "libnvinfer_plugin.so.10"),
        (V11, "libnvonnxparser.so.11"),
    ] {
        let refusal = host_without(version, library).refusal("probe", 1, "environment");
        assert_has(&refusal, &format!("{library}: cannot open shared object file"));
    }
}

#[test]
fn doctor_passes_every_check_on_every_version() {
    for version in VERSIONS {
        let report = host(version).json("doctor", 0);
        assert_eq!(list(&report["targets"]).len(), 1, "{report}");
        assert_eq!(report["targets"][0]["target"]["tensorrt"], version);
        let checks = list(&report["targets"][0]["checks"]);
        assert!(!checks.is_empty());
        assert!(checks.iter().all(|check| check["status"] == "passed"), "{report}");
    }
}

#[test]
fn the_doubles_refuse_what_tensorrt_would() {
    for version in VERSIONS {
        let user = host(version);
        let script = repository().join("tests/standins/bindings/misuse.py");
        let mut python = user.program(environment(version).join("bin/python"));
        let errors = Daemon::start(python.arg(script)).finish(0).json();
        assert_has(text(&errors["wrong argument"]), "incompatible function arguments");
        assert_has(text(&errors["no profile"]), "no optimization profile has been defined");
        assert_has(text(&errors["outside the profile"]), "does not satisfy");
        assert_has(text(&errors["small output"]), "illegal memory access");
    }
}
