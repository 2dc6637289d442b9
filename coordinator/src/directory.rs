//! What can be built for.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::Instant;
use trtfarm_base::time::Clock;
use trtfarm_core::Result;
use trtfarm_core::fleet::{AgentInfo, Offer};
use trtfarm_core::scope::NamePattern;
use trtfarm_core::selector::Selector;
use trtfarm_core::target::{Target, TargetId};
use trtfarm_store::Store;

use crate::bus::Bus;

/// How long another coordinator's retiring of a target may go unnoticed.
const FRESH: Duration = Duration::from_secs(20);

#[async_trait]
pub trait TargetDirectory: Send + Sync {
    /// Takes note of an agent that has come, or has changed its offers.
    async fn add(&self, agent: &AgentInfo) -> Result<()>;

    /// Takes a target out until an agent offers it again.
    async fn retire(&self, target: &TargetId) -> Result<()>;

    /// Every offer that a request may use, and for each target the best first. If `selectors` are
    /// all ids, other targets may be left out.
    async fn offers(&self, selectors: &[Selector]) -> Result<Vec<Offer>>;

    /// Reads the store again, so that no caller need wait for that.
    async fn refresh(&self) -> Result<()> {
        Ok(())
    }

    /// Up to `limit` of those offers' targets, in the order of their ids.
    async fn targets(&self, after: Option<&TargetId>, limit: usize) -> Result<Vec<OfferedTarget>>;
}

pub struct OfferedTarget {
    pub target: Target,
    /// The only names that it is offered for. Empty if it is offered for all.
    pub names: Vec<NamePattern>,
}

impl OfferedTarget {
    /// `offers` are all those of one target.
    fn of(offers: &[Offer]) -> Self {
        let mut names = BTreeSet::new();
        if offers.iter().all(|offer| !offer.names.is_empty()) {
            names.extend(offers.iter().flat_map(|offer| offer.names.iter().cloned()));
        }
        Self { target: offers[0].target.clone(), names: names.into_iter().collect() }
    }
}

/// The targets of these offers, once each, in the order of their ids.
pub fn distinct_targets<'a>(offers: impl IntoIterator<Item = &'a Offer>) -> Vec<Target> {
    let by_id: BTreeMap<_, _> =
        offers.into_iter().map(|offer| (offer.target.id(), &offer.target)).collect();
    by_id.into_values().cloned().collect()
}

/// Only what the agents on one bus offer. It stores nothing.
pub struct OnlineTargets {
    bus: Arc<dyn Bus>,
}

impl OnlineTargets {
    pub fn new(bus: Arc<dyn Bus>) -> Self {
        Self { bus }
    }
}

#[async_trait]
impl TargetDirectory for OnlineTargets {
    async fn add(&self, _: &AgentInfo) -> Result<()> {
        Ok(())
    }

    async fn retire(&self, _: &TargetId) -> Result<()> {
        Ok(())
    }

    async fn offers(&self, _: &[Selector]) -> Result<Vec<Offer>> {
        let contents = self.bus.mirror().contents();
        Ok(contents.agents().flat_map(|agent| agent.info.offers()).cloned().collect())
    }

    async fn targets(&self, after: Option<&TargetId>, limit: usize) -> Result<Vec<OfferedTarget>> {
        let all = distinct_targets(&self.offers(&[]).await?);
        let page = all.into_iter().filter(|target| Some(target.id()) > after).take(limit);
        Ok(page.map(|target| OfferedTarget { target, names: Vec::new() }).collect())
    }
}

/// Every offer that an agent has made, less the retired targets. Those of online agents are the
/// best, and then the newest.
pub struct RememberedTargets {
    store: Arc<Store>,
    bus: Arc<dyn Bus>,
    clock: Clock,
    /// The store's account, which is read again whenever an agent arrives.
    last: parking_lot::Mutex<Option<Arc<Reading>>>,
    /// Held while the store is read, so that no older reading replaces a newer one.
    turn: Mutex<()>,
}

struct Reading {
    arrivals: u64,
    when: Instant,
    /// Each target's, newest first.
    offers: BTreeMap<TargetId, Vec<Offer>>,
    retired: BTreeSet<TargetId>,
}

