//! What the farm has learnt of memory: batch searches, and the way from a graph to its plans.

use trtfarm_core::batch::BatchSearch;
use trtfarm_core::id::JobId;
use trtfarm_core::name::Namespace;
use trtfarm_core::target::TargetId;
use trtfarm_core::{Digest, Result};

use crate::Store;
use crate::path::{Folder, Item, JobPart, ObjectPath};

impl Store {
    /// The newest search with this id.
    pub async fn batch_search(
        &self,
        namespace: &Namespace,
        id: Digest,
    ) -> Result<Option<BatchSearch>> {
        let path = |number| Item::Search { id, number }.within(namespace);
        Ok(self
            .objects
            .newest(&Folder::searches(namespace, id), path)
            .await?
            .map(|(_, search)| search))
    }

    /// Stores a search under its id, and beside the job that built its largest batch.
    pub async fn add_batch_search(
        &self,
        id: Digest,
        search: &BatchSearch,
        job: &JobId,
    ) -> Result<()> {
        let folder = Folder::searches(&job.namespace, id);
        let number = self.objects.names::<u64>(&folder).await?.pop().unwrap_or(0) + 1;
        self.objects.create(&Item::Search { id, number }.within(&job.namespace), search).await?;
        self.objects.create(&ObjectPath::job(job, JobPart::Search), search).await.map(drop)
    }

    /// The first search that `job` won.
    pub async fn search_won_by(&self, job: &JobId) -> Result<Option<BatchSearch>> {
        self.objects.read(&ObjectPath::job(job, JobPart::Search)).await
    }

    /// Some of the manifests that were built from `graph`: at most `each` for each target.
    pub async fn manifests_of_graph(
        &self,
        namespace: &Namespace,
        graph: Digest,
        each: usize,
    ) -> Result<Vec<Digest>> {
        let folder = Folder::graph(namespace, graph);
        let mut all = Vec::new();
        for target in self.objects.names::<TargetId>(&folder).await? {
            let manifests = self.objects.names::<Digest>(&folder.child(target)).await?;
            all.extend(manifests.into_iter().take(each));
        }
        Ok(all)
    }

    /// The same for one target.
    pub async fn manifests_of_graph_for(
        &self,
        namespace: &Namespace,
        graph: Digest,
        target: &TargetId,
    ) -> Result<Vec<Digest>> {
        self.objects.names(&Folder::graph(namespace, graph).child(target)).await
    }
}
