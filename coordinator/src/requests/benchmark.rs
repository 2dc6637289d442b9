//! Has a release's plans timed on their devices.

use trtfarm_core::api::{NewBenchmark, RequestState, Submission, Variation};
use trtfarm_core::benchmark::{BenchmarkOptions, BenchmarkRequest};
use trtfarm_core::record::{Effect, Manifest};
use trtfarm_core::selector::Selector;
use trtfarm_core::token::TokenRole;
use trtfarm_core::{Code, Problem, Result};

use super::Requests;
use crate::auth::Caller;
use crate::dispatch;

impl Requests {
    pub async fn benchmark(&self, caller: &Caller, asked: NewBenchmark) -> Result<RequestState> {
        let NewBenchmark { name, tag, revision, targets, layers, priority } = asked;
        caller.allow(&[TokenRole::Submit])?;
        caller.allow_reading(&name, &tag)?;
        let revision = self.releases.numbered(&name, &tag, revision).await?;
        let mut plans = self.releases.manifests(&revision).await?;
        let offers = self.intake.directory.offers(&[]).await?;
        if targets.is_empty() {
            let refusal = |it: &Manifest| dispatch::to_time(&it.spec, &it.target, &offers).err();
            // If none can be timed they all stay, and the request is refused with the reason.
            if plans.iter().any(|plan| refusal(plan).is_none()) {
                plans.retain(|plan| refusal(plan).is_none());
            }
        } else {
            let known = Vec::from_iter(plans.iter().map(|plan| plan.target.clone()));
            let chosen = Selector::resolve(&targets, &known)?;
            plans.retain(|plan| chosen.contains(&plan.target));
        }
        let Some(first) = plans.first() else {
            return Err(Problem::new(Code::NotFound, format!("{name}:{tag} has no plan")));
        };

        let chosen = plans.iter().map(|plan| &plan.target);
        let mut submission = Submission::new(name, tag, first.spec.clone(), chosen);
        submission.trial = true;
        submission.priority = priority;
        let options = BenchmarkOptions { layers, ..BenchmarkOptions::default() };
        for plan in plans {
            let id = plan.target.id();
            let benchmark = Some(BenchmarkRequest { manifest: revision.manifests[id], options });
            let usual = Variation::new(id.clone(), plan.spec, None);
            submission.variations.push(Variation { benchmark, ..usual });
        }
        self.accept(caller, vec![(Effect::Trial, submission)], None, false).await
    }
}
