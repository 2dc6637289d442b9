//! Accepting a request: each target is a cache hit, joins a job, or starts one.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use trtfarm_core::api::{Build, Lookup, Prospect, Submission};
use trtfarm_core::check::{Check, run_key};
use trtfarm_core::fleet::Offer;
use trtfarm_core::id::JobId;
use trtfarm_core::job::Job;
use trtfarm_core::key::{build_key, spec_digest};
use trtfarm_core::name::Namespace;
use trtfarm_core::record::{Effect, Format, JobRecord, Request, RequestedBuild};
use trtfarm_core::selector::Selector;
use trtfarm_core::spec::Role;
use trtfarm_core::{Digest, Problem, Result, dispatch};

use super::Coordinator;
use super::access::Caller;
use crate::{new_serial, now};

const MAX_SELECTORS: usize = 1000;

/// What answers for one target.
struct Answer {
    job: JobRecord,
    hit: Option<Digest>,
    joined: bool,
}

impl Coordinator {
    pub async fn submit(&self, caller: &Caller, submission: &Submission) -> Result<Vec<Build>> {
        let effect = match submission.trial {
            true => Effect::Trial,
            false if submission.spec.has(Role::Plan) => Effect::Import,
            false => Effect::Release,
        };
        self.accept(caller, submission, effect).await
    }

    pub(super) async fn accept(
        &self,
        caller: &Caller,
        submission: &Submission,
        effect: Effect,
    ) -> Result<Vec<Build>> {
        let id = new_serial();
        let Submission { name, tag, spec, .. } = submission;
        let offers = self.offers_for(submission).await?;
        let mut files = BTreeSet::new();
        for Offer { target, .. } in &offers {
            let check = submission.check_for(target);
            check.map(Check::validate).transpose()?;
            files.extend(submission.spec_for(target).sources.iter().map(|source| source.file));
            files.extend(check.and_then(|check| check.cases));
        }
        try_join_all(files.into_iter().map(|file| self.require_file(&name.namespace, file)))
            .await?;

        try_join_all(offers.iter().map(|offer| self.import(submission, offer))).await?;
        let answers =
            try_join_all(offers.iter().map(|offer| self.answer(submission, offer))).await?;
        let requested = |Answer { job, hit, .. }: &Answer| RequestedBuild {
            target: job.target.id().clone(),
            job: job.id.clone(),
            hit: *hit,
            optional: submission.optional.contains(job.target.id()),
        };
        let request = Request {
            format: Format::default(),
            order: submission.order.clone().filter(|order| *order < id),
            id,
            name: name.clone(),
            tag: tag.clone(),
            spec: submission.set.unwrap_or_else(|| spec_digest(spec)),
            builds: answers.iter().map(requested).collect(),
            submitter: caller.token_id.clone(),
            effect,
        };
        self.store.open_request(&request).await?;

        for Answer { job, .. } in answers.iter().filter(|answer| answer.hit.is_none()) {
            // The request is stored, so the reconciler queues the job if this cannot.
            if let Err(problem) =
                self.board.enqueue(&Job { priority: submission.priority, ..job.queued() }).await
            {
                tracing::warn!(job = %job.id, "not queued yet: {problem}");
            }
        }
        // A job that ended before the request was stored did not see it waiting.
        self.settle(&request).await?;

        let view = async |Answer { job, hit, joined }: Answer| {
            let build = match hit {
                Some(manifest) => self.hit_view(&job, manifest).await?,
                None => self.view(&job).await?,
            };
            let optional = effect != Effect::Fill && submission.optional.contains(job.target.id());
            Ok(Build { name: name.clone(), shared: joined, optional, ..build })
        };
        try_join_all(answers.into_iter().map(view)).await
    }

    /// The targets for which a request would need work. Nothing need have been uploaded.
    pub async fn look_up(&self, submission: &Submission) -> Result<Lookup> {
        let (namespace, mut missing, mut targets) = (&submission.name.namespace, vec![], vec![]);
        for Offer { target, builder, recipe, .. } in self.offers_for(submission).await? {
            let key = build_key(submission.spec_for(&target), &target, &builder);
            match self.store.hit(namespace, key).await?.filter(|_| !submission.rebuilds(&target)) {
                Some((_, manifest))
                    if self.passes(namespace, manifest, submission.check_for(&target)).await? => {}
                _ => missing.push(target.clone()),
            }
            targets.push(Prospect { key, free_memory: self.free_memory(&target), recipe, target });
        }
        Ok(Lookup { missing, targets, order: new_serial() })
    }

