//! Children that are started before they are needed, so that TensorRT is imported by then.
//!
//! Each belongs to one job and carries out one command. It has made no call to CUDA while it waits.

use std::time::Duration;

use parking_lot::Mutex;
use trtfarm_process::ChildProcess;

/// Far less than the time between two of a keeper's samples.
const MOMENT: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Standby(Mutex<Vec<(&'static str, ChildProcess)>>);

impl Standby {
    pub fn add(&self, command: &'static str, child: ChildProcess) {
        self.0.lock().push((command, child));
    }

    /// The child that waits to carry out `command`, unless it has ended.
    pub async fn take(&self, command: &str) -> Option<ChildProcess> {
        let (_, mut child) = self.0.lock().extract_if(.., |(own, _)| *own == command).next()?;
        // The samples from while it waited say nothing about its work.
        while let Ok(next) = tokio::time::timeout(MOMENT, child.next()).await {
            next.ok()?;
        }
        Some(child)
    }

    /// Ends those that were not needed.
    pub async fn dismiss(&self) {
        let left = std::mem::take(&mut *self.0.lock());
        for (_, mut child) in left {
            child.kill().await;
        }
    }
}
