//! Pins, and the tasks that go through the whole store.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;
use trtfarm_base::time::Clock;
use trtfarm_core::api::{PinSet, Task, TaskResult, TaskState};
use trtfarm_core::id::Serial;
use trtfarm_core::name::{Namespace, Tag};
use trtfarm_core::record::Format;
use trtfarm_core::{Code, Context, Digest, Problem, Result};
use trtfarm_store::Store;

use crate::auth::{Auth, Caller};
use crate::keys::Keys;
use crate::new_serial;
use crate::releases::{Mover, Releases};

/// A task that takes longer writes its state this often, so that any coordinator can report on it.
const BEAT: Duration = Duration::from_secs(15);
const MAX_PINS: usize = 10_000;

pub struct Upkeep {
    pub(crate) store: Arc<Store>,
    pub(crate) auth: Arc<Auth>,
    pub(crate) keys: Arc<Keys>,
    pub(crate) releases: Arc<Releases>,
    pub(crate) clock: Clock,
}

impl Upkeep {
    /// The task's result, or its state so far if that takes long.
    pub async fn start_task(self: &Arc<Self>, task: Task, mover: Mover) -> Result<TaskState> {
        let upkeep = Arc::clone(self);
        let (first_state, answer) = oneshot::channel();
        tokio::spawn(async move { upkeep.run_task(task, &mover, first_state).await });
        answer.await.context("the task was interrupted")
    }

    /// A task that ends within one beat leaves nothing in the store.
    async fn run_task(&self, task: Task, mover: &Mover, first_state: oneshot::Sender<TaskState>) {
        let id = new_serial(&self.clock);
        let mut work = Box::pin(self.perform(&id, task, mover));
        let mut first_state = Some(first_state);
        for number in 1.. {
            let ended = tokio::time::timeout(BEAT, &mut work).await.ok();
            let has_ended = ended.is_some();
            if has_ended {
                // A task reads the whole store's records, and the allocator would keep their room.
                // What was cached meanwhile lies scattered through it, and pins a page apiece.
                self.store.forget_records();
                trtfarm_process::heap::release();
            }
            let mut state =
                TaskState { format: Format::default(), id: id.clone(), result: None, error: None };
            match ended {
                Some(Ok(result)) => state.result = Some(result),
                Some(Err(problem)) => state.error = Some(problem),
                None => {}
            }
            if (number > 1 || !has_ended)
                && let Err(problem) = self.store.note_task(number, &state).await
            {
                tracing::warn!("could not note the state of task {id}: {problem}");
            }
            if let Some(caller) = first_state.take() {
                // The task goes on even if its caller has left.
                let _ = caller.send(state);
            }
            if has_ended {
                break;
            }
        }
    }

    async fn perform(&self, id: &Serial, task: Task, mover: &Mover) -> Result<TaskResult> {
        match task {
            Task::Gc(retention) => {
                self.store.collect_garbage(id, retention, Vec::new()).await.map(TaskResult::Gc)
            }
            Task::ExpireTags { rules, gc } => {
                // A store that is too full for the deletions is collected all the same.
                let expiry = self.releases.expire(id, &rules, gc.dry_run, mover).await;
                let expired = expiry.clone().unwrap_or_default();
                let collected = self.store.collect_garbage(id, gc, expired).await?;
                expiry.map(|_| TaskResult::Gc(collected))
            }
            Task::Usage => self.store.usage().await.map(TaskResult::Usage),
            Task::Fsck { repair } => self.store.check(repair).await.map(TaskResult::Fsck),
            Task::RetireKeys { lost } => self.keys.retire_old(&lost).await,
        }
    }

    pub async fn task(&self, id: &Serial, wait: Duration) -> Result<TaskState> {
        let deadline = Instant::now() + wait;
        loop {
            let (mut state, written) =
                self.store.task(id).await?.ok_or_else(|| {
                    Problem::new(Code::NotFound, format!("there is no task {id}"))
                })?;
            let has_ended = state.result.is_some() || state.error.is_some();
            if !has_ended && self.clock.now().since(written) > 8 * BEAT {
                state.error = Some(
                    Problem::environment("the coordinator that ran the task has stopped")
                        .hint("Nothing is amiss. Run it again."),
                );
            }
            if has_ended || state.error.is_some() || Instant::now() >= deadline {
                return Ok(state);
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    pub async fn pin(
        &self,
        caller: &Caller,
        namespace: &Namespace,
        label: &Tag,
        manifests: Vec<Digest>,
    ) -> Result<()> {
        if manifests.len() > MAX_PINS {
            return Err(Problem::new(
                Code::TooLarge,
                format!("at most {MAX_PINS} plans can be pinned at once"),
            ));
        }
        let pin = async {
            for manifest in &manifests {
                if !self.auth.may_have(caller, namespace, *manifest).await?
                    || self.store.find_manifest(namespace, *manifest).await?.is_none()
                {
                    return Err(Problem::new(
                        Code::NotFound,
                        format!("there is no manifest {manifest} for this token"),
                    ));
                }
                self.store.set_pinned(namespace, label, *manifest, true).await?;
            }
            Ok(())
        };
        let needed = vec![(namespace.clone(), manifests.iter().copied().collect())];
        self.store.protecting(&new_serial(&self.clock), needed, pin).await
    }

    /// The pins on plans that the caller may have.
    pub async fn pins(&self, caller: &Caller) -> Result<Vec<PinSet>> {
        let mut sets = Vec::new();
        for namespace in self.auth.namespaces_of(caller).await? {
            for mut set in self.store.pins(&namespace).await? {
                for manifest in std::mem::take(&mut set.manifests) {
                    if self.auth.may_have(caller, &namespace, manifest).await? {
                        set.manifests.push(manifest);
                    }
                }
                if !set.manifests.is_empty() {
                    sets.push(set);
                }
            }
        }
        Ok(sets)
    }

    pub async fn unpin(&self, caller: &Caller, namespace: &Namespace, label: &Tag) -> Result<()> {
        for set in self
            .pins(caller)
            .await?
            .iter()
            .filter(|set| (&set.namespace, &set.label) == (namespace, label))
        {
            for manifest in &set.manifests {
                self.store.set_pinned(namespace, label, *manifest, false).await?;
            }
        }
        Ok(())
    }
}
