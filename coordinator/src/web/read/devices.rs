//! The devices that follow a release, and whether each has it.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use trtfarm_base::words;
use trtfarm_core::Result;
use trtfarm_core::name::{DeviceName, Name};
use trtfarm_core::record::DeviceRecord;
use trtfarm_core::selector::Selector;
use trtfarm_core::tag::TagRevision;
use trtfarm_core::target::TargetId;
use trtfarm_store::backend::listing_order;

use crate::paging::{self, Found};
use crate::web::visit::Visit;

/// Past this many, a model's devices are not read just to count those that are current.
const MAX_COUNTED: usize = 200;

words! {
    /// From best to worst.
    State, "state of a device" {
        Current = "current",
        Behind = "behind",
        Rejected = "rejected",
    }
}

/// What one device last said of one model.
#[derive(Clone)]
pub struct Report {
    pub name: Name,
    pub newest: u64,
    pub record: DeviceRecord,
    pub state: State,
}

#[derive(Clone)]
pub struct Device {
    pub name: DeviceName,
    pub reports: Vec<Report>,
}

impl Device {
    pub fn state(&self) -> State {
        self.reports.iter().map(|report| report.state).max().unwrap_or(State::Current)
    }
}

#[derive(Clone)]
pub enum Census {
    Counted(Vec<Report>),
    /// There are more than this many.
    TooMany(usize),
}

/// One model's tag, as its devices follow it.
struct Following<'a> {
    newest: &'a TagRevision,
    /// The earlier revisions that have been read. `gc` may have removed one.
    earlier: Mutex<BTreeMap<u64, Option<TagRevision>>>,
}

impl<'a> Following<'a> {
    fn new(newest: &'a TagRevision) -> Self {
        Self { newest, earlier: Mutex::default() }
    }

    async fn devices(
        &self,
        visit: &Visit,
        after: Option<&DeviceName>,
        count: usize,
    ) -> Result<Vec<DeviceName>> {
        visit.farm.store.device_names(&self.newest.name, &self.newest.tag, after, count).await
    }

    async fn report(&self, visit: &Visit, device: &DeviceName) -> Result<Option<Report>> {
        let TagRevision { name, tag, number, .. } = self.newest;
        let Some(record) = visit.farm.store.device(name, tag, device).await? else {
            return Ok(None);
        };
        let state = if record.revision == *number || self.has_same_plans(visit, &record).await? {
            State::Current
        } else if record.rejected == Some(*number) {
            State::Rejected
        } else {
            State::Behind
        };
        Ok(Some(Report { name: name.clone(), newest: *number, record, state }))
    }

    /// A revision that changed only other targets' plans leaves a device current.
    async fn has_same_plans(&self, visit: &Visit, record: &DeviceRecord) -> Result<bool> {
        let TagRevision { name, tag, manifests, .. } = self.newest;
        let number = record.revision;
        if !self.earlier.lock().contains_key(&number) {
            let found = visit.farm.store.revisions(name, tag, number, 1).await?.pop();
            self.earlier.lock().insert(number, found);
        }
        let is_same = |held: &TagRevision| {
            record.targets.iter().all(|id| held.manifests.get(id) == manifests.get(id))
        };
        Ok(self.earlier.lock()[&number].as_ref().is_some_and(is_same))
    }
}

pub async fn census(visit: &Visit, newest: &TagRevision) -> Result<Census> {
    let following = Following::new(newest);
    let devices = following.devices(visit, None, MAX_COUNTED + 1).await?;
    if devices.len() > MAX_COUNTED {
        return Ok(Census::TooMany(MAX_COUNTED));
    }
    let reads = devices.iter().map(|device| following.report(visit, device));
    Ok(Census::Counted(super::all(reads.collect()).await?.into_iter().flatten().collect()))
}

/// What is not set limits nothing.
#[derive(Default)]
pub struct Filter {
    pub state: Option<State>,
    pub target: Option<Selector>,
    pub after: Option<DeviceName>,
}

/// The devices of any of these tags, in the order of their names.
pub async fn list(
    visit: &Visit,
    tags: &[&TagRevision],
    Filter { state, target, after }: Filter,
    limit: usize,
) -> Result<Found<DeviceName, Device>> {
    let all = &Vec::from_iter(tags.iter().copied().map(Following::new));
    let targets = &match target {
        Some(selector) => Some(matching(visit, all, &selector).await?),
        None => None,
    };
    let leads =
        |after: Option<Lead>, count| next_devices(visit, all, after.map(|it| it.name), count);
    let read = |Lead { name, follows }| async move {
        if !visit.params.finds("device", name.as_str()) {
            return Ok(None);
        }
        let reads = follows.iter().map(|at| all[*at].report(visit, &name));
        let mut reports = Vec::from_iter(super::all(reads.collect()).await?.into_iter().flatten());
        if let Some(targets) = targets {
            reports.retain(|report| report.record.targets.iter().any(|id| targets.contains(id)));
        }
        let device = Device { name, reports };
        let is_wanted = !device.reports.is_empty() && state.is_none_or(|it| it == device.state());
        Ok(is_wanted.then_some(device))
    };
    let after = after.map(|name| Lead { name, follows: Vec::new() });
    let Found { items, next } = paging::search(after, limit, leads, read).await?;
    Ok(Found { items, next: next.map(|lead| lead.name) })
}

#[derive(Clone)]
struct Lead {
    name: DeviceName,
    /// The positions of the tags that it has fetched.
    follows: Vec<usize>,
}

async fn next_devices(
    visit: &Visit,
    all: &[Following<'_>],
    after: Option<DeviceName>,
    count: usize,
) -> Result<Vec<Lead>> {
    let pages = all.iter().map(|following| following.devices(visit, after.as_ref(), count));
    let mut leads = BTreeMap::new();
    for (at, page) in super::all(pages.collect()).await?.into_iter().enumerate() {
        for name in page {
            let lead = leads
                .entry(listing_order(name.as_str()))
                .or_insert(Lead { name, follows: Vec::new() });
            lead.follows.push(at);
        }
    }
    Ok(leads.into_values().take(count).collect())
}

/// A device names only the ids of its targets, and the plans have the rest.
async fn matching(
    visit: &Visit,
    all: &[Following<'_>],
    selector: &Selector,
) -> Result<BTreeSet<TargetId>> {
    let mut ids = BTreeSet::new();
    for following in all {
        let plans = visit.farm.releases.manifests(following.newest).await?;
        ids.extend(
            plans.iter().filter(|it| selector.matches(&it.target)).map(|it| it.target.id().clone()),
        );
    }
    Ok(ids)
}
