//! How one model is built, as the project file says it. Doc comments here go into its JSON Schema.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trtfarm_core::options::Options;
use trtfarm_core::record::Level;
use trtfarm_core::selector::Selector;
use trtfarm_core::shape::{Extent, Named, Shape};
use trtfarm_core::{Context, Result};

use super::budget::Budget;
use super::options;
use super::values::{Fraction, Size, Text, path_from, path_to};
use crate::settings::{
    BuildSettings, MaxBatch, PlanSettings, RecipeSettings, SearchSettings, VerifySettings,
};

type Shapes = BTreeMap<String, Text<Shape>>;

/// A model, or what differs for one of its targets. Each key is the flag of `build` with that name.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(transform = options::add_to_schema)]
pub struct Settings {
    /// A path from this file's folder, or an hf://, https:// or s3:// URL.
    pub path: Option<String>,
    /// Names from `[targets]`, or selectors. By default, all of `[targets]`.
    pub targets: Option<Vec<String>>,
    /// Each input's shape, such as "1..8x3x640x640".
    pub shapes: Option<Shapes>,
    /// Each named axis's size or range, such as 8 or "1..16".
    pub dims: Option<BTreeMap<String, Text<Extent>>>,
    /// Several optimisation profiles: shapes and axes on top of `shapes` and `dims`.
    pub profiles: Option<Vec<Shapes>>,
    /// The largest batch that the plan takes, or "auto" to search for it.
    pub max_batch: Option<Text<MaxBatch>>,
    /// The budget of the search that `max_batch = "auto"` asks for, such as "2GiB".
    pub memory: Option<Text<Size>>,
    /// The named axis, or the recipe's parameter, that is the batch.
    pub batch_dim: Option<String>,
    /// For int8: an .npz file with many samples of each input.
    pub calibration_data: Option<String>,
    /// For int8: the cache that an earlier calibration wrote.
    pub calibration_cache: Option<String>,
    /// For int8: whether the layers that are not INT8 may be FP16.
    pub fp16_fallback: Option<bool>,
    /// Whether to build INT8 with FP16 if the model has ranges for that, and otherwise FP16.
    pub best: Option<bool>,
    /// Plugin libraries, which are delivered with the plan.
    pub plugins: Option<Vec<String>>,
    /// A Jetson's DLA core.
    pub dla: Option<u8>,
    /// Whether layers that the DLA lacks may run on the GPU.
    pub gpu_fallback: Option<bool>,
    /// built, ran or matched.
    #[schemars(with = "Option<String>")]
    pub require: Option<Text<Level>>,
    /// An .npz file of inputs to compare outputs on.
    pub inputs: Option<String>,
    /// The largest error that still counts as `matched`, such as "2%".
    pub tolerance: Option<Text<Fraction>>,
    /// The FP32 model that a quantised one is compared with: a path or a URL.
    pub reference: Option<String>,
    /// A program that the agents' owners have listed, to build with.
    pub recipe: Option<String>,
    /// The recipe's parameters.
    pub params: Option<BTreeMap<String, Text<String>>>,
    /// The recipe's further input files.
    pub files: Option<BTreeMap<String, String>>,
    /// A twin with more memory that builds the plan: a name from `[targets]`, or a selector.
    #[schemars(with = "Option<String>")]
    pub build_on: Option<Text<Selector>>,
    /// What the plan must stay within, or the build fails.
    pub budget: Option<Budget>,
    /// Settings for one of the model's targets, on top of these.
    pub on: Option<BTreeMap<String, Settings>>,
    /// The declared build options, which are all the other keys.
    #[serde(flatten)]
    #[schemars(skip)]
    pub options: toml::Table,
}

fn named<T: Clone>(map: Option<&BTreeMap<String, Text<T>>>) -> Vec<Named<T>> {
    let pairs = map.into_iter().flatten();
    pairs.map(|(name, Text(value))| Named(name.clone(), value.clone())).collect()
}

fn unnamed<T: Clone>(list: &[Named<T>]) -> BTreeMap<String, Text<T>> {
    list.iter().map(|Named(name, value)| (name.clone(), Text(value.clone()))).collect()
}

