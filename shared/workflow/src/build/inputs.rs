//! Turns a model's settings into a spec and the files that it names.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempPath;
use tokio::task::JoinHandle;
use trtfarm_client::split::LocalFile;
use trtfarm_core::batch::BatchAxis;
use trtfarm_core::file::RelativePath;
use trtfarm_core::options::Dla;
use trtfarm_core::spec::{Options, Role, SINGLE_SAMPLES, Source, Spec};
use trtfarm_core::target::Target;
use trtfarm_core::{Context as _, Digest, Result};
use trtfarm_onnx::estimate::Outline;

use super::profiles::{profiles, warn_of_idle_dims};
use super::{calibration, options};
use crate::Context;
use crate::settings::{BuildSettings, MaxBatch};
use crate::source::{self, Graph, LocalModel, Location};

/// What is known before the targets are.
pub struct ParsedModel {
    /// `None` for a recipe, whose input may be anything.
    graph: Option<Graph>,
    /// The model, being hashed while the targets are found.
    model: JoinHandle<Result<LocalFile>>,
    options: Options,
    batch: Option<BatchAxis>,
}

/// The model that `--reference` names.
pub struct ReferenceModel {
    pub model: LocalModel,
    /// Of its graph's file, or of that and its weights' if it has any.
    pub digest: Digest,
}

impl ReferenceModel {
    async fn load(context: &Context<'_>, place: &str) -> Result<Self> {
        let graph = Graph::load(context, Location::parse(place)?).await?;
        let weights = graph.weights(context).await?;
        let mut digests = Vec::new();
        for path in std::iter::once(&graph.path).chain(weights.iter().map(|(_, path)| path)) {
            let file = source::known::read(context.home.clone(), path.clone()).await?;
            digests.push(file.index.file.sha256);
        }
        let digest = match digests[..] {
            [only] => only,
            _ => Digest::of_json("trtfarm reference 1", &digests),
        };
        Ok(Self { model: LocalModel { graph: Arc::new(graph), weights }, digest })
    }
}

/// All that a request is made from.
#[derive(Clone)]
pub struct BuildInputs {
    pub spec: Spec,
    pub files: Vec<Arc<Attached>>,
    pub graph: Option<Arc<Graph>>,
    /// Where each external weights file is on this host.
    pub weights: Vec<(RelativePath, PathBuf)>,
    pub reference: Option<Arc<ReferenceModel>>,
    /// Set if the batch is to be searched for. It is then 1 in `spec`.
    pub batch: Option<BatchAxis>,
    /// With --refit: identifies the graph apart from the values of its weights.
    pub outline: Option<Digest>,
}

/// A file that goes with a request.
pub struct Attached {
    pub local: Arc<LocalFile>,
    /// Set if it was made for the request.
    _temporary: Option<TempPath>,
}

impl Attached {
    pub async fn temporary(path: TempPath) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            local: Arc::new(LocalFile::read(&path).await?),
            _temporary: Some(path),
        }))
    }
}

impl BuildInputs {
    pub fn local_model(&self) -> Option<LocalModel> {
        Some(LocalModel { graph: self.graph.clone()?, weights: self.weights.clone() })
    }

    /// The file of batches to calibrate with.
    pub fn calibration(&self) -> Option<&Path> {
        let mut all = self.spec.sources.iter().zip(&self.files);
        let (_, file) = all.find(|(source, _)| source.role == Role::CalibrationData)?;
        Some(&file.local.path)
    }

    /// The model and its weights.
    pub fn model_files(&self) -> impl Iterator<Item = &Arc<LocalFile>> {
        let all = self.spec.sources.iter().zip(&self.files);
        all.filter(|(source, _)| matches!(source.role, Role::Model | Role::Weights))
            .map(|(_, file)| &file.local)
    }

    /// `batches` have the shapes that the plan is tuned for. For a search that is a batch of 1,
    /// since its other batches are not known yet.
    async fn add_calibration(&mut self, batches: TempPath) -> Result<()> {
        let file = Attached::temporary(batches).await?;
        let path = if self.batch.is_some() { Some(SINGLE_SAMPLES.parse()?) } else { None };
        self.spec.sources.push(Source {
            role: Role::CalibrationData,
            path,
            file: file.local.index.file,
        });
        self.files.push(file);
        Ok(())
    }
}

