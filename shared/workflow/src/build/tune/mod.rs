//! Prepares a tuning's candidates just as `build` would each of them, so that building the chosen
//! one is a cache hit, and hands them to the farm as one request.

mod candidates;

use std::collections::BTreeMap;
use std::sync::Arc;

use trtfarm_base::text::join;
use trtfarm_client::Client;
use trtfarm_core::api::{Build, Builds, NewRequest, Submission, Variation};
use trtfarm_core::batch::SearchRequest;
use trtfarm_core::check::Check;
use trtfarm_core::job::Priority;
use trtfarm_core::limits::Limits;
use trtfarm_core::name::{Name, Tag};
use trtfarm_core::precision::Precision;
use trtfarm_core::target::Target;
use trtfarm_core::tune::{Candidate, MAX_CANDIDATES, Trial, TuneRequest, Tuning};
use trtfarm_core::{Code, Problem, Result};

pub use self::candidates::TuneSettings;
use self::candidates::settings_of;
use super::check::{self, References};
use super::inputs::{Attached, BuildInputs, ParsedModel};
use super::options;
use super::prepare::{Resolver, Variant};
use super::submit::RETRY_DEADLINE;
use crate::predictor::{Predictor, largest_shapes};
use crate::project::{ModelRequest, Saver, TargetRequest};
use crate::settings::{BuildSettings, MaxBatch};
use crate::source::{Graph, Location};
use crate::{Context, Meter};

/// One candidate, for any target.
struct Prepared {
    precision: Precision,
    batch: Option<u64>,
    settings: BuildSettings,
    inputs: BuildInputs,
}

impl Prepared {
    fn unchecked(&self) -> Candidate {
        Candidate {
            precision: self.precision,
            batch: self.batch,
            spec: self.inputs.spec.clone(),
            check: None,
            least_memory: None,
            refused: None,
        }
    }
}

/// The targets of one model that have the same settings and limits.
struct Group<'a> {
    name: &'a Name,
    /// What each selector came to.
    matches: Vec<(&'a TargetRequest, Vec<Target>)>,
    limits: Limits,
    graph: Graph,
    candidates: Vec<Prepared>,
}

impl Group<'_> {
    fn targets(&self) -> impl Iterator<Item = &Target> {
        self.matches.iter().flat_map(|(_, targets)| targets)
    }

    /// One that has no targets yet.
    fn submission(&self, priority: Priority) -> Submission {
        let spec = self.candidates[0].inputs.spec.clone();
        let usual = Submission::new(self.name.clone(), Tag::default(), spec, []);
        Submission { trial: true, priority, ..usual }
    }

    fn refusal(&self, candidate: &Prepared, target: &Target) -> Option<String> {
        options::refusal(&candidate.inputs.spec, &self.graph.model, target).map(|it| it.message)
    }
}

pub struct Tuner<'a> {
    context: &'a Context<'a>,
    settings: &'a TuneSettings,
    groups: Vec<Group<'a>>,
}

async fn read(context: &Context<'_>, model: &str, settings: &BuildSettings) -> Result<BuildInputs> {
    settings.check()?;
    let parsed = ParsedModel::read(context, settings, Location::parse(model)?).await?;
    parsed.complete(context, settings, &[]).await
}

impl<'a> Tuner<'a> {
    /// Finds the targets, and reads the files of every candidate. Nothing is sent yet.
    pub async fn prepare(
        context: &'a Context<'a>,
        requests: &'a [ModelRequest],
        settings: &'a TuneSettings,
        resolver: Resolver<'_>,
    ) -> Result<Self> {
        let mut tuner = Self { context, settings, groups: Vec::new() };
        for ModelRequest { name, targets } in requests {
            for asked in targets.iter().filter(|asked| !asked.idle) {
                match resolver(name, &asked.selector) {
                    Err(Problem { code: Code::NoSuchTarget, message, .. }) if asked.optional => {
                        let label = &asked.label;
                        context
                            .progress
                            .warn(&format!("{name}: skipping optional `{label}`: {message}"));
                    }
                    targets => tuner.add(name, asked, targets?).await?,
                }
            }
        }
        Ok(tuner)
    }

