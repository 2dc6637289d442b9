//! The unfinished jobs, indexed so that no question about them takes longer as the queue grows, and
//! the rule for which one a free slot gets.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use trtfarm_core::Timestamp;
use trtfarm_core::fleet::{BuilderId, Feature, Offer};
use trtfarm_core::id::{AgentId, JobId};
use trtfarm_core::job::{Job, Priority};
use trtfarm_core::name::Namespace;
use trtfarm_core::target::TargetId;

/// A namespace, and the token that submitted to it.
type Party = (Namespace, Option<String>);
/// The jobs of a lane differ in nothing that dispatch looks at but their age.
type Lane = (Party, Priority, BuilderId, BTreeSet<Feature>, BTreeSet<String>);

#[derive(Default)]
pub struct Queue {
    jobs: HashMap<JobId, Job>,
    targets: HashMap<TargetId, Line>,
    held: HashMap<AgentId, BTreeSet<JobId>>,
    exhausted: BTreeSet<JobId>,
    by_submitter: HashMap<String, usize>,
}

#[derive(Default)]
struct Line {
    lanes: BTreeMap<Lane, BTreeSet<JobId>>,
    running: BTreeSet<JobId>,
    /// When each party last got an agent here.
    served: HashMap<Party, Timestamp>,
}

fn party(job: &Job) -> Party {
    (job.id.namespace.clone(), job.submitter.clone())
}

fn lane(job: &Job) -> Lane {
    (party(job), job.priority, job.builder.clone(), job.needs.clone(), job.later_options.clone())
}

impl Queue {
    pub fn set(&mut self, job: Job) {
        self.remove(&job.id);
        let line = self.targets.entry(job.target.clone()).or_default();
        let id = job.id.clone();
        if let Some(last) = job.attempts.last() {
            let served = line.served.entry(party(&job)).or_insert(last.started);
            *served = last.started.max(*served);
        }
        match job.holder() {
            Some(holder) => {
                self.held.entry(holder.agent.clone()).or_default().insert(id.clone());
                line.running.insert(id.clone())
            }
            None if job.is_exhausted() => self.exhausted.insert(id.clone()),
            None => line.lanes.entry(lane(&job)).or_default().insert(id.clone()),
        };
        if let Some(submitter) = &job.submitter {
            *self.by_submitter.entry(submitter.clone()).or_default() += 1;
        }
        self.jobs.insert(id, job);
    }

    pub fn remove(&mut self, id: &JobId) -> Option<Job> {
        let job = self.jobs.remove(id)?;
        let line = self.targets.get_mut(&job.target)?;
        let lane = lane(&job);
        line.running.remove(id);
        if line.lanes.get_mut(&lane).is_some_and(|ids| ids.remove(id) && ids.is_empty()) {
            line.lanes.remove(&lane);
        }
        if let Some(agent) = job.holder().map(|holder| &holder.agent)
            && self.held.get_mut(agent).is_some_and(|ids| ids.remove(id) && ids.is_empty())
        {
            self.held.remove(agent);
        }
        self.exhausted.remove(id);
        if let Some(count) = job.submitter.as_ref().and_then(|it| self.by_submitter.get_mut(it)) {
            *count -= 1;
        }
        Some(job)
    }

    pub fn job(&self, id: &JobId) -> Option<&Job> {
        self.jobs.get(id)
    }

    pub fn ids(&self) -> impl Iterator<Item = &JobId> {
        self.jobs.keys()
    }

    /// The queued and the running jobs of the targets that are `wanted`.
    pub fn jobs_for(&self, wanted: impl Fn(&TargetId) -> bool) -> impl Iterator<Item = &Job> {
        let lines = self.targets.iter().filter(move |(id, _)| wanted(id)).map(|(_, line)| line);
        self.all(lines.flat_map(|line| line.lanes.values().flatten().chain(&line.running)))
    }

