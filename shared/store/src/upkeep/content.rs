//! What upkeep needs to know of the records that refer to other things.

use trtfarm_core::file::FileIndex;
use trtfarm_core::id::Serial;
use trtfarm_core::managed::{Step, Taken};
use trtfarm_core::record::{
    Ending, JobRecord, KeyGeneration, Manifest, Outcome, Request, TimingCache,
};
use trtfarm_core::tag::TagRevision;
use trtfarm_core::{Digest, Result};

use crate::objects::{damaged, decode};
use crate::path::{Item, JobPart, ObjectPath, RequestPart};

#[derive(Debug)]
pub enum Content {
    None,
    /// A file, whether it is stored or being uploaded.
    File {
        digest: Digest,
        chunks: Vec<Digest>,
    },
    Manifest(Box<Manifest>),
    Generation {
        manifest: Digest,
    },
    Revision {
        revision: Box<TagRevision>,
        digest: Digest,
    },
    Job {
        serial: Serial,
        key: Digest,
        inputs: Vec<Digest>,
        /// A manifest.
        starts_from: Option<Digest>,
    },
    Outcome {
        manifest: Option<Digest>,
    },
    /// What answers a plain request, or one step of a managed one.
    Answers {
        jobs: Vec<Serial>,
        hits: Vec<Digest>,
    },
    Timing {
        file: Digest,
    },
}

/// Reads an object, given its path and its bytes.
type Reader = fn(&ObjectPath, &[u8]) -> Result<Content>;

impl Content {
    /// How to read the object at `path`, if it refers to anything.
    pub fn reader(path: &ObjectPath) -> Option<Reader> {
        Some(match path.item()? {
            Item::File(_) | Item::Upload { .. } => file,
            Item::Manifest(_) => manifest,
            Item::Generation { .. } => generation,
            Item::Revision { .. } => revision,
            Item::Job(_, JobPart::Record) | Item::Run { .. } => job,
            Item::Job(_, JobPart::Outcome) => outcome,
            Item::Request(_, RequestPart::Plain) => request,
            Item::Request(_, RequestPart::Step(_)) => step,
            Item::Timing { .. } => timing,
            _ => return None,
        })
    }
}

fn file(path: &ObjectPath, bytes: &[u8]) -> Result<Content> {
    let FileIndex { file, chunks, .. } = decode(path, bytes)?;
    Ok(Content::File { digest: file.sha256, chunks: chunks.iter().map(|it| it.sha256).collect() })
}

fn manifest(path: &ObjectPath, bytes: &[u8]) -> Result<Content> {
    let manifest = decode(path, bytes)?;
    if path.item() != Some(&Item::Manifest(Digest::of(bytes))) {
        return Err(damaged(path));
    }
    Ok(Content::Manifest(manifest))
}

fn generation(path: &ObjectPath, bytes: &[u8]) -> Result<Content> {
    let KeyGeneration { manifest, .. } = decode(path, bytes)?;
    Ok(Content::Generation { manifest })
}

fn revision(path: &ObjectPath, bytes: &[u8]) -> Result<Content> {
    Ok(Content::Revision { revision: decode(path, bytes)?, digest: Digest::of(bytes) })
}

fn job(path: &ObjectPath, bytes: &[u8]) -> Result<Content> {
    let job: JobRecord = decode(path, bytes)?;
    let inputs = job.inputs().map(|file| file.sha256).collect();
    Ok(Content::Job { serial: job.id.serial, key: job.key, inputs, starts_from: job.starts_from })
}

fn outcome(path: &ObjectPath, bytes: &[u8]) -> Result<Content> {
    let manifest = match decode::<Outcome>(path, bytes)?.ending {
        Ending::Succeeded { manifest } => Some(manifest),
        Ending::Failed { .. } | Ending::Cancelled => None,
    };
    Ok(Content::Outcome { manifest })
}

fn request(path: &ObjectPath, bytes: &[u8]) -> Result<Content> {
    let Request { builds, .. } = decode(path, bytes)?;
    let hits = builds.iter().filter_map(|build| build.hit).collect();
    Ok(Content::Answers { jobs: builds.into_iter().map(|build| build.job.serial).collect(), hits })
}

fn step(path: &ObjectPath, bytes: &[u8]) -> Result<Content> {
    Ok(match decode::<Step>(path, bytes)?.taken {
        Taken::Job { job, hit, .. } => {
            Content::Answers { jobs: vec![job.serial], hits: Vec::from_iter(hit) }
        }
        Taken::KeptSearch | Taken::Released { .. } | Taken::ReleasedTogether { .. } => {
            Content::None
        }
    })
}

fn timing(path: &ObjectPath, bytes: &[u8]) -> Result<Content> {
    Ok(Content::Timing { file: decode::<TimingCache>(path, bytes)?.file.sha256 })
}
