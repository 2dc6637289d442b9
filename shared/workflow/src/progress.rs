//! How this library tells its user what it is doing.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use trtfarm_base::{size, time};
use trtfarm_core::api::Build;
use trtfarm_core::batch::BatchTrial;
use trtfarm_core::tune::Trial;

pub trait Progress {
    fn say(&self, text: &str);

    fn warn(&self, text: &str);

    /// The next step, after a warning.
    fn hint(&self, text: &str);

    /// `flag` of `build` was taken, and changes nothing. `why` says where, and why not.
    fn idle_flag(&self, flag: &str, why: &str);

    /// A place for the state of some long work, which is shown under `label` until it is dropped.
    fn meter(&self, label: &str) -> Meter;

    /// Shows what an unfinished job is doing, when it has been `waited` for.
    fn job_is(&self, meter: &Meter, build: &Build, waited: Duration);

    /// One trial of the search for `build`'s batch has ended. `budget` is in bytes.
    fn trial_ended(&self, build: &Build, trial: &BatchTrial, budget: u64);

    /// One candidate of `build`'s tuning has been tried or skipped.
    fn candidate_ended(&self, build: &Build, trial: &Trial);
}

/// Where a [`Meter`] is shown.
pub trait Gauge: Send + Sync {
    /// A new state is news. Its `detail` changes all the time.
    fn show(&self, state: &str, detail: &str);
}

/// The progress of one piece of long work.
pub struct Meter {
    gauge: Box<dyn Gauge>,
    state: Mutex<Option<String>>,
    bytes: AtomicU64,
}

impl Meter {
    /// Work that has no news is shown again this often, so that CI does not take it for hung.
    pub const REPEAT_EVERY: Duration = Duration::from_secs(15);

    pub fn new(gauge: impl Gauge + 'static) -> Self {
        Self { gauge: Box::new(gauge), state: Mutex::default(), bytes: AtomicU64::new(0) }
    }

    pub fn show(&self, state: &str, detail: &str) {
        *self.state.lock() = Some(state.to_owned());
        self.gauge.show(state, detail);
    }

    /// Counts `more` bytes towards `total`.
    pub fn count(&self, state: &str, more: u64, total: Option<u64>) {
        let done = self.bytes.fetch_add(more, Ordering::Relaxed) + more;
        let detail = match total {
            Some(total) => format!("{} of {}", size::show(done.min(total)), size::show(total)),
            None => size::show(done),
        };
        self.show(state, &detail);
    }

    /// Runs `work`, and shows meanwhile the latest state that it was given and the time passed.
    pub async fn ticking<T>(&self, work: impl Future<Output = T>) -> T {
        let started = Instant::now();
        let tick = async {
            loop {
                tokio::time::sleep(Self::REPEAT_EVERY).await;
                if let Some(state) = &*self.state.lock() {
                    self.gauge.show(state, &time::span(started.elapsed()));
                }
            }
        };
        tokio::select! {
            result = work => result,
            never = tick => never,
        }
    }
}
