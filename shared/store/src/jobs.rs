//! Jobs, their outcomes and their logs.

use std::sync::Arc;

use bytes::Bytes;
use trtfarm_core::id::JobId;
use trtfarm_core::name::{ModelName, Namespace};
use trtfarm_core::record::{JobRecord, Outcome};
use trtfarm_core::{Code, Digest, Problem, Result};

use crate::objects::damaged;
use crate::path::{Folder, Heading, Item, JobPart, ObjectPath};
use crate::{Store, checksum};

impl Store {
    /// The latest job for a [`JobRecord::run_key`], and its number among that key's jobs.
    pub async fn latest_run(
        &self,
        namespace: &Namespace,
        key: Digest,
    ) -> Result<Option<(u64, JobRecord)>> {
        let path = |number| Item::Run { key, number }.within(namespace);
        self.objects.newest(&Folder::runs(namespace, key), path).await
    }

    /// Proposes `job` as its key's run `number`, and returns the job that got there first. This
    /// write is what makes equal requests share one build.
    pub async fn start_run(&self, number: u64, job: JobRecord) -> Result<JobRecord> {
        let key = job.run_key();
        self.objects.first(&Item::Run { key, number }.within(&job.id.namespace), job).await
    }

    /// Makes a job findable by its id, its name and its target.
    pub async fn add_job(&self, job: &JobRecord) -> Result<()> {
        let path = ObjectPath::job(&job.id, JobPart::Record);
        let headings =
            vec![Heading::Model(job.name.model.clone()), Heading::Target(job.target.id().clone())];
        tokio::try_join!(
            self.objects.create(&path, job),
            self.list_job(&job.id, headings),
            self.start_listing(&job.id)
        )?;
        self.jobs.insert(job.id.clone(), Arc::new(job.clone()));
        Ok(())
    }

    pub async fn job(&self, id: &JobId) -> Result<Option<Arc<JobRecord>>> {
        if let Some(job) = self.jobs.get(id) {
            return Ok(Some(job));
        }
        let job = self.objects.read(&ObjectPath::job(id, JobPart::Record)).await?.map(Arc::new);
        if let Some(job) = &job {
            self.jobs.insert(id.clone(), Arc::clone(job));
        }
        Ok(job)
    }

    /// The same, for a job that a caller has named.
    pub async fn require_job(&self, id: &JobId) -> Result<Arc<JobRecord>> {
        self.job(id).await?.ok_or_else(|| {
            Problem::new(Code::NotFound, format!("there is no job {id}"))
                .hint("`trtfarm jobs` lists them. Check TRTFARM_URL if it was submitted to a farm.")
        })
    }

    /// Notes that a request under another name than the job's own was answered with it.
    pub async fn share_job(&self, id: &JobId, model: &ModelName) -> Result<()> {
        let path = ObjectPath::job(id, JobPart::Sharer(model.clone()));
        let heading = Heading::Model(model.clone());
        tokio::try_join!(self.objects.mark(&path), self.list_job(id, vec![heading]))?;
        Ok(())
    }

    pub async fn sharers(&self, id: &JobId) -> Result<Vec<ModelName>> {
        self.objects.names(&Folder::sharers(&id.namespace, &id.serial)).await
    }

    /// Ends a job, and returns the outcome that stands: the first one written.
    pub async fn end_job(&self, id: &JobId, outcome: Outcome) -> Result<Outcome> {
        self.objects.first(&ObjectPath::job(id, JobPart::Outcome), outcome).await
    }

    pub async fn outcome(&self, id: &JobId) -> Result<Option<Outcome>> {
        self.objects.read(&ObjectPath::job(id, JobPart::Outcome)).await
    }

    pub async fn put_log(&self, id: &JobId, text: String) -> Result<()> {
        let sealed = checksum::seal_log(&text).into();
        self.objects.create_bytes(&ObjectPath::job(id, JobPart::Log), sealed).await?;
        Ok(())
    }

    /// Up to `most` bytes of a log from `start` on. Reading its start checks all of it.
    pub async fn log(&self, id: &JobId, start: u64, most: u64) -> Result<Bytes> {
        let path = ObjectPath::job(id, JobPart::Log);
        if start == 0 {
            let Some(bytes) = self.objects.bytes(&path).await? else { return Ok(Bytes::new()) };
            let (text, holds) = checksum::unseal_log(&bytes);
            let first = &text[..text.len().min(most as usize)];
            return if holds { Ok(bytes.slice_ref(first)) } else { Err(damaged(&path)) };
        }
        let size = self.objects.entry(&path).await?.map_or(0, |entry| entry.size);
        let end =
            size.saturating_sub(checksum::LOG_SEAL_BYTES as u64).min(start.saturating_add(most));
        if start < end { self.objects.range(&path, start..end).await } else { Ok(Bytes::new()) }
    }
}

#[cfg(test)]
mod tests {
    use object_store::memory::InMemory;
    use trtfarm_base::time::Clock;

    use super::*;

    #[tokio::test]
    async fn a_log_is_read_in_parts_and_a_damaged_one_is_refused() {
        let store = Store::new(crate::backend::Backend::of(InMemory::new()), Clock::system());
        let id: JobId = "0123456789abcdef".parse().unwrap();
        store.put_log(&id, "0123456789".into()).await.unwrap();
        for (start, part) in [(0, "0123"), (4, "4567"), (8, "89"), (10, ""), (u64::MAX, "")] {
            assert_eq!(store.log(&id, start, 4).await.unwrap(), part);
        }

        let path = ObjectPath::job(&id, JobPart::Log);
        store.objects.delete(&path).await.unwrap();
        let altered = checksum::seal_log("0123456789").replacen('0', "x", 1);
        store.objects.create_bytes(&path, altered.into()).await.unwrap();
        assert_eq!(store.log(&id, 0, 4).await.unwrap_err().code, Code::Corrupt);
    }
}
