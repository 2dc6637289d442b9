//! What each path in a namespace is, and the records among them that refer to other things.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use trtfarm_core::file::FileIndex;
use trtfarm_core::id::{JobId, Serial};
use trtfarm_core::name::Namespace;
use trtfarm_core::record::{
    Ending, JobRecord, KeyGeneration, Manifest, Outcome, Request, TimingCache,
};
use trtfarm_core::tag::TagRevision;
use trtfarm_core::{Digest, Result, record};

use super::each;
use crate::objects::{Entry, damaged};
use crate::{Store, checksum};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Chunk(Digest),
    File(Digest),
    Upload,
    Manifest(Digest),
    /// An empty marker that leads to this manifest.
    Pointer(Digest),
    Verification {
        manifest: Digest,
        own: Digest,
    },
    Signature(Digest),
    Generation(Digest),
    Revision,
    Pin(Digest),
    /// Anything in a job's folder, with its file's name.
    Job(Serial, String),
    Request(Serial, String),
    Run,
    Timing,
    /// A marker that outlasts its use only if its writer was killed.
    Passing,
    /// What is never collected, or was not put there by this release.
    Other,
}

impl Place {
    pub fn of(path: &str) -> Self {
        let parts: Vec<&str> = path.trim_end_matches(".json").split('/').skip(2).collect();
        let digest = |text: &str| text.parse::<Digest>().ok();
        let place = || {
            Some(match parts[..] {
                ["chunks", _, chunk] => Self::Chunk(digest(chunk)?),
                ["files", file] => Self::File(digest(file)?),
                ["uploads", _, _] => Self::Upload,
                ["manifests", manifest] => Self::Manifest(digest(manifest)?),
                ["outputs" | "graphs", .., manifest] | ["released", manifest, ..] => {
                    Self::Pointer(digest(manifest)?)
                }
                ["verifications", manifest, own] => {
                    Self::Verification { manifest: digest(manifest)?, own: digest(own)? }
                }
                ["signatures", record, _] => Self::Signature(digest(record)?),
                ["keys", key, _] => Self::Generation(digest(key)?),
                ["tags", _, _, _] => Self::Revision,
                ["pins", _, manifest] => Self::Pin(digest(manifest)?),
                ["jobs", _, _, _, serial, name, ..] => Self::Job(serial.parse().ok()?, name.into()),
                ["requests", _, serial, name] => Self::Request(serial.parse().ok()?, name.into()),
                ["asked", _, _, serial] => Self::Request(serial.parse().ok()?, "asked".into()),
                ["runs", _, _] => Self::Run,
                ["timing", _, _] => Self::Timing,
                ["relied" | "condemned" | "pending", ..] => Self::Passing,
                _ => return None,
            })
        };
        place().filter(|_| path.starts_with("ns/")).unwrap_or(Self::Other)
    }
}

/// What upkeep needs of a record.
#[derive(Debug)]
pub enum Content {
    None,
    /// A file's chunks, whether it is stored or being uploaded.
    Chunks(Digest, Vec<Digest>),
    Manifest(Box<Manifest>),
    Generation(Digest),
    Revision(Box<TagRevision>, Digest),
    /// A job, its build key and the files that it reads.
    Job(Serial, Digest, Vec<Digest>),
    /// The manifest that a job ended with.
    Outcome(Option<Digest>),
    Request(Box<Request>),
    Timing(Digest),
}

impl Content {
    fn is_read(place: &Place) -> bool {
        match place {
            Place::Job(_, name) => name == "job" || name == "outcome",
            Place::Request(_, name) => name == "request",
            _ => matches!(
                place,
                Place::File(_)
                    | Place::Upload
                    | Place::Manifest(_)
                    | Place::Generation(_)
                    | Place::Revision
                    | Place::Run
                    | Place::Timing
            ),
        }
    }

