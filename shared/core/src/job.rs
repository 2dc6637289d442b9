//! An unfinished job and its lease, as a pure state machine.
//!
//! A job is queued or leased. It has no finished state here: ending is a create-only write to the
//! store, after which the job leaves the board.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Timestamp;
use crate::fleet::{BuilderId, Feature};
use crate::id::{AgentId, JobId, Serial};
use crate::recovery::Try;
use crate::target::TargetId;

/// A job is given up after this many attempts that ended without a result.
pub const MAX_ATTEMPTS: usize = 4;
/// So many more may be handed back by agents that are stopped. A job's entry must stay small.
const MAX_HANDED_BACK: usize = 20;
/// Grows with each attempt, so that a fault that clears in seconds does not use them all.
const RETRY_DELAY: Duration = Duration::from_secs(2);

words! {
    #[derive(Default)]
    Priority, "priority" {
        Low = "low",
        #[default]
        Normal = "normal",
        High = "high",
    }
}

words! {
    Status, "status" {
        Queued = "queued",
        Running = "running",
        Succeeded = "succeeded",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

words! {
    /// What a job does.
    #[derive(Default)]
    JobKind, "kind of job" {
        /// Builds a plan from a model, and verifies it.
        #[default]
        Build = "build",
        /// Runs a stored plan that lacks a check, or one that a twin has built.
        Verify = "verify",
        /// Takes in a plan that was built elsewhere. No agent has a part in it.
        Import = "import",
        /// Gives a stored plan of an equal graph the model's weights, and verifies it. If that
        /// cannot be done, it builds.
        Refit = "refit",
        /// Times a stored plan.
        Benchmark = "benchmark",
    }
}

impl Status {
    pub fn has_gone_wrong(self) -> bool {
        matches!(self, Self::Failed | Self::Cancelled)
    }

    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

/// One handing of a job to an agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Attempt {
    pub id: Serial,
    pub agent: AgentId,
    pub agent_name: String,
    pub slot: String,
    pub started: Timestamp,
    /// Why it ended without a result, if it did.
    pub lost: Option<String>,
    /// Each build that it made, once it has delivered its result.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tries: Vec<Try>,
    #[serde(default, skip_serializing_if = "Course::is_empty")]
    pub course: Course,
}

/// How an attempt went, by the milliseconds since it started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Course {
    /// When each phase began.
    pub phases: Vec<(u64, String)>,
    /// The bytes of host memory that its builder held.
    pub memory: Vec<(u64, u64)>,
    /// The most bytes of GPU memory that its builder held since the sample before.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub device_memory: Vec<(u64, u64)>,
}

impl Course {
    /// It lies in the job's entry on the board, which must stay small.
    const MAX_PHASES: usize = 24;
    const MAX_SAMPLES: usize = 64;

    fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    fn add(&mut self, millis: u64, progress: &Progress) {
        // What follows a colon is one of TensorRT's own steps, of which there are many.
        let phase = progress.phase.split(": ").next().unwrap_or_default();
        if !phase.is_empty()
            && self.phases.len() < Self::MAX_PHASES
            && self.phases.last().is_none_or(|(_, last)| last != phase)
        {
            self.phases.push((millis, phase.to_owned()));
        }
        Self::sample(&mut self.memory, millis, progress.host_memory);
        Self::sample(&mut self.device_memory, millis, progress.device_memory);
    }

    fn sample(samples: &mut Vec<(u64, u64)>, millis: u64, bytes: Option<u64>) {
        samples.extend(bytes.map(|bytes| (millis, bytes)));
        if samples.len() > Self::MAX_SAMPLES {
            // Of the two that are closest in time, the lower goes, so that peaks stay.
            let gap = |index: &usize| samples[index + 1].0.saturating_sub(samples[*index].0);
            let index = (0..Self::MAX_SAMPLES).min_by_key(gap).unwrap_or(0);
            samples.remove(index + usize::from(samples[index].1 >= samples[index + 1].1));
        }
    }
}

/// What a running attempt is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    pub phase: String,
    /// Bytes of host memory that the builder holds.
    pub host_memory: Option<u64>,
    /// The most bytes of GPU memory that it has held since the report before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device_memory: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    pub attempt: Serial,
    pub expires: Timestamp,
    pub progress: Progress,
}

