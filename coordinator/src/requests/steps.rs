//! Starts the jobs of a managed request.

use trtfarm_core::api::Variation;
use trtfarm_core::benchmark::BenchmarkRequest;
use trtfarm_core::job::JobKind;
use trtfarm_core::managed::{JobRole, JobStep, ManagedRequest, StepId, Taken};
use trtfarm_core::{Digest, Result};
use trtfarm_store::RequestRef;

use super::Requests;
use super::intake::{Answer, Found, Origin, Wanted, Work};
use crate::new_serial;

fn origin(request: &ManagedRequest, step: JobStep) -> Origin {
    Origin {
        submitter: request.submitter.clone(),
        request: RequestRef::Managed(request.id.clone()),
        provisional: request.is_provisional(&request.models[step.model]),
    }
}

impl Requests {
    /// `from_twin` is the manifest of the plan that a twin has built, if one has.
    pub(super) async fn start_job(
        &self,
        request: &ManagedRequest,
        step: JobStep,
        own: Variation,
        from_twin: Option<Digest>,
    ) -> Result<Taken> {
        let model = &request.models[step.model];
        let target = &model.targets[step.target];
        let on_twin = target.twin.as_ref().filter(|_| step.role == JobRole::Twin).map(|twin| {
            let mut own = own.clone();
            own.spec.options = twin.tuning.apply(&own.spec.options);
            Wanted { asked: &model.asked, offer: &twin.offer, own }
        });
        let wanted = Wanted { asked: &model.asked, offer: &target.offer, own };
        let start = async {
            let mut found = self.intake.survey(&wanted).await?;
            let mut wanted = &wanted;
            if found.lacks_plan() {
                if let Some(on_twin) = &on_twin {
                    wanted = on_twin;
                    found = self.intake.survey(on_twin).await?;
                } else if let (Some(_), Found::Nothing { work, .. }) = (from_twin, &mut found) {
                    *work = Work::of(JobKind::Verify, from_twin);
                }
            }
            let answer = self.intake.answer(wanted, found, &origin(request, step)).await?;
            self.record_job(request, step, answer).await
        };
        let keys = on_twin.iter().chain([&wanted]).map(Wanted::key);
        let needed = vec![(wanted.namespace().clone(), keys.chain(from_twin).collect())];
        self.store.protecting(&new_serial(&self.clock), needed, start).await
    }

    pub(super) async fn start_benchmark(
        &self,
        request: &ManagedRequest,
        step: JobStep,
        plan: BenchmarkRequest,
    ) -> Result<Taken> {
        let model = &request.models[step.model];
        let offer = &model.targets[step.target].offer;
        let own = model.asked.for_target(&offer.target);
        let wanted = Wanted { asked: &model.asked, offer, own };
        let start = async {
            let answer = self.intake.start_benchmark(&wanted, plan, &origin(request, step)).await?;
            self.record_job(request, step, answer).await
        };
        let needed = vec![(wanted.namespace().clone(), [plan.manifest].into())];
        self.store.protecting(&new_serial(&self.clock), needed, start).await
    }

    async fn record_job(
        &self,
        request: &ManagedRequest,
        step: JobStep,
        answer: Answer,
    ) -> Result<Taken> {
        self.intake.file_job(&request.models[step.model].asked, &answer).await?;
        let hit = answer.hit.map(|plan| plan.digest);
        let taken = Taken::Job { job: answer.job.id, hit, joined: answer.joined };
        self.record_step(request, StepId::Job(step), taken).await
    }
}
