//! What a job means to its request. That a job succeeded does not say that its plan is the result.

use trtfarm_base::size;
use trtfarm_core::api::{Build, RequestState};
use trtfarm_core::batch::{BatchSearch, BatchTrial};
use trtfarm_core::id::JobId;
use trtfarm_core::job::{JobKind, Status};
use trtfarm_core::limits::{Criterion, Finding};
use trtfarm_core::tune::{Trial, Verdict};

use super::parts::{Tone, sentence};

/// A request, and whether the reader may see all of it. If not, nothing of its other models is told.
#[derive(Clone)]
pub struct Context {
    pub state: RequestState,
    pub is_visible: bool,
}

impl Context {
    /// Whether a job is one of the request's results, or one of their trials.
    pub fn involves(&self, job: &JobId) -> bool {
        self.state.builds.iter().any(|build| {
            let trials = build.batch_search.iter().flat_map(|it| &it.trials).map(|it| &it.job);
            let candidates =
                build.tuning.iter().flat_map(|it| &it.candidates).flat_map(|it| &it.job);
            trials.chain(candidates).chain([&build.job]).any(|own| own == job)
        })
    }
}

#[derive(Clone)]
pub struct Role {
    pub tone: Tone,
    pub label: &'static str,
    /// In whole sentences. It may be empty.
    pub explanation: String,
    /// Whether the request turned its plan down.
    pub is_rejected: bool,
}

impl Role {
    fn new(tone: Tone, label: &'static str, explanation: impl Into<String>) -> Self {
        Self { tone, label, explanation: explanation.into(), is_rejected: false }
    }

    fn rejected(tone: Tone, label: &'static str, explanation: impl Into<String>) -> Self {
        Self { is_rejected: true, ..Self::new(tone, label, explanation) }
    }

    fn status(job: &Build, explanation: impl Into<String>) -> Self {
        Self::new(Tone::of(job.status), job.status.as_str(), explanation)
    }

    fn after(self, opening: String) -> Self {
        Self { explanation: format!("{opening} {}", self.explanation), ..self }
    }

    /// The part that `job` has in a request. There is no `context` if that is unknown.
    pub fn of_job(job: &Build, context: Option<&Context>) -> Self {
        let has_succeeded = job.status == Status::Succeeded;
        if job.kind == JobKind::Benchmark {
            return Self::status(job, "It times a stored plan, and builds nothing.");
        }
        if has_succeeded && job.plan.is_none() {
            return Self::rejected(
                Tone::Idle,
                "plan removed",
                "It succeeded, and `gc` has since removed its plan.",
            );
        }
        if let Some(context) = context
            && let Some(role) =
                context.state.builds.iter().find_map(|it| Self::beside(job, it, context))
        {
            return role;
        }
        match (job.provisional, has_succeeded) {
            (true, true) => {
                Self::new(Tone::Idle, "built", "It is one step of its request, and not the result.")
            }
            _ => Self::status(job, ""),
        }
    }

    /// Its role, if it has one on the way to `result`.
    fn beside(job: &Build, result: &Build, context: &Context) -> Option<Self> {
        let is_result = result.job == job.job && result.status == Status::Succeeded;
        if let Some(search) = &result.batch_search
            && let Some(trial) = search.trials.iter().find(|trial| trial.job == job.job)
        {
            if is_result && search.max_batch == Some(trial.batch) {
                let opening = format!("The search picked this batch of {}.", trial.batch);
                return Some(Self::of_result(result, context).after(opening));
            }
            return Some(Self::of_batch(job, trial, search));
        }
        if let Some(tuning) = &result.tuning
            && let Some(trial) =
                tuning.candidates.iter().find(|it| it.job.as_ref() == Some(&job.job))
        {
            return Some(Self::of_candidate(trial, tuning.is_complete));
        }
        if result.job != job.job {
            return None;
        }
        if result.target != job.target {
            return Some(Self::status(job, format!("It builds for its twin {}.", result.target)));
        }
        if job.status == Status::Succeeded {
            return Some(Self::of_result(result, context));
        }
        let asked = context.state.asked.models.iter().find(|model| model.name == result.name)?;
        let wanted = asked.for_target(&result.target);
        Some(match (wanted.search, wanted.tuning) {
            (Some(_), _) => Self::status(job, "It is one trial of a search for the largest batch."),
            (_, Some(_)) => Self::status(job, "It is one candidate of a tuning."),
            (None, None) => Self::status(job, ""),
        })
    }