/// What dispatch needs to know of a job. The rest is in its stored record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub target: TargetId,
    pub builder: BuilderId,
    pub needs: BTreeSet<Feature>,
    /// Those of its options that not every release's agents know.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub later_options: BTreeSet<String>,
    pub priority: Priority,
    pub not_before: Timestamp,
    pub attempts: Vec<Attempt>,
    pub lease: Option<Lease>,
    /// The id of the token that started it.
    #[serde(default)]
    pub submitter: Option<String>,
    /// How much its attempts have logged.
    #[serde(default)]
    pub log_bytes: u64,
    /// How many of its attempts do not count, because their agents were stopped.
    #[serde(default)]
    pub handed_back: usize,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// A free slot asks for the job.
    Claim(Attempt),
    /// An issued attempt says that it is alive.
    Renew(Attempt, Progress),
    /// An attempt cannot finish, for a reason that another may not meet.
    Abandon { attempt: Serial, why: String },
    /// An attempt's agent was stopped, which says nothing about the job.
    HandBack(Serial),
    /// The lease that was to expire at this time has not been renewed for as long as a lease lasts.
    /// Whoever says so has measured that itself, since coordinators' clocks may differ.
    Lapse(Timestamp),
}

impl Job {
    /// The attempt that holds the lease.
    pub fn holder(&self) -> Option<&Attempt> {
        let lease = self.lease.as_ref()?;
        self.attempts.iter().find(|attempt| attempt.id == lease.attempt)
    }

    /// Whether it has used all its attempts, and must be ended as failed.
    pub fn is_exhausted(&self) -> bool {
        self.lease.is_none() && self.attempts.len() >= MAX_ATTEMPTS + self.handed_back
    }

    pub fn is_claimable(&self, now: Timestamp) -> bool {
        // A rest that is longer than the job's attempts have earned was set by a wrong clock.
        let rest = self.not_before.since(now);
        let is_resting = !rest.is_zero() && rest <= self.retry_delay();
        self.lease.is_none() && !self.is_exhausted() && !is_resting
    }

    fn retry_delay(&self) -> Duration {
        RETRY_DELAY * self.attempts.len() as u32
    }

    /// The job after `event`, or `None` if the event does not apply to it.
    pub fn after(&self, event: &Event, now: Timestamp, lease_time: Duration) -> Option<Self> {
        let held_by = |id: &Serial| self.lease.as_ref().is_some_and(|lease| lease.attempt == *id);
        match event {
            Event::Claim(attempt) if self.is_claimable(now) => {
                Some(self.leased(attempt, Progress::default(), now + lease_time))
            }
            // An attempt that was thought lost takes the job back if nobody else has it.
            Event::Renew(attempt, progress) if self.lease.is_none() || held_by(&attempt.id) => {
                let mut job = self.leased(attempt, progress.clone(), now + lease_time);
                let own = job.attempts.iter_mut().find(|known| known.id == attempt.id)?;
                own.course.add(now.since(own.started).as_millis() as u64, progress);
                Some(job)
            }
            Event::Abandon { attempt, why } if held_by(attempt) => {
                Some(self.released(why, now + self.retry_delay()))
            }
            Event::HandBack(attempt) if held_by(attempt) => Some(Self {
                handed_back: MAX_HANDED_BACK.min(self.handed_back + 1),
                ..self.released("the agent was stopped", now)
            }),
            Event::Lapse(expires)
                if self.lease.as_ref().is_some_and(|it| it.expires == *expires) =>
            {
                Some(self.released("the agent stopped answering", now))
            }
            _ => None,
        }
    }

    fn leased(&self, attempt: &Attempt, progress: Progress, expires: Timestamp) -> Self {
        let mut job = self.clone();
        match job.attempts.iter_mut().find(|known| known.id == attempt.id) {
            Some(known) => known.lost = None,
            None => job.attempts.push(attempt.clone()),
        }
        job.lease = Some(Lease { attempt: attempt.id.clone(), expires, progress });
        job
    }

