//! Settings that the farm chooses, and the user's own, which it keeps.

use serde_json::json;

use crate::cases::tries;
use crate::recipes::log;
use crate::support::*;

#[test]
fn a_workspace_limit_that_is_too_small_is_kept_and_a_figure_that_builds_is_reported() {
    let user = User::with_tensorrt();
    let line = "cost_volume.onnx --shape images=10x3x256x320 --target rtx-sm86 --workspace";
    let failed = user.build(&format!("{line} 64MiB"), 1);
    assert_has(&log(&user, &failed), "OutOfMemory");
    assert_eq!(failed["diagnosis"]["cause"], "insufficient_workspace");
    assert_eq!(tries(&failed)[0], "build insufficient_workspace");
    assert!(failed["plan"].is_null() && list(&user.json("plans", 0)["plans"]).is_empty());
    user.write("job.log", log(&user, &failed));
    assert_eq!(user.json("explain job.log", 0)["cause"], "insufficient_workspace");

    let needed = failed["diagnosis"]["workspace_needed"].as_u64().unwrap();
    assert!(needed <= 400 << 20, "{needed}");
    assert_has(text(&failed["diagnosis"]["hints"][0]), &format!("--workspace {}MiB", needed >> 20));
    assert_eq!(user.build(&format!("{line} {}", needed >> 20), 0)["settings"]["workspace"], needed);
}

#[test]
fn a_build_that_runs_out_of_memory_is_tried_again_a_bounded_number_of_times() {
    let trtexec = Trtexec::new("8.6.1.6");
    let user = trtexec.host("Tesla T4,7.5,15360,GPU-aaaa");
    trtexec.set_fault("full with cudnn");
    let ran = user.run("build fixed.onnx -t local", 0);
    assert_has(&ran.stdout, "built with no cuDNN or cuBLAS");
    assert_eq!(tries(&user.jobs()[0]), ["build out_of_device_memory", "verify ok"]);

    let insisted = user.build("fixed.onnx -t local --tactic-sources +cudnn --workspace 64", 1);
    assert_eq!(insisted["diagnosis"]["cause"], "out_of_device_memory");
    assert_has(&trtexec.last_arguments("build"), "workspace:64 ");
    assert_has(&trtexec.last_arguments("build"), "+CUDNN");

    trtexec.set_fault("full");
    let failed = user.build("fixed.onnx -t local --rebuild", 1);
    assert_eq!(tries(&failed), ["build out_of_device_memory"; 4]);
    assert_has(&trtexec.last_arguments("build"), "--builderOptimizationLevel=1");
}

#[test]
fn a_small_device_starts_frugally_and_a_workspace_left_open_is_raised() {
    let trtexec = Trtexec::new("8.0.1.6");
    let user = trtexec.host("NVIDIA A16-1Q,8.6,1024,GPU-aaaa,vgpu");
    let build = user.build("fixed.onnx -t local", 0);
    assert_eq!(tries(&build), ["verify ok"]);
    assert_has(&trtexec.last_arguments("build"), "-CUBLAS,-CUBLAS_LT,-CUDNN");

    // About 366 MiB, where a quarter of what is free is 234.
    trtexec.set_fault("scratch 500000");
    let build = user.build("fixed.onnx -t local --rebuild", 0);
    assert_eq!(tries(&build), ["build insufficient_workspace", "verify ok"]);
    assert_eq!(build["settings"]["retuned"]["workspace"], json!(936 << 20));
}
