//! Each kind of host has exact targets.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::devices;
use crate::support::*;

const MIB: u64 = 1 << 20;
/// NVML's order. CUDA puts the L4 first.
pub const SLOW_AND_FAST: &str = "NVIDIA GeForce RTX 3060,8.6,12288,GPU-0a1b2c3d-0000-0000-0000-00000000000a;\
     NVIDIA L4,8.9,23034,GPU-0a1b2c3d-0000-0000-0000-00000000000b";
const SLICED: &str = "NVIDIA A100,8.0,40960,GPU-00000000-0000-0000-0000-00000000000a,mig;\
     NVIDIA A100 MIG 1g.5gb,8.0,4864,MIG-00000000-0000-0000-0000-000000000001;\
     NVIDIA A100,8.0,19968,MIG-00000000-0000-0000-0000-000000000002,slices=3";

fn first_gpu(user: &User) -> Value {
    user.json("probe", 0)["gpus"][0].clone()
}

#[test]
fn gpus_are_in_cudas_order_and_not_in_nvmls() {
    let host = || with_gpus_and_cuda(User::with_tensorrt(), SLOW_AND_FAST);
    let slow = "NVIDIA GeForce RTX 3060 8.6 12";
    let fast = "NVIDIA L4 8.9 23";
    assert_eq!(devices(&host()), [fast, slow]);
    let second = || host().with("CUDA_VISIBLE_DEVICES", "1");
    assert_eq!(devices(&second()), [slow]);
    assert_eq!(devices(&second().with("CUDA_DEVICE_ORDER", "PCI_BUS_ID")), [fast]);
    assert_eq!(devices(&host().with("CUDA_VISIBLE_DEVICES", "")), [""; 0]);
}

#[test]
fn each_mig_slice_is_a_target_and_its_card_is_not() {
    let slices = ["NVIDIA A100 MIG 1g.5gb 8.0 5", "NVIDIA A100 MIG 3g.20gb 8.0 20"];
    assert_eq!(devices(&with_gpus(User::with_tensorrt(), SLICED)), slices);
    assert_eq!(devices(&with_gpus_and_cuda(User::with_tensorrt(), SLICED)), slices);

    let unsliced = with_gpus(User::new(), "NVIDIA A100,8.0,40960,GPU-aaaa,mig").run("probe", 0);
    assert_has(&unsliced.stderr, "GPU 0 is in MIG mode, and has no slice");
}

#[test]
fn a_job_is_pinned_to_its_slice() {
    let farm = Farm::start();
    let standin = StandIn::new();
    standin.set_fault("exit 1");
    let _agent = farm.agent_on(standin.gpu_host(SLICED), "--cpu-builds 0");
    farm.submitter().build("fixed.onnx -t a100-mig-3g.20gb", 1);
    let pin = &standin.builds()[0]["environment"]["CUDA_VISIBLE_DEVICES"];
    assert_eq!(pin, "MIG-00000000-0000-0000-0000-000000000002");
}

#[test]
fn a_vgpu_is_its_profile_and_has_less_than_its_total() {
    let guest = with_gpus(User::with_tensorrt(), "NVIDIA A16-1Q,8.6,1024,GPU-aaaa,vgpu");
    assert_eq!(devices(&guest), ["NVIDIA A16-1Q 8.6 1"]);
    let gpu = first_gpu(&guest);
    assert_eq!((&gpu["kind"], &gpu["free_memory"]), (&json!("vgpu"), &json!(936 * MIB)));
    guest.write("gpu-used", "500");
    assert_eq!(first_gpu(&guest)["free_memory"], 436 * MIB);
}

#[test]
fn a_nano_is_known_by_its_files_and_its_swap_does_not_count() {
    for (gib, available_kib) in [(2, 1_420_000u64), (4, 3_150_000)] {
        let probe = jetson_nano(User::with_tensorrt(), gib).json("probe", 0);
        let target = &probe["targets"][0];
        assert_eq!(
            json!([
                target["gpu"],
                target["compute_capability"],
                target["memory_gib"],
                target["l4t"]
            ]),
            json!(["Jetson Nano", "5.3", gib, "32.7"])
        );
        assert_eq!(probe["gpus"][0]["free_memory"], available_kib << 10);
    }
}

#[test]
fn each_nano_gets_its_own_jobs_and_pins_none() {
    let farm = Farm::start();
    let nanos = [2, 4].map(|gib| {
        let standin = StandIn::new();
        standin.set_fault("exit 1");
        let agent = farm.agent_on(jetson_nano(standin.host(), gib), "--cpu-builds 0");
        (standin, agent)
    });
    let build = farm.submitter().build("fixed.onnx -t jetson-nano:4g", 1);
    assert_eq!(build["target"]["memory_gib"], 4);
    assert!(nanos[0].0.builds().is_empty());
    assert_eq!(nanos[1].0.builds()[0]["environment"].get("CUDA_VISIBLE_DEVICES"), None);
    assert_eq!(
        farm.submitter().build("fixed.onnx -t jetson-nano:2g", 1)["target"]["memory_gib"],
        2
    );
}

#[test]
fn a_jetson_whose_device_tree_is_hidden_is_not_guessed_at() {
    let nano = jetson_nano(User::new(), 4);
    std::fs::remove_dir_all(nano.path("sysroot/proc/device-tree")).unwrap();
    let probe = nano.json("probe", 0);
    assert_eq!(probe["gpus"], json!([]));
    assert_has(text(&probe["warnings"][0]["remedy"]), "TRTFARM_SYSROOT");
}

#[test]
fn a_gpu_with_no_memory_of_its_own_has_the_hosts() {
    let host = with_gpus(User::new(), "NVIDIA GB10,12.1,0,GPU-aaaa,integrated");
    std::fs::create_dir(host.path("proc")).unwrap();
    host.write("proc/meminfo", "MemTotal: 8192 kB\nMemAvailable: 4096 kB\n");
    let root = host.path("");
    let gpu = first_gpu(&host.with("TRTFARM_SYSROOT", root));
    assert_eq!(json!([gpu["memory"], gpu["free_memory"]]), json!([8 * MIB, 4 * MIB]));
}

#[test]
fn where_the_driver_lists_no_processes_a_builds_peak_is_the_gpus_growth() {
    let host = StandIn::new();
    let user = host.gpu_host("NVIDIA A16-2Q,8.6,2048,GPU-aaaa,vgpu");
    let allocate = "[ $2 = build ] && sleep 3 && echo 700 >\"$STANDIN_USED\"";
    let python = repository().join("tests/standins/gpu_python");
    user.write("python", format!("#!/bin/sh\n{allocate}\nexec '{}' \"$@\"\n", python.display()));
    let wrapper = user.path("python");
    std::fs::set_permissions(&wrapper, Permissions::from_mode(0o755)).unwrap();
    user.write("gpu-used", "100");
    let build = user.with("TRTFARM_PYTHON", wrapper).build("fixed.onnx -t local", 0);
    assert_eq!(build["build_memory"]["device"], 600 * MIB);
    let samples = list(&build["attempts"][0]["course"]["device_memory"]);
    assert_eq!(samples.iter().map(|sample| sample[1].as_u64()).max(), Some(Some(600 * MIB)));
}