    /// Whether some verification of `manifest` meets `check`.
    pub(super) async fn passes(
        &self,
        namespace: &Namespace,
        manifest: Digest,
        check: Option<&Check>,
    ) -> Result<bool> {
        let Some(check) = check else { return Ok(true) };
        Ok(self
            .store
            .verifications(namespace, manifest)
            .await?
            .iter()
            .any(|done| check.is_met_by(&done.measurement)))
    }

    /// The offer that will serve each target of a request.
    async fn offers_for(&self, submission: &Submission) -> Result<Vec<Offer>> {
        submission.spec.validate()?;
        if !(1..=MAX_SELECTORS).contains(&submission.targets.len()) {
            return Err(Problem::input(format!("a request needs 1 to {MAX_SELECTORS} targets")));
        }
        let offers = self.offers().await?;
        let targets =
            Selector::resolve(&submission.targets, &super::fleet::distinct_targets(&offers))?;
        let is_stray = |id| targets.iter().all(|target| target.id() != id);
        if let Some(stray) = submission.variations.iter().find(|one| is_stray(&one.target)) {
            return Err(Problem::input(format!(
                "{} has a variation, and is not among the targets",
                stray.target
            )));
        }
        let choose = |target| {
            let spec = submission.spec_for(target);
            spec.validate()?;
            if spec.has(Role::Plan) && (submission.rebuilds(target) || spec.recipe.is_some()) {
                return Err(Problem::input("an imported plan has no model to build")
                    .hint("Leave out `rebuild` and `recipe`."));
            }
            dispatch::offer_for(spec, submission.check_for(target), target, &offers).cloned()
        };
        targets.iter().map(choose).collect()
    }

    async fn answer(
        &self,
        submission: &Submission,
        offer @ Offer { target, builder, .. }: &Offer,
    ) -> Result<Answer> {
        let namespace = &submission.name.namespace;
        let (spec, rebuild) = (submission.spec_for(target), submission.rebuilds(target));
        let key = build_key(spec, target, builder);
        // A job fills its key before it ends. Reading in the other order could miss both.
        let check = submission.check_for(target);
        let latest = self.store.latest_run(namespace, run_key(key, check)).await?;
        let running = match &latest {
            Some((_, job)) if self.store.outcome(&job.id).await?.is_none() => Some(job.clone()),
            _ => None,
        };
        let hit = self.store.hit(namespace, key).await?;
        if let Some((_, digest)) = hit.filter(|_| !rebuild)
            && self.passes(namespace, digest, check).await?
        {
            let job = self.record(&self.store.manifest(namespace, digest).await?.job).await?;
            return Ok(Answer { job: (*job).clone(), hit: Some(digest), joined: false });
        }

        let generation = hit.map_or(1, |(generation, _)| generation + u64::from(rebuild));
        let proposal = proposal(submission, offer, generation);
        let id = proposal.id.clone();
        let job = match running {
            Some(job) => job,
            None => {
                self.store.start_run(latest.map_or(1, |(number, _)| number + 1), proposal).await?
            }
        };
        self.store.add_job(&job).await?;
        Ok(Answer { joined: job.id != id, job, hit: None })
    }
}

/// A new job for one of a request's targets.
pub(super) fn proposal(
    submission: &Submission,
    Offer { target, builder, .. }: &Offer,
    generation: u64,
) -> JobRecord {
    let spec = submission.spec_for(target);
    JobRecord {
        format: Format::default(),
        id: JobId { serial: new_serial(), namespace: submission.name.namespace.clone() },
        key: build_key(spec, target, builder),
        generation,
        check: submission.check_for(target).cloned(),
        name: submission.name.clone(),
        spec: spec.clone(),
        target: target.clone(),
        builder: builder.clone(),
        priority: submission.priority,
        time_limit_seconds: submission.time_limit_seconds,
        created: now(),
    }
}
