//! What open pages last read from the store. A page that asks again every second costs the store
//! nothing until something has happened.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use quick_cache::sync::Cache;
use tokio::time::Instant;
use trtfarm_core::Result;

use super::visit::Visit;

/// How long an open page can miss a change that another coordinator made without a job.
const TRUST: Duration = Duration::from_secs(60);
const PAGES: usize = 128;

/// Whatever this coordinator knows to have changed the store changes one of these counts.
#[derive(Clone, PartialEq)]
struct Activity {
    writes: u64,
    epoch: u64,
    turnover: u64,
}

#[derive(Clone)]
struct Reading {
    value: Arc<dyn Any + Send + Sync>,
    activity: Activity,
    time: Instant,
}

/// By token and address.
pub struct Recall(Cache<(Option<String>, String), Reading>);

impl Default for Recall {
    fn default() -> Self {
        Self(Cache::new(PAGES))
    }
}

impl Visit {
    /// What `read` gave when this page was last made, if that still holds. A page calls this once.
    pub async fn recall<T>(&self, read: impl Future<Output = Result<T>>) -> Result<T>
    where
        T: Clone + Send + Sync + 'static,
    {
        let Recall(readings) = &self.farm.pages.recall;
        let page = (self.caller.token_id(), self.params.link().to_string());
        let epoch = self.farm.board.bus.mirror().position().epoch;
        let turnover = self.farm.board.contents().turnover;
        let activity = Activity { writes: self.farm.store.writes(), epoch, turnover };
        if self.is_refresh
            && let Some(last) = readings.get(&page)
            && last.activity == activity
            && last.time.elapsed() < TRUST
            && let Some(value) = last.value.downcast_ref::<T>()
        {
            return Ok(value.clone());
        }
        let time = Instant::now();
        let value = read.await?;
        readings.insert(page, Reading { value: Arc::new(value.clone()), activity, time });
        Ok(value)
    }
}