    fn all<'a>(
        &'a self,
        ids: impl IntoIterator<Item = &'a JobId>,
    ) -> impl Iterator<Item = &'a Job> {
        ids.into_iter().map(|id| &self.jobs[id])
    }

    pub fn held_by(&self, agent: &AgentId) -> impl Iterator<Item = &Job> + use<'_> {
        self.all(self.held.get(agent).into_iter().flatten())
    }

    /// The jobs that are running, or that have used all their attempts.
    pub fn active(&self) -> impl Iterator<Item = &Job> {
        self.all(self.held.values().flatten().chain(&self.exhausted))
    }

    pub fn running_on(&self, target: &TargetId) -> impl Iterator<Item = &Job> + use<'_> {
        self.all(self.targets.get(target).into_iter().flat_map(|line| &line.running))
    }

    /// Each lane's ids, oldest first.
    pub fn lanes_of(&self, target: &TargetId) -> impl Iterator<Item = &BTreeSet<JobId>> + use<'_> {
        self.targets.get(target).into_iter().flat_map(|line| line.lanes.values())
    }

    pub fn count_of(&self, submitter: &str) -> usize {
        self.by_submitter.get(submitter).copied().unwrap_or(0)
    }

    /// Up to `count` jobs that a slot may claim, best first. After priority, namespaces take turns:
    /// first the one with the fewest jobs running on these targets, then the one served longest ago.
    /// A namespace's tokens take turns in the same way, and each one's jobs go by age.
    pub fn rank(
        &self,
        offers: &[Offer],
        admits: impl Fn(&Namespace) -> bool,
        now: Timestamp,
        count: usize,
    ) -> Vec<&Job> {
        let targets: BTreeSet<&TargetId> = offers.iter().map(|offer| offer.target.id()).collect();
        let lines = || targets.iter().filter_map(|target| self.targets.get(*target));
        // Under `None` is a whole namespace's share.
        let mut shares =
            HashMap::<(&Namespace, Option<&Option<String>>), (usize, Option<Timestamp>)>::new();
        for ((namespace, submitter), when) in lines().flat_map(|line| &line.served) {
            for key in [(namespace, None), (namespace, Some(submitter))] {
                let (_, served) = shares.entry(key).or_default();
                *served = Some(*when).max(*served);
            }
        }
        for job in self.all(lines().flat_map(|line| &line.running)) {
            for submitter in [None, Some(&job.submitter)] {
                shares.entry((&job.id.namespace, submitter)).or_default().0 += 1;
            }
        }
        let suits = |ids: &&BTreeSet<JobId>| {
            let first = self.all(ids.first()).next();
            first.is_some_and(|job| {
                admits(&job.id.namespace) && offers.iter().any(|offer| offer.covers(job))
            })
        };
        let lanes = lines().flat_map(|line| line.lanes.values()).filter(suits);
        let heads =
            lanes.flat_map(|ids| self.all(ids).filter(|job| job.is_claimable(now)).take(count));
        let mut ranked: Vec<&Job> = heads.collect();
        ranked.sort_by_cached_key(|job| {
            let share = |submitter| {
                shares.get(&(&job.id.namespace, submitter)).copied().unwrap_or_default()
            };
            (Reverse(job.priority), share(None), share(Some(&job.submitter)), &job.id)
        });
        ranked.truncate(count);
        ranked
    }
}

#[cfg(test)]
impl FromIterator<Job> for Queue {
    fn from_iter<T: IntoIterator<Item = Job>>(jobs: T) -> Self {
        let mut queue = Self::default();
        jobs.into_iter().for_each(|job| queue.set(job));
        queue
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use trtfarm_core::fixtures::{LEASE, at, attempt, device, job, offer};
    use trtfarm_core::job::{Attempt, Event};

    #[test]
    fn a_job_goes_only_to_its_exact_target_and_builder() {
        let wanted = device("NVIDIA A16-1Q", 1, "8.0.1.6");
        let job = job("default", 0, &wanted);
        let mut other_builder = offer(&wanted);
        other_builder.builder.revision = "0".into();
        let near = [
            offer(&device("NVIDIA A16-2Q", 2, "8.0.1.6")),
            offer(&device("NVIDIA A16-1Q", 2, "8.0.1.6")),
            offer(&device("NVIDIA A16-1Q", 1, "8.0.1.7")),
            other_builder,
        ];
        let queue = Queue::from_iter([job.clone()]);
        assert!(queue.rank(&near, |_| true, at(1), 8).is_empty());
        assert!(queue.rank(&[offer(&wanted)], |_| false, at(1), 8).is_empty());
        assert_eq!(queue.rank(&[offer(&wanted)], |_| true, at(1), 8), [&job]);
    }

    #[test]
    fn one_agent_serves_priority_first_and_then_namespaces_and_tokens_in_turn() {
        let target = device("Tesla T4", 15, "8.6.1.6");
        let by = |namespace, token: &str, second| Job {
            submitter: Some(token.into()),
            ..job(namespace, second, &target)
        };
        let urgent = Job { priority: Priority::High, ..by("big", "urgent", 2003) };
        let late = [
            by("big", "colleague", 2000),
            by("small", "other", 2001),
            by("small", "other", 2002),
            urgent,
        ];
        let mut queue: Queue =
            (0..1000).map(|second| by("big", "flood", second)).chain(late).collect();
        assert_eq!(queue.count_of("flood"), 1000);
        let build = |second| {
            let next = queue.rank(&[offer(&target)], |_| true, at(second), 8)[0].clone();
            let claim = Event::Claim(Attempt { started: at(second), ..attempt(second) });
            queue.set(next.after(&claim, at(second), LEASE).unwrap());
            queue.remove(&next.id).unwrap().submitter.unwrap()
        };
        let order: Vec<String> = (3000..3006).map(build).collect();
        assert_eq!(order, ["urgent", "other", "flood", "other", "colleague", "flood"]);
        assert_eq!((queue.count_of("flood"), queue.active().count()), (998, 0));
    }
}
