//! Where everything is in the store. No other code knows the layout: it is printed here, parsed
//! here, and says here how long each thing stays.

mod folder;
mod lifetime;
mod parse;
mod print;

use std::cmp::Ordering;

use trtfarm_core::Digest;
use trtfarm_core::id::{AgentId, JobId, RequestId, Serial};
use trtfarm_core::job::Status;
use trtfarm_core::managed::StepId;
use trtfarm_core::name::{DeviceName, ModelName, Namespace, Tag};
use trtfarm_core::target::TargetId;

pub use self::folder::Folder;
pub use self::lifetime::{Lifetime, Phase};

/// The path of one object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ObjectPath {
    Farm,
    /// Room that `gc` can give itself in a full store.
    Reserve,
    /// Coordinators that start on an empty store race for it.
    FirstKey,
    PublicKey {
        id: String,
    },
    RetiredKey {
        id: String,
    },
    Token(Digest),
    Revocation {
        token: String,
    },
    TaskState {
        task: Serial,
        number: u64,
    },
    /// Its name is its target's id and a short digest of the whole offer.
    Offer {
        name: String,
    },
    RetiredTarget(TargetId),
    /// A request waits for a job.
    Open {
        job: JobId,
        request: RequestRef,
    },
    /// A managed request has no verdict yet.
    Running(RequestId),
    /// Several tags are moving as one.
    Moving(Serial),
    /// What `fsck --repair` put out of use, under the path that it had.
    Quarantined(String),
    In(Namespace, Item),
    /// What this release did not put there.
    Foreign(String),
}

/// An object of one namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    Chunk(Digest),
    /// A file's list of chunks.
    File(Digest),
    Upload {
        period: String,
        index: Digest,
    },
    /// A token has shown that it has a file's bytes, by being the first to store it.
    Uploader {
        file: Digest,
        token: String,
    },
    Manifest(Digest),
    Output {
        file: Digest,
        manifest: Digest,
    },
    Graph {
        graph: Digest,
        target: TargetId,
        manifest: Digest,
    },
    Released {
        manifest: Digest,
        model: ModelName,
        tag: Tag,
    },
    Verification {
        manifest: Digest,
        digest: Digest,
    },
    Signature {
        record: Digest,
        key: String,
    },
    Generation {
        key: Digest,
        number: u64,
    },
    Run {
        key: Digest,
        number: u64,
    },
    Search {
        id: Digest,
        number: u64,
    },
    Revision {
        model: ModelName,
        tag: Tag,
        number: u64,
    },
    Device {
        model: ModelName,
        tag: Tag,
        device: DeviceName,
        number: u64,
    },
    Pin {
        label: Tag,
        manifest: Digest,
    },
    Job(Serial, JobPart),
    /// A job is found under this heading.
    Listed {
        heading: Heading,
        job: Serial,
    },
    /// Every job from this one on is listed under its headings.
    ListedSince(Serial),
    Request(Serial, RequestPart),
    Asked {
        tag: Tag,
        model: ModelName,
        request: RequestRef,
    },
    Pending {
        model: ModelName,
        tag: Tag,
        request: Serial,
    },
    Timing {
        target: TargetId,
        file: Digest,
    },
    Relied {
        writer: String,
    },
    Condemned {
        collector: String,
    },
    /// A collector shows that it is alive.
    Beat {
        collector: String,
        number: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum JobPart {
    Record,
    Outcome,
    Log,
    /// The search whose batch it built.
    Search,
    /// A further name whose request it served.
    Sharer(ModelName),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RequestPart {
    Plain,
    Outcome,
    Managed,
    Step(StepId),
    Verdict,
    /// A request that repeats it.
    Retry(Serial),
}

/// What jobs can be looked up by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Heading {
    Model(ModelName),
    Target(TargetId),
    /// Only a job that has ended is listed under its status, and under the agents that tried it.
    Status(Status),
    Agent(AgentId),
}

/// Names a request from within a namespace. The first release's coordinators take a managed
/// request's name for something foreign, and so leave it to those that can run it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RequestRef {
    /// It is in that same namespace.
    Plain(Serial),
    Managed(RequestId),
}

impl RequestRef {
    pub fn serial(&self) -> &Serial {
        match self {
            Self::Plain(serial) => serial,
            Self::Managed(id) => &id.serial,
        }
    }
}

/// By age. No two requests have one serial.
impl Ord for RequestRef {
    fn cmp(&self, other: &Self) -> Ordering {
        self.serial().cmp(other.serial())
    }
}

