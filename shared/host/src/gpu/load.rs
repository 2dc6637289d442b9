//! What slows whatever is timed on a GPU: other programs, and clocks that are held down.

use std::time::Duration;

use super::device::{Gpu, Kind};
use super::{jetson, nvml};
use crate::sysroot::Sysroot;

/// A desktop that is only being drawn stays below this.
const BUSY_PERCENT: u32 = 10;
/// NVML's figure is an average over up to a second, so it takes that long to forget a job's own work.
const LOOKS: u32 = 12;
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// Call this while none of the job's own processes is running.
pub async fn is_busy_with_others(gpu: &Gpu) -> bool {
    let is_jetson = matches!(gpu.kind, Kind::Jetson { .. });
    if !is_jetson && nvml::has_processes(gpu) == Some(false) {
        return false;
    }
    for _ in 0..LOOKS {
        let percent = if is_jetson {
            jetson::utilisation(&Sysroot::of_this_host())
        } else {
            nvml::utilisation(gpu)
        };
        if percent.is_none_or(|percent| percent < BUSY_PERCENT) {
            return false;
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
    true
}

/// Waits for `work`, and says what held the GPU's clocks down meanwhile, if anything did.
pub async fn throttling_during<T>(gpu: &Gpu, work: impl Future<Output = T>) -> (T, Option<String>) {
    let mut work = std::pin::pin!(work);
    let mut found = None;
    loop {
        found = found.or_else(|| match gpu.kind {
            Kind::Jetson { .. } => jetson::throttling(&Sysroot::of_this_host()),
            _ => nvml::throttling(gpu),
        });
        if let Ok(result) = tokio::time::timeout(LOOK_EVERY, &mut work).await {
            return (result, found.map(str::to_owned));
        }
    }
}