    fn of_batch(job: &Build, trial: &BatchTrial, search: &BatchSearch) -> Self {
        let opening = format!("A search tried this batch of {}.", trial.batch);
        let budget = size::show(search.budget_bytes);
        let taken = trial.memory.map_or("more".into(), size::show);
        let role = match (job.status, trial.fits) {
            (Status::Succeeded, true) => {
                Self::rejected(Tone::Idle, "trial, not picked", format!("It fits in {budget}."))
            }
            (Status::Succeeded, false) => Self::rejected(
                Tone::Warn,
                "trial, too large",
                format!("It takes {taken}, and the budget is {budget}."),
            ),
            _ => Self::status(job, ""),
        };
        role.after(opening)
    }

    pub fn of_candidate(trial: &Trial, is_complete: bool) -> Self {
        let why = trial.reason.as_deref().map(|why| sentence(why) + ".").unwrap_or_default();
        let role = match trial.verdict {
            Verdict::Best if is_complete => Self::new(Tone::Good, "picked", "It is the best."),
            Verdict::Best => Self::new(Tone::Idle, "best so far", ""),
            Verdict::Lost => Self::rejected(Tone::Idle, "trial, not picked", why),
            Verdict::OverLimit => Self::rejected(Tone::Warn, "trial, over a limit", why),
            Verdict::Failed => Self::rejected(Tone::Bad, "trial, failed", why),
            Verdict::Skipped => Self::rejected(Tone::Idle, "skipped", why),
        };
        role.after(format!("It is the candidate {} of a tuning.", trial.label()))
    }

    /// What became of one of a request's own builds.
    pub fn of_result(build: &Build, Context { state, is_visible }: &Context) -> Self {
        if build.status != Status::Succeeded || build.kind == JobKind::Benchmark {
            return Self::status(build, "");
        }
        let findings = Vec::from_iter(state.findings.iter().filter(|it| it.is_on(build)));
        if let Some(first) = findings.first() {
            let label =
                if first.check == Criterion::Lock { "not as locked" } else { "over budget" };
            let reasons = Vec::from_iter(findings.iter().map(|it| reason(it, *is_visible)));
            return Self::rejected(Tone::Bad, label, reasons.join(" "));
        }
        if state.asked.models.iter().any(|model| model.name == build.name && model.trial) {
            return Self::new(Tone::Good, "built", "Its request moves no tag.");
        }
        let is_missing = |other: &Build| {
            other.status != Status::Succeeded || state.findings.iter().any(|it| it.is_on(other))
        };
        // With `together`, a late target joins the tags of all the models, or of none.
        let lacks_partner = state.asked.together
            && state.builds.iter().any(|other| other.target == build.target && is_missing(other));
        match state.releases.iter().find(|it| it.name == build.name).filter(|_| !lacks_partner) {
            Some(release) if release.superseded => Self::new(
                Tone::Warn,
                "superseded",
                format!("A later request had given {} other plans.", release.tag),
            ),
            Some(release) => Self::new(
                Tone::Good,
                "released",
                format!("Its request released it as {}.", release.tag),
            ),
            None if state.finished.is_none() && !state.status.has_gone_wrong() => {
                Self::new(Tone::Idle, "built, waiting", "It waits for its request's other plans.")
            }
            None => {
                let mut culprits = state.builds.iter().filter(|other| is_missing(other));
                let culprit = culprits.find(|other| *is_visible || other.name == build.name);
                let which = culprit
                    .map_or("another plan".into(), |it| format!("{} for {}", it.name, it.target));
                let why = match state.status {
                    Status::Cancelled => "Its request was cancelled.".to_owned(),
                    _ => format!("It is not released, because {which} did not pass."),
                };
                Self::rejected(Tone::Warn, "held back", why)
            }
        }
    }
}

/// The message of a shared budget names the other models that share it.
fn reason(finding: &Finding, is_visible: bool) -> String {
    if finding.check == Criterion::SharedMemory && !is_visible {
        return "It is over the memory that its target's models share.".into();
    }
    format!("{}.", finding.message.trim_end_matches('.'))
}
