//! Building with trtexec, against a stand-in, and taking a trtexec command line.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

const A10: &str = "NVIDIA A10,8.6,23028,GPU-a10";
const T4: &str = "Tesla T4,7.5,15360,GPU-t4";

fn cause(build: &Value) -> &str {
    text(&build["diagnosis"]["cause"])
}

#[test]
fn every_generation_builds_and_verifies_with_its_own_flags() {
    for version in ["8.0.1.6", "8.5.3.1", "8.6.1.6", "9.3.0.1", "10.9.0.34", "11.0.0.114"] {
        let trtexec = Trtexec::new(version);
        let user = trtexec.host(A10);
        let line = "conv.onnx --dim batch=1..2..4 --workspace 2G --no-tf32 -t local --out plans";
        let build = user.build(line, 0);
        assert_eq!(build["target"]["tensorrt"], version);
        assert_eq!(build["verification"], "matched", "{build}");
        assert_eq!(build["memory"]["activations"], 2048);
        assert_eq!(build["memory"]["io"], 4 * (3 + 32) * 16 * 16 * 4);
        assert!(build["measured"]["latency_ms"].as_f64() > Some(0.0));

        let facts = Trtexec::facts_of(&user.read(text(&build["plan"]["path"])));
        assert_eq!(facts["workspace"], 2u64 << 30, "{version}");
        let shapes = [1, 2, 4].map(|batch| [batch, 3, 16, 16]);
        assert_eq!(facts["profiles"], json!([{"x": shapes}]));
        assert_has(&trtexec.last_arguments("run"), "--shapes=x:4x3x16x16");
    }
}

#[test]
fn the_stand_in_refuses_another_versions_flags_and_plans() {
    let old = Trtexec::new("8.6.1.6");
    let new = Trtexec::new("11.0.0.114");
    let user = old.host(A10);
    let run = |trtexec: &Trtexec, gpus: &str, line: &str, code| {
        let mut command = user.program(trtexec.program());
        Daemon::start(command.env("STANDIN_GPUS", gpus).args(line.split(' '))).finish(code).stderr
    };
    run(&old, A10, "--onnx=fixed.onnx --fp16 --saveEngine=p --skipInference", 0);
    assert_has(&run(&new, A10, "--onnx=fixed.onnx --fp16", 1), "Unknown option: --fp16");
    assert_has(&run(&new, A10, "--loadEngine=p", 1), "version 11.0.0.114 got 8.6.1.6");
    assert_has(&run(&old, T4, "--loadEngine=p", 1), "compute 7.5 got compute 8.6");
}

