//! How much of a GPU's memory is free, and how much a job holds.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::sysroot::Sysroot;
use super::{Gpu, nvml};

/// What `/proc/self/ns/pid` links to outside any container. The kernel fixes this number.
const HOST_PID_NAMESPACE: &str = "pid:[4026531836]";

/// By UUID. A GPU runs one job at a time.
static GROWTH: Mutex<BTreeMap<String, Growth>> = Mutex::new(BTreeMap::new());

/// What a job can count on: on a vGPU, a good deal less than the total. Swap never counts.
pub fn free_memory(gpu: &Gpu) -> Option<u64> {
    match gpu.shares_ram() {
        // CUDA's own figure counts the page cache as used.
        true => Sysroot::of_this_host().meminfo("MemAvailable"),
        false => Some(nvml::memory(gpu)?.free),
    }
}

/// What these processes hold on a GPU. Where the driver does not say (under WDDM, on a Jetson, in a
/// container) it is how much the whole GPU's use has grown since they were first asked about, so
/// ask from their start on.
pub fn memory_of_processes(gpu: &Gpu, pids: &[u32]) -> Option<u64> {
    let by_process = gpu.pin().and_then(|_| nvml::processes(gpu));
    let ours = by_process.iter().flatten().filter(|(pid, _)| pids.contains(pid));
    let exact = ours.map(|(_, bytes)| *bytes).reduce(|a, b| a + b);
    if exact.is_some() || pids.is_empty() || (by_process.is_some() && has_the_drivers_pids()) {
        return exact;
    }
    let used = match gpu.shares_ram() {
        true => Sysroot::of_this_host().meminfo("NvMapMemUsed")?,
        false => nvml::memory(gpu)?.used,
    };
    GROWTH.lock().ok()?.entry(gpu.uuid.clone()).or_default().sample(pids, used)
}

/// Whether a process has the same id here as in NVML's list.
fn has_the_drivers_pids() -> bool {
    let namespace = std::fs::read_link("/proc/self/ns/pid").ok();
    namespace.is_none_or(|namespace| namespace.as_os_str() == HOST_PID_NAMESPACE)
}

/// A GPU's use, above the least that it has been while one tree of processes ran.
#[derive(Default)]
struct Growth {
    pids: Vec<u32>,
    least: u64,
}

impl Growth {
    fn sample(&mut self, pids: &[u32], used: u64) -> Option<u64> {
        let same_tree = pids.iter().any(|pid| self.pids.contains(pid));
        self.least = if same_tree { self.least.min(used) } else { used };
        self.pids = pids.to_vec();
        Some(used - self.least).filter(|grown| *grown > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growth_is_counted_from_the_start_of_each_tree() {
        let mut growth = Growth::default();
        assert_eq!(growth.sample(&[7], 300), None);
        assert_eq!(growth.sample(&[7, 8], 900), Some(600));
        assert_eq!(growth.sample(&[9], 400), None);
        assert_eq!(growth.sample(&[9], 100), None);
        assert_eq!(growth.sample(&[9], 350), Some(250));
    }
}
