//! Uploads what a request needs, and hands it to the farm.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use tokio::sync::OnceCell;
use trtfarm_client::Client;
use trtfarm_client::download::Transfer;
use trtfarm_core::api::{Builds, Lookup, NewRequest, Submission};
use trtfarm_core::batch::{BatchEstimate, SearchRequest};
use trtfarm_core::job::Priority;
use trtfarm_core::lock::ProjectLock;
use trtfarm_core::name::{Name, Namespace, Tag};
use trtfarm_core::provenance::Note;
use trtfarm_core::spec::Spec;
use trtfarm_core::target::Target;
use trtfarm_core::{Code, Problem, Result};

use super::check::{self, Aim, Computed, References};
use super::inputs::{Attached, BuildInputs};
use super::prepare::{PreparedModel, Variant};
use super::vet;
use crate::Context;
use crate::predictor::Predictor;

/// Once the farm has answered, a short break in the link need not fail the command.
pub(super) const RETRY_DEADLINE: Duration = Duration::from_secs(90);
/// Each `gc` that is running can take a file once, between its upload and the request.
const UPLOAD_RETRIES: usize = 8;
/// A search aims by the line through these. The larger is so large that whatever does not grow
/// with the batch is lost beside what does.
const ESTIMATED_BATCHES: [u64; 2] = [2, 1024];

/// What holds for every model of a request.
pub struct Placement {
    /// With none, nothing is released.
    pub tag: Option<Tag>,
    /// Whether the models' tags move all at once or not at all.
    pub together: bool,
    pub note: Note,
    pub rebuild: bool,
    /// Whether to build even what cannot possibly fit its device.
    pub force: bool,
    pub priority: Priority,
    pub time_limit: Option<Duration>,
}

pub struct Submitter<'a> {
    context: &'a Context<'a>,
    pub(super) client: Client,
    pub(super) models: &'a [PreparedModel<'a>],
    placement: Placement,
    /// Every file that the request names.
    files: RefCell<Vec<(Namespace, Arc<Attached>)>>,
    /// What [`Self::vet`] came to.
    vetted: OnceCell<Result<()>>,
}

