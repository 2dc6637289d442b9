//! Which agents and targets the farm has.

use std::collections::BTreeMap;

use trtfarm_core::api::{AgentStatus, TargetStatus, Welcome};
use trtfarm_core::fleet::{AgentInfo, Offer, Presence, Slot};
use trtfarm_core::id::AgentId;
use trtfarm_core::job::Job;
use trtfarm_core::target::{Target, TargetId};
use trtfarm_core::{Code, Problem, Result};

use super::Coordinator;
use crate::now;

/// An agent's description goes into one NATS message.
const MAX_INFO_BYTES: usize = 512 << 10;

/// The targets of these offers, once each, in the order of their ids.
pub fn distinct_targets<'a>(offers: impl IntoIterator<Item = &'a Offer>) -> Vec<Target> {
    let by_id: BTreeMap<_, _> =
        offers.into_iter().map(|offer| (offer.target.id(), &offer.target)).collect();
    by_id.into_values().cloned().collect()
}

impl Coordinator {
    pub async fn greet(&self, id: AgentId, info: AgentInfo) -> Result<Welcome> {
        if trtfarm_core::record::encode(&info).len() > MAX_INFO_BYTES {
            return Err(Problem::new(Code::TooLarge, "the agent offers too many targets")
                .hint("Give it fewer interpreters, or run several agents."));
        }
        let now = now();
        for offer in info.offers().filter(|_| !self.settings.local) {
            self.store.remember_offer(offer, now).await?;
        }
        let was_online =
            self.mirror().contents().agents().any(|it| it.id == id && it.is_online(now));
        if !was_online && !self.settings.local {
            for target in self.store.retired_targets().await? {
                if info.offers().any(|offer| *offer.target.id() == target) {
                    self.store.set_retired(&target, false).await?;
                }
            }
        }
        let presence =
            Presence { id, info, last_seen: now, online_until: now + self.settings.lease };
        self.board.set_presence(&presence).await?;
        Ok(Welcome { heartbeat_ms: self.heartbeat_ms() })
    }

    pub async fn leave(&self, id: &AgentId) -> Result<()> {
        self.board.set_offline(id).await?;
        self.take_back(|holder| holder.agent == *id, "the agent was stopped").await
    }

    /// Every offer that a request may use, best first: those of online agents, then the newest.
    /// A local build has only this host's.
    pub(super) async fn offers(&self) -> Result<Vec<Offer>> {
        let (mut remembered, retired) = match self.settings.local {
            true => Default::default(),
            false => tokio::try_join!(self.store.offers(), self.store.retired_targets())?,
        };
        let contents = self.mirror().contents();
        let online =
            contents.agents().filter(|agent| self.settings.local || agent.is_online(now()));
        let online: Vec<&Offer> = online.flat_map(|agent| agent.info.offers()).collect();
        if self.settings.local {
            return Ok(online.into_iter().cloned().collect());
        }
        remembered.retain(|offer| !retired.contains(offer.target.id()) || online.contains(&offer));
        remembered.sort_by_cached_key(|offer| !online.contains(&offer));
        Ok(remembered)
    }

    pub async fn targets(&self) -> Result<Vec<TargetStatus>> {
        let targets = distinct_targets(&self.offers().await?);
        let (contents, now) = (self.mirror().contents(), now());
        let status = |target: Target| {
            let serves = |agent: &&Presence| {
                agent.info.offers().any(|offer| offer.target.id() == target.id())
            };
            let agents: Vec<&Presence> = contents.agents().filter(serves).collect();
            let count = |leased| {
                contents.jobs_for(target.id()).filter(|job| job.lease.is_some() == leased).count()
            };
            TargetStatus {
                agents_online: agents.iter().filter(|agent| agent.is_online(now)).count(),
                last_seen: agents.iter().map(|agent| agent.last_seen).max(),
                queued: count(false),
                running: count(true),
                target,
            }
        };
        Ok(targets.into_iter().map(status).collect())
    }

    /// Takes a target out of the farm until an agent offers it again. Its plans stay.
    pub async fn retire(&self, id: &TargetId) -> Result<Target> {
        let status = self.targets().await?.into_iter().find(|status| status.target.id() == id);
        let TargetStatus { target, agents_online, .. } = status.ok_or_else(|| {
            Problem::new(Code::NoSuchTarget, format!("the farm has no target {id}"))
                .hint("`trtfarm targets` lists them.")
        })?;
        if agents_online > 0 {
            return Err(Problem::input(format!("an agent that is online offers {target}"))
                .hint("Stop it first, or take that TensorRT off its host."));
        }
        self.store.set_retired(id, true).await?;
        let jobs: Vec<_> =
            self.mirror().contents().jobs_for(id).map(|job| job.id.clone()).collect();
        for job in jobs {
            self.cancel(&job).await?;
        }
        Ok(target)
    }

    /// The bytes free on the fullest GPU of a device target, among those online if any is.
    pub(super) fn free_memory(&self, target: &Target) -> Option<u64> {
        let (contents, now) = (self.mirror().contents(), now());
        let serves =
            |slot: &&Slot| slot.offers.iter().any(|offer| offer.target.id() == target.id());
        let free = |agent: &Presence| {
            let least =
                agent.info.slots.iter().filter(serves).filter_map(|slot| slot.free_memory).min();
            Some((!agent.is_online(now), least?))
        };
        contents
            .agents()
            .filter_map(free)
            .min()
            .map(|(_, free)| free)
            .filter(|_| target.is_device())
    }

    pub fn agents(&self) -> Vec<AgentStatus> {
        let contents = self.mirror().contents();
        let status = |agent: &Presence| {
            let runs = |job: &&Job| job.holder().is_some_and(|holder| holder.agent == agent.id);
            AgentStatus {
                id: agent.id.clone(),
                name: agent.info.name.clone(),
                version: agent.info.version.clone(),
                online: agent.is_online(now()),
                last_seen: agent.last_seen,
                targets: distinct_targets(agent.info.offers()),
                jobs: contents.jobs().filter(runs).map(|job| job.id.clone()).collect(),
            }
        };
        let mut agents: Vec<AgentStatus> = contents.agents().map(status).collect();
        agents.sort_by(|a, b| (!a.online, &a.name).cmp(&(!b.online, &b.name)));
        agents
    }
}
