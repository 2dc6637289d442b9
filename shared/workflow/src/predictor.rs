//! Runs the prediction for one model, at any number of shapes.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::task::spawn_blocking;
use trtfarm_core::precision::Precision;
use trtfarm_core::shape::{Profile, Shape};
use trtfarm_core::{Code, Context as _, Digest, Problem, Result};
use trtfarm_estimate::Estimate;
use trtfarm_onnx::estimate::Outline;
use trtfarm_onnx::estimate::observe::{self, Observed};
use trtfarm_onnx::reference::Reference;
use trtfarm_tensors::Array;

use crate::Context;
use crate::source::{Graph, LocalModel};

/// One size for each axis of each input.
pub type Shapes = BTreeMap<String, Vec<u64>>;

pub fn largest_shapes(profile: &Profile) -> Shapes {
    let sizes = |shape: &Shape| shape.0.iter().map(|axis| axis.max).collect();
    profile.iter().map(|(name, shape)| (name.clone(), sizes(shape))).collect()
}

#[derive(Clone)]
pub struct Predictor {
    loaded: Arc<Loaded>,
    observed: Option<Arc<Observed>>,
}

struct Loaded {
    outline: Outline,
    /// ONNX Runtime's.
    library: PathBuf,
    /// The precision that the model's types give it.
    own: Precision,
}

impl Predictor {
    /// Reads the graph without its weights. Fails if ONNX Runtime is not installed.
    pub async fn open(context: &Context<'_>, graph: &Graph) -> Result<Self> {
        let library = context.onnx_runtime().await.library()?.ok_or_else(|| {
            Problem::environment("an estimate needs ONNX Runtime, which is not installed here").hint(
                "Run `trtfarm toolchain install onnxruntime`, or name its library in ORT_DYLIB_PATH.",
            )
        })?;
        Self::with_library(library, graph).await
    }

    /// The same for another model, with no second search for ONNX Runtime.
    pub async fn open_other(&self, graph: &Graph) -> Result<Self> {
        Self::with_library(self.loaded.library.clone(), graph).await
    }

    async fn with_library(library: PathBuf, graph: &Graph) -> Result<Self> {
        let path = graph.path.clone();
        let shown = graph.location.to_string();
        let reading = spawn_blocking(move || Outline::open(&path, &shown));
        let outline = reading.await.context("reading the model was interrupted")??;
        let loaded = Arc::new(Loaded { outline, library, own: graph.model.precision() });
        Ok(Self { loaded, observed: None })
    }

    /// Runs `model` on `arrays`, one for each input, to learn the sizes that depend on the data.
    pub async fn observing(self, model: LocalModel, arrays: Vec<Array>) -> Result<Self> {
        let loaded = Arc::clone(&self.loaded);
        let observing = spawn_blocking(move || observe(&loaded, &model, &arrays));
        let observed = observing.await.context("running the model was interrupted")??;
        Ok(Self { observed: observed.map(Arc::new), ..self })
    }

    /// The same for two models that differ only in the values of their weights.
    pub fn digest(&self) -> Digest {
        self.loaded.outline.digest()
    }

    /// The memory at `shapes`, which has every dynamic input.
    pub async fn at(&self, shapes: &Shapes, precision: Option<Precision>) -> Result<Estimate> {
        let predictor = self.clone();
        let shapes = shapes.clone();
        let estimating = spawn_blocking(move || predictor.blocking_at(&shapes, precision));
        estimating.await.context("the estimate was interrupted")?
    }

    /// The same, for a thread that may block.
    pub fn blocking_at(&self, shapes: &Shapes, precision: Option<Precision>) -> Result<Estimate> {
        let Loaded { outline, library, own } = &*self.loaded;
        let precision = precision.filter(|precision| precision != own);
        outline.estimate(library, shapes, precision, self.observed.as_deref())
    }
}

/// `None` if every size follows from the shapes.
fn observe(loaded: &Loaded, local: &LocalModel, arrays: &[Array]) -> Result<Option<Observed>> {
    let model = &local.graph.model;
    let shapes = arrays.iter().map(|array| (array.name.clone(), array.shape.clone())).collect();
    let mut tensors = loaded.outline.uncertain(&loaded.library, &shapes)?;
    // The outline has the tensors inside functions too.
    let own: HashSet<&String> = model.nodes.iter().flat_map(|node| &node.outputs).collect();
    tensors.retain(|name| own.contains(name));
    if tensors.is_empty() {
        return Ok(None);
    }
    let (_folder, path) = local.working_copy(&[])?;
    let file = std::fs::File::options().append(true).open(&path);
    file.and_then(|mut file| file.write_all(&observe::appendix(&tensors)))
        .context("could not write a temporary file")?;
    let mut session = Reference::load(&loaded.library, &path).map_err(|why| {
        Problem::new(Code::Unsupported, format!("ONNX Runtime cannot run the model ({why})"))
            .hint("Leave out --inputs.")
    })?;
    Observed::of(&mut session, &model.inputs, arrays).map(Some)
}
