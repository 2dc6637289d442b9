//! Why a job is still queued.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Timestamp;
use crate::fleet::Presence;
use crate::job::Job;
use crate::selector::Selector;
use crate::target::Target;
use crate::text::join;

words! {
    WaitReason, "reason" {
        /// A matching agent is free, and is about to take the job.
        Starting = "starting",
        /// Every matching agent is building something else.
        Busy = "busy",
        /// Every matching agent is offline.
        Offline = "offline",
        /// Agents for the target are online, and none has the job's builder.
        Unable = "unable",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Waiting {
    pub reason: WaitReason,
    pub message: String,
    /// When a matching agent was last heard, if they are offline.
    pub offline_since: Option<Timestamp>,
    /// The online targets most like this one, if it has no agent that is able.
    pub nearest: Vec<Target>,
}

/// Explains a queued `job`, given the other unfinished jobs and every agent.
pub fn explain(
    job: &Job,
    target: &Target,
    jobs: &[&Job],
    agents: &[&Presence],
    now: Timestamp,
) -> Waiting {
    let able = |agent: &&&Presence| agent.info.offers().any(|offer| offer.covers(job));
    let (online, offline): (Vec<&Presence>, Vec<_>) =
        agents.iter().partition(|agent| agent.is_online(now));
    let waiting =
        |reason, message| Waiting { reason, message, offline_since: None, nearest: vec![] };

    let ready: Vec<&&Presence> = online.iter().filter(able).collect();
    if ready.iter().any(|agent| has_free_slot(agent, job, jobs)) {
        return waiting(WaitReason::Starting, "an agent is about to take it".into());
    }
    if !ready.is_empty() {
        let names = join(ready.iter().map(|agent| &agent.info.name), ", ");
        let earlier = |other: &&&Job| {
            other.target == job.target && other.lease.is_none() && other.id < job.id
        };
        let ahead = jobs.iter().filter(earlier).count();
        let message =
            format!("every agent for {target} is busy ({names}), with {ahead} queued ahead");
        return waiting(WaitReason::Busy, message);
    }

    let mut others: Vec<&Target> =
        online.iter().flat_map(|a| a.info.offers()).map(|o| &o.target).collect();
    others.sort_by_key(|other| other.id());
    others.dedup();
    let last = offline.iter().filter(able).max_by_key(|agent| agent.last_seen);
    let mut result = match last {
        Some(agent) => {
            let (name, since) = (&agent.info.name, agent.last_seen.whole_seconds());
            let message =
                format!("every agent for {target} is offline, the last ({name}) since {since}");
            Waiting {
                offline_since: Some(agent.last_seen),
                ..waiting(WaitReason::Offline, message)
            }
        }
        None if others.contains(&target) => {
            let builder = &job.builder;
            let message = format!(
                "no online agent for {target} runs revision {} of the `{}` builder{}",
                builder.revision,
                builder.name,
                job.needs
                    .iter()
                    .map(|need| format!(" and can {}", need.ability()))
                    .collect::<String>()
            );
            waiting(WaitReason::Unable, message)
        }
        None => waiting(WaitReason::Offline, format!("every agent for {target} is offline")),
    };
    others.retain(|other| *other != target);
    if let Ok(like) = target.to_string().parse::<Selector>() {
        result.nearest = like.nearest(others).into_iter().cloned().collect();
    }
    result
}

fn has_free_slot(agent: &Presence, job: &Job, jobs: &[&Job]) -> bool {
    let mut suitable =
        agent.info.slots.iter().filter(|slot| slot.offers.iter().any(|o| o.covers(job)));
    suitable.any(|slot| {
        let mut holders = jobs.iter().filter_map(|other| other.holder());
        !holders.any(|holder| holder.agent == agent.id && holder.slot == slot.name)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{LEASE, at, attempt, device, job, offer};
    use crate::fleet::{AgentInfo, Slot};
    use crate::job::Event;

    fn agent(target: &Target, seen: u64) -> Presence {
        let slots =
            vec![Slot { name: attempt(1).slot, free_memory: None, offers: vec![offer(target)] }];
        let info = AgentInfo { name: "bench".into(), version: "1".into(), slots };
        Presence { id: attempt(1).agent, info, last_seen: at(seen), online_until: at(seen) + LEASE }
    }

    #[test]
    fn tells_free_from_busy_from_offline() {
        let (nano, t4) = (device("Jetson Nano", 4, "8.2.1.8"), device("Tesla T4", 15, "8.6.1.6"));
        let queued = job("default", 2, &nano);
        let running =
            job("default", 1, &nano).after(&Event::Claim(attempt(1)), at(1), LEASE).unwrap();
        let agents = [&agent(&nano, 0), &agent(&t4, 100)];

        assert_eq!(explain(&queued, &nano, &[], &agents, at(5)).reason, WaitReason::Starting);
        assert_eq!(explain(&queued, &nano, &[&running], &agents, at(5)).reason, WaitReason::Busy);
        let offline = explain(&queued, &nano, &[], &agents, at(105));
        assert_eq!((offline.reason, offline.offline_since), (WaitReason::Offline, Some(at(0))));
        assert_eq!(offline.nearest, [t4]);
    }
}