    fn released(&self, why: &str, not_before: Timestamp) -> Self {
        let mut job = Self { lease: None, not_before, ..self.clone() };
        let holder = self.holder().map(|attempt| &attempt.id);
        for attempt in job.attempts.iter_mut().filter(|attempt| Some(&attempt.id) == holder) {
            attempt.lost = Some(why.to_owned());
        }
        job
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{LEASE, ahead_of_time, at, attempt, job};

    fn queued() -> Job {
        job("default", 0, &ahead_of_time("8.6", "1.7.1.116"))
    }

    fn renew(number: u64) -> Event {
        Event::Renew(attempt(number), Progress::default())
    }

    fn lapse(second: u64) -> Event {
        Event::Lapse(at(second))
    }

    fn run(events: &[(u64, Event)]) -> Job {
        let step = |job: Job, (second, event): &(u64, Event)| {
            job.after(event, at(*second), LEASE).unwrap_or_else(|| panic!("{event:?} was ignored"))
        };
        events.iter().fold(queued(), step)
    }

    #[test]
    fn a_leased_job_is_not_claimed_again() {
        let job = run(&[(0, Event::Claim(attempt(1)))]);
        assert_eq!(job.after(&Event::Claim(attempt(2)), at(1), LEASE), None);
    }

    #[test]
    fn a_lease_expires_once_unless_renewed() {
        let job = run(&[(0, Event::Claim(attempt(1))), (15, renew(1))]);
        assert_eq!(job.after(&lapse(20), at(99), LEASE), None);
        let job = job.after(&lapse(35), at(35), LEASE).unwrap();
        assert!(job.is_claimable(at(35)) && job.attempts[0].lost.is_some());
        assert_eq!(job.after(&lapse(35), at(99), LEASE), None);
    }

    #[test]
    fn a_stale_attempt_cannot_disturb_its_successor() {
        let job =
            run(&[(0, Event::Claim(attempt(1))), (20, lapse(20)), (21, Event::Claim(attempt(2)))]);
        let abandon = Event::Abandon { attempt: attempt(1).id, why: "late".into() };
        assert_eq!(job.after(&renew(1), at(22), LEASE), None);
        assert_eq!(job.after(&abandon, at(22), LEASE), None);
    }

    #[test]
    fn an_agent_that_comes_back_in_time_costs_no_attempt() {
        let job = run(&[(0, Event::Claim(attempt(1))), (20, lapse(20)), (600, renew(1))]);
        assert_eq!(job.attempts, [attempt(1)]);
        assert_eq!(run(&[(0, renew(1))]).holder(), Some(&attempt(1)), "after the board was lost");
    }

    #[test]
    fn an_abandoned_job_rests_before_its_retry() {
        let abandon = Event::Abandon { attempt: attempt(1).id, why: "disk full".into() };
        let job = run(&[(0, Event::Claim(attempt(1))), (1, abandon)]);
        assert!(!job.is_claimable(at(2)) && job.is_claimable(at(3)));
    }

    #[test]
    fn a_job_that_loses_every_agent_is_given_up() {
        let round =
            |n: u64| [(n * 30, Event::Claim(attempt(n))), (n * 30 + 20, lapse(n * 30 + 20))];
        let job = run(&(0..MAX_ATTEMPTS as u64).flat_map(round).collect::<Vec<_>>());
        assert!(job.is_exhausted() && !job.is_claimable(at(999)));
    }

    #[test]
    fn agents_that_are_stopped_use_up_no_attempt() {
        let round = |n: u64| [(n, Event::Claim(attempt(n))), (n, Event::HandBack(attempt(n).id))];
        assert!(run(&(0..10).flat_map(round).collect::<Vec<_>>()).is_claimable(at(10)));
    }

    #[test]
    fn a_long_course_stays_small_and_keeps_its_peak() {
        let mut course = Course::default();
        for second in 0..5000 {
            let bytes = if second == 1234 { 9000 } else { second % 100 };
            course.add(
                second * 1000,
                &Progress {
                    phase: format!("building: layer {second}"),
                    host_memory: Some(bytes),
                    device_memory: Some(bytes),
                },
            );
        }
        assert_eq!((course.phases.len(), course.memory.len()), (1, Course::MAX_SAMPLES));
        assert!(course.memory.contains(&(1_234_000, 9000)));
        assert_eq!(course.device_memory, course.memory);
    }
}