impl PartialOrd for RequestRef {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Item {
    pub fn within(self, namespace: &Namespace) -> ObjectPath {
        ObjectPath::In(namespace.clone(), self)
    }
}

impl ObjectPath {
    pub fn job(id: &JobId, part: JobPart) -> Self {
        Item::Job(id.serial.clone(), part).within(&id.namespace)
    }

    pub fn request(id: &RequestId, part: RequestPart) -> Self {
        Item::Request(id.serial.clone(), part).within(&id.namespace)
    }

    /// Whether its name is all that it says, or it is none of this release's records.
    pub fn may_be_empty(&self) -> bool {
        matches!(
            self,
            Self::RetiredKey { .. }
                | Self::RetiredTarget(_)
                | Self::Open { .. }
                | Self::Running(_)
                | Self::Quarantined(_)
                | Self::Foreign(_)
                | Self::In(
                    _,
                    Item::Output { .. }
                        | Item::Graph { .. }
                        | Item::Released { .. }
                        | Item::Pin { .. }
                        | Item::Job(_, JobPart::Sharer(_))
                        | Item::Listed { .. }
                        | Item::ListedSince(_)
                        | Item::Request(_, RequestPart::Retry(_))
                        | Item::Asked { .. }
                        | Item::Pending { .. }
                        | Item::Uploader { .. }
                        | Item::Beat { .. }
                )
        )
    }

    pub fn item(&self) -> Option<&Item> {
        match self {
            Self::In(_, item) => Some(item),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DIGEST: &str = "ab00000000000000000000000000000000000000000000000000000000000000";

    /// As they are in the stores of released programs, with `D` for a digest and `S` for a serial.
    const PATHS: &str =
        "farm.json reserve first-key.json keys/k1.json retired-keys/k1 tokens/D.json revoked/t1.json
        tasks/S/0000000002.json targets/t4-8.6.abc.json retired/t4-8.6 open/S/S open/team-S/S@home
        running/team-S moving/S.json quarantine/ns/a/files/D.json ns/a/chunks/ab/D ns/a/files/D.json
        ns/a/uploads/0123/D.json ns/a/manifests/D.json ns/a/outputs/D/D ns/a/graphs/D/t4/D
        ns/a/released/D/m.json/prod ns/a/verifications/D/D.json ns/a/signatures/D/k1.json
        ns/a/keys/D/0000000001.json ns/a/runs/D/0000000001.json ns/a/searches/D/0000000001.json
        ns/a/tags/m/prod/0000000012.json ns/a/devices/m/prod/gate-1/0000000001.json ns/a/pins/v1/D
        ns/a/jobs/0123/45/6/S/job.json ns/a/jobs/0123/45/6/S/outcome.json
        ns/a/jobs/0123/45/6/S/log.txt ns/a/jobs/0123/45/6/S/search.json
        ns/a/jobs/0123/45/6/S/names/other ns/a/requests/0123/S/request.json
        ns/a/requests/0123/S/outcome.json ns/a/requests/0123/S/managed.json
        ns/a/requests/0123/S/steps/trial-0-1-8.json ns/a/requests/0123/S/verdict.json
        ns/a/asked/prod/m/S ns/a/asked/prod/m/S@home ns/a/pending/m/prod/S ns/a/timing/t4/D.json
        ns/a/uploaders/D/t1 ns/a/relied/S.json ns/a/condemned/S.json ns/a/beats/S/7
        ns/a/listed/model/m/0123/4/S ns/a/listed/target/t4/0123/4/S ns/a/listed/since/S
        ns/a/listed/status/failed/0123/4/S ns/a/listed/agent/a1/0123/4/S
        ns/a/requests/0123/S/retries/S";

    #[test]
    fn every_stored_path_is_known_and_prints_as_it_was() {
        for pattern in PATHS.split_whitespace() {
            let text = pattern.replace('D', DIGEST).replace('S', "0123456789abcdef");
            let path = ObjectPath::parse(&text);
            assert!(!matches!(path, ObjectPath::Foreign(_)), "{pattern}");
            assert_eq!(path.to_string(), text);
        }
    }

    #[test]
    fn what_is_not_exactly_ours_is_foreign_and_stays() {
        let misplaced = format!("ns/a/chunks/ff/{DIGEST}");
        for text in ["notes.txt", "ns/a/files/readme.json", "ns/a/tags/m/prod/7.json", &misplaced] {
            let path = ObjectPath::parse(text);
            assert_eq!(
                (path.lifetime(), path),
                (Lifetime::Lasting, ObjectPath::Foreign(text.into()))
            );
        }
    }
}
