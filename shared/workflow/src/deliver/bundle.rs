//! A release as one file: [`MAGIC`], the chunks, an [`Index`] as JSON, the length of that as eight
//! little-endian bytes, and the SHA-256 of all before it in hexadecimal.
//!
//! The farm's signatures in the index are what vouch for the plans. The checksum only tells at once
//! of damage anywhere in the file.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use trtfarm_base::digest::Hasher;
use trtfarm_base::text::listing;
use trtfarm_client::download::Transfer;
use trtfarm_client::staged::Staged;
use trtfarm_client::transport::Transport;
use trtfarm_client::{Client, OnBytes};
use trtfarm_core::api::{Release, SignedPlan, Snapshot};
use trtfarm_core::file::{Blob, FileIndex, MAX_CHUNK};
use trtfarm_core::name::{Name, Tag};
use trtfarm_core::record::{self, Format, Manifest};
use trtfarm_core::{Code, Context, Digest, Problem, Result};

const MAGIC: &[u8] = b"trtfarm bundle\n";
const CHECKSUM: u64 = 64;
const MAX_INDEX: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
struct Index {
    format: Format,
    tag: Tag,
    #[serde(flatten)]
    held: Held,
    files: Vec<FileIndex>,
    /// In the order in which they lie in the file.
    chunks: Vec<Blob>,
}

/// The signed records in a bundle.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Held {
    One {
        name: Name,
        release: Release,
    },
    /// They are installed all together or not at all, which the first release's devices cannot do.
    Whole(Snapshot),
}

impl Held {
    pub fn releases(&self) -> Vec<(&Name, &Release)> {
        match self {
            Self::One { name, release } => vec![(name, release)],
            Self::Whole(snapshot) => snapshot.models.iter().collect(),
        }
    }
}

/// Writes `held` with the files of `manifests`, and returns the bundle's size.
pub async fn write(
    client: &Client,
    tag: &Tag,
    held: Held,
    manifests: &[&Manifest],
    path: &Path,
    on_bytes: OnBytes<'_>,
) -> Result<u64> {
    let mut file = Staged::beside(path)?;
    let mut whole = Hasher::default();
    let mut size = CHECKSUM;
    let mut append = |bytes: &[u8]| {
        whole.update(bytes);
        size += bytes.len() as u64;
        file.append(bytes)
    };
    append(MAGIC)?;
    let mut files = Vec::<FileIndex>::new();
    let mut chunks = Vec::new();
    let mut seen = HashSet::new();
    let transfer = Transfer::default();
    let blobs =
        manifests.iter().flat_map(|it| it.product.files().map(|blob| (&it.namespace, blob)));
    for (namespace, blob) in blobs {
        if files.iter().any(|known| known.file == blob) {
            continue;
        }
        let remote = client.open(namespace, blob).await?;
        let index = remote.index.clone();
        let mut new = Vec::from_iter(0..index.chunks.len());
        new.retain(|position| seen.insert(index.chunks[*position].sha256));
        let get = |position: &usize| remote.chunk(*position, &transfer);
        let mut arriving = futures::stream::iter(&new).map(get).buffered(8);
        while let Some(bytes) = arriving.try_next().await? {
            on_bytes(bytes.len() as u64);
            append(&bytes)?;
        }
        drop(arriving);
        chunks.extend(new.into_iter().map(|position| index.chunks[position]));
        files.push(index);
    }
    let format = if matches!(held, Held::One { .. }) { Format::default() } else { Format::SECOND };
    let index = record::encode(&Index { format, tag: tag.clone(), held, files, chunks });
    append(index.as_bytes())?;
    append(&(index.len() as u64).to_le_bytes())?;
    file.append(whole.finish().to_string().as_bytes())?;
    file.commit().await.map(|()| size)
}

/// Answers a fetch as a farm would, so that nothing in it is believed unchecked.
pub struct Bundle {
    path: PathBuf,
    index: Index,
    /// Each chunk's offset and size.
    places: HashMap<Digest, (u64, u64)>,
}

fn read_at(path: &Path, offset: u64, size: u64) -> std::io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset))?;
    file.take(size).read_to_end(&mut bytes).map(|_| bytes)
}

/// The index, if the checksum holds.
fn read_index(path: &Path) -> std::io::Result<Option<Vec<u8>>> {
    let Some(end) = path.metadata()?.len().checked_sub(CHECKSUM + 8) else { return Ok(None) };
    let mut whole = Hasher::default();
    let mut body = File::open(path)?.take(end + 8);
    let mut buffer = vec![0; 1 << 18];
    loop {
        match body.read(&mut buffer)? {
            0 => break,
            count => whole.update(&buffer[..count]),
        }
    }
    let trailer = read_at(path, end, CHECKSUM + 8)?;
    let Some((length, checksum)) = trailer.split_first_chunk() else { return Ok(None) };
    let length = u64::from_le_bytes(*length);
    if checksum != whole.finish().to_string().as_bytes() || length > end.min(MAX_INDEX) {
        return Ok(None);
    }
    read_at(path, end - length, length).map(Some)
}

