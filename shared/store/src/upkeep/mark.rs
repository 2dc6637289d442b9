//! Decides what in an inventory is garbage.

use std::collections::HashSet;
use std::time::Duration;

use trtfarm_core::api::Retention;
use trtfarm_core::id::Serial;
use trtfarm_core::{Digest, Timestamp};

use super::inventory::{Content, Inventory, Object, Place};

/// The least that anything stays if no record has come to own it yet, and that jobs can be looked up.
const YOUNG: Duration = Duration::from_secs(3600);
/// When a marker is taken for a killed writer's.
pub const STALE: Duration = Duration::from_secs(24 * 3600);

/// The objects that may go, in turns, so that no record outlasts what it refers to. Only those
/// that `may_go` are considered, and the rest keep all that they refer to.
pub fn garbage(
    inventory: &Inventory,
    retention: Retention,
    now: Timestamp,
    may_go: impl Fn(&Object) -> bool,
) -> Vec<Vec<&Object>> {
    let (objects, period) = (&inventory.objects, Duration::from_secs(retention.seconds));
    let age = |object: &Object| now.since(object.entry.written);
    let stays =
        |object: &Object, least: Duration| age(object) < period.max(least) || !may_go(object);
    // Keys, manifests, files, chunks and signed records that are needed; and those that any record has named.
    let (mut live, mut owned): (HashSet<Digest>, HashSet<Digest>) =
        (inventory.relied.iter().copied().collect(), HashSet::new());
    let mut serials: HashSet<&Serial> = inventory.open.iter().collect();

    for revisions in inventory.tags() {
        for (index, (object, revision)) in revisions.iter().enumerate() {
            // A revision's time runs from when the next one replaced it.
            let is_recent = revisions.get(index + 1).is_none_or(|(next, _)| age(next) < period);
            if let Content::Revision(_, digest) = &*object.content {
                owned.insert(*digest);
                if is_recent
                    || (revisions.len() - index) as u64 <= retention.keep
                    || !may_go(object)
                {
                    live.extend(revision.manifests.values().chain([digest]));
                }
            }
        }
    }
    let mut in_use = serials.clone();
    for object in objects {
        match (&object.place, &*object.content) {
            (Place::Request(id, _), Content::Request(request))
                if inventory.open.contains(id) || age(object) < period =>
            {
                live.extend(request.builds.iter().flat_map(|build| build.hit));
                in_use.extend(request.builds.iter().map(|build| &build.job.serial));
            }
            (Place::Pin(digest), _) | (_, Content::Timing(digest)) => live.extend([*digest]),
            (Place::Manifest(digest), _) if stays(object, Duration::ZERO) => live.extend([*digest]),
            _ => {}
        }
    }
    for object in objects {
        match (&object.place, &*object.content) {
            (Place::Job(id, _), Content::Job(_, key, inputs)) if inventory.open.contains(id) => {
                live.extend(inputs.iter().chain([key]))
            }
            (Place::Job(id, _), Content::Outcome(manifest)) if in_use.contains(id) => {
                live.extend(manifest)
            }
            _ => {}
        }
    }
    for object in objects {
        if let (Place::Generation(key), Content::Generation(manifest)) =
            (&object.place, &*object.content)
            && (live.contains(key) || !may_go(object))
        {
            live.insert(*manifest);
        }
    }
    for object in objects {
        match (&object.place, &*object.content) {
            (Place::Manifest(digest), Content::Manifest(manifest)) => {
                let files =
                    manifest.product.files().chain(manifest.spec.sources.iter().map(|it| it.file));
                let files: Vec<Digest> = files.map(|file| file.sha256).collect();
                if live.contains(digest) {
                    live.extend(&files);
                    serials.insert(&manifest.job.serial);
                }
                owned.extend(files.into_iter().chain([*digest]));
            }
            (Place::Verification { own, .. }, _) => owned.extend([*own]),
            _ => {}
        }
    }
    for object in objects {
        match (&object.place, &*object.content) {
            (Place::Job(id, _), Content::Job(_, _, inputs)) => {
                owned.extend(inputs);
                // A kept plan keeps its reference outputs too, for `tag fill`.
                live.extend(inputs.iter().filter(|_| serials.contains(id)));
            }
            (Place::Verification { manifest, own }, _) if live.contains(manifest) => {
                live.extend([*own])
            }
            _ => {}
        }
    }
    let least = |owned: &HashSet<Digest>, digest: &Digest| {
        if owned.contains(digest) { Duration::ZERO } else { YOUNG }
    };
    for object in objects {
        if let (Place::File(file), Content::Chunks(_, chunks)) = (&object.place, &*object.content) {
            if live.contains(file) || stays(object, least(&owned, file)) {
                live.extend(chunks.iter().chain([file]));
            }
            owned.extend(chunks);
        }
    }
    for object in objects {
        if let Place::Job(id, _) | Place::Request(id, _) = &object.place
            && stays(object, YOUNG)
        {
            serials.insert(id);
        }
    }

    let is_dead = |digest: &Digest| !live.contains(digest);
    let is_unused = |object: &Object, digest: &Digest| {
        is_dead(digest) && (owned.contains(digest) || age(object) >= YOUNG)
    };
    let turn = |object: &Object| {
        let (goes, turn) = match (&object.place, &*object.content) {
            (Place::Generation(_), Content::Generation(manifest)) => (is_dead(manifest), 0),
            (_, Content::Revision(_, digest)) => (is_dead(digest), 0),
            (Place::Run, Content::Job(id, ..)) => {
                (!serials.contains(id) && age(object) >= YOUNG, 0)
            }
            (Place::Upload | Place::Passing, _) => (age(object) >= STALE, 0),
            (Place::Pointer(manifest) | Place::Verification { manifest, .. }, _) => {
                (is_unused(object, manifest), 1)
            }
            (Place::Manifest(digest), _) => (is_dead(digest), 2),
            // A job whose outcome went first would seem to be unfinished.
            (Place::Job(id, name), _) => (!serials.contains(id), if name == "job" { 3 } else { 4 }),
            (Place::Request(id, _), _) => (!serials.contains(id), 3),
            (Place::Signature(digest), _) => (is_unused(object, digest), 3),
            (Place::File(digest), _) => (is_dead(digest), 3),
            (Place::Chunk(digest), _) => (is_unused(object, digest), 4),
            _ => (false, 0),
        };
        (goes && may_go(object)).then_some(turn)
    };
    let mut garbage: Vec<(u8, &Object)> =
        objects.iter().filter_map(|object| Some((turn(object)?, object))).collect();
    garbage.sort_by_key(|(turn, _)| *turn);
    garbage
        .chunk_by(|a, b| a.0 == b.0)
        .map(|turn| turn.iter().map(|(_, object)| *object).collect())
        .collect()
}
