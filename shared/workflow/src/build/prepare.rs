//! Checks everything that can be checked before anything is sent, cheapest first.

use trtfarm_core::key::spec_digest;
use trtfarm_core::limits::Limits;
use trtfarm_core::name::Name;
use trtfarm_core::selector::Selector;
use trtfarm_core::target::Target;
use trtfarm_core::{Code, Digest, Problem, Result};

use super::inputs::{BuildInputs, ParsedModel};
use crate::Context;
use crate::project::{ModelRequest, TargetRequest};
use crate::settings::BuildSettings;
use crate::source::Location;

/// Gives the targets that a selector matches, for the model with a name.
pub(super) type Resolver<'a> = &'a dyn Fn(&Name, &Selector) -> Result<Vec<Target>>;

/// A model whose files have been read, and whose targets are known.
pub struct PreparedModel<'a> {
    pub name: &'a Name,
    pub(super) variants: Vec<Variant<'a>>,
    /// For the tag, the plans of all variants count as those of the one with this index.
    pub(super) base: usize,
    /// What each selector came to.
    pub matches: Vec<(&'a TargetRequest, Vec<Target>)>,
}

/// The targets for which a model is built with the same settings.
pub(super) struct Variant<'a> {
    pub settings: &'a BuildSettings,
    pub inputs: BuildInputs,
    pub targets: Vec<Target>,
}

impl PreparedModel<'_> {
    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.variants.iter().flat_map(|variant| &variant.targets)
    }

    /// Identifies each way in which it is built, whatever the target.
    pub fn spec_digests(&self) -> impl Iterator<Item = Digest> {
        self.variants.iter().map(|variant| spec_digest(&variant.inputs.spec))
    }

    /// The requests whose selectors match `target`.
    pub(super) fn requests_for<'s>(
        &'s self,
        target: &'s Target,
    ) -> impl Iterator<Item = &'s TargetRequest> {
        self.matches.iter().filter(|(_, targets)| targets.contains(target)).map(|(asked, _)| *asked)
    }

    pub(super) fn is_optional(&self, target: &Target) -> bool {
        self.requests_for(target).all(|asked| asked.optional)
    }

    pub(super) fn limits(&self, target: &Target) -> Limits {
        self.requests_for(target).fold(Limits::default(), |all, asked| all.and(asked.limits))
    }
}

fn is_alike(one: &TargetRequest, other: &TargetRequest) -> bool {
    one.model == other.model && one.settings == other.settings
}

/// The first of each kind among a model's targets.
fn distinct(model: &ModelRequest) -> Vec<&TargetRequest> {
    let mut firsts: Vec<&TargetRequest> = Vec::new();
    for asked in &model.targets {
        if !firsts.iter().any(|first| is_alike(first, asked)) {
            firsts.push(asked);
        }
    }
    firsts
}

/// Models whose files on this host have been checked. The farm has been asked nothing yet.
pub struct Unresolved<'a> {
    /// With each, an item for each distinct way of building it, unless that takes a download.
    models: Vec<(&'a ModelRequest, Vec<Option<ParsedModel>>)>,
    is_project: bool,
}

/// Among a project's models, an error must say whose it is.
fn naming(model: &ModelRequest, is_project: bool, mut problem: Problem) -> Problem {
    if is_project {
        problem.message = format!("{}: {}", model.name, problem.message);
    }
    problem
}

impl<'a> Unresolved<'a> {
    pub async fn read(
        context: &Context<'_>,
        requests: &'a [ModelRequest],
        is_project: bool,
    ) -> Result<Self> {
        let mut models = Vec::new();
        for model in requests {
            let mut parsed = Vec::new();
            for asked in distinct(model) {
                parsed.push(match Location::parse(&asked.model)? {
                    here @ Location::Path(_) => {
                        let read = ParsedModel::read(context, &asked.settings, here).await;
                        Some(read.map_err(|problem| naming(model, is_project, problem))?)
                    }
                    _ => None,
                });
            }
            models.push((model, parsed));
        }
        Ok(Self { models, is_project })
    }

    /// Finds each model's targets, downloads what is not here, and hashes every file.
    pub async fn resolve(
        self,
        context: &Context<'_>,
        resolver: Resolver<'_>,
    ) -> Result<Vec<PreparedModel<'a>>> {
        let mut models = Vec::new();
        for (model, parsed) in self.models {
            let prepared = prepare(context, model, parsed, resolver).await;
            models.push(prepared.map_err(|problem| naming(model, self.is_project, problem))?);
        }
        Ok(models)
    }
}

async fn prepare<'a>(
    context: &Context<'_>,
    model: &'a ModelRequest,
    parsed: Vec<Option<ParsedModel>>,
    resolver: Resolver<'_>,
) -> Result<PreparedModel<'a>> {
    let mut matches = Vec::new();
    for asked in &model.targets {
        let targets = match resolver(&model.name, &asked.selector) {
            _ if asked.idle => Vec::new(),
            Err(Problem { code: Code::NoSuchTarget, message, .. }) if asked.optional => {
                context.progress.warn(&format!(
                    "{}: skipping optional `{}`: {message}",
                    model.name, asked.label
                ));
                Vec::new()
            }
            targets => targets?,
        };
        matches.push((asked, targets));
    }
    let meter = context.progress.meter(&model.name.to_string());
    let mut variants = Vec::new();
    let mut base = 0;
    for (first, parsed) in distinct(model).into_iter().zip(parsed) {
        let targets = targets_like(first, &matches, &variants)?;
        let parsed = match parsed {
            Some(parsed) => parsed,
            None => {
                ParsedModel::read(context, &first.settings, Location::parse(&first.model)?).await?
            }
        };
        meter.show("reading the model", "");
        let inputs = meter.ticking(parsed.complete(context, &first.settings, &targets)).await?;
        if model.targets.iter().any(|asked| asked.is_base && is_alike(asked, first)) {
            base = variants.len();
        }
        variants.push(Variant { settings: &first.settings, inputs, targets });
    }
    Ok(PreparedModel { name: &model.name, variants, base, matches })
}

/// The targets that are built as `first` is. None of them may belong to another variant.
fn targets_like(
    first: &TargetRequest,
    matches: &[(&TargetRequest, Vec<Target>)],
    others: &[Variant<'_>],
) -> Result<Vec<Target>> {
    let mut targets = Vec::new();
    for (asked, matched) in matches.iter().filter(|(asked, _)| is_alike(asked, first)) {
        for target in matched {
            if others.iter().any(|other| other.targets.contains(target)) {
                let message =
                    format!("`{}` and another of its targets both match {target}", asked.label);
                return Err(Problem::new(Code::Ambiguous, message).hint(
                    "A target has one plan. Narrow a selector, or give both the same settings.",
                ));
            }
            if !targets.contains(target) {
                targets.push(target.clone());
            }
        }
    }
    Ok(targets)
}
