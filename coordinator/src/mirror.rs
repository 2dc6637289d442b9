//! A copy of the bucket in memory, for picking jobs and listing things.
//!
//! It may lag. Every change starts from a fresh read and ends in a compare-and-swap, so a stale
//! mirror costs a retry and never a wrong result.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::watch;
use trtfarm_core::fleet::Presence;
use trtfarm_core::id::{AgentId, JobId};
use trtfarm_core::job::Job;
use trtfarm_core::target::TargetId;
use trtfarm_core::wire;

fn target_prefix(target: &TargetId) -> String {
    // A dot would start a new token of the NATS subject.
    format!("job.{}.", target.as_str().replace('.', "_"))
}

pub fn job_key(target: &TargetId, job: &JobId) -> String {
    format!("{}{job}", target_prefix(target))
}

pub fn agent_key(agent: &AgentId) -> String {
    format!("agent.{agent}")
}

#[derive(Default)]
pub struct Contents {
    jobs: BTreeMap<String, Job>,
    agents: BTreeMap<String, Presence>,
}

impl Contents {
    /// Takes in one entry of the bucket; `None` is a deletion.
    pub fn apply(&mut self, key: &str, value: Option<&[u8]>) {
        fn set<T: serde::de::DeserializeOwned>(
            map: &mut BTreeMap<String, T>,
            key: &str,
            value: Option<&[u8]>,
        ) {
            match value.map(wire::unseal) {
                Some(Ok(value)) => drop(map.insert(key.to_owned(), value)),
                Some(Err(problem)) => tracing::warn!("passing over {key}: {problem}"),
                None => drop(map.remove(key)),
            }
        }
        match key.split_once('.') {
            Some(("job", _)) => set(&mut self.jobs, key, value),
            Some(("agent", _)) => set(&mut self.agents, key, value),
            _ => {}
        }
    }

    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.values()
    }

    pub fn jobs_for(&self, target: &TargetId) -> impl Iterator<Item = &Job> + use<'_> {
        let prefix = target_prefix(target);
        let from = self.jobs.range(prefix.clone()..);
        from.take_while(move |(key, _)| key.starts_with(&prefix)).map(|(_, job)| job)
    }

    pub fn job(&self, target: &TargetId, id: &JobId) -> Option<&Job> {
        self.jobs.get(&job_key(target, id))
    }

    pub fn agents(&self) -> impl Iterator<Item = &Presence> {
        self.agents.values()
    }
}

/// How far the mirror has followed the bucket.
#[derive(Clone, Copy, Default)]
pub struct Position {
    /// Counts the times that it was filled from scratch, which follows any loss of the bucket.
    pub epoch: u64,
    pub revision: u64,
}

#[derive(Default)]
pub struct Mirror {
    contents: Mutex<Contents>,
    position: watch::Sender<Position>,
}

impl Mirror {
    pub fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn apply(&self, key: &str, value: Option<&[u8]>, revision: u64) {
        self.contents().apply(key, value);
        self.position.send_modify(|position| position.revision = revision);
    }

    pub fn replace(&self, contents: Contents, revision: u64) {
        *self.contents() = contents;
        self.position
            .send_modify(|position| *position = Position { epoch: position.epoch + 1, revision });
    }

    pub fn watch(&self) -> watch::Receiver<Position> {
        self.position.subscribe()
    }

    /// Gives the mirror a moment to show a write, so that its writer's next read sees it.
    pub async fn reach(&self, revision: u64) {
        let mut position = self.watch();
        let reached = position.wait_for(|position| position.revision >= revision);
        let _ = tokio::time::timeout(Duration::from_secs(1), reached).await;
    }
}
