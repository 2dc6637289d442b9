//! Turns the flags of `build` into a spec and the files that it names.

use std::path::PathBuf;

use tempfile::TempPath;
use trtfarm_client::upload::LocalFile;
use trtfarm_core::file::RelativePath;
use trtfarm_core::options::Dla;
use trtfarm_core::shape::{self, Named, Profile, Shape, Tensor};
use trtfarm_core::spec::{Options, Role, Source, Spec};
use trtfarm_core::target::Target;
use trtfarm_core::{Problem, Result};

use crate::args::{Build, Tuning};
use crate::context::Context;
use crate::source::{self, Graph, Location};

/// What is known before the targets are.
pub struct Draft {
    /// `None` for a recipe, whose input may be anything.
    graph: Option<Graph>,
    path: PathBuf,
    options: Options,
}

/// All that a request is made from.
pub struct Order {
    pub spec: Spec,
    pub files: Vec<LocalFile>,
    pub graph: Option<Graph>,
    /// Where each external weights file is on this host.
    pub weights: Vec<(RelativePath, PathBuf)>,
    /// Those of the files that were made for this request.
    pub temporary: Vec<TempPath>,
}

impl Draft {
    pub async fn read(context: &Context<'_>, args: &Build, location: Location) -> Result<Self> {
        let tuning = &args.tuning;
        let (graph, path) = match args.recipe.name {
            Some(_) => (None, source::any_file(context, &location).await?),
            None => {
                let graph = Graph::load(context, location).await?;
                let path = graph.path.clone();
                (Some(graph), path)
            }
        };
        let options = Options {
            profiles: profiles(tuning, graph.as_ref().map(|graph| &graph.model.inputs[..]))?,
            precision: tuning.precision,
            workspace: tuning.workspace,
            tactic_sources: tuning.tactic_sources.iter().copied().collect(),
            optimization_level: tuning.optimization_level,
            no_tf32: tuning.no_tf32,
            dla: tuning.dla.map(|core| Dla { core, gpu_fallback: tuning.gpu_fallback }),
            compat: tuning.compat,
            version_compatible: tuning.version_compatible,
            params: args.recipe.param.iter().cloned().collect(),
        };
        Ok(Self { graph, path, options })
    }

    /// Checks the precision against `targets`, and finds and hashes every file.
    pub async fn complete(
        self,
        context: &Context<'_>,
        args: &Build,
        targets: &[Target],
    ) -> Result<Order> {
        let (Self { graph, path, mut options }, tuning) = (self, &args.tuning);
        let (mut parts, mut weights, mut temporary) =
            (vec![(Role::Model, None, path)], Vec::new(), Vec::new());
        if let Some(graph) = &graph {
            let (own, calibrated) = (
                graph.model.precision(),
                tuning.calibration_data.is_some() || tuning.calibration_cache.is_some(),
            );
            if let Some(precision) = options.precision {
                targets.iter().try_for_each(|target| precision.check(own, calibrated, target))?;
            }
            // Asking for what the model has anyway is the same request as not asking.
            options.precision.take_if(|precision| *precision == own);
            weights = graph.weights(context).await?;
            parts.extend(
                weights
                    .iter()
                    .map(|(name, path)| (Role::Weights, Some(name.clone()), path.clone())),
            );
        }
        for plugin in &tuning.plugin {
            let path = source::local_file(plugin)?;
            parts.push((
                Role::Plugin,
                Some(path.file_name().unwrap_or_default().to_string_lossy().parse()?),
                path,
            ));
        }
        for (name, place) in &args.recipe.file {
            parts.push((
                Role::File,
                Some(name.parse()?),
                source::any_file(context, &Location::parse(place)?).await?,
            ));
        }
        if let Some(cache) = &tuning.calibration_cache {
            parts.push((Role::CalibrationCache, None, source::local_file(cache)?));
        }
        if let Some(data) = &tuning.calibration_data {
            let mut path = source::local_file(data)?;
            // A recipe gets the file as it is.
            if let Some(graph) = &graph {
                let batches = super::reference::calibration_batches(
                    &path,
                    &graph.model.inputs,
                    &options.profiles,
                )?;
                path = batches.to_path_buf();
                temporary.push(batches);
            }
            parts.push((Role::CalibrationData, None, path));
        }

        let (mut files, mut spec) =
            (Vec::new(), Spec { sources: Vec::new(), options, recipe: args.recipe.name.clone() });
        for (role, path, here) in parts {
            let file = LocalFile::read(&here).await?;
            spec.sources.push(Source { role, path, file: file.index.file });
            files.push(file);
        }
        spec.validate().map(|()| Order { spec, files, graph, weights, temporary })
    }
}

/// One profile for each `--profile`, or else one. A recipe's `inputs` are not known here.
fn profiles(tuning: &Tuning, inputs: Option<&[Tensor]>) -> Result<Vec<Profile>> {
    let one = |settings: &Vec<Named<Shape>>| {
        let (mut shapes, mut dims) = (tuning.shape.clone(), tuning.dim.clone());
        for Named(name, shape) in settings {
            let is_input =
                inputs.is_none_or(|inputs| inputs.iter().any(|input| input.name == *name));
            match shape.0[..] {
                [extent] if !is_input => {
                    dims.retain(|Named(other, _)| other != name);
                    dims.push(Named(name.clone(), extent));
                }
                _ => {
                    shapes.retain(|Named(other, _)| other != name);
                    shapes.push(Named(name.clone(), shape.clone()));
                }
            }
        }
        match inputs {
            Some(inputs) => shape::resolve(inputs, &shapes, &dims),
            None if dims.is_empty() => {
                Ok(shapes.into_iter().map(|Named(name, shape)| (name, shape)).collect())
            }
            None => Err(Problem::input("--dim needs an ONNX model, whose axes have names")
                .hint("Give a recipe --shape.")),
        }
    };
    let plain = [Vec::new()];
    let all = if tuning.profile.is_empty() { &plain[..] } else { &tuning.profile };
    all.iter().map(one).filter(|profile| !profile.as_ref().is_ok_and(Profile::is_empty)).collect()
}