#[test]
fn several_profiles_each_run_where_trtexec_has_them() {
    let line = "conv.onnx --profile batch=1..2 --profile batch=5..6 --target local";
    let trtexec = Trtexec::new("10.3.0.30");
    assert_eq!(trtexec.host(A10).build(line, 0)["verification"], "matched");
    let runs = Value::from(trtexec.calls("run")).to_string();
    assert_has(&runs, r#""--useProfile=1","--shapes=x:6x3x16x16""#);

    let old = Trtexec::new("8.6.1.6");
    let refusal = old.host(A10).refusal(&format!("build {line}"), 2, "unsupported");
    assert_has(&refusal, "Python bindings");
}

#[test]
fn odd_input_names_reach_the_oldest_trtexec_as_they_are() {
    let trtexec = Trtexec::new("8.0.1.6");
    let line = "odd_names.onnx --dim n0=1..2 --dim n1=2 --dim n2=3 --dim n3=4 --target local";
    assert_eq!(trtexec.host(A10).build(line, 0)["verification"], "matched");
}

#[test]
fn fp16_is_a_flag_before_11_and_a_converted_model_from_then_on() {
    for (version, is_a_flag) in [("9.3.0.1", true), ("11.1.0.9", false)] {
        let trtexec = Trtexec::new(version);
        let build = trtexec.host(A10).build("fixed.onnx --precision fp16 --target local", 0);
        assert_eq!(build["verification"], "matched");
        assert_eq!(trtexec.last_arguments("build").contains("--fp16"), is_a_flag);
        assert_eq!(build["memory"]["weights"], 32 * 27 * if is_a_flag { 4 } else { 2 });
    }
}

#[test]
fn int8_is_refused_on_a_gpu_that_lacks_it() {
    let trtexec = Trtexec::new("8.2.1.9");
    let nano = trtexec.on_nano(jetson_nano(User::new(), 4), 4);
    nano.write("c", "TRT-8201-EntropyCalibration2\nx: 3c010a14\n");
    let build = nano.build("fixed.onnx --precision int8 --calibration-cache c --target local", 1);
    assert_has(text(&build["diagnosis"]["summary"]), "cannot build INT8 for this GPU");
    assert!(trtexec.calls("build").is_empty());
}

#[test]
fn fp16_on_a_gpu_that_lacks_it_and_fp32_on_a_dla_are_refused() {
    let trtexec = Trtexec::new("8.6.1.6");
    let pascal = trtexec.host("NVIDIA GeForce GTX 1080,6.1,8192,GPU-a");
    let build = pascal.build("fixed.onnx --precision fp16 --target local", 1);
    assert_has(text(&build["diagnosis"]["summary"]), "has no fast FP16");

    let orin = trtexec.on_nano(jetson_nano(User::new(), 4), 4);
    let is_module = |part: &str| {
        orin.write(
            "sysroot/proc/device-tree/compatible",
            format!("nvidia,{part}\0nvidia,tegra234\0"),
        );
    };
    is_module("p3701-0000");
    let build = orin.build("fixed.onnx --dla 0 --gpu-fallback --target local", 1);
    assert_has(text(&build["diagnosis"]["summary"]), "for a DLA in that precision");
    is_module("p3767-0005");
    let line = "build fixed.onnx --dla 0 --precision fp16 --target local";
    assert_has(&orin.refusal(line, 2, "unsupported"), "Orin NX or AGX Orin");
    assert!(trtexec.calls("build").is_empty());
}

#[test]
fn int8_may_fall_back_on_fp16_except_on_an_agent_that_would_not_honour_that() {
    let trtexec = Trtexec::new("8.6.1.6");
    let user = trtexec.host(A10);
    let cache = "TRT-8601-EntropyCalibration2\nx: 3c010a14\n";
    user.write("c", cache);
    let line = "trtexec --onnx=fixed.onnx --int8 --fp16 --calib=c";
    let build = &user.json(&format!("{line} -t local"), 0)["builds"][0];
    assert_has(&trtexec.last_arguments("build"), "--int8 --fp16 --calib=");
    assert_eq!(build["measured"]["settings"]["tolerance"], 0.25);
    let same = "fixed.onnx --precision int8 --calibration-cache c -t local";
    assert_eq!(user.build(&format!("{same} --fp16-fallback"), 0)["cached"], true);
    assert_eq!(user.build(same, 0)["cached"], false);
    let uncalibrated = "trtexec --onnx=fixed.onnx --int8 --fp16 --saveEngine=p -t local";
    assert_has(&user.refusal(uncalibrated, 2, "unsupported"), "Add --calib=FILE");
    let unasked = "build fixed.onnx --precision fp16 --calibration-cache c -t local";
    assert_has(&user.refusal(unasked, 2, "bad_input"), "--precision int8");

    let farm = Farm::start();
    Played::join(&farm, &played::t4());
    let user = farm.submitter();
    user.write("c", cache);
    assert_has(&user.refusal(&format!("{line} -t t4"), 2, "unsupported"), "Upgrade trtfarm");
}

#[test]
fn outputs_of_eight_bits_and_of_data_dependent_size_are_compared() {
    for version in ["8.5.3.1", "10.9.0.34", "10.16.0.72"] {
        let trtexec = Trtexec::new(version);
        let build = trtexec.host(A10).build("mask.onnx --require matched --target local", 0);
        assert_eq!(build["measured"]["error"], 0.0, "{version}");
    }
}

#[test]
fn an_export_that_cannot_be_read_leaves_the_plan_at_ran_and_says_so() {
    let trtexec = Trtexec::new("10.3.0.30");
    let user = trtexec.host(A10);
    trtexec.set_fault("open dimensions");
    let build = user.build("fixed.onnx --target local", 0);
    assert_eq!(build["verification"], "ran");
    let again = user.run("build fixed.onnx --target local", 0).stdout;
    assert_has(&again, "cached");
    assert_has(&again, "its outputs were not compared, because trtexec's export has no usable");
}

#[test]
fn an_output_that_overflows_is_called_that() {
    let trtexec = Trtexec::new("8.5.3.1");
    trtexec.set_fault("overflow");
    let build = trtexec.host(A10).build("fixed.onnx --precision fp16 --target local", 1);
    assert_has(text(&build["diagnosis"]["summary"]), "overflowed to infinity");
    assert_has(text(&build["diagnosis"]["hints"][0]), "65504");
}

#[test]
fn a_latency_from_a_busy_gpu_is_marked() {
    let trtexec = Trtexec::new("8.5.3.1");
    let idle = trtexec.host(A10).with("STANDIN_BUSY", "3").build("fixed.onnx -t local", 0);
    assert_eq!(idle["measured"]["gpu_shared"], Value::Null);
    let user = trtexec.host(A10).with("STANDIN_BUSY", "95");
    assert_has(&user.run("build fixed.onnx -t local", 0).stdout, "while other programs were using");
    assert_eq!(user.build("fixed.onnx -t local", 0)["measured"]["gpu_shared"], true);
}

#[test]
fn a_dynamic_plan_is_imported_at_the_shape_given_or_else_at_one() {
    for version in ["8.4.1.5", "8.5.3.1"] {
        let trtexec = Trtexec::new(version);
        let user = trtexec.host(A10);
        let plan = |batch: &str| {
            let build =
                user.build(&format!("conv.onnx --dim batch={batch} -t local --out {batch}"), 0);
            format!("import {} --name m -t local", text(&build["plan"]["path"]))
        };
        assert_eq!(user.json(&plan("1..4"), 0)["builds"][0]["verification"], "ran");
        let from_two = plan("2..4");
        assert_has(text(&user.json(&from_two, 1)["builds"][0]["diagnosis"]["hints"][0]), "--shape");
        let shaped = user.json(&format!("{from_two} --shape x=4x3x16x16"), 0);
        assert_eq!(shaped["builds"][0]["verification"], "ran");
    }
}

#[test]
fn inspect_names_an_old_plans_release_and_does_not_rule_out_a_later_runtime() {
    let inspected = |built: &str, host: &str| {
        let builder = Trtexec::new(built);
        let runtime = Trtexec::new(host);
        let user = builder.host(A10);
        let plan = user.build("fixed.onnx -t local --out plans", 0)["plan"]["path"].clone();
        user.with("TRTFARM_TRTEXEC", runtime.program()).json(&format!("inspect {}", text(&plan)), 0)
    };
    let old = inspected("8.5.3.1", "8.5.3.1");
    assert_eq!(
        [&old["serialization_version"], &old["known_releases"]],
        [&json!(232), &json!(["8.5"])]
    );
    assert_eq!(inspected("10.3.0.26", "10.9.0.34")["loads_here"], Value::Null);
    assert_eq!(inspected("10.9.0.34", "10.3.0.26")["loads_here"], false);
}

#[test]
fn tokens_are_narrowed_for_a_tensorrt_without_int64() {
    let trtexec = Trtexec::new("8.6.1.6");
    let model = tool("minilm/model.onnx");
    let line = format!("{} --dim batch_size=1 --dim sequence_length=8 -t local", model.display());
    let build = trtexec.host(A10).build(&line, 0);
    assert_eq!(build["verification"], "matched");
    assert_eq!(build["memory"]["io"], (3 * 8 + 8 * 384) * 4);
}

#[test]
fn a_version_is_that_of_the_library_and_is_never_guessed() {
    let version = |user: &User| user.json("probe", 0)["targets"][0]["tensorrt"].clone();
    let trtexec = Trtexec::new("10.3.0.30");
    let named = trtexec.host(A10);
    let path = std::env::join_paths([trtexec.path("bin"), tool("python/bin"), "/bin".into()]);
    let searching = with_gpus(User::new(), A10).with("PATH", path.unwrap());
    assert_eq!([version(&named), version(&searching)], ["10.3.0.30"; 2]);

    std::fs::remove_dir_all(trtexec.path("include")).unwrap();
    assert_has(&named.refusal("probe", 1, "environment"), "which build of 10.3.0");
    assert_eq!(version(&searching), Value::Null);
    assert_has(&searching.run("probe", 0).stderr, "NvInferVersion.h");

    // From 10.4 the banner has the build, which holds for the library that came with it.
    let later = Trtexec::new("10.9.0.34");
    std::fs::remove_dir_all(later.path("include")).unwrap();
    assert_eq!(version(&later.host(A10)), "10.9.0.34");
    std::fs::remove_dir_all(later.path("lib")).unwrap();
    let loading = |other: &Trtexec| later.host(A10).with("LD_LIBRARY_PATH", other.path("lib"));
    let patched = Trtexec::new("10.9.1.2");
    assert_eq!(loading(&patched).json("toolchain list", 0)["toolchains"][0]["version"], "10.9.1.2");
    assert_has(&loading(&trtexec).refusal("probe", 1, "environment"), "the library of 10.3.0");

    assert_has(&named.refusal("probe --trtexec absent", 2, "bad_input"), "absent is not a trtexec");
    assert_has(&named.refusal("probe --trtexec /bin/true", 1, "environment"), "banner");
}

#[test]
fn the_library_is_the_one_that_a_trtexecs_run_path_leads_the_loader_to() {
    let (linked, other) = (Trtexec::new("10.9.1.2"), Trtexec::new("10.9.0.34"));
    for (tags, beside_another) in
        [("--disable-new-dtags", "10.9.1.2"), ("--enable-new-dtags", "10.9.0.34")]
    {
        let user = User::new().with("TRTFARM_TRTEXEC", "built/trtexec");
        std::fs::create_dir(user.path("built")).unwrap();
        let banner = "&&&& RUNNING TensorRT.trtexec [TensorRT v100900] [b34] # trtexec";
        user.write(
            "built/main.c",
            format!("#include <stdio.h>\nint main() {{ puts(\"{banner}\"); }}"),
        );
        std::os::unix::fs::symlink(linked.path("lib"), user.path("libraries")).unwrap();
        let flags = format!("-Wl,{tags},-rpath,/absent:$ORIGIN/../libraries");
        let arguments = ["-o", "built/trtexec", "built/main.c", &flags];
        Daemon::start(user.program("cc").args(arguments)).finish(0);

        let version =
            |user: &User| user.json("toolchain list", 0)["toolchains"][0]["version"].clone();
        assert_eq!(version(&user), "10.9.1.2", "{tags}");
        assert_eq!(version(&user.with("LD_LIBRARY_PATH", other.path("lib"))), beside_another);
    }
}

#[test]
fn a_plan_that_is_there_or_has_passed_can_still_fail() {
    let trtexec = Trtexec::new("8.5.3.1");
    let user = trtexec.host(A10);
    user.write("broken.so", "not a library");
    user.write("empty.cache", "TRT-8503-EntropyCalibration2\n");
    user.write("other.cache", "TRT-8503-EntropyCalibration2\ninput.1: 3c010a14\n");
    user.write("minmax.cache", "TRT-8503-MinMaxCalibration\nx: 3c010a14\n");
    for (fault, flags, expected) in [
        ("late failure", "", "unknown"),
        ("truncated", "", "plan_incompatible"),
        ("too large to run", "", "out_of_device_memory"),
        ("wrong outputs", "", "wrong_outputs"),
        ("nan", "", "wrong_outputs"),
        ("open dimensions", "--require matched", "unknown"),
        ("", "--precision int8 --calibration-cache other.cache", "calibration"),
        ("", "--plugin broken.so", "environment"),
        ("", "--precision int8 --calibration-cache empty.cache", "calibration"),
        ("", "--precision int8 --calibration-cache minmax.cache", "calibration"),
    ] {
        trtexec.set_fault(fault);
        let build = user.build(&format!("fixed.onnx --target local {flags}"), 1);
        assert_eq!(cause(&build), expected, "{fault} {flags}: {build}");
    }
    assert!(list(&user.json("plans", 0)["plans"]).is_empty());
}

#[test]
fn a_timing_cache_is_shared_within_a_target_and_dropped_when_rejected() {
    // This version would take another GPU's cache, if it were given one.
    let [first, second, other] = ["10.3.0.30"; 3].map(Trtexec::new);
    let farm = Farm::start();
    let user = farm.submitter();
    let build = |trtexec: &Trtexec, line: &str| {
        let before = trtexec.calls("build").len();
        user.build(&format!("{line} --require ran"), 0);
        let calls = trtexec.calls("build").split_off(before);
        Vec::from_iter(calls.iter().map(|call| call["timed"].as_array().map(Vec::len)))
    };
    let agent = farm.agent_on(first.host(A10), "--name first");
    assert_eq!(build(&first, "fixed.onnx -t a10"), [Some(0)]);
    agent.process.signal(rustix::process::Signal::TERM);
    agent.process.finish(0);

    let _agents = [(&second, A10), (&other, T4)].map(|(t, gpu)| farm.agent_on(t.host(gpu), ""));
    assert_eq!(build(&second, "conv.onnx --dim batch=1 -t a10"), [Some(1)]);
    assert_eq!(build(&other, "fixed.onnx -t t4"), [Some(0)]);

    second.set_fault("reject cache");
    assert_eq!(build(&second, "retrained.onnx --dim batch=1 -t a10"), [None]);
    second.set_fault("");
    assert_eq!(build(&second, "conv.onnx --dim batch=2 -t a10"), [Some(0)], "it was dropped");
    second.set_fault("crash on cache");
    assert_eq!(build(&second, "conv.onnx --dim batch=3 -t a10"), [Some(0)]);

    let records = files_under(&farm.operator.path("home/store/ns/default/timing"));
    let targets = BTreeSet::from_iter(records.iter().map(|record| record.parent()));
    assert_eq!((records.len(), targets.len()), (2, 2), "{records:?}");
}

#[test]
fn a_plugin_needs_the_owners_leave_and_is_delivered_with_the_plan() {
    let farm = Farm::start();
    let trtexec = Trtexec::new("8.6.1.6");
    let user = farm.submitter();
    // Any real shared library will do.
    std::fs::copy(tool("nvml/libnvidia-ml.so.1"), user.path("libours.so")).unwrap();
    let line = "trtexec --onnx=fixed.onnx --plugins=libours.so --saveEngine=out/m.plan -t a10";
    let _wary = farm.agent_on(trtexec.host(A10), "--name wary");
    assert_has(&user.refusal(line, 2, "unsupported"), "allow_plugins = true");
    assert!(trtexec.calls("build").is_empty());

    let host = trtexec.host(A10);
    std::fs::create_dir_all(host.path("home")).unwrap();
    host.write("home/agent.toml", "allow_plugins = true\n");
    let _willing = farm.agent_on(host, "--name willing");
    assert_eq!(user.json(line, 0)["builds"][0]["attempts"][0]["agent_name"], "willing");
    assert_eq!(user.read("out/libours.so"), user.read("libours.so"));
    assert_eq!(Trtexec::facts_of(&user.read("out/m.plan"))["plugins"], json!(["libours.so"]));
}

#[test]
fn a_trtexec_command_line_builds_with_real_tensorrt_rtx() {
    let user = User::with_tensorrt();
    let ran = user.run(
        "trtexec /usr/src/tensorrt/bin/trtexec --onnx=conv.onnx --json --minShapes='x':1x3x16x16 \
         --target rtx-sm86 --optShapes=x:2x3x16x16 --maxShapes=x:8x3x16x16 --name=net --verbose \
         --memPoolSize=workspace:1G --saveEngine=net.engine --tag v1 --useCudaGraph",
        0,
    );
    assert_eq!(ran.json()["builds"][0]["plan"]["path"], "net.engine");
    assert!(plan_version(&user.path("net.engine")).starts_with("1.7."));
    assert_has(&ran.stderr, "Ignoring --verbose, --useCudaGraph:");
    assert_has(&ran.stderr, "`1G` in --memPoolSize is taken as 1.0 GiB");

    user.run("fetch net:v1 --target rtx-sm86 --out fetched.plan", 0);
    assert_eq!(user.read("fetched.plan"), user.read("net.engine"));
    let same = user.build("conv.onnx --dim batch=1..2..8 --workspace 1024 --target rtx-sm86", 0);
    assert_eq!(same["cached"], true);
}

#[test]
fn a_command_line_is_respelt_for_the_targets_trtexec() {
    let trtexec = Trtexec::new("10.9.0.34");
    let user = trtexec.host(A10);
    user.write("c", "TRT-100900-EntropyCalibration2\nx: 3c010a14\n");
    let line = "trtexec --onnx=fixed.onnx --explicitBatch --workspace=64 --buildOnly --int8 \
        --calib=c --tacticSources=-cudnn --hardwareCompatibilityLevel=ampere+ --vc -t local";
    user.run(line, 0);
    assert_has(
        &trtexec.last_arguments("build"),
        "--skipInference --memPoolSize=workspace:64 --int8 --calib=calibration.cache \
         --tacticSources=-CUDNN --hardwareCompatibilityLevel=ampere+ --versionCompatible",
    );
}

#[test]
fn a_command_line_that_would_not_be_honoured_is_refused_before_any_build() {
    let trtexec = Trtexec::new("8.6.1.6");
    let user = trtexec.host(A10);
    for (flags, code, words) in [
        ("--onnx=fixed.onnx --sparsity=force", "unsupported", "--sparsity=force"),
        ("--onnx=fixed.onnx --int8 --tag prod", "unsupported", "Add --calib=FILE"),
        (
            "--onnx=fixed.onnx --safe --stronglyTyped --allowWeightStreaming",
            "unsupported",
            "cannot take --safe, --stronglyTyped, --allowWeightStreaming",
        ),
        ("--onnx=fixed.onnx --fp16=false", "bad_input", "turns --fp16 on"),
        ("--onnx=fixed.onnx --noTf32", "bad_input", "Did you mean --noTF32?"),
        ("--onnx=conv.onnx", "bad_shapes", "Add --shapes="),
        ("--onnx=conv.onnx --shapes=images:1x3x16x16", "bad_shapes", "no input named `images`"),
    ] {
        assert_has(&user.refusal(&format!("trtexec {flags} --target local"), 2, code), words);
    }
    assert_has(&user.refusal("trtexec --onnx=fixed.onnx", 2, "bad_input"), "--target");
    assert!(user.jobs().is_empty());
}
