//! Watches for what would make a plan seem slower than it is.

use trtfarm_core::benchmark::disturbance;
use trtfarm_host::{is_busy_with_others, throttling_during};

use crate::builder::context::JobContext;

#[derive(Default)]
pub struct Disturbed {
    pub gpu_shared: bool,
    pub throttled: Option<String>,
}

/// Waits for `timing`, which runs the job's plan.
pub async fn during<T>(job: &JobContext<'_>, timing: impl Future<Output = T>) -> (T, Disturbed) {
    let Some(gpu) = job.supervisor.gpu else { return (timing.await, Disturbed::default()) };
    let was_busy = is_busy_with_others(gpu).await;
    let (result, throttled) = throttling_during(gpu, timing).await;
    let gpu_shared = was_busy || is_busy_with_others(gpu).await;
    if let Some(why) = disturbance(gpu_shared, throttled.as_deref()) {
        job.journal().note(format_args!("{why}, so the latency is higher than the plan's own"));
    }
    (result, Disturbed { gpu_shared, throttled })
}
