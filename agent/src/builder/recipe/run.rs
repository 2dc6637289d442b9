//! A recipe as one target's builder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use trtfarm_base::text::{join, shell_word};
use trtfarm_core::fleet::{BuilderId, Feature};
use trtfarm_core::recipe::{RecipeInfo, StandardOption};
use trtfarm_core::record::PlanMemory;
use trtfarm_core::shape::{self, Named, Profile};
use trtfarm_core::spec::{Role, Spec};
use trtfarm_core::target::Target;
use trtfarm_core::{Code, Context, Digest, Problem, Result};
use trtfarm_host::toolchain::{Interface, Toolchain};
use trtfarm_onnx::Model;
use trtfarm_process::Launch;

use super::definition::Produces;
use super::listed::Recipe;
use super::step::Step;
use super::template::{self, Command, Values};
use super::values::{self, EXPORTED};
use super::{failure, outputs, scripts};
use crate::builder::child::Finished;
use crate::builder::context::{COMPANIONS, JobContext, PLAN, source_path};
use crate::builder::error::JobError;
use crate::builder::interface::{Builder, Built, Ran, SharedBuilder, Timetable};
use crate::builder::protocol::{Benchmarked, Run, Timed};

/// A builder for each of the owner's recipes that serves `target`. `onnx` is that target's own.
pub fn builders(
    recipes: &[Arc<Recipe>],
    target: &Target,
    toolchain: &Toolchain,
    onnx: &SharedBuilder,
) -> Vec<SharedBuilder> {
    let (has, lacks) = match toolchain.interface {
        Interface::Python => ("python", "trtexec"),
        Interface::Trtexec => ("trtexec", "python"),
    };
    let serves = |recipe: &&Arc<Recipe>| recipe.serves(target) && !recipe.mentions(lacks);
    let builder = |recipe: &Arc<Recipe>| -> SharedBuilder {
        let mut fixed_values = recipe.fixed_values.clone();
        fixed_values.insert(has.into(), toolchain.program.to_string_lossy().into_owned());
        Arc::new(RecipeBuilder::new(recipe.clone(), fixed_values, onnx))
    };
    recipes.iter().filter(serves).map(builder).collect()
}

