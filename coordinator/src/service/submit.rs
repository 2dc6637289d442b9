//! Accepting a request: each target is a cache hit, joins a job, or starts one.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use trtfarm_core::api::{Build, Lookup, Prospect, Submission};
use trtfarm_core::check::{Check, run_key};
use trtfarm_core::fleet::Offer;
use trtfarm_core::id::{JobId, Serial};
use trtfarm_core::job::Job;
use trtfarm_core::key::{build_key, spec_digest};
use trtfarm_core::name::Namespace;
use trtfarm_core::record::{self, Effect, Format, JobRecord, Request, RequestedBuild};
use trtfarm_core::selector::Selector;
use trtfarm_core::spec::Role;
use trtfarm_core::{Code, Digest, Problem, Result, dispatch};

use super::Coordinator;
use super::access::Caller;
use crate::{new_serial, now};

const MAX_SELECTORS: usize = 1000;
/// How many unfinished jobs a token may have, unless it says otherwise.
const MAX_QUEUED: usize = 10_000;
/// The most JSON that one part of a stored record may be.
pub const MAX_PART_BYTES: usize = 4 << 20;

pub fn too_large(what: &str) -> Problem {
    Problem::new(Code::TooLarge, format!("{what} is past the limit of 4 MiB"))
        .hint("Large data belongs in files.")
}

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
        let (id, offers) = (new_serial(), self.offers_for(submission).await?);
        let (mut files, mut digests) = (BTreeSet::new(), BTreeSet::new());
        for Offer { target, builder, .. } in &offers {
            let (spec, check) = (submission.spec_for(target), submission.check_for(target));
            check.map(Check::validate).transpose()?;
            files.extend(
                spec.sources
                    .iter()
                    .map(|source| source.file)
                    .chain(check.and_then(|check| check.cases)),
            );
            digests.insert(build_key(spec, target, builder));
        }
        digests.extend(files.iter().map(|file| file.sha256));
        self.check_queue(caller, submission, offers.len()).await?;
        let namespace = &submission.name.namespace;
        let accept = async {
            try_join_all(files.into_iter().map(|file| self.require_file(namespace, file))).await?;
            self.record_request(caller, id, submission, &offers, effect).await
        };
        self.relying(namespace, digests, accept).await
    }

    /// Cache hits are not counted, so they are served however long the queue is.
    async fn check_queue(
        &self,
        caller: &Caller,
        submission: &Submission,
        targets: usize,
    ) -> Result<()> {
        let Some((_, token)) = &caller.token else { return Ok(()) };
        let (limit, open) = (
            token.max_queued.unwrap_or(MAX_QUEUED),
            self.mirror().contents().queue.count_of(&token.id),
        );
        if open + targets <= limit {
            return Ok(());
        }
        let (Lookup { missing, targets, .. }, mut new) = (self.look_up(submission).await?, 0);
        for Prospect { target, key, .. } in targets.iter().filter(|it| missing.contains(&it.target))
        {
            let running = self
                .running(&submission.name.namespace, run_key(*key, submission.check_for(target)))
                .await?;
            new += usize::from(running.1.is_none());
        }
        if new == 0 || open + new <= limit {
            return Ok(());
        }
        Err(Problem::new(
            Code::QueueFull,
            format!("this token has {open} unfinished jobs, and may have {limit}"),
        )
        .hint("Wait for some or cancel them, or use a token made with a higher --max-queued."))
    }

    /// The number of a run key's last job, and that job if it has not ended.
    async fn running(
        &self,
        namespace: &Namespace,
        key: Digest,
    ) -> Result<(u64, Option<JobRecord>)> {
        let Some((number, job)) = self.store.latest_run(namespace, key).await? else {
            return Ok((0, None));
        };
        Ok((number, self.store.outcome(&job.id).await?.is_none().then_some(job)))
    }

    async fn record_request(
        &self,
        caller: &Caller,
        id: Serial,
        submission: &Submission,
        offers: &[Offer],
        effect: Effect,
    ) -> Result<Vec<Build>> {
        let Submission { name, tag, spec, .. } = submission;
        try_join_all(offers.iter().map(|offer| self.import(submission, offer))).await?;
        let answers =
            try_join_all(offers.iter().map(|offer| self.answer(caller, &id, submission, offer)))
                .await?;
        let others = answers.iter().filter(|answer| answer.job.name != *name);
        try_join_all(others.map(|answer| self.store.share_job(&answer.job.id, &name.model)))
            .await?;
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
            submitter: caller.token_id(),
            effect,
            budgets: submission
                .budgets
                .clone()
                .into_iter()
                .filter(|(id, _)| offers.iter().any(|it| it.target.id() == id))
                .collect(),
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
            self.metrics.requested(hit.is_some(), joined);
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
        if record::encode(&submission.metadata).len() > MAX_PART_BYTES {
            return Err(too_large("a plan's metadata"));
        }
        let offers = self.offers(&submission.targets).await?;
        let targets =
            Selector::resolve(&submission.targets, &super::offers::distinct_targets(&offers))?;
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
            if record::encode(spec).len() > MAX_PART_BYTES {
                return Err(too_large("the list of a build's files and options"));
            }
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
        caller: &Caller,
        request: &Serial,
        submission: &Submission,
        offer @ Offer { target, builder, .. }: &Offer,
    ) -> Result<Answer> {
        let namespace = &submission.name.namespace;
        let (spec, rebuild) = (submission.spec_for(target), submission.rebuilds(target));
        let key = build_key(spec, target, builder);
        // A job fills its key before it ends. Reading in the other order could miss both.
        let check = submission.check_for(target);
        let (last, running) = self.running(namespace, run_key(key, check)).await?;
        let hit = self.store.hit(namespace, key).await?;
        if let Some((_, digest)) = hit.filter(|_| !rebuild)
            && self.passes(namespace, digest, check).await?
        {
            let job = self.record(&self.store.manifest(namespace, digest).await?.job).await?;
            return Ok(Answer { job: (*job).clone(), hit: Some(digest), joined: false });
        }

        let generation = hit.map_or(1, |(generation, _)| generation + u64::from(rebuild));
        let proposal = JobRecord {
            submitter: caller.token_id(),
            request: Some(request.clone()),
            ..proposal(submission, offer, generation)
        };
        let id = proposal.id.clone();
        let job = match running {
            Some(job) => job,
            None => self.store.start_run(last + 1, proposal).await?,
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
        submitter: None,
        request: None,
        created: now(),
    }
}
