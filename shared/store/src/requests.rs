//! Requests, their steps and verdicts, and the markers of those that are still open.

use futures::future::try_join_all;
use trtfarm_core::Result;
use trtfarm_core::id::{JobId, RequestId, Serial};
use trtfarm_core::managed::{ManagedRequest, Standing, Step, StepId};
use trtfarm_core::name::{ModelName, Name, Namespace, Tag};
use trtfarm_core::record::{Effect, Request, RequestOutcome};

use crate::Store;
use crate::path::{Folder, Item, ObjectPath, RequestPart, RequestRef};

fn pending(name: &Name, tag: &Tag, request: &Serial) -> ObjectPath {
    let item =
        Item::Pending { model: name.model.clone(), tag: tag.clone(), request: request.clone() };
    item.within(&name.namespace)
}

fn asked(name: &Name, tag: &Tag, request: RequestRef) -> ObjectPath {
    Item::Asked { tag: tag.clone(), model: name.model.clone(), request }.within(&name.namespace)
}

/// Only a release that waits for some job has one.
fn pending_of_plain(request: &Request) -> Option<ObjectPath> {
    let waits = request.builds.iter().any(|build| build.hit.is_none());
    (request.effect == Effect::Release && waits)
        .then(|| pending(&request.name, &request.tag, &request.id))
}

fn pending_of_managed(request: &ManagedRequest) -> impl Iterator<Item = ObjectPath> {
    let releases = request.models.iter().filter(|model| model.effect == Effect::Release);
    releases.map(|model| pending(&model.asked.name, &model.asked.tag, &request.id.serial))
}

impl Store {
    pub(crate) async fn mark_all(&self, paths: Vec<ObjectPath>) -> Result<()> {
        try_join_all(paths.iter().map(|path| self.objects.mark(path))).await?;
        Ok(())
    }

    /// It is pending before it is open, so it can never move a tag unseen by later requests.
    pub async fn add_request(&self, request: &Request) -> Result<()> {
        let path = ObjectPath::request(&request.full_id(), RequestPart::Plain);
        let pending = Vec::from_iter(pending_of_plain(request));
        tokio::try_join!(self.objects.create(&path, request), self.mark_all(pending))?;
        Ok(())
    }

    /// Marks a stored request as waiting for each of its jobs that is not a cache hit.
    pub async fn open_request(&self, request: &Request) -> Result<()> {
        let own = RequestRef::Plain(request.id.clone());
        let mut marks = Vec::new();
        for build in request.builds.iter().filter(|build| build.hit.is_none()) {
            marks.push(ObjectPath::Open { job: build.job.clone(), request: own.clone() });
        }
        // A trial is no attempt at a release, unless a client that checks budgets itself made it.
        if request.effect != Effect::Trial || request.order.is_some() {
            marks.push(asked(&request.name, &request.tag, own));
        }
        self.mark_all(marks).await
    }

    pub async fn request(&self, id: &RequestId) -> Result<Option<Request>> {
        self.objects.read(&ObjectPath::request(id, RequestPart::Plain)).await
    }

    pub async fn end_request(&self, request: &Request, outcome: &RequestOutcome) -> Result<()> {
        let path = ObjectPath::request(&request.full_id(), RequestPart::Outcome);
        let no_longer_pending = async {
            match pending_of_plain(request) {
                Some(marker) => self.objects.delete(&marker).await,
                None => Ok(()),
            }
        };
        tokio::try_join!(self.objects.create(&path, outcome), no_longer_pending)?;
        Ok(())
    }

    pub async fn request_outcome(&self, id: &RequestId) -> Result<Option<RequestOutcome>> {
        self.objects.read(&ObjectPath::request(id, RequestPart::Outcome)).await
    }

    /// Stores a request, and then marks it as running. From then on any coordinator carries it on.
    pub async fn add_managed_request(&self, request: &ManagedRequest) -> Result<()> {
        self.objects
            .create(&ObjectPath::request(&request.id, RequestPart::Managed), request)
            .await?;
        self.mark_all(pending_of_managed(request).collect()).await?;
        self.objects.mark(&ObjectPath::Running(request.id.clone())).await?;
        // These come last, since whoever finds the request by them carries it on too.
        let mut entries = Vec::new();
        for model in request.models.iter().filter(|model| model.effect != Effect::Trial) {
            let own = RequestRef::Managed(request.id.clone());
            entries.push(asked(&model.asked.name, &model.asked.tag, own));
        }
        self.mark_all(entries).await
    }

    pub async fn managed_request(&self, id: &RequestId) -> Result<Option<ManagedRequest>> {
        self.objects.read(&ObjectPath::request(id, RequestPart::Managed)).await
    }