impl RememberedTargets {
    pub fn new(store: Arc<Store>, bus: Arc<dyn Bus>, clock: Clock) -> Self {
        Self { store, bus, clock, last: Default::default(), turn: Mutex::default() }
    }

    async fn reading(&self) -> Result<Arc<Reading>> {
        if let Some(reading) = self.fresh() {
            return Ok(reading);
        }
        let turn = self.turn.lock().await;
        match self.fresh() {
            Some(reading) => Ok(reading),
            None => self.read(turn).await,
        }
    }

    fn fresh(&self) -> Option<Arc<Reading>> {
        let arrivals = self.bus.mirror().contents().arrivals;
        self.last.lock().clone().filter(|it| it.arrivals == arrivals && it.when.elapsed() < FRESH)
    }

    async fn read(&self, _turn: MutexGuard<'_, ()>) -> Result<Arc<Reading>> {
        let arrivals = self.bus.mirror().contents().arrivals;
        let (all, retired) = tokio::try_join!(self.store.offers(), self.store.retired_targets())?;
        let mut offers = BTreeMap::<_, Vec<_>>::new();
        for offer in all {
            offers.entry(offer.target.id().clone()).or_default().push(offer);
        }
        let retired = retired.into_iter().collect();
        let reading = Arc::new(Reading { arrivals, when: Instant::now(), offers, retired });
        *self.last.lock() = Some(Arc::clone(&reading));
        Ok(reading)
    }
}

#[async_trait]
impl TargetDirectory for RememberedTargets {
    async fn add(&self, agent: &AgentInfo) -> Result<()> {
        let now = self.clock.now();
        let remember = try_join_all(agent.offers().map(|it| self.store.remember_offer(it, now)));
        let (_, retired) = tokio::try_join!(remember, self.store.retired_targets())?;
        for target in retired {
            if agent.offers().any(|offer| *offer.target.id() == target) {
                self.store.set_retired(&target, false).await?;
            }
        }
        Ok(())
    }

    async fn refresh(&self) -> Result<()> {
        self.read(self.turn.lock().await).await.map(drop)
    }

    async fn retire(&self, target: &TargetId) -> Result<()> {
        self.store.set_retired(target, true).await?;
        let _turn = self.turn.lock().await;
        *self.last.lock() = None;
        Ok(())
    }

    async fn offers(&self, selectors: &[Selector]) -> Result<Vec<Offer>> {
        let known = self.reading().await?;
        let by_id =
            |it: &Selector| known.offers.get_key_value(&it.to_string().parse::<TargetId>().ok()?);
        let candidates = match selectors.iter().map(by_id).collect::<Option<Vec<_>>>() {
            Some(named) if !named.is_empty() => named,
            _ => known.offers.iter().collect(),
        };
        let now = self.clock.now();
        let contents = self.bus.mirror().contents();
        let mut usable = Vec::new();
        for (target, offers) in candidates {
            let is_online = |offer: &&Offer| {
                let mut agents = contents.agents_for(target).filter(|agent| agent.is_online(now));
                agents.any(|agent| agent.info.offers().any(|own| own == *offer))
            };
            let (online, away): (Vec<_>, Vec<_>) = offers.iter().partition(is_online);
            usable.extend(online.into_iter().cloned());
            if !known.retired.contains(target) {
                usable.extend(away.into_iter().cloned());
            }
        }
        Ok(usable)
    }

    async fn targets(&self, after: Option<&TargetId>, limit: usize) -> Result<Vec<OfferedTarget>> {
        let known = self.reading().await?;
        let now = self.clock.now();
        let contents = self.bus.mirror().contents();
        let is_in_use = |(id, _): &(&TargetId, _)| {
            !known.retired.contains(*id) || contents.agents_for(id).any(|it| it.is_online(now))
        };
        let rest =
            known.offers.range::<TargetId, _>((after.map_or(Unbounded, Excluded), Unbounded));
        Ok(rest
            .filter(is_in_use)
            .take(limit)
            .map(|(_, offers)| OfferedTarget::of(offers))
            .collect())
    }
}
