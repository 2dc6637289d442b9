//! What uses the store. Measuring it reads every record, so one measurement serves for a while.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use trtfarm_core::api::Usage;
use trtfarm_core::{Result, Timestamp};

use crate::web::now;
use crate::web::visit::Visit;

/// A person who loads the page after this has the store measured again.
const TRUST: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Gauge(Mutex<Reading>);

#[derive(Clone, Default)]
pub struct Reading {
    pub last: Option<(Timestamp, Result<Arc<Usage>>)>,
    pub is_measuring: bool,
}

/// The last measurement. Another is started if that is old, or if it is wanted `again`.
pub fn usage(visit: &Visit, again: bool) -> Reading {
    let mut reading = visit.farm.pages.storage.0.lock();
    let is_due = match &reading.last {
        Some((time, usage)) => {
            !visit.is_refresh && (again || usage.is_err() || now().since(*time) > TRUST)
        }
        None => true,
    };
    if is_due && !reading.is_measuring {
        reading.is_measuring = true;
        let farm = Arc::clone(&visit.farm);
        tokio::spawn(async move {
            let usage = farm.store.usage().await.map(Arc::new);
            trtfarm_process::heap::release();
            *farm.pages.storage.0.lock() =
                Reading { last: Some((now(), usage)), is_measuring: false };
        });
    }
    reading.clone()
}
