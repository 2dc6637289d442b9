//! Decides what in an inventory is garbage.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use trtfarm_core::api::Retention;
use trtfarm_core::id::Serial;
use trtfarm_core::name::{ModelName, Tag, Tagged};
use trtfarm_core::{Digest, Timestamp};

use super::STALE;
use super::content::Content;
use super::inventory::{Inventory, Object};
use crate::path::{Item, Lifetime, ObjectPath, Phase};

/// The least that anything stays if no record has come to own it yet, and that jobs can be looked up.
const YOUNG: Duration = Duration::from_secs(3600);

/// A device that has stayed behind its tag for this long is taken to be gone.
const DEVICE_MEMORY: Duration = Duration::from_secs(365 * 24 * 3600);

/// The objects that may go, in the phases in which they must. Only those that `may_go` are
/// considered, and the rest keep all that they refer to.
pub fn garbage<'a>(
    inventory: &'a Inventory,
    retention: Retention,
    now: Timestamp,
    may_go: &'a (dyn Fn(&Object) -> bool + Sync),
) -> Vec<Vec<&'a Object>> {
    let mut marks = Marks {
        inventory,
        period: Duration::from_secs(retention.seconds),
        now,
        may_go,
        needed: inventory.relied.iter().copied().collect(),
        owned: HashSet::new(),
        deleted_tags: HashSet::new(),
        discarded: HashSet::new(),
        kept_work: inventory.open.iter().collect(),
        kept_reports: HashSet::new(),
    };
    // Each pass follows the references of what the passes before it have found to be needed.
    marks.keep_revisions(retention.keep);
    marks.keep_pinned_and_recent_plans();
    marks.keep_results_of_requests();
    marks.keep_jobs_that_a_writer_may_join();
    marks.keep_cache_hits();
    marks.keep_parts_of_plans();
    marks.keep_checks_of_plans();
    marks.keep_chunks_of_files();
    marks.keep_recent_work();
    marks.keep_jobs_of_requests();
    marks.keep_last_reports_of_devices();

    let mut phases = BTreeMap::<Phase, Vec<&Object>>::new();
    for object in inventory.objects.iter().filter(|it| may_go(it) && marks.has_expired(it)) {
        phases.entry(object.entry.path.phase()).or_default().push(object);
    }
    phases.into_values().collect()
}

struct Marks<'a> {
    inventory: &'a Inventory,
    /// How long things stay after they were last used.
    period: Duration,
    now: Timestamp,
    may_go: &'a (dyn Fn(&Object) -> bool + Sync),
    /// The build keys, manifests, files, chunks and signed records that must stay.
    needed: HashSet<Digest>,
    /// Those that any record has named. The others may belong to a write that is under way.
    owned: HashSet<Digest>,
    deleted_tags: HashSet<(&'a ModelName, &'a Tag)>,
    /// The manifests, build keys and files of deleted tags, which do not stay merely for being recent.
    discarded: HashSet<Digest>,
    /// The jobs and requests that must stay.
    kept_work: HashSet<&'a Serial>,
    kept_reports: HashSet<&'a ObjectPath>,
}

