//! A Jetson, read from its files. The older ones have no NVML.

use super::conditions::{Conditions, Swap, Watchdog};
use super::device::{Gpu, Kind};
use crate::sysroot::Sysroot;
use crate::warning::Warning;

mod parse;

const IN_A_CONTAINER: &str = "In a container, mount the host's /sys, /proc and /etc read-only under \
     one folder, and name it in TRTFARM_SYSROOT.";

fn device_tree(root: &Sysroot, name: &str) -> Option<String> {
    ["sys/firmware/devicetree/base", "proc/device-tree"]
        .iter()
        .find_map(|folder| root.read(&format!("{folder}/{name}")))
}

/// This Jetson's GPU; `None` on any other host, and an error for a Jetson that cannot be told.
pub fn gpu(root: &Sysroot) -> Result<Option<Gpu>, Warning> {
    let release = root.read("etc/nv_tegra_release");
    let compatible = device_tree(root, "compatible").unwrap_or_default();
    let unknown = |what: &str, remedy: &str| {
        Warning::new(format!("this host is a Jetson, but its {what}"), remedy)
    };
    let Some(soc) = parse::soc(&compatible) else {
        return match release {
            Some(_) => Err(unknown("device tree cannot be read", IN_A_CONTAINER)),
            None => Ok(None),
        };
    };
    let compute_capability = parse::capability(soc).ok_or_else(|| {
        unknown(&format!("SoC, {soc}, is not one that this release knows"), "Upgrade trtfarm.")
    })?;
    let (major, minor) = release
        .and_then(|text| parse::l4t_of_release(&text))
        .or_else(|| parse::l4t_of_packages(&root.read("var/lib/dpkg/status")?))
        .ok_or_else(|| {
            let remedy = format!("Install JetPack. {IN_A_CONTAINER}");
            unknown("L4T version is not in /etc/nv_tegra_release", &remedy)
        })?;
    let memory = root
        .meminfo("MemTotal")
        .ok_or_else(|| unknown("/proc/meminfo cannot be read", IN_A_CONTAINER))?;
    let model = device_tree(root, "model").unwrap_or_default();
    Ok(Some(Gpu {
        uuid: soc.into(),
        name: parse::name(&compatible, &model).unwrap_or_else(|| soc.into()),
        kind: Kind::Jetson { l4t: format!("{major}.{minor}") },
        card: 0,
        compute_capability,
        memory,
        driver_cuda: parse::cuda_of_l4t(major),
    }))
}

/// How busy the GPU is at this instant, in percent.
pub fn utilisation(root: &Sysroot) -> Option<u32> {
    let files = ["sys/devices/gpu.0/load", "sys/devices/platform/gpu.0/load"];
    let per_mille: u32 = files.iter().find_map(|file| root.read(file))?.trim().parse().ok()?;
    Some(per_mille / 10)
}

/// Whether the kernel is slowing the GPU to cool it.
pub fn throttling(root: &Sysroot) -> Option<&'static str> {
    let read =
        |number: u32, file| root.read(&format!("sys/class/thermal/cooling_device{number}/{file}"));
    let mut devices =
        (0..).map_while(|number| Some((read(number, "type")?, read(number, "cur_state")?)));
    devices.any(|(kind, state)| kind.contains("gpu") && state.trim() != "0").then_some("heat")
}

pub fn conditions(gpu: &Gpu, root: &Sysroot) -> Conditions {
    // The watchdog is the nvgpu driver's, which Thor does not use.
    let has_watchdog = gpu.compute_capability.0 < 11;
    // Only root can read this switch, and it is on after every boot.
    let switch = root.read("sys/kernel/debug/gpu.0/timeouts_enabled");
    let lifted = switch.is_some_and(|state| matches!(state.trim(), "N" | "0"));
    let power = || {
        parse::low_power(&root.read("var/lib/nvpmodel/status")?, &root.read("etc/nvpmodel.conf")?)
    };
    let swap = |size| Swap {
        size,
        in_ram: root.read("proc/swaps").is_some_and(|swaps| swaps.contains("/dev/zram")),
    };
    Conditions {
        watchdog: (has_watchdog && !lifted).then_some(Watchdog::Jetson),
        low_power: power(),
        swap: root.meminfo("SwapTotal").filter(|size| *size > 0).map(swap),
        unlicensed: false,
    }
}