fn some<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}

impl Settings {
    /// These, with `other`'s on top. Tables are merged by key, and anything else is replaced.
    pub fn overlaid(&self, other: &Self) -> Result<Self> {
        let step = "could not merge a model's settings";
        let mut table = toml::Table::try_from(self).context(step)?;
        for (key, value) in toml::Table::try_from(other).context(step)? {
            match (table.get_mut(&key), value) {
                (Some(toml::Value::Table(under)), toml::Value::Table(over)) => under.extend(over),
                (_, value) => drop(table.insert(key, value)),
            }
        }
        table.try_into().context(step)
    }

    /// Paths start at `folder`.
    pub fn resolve(&self, folder: &Path, options: Options) -> BuildSettings {
        let path = |written: &String| PathBuf::from(path_from(folder, written));
        let it = self.clone();
        BuildSettings {
            plan: PlanSettings {
                options,
                shape: named(it.shapes.as_ref()),
                dim: named(it.dims.as_ref()),
                profile: it.profiles.iter().flatten().map(|one| named(Some(one))).collect(),
                calibration_data: it.calibration_data.as_ref().map(path),
                seeded_calibration: false,
                calibration_cache: it.calibration_cache.as_ref().map(path),
                fp16_fallback: it.fp16_fallback.unwrap_or(false),
                plugin: it.plugins.iter().flatten().map(path).collect(),
                dla: it.dla,
                gpu_fallback: it.gpu_fallback.unwrap_or(false),
                best: it.best.unwrap_or(false),
                by_position: None,
            },
            search: SearchSettings {
                max_batch: it.max_batch.map(|Text(batch)| batch),
                memory: it.memory.map(|Text(Size(bytes))| bytes),
                batch_dim: it.batch_dim,
            },
            verify: VerifySettings {
                require: it.require.map(|Text(level)| level),
                inputs: it.inputs.as_ref().map(path),
                tolerance: it.tolerance.map(|Text(Fraction(share))| share),
                reference: it.reference.map(|model| path_from(folder, &model)),
            },
            recipe: RecipeSettings {
                name: it.recipe,
                param: it.params.into_iter().flatten().map(|(name, Text(v))| (name, v)).collect(),
                file: (it.files.into_iter().flatten())
                    .map(|(name, file)| (name, path_from(folder, &file)))
                    .collect(),
            },
            build_on: it.build_on.map(|Text(selector)| selector),
        }
    }

    /// What a file in `folder` would say for these settings.
    pub fn of(model: &str, settings: &BuildSettings, folder: &Path) -> Self {
        let BuildSettings { plan, search, verify, recipe, build_on } = settings.clone();
        let path = |path: &PathBuf| path_to(folder, &path.to_string_lossy());
        Self {
            path: Some(path_to(folder, model)),
            targets: None,
            shapes: some(unnamed(&plan.shape)),
            dims: some(unnamed(&plan.dim)),
            profiles: some(plan.profile.iter().map(|one| unnamed(one)).collect()),
            max_batch: search.max_batch.map(Text),
            memory: search.memory.map(Size).map(Text),
            batch_dim: search.batch_dim,
            calibration_data: plan.calibration_data.as_ref().map(path),
            calibration_cache: plan.calibration_cache.as_ref().map(path),
            fp16_fallback: some(plan.fp16_fallback),
            best: some(plan.best),
            plugins: some(plan.plugin.iter().map(path).collect()),
            dla: plan.dla,
            gpu_fallback: some(plan.gpu_fallback),
            require: verify.require.map(Text),
            inputs: verify.inputs.as_ref().map(path),
            tolerance: verify.tolerance.map(Fraction).map(Text),
            reference: verify.reference.map(|model| path_to(folder, &model)),
            recipe: recipe.name,
            params: some(recipe.param.into_iter().map(|(name, v)| (name, Text(v))).collect()),
            files: some(
                recipe.file.into_iter().map(|(n, file)| (n, path_to(folder, &file))).collect(),
            ),
            build_on: build_on.map(Text),
            budget: None,
            on: None,
            options: options::write(&plan.options),
        }
    }
}