/// On nobody's word, so it is only for finding things and for messages.
fn unchecked(plan: &SignedPlan) -> Option<Manifest> {
    serde_json::from_str(&plan.manifest.document).ok()
}

impl Bundle {
    pub fn is_at(path: &Path) -> bool {
        read_at(path, 0, MAGIC.len() as u64).is_ok_and(|start| start == MAGIC)
    }

    pub fn open(path: &Path) -> Result<Self> {
        let shown = path.display();
        let step = format!("could not read {}", path.display());
        let hint = "`trtfarm bundle NAME:TAG --out FILE` writes one.";
        let start = read_at(path, 0, MAGIC.len() as u64).or_problem(Code::BadInput, &step);
        if start.map_err(|problem| problem.hint(hint))? != MAGIC {
            return Err(Problem::input(format!("{shown} is not a bundle")).hint(hint));
        }
        let index = read_index(path).context(&step)?.ok_or_else(|| {
            Problem::new(Code::Corrupt, format!("{shown} was cut short or altered")).hint(
                "Nothing was replaced. Copy it again, or make it again with `trtfarm bundle`.",
            )
        })?;
        let index: Index = record::decode_up_to(Format::SECOND, &index, shown)?;
        let mut places = HashMap::new();
        let mut offset = MAGIC.len() as u64;
        for chunk in &index.chunks {
            places.insert(chunk.sha256, (offset, chunk.size.min(MAX_CHUNK)));
            offset = offset.saturating_add(chunk.size);
        }
        Ok(Self { path: path.to_owned(), index, places })
    }

    pub fn contents(&self) -> (&Held, &Tag) {
        (&self.index.held, &self.index.tag)
    }

    /// Each plan of its releases, and whether it has that plan's file.
    pub fn plans(&self) -> Vec<(&Name, Manifest, bool)> {
        let mut all = Vec::new();
        for (name, release) in self.index.held.releases() {
            for manifest in release.plans.iter().filter_map(unchecked) {
                let is_held = self.index.files.iter().any(|it| it.file == manifest.product.plan);
                all.push((name, manifest, is_held));
            }
        }
        all
    }

    fn answer(&self, route: &str) -> Option<Result<Vec<u8>>> {
        let Index { held, files, .. } = &self.index;
        let json = |text: String| Some(Ok(text.into_bytes()));
        let releases = held.releases();
        match route.split('/').skip(2).collect::<Vec<_>>()[..] {
            ["namespaces", namespace, "models", model, "tags", _] => {
                let model = percent_encoding::percent_decode_str(model).decode_utf8_lossy();
                let wanted: Name = format!("{namespace}/{model}").parse().ok()?;
                json(record::encode(releases.iter().find(|(name, _)| **name == wanted)?.1))
            }
            ["snapshots"] => {
                let models =
                    releases.into_iter().map(|(name, it)| (name.clone(), it.clone())).collect();
                json(record::encode(&Snapshot { models }))
            }
            ["targets"] => json(r#"{"targets": []}"#.into()),
            ["plans", digest] => {
                let digest: Digest = digest.parse().ok()?;
                let is_it = |plan: &&SignedPlan| {
                    unchecked(plan).is_some_and(|it| it.product.plan.sha256 == digest)
                };
                let all = releases.iter().flat_map(|(_, release)| &release.plans);
                let plans = Vec::from_iter(all.filter(is_it).cloned());
                let keys = releases.first().filter(|_| !plans.is_empty())?.1.keys.clone();
                json(record::encode(&Release { revision: None, plans, keys }))
            }
            ["namespaces", _, "files", file, "index"] => {
                let file: Digest = file.parse().ok()?;
                json(record::encode(files.iter().find(|index| index.file.sha256 == file)?))
            }
            ["namespaces", _, "files", _, "chunks", chunk] => {
                let (offset, size) = self.places.get(&chunk.parse().ok()?)?;
                Some(read_at(&self.path, *offset, *size).context("could not read the bundle"))
            }
            _ => None,
        }
    }

    /// The error for a `route` that it has no answer to.
    fn lack(&self, route: &str) -> Problem {
        let plans = self.plans();
        let label = |(name, manifest, _): &(&Name, Manifest, bool)| {
            format!("{name} for {}", manifest.target)
        };
        let is_asked = |manifest: &Manifest| {
            manifest.product.files().any(|it| route.contains(&it.sha256.to_string()))
        };
        let wanted = plans.iter().find(|(_, manifest, _)| is_asked(manifest));
        let wanted =
            wanted.map_or("that plan".to_owned(), |plan| format!("the plan of {}", label(plan)));
        let held = plans.iter().filter(|(.., is_held)| *is_held).map(label);
        Problem::new(Code::NotFound, format!("{} was made without {wanted}", self.path.display()))
            .hint(listing("Make it again, with that --target or with none. It has:", held))
    }
}

#[async_trait]
impl Transport for Bundle {
    async fn send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let route = request.uri().path();
        let bytes = self.answer(route).ok_or_else(|| self.lack(route))?;
        Ok(http::Response::new(bytes?.into()))
    }
}