    pub fn parse(path: &str, place: &Place, bytes: &[u8]) -> Result<Self> {
        if !Self::is_read(place) {
            return Ok(Self::None);
        }
        let (object, holds) = checksum::unseal(bytes);
        let job = |job: JobRecord| {
            Self::Job(job.id.serial.clone(), job.key, job.inputs().map(|it| it.sha256).collect())
        };
        let content = match place {
            Place::File(_) | Place::Upload => {
                let index: FileIndex = record::decode(&object, path)?;
                Self::Chunks(
                    index.file.sha256,
                    index.chunks.iter().map(|chunk| chunk.sha256).collect(),
                )
            }
            Place::Manifest(_) => Self::Manifest(record::decode(&object, path)?),
            Place::Generation(_) => {
                Self::Generation(record::decode::<KeyGeneration>(&object, path)?.manifest)
            }
            Place::Revision => Self::Revision(record::decode(&object, path)?, Digest::of(bytes)),
            Place::Job(_, name) if name == "outcome" => {
                Self::Outcome(match record::decode::<Outcome>(&object, path)?.ending {
                    Ending::Succeeded { manifest } => Some(manifest),
                    _ => None,
                })
            }
            Place::Job(..) | Place::Run => job(record::decode(&object, path)?),
            Place::Request(..) => Self::Request(record::decode(&object, path)?),
            _ => Self::Timing(record::decode::<TimingCache>(&object, path)?.file.sha256),
        };
        let is_misnamed = matches!(place, Place::Manifest(digest) if *digest != Digest::of(bytes));
        if holds == Some(false) || is_misnamed { Err(damaged(path)) } else { Ok(content) }
    }
}

#[derive(Clone, Debug)]
pub struct Object {
    pub entry: Entry,
    pub place: Place,
    pub content: Arc<Content>,
}

/// One namespace, at about one moment.
#[derive(Default)]
pub struct Inventory {
    /// In the order of their paths.
    pub objects: Vec<Object>,
    /// What writers relied on, and the jobs and requests that were open, before that was listed.
    pub relied: BTreeSet<Digest>,
    pub open: BTreeSet<Serial>,
}

impl Inventory {
    /// Each tag's revisions, oldest first.
    pub fn tags(&self) -> Vec<Vec<(&Object, &TagRevision)>> {
        let mut tags = BTreeMap::<_, Vec<_>>::new();
        for object in &self.objects {
            if let Content::Revision(revision, _) = &*object.content {
                tags.entry((&revision.name, &revision.tag))
                    .or_default()
                    .push((object, &**revision));
            }
        }
        tags.into_values().collect()
    }
}

impl Store {
    /// A reference passes from a writer's marker to an open job, and from there to a tag, and each is
    /// written before the last is removed. Reading them in that order cannot miss one.
    ///
    /// Records never change, so those in `earlier` are not read again.
    pub(super) async fn inventory(
        &self,
        namespace: &Namespace,
        earlier: &Inventory,
    ) -> Result<Inventory> {
        let (mut relied, mut open) = (self.listed(namespace, "relied").await?, BTreeSet::new());
        let known: HashMap<&str, &Object> =
            earlier.objects.iter().map(|it| (it.entry.path.as_str(), it)).collect();
        let read = |entry: Entry| async {
            let place = Place::of(&entry.path);
            let content =
                match known.get(entry.path.as_str()).filter(|it| it.entry.written == entry.written)
                {
                    Some(known) => Some(Arc::clone(&known.content)),
                    None if !Content::is_read(&place) => Some(Arc::new(Content::None)),
                    None => {
                        let bytes = self.objects.bytes(&entry.path).await?;
                        bytes
                            .map(|bytes| Content::parse(&entry.path, &place, &bytes).map(Arc::new))
                            .transpose()?
                    }
                };
            Ok(content.map(|content| Object { entry, place, content }))
        };
        let uploads =
            each(self.objects.entries(&format!("ns/{namespace}/uploads")).await?, read).await?;
        for upload in uploads
            .iter()
            .flatten()
            .filter(|it| super::now().since(it.entry.written) < super::mark::STALE)
        {
            if let Content::Chunks(file, chunks) = &*upload.content {
                relied.extend(chunks.iter().chain([file]));
            }
        }
        for entry in self.objects.entries("open").await? {
            if let ["open", job, request] = entry.path.split('/').collect::<Vec<_>>()[..]
                && let Some(job) =
                    job.parse::<JobId>().ok().filter(|job| job.namespace == *namespace)
            {
                open.extend([job.serial].into_iter().chain(request.parse().ok()));
            }
        }
        let objects = each(self.objects.entries(&format!("ns/{namespace}")).await?, read).await?;
        let mut objects: Vec<Object> = objects.into_iter().flatten().collect();
        objects.sort_by(|a, b| a.entry.path.cmp(&b.entry.path));
        Ok(Inventory { objects, relied, open })
    }
}
