//! How long each thing stays, and in what order things go.

use trtfarm_core::Digest;
use trtfarm_core::id::Serial;

use super::{Item, JobPart, ObjectPath, RequestPart};

/// When garbage collection may delete an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// Never. If it is a marker, whatever ends its state deletes it.
    Lasting,
    /// Once nothing that is kept needs the file, chunk, manifest or signed record with this digest.
    WhileNeeded(Digest),
    /// Once the job or request with this serial has ended, is old, and built no plan that is kept.
    WithWork(Serial),
    /// With the manifest, revision or job that its contents name.
    WithWhatItHolds,
    /// Once its device has made a later report, or has stayed behind its tag for a year.
    WhileNews,
    /// After a day, by when its writer would have deleted it unless it was killed.
    Brief,
    /// Like `Brief`, but never while the request with this serial is open.
    WhileOpen(Serial),
}

/// Objects are deleted in this order, so that no record outlasts what it refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// What leads to a plan or a job.
    Entrances,
    /// What is said about a manifest.
    Annotations,
    Manifests,
    Records,
    /// What records consist of. A job or a request whose outcome went first would seem to be
    /// unfinished.
    Parts,
}

impl ObjectPath {
    pub fn lifetime(&self) -> Lifetime {
        let item = match self {
            Self::In(_, item) => item,
            Self::TaskState { .. } => return Lifetime::Brief,
            Self::Farm
            | Self::Reserve
            | Self::FirstKey
            | Self::PublicKey { .. }
            | Self::RetiredKey { .. }
            | Self::Token(_)
            | Self::Revocation { .. }
            | Self::Offer { .. }
            | Self::RetiredTarget(_)
            | Self::Open { .. }
            | Self::Running(_)
            | Self::Moving(_)
            | Self::Quarantined(_)
            | Self::Foreign(_) => return Lifetime::Lasting,
        };
        match item {
            Item::Chunk(digest)
            | Item::File(digest)
            | Item::Uploader { file: digest, .. }
            | Item::Manifest(digest)
            | Item::Signature { record: digest, .. }
            | Item::Output { manifest: digest, .. }
            | Item::Graph { manifest: digest, .. }
            | Item::Released { manifest: digest, .. }
            | Item::Verification { manifest: digest, .. } => Lifetime::WhileNeeded(*digest),
            Item::Job(serial, _) | Item::Request(serial, _) | Item::Listed { job: serial, .. } => {
                Lifetime::WithWork(serial.clone())
            }
            Item::Asked { request, .. } => Lifetime::WithWork(request.serial().clone()),
            Item::Generation { .. } | Item::Run { .. } | Item::Revision { .. } => {
                Lifetime::WithWhatItHolds
            }
            Item::Upload { .. }
            | Item::Relied { .. }
            | Item::Condemned { .. }
            | Item::Beat { .. } => Lifetime::Brief,
            Item::Pending { request, .. } => Lifetime::WhileOpen(request.clone()),
            Item::Device { .. } => Lifetime::WhileNews,
            Item::ListedSince(_) | Item::Search { .. } | Item::Pin { .. } | Item::Timing { .. } => {
                Lifetime::Lasting
            }
        }
    }

    pub fn phase(&self) -> Phase {
        match self.item() {
            Some(
                Item::Output { .. }
                | Item::Graph { .. }
                | Item::Released { .. }
                | Item::Verification { .. },
            ) => Phase::Annotations,
            Some(Item::Manifest(_)) => Phase::Manifests,
            Some(
                Item::Job(_, JobPart::Record)
                | Item::Request(_, RequestPart::Plain | RequestPart::Managed)
                | Item::Asked { .. }
                | Item::Signature { .. }
                | Item::File(_),
            ) => Phase::Records,
            Some(Item::Job(..) | Item::Request(..) | Item::Chunk(_)) => Phase::Parts,
            _ => Phase::Entrances,
        }
    }
}