impl<'a> Submitter<'a> {
    pub fn new(
        context: &'a Context<'a>,
        client: &Client,
        models: &'a [PreparedModel<'a>],
        placement: Placement,
    ) -> Self {
        let client = client.with_retries_for(RETRY_DEADLINE);
        Self {
            context,
            client,
            models,
            placement,
            files: RefCell::default(),
            vetted: OnceCell::new(),
        }
    }

    /// A submission that asks for no check and no search.
    pub(super) fn plain(&self, name: &Name, variant: &Variant<'_>) -> Submission {
        let Placement { tag, note, rebuild, priority, time_limit, .. } = &self.placement;
        let spec = variant.inputs.spec.clone();
        Submission {
            rebuild: *rebuild,
            priority: *priority,
            time_limit_seconds: time_limit.map(|limit| limit.as_secs_f64().ceil() as u64),
            trial: tag.is_none(),
            note: note.clone(),
            build_on: variant.settings.build_on.clone(),
            graph: variant.inputs.outline,
            ..Submission::new(name.clone(), tag.clone().unwrap_or_default(), spec, &variant.targets)
        }
    }

    /// Refuses the request if any of its models cannot possibly fit its device.
    pub async fn vet(&self) -> Result<()> {
        if self.placement.force {
            return Ok(());
        }
        let vet_all = async || {
            try_join_all(self.models.iter().map(|model| self.vet_model(model))).await.map(drop)
        };
        self.vetted.get_or_init(vet_all).await.clone()
    }

    /// A plan that is stored has run on its device, and so has one that is to be refitted.
    async fn vet_model(&self, model: &PreparedModel<'_>) -> Result<()> {
        for variant in &model.variants {
            if let Some(graph) = &variant.inputs.graph
                && variant.targets.iter().any(|target| target.is_device())
            {
                let Lookup { mut missing, targets, .. } =
                    self.client.look_up(&self.plain(model.name, variant)).await?;
                missing.retain(|own| !targets.iter().any(|it| it.target == *own && it.refits));
                vet::refuse(self.context, graph, &variant.inputs.spec, &missing).await?;
            }
        }
        Ok(())
    }

    /// From here on the farm needs nothing more of this process.
    pub async fn submit(&self, lock: Option<ProjectLock>) -> Result<Builds> {
        let models = try_join_all(self.models.iter().map(|model| self.stage_model(model))).await?;
        let models = models.into_iter().flatten().collect();
        let request = NewRequest { models, lock, together: self.placement.together };
        for _ in 0..UPLOAD_RETRIES {
            match self.send(&request).await {
                Err(Problem { code: Code::MissingFile, .. }) => {}
                answer => return answer,
            }
            // A file that the store had at the upload has been collected since.
            let files = self.files.borrow().clone();
            for (namespace, file) in files {
                self.client.upload(&namespace, &file.local, &|_| {}).await?;
            }
        }
        self.send(&request).await
    }

    async fn send(&self, request: &NewRequest) -> Result<Builds> {
        match (&request.models[..], &request.lock) {
            ([], _) => Ok(Builds { request: None, builds: Vec::new() }),
            // Coordinators of every release take this.
            ([only], None) if only.is_plain() => self.client.submit(only).await,
            _ => match self.client.make_request(request).await {
                Err(Problem { code: Code::NotFound, .. }) => {
                    let message =
                        "this farm cannot run a search, budgets or several models as one request";
                    Err(Problem::new(Code::Unsupported, message).hint("Upgrade its coordinators."))
                }
                state => Ok(state?.into()),
            },
        }
    }

    /// For downloading the plans, which hold most of their models' weights unchanged.
    pub fn transfer(&self) -> Transfer {
        let transfer = Transfer::default();
        let variants = self.models.iter().flat_map(|model| &model.variants);
        for file in variants.flat_map(|variant| variant.inputs.model_files()) {
            transfer.reuse.expect(&file.path, &file.index);
        }
        transfer
    }

    /// One submission for all of a model's targets, if it has any.
    async fn stage_model(&self, model: &PreparedModel<'_>) -> Result<Option<Submission>> {
        let has_warned = Cell::new(false);
        let mut staged = Vec::new();
        for variant in model.variants.iter().filter(|variant| !variant.targets.is_empty()) {
            staged.push((variant, self.stage(model.name, variant, &has_warned).await?));
        }
        let base = &model.variants[model.base];
        let mut whole = match &staged[..] {
            [] => return Ok(None),
            [(_, only)] if only.spec == base.inputs.spec => only.clone(),
            _ => {
                let mut whole = self.plain(model.name, base);
                whole.targets = model.targets().map(Into::into).collect();
                for (variant, own) in &staged {
                    whole.variations.extend(variant.targets.iter().map(|it| own.for_target(it)));
                }
                whole
            }
        };
        for target in model.targets() {
            let id = target.id();
            let limits = model.limits(target);
            let of_search =
                model.requests_for(target).filter_map(|it| it.settings.search.memory).min();
            if let Some(bytes) = limits.memory.or(of_search).or(limits.shared_memory) {
                whole.budgets.insert(id.clone(), bytes);
            }
            if limits.is_set() {
                whole.limits.insert(id.clone(), limits);
            }
            if model.is_optional(target) {
                whole.optional.push(id.clone());
            }
        }
        Ok(Some(whole))
    }

    /// Makes one variant's submission, and uploads all that it names unless it is a cache hit. The
    /// farm is asked about it first, so what that would refuse is refused before any upload.
    async fn stage(
        &self,
        name: &Name,
        variant: &Variant<'_>,
        has_warned: &Cell<bool>,
    ) -> Result<Submission> {
        let Variant { settings, inputs, .. } = variant;
        let meter = self.context.progress.meter(&name.to_string());
        let mut submission = self.plain(name, variant);
        submission.search = inputs.batch.as_ref().map(|axis| SearchRequest {
            memory: settings.search.memory,
            axis: Some(axis.clone()),
            axis_name: settings.search.batch_dim.clone(),
            ..SearchRequest::default()
        });
        let Aim { check, on_cpu, lookup } =
            check::aim(&self.client, &mut submission, variant).await?;
        let missing = &lookup.missing;
        if !missing.is_empty() {
            self.vet().await?;
        }
        // A reference takes time, and a plan that has matched before needs none.
        let is_compared =
            |it: &Target| it.is_device() || submission.check_ahead_of_time || on_cpu.contains(it);
        let needs_reference = missing.iter().any(is_compared);
        let surveys = self.prepare_for_fp16(&inputs.spec, &lookup);

        let mut files = inputs.files.clone();
        if !missing.is_empty() {
            let compute = async {
                let Some(aimed) = check.filter(|_| needs_reference) else {
                    return Ok(Computed::default());
                };
                let context = self.context;
                let references = References { context, meter: &meter, variant, aimed, surveys };
                references.add_to(&mut submission).await
            };
            let (computed, ()) = tokio::try_join!(compute, self.upload(name, &inputs.files))?;
            if let Some(lack) = computed.lack
                && !has_warned.replace(true)
            {
                self.context
                    .progress
                    .warn(&format!("{}, so plans will be run and not compared", lack.message));
                lack.hint.iter().for_each(|hint| self.context.progress.hint(hint));
            }
            for file in computed.files {
                self.client.upload(&name.namespace, &file.local, &|_| {}).await?;
                files.push(file);
            }
            if let Some(search) = &mut submission.search {
                search.estimates = self.estimates(inputs).await;
            }
            check::extend_to_cpu(&mut submission, &on_cpu);
        }
        self.files
            .borrow_mut()
            .extend(files.into_iter().map(|file| (name.namespace.clone(), file)));
        Ok(submission)
    }

    async fn upload(&self, name: &Name, files: &[Arc<Attached>]) -> Result<()> {
        let meter = self.context.progress.meter(&name.to_string());
        let total = files.iter().map(|file| file.local.index.file.size).sum();
        let count = |bytes| meter.count("storing the model", bytes, Some(total));
        for file in files {
            self.client.upload(&name.namespace, &file.local, &count).await?;
        }
        Ok(())
    }

    /// Warns of each agent that would build FP16 blindly. Returns whether any needs a survey.
    fn prepare_for_fp16(&self, spec: &Spec, lookup: &Lookup) -> bool {
        if !spec.lowers_to_fp16() || spec.recipe.is_some() {
            return false;
        }
        let mut needs_survey = false;
        for prospect in lookup.targets.iter().filter(|it| lookup.missing.contains(&it.target)) {
            let target = &prospect.target;
            if prospect.has_safe_fp16 {
                // A refit needs none, and an agent that has ONNX Runtime makes its own if it must build.
                let can_wait = prospect.refits && prospect.checks_on_cpu;
                needs_survey |= !spec.options.is_strongly_typed(target) && !can_wait;
            } else {
                let progress = self.context.progress;
                progress.warn(&format!("the agent for {target} keeps no unsafe node in FP32"));
                progress.hint("Upgrade trtfarm on it, and on the farm's coordinators.");
            }
        }
        needs_survey
    }

    /// An estimate only saves builds, so one that cannot be made is done without.
    async fn estimates(&self, inputs: &BuildInputs) -> Vec<BatchEstimate> {
        let (Some(graph), Some(axis)) = (&inputs.graph, &inputs.batch) else { return Vec::new() };
        let predictor = match Predictor::open(self.context, graph).await {
            Ok(predictor) => predictor,
            Err(problem) => {
                self.context
                    .progress
                    .warn(&format!("the search starts with no estimate: {problem}"));
                return Vec::new();
            }
        };
        let mut estimates = Vec::new();
        for batch in ESTIMATED_BATCHES {
            let shapes = axis.shapes(&inputs.spec.options, batch);
            if let Ok(estimate) = predictor.at(&shapes, inputs.spec.precision()).await {
                let total = estimate.total().expected;
                estimates.push(BatchEstimate {
                    batch,
                    total,
                    io: estimate.io,
                    largest_elements: estimate.largest_elements,
                });
            }
        }
        estimates
    }
}