    pub async fn running_requests(&self) -> Result<Vec<RequestId>> {
        self.objects.names(&Folder::running()).await
    }

    pub async fn steps_taken(&self, request: &RequestId) -> Result<Vec<StepId>> {
        self.objects.names(&Folder::steps(request)).await
    }

    pub async fn step(&self, request: &RequestId, id: StepId) -> Result<Option<Step>> {
        self.objects.read(&ObjectPath::request(request, RequestPart::Step(id))).await
    }

    /// Records a step, and returns the record that stands: the first one written.
    pub async fn add_step(&self, request: &RequestId, id: StepId, step: Step) -> Result<Step> {
        self.objects.first(&ObjectPath::request(request, RequestPart::Step(id)), step).await
    }

    /// Ends a managed request, and returns the verdict that stands: the first one written.
    pub async fn add_verdict(&self, id: &RequestId, verdict: Standing) -> Result<Standing> {
        self.objects.first(&ObjectPath::request(id, RequestPart::Verdict), verdict).await
    }

    pub async fn verdict(&self, id: &RequestId) -> Result<Option<Standing>> {
        self.objects.read(&ObjectPath::request(id, RequestPart::Verdict)).await
    }

    /// Removes the markers of a request that has its verdict.
    pub async fn close_managed_request(&self, request: &ManagedRequest) -> Result<()> {
        let markers: Vec<ObjectPath> = pending_of_managed(request).collect();
        try_join_all(markers.iter().map(|marker| self.objects.delete(marker))).await?;
        self.stop_running(&request.id).await
    }

    pub async fn stop_running(&self, id: &RequestId) -> Result<()> {
        self.objects.delete(&ObjectPath::Running(id.clone())).await
    }

    pub async fn note_retry(&self, of: &RequestId, retry: &Serial) -> Result<()> {
        self.objects.mark(&ObjectPath::request(of, RequestPart::Retry(retry.clone()))).await
    }

    /// The newest request that repeats this one.
    pub async fn last_retry(&self, of: &RequestId) -> Result<Option<RequestId>> {
        let last = self.objects.names(&Folder::retries(&of.namespace, &of.serial)).await?.pop();
        Ok(last.map(|serial| RequestId { serial, namespace: of.namespace.clone() }))
    }

    /// Says that a request can no longer replace what a tag has.
    pub async fn stop_pending(&self, name: &Name, tag: &Tag, request: &Serial) -> Result<()> {
        self.objects.delete(&pending(name, tag, request)).await
    }

    /// Whether a request older than `id` may yet move the tag.
    pub async fn has_pending_before(&self, name: &Name, tag: &Tag, id: &Serial) -> Result<bool> {
        let folder = Folder::pending(&name.namespace, &name.model, tag);
        Ok(self.objects.names::<Serial>(&folder).await?.iter().any(|other| other < id))
    }

    /// The place in a tag's order of the last request that has moved it, or may yet.
    pub async fn last_order(&self, name: &Name, tag: &Tag) -> Result<Option<Serial>> {
        // A request stops pending only after it has moved the tag, so this order cannot miss one.
        let folder = Folder::pending(&name.namespace, &name.model, tag);
        let pending = self.objects.names::<Serial>(&folder).await?.pop();
        Ok(pending.max(self.revision(name, tag).await?.map(|revision| revision.request)))
    }

    /// The tags that requests have been for, whether or not they came to exist.
    pub async fn asked_tags(&self, namespace: &Namespace) -> Result<Vec<Tag>> {
        self.objects.names(&Folder::asked_tags(namespace)).await
    }

    pub async fn asked_models(&self, namespace: &Namespace, tag: &Tag) -> Result<Vec<ModelName>> {
        self.objects.names(&Folder::asked_tags(namespace).child(tag)).await
    }

    pub async fn last_request(&self, name: &Name, tag: &Tag) -> Result<Option<RequestRef>> {
        Ok(self.objects.names(&Folder::asked(&name.namespace, tag, &name.model)).await?.pop())
    }

    /// The jobs that some request is waiting for.
    pub async fn open_jobs(&self) -> Result<Vec<JobId>> {
        self.objects.names(&Folder::open_jobs()).await
    }

    pub async fn requests_waiting_for(&self, job: &JobId) -> Result<Vec<RequestRef>> {
        self.objects.names(&Folder::waiting_for(job)).await
    }

    pub async fn start_waiting(&self, job: &JobId, request: RequestRef) -> Result<()> {
        self.objects.mark(&ObjectPath::Open { job: job.clone(), request }).await
    }

    pub async fn stop_waiting(&self, job: &JobId, request: RequestRef) -> Result<()> {
        self.objects.delete(&ObjectPath::Open { job: job.clone(), request }).await
    }
}