impl<'a> Marks<'a> {
    fn objects(&self) -> impl Iterator<Item = (&'a Object, &'a Item, &'a Content)> + use<'a> {
        self.inventory.objects.iter().filter_map(|it| Some((it, it.item()?, &*it.content)))
    }

    fn age(&self, object: &Object) -> Duration {
        self.now.since(object.entry.written)
    }

    /// Whether it stays for its own sake: for the period, and for `least` at any rate.
    fn is_recent(&self, object: &Object, least: Duration) -> bool {
        self.age(object) < self.period.max(least) || !(self.may_go)(object)
    }

    fn is_discarded(&self, object: &Object, digest: &Digest) -> bool {
        self.discarded.contains(digest) && (self.may_go)(object)
    }

    /// The newest `count` of each tag, and those that were replaced within the period. Of a deleted
    /// tag only the deletion stays, so that its numbers are never used again.
    fn keep_revisions(&mut self, count: u64) {
        for revisions in self.inventory.tags() {
            let Some((_, newest)) = revisions.last() else { continue };
            let tagged = Tagged { name: newest.name.clone(), tag: newest.tag.clone() };
            let is_deleted = newest.deleted || self.inventory.expiring.contains(&tagged);
            if is_deleted {
                self.deleted_tags.insert((&newest.name.model, &newest.tag));
                self.discarded.extend(revisions.iter().flat_map(|(_, it)| it.manifests.values()));
            }
            for (index, (object, revision)) in revisions.iter().enumerate() {
                let Content::Revision { digest, .. } = &*object.content else { continue };
                let successor = revisions.get(index + 1);
                let was_current = successor.is_none_or(|(next, _)| self.age(next) < self.period);
                let is_among_newest = (revisions.len() - index) as u64 <= count;
                let stays = if is_deleted {
                    successor.is_none() && revision.deleted
                } else {
                    was_current || is_among_newest
                };
                if stays || !(self.may_go)(object) {
                    self.needed.extend(revision.manifests.values().chain([digest]));
                }
                self.owned.insert(*digest);
            }
        }
    }

    fn keep_pinned_and_recent_plans(&mut self) {
        for (object, item, content) in self.objects() {
            let kept = match (item, content) {
                (Item::Pin { manifest, .. }, _) => manifest,
                (_, Content::Timing { file }) => file,
                (Item::Manifest(digest), _) if self.is_discarded(object, digest) => continue,
                (Item::Manifest(digest), _) if self.is_recent(object, Duration::ZERO) => digest,
                _ => continue,
            };
            self.needed.insert(*kept);
        }
    }

    /// The plans that answered an open or a recent request, and what open jobs will read.
    fn keep_results_of_requests(&mut self) {
        let open = &self.inventory.open;
        let mut answering: HashSet<&Serial> = open.iter().collect();
        let mut for_deleted_tags = HashSet::new();
        for (_, item, _) in self.objects() {
            if let Item::Asked { tag, model, request } = item
                && self.deleted_tags.contains(&(model, tag))
            {
                for_deleted_tags.insert(request.serial());
            }
        }
        for (object, item, content) in self.objects() {
            if let (Item::Request(id, _), Content::Answers { jobs, hits }) = (item, content)
                && (open.contains(id)
                    || (self.age(object) < self.period && !for_deleted_tags.contains(id)))
            {
                self.needed.extend(hits);
                answering.extend(jobs);
            }
        }
        for (_, item, content) in self.objects() {
            match (item, content) {
                (Item::Job(id, _), Content::Job { key, inputs, starts_from, .. })
                    if open.contains(id) =>
                {
                    self.needed.extend(inputs.iter().chain([key]).chain(starts_from));
                }
                (Item::Job(id, _), Content::Outcome { manifest }) if answering.contains(id) => {
                    self.needed.extend(manifest);
                }
                _ => {}
            }
        }
    }

    /// A submission that was cut short leaves a job that no request waits for. The next request for
    /// its key takes it up.
    fn keep_jobs_that_a_writer_may_join(&mut self) {
        for (_, _, content) in self.objects() {
            if let Content::Job { serial, key, .. } = content
                && self.inventory.relied.contains(key)
            {
                self.kept_work.insert(serial);
            }
        }
    }

    /// The manifests that a needed build key leads to.
    fn keep_cache_hits(&mut self) {
        for (object, item, content) in self.objects() {
            if let (Item::Generation { key, .. }, Content::Generation { manifest }) =
                (item, content)
                && (self.needed.contains(key) || !(self.may_go)(object))
            {
                self.needed.insert(*manifest);
            }
        }
    }

    /// A kept plan keeps its files, its sources and its job.
    fn keep_parts_of_plans(&mut self) {
        for (_, item, content) in self.objects() {
            let (Item::Manifest(digest), Content::Manifest(manifest)) = (item, content) else {
                continue;
            };
            let sources = manifest.spec.sources.iter().map(|source| source.file);
            let files: Vec<Digest> =
                manifest.product.files().chain(sources).map(|file| file.sha256).collect();
            if self.needed.contains(digest) {
                self.needed.extend(&files);
                self.kept_work.insert(&manifest.job.serial);
            } else if self.discarded.contains(digest) {
                self.discarded.extend(files.iter().chain([&manifest.key]));
            }
            self.owned.extend(files.iter().chain([digest]));
        }
    }

    /// A kept plan keeps its verifications, and its reference outputs for `tag fill`.
    fn keep_checks_of_plans(&mut self) {
        for (object, item, content) in self.objects() {
            match (item, content) {
                (Item::Job(id, _), Content::Job { key, inputs, .. }) => {
                    if self.kept_work.contains(id) {
                        self.needed.extend(inputs);
                    } else if self.discarded.contains(key) {
                        self.discarded.extend(inputs);
                    }
                    self.owned.extend(inputs);
                }
                (Item::Verification { digest, .. }, _) => {
                    // It also stays while it is young and its manifest has yet to be written.
                    if !self.has_expired(object) || !(self.may_go)(object) {
                        self.needed.insert(*digest);
                    }
                    self.owned.insert(*digest);
                }
                _ => {}
            }
        }
    }

    fn keep_chunks_of_files(&mut self) {
        for (object, item, content) in self.objects() {
            let (Item::File(file), Content::File { chunks, .. }) = (item, content) else {
                continue;
            };
            let least = if self.owned.contains(file) { Duration::ZERO } else { YOUNG };
            let is_recent = self.is_recent(object, least) && !self.is_discarded(object, file);
            if self.needed.contains(file) || is_recent {
                self.needed.extend(chunks.iter().chain([file]));
            }
            self.owned.extend(chunks);
        }
    }

    fn keep_recent_work(&mut self) {
        for (object, item, _) in self.objects() {
            let serial = match item {
                Item::Job(serial, _) | Item::Request(serial, _) => serial,
                Item::Listed { job, .. } => job,
                Item::Asked { request, .. } => request.serial(),
                _ => continue,
            };
            if self.is_recent(object, YOUNG) {
                self.kept_work.insert(serial);
            }
        }
    }

    /// A request can be neither settled nor shown without the outcome of each of its jobs.
    fn keep_jobs_of_requests(&mut self) {
        for (_, item, content) in self.objects() {
            if let (Item::Request(id, _), Content::Answers { jobs, .. }) = (item, content)
                && self.kept_work.contains(id)
            {
                self.kept_work.extend(jobs);
            }
        }
    }

    fn keep_last_reports_of_devices(&mut self) {
        let mut moved = HashMap::new();
        let mut reports = BTreeMap::<_, BTreeMap<u64, &Object>>::new();
        for (object, item, _) in self.objects() {
            match item {
                Item::Revision { model, tag, .. } => {
                    let latest = moved.entry((model, tag)).or_insert(object.entry.written);
                    *latest = object.entry.written.max(*latest);
                }
                Item::Device { model, tag, device, number } => {
                    reports.entry((model, tag, device)).or_default().insert(*number, object);
                }
                _ => {}
            }
        }
        for ((model, tag, _), mut of_device) in reports {
            let Some((_, last)) = of_device.pop_last() else { continue };
            let is_behind = moved.get(&(model, tag)).is_some_and(|it| *it > last.entry.written);
            if !is_behind || self.is_recent(last, DEVICE_MEMORY) {
                self.kept_reports.insert(&last.entry.path);
            }
        }
    }

    fn has_expired(&self, object: &Object) -> bool {
        let age = self.age(object);
        match object.entry.path.lifetime() {
            Lifetime::Lasting => false,
            Lifetime::WhileNeeded(digest) => {
                !self.needed.contains(&digest) && (self.owned.contains(&digest) || age >= YOUNG)
            }
            Lifetime::WithWork(serial) => !self.kept_work.contains(&serial),
            Lifetime::WithWhatItHolds => match &*object.content {
                Content::Generation { manifest: digest } | Content::Revision { digest, .. } => {
                    !self.needed.contains(digest)
                }
                Content::Job { serial, .. } => !self.kept_work.contains(serial) && age >= YOUNG,
                _ => false,
            },
            Lifetime::WhileNews => age >= YOUNG && !self.kept_reports.contains(&object.entry.path),
            Lifetime::Brief => age >= STALE,
            Lifetime::WhileOpen(request) => age >= STALE && !self.inventory.open.contains(&request),
        }
    }
}
