//! Paths from text.

use std::str::FromStr;

use trtfarm_core::id::RequestId;
use trtfarm_core::{Problem, Result};

use super::{Heading, Item, JobPart, ObjectPath, RequestPart, RequestRef};

impl ObjectPath {
    /// Whatever would not be printed as `text` is foreign, so reading and writing cannot disagree.
    pub fn parse(text: &str) -> Self {
        match object(text) {
            Some(path) if path.to_string() == text => path,
            _ => Self::Foreign(text.to_owned()),
        }
    }
}

fn name<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

fn record<T: FromStr>(text: &str) -> Option<T> {
    name(text.strip_suffix(".json")?)
}

fn object(text: &str) -> Option<ObjectPath> {
    let parts: Vec<&str> = text.split('/').collect();
    Some(match parts[..] {
        ["farm.json"] => ObjectPath::Farm,
        ["reserve"] => ObjectPath::Reserve,
        ["first-key.json"] => ObjectPath::FirstKey,
        ["keys", id] => ObjectPath::PublicKey { id: record(id)? },
        ["retired-keys", id] => ObjectPath::RetiredKey { id: name(id)? },
        ["tokens", digest] => ObjectPath::Token(record(digest)?),
        ["revoked", token] => ObjectPath::Revocation { token: record(token)? },
        ["tasks", task, number] => {
            ObjectPath::TaskState { task: name(task)?, number: record(number)? }
        }
        ["targets", offer] => ObjectPath::Offer { name: record(offer)? },
        ["retired", target] => ObjectPath::RetiredTarget(name(target)?),
        ["open", job, request] => ObjectPath::Open { job: name(job)?, request: name(request)? },
        ["running", request] => ObjectPath::Running(name(request)?),
        ["moving", id] => ObjectPath::Moving(record(id)?),
        ["quarantine", ref path @ ..] => ObjectPath::Quarantined(path.join("/")),
        ["ns", namespace, ref rest @ ..] => ObjectPath::In(name(namespace)?, item(rest)?),
        _ => return None,
    })
}

fn item(parts: &[&str]) -> Option<Item> {
    Some(match *parts {
        ["chunks", _, digest] => Item::Chunk(name(digest)?),
        ["files", digest] => Item::File(record(digest)?),
        ["uploads", period, index] => Item::Upload { period: name(period)?, index: record(index)? },
        ["uploaders", file, token] => Item::Uploader { file: name(file)?, token: name(token)? },
        ["manifests", digest] => Item::Manifest(record(digest)?),
        ["outputs", file, manifest] => {
            Item::Output { file: name(file)?, manifest: name(manifest)? }
        }
        ["graphs", graph, target, manifest] => {
            Item::Graph { graph: name(graph)?, target: name(target)?, manifest: name(manifest)? }
        }
        ["released", manifest, model, tag] => {
            Item::Released { manifest: name(manifest)?, model: name(model)?, tag: name(tag)? }
        }
        ["verifications", manifest, digest] => {
            Item::Verification { manifest: name(manifest)?, digest: record(digest)? }
        }
        ["signatures", signed, key] => Item::Signature { record: name(signed)?, key: record(key)? },
        ["keys", key, number] => Item::Generation { key: name(key)?, number: record(number)? },
        ["runs", key, number] => Item::Run { key: name(key)?, number: record(number)? },
        ["searches", id, number] => Item::Search { id: name(id)?, number: record(number)? },
        ["tags", model, tag, number] => {
            Item::Revision { model: name(model)?, tag: name(tag)?, number: record(number)? }
        }
        ["devices", model, tag, device, number] => Item::Device {
            model: name(model)?,
            tag: name(tag)?,
            device: name(device)?,
            number: record(number)?,
        },
        ["pins", label, manifest] => Item::Pin { label: name(label)?, manifest: name(manifest)? },
        ["jobs", _, _, _, serial, ref part @ ..] => Item::Job(name(serial)?, job_part(part)?),
        ["listed", "since", job] => Item::ListedSince(name(job)?),
        ["listed", kind, value, _, _, job] => {
            Item::Listed { heading: heading(kind, value)?, job: name(job)? }
        }
        ["requests", _, serial, ref part @ ..] => Item::Request(name(serial)?, request_part(part)?),
        ["asked", tag, model, request] => {
            Item::Asked { tag: name(tag)?, model: name(model)?, request: name(request)? }
        }
        ["pending", model, tag, request] => {
            Item::Pending { model: name(model)?, tag: name(tag)?, request: name(request)? }
        }
        ["timing", target, file] => Item::Timing { target: name(target)?, file: record(file)? },
        ["relied", writer] => Item::Relied { writer: record(writer)? },
        ["condemned", collector] => Item::Condemned { collector: record(collector)? },
        ["beats", collector, number] => {
            Item::Beat { collector: name(collector)?, number: name(number)? }
        }
        _ => return None,
    })
}

fn heading(kind: &str, value: &str) -> Option<Heading> {
    Some(match kind {
        "model" => Heading::Model(name(value)?),
        "target" => Heading::Target(name(value)?),
        "status" => Heading::Status(name(value)?),
        "agent" => Heading::Agent(name(value)?),
        _ => return None,
    })
}

fn job_part(parts: &[&str]) -> Option<JobPart> {
    Some(match *parts {
        ["job.json"] => JobPart::Record,
        ["outcome.json"] => JobPart::Outcome,
        ["log.txt"] => JobPart::Log,
        ["search.json"] => JobPart::Search,
        ["names", model] => JobPart::Sharer(name(model)?),
        _ => return None,
    })
}

fn request_part(parts: &[&str]) -> Option<RequestPart> {
    Some(match *parts {
        ["request.json"] => RequestPart::Plain,
        ["outcome.json"] => RequestPart::Outcome,
        ["managed.json"] => RequestPart::Managed,
        ["verdict.json"] => RequestPart::Verdict,
        ["retries", retry] => RequestPart::Retry(name(retry)?),
        ["steps", step] => RequestPart::Step(record(step)?),
        _ => return None,
    })
}

impl FromStr for RequestRef {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.split_once('@') {
            Some((serial, namespace)) => {
                Self::Managed(RequestId { serial: serial.parse()?, namespace: namespace.parse()? })
            }
            None => Self::Plain(text.parse()?),
        })
    }
}
