//! The files that each consumer of plans expects. Nothing here touches the disk.

mod deepstream;
pub mod first_release;
mod labels;
mod loading;
mod metadata;
mod ort;
#[cfg(test)]
mod sample;
mod seal;
mod settings;
mod signature;
mod triton;
mod ultralytics;

use std::path::{Path, PathBuf};

use trtfarm_core::name::ModelName;
use trtfarm_core::record::Manifest;
use trtfarm_core::version::ComputeCapability;
use trtfarm_core::{Code, Problem, Result};

pub use self::seal::Seal;
pub use self::settings::Settings;
use super::{Item, extension};

words! {
    /// What is to read a plan.
    #[derive(Default)]
    Layout, "layout" {
        #[default]
        Plan = "plan",
        Triton = "triton",
        Deepstream = "deepstream",
        Ultralytics = "ultralytics",
        Ort = "ort",
    }
}

/// A plan, and the GPUs that it is for.
#[derive(Clone, Copy)]
pub struct Served<'a> {
    pub manifest: &'a Manifest,
    pub capability: ComputeCapability,
}

/// The model that is laid out.
#[derive(Clone, Copy)]
pub struct Model<'a> {
    /// What its files are called.
    pub name: &'a ModelName,
    /// What the farm calls it.
    pub owner: &'a str,
    pub settings: Option<&'a Settings>,
}

/// A file among the items that people are tempted to edit.
pub struct Config {
    pub path: PathBuf,
    pub text: String,
    /// The file of settings that went into it.
    pub settings: Option<PathBuf>,
    pub plans: Vec<PathBuf>,
    /// The file of labels that is written with it.
    pub labels: Option<PathBuf>,
}

#[derive(Default)]
pub struct Laid {
    /// What refers to another file comes after it.
    pub items: Vec<Item>,
    /// Where each of the plans went.
    pub plans: Vec<PathBuf>,
    pub configs: Vec<Config>,
    pub warnings: Vec<String>,
}

impl Laid {
    /// Adds a plan after `header`, and its companions beside it.
    fn plan(&mut self, manifest: &Manifest, path: PathBuf, header: Vec<u8>) {
        let stored = |file| Some((manifest.namespace.clone(), file));
        for companion in &manifest.product.companions {
            let path = path.with_file_name(companion.path.as_str());
            self.items.push(Item { path, prefix: Vec::new(), stored: stored(companion.file) });
        }
        self.plans.push(path.clone());
        self.items.push(Item { path, prefix: header, stored: stored(manifest.product.plan) });
    }

    fn file(&mut self, path: PathBuf, bytes: impl Into<Vec<u8>>) {
        self.items.push(Item { path, prefix: bytes.into(), stored: None });
    }

    /// Adds a configuration for the plans so far under a seal, after its file of labels.
    fn config(
        &mut self,
        model: Model<'_>,
        path: PathBuf,
        body: &str,
        labels: Option<(PathBuf, String)>,
    ) {
        let label_text = labels.as_ref().map(|(_, text)| text.as_str());
        let text = Seal::put_on(body, model.owner, model.settings.is_some(), label_text);
        if let Some((path, text)) = labels.clone() {
            self.file(path, text);
        }
        self.file(path.clone(), text.clone());
        self.configs.push(Config {
            path,
            text,
            settings: model.settings.map(|settings| settings.path.clone()),
            plans: self.plans.clone(),
            labels: labels.map(|(path, _)| path),
        });
    }
}

impl Layout {
    pub fn is_folder(self) -> bool {
        !matches!(self, Self::Plan | Self::Ultralytics)
    }

    /// Whether its consumer cannot load a plan from TensorRT-RTX.
    pub fn loads_only_classic(self) -> bool {
        matches!(self, Self::Triton | Self::Deepstream | Self::Ultralytics)
    }

    /// What follows a model's name in a folder of settings, if this layout takes any.
    pub fn settings_suffix(self) -> Option<&'static str> {
        match self {
            Self::Triton => Some(".pbtxt"),
            Self::Deepstream => Some(deepstream::SUFFIX),
            _ => None,
        }
    }

    /// Whether the configuration `new` has every setting of `old`.
    pub fn says_all_of(self, new: &str, old: &str) -> bool {
        match self {
            Self::Triton => triton::says_all_of(new, old),
            Self::Deepstream => deepstream::says_all_of(new, old),
            _ => false,
        }
    }

    /// Where `model` goes among other models in `folder`.
    pub fn within(self, folder: &Path, model: &str, manifest: &Manifest) -> PathBuf {
        match self {
            Self::Plan => folder.join(format!("{model}.{}", extension(manifest))),
            Self::Ultralytics => folder.join(format!("{model}.engine")),
            _ => folder.to_owned(),
        }
    }

    /// Only Triton takes more than the first of `plans`.
    pub fn lay(self, model: Model<'_>, plans: &[Served<'_>], out: &Path) -> Result<Laid> {
        let mut laid = Laid::default();
        let manifest = plans[0].manifest;
        let mut kinds = plans.iter().map(|plan| extension(plan.manifest));
        if let Some(kind) =
            kinds.find(|kind| self != Self::Plan && !["plan", "engine"].contains(kind))
        {
            return Err(Problem::new(
                Code::Unsupported,
                format!("{} is a .{kind} file, and that layout needs a plain plan", model.name),
            )
            .hint("Leave out --layout."));
        }
        if let Some((name, format)) = manifest.spec.options.io_format.first_key_value()
            && !matches!(self, Self::Plan | Self::Triton)
        {
            let message =
                format!("{} has `{name}` in {format}, and {self} knows only chw", model.name);
            return Err(Problem::new(Code::Unsupported, message)
                .hint("Build it without --io-format, or leave out --layout."));
        }
        if let Some(settings) = model.settings.filter(|it| it.text.trim().is_empty()) {
            laid.warnings
                .push(format!("{} is empty, so no settings apply", settings.path.display()));
        }
        for plan in plans {
            laid.warnings.extend(loading::warnings(self, model.name, plan.manifest));
        }
        match self {
            Self::Plan => laid.plan(manifest, out.to_owned(), Vec::new()),
            Self::Triton => triton::lay(&mut laid, model, plans, out)?,
            Self::Deepstream => deepstream::lay(&mut laid, model, manifest, out)?,
            Self::Ultralytics => {
                let header = ultralytics::header(manifest, &mut laid.warnings);
                laid.plan(manifest, out.to_owned(), header);
            }
            Self::Ort => ort::lay(&mut laid, model.name, plans[0], out)?,
        }
        Ok(laid)
    }
}
