//! The folders that are listed.

use std::fmt;

use trtfarm_core::Digest;
use trtfarm_core::id::{JobId, RequestId, Serial};
use trtfarm_core::name::{DeviceName, ModelName, Namespace, Tag};
use trtfarm_core::target::TargetId;

use super::Heading;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Folder(String);

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Folder {
    /// The folder that a listing of this one has named.
    pub fn child(&self, name: impl fmt::Display) -> Self {
        Self(format!("{self}/{name}"))
    }

    /// Every folder that belongs to the whole farm.
    pub fn of_the_farm() -> [Self; 10] {
        [
            Self::moving(),
            Self::public_keys(),
            Self::open_jobs(),
            Self::retired_targets(),
            Self::retired_keys(),
            Self::revocations(),
            Self::running(),
            Self::offers(),
            Self::tasks(),
            Self::tokens(),
        ]
    }

    pub fn public_keys() -> Self {
        Self("keys".into())
    }

    pub fn retired_keys() -> Self {
        Self("retired-keys".into())
    }

    pub fn tokens() -> Self {
        Self("tokens".into())
    }

    pub fn revocations() -> Self {
        Self("revoked".into())
    }

    pub fn tasks() -> Self {
        Self("tasks".into())
    }

    pub fn offers() -> Self {
        Self("targets".into())
    }

    pub fn retired_targets() -> Self {
        Self("retired".into())
    }

    pub fn open_jobs() -> Self {
        Self("open".into())
    }

    pub fn waiting_for(job: &JobId) -> Self {
        Self::open_jobs().child(job)
    }

    pub fn running() -> Self {
        Self("running".into())
    }

    pub fn moving() -> Self {
        Self("moving".into())
    }

    pub fn namespaces() -> Self {
        Self("ns".into())
    }

    pub fn namespace(namespace: &Namespace) -> Self {
        Self::namespaces().child(namespace)
    }

    pub fn chunks(namespace: &Namespace) -> Self {
        Self::namespace(namespace).child("chunks")
    }

    pub fn uploads(namespace: &Namespace) -> Self {
        Self::namespace(namespace).child("uploads")
    }

    pub fn manifests(namespace: &Namespace) -> Self {
        Self::namespace(namespace).child("manifests")
    }

    pub fn outputs(namespace: &Namespace, file: Digest) -> Self {
        Self::namespace(namespace).child("outputs").child(file)
    }

    /// Has a folder for each target.
    pub fn graph(namespace: &Namespace, graph: Digest) -> Self {
        Self::namespace(namespace).child("graphs").child(graph)
    }

    pub fn releases_of(namespace: &Namespace, manifest: Digest) -> Self {
        Self::namespace(namespace).child("released").child(manifest)
    }

    pub fn all_verifications(namespace: &Namespace) -> Self {
        Self::namespace(namespace).child("verifications")
    }

    pub fn verifications(namespace: &Namespace, manifest: Digest) -> Self {
        Self::all_verifications(namespace).child(manifest)
    }

    pub fn signatures(namespace: &Namespace, record: Digest) -> Self {
        Self::namespace(namespace).child("signatures").child(record)
    }

    pub fn generations(namespace: &Namespace, key: Digest) -> Self {
        Self::namespace(namespace).child("keys").child(key)
    }

    pub fn runs(namespace: &Namespace, key: Digest) -> Self {
        Self::namespace(namespace).child("runs").child(key)
    }

    pub fn searches(namespace: &Namespace, id: Digest) -> Self {
        Self::namespace(namespace).child("searches").child(id)
    }

    /// Has a folder for each model, and in that one for each tag.
    pub fn tagged_models(namespace: &Namespace) -> Self {
        Self::namespace(namespace).child("tags")
    }

    pub fn revisions(namespace: &Namespace, model: &ModelName, tag: &Tag) -> Self {
        Self::tagged_models(namespace).child(model).child(tag)
    }

    pub fn all_devices(namespace: &Namespace) -> Self {
        Self::namespace(namespace).child("devices")
    }

    pub fn devices(namespace: &Namespace, model: &ModelName, tag: &Tag) -> Self {
        Self::all_devices(namespace).child(model).child(tag)
    }

    pub fn device(
        namespace: &Namespace,
        model: &ModelName,
        tag: &Tag,
        device: &DeviceName,
    ) -> Self {
        Self::devices(namespace, model, tag).child(device)
    }

    pub fn pins(namespace: &Namespace) -> Self {
        Self::namespace(namespace).child("pins")
    }

    /// How many folders lie between [`Self::jobs`] and a job's own.
    pub const JOB_DEPTH: u8 = 3;

    pub fn jobs(namespace: &Namespace) -> Self {
        Self::namespace(namespace).child("jobs")
    }

    /// It lies in folders of about nine hours, half a minute and a second. None has many entries,
    /// however busy or old the farm, so the newest jobs are found with a few short listings.
    pub fn job(namespace: &Namespace, serial: &Serial) -> Self {
        let text = serial.as_str();
        Self::jobs(namespace).child(&text[..4]).child(&text[4..6]).child(&text[6..7]).child(serial)
    }

    pub fn sharers(namespace: &Namespace, job: &Serial) -> Self {
        Self::job(namespace, job).child("names")
    }

    /// How many folders lie between [`Self::listed`] and a job's entry.
    pub const LISTED_DEPTH: u8 = 2;

    pub fn listed_models(namespace: &Namespace) -> Self {
        Self::namespace(namespace).child("listed/model")
    }

    pub fn listed_targets(namespace: &Namespace) -> Self {
        Self::namespace(namespace).child("listed/target")
    }

    pub fn listed_since(namespace: &Namespace) -> Self {
        Self::namespace(namespace).child("listed/since")
    }

    pub fn listed(namespace: &Namespace, heading: &Heading) -> Self {
        match heading {
            Heading::Model(model) => Self::listed_models(namespace).child(model),
            Heading::Target(target) => Self::listed_targets(namespace).child(target),
            Heading::Status(status) => {
                Self::namespace(namespace).child("listed/status").child(status)
            }
            Heading::Agent(agent) => Self::namespace(namespace).child("listed/agent").child(agent),
        }
    }

    /// Where a job's entry is, in folders of about nine hours and a quarter of an hour.
    pub fn listed_job(namespace: &Namespace, heading: &Heading, serial: &Serial) -> Self {
        let quarter = &serial.as_str()[4..5];
        Self::listed(namespace, heading).child(serial.period()).child(quarter).child(serial)
    }

    /// How many folders lie between [`Self::requests`] and a request's own.
    pub const REQUEST_DEPTH: u8 = 1;

    pub fn requests(namespace: &Namespace) -> Self {
        Self::namespace(namespace).child("requests")
    }

    pub fn request(namespace: &Namespace, serial: &Serial) -> Self {
        Self::requests(namespace).child(serial.period()).child(serial)
    }

    pub fn retries(namespace: &Namespace, request: &Serial) -> Self {
        Self::request(namespace, request).child("retries")
    }

    pub fn steps(RequestId { namespace, serial }: &RequestId) -> Self {
        Self::request(namespace, serial).child("steps")
    }

    /// Has a folder for each tag, and in that one for each model.
    pub fn asked_tags(namespace: &Namespace) -> Self {
        Self::namespace(namespace).child("asked")
    }

    pub fn asked(namespace: &Namespace, tag: &Tag, model: &ModelName) -> Self {
        Self::asked_tags(namespace).child(tag).child(model)
    }

    pub fn pending(namespace: &Namespace, model: &ModelName, tag: &Tag) -> Self {
        Self::namespace(namespace).child("pending").child(model).child(tag)
    }

    pub fn timing(namespace: &Namespace, target: &TargetId) -> Self {
        Self::namespace(namespace).child("timing").child(target)
    }

    pub fn relied(namespace: &Namespace) -> Self {
        Self::namespace(namespace).child("relied")
    }

    pub fn beats(namespace: &Namespace, collector: &str) -> Self {
        Self::namespace(namespace).child("beats").child(collector)
    }

    pub fn condemned(namespace: &Namespace) -> Self {
        Self::namespace(namespace).child("condemned")
    }
}