impl ParsedModel {
    pub async fn read(
        context: &Context<'_>,
        settings: &BuildSettings,
        location: Location,
    ) -> Result<Self> {
        let name = settings.search.batch_dim.as_deref();
        let (graph, path) = match settings.recipe.name {
            Some(_) => (None, source::any_file(context, &location).await?),
            None => {
                let graph = Graph::load(context, location).await?;
                let path = graph.path.clone();
                (Some(graph), path)
            }
        };
        let plan = &match &graph {
            Some(graph) => options::settle(&settings.plan, &graph.model, context.progress)?,
            None => settings.plan.clone(),
        };
        let mut inputs = graph.as_ref().map(|graph| graph.model.inputs.clone());
        let mut dims = plan.dim.clone();
        let mut batch = None;
        if settings.search.max_batch.is_some()
            && let Some(inputs) = &mut inputs
        {
            let axis = BatchAxis::of_model(inputs, name)?;
            *inputs = axis.settle(inputs, &mut dims);
            batch = Some(axis);
        }
        let mut options = Options {
            profiles: profiles(plan, &dims, inputs.as_deref())?,
            dla: plan.dla.map(|core| Dla { core, gpu_fallback: plan.gpu_fallback }),
            params: settings.recipe.param.iter().cloned().collect(),
            ..plan.options.clone()
        };
        if let Some(inputs) = &inputs {
            warn_of_idle_dims(context.progress, &plan.dim, inputs, &options.profiles);
        }
        if let Some(most) = settings.search.max_batch {
            let most = if let MaxBatch::Fixed(most) = most { most } else { 1 };
            options = batch
                .get_or_insert_with(|| BatchAxis::of_recipe(&options, name))
                .set(&options, most);
        }
        let model = tokio::spawn(source::known::read(context.home.clone(), path));
        Ok(Self { graph, model, options, batch: if settings.is_search() { batch } else { None } })
    }

    /// Finds and hashes every file, and checks the options against `targets`.
    pub async fn complete(
        self,
        context: &Context<'_>,
        settings: &BuildSettings,
        targets: &[Target],
    ) -> Result<BuildInputs> {
        let Self { graph, model, options, batch } = self;
        let plan = &settings.plan;
        let mut parts = Vec::new();
        let mut weights = Vec::new();
        if let Some(graph) = &graph {
            weights = graph.weights(context).await?;
            parts.extend(
                weights
                    .iter()
                    .map(|(name, path)| (Role::Weights, Some(name.clone()), path.clone())),
            );
        }
        for plugin in &plan.plugin {
            let path = source::local_file(plugin)?;
            parts.push((
                Role::Plugin,
                Some(path.file_name().unwrap_or_default().to_string_lossy().parse()?),
                path,
            ));
        }
        for (name, place) in &settings.recipe.file {
            parts.push((
                Role::File,
                Some(name.parse()?),
                source::any_file(context, &Location::parse(place)?).await?,
            ));
        }
        if let Some(cache) = &plan.calibration_cache {
            parts.push((Role::CalibrationCache, None, source::local_file(cache)?));
        }
        let samples = plan.calibration_data.as_deref().map(source::local_file).transpose()?;
        // A recipe gets the file as it is.
        if graph.is_none() {
            parts.extend(samples.clone().map(|path| (Role::CalibrationData, None, path)));
        }

        let spec = Spec { sources: Vec::new(), options, recipe: settings.recipe.name.clone() };
        let reference = match &settings.verify.reference {
            Some(place) => Some(Arc::new(ReferenceModel::load(context, place).await?)),
            None => None,
        };
        let graph = graph.map(Arc::new);
        let outline = match graph.as_ref().filter(|_| spec.options.refit) {
            Some(graph) => Some(Outline::open(&graph.path, &graph.location.to_string())?.digest()),
            None => None,
        };
        let mut inputs =
            BuildInputs { spec, files: Vec::new(), graph, weights, reference, batch, outline };
        let mut files =
            vec![(Role::Model, None, model.await.context("could not read the model")??)];
        for (role, path, here) in parts {
            files.push((role, path, source::known::read(context.home.clone(), here).await?));
        }
        for (role, path, local) in files {
            inputs.spec.sources.push(Source { role, path, file: local.index.file });
            inputs.files.push(Arc::new(Attached { local: Arc::new(local), _temporary: None }));
        }
        if let Some(graph) = inputs.graph.clone() {
            let (declared, options) = (&graph.model.inputs, &inputs.spec.options);
            let batches = match samples {
                Some(path) => Some(calibration::from_samples(&path, declared, options)?),
                None if plan.seeded_calibration => Some(calibration::seeded(declared, options)?),
                None => None,
            };
            if let Some(batches) = batches {
                inputs.add_calibration(batches).await?;
            }
        }
        inputs.spec.validate()?;
        if let Some(graph) = &inputs.graph {
            options::check(&inputs.spec, &graph.model, targets, context.progress)?;
        }
        Ok(inputs)
    }
}