struct RecipeBuilder {
    recipe: Arc<Recipe>,
    info: RecipeInfo,
    /// The placeholders that are the same for every job.
    fixed_values: Values,
    /// The builder that takes over, if the recipe produces ONNX.
    next: Option<SharedBuilder>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct BuildReport {
    settings: BTreeMap<String, serde_json::Value>,
    memory: PlanMemory,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct VerifyReport {
    io: Option<u64>,
    latency_ms: Option<f64>,
    activations: Option<u64>,
}

#[async_trait]
impl Builder for RecipeBuilder {
    fn id(&self) -> BuilderId {
        let Recipe { definition_digest, scripts_digest, .. } = &*self.recipe;
        let parts = (definition_digest, scripts_digest, self.next.as_ref().map(|next| next.id()));
        BuilderId {
            name: BuilderId::name_for(Some(self.recipe.name())),
            revision: Digest::of_json("trtfarm recipe 1", &parts).to_string(),
        }
    }

    fn features(&self) -> BTreeSet<Feature> {
        self.next.iter().flat_map(|next| next.features()).collect()
    }

    fn recipe(&self) -> Option<RecipeInfo> {
        Some(self.info.clone())
    }

    async fn build(&self, job: &JobContext<'_>) -> Result<Built, JobError> {
        let definition = &self.recipe.definition;
        self.admit(job).await?;
        self.lay_out(job).context("could not prepare the recipe's files")?;
        job.journal().phase(&format!("running the recipe {}", definition.name));
        let run = self.call(job, Step::Build, &definition.build).await?;
        let report: BuildReport = outputs::check(definition, job)
            .and_then(|()| outputs::report(job.folder, Step::Build))
            .map_err(|what| failure::false_success(job, Step::Build, &what, &run))?;
        failure::keep_build_failure(job, &run).context("could not write in the job's folder")?;

        let mut built = match &self.next {
            Some(next) => {
                let spec = for_exported_model(job)?;
                next.build(&JobContext { model: EXPORTED, spec: &spec, ..*job }).await?
            }
            None => Built { memory: report.memory, ..Built::default() },
        };
        built.peak.host = built.peak.host.max(run.peak.host);
        built.peak.device = built.peak.device.max(run.peak.device);
        let params = self.info.values(job.spec)?.into_iter();
        let params: Values = params.map(|(name, value)| (format!("param.{name}"), value)).collect();
        built.extension =
            definition.extension.as_ref().and_then(|text| template::fill(text, &params));
        built.settings.extend(params.into_iter().map(|(name, value)| (name, value.into())));
        for (name, value) in report.settings {
            built.settings.entry(name).or_insert(value);
        }
        Ok(built)
    }

    async fn verify(&self, job: &JobContext<'_>, runs: &[Run]) -> Result<Ran, JobError> {
        if let Some(next) = &self.next {
            return next
                .verify(&JobContext { spec: &without_recipe(job.spec), ..*job }, runs)
                .await;
        }
        let command = self.recipe.definition.verify.as_ref().ok_or_else(|| {
            let message = format!("the recipe `{}` cannot run its plans", self.recipe.name());
            Problem::new(Code::Unsupported, message)
                .hint("Leave out --require, or have its owner add a `verify` command.")
        })?;
        self.admit(job).await?;
        let run = self.call(job, Step::Verify, command).await?;
        let VerifyReport { io, latency_ms, activations } =
            outputs::report(job.folder, Step::Verify)
                .map_err(|what| failure::false_success(job, Step::Verify, &what, &run))?;
        Ok(Ran { io, latency_ms, activations, peak: run.peak, ..Ran::default() })
    }

    /// A plan that the recipe's own program made has only the latency that its verifier reports.
    async fn benchmark(
        &self,
        job: &JobContext<'_>,
        timetable: &Timetable,
    ) -> Result<Benchmarked, JobError> {
        if let Some(next) = &self.next {
            let job = JobContext { spec: &without_recipe(job.spec), ..*job };
            return next.benchmark(&job, timetable).await;
        }
        let median_ms = self.verify(job, &[]).await?.latency_ms.ok_or_else(|| {
            Problem::new(Code::Unsupported, "the recipe's verify command reports no latency")
                .hint("Have its owner add `latency_ms` to its report.")
        })?;
        let timed = Timed { median_ms, runs_per_second: 1000.0 / median_ms, ..Timed::default() };
        Ok(Benchmarked { runs: vec![timed], ..Benchmarked::default() })
    }
}

impl RecipeBuilder {
    fn new(recipe: Arc<Recipe>, fixed_values: Values, onnx: &SharedBuilder) -> Self {
        let next = (recipe.definition.produces == Produces::Onnx).then(|| onnx.clone());
        let mut info = recipe.definition.info();
        for (option, feature) in [
            (StandardOption::Profiles, Feature::Profiles),
            (StandardOption::CalibrationData, Feature::CalibrationData),
        ] {
            if next.as_ref().is_some_and(|next| !next.features().contains(&feature)) {
                info.options.remove(&option);
            }
        }
        Self { recipe, info, fixed_values, next }
    }

    /// The owner's rules hold whatever the coordinator sends, and the scripts must still be those
    /// that are in the job's key.
    async fn admit(&self, job: &JobContext<'_>) -> Result<()> {
        self.info.check(job.spec)?;
        RecipeInfo::check_target(job.spec, job.target)?;
        let recipe = self.recipe.clone();
        let now = tokio::task::spawn_blocking(move || scripts::digest(&recipe.scripts)).await;
        if now.context("could not read the recipe's scripts")?? == self.recipe.scripts_digest {
            return Ok(());
        }
        let name = self.recipe.name();
        Err(Problem::environment(format!("the scripts of the recipe `{name}` have changed"))
            .hint("Restart its agent, which then offers the new revision."))
    }

    /// Makes the folders, and gives the inputs the extensions that the recipe's program expects.
    fn lay_out(&self, job: &JobContext<'_>) -> std::io::Result<()> {
        let definition = &self.recipe.definition;
        let at = |path: &str| job.folder.join(path);
        let input = at(&values::input_path(definition));
        for folder in [input.with_file_name(""), at(EXPORTED).with_file_name(""), at(COMPANIONS)] {
            fs::create_dir_all(folder)?;
        }
        // A job may be built again with other settings, and must not pass on what was left.
        for left in [PLAN, EXPORTED] {
            let _ = fs::remove_file(at(left));
        }
        let files = job.spec.sources(Role::File).map(|source| {
            let name = source.path.as_ref().map_or("", |name| name.as_str());
            (at(&source_path(source)), at(&values::file_path(definition, name)))
        });
        for (from, to) in files.chain([(at(job.model), input)]) {
            if from.exists() {
                fs::rename(from, to)?;
            }
        }
        Ok(())
    }

    /// Runs a command, which must succeed, in an empty folder.
    async fn call(
        &self,
        job: &JobContext<'_>,
        step: Step,
        command: &Command,
    ) -> Result<Finished, JobError> {
        let folder = std::path::absolute(job.folder).context("could not find the job's folder")?;
        let work =
            tempfile::tempdir_in(&folder).context("could not make a folder for the recipe")?;
        let mut values =
            values::of_job(&self.recipe.definition, step, job.spec, job.target, &folder);
        let params = self.info.values(job.spec)?.into_iter();
        values.extend(params.map(|(name, value)| (format!("param.{name}"), value)));
        values.extend(self.fixed_values.clone());
        let _ = fs::remove_file(folder.join(step.report()));

        let mut words = command.fill(&values);
        if words[0].contains(std::path::is_separator) {
            let program = std::path::Path::new(&values["recipe"]).join(&words[0]);
            words[0] = program.to_string_lossy().into_owned();
        }
        let shown = join(words.iter().map(|word| shell_word(word)), " ");
        job.journal().note(format_args!("running {shown}"));
        let mut launch = Launch::new(&words[0]);
        launch.args(&words[1..]).folder(work.path());
        launch.env("PYTHONUNBUFFERED", "1").env("PYTHONDONTWRITEBYTECODE", "1");
        for (name, value) in &values {
            launch.env(template::variable(name), value);
        }

        let mut run = job.supervisor.run(step.role(), launch, None, |_| {}).await?;
        if step == Step::Build {
            run.was_building(job.spec, job.spec.options.workspace);
        }
        failure::check(job, step, &run)?;
        Ok(run)
    }
}

fn without_recipe(spec: &Spec) -> Spec {
    let mut spec = Spec { recipe: None, ..spec.clone() };
    spec.options.params.clear();
    spec
}

/// The request as it would be for the exported model itself, whose fixed inputs are in no profile.
fn for_exported_model(job: &JobContext<'_>) -> Result<Spec> {
    let model = Model::open(&job.folder.join(EXPORTED), "the model that the recipe exported")?;
    let mut spec = without_recipe(job.spec);
    for profile in &mut spec.options.profiles {
        let shapes = std::mem::take(profile).into_iter().map(|(name, shape)| Named(name, shape));
        *profile = shape::resolve(&model.inputs, &Vec::from_iter(shapes), &[])?;
    }
    spec.options.profiles.retain(|profile: &Profile| !profile.is_empty());
    Ok(spec)
}