    async fn add(
        &mut self,
        name: &'a Name,
        asked: &'a TargetRequest,
        mut targets: Vec<Target>,
    ) -> Result<()> {
        let is_taken = |target: &Target| {
            self.groups.iter().any(|it| it.name == name && it.targets().any(|own| own == target))
        };
        targets.retain(|target| !is_taken(target));
        let is_alike = |group: &&mut Group<'_>| {
            let first = group.matches[0].0;
            (group.name, &first.model, first.limits) == (name, &asked.model, asked.limits)
                && first.settings == asked.settings
        };
        if let Some(group) = self.groups.iter_mut().find(is_alike) {
            group.matches.push((asked, targets));
            return Ok(());
        }
        if asked.settings.recipe.name.is_some() {
            return Err(Problem::new(Code::Unsupported, format!("{name} is built by a recipe"))
                .hint("`tune` takes ONNX models. Pick another with --name."));
        }
        // A limit on the command line takes the place of the project's budget.
        let (own, budget) = (self.settings.limits, asked.limits);
        let limits = Limits {
            memory: own.memory.or(budget.memory).or(budget.shared_memory),
            shared_memory: None,
            latency_ms: own.latency_ms.or(budget.latency_ms),
            error: own.error.or(budget.error),
        };
        let graph = Graph::load(self.context, Location::parse(&asked.model)?).await?;
        let precisions = self.settings.precisions_for(&asked.settings, &graph.model);
        let batches = self.settings.batches_for(&asked.settings, &graph.model);
        if precisions.len() * batches.len() > MAX_CANDIDATES {
            let message =
                format!("a tuning takes at most {MAX_CANDIDATES} precisions times batches");
            return Err(Problem::new(Code::TooLarge, message).hint("Give --batch fewer."));
        }
        let mut candidates = Vec::new();
        for precision in precisions {
            for &batch in &batches {
                let most = batch.map(MaxBatch::Fixed);
                let settings =
                    settings_of(&asked.settings, &graph.model, precision, most, limits.error);
                let inputs = read(self.context, &asked.model, &settings).await?;
                candidates.push(Prepared { precision, batch, settings, inputs });
            }
        }
        self.groups.push(Group {
            name,
            matches: vec![(asked, targets)],
            limits,
            graph,
            candidates,
        });
        Ok(())
    }

    pub fn target_count(&self) -> usize {
        self.groups.iter().flat_map(Group::targets).count()
    }

    /// Computes the references, uploads, and makes the request.
    pub async fn submit(&self, client: &Client, priority: Priority) -> Result<Builds> {
        let client = client.with_retries_for(RETRY_DEADLINE);
        // What the farm would refuse is refused before any reference is computed.
        for group in &self.groups {
            let unchecked = Vec::from_iter(group.candidates.iter().map(Prepared::unchecked));
            let mut submission = group.submission(priority);
            self.add_targets(&mut submission, group, &unchecked);
            client.look_up(&submission).await?;
        }
        let mut models: Vec<Submission> = Vec::new();
        for group in &self.groups {
            let meter = self.context.progress.meter(&group.name.to_string());
            let (candidates, files) = self.candidates(group, &meter).await?;
            let distinct = BTreeMap::from_iter(files.iter().map(|it| (it.local.index.file, it)));
            let total = distinct.keys().map(|file| file.size).sum();
            let count = |bytes| meter.count("storing the model", bytes, Some(total));
            for file in distinct.values() {
                client.upload(&group.name.namespace, &file.local, &count).await?;
            }
            if models.last().is_none_or(|last| last.name != *group.name) {
                models.push(group.submission(priority));
            }
            let submission = models.last_mut().expect("one has just been seen or added");
            self.add_targets(submission, group, &candidates);
        }
        Ok(client.make_request(&NewRequest::of(models)).await?.into())
    }

    fn add_targets(
        &self,
        submission: &mut Submission,
        group: &Group<'_>,
        candidates: &[Candidate],
    ) {
        for target in group.targets() {
            submission.targets.push(target.into());
            submission.variations.push(self.variation(group, candidates, target));
        }
    }

    fn variation(&self, group: &Group<'_>, candidates: &[Candidate], target: &Target) -> Variation {
        let for_target = |(candidate, prepared): (&Candidate, &Prepared)| Candidate {
            refused: group.refusal(prepared, target),
            ..candidate.clone()
        };
        let first = &group.candidates[0];
        let candidates = candidates.iter().zip(&group.candidates).map(for_target).collect();
        Variation {
            tuning: Some(TuneRequest {
                candidates,
                limits: group.limits,
                goal: self.settings.goal,
            }),
            build_on: first.settings.build_on.clone(),
            graph: first.inputs.outline,
            ..Variation::new(target.id().clone(), first.inputs.spec.clone(), None)
        }
    }

    /// A group's candidates with their checks and estimates, and every file that those name.
    async fn candidates(
        &self,
        group: &Group<'_>,
        meter: &Meter,
    ) -> Result<(Vec<Candidate>, Vec<Arc<Attached>>)> {
        // An estimate only saves builds, so one that cannot be made is done without.
        let predictor = Predictor::open(self.context, &group.graph).await.ok();
        let mut candidates = Vec::new();
        let mut files = Vec::new();
        for alike in group.candidates.chunk_by(|one, other| one.precision == other.precision) {
            let can_build =
                group.targets().any(|target| group.refusal(&alike[0], target).is_none());
            let checks = match can_build {
                true => Some(self.checks(group, &alike[0], meter, &mut files).await?),
                false => None,
            };
            for prepared @ Prepared { batch, inputs, .. } in alike {
                let mut least_memory = None;
                if let Some((predictor, profile)) =
                    predictor.as_ref().zip(inputs.spec.options.profiles.first())
                {
                    let estimate =
                        predictor.at(&largest_shapes(profile), inputs.spec.precision()).await;
                    least_memory = estimate.ok().map(|it| it.total().low);
                }
                files.extend(inputs.files.iter().cloned());
                let check = checks.as_ref().and_then(|it| check_at(it, *batch));
                candidates.push(Candidate { check, least_memory, ..prepared.unchecked() });
            }
        }
        Ok((candidates, files))
    }

    /// A submission with the checks for every batch of one precision, as a search would have them.
    async fn checks(
        &self,
        group: &Group<'_>,
        first: &Prepared,
        meter: &Meter,
        files: &mut Vec<Arc<Attached>>,
    ) -> Result<Submission> {
        let mut settings = first.settings.clone();
        settings.search.max_batch = first.batch.map(|_| MaxBatch::Auto);
        let inputs = read(self.context, &group.matches[0].0.model, &settings).await?;
        let spec = inputs.spec.clone();
        let is_weakly_typed = |target: &Target| !spec.options.is_strongly_typed(target);
        let surveys = spec.lowers_to_fp16() && group.targets().any(is_weakly_typed);
        let mut submission = Submission::new(group.name.clone(), Tag::default(), spec, []);
        let search = |axis| SearchRequest { axis: Some(axis), ..SearchRequest::default() };
        submission.search = inputs.batch.clone().map(search);
        let variant = Variant { settings: &settings, inputs, targets: Vec::new() };
        let aimed = check::comparison(&variant).await?.expect("an ONNX model can be compared");
        let references =
            References { context: self.context, meter, variant: &variant, aimed, surveys };
        files.extend(references.add_to(&mut submission).await?.files);
        Ok(submission)
    }

    /// Refuses, before anything is built, a choice that the project file could not hold.
    pub fn check_saving(&self) -> Result<()> {
        for (asked, targets) in self.groups.iter().flat_map(|group| &group.matches) {
            if targets.len() > 1 {
                let message = format!(
                    "`{}` matches {} targets, each of which gets a choice of its own",
                    asked.label,
                    targets.len()
                );
                return Err(Problem::new(Code::Ambiguous, message).hint(format!(
                    "To save them, name them one by one: {}.",
                    join(targets, ", ")
                )));
            }
        }
        Ok(())
    }

    /// Writes down each target's choice, and returns what it wrote.
    pub fn save(&self, saver: &mut Saver, builds: &[Build]) -> Result<Vec<String>> {
        let mut saved = Vec::new();
        for group in &self.groups {
            for (asked, targets) in &group.matches {
                let build =
                    builds.iter().find(|it| it.name == *group.name && targets.contains(&it.target));
                let tuning = build.and_then(|it| it.tuning.as_ref()).filter(|it| it.is_complete);
                let Some(best) = tuning.and_then(Tuning::best) else { continue };
                saver.set_tuned(group.name, &asked.label, &chosen(group, best))?;
                saved.push(format!("{} for {} on {}", best.label(), group.name, asked.label));
            }
        }
        Ok(saved)
    }
}

fn check_at(checks: &Submission, batch: Option<u64>) -> Option<Check> {
    match checks.search.as_ref().zip(batch) {
        Some((search, batch)) => search.check_at(batch).cloned(),
        None => checks.check.clone(),
    }
}

/// The settings with which `build` makes the plan of `best`.
fn chosen(group: &Group<'_>, best: &Trial) -> BuildSettings {
    let is_it = |it: &&Prepared| (it.precision, it.batch) == (best.precision, best.batch);
    let prepared = group.candidates.iter().find(is_it).expect("the farm chooses among those sent");
    let mut settings = prepared.settings.clone();
    let options = &mut settings.plan.options;
    options.optimization_level = options.optimization_level.or(best.settings.optimization_level);
    options.preview.extend(best.settings.preview.clone());
    options.tactic_sources.extend(best.settings.tactic_sources.clone());
    settings
}
