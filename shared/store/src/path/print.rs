//! Paths as text.

use std::fmt::{self, Display, Formatter};

use trtfarm_core::id::RequestId;
use trtfarm_core::name::Namespace;

use super::{Folder, Item, JobPart, ObjectPath, RequestPart, RequestRef};

fn record(folder: Folder, name: impl Display) -> String {
    format!("{folder}/{name}.json")
}

fn numbered(folder: Folder, number: u64) -> String {
    format!("{folder}/{number:010}.json")
}

fn plain(folder: Folder, name: impl Display) -> String {
    format!("{folder}/{name}")
}

impl Display for ObjectPath {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&match self {
            Self::Farm => "farm.json".to_owned(),
            Self::Reserve => "reserve".to_owned(),
            Self::FirstKey => "first-key.json".to_owned(),
            Self::PublicKey { id } => record(Folder::public_keys(), id),
            Self::RetiredKey { id } => plain(Folder::retired_keys(), id),
            Self::Token(digest) => record(Folder::tokens(), digest),
            Self::Revocation { token } => record(Folder::revocations(), token),
            Self::TaskState { task, number } => numbered(Folder::tasks().child(task), *number),
            Self::Offer { name } => record(Folder::offers(), name),
            Self::RetiredTarget(target) => plain(Folder::retired_targets(), target),
            Self::Open { job, request } => plain(Folder::waiting_for(job), request),
            Self::Running(request) => plain(Folder::running(), request),
            Self::Moving(id) => record(Folder::moving(), id),
            Self::Quarantined(path) => format!("quarantine/{path}"),
            Self::In(namespace, item) => item_path(namespace, item),
            Self::Foreign(path) => path.clone(),
        })
    }
}

fn item_path(ns: &Namespace, item: &Item) -> String {
    match item {
        Item::Chunk(digest) => {
            let name = digest.to_string();
            plain(Folder::chunks(ns).child(&name[..2]), &name)
        }
        Item::File(digest) => record(Folder::namespace(ns).child("files"), digest),
        Item::Upload { period, index } => record(Folder::uploads(ns).child(period), index),
        Item::Uploader { file, token } => {
            plain(Folder::namespace(ns).child("uploaders").child(file), token)
        }
        Item::Manifest(digest) => record(Folder::manifests(ns), digest),
        Item::Output { file, manifest } => plain(Folder::outputs(ns, *file), manifest),
        Item::Graph { graph, target, manifest } => {
            plain(Folder::graph(ns, *graph).child(target), manifest)
        }
        Item::Released { manifest, model, tag } => {
            plain(Folder::releases_of(ns, *manifest).child(model), tag)
        }
        Item::Verification { manifest, digest } => {
            record(Folder::verifications(ns, *manifest), digest)
        }
        Item::Signature { record: signed, key } => record(Folder::signatures(ns, *signed), key),
        Item::Generation { key, number } => numbered(Folder::generations(ns, *key), *number),
        Item::Run { key, number } => numbered(Folder::runs(ns, *key), *number),
        Item::Search { id, number } => numbered(Folder::searches(ns, *id), *number),
        Item::Revision { model, tag, number } => {
            numbered(Folder::revisions(ns, model, tag), *number)
        }
        Item::Device { model, tag, device, number } => {
            numbered(Folder::device(ns, model, tag, device), *number)
        }
        Item::Pin { label, manifest } => plain(Folder::pins(ns).child(label), manifest),
        Item::Job(serial, part) => {
            let folder = Folder::job(ns, serial);
            match part {
                JobPart::Record => record(folder, "job"),
                JobPart::Outcome => record(folder, "outcome"),
                JobPart::Log => plain(folder, "log.txt"),
                JobPart::Search => record(folder, "search"),
                JobPart::Sharer(model) => plain(Folder::sharers(ns, serial), model),
            }
        }
        Item::Listed { heading, job } => Folder::listed_job(ns, heading, job).to_string(),
        Item::ListedSince(job) => plain(Folder::listed_since(ns), job),
        Item::Request(serial, part) => {
            let folder = Folder::request(ns, serial);
            match part {
                RequestPart::Plain => record(folder, "request"),
                RequestPart::Outcome => record(folder, "outcome"),
                RequestPart::Managed => record(folder, "managed"),
                RequestPart::Verdict => record(folder, "verdict"),
                RequestPart::Retry(retry) => plain(Folder::retries(ns, serial), retry),
                RequestPart::Step(step) => {
                    let id = RequestId { serial: serial.clone(), namespace: ns.clone() };
                    record(Folder::steps(&id), step)
                }
            }
        }
        Item::Asked { tag, model, request } => plain(Folder::asked(ns, tag, model), request),
        Item::Pending { model, tag, request } => plain(Folder::pending(ns, model, tag), request),
        Item::Timing { target, file } => record(Folder::timing(ns, target), file),
        Item::Relied { writer } => record(Folder::relied(ns), writer),
        Item::Condemned { collector } => record(Folder::condemned(ns), collector),
        Item::Beat { collector, number } => plain(Folder::beats(ns, collector), number),
    }
}

impl Display for RequestRef {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(serial) => serial.fmt(f),
            Self::Managed(RequestId { serial, namespace }) => write!(f, "{serial}@{namespace}"),
        }
    }
}
