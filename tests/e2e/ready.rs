//! What an agent spends spare memory on: children that start early, and a builder's huge pages.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// Builds on a host with this GPU. Returns each script's command, whether it was started early,
/// and its settings for glibc.
fn starts(gpu: &str, available_gib: u64, config: &str, variables: &[(&str, &str)]) -> Vec<String> {
    let host = StandIn::new();
    let user = host.gpu_host(gpu);
    let (python, log) = (repository().join("tests/standins/gpu_python"), user.path("starts"));
    let note = format!(
        "[ $1 = builder.py ] && echo $2 ${{FARM_STAND_BY:+early}} $GLIBC_TUNABLES >>'{}'",
        log.display()
    );
    user.write("python", format!("#!/bin/sh\n{note}\nexec '{}' \"$@\"\n", python.display()));
    let wrapper = user.path("python");
    std::fs::set_permissions(&wrapper, Permissions::from_mode(0o755)).unwrap();
    let memory = format!("MemTotal: 67108864 kB\nMemAvailable: {} kB\n", available_gib << 20);
    std::fs::create_dir_all(user.path("root/proc")).unwrap();
    std::fs::create_dir_all(user.path("home")).unwrap();
    user.write("root/proc/meminfo", memory);
    user.write("home/agent.toml", config);
    let root = user.path("root");
    let user = user.with("TRTFARM_PYTHON", wrapper).with("TRTFARM_SYSROOT", root);
    let user = variables.iter().fold(user, |user, (name, value)| user.with(name, value));
    assert_eq!(user.build("fixed.onnx -t local", 0)["status"], "succeeded");
    let mut starts = Vec::from_iter(user.text("starts").lines().map(str::to_owned));
    starts.sort();
    starts
}

const LARGE: &str = "NVIDIA A10,8.6,24576,GPU-aaaa";

#[test]
fn a_job_has_its_own_builder_and_verifier_started_early() {
    assert_eq!(starts(LARGE, 32, "", &[]), ["build early glibc.malloc.hugetlb=1", "verify early"]);
}

#[test]
fn an_owners_settings_for_glibc_stand() {
    let own = "glibc.malloc.hugetlb=0";
    let started = starts(LARGE, 32, "", &[("GLIBC_TUNABLES", own)]);
    assert_eq!(started, [format!("build early {own}"), format!("verify early {own}")]);
}

#[test]
fn where_memory_is_short_none_is_spent_to_save_time() {
    assert_eq!(starts("NVIDIA A16-2Q,8.6,2048,GPU-aaaa,vgpu", 32, "", &[]), ["build", "verify"]);
    assert_eq!(starts(LARGE, 3, "", &[]), ["build", "verify"]);
    assert_eq!(starts(LARGE, 32, "memory_limit = '8GiB'", &[]), ["build", "verify"]);
}
