//! How a model is to be built, whether flags or the project file said it.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use trtfarm_base::time::parse_span_in;
use trtfarm_core::options::{DataType, Options, TensorFormat};
use trtfarm_core::precision::Precision;
use trtfarm_core::record::Level;
use trtfarm_core::selector::Selector;
use trtfarm_core::shape::{Extent, Named, Shape};
use trtfarm_core::{Problem, Result};

/// All that decides what is built for a target, and what it must pass.
#[derive(Clone, Default, PartialEq)]
pub struct BuildSettings {
    pub plan: PlanSettings,
    pub search: SearchSettings,
    pub verify: VerifySettings,
    pub recipe: RecipeSettings,
    /// Selects the twins with more memory that build for the targets.
    pub build_on: Option<Selector>,
}

#[derive(Clone, Default, PartialEq)]
pub struct PlanSettings {
    /// The declared options. Profiles, the DLA and parameters are made from the other settings.
    pub options: Options,
    pub shape: Vec<Named<Shape>>,
    pub dim: Vec<Named<Extent>>,
    /// For each optimisation profile, shapes and axes on top of `shape` and `dim`.
    pub profile: Vec<Vec<Named<Shape>>>,
    pub calibration_data: Option<PathBuf>,
    pub calibration_cache: Option<PathBuf>,
    /// Calibrate on seeded inputs. Such a plan is good only for timing.
    pub seeded_calibration: bool,
    pub fp16_fallback: bool,
    pub plugin: Vec<PathBuf>,
    pub dla: Option<u8>,
    pub gpu_fallback: bool,
    /// The lowest precisions that the model has ranges for.
    pub best: bool,
    /// Set where the settings come from trtexec's flags.
    pub by_position: Option<ByPosition>,
}

impl PlanSettings {
    pub fn is_calibrated(&self) -> bool {
        self.calibration_data.is_some()
            || self.calibration_cache.is_some()
            || self.seeded_calibration
    }
}

/// trtexec gives types and formats in the order of the model's tensors, or one for all of them. It
/// also gives a shape tensor's values as if they were its shape.
#[derive(Clone, Default, PartialEq)]
pub struct ByPosition {
    pub inputs: Vec<(Option<DataType>, TensorFormat)>,
    pub outputs: Vec<(Option<DataType>, TensorFormat)>,
}

#[derive(Clone, Default, PartialEq)]
pub struct SearchSettings {
    pub max_batch: Option<MaxBatch>,
    /// The search's budget, in bytes.
    pub memory: Option<u64>,
    pub batch_dim: Option<String>,
}

#[derive(Clone, Default, PartialEq)]
pub struct VerifySettings {
    pub require: Option<Level>,
    /// An `.npz` file.
    pub inputs: Option<PathBuf>,
    pub tolerance: Option<f64>,
    /// The path or URL of the model to compare with, in place of the one that is built.
    pub reference: Option<String>,
}

impl VerifySettings {
    /// Whether the user has said how outputs are to be compared.
    pub fn compares(&self) -> bool {
        self.inputs.is_some() || self.tolerance.is_some() || self.reference.is_some()
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct RecipeSettings {
    pub name: Option<String>,
    pub param: Vec<(String, String)>,
    /// Each further input's name, and its path or URL.
    pub file: Vec<(String, String)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum MaxBatch {
    Auto,
    Fixed(u64),
}

impl FromStr for MaxBatch {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().parse::<i32>() {
            Ok(batch @ 1..) => Ok(Self::Fixed(batch as u64)),
            _ if text.trim().eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            _ => Err(Problem::input(format!("`{text}` is not a largest batch"))
                .hint("Give a whole number from 1, or `auto`.")),
        }
    }
}

impl fmt::Display for MaxBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Fixed(batch) => batch.fmt(f),
        }
    }
}

impl BuildSettings {
    pub fn is_search(&self) -> bool {
        self.search.max_batch == Some(MaxBatch::Auto)
    }

    /// Whether an agent may need ONNX Runtime for it.
    pub fn may_convert(&self) -> bool {
        let PlanSettings { options, best, by_position, .. } = &self.plan;
        let sets_types = by_position.as_ref().is_some_and(|it| *it != ByPosition::default());
        options.precision.is_some()
            || !options.io_precision.is_empty()
            || *best
            || sets_types
            || self.verify.compares()
    }

    /// Refuses an option that would do nothing, or that another contradicts.
    pub fn check(&self) -> Result<()> {
        let Self { plan, search, recipe, .. } = self;
        let has_batch = search.max_batch.is_some();
        let has_values = !recipe.param.is_empty() || !recipe.file.is_empty();
        let needs = [
            (search.memory.is_some() && !has_batch, "--memory", "--max-batch auto"),
            (search.batch_dim.is_some() && !has_batch, "--batch-dim", "--max-batch"),
            (plan.gpu_fallback && plan.dla.is_none(), "--gpu-fallback", "--dla"),
            (
                plan.fp16_fallback && plan.options.precision != Some(Precision::Int8),
                "--fp16-fallback",
                "--precision int8",
            ),
            (has_values && recipe.name.is_none(), "--param or --file", "--recipe"),
        ];
        let has_both = plan.calibration_cache.is_some() && plan.calibration_data.is_some();
        let excludes = [
            (has_batch && !plan.profile.is_empty(), "--max-batch", "--profile"),
            (plan.fp16_fallback && recipe.name.is_some(), "--fp16-fallback", "--recipe"),
            (plan.best && plan.options.precision.is_some(), "--best", "--precision"),
            (plan.best && recipe.name.is_some(), "--best", "--recipe"),
            (has_both, "--calibration-cache", "--calibration-data"),
        ];
        if let Some((_, flag, other)) = needs.into_iter().find(|rule| rule.0) {
            return Err(Problem::input(format!("{flag} does nothing without {other}"))
                .hint("Add that, or leave it out."));
        }
        match excludes.into_iter().find(|rule| rule.0) {
            Some((_, flag, other)) => {
                Err(Problem::input(format!("{flag} cannot go with {other}")).hint("Leave one out."))
            }
            None => Ok(()),
        }
    }
}

/// Reads `0.02` or `2%`.
pub fn fraction(text: &str) -> Result<f64> {
    let (number, scale) =
        text.trim().strip_suffix('%').map_or((text.trim(), 1.0), |number| (number, 0.01));
    number
        .parse::<f64>()
        .ok()
        .filter(|number| number.is_finite() && *number >= 0.0)
        .map(|number| number * scale)
        .ok_or_else(|| {
            Problem::input(format!("`{text}` is not a tolerance")).hint("Write it like 0.02 or 2%.")
        })
}

/// Reads `20ms`, `500us` or `20` as milliseconds.
pub fn latency(text: &str) -> Result<f64> {
    match parse_span_in(text, "ms") {
        Some(span) if !span.is_zero() => Ok(span.as_nanos() as f64 / 1e6),
        _ => Err(Problem::input(format!("`{text}` is not a latency"))
            .hint("Write it like 20ms, 500us or 1.5s. A bare number is ms.")),
    }
}
