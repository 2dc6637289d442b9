//! The project file, `trtfarm.toml`: every model of a repository, and the targets of each.

mod budget;
pub mod lock;
mod options;
mod save;
mod settings;
mod targets;
mod values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use trtfarm_base::text::{did_you_mean, join};
use trtfarm_base::toml_file::TomlFile;
use trtfarm_core::limits::Limits;
use trtfarm_core::name::{Name, Namespace};
use trtfarm_core::options::Options;
use trtfarm_core::selector::Selector;
use trtfarm_core::{Context, Problem, Result};

pub use self::save::Saver;
use self::settings::Settings;
use self::targets::Alias;
use self::values::{Size, Text, path_from, with_plain_backslashes};
use crate::settings::BuildSettings;

pub const FILE_NAME: &str = "trtfarm.toml";

/// A trtfarm project.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Written {
    /// The namespace of every model whose name has none.
    #[schemars(with = "Option<String>")]
    namespace: Option<Namespace>,
    /// Whether the tags of all the models move at once, or not at all.
    #[serde(default)]
    together: bool,
    /// Names for selectors.
    #[serde(default)]
    targets: BTreeMap<String, Alias>,
    /// Each model, under the name with which it is published.
    #[serde(default)]
    models: BTreeMap<String, Settings>,
}

pub struct Project {
    file: TomlFile,
    written: Written,
}

/// One model to build.
pub struct ModelRequest {
    pub name: Name,
    pub targets: Vec<TargetRequest>,
}

/// How a model is built for what one selector matches.
pub struct TargetRequest {
    /// What the user calls the selector.
    pub label: String,
    pub selector: Selector,
    /// The model's path or URL.
    pub model: String,
    pub settings: BuildSettings,
    /// Whether a release goes out without it.
    pub optional: bool,
    pub limits: Limits,
    /// Whether its model and options are those by which the whole release is known.
    pub is_base: bool,
    /// Whether it is left out of this build, and kept only because it is the base.
    pub idle: bool,
}

/// The JSON Schema of the file.
pub fn schema() -> serde_json::Value {
    let mut schema = schemars::schema_for!(Written).to_value();
    schema["title"] = FILE_NAME.into();
    drop_null_defaults(&mut schema);
    schema
}

/// TOML has no null for an editor to offer.
fn drop_null_defaults(schema: &mut serde_json::Value) {
    if let Some(object) = schema.as_object_mut() {
        object.retain(|key, value| key != "default" || !value.is_null());
        object.values_mut().for_each(drop_null_defaults);
    }
}

/// The file that was `named`, or else the nearest `name` in or above the current folder.
fn locate(named: Option<&Path>, name: &str) -> Result<Option<PathBuf>> {
    let here = std::env::current_dir().context("could not find the current folder")?;
    let nearest = || here.ancestors().map(|folder| folder.join(name)).find(|p| p.is_file());
    let in_folder = |path: &Path| if path.is_dir() { path.join(name) } else { path.into() };
    let path = named.map(in_folder).or_else(nearest);
    Ok(path.map(|path| path.strip_prefix(&here).unwrap_or(&path).to_owned()))
}

impl Project {
    /// The file that was `named`, or else the nearest one in or above the current folder.
    pub fn find(named: Option<&Path>) -> Result<Option<Self>> {
        locate(named, FILE_NAME)?.map(|path| Self::of(TomlFile::read(&path)?)).transpose()
    }

    fn of(mut file: TomlFile) -> Result<Self> {
        file.text = with_plain_backslashes(&file.text);
        let project = Self { written: file.parse_by_schema()?, file };
        for (key, model) in &project.written.models {
            project.check_options(&["models", key], model)?;
            for (label, own) in model.on.iter().flatten() {
                project.check_options(&["models", key, "on", label], own)?;
            }
        }
        Ok(project)
    }

    /// Refuses an option's bad value, at its line. `table` is the path of the one that has it.
    fn check_options(&self, table: &[&str], settings: &Settings) -> Result<()> {
        for option in Options::DECLARED {
            let read = options::read_one(option, &settings.options, &mut Options::default());
            read.map_err(|problem| self.file.blame(&[table, &[option.name]].concat(), problem))?;
        }
        Ok(())
    }

    pub fn path(&self) -> &PathBuf {
        &self.file.path
    }

    pub fn namespace(&self) -> Option<Namespace> {
        self.written.namespace.clone()
    }

    pub fn moves_together(&self) -> bool {
        self.written.together
    }

    /// The full name of every model.
    pub fn names(&self) -> Result<Vec<Name>> {
        self.written.models.keys().map(|key| self.name_of(key)).collect()
    }

    /// `selectors`, with each name from the project file replaced by what it stands for.
    pub fn expand(project: Option<&Self>, selectors: &[Selector]) -> Vec<Selector> {
        let meant = |typed: &Selector| Some(project?.alias(&typed.to_string())?.select.0.clone());
        selectors.iter().map(|typed| meant(typed).unwrap_or_else(|| typed.clone())).collect()
    }

    fn alias(&self, label: &str) -> Option<&targets::Table> {
        let mut targets = self.written.targets.iter();
        targets.find(|(name, _)| is_same(name, label)).map(|(_, Alias(table))| table)
    }

    fn name_of(&self, key: &str) -> Result<Name> {
        let name: Name = key.parse().map_err(|problem| self.refuse(key, problem))?;
        let namespace = if key.contains('/') { None } else { self.written.namespace.clone() };
        Ok(Name { namespace: namespace.unwrap_or(name.namespace), ..name })
    }

    fn refuse(&self, model: &str, Problem { message, hint, .. }: Problem) -> Problem {
        Problem { hint, ..self.file.refuse(format_args!("model `{model}`: {message}")) }
    }

    /// Every model, in the order of their names.
    pub fn models(&self) -> Result<Vec<ModelRequest>> {
        let mut models: Vec<ModelRequest> = Vec::new();
        for (key, settings) in &self.written.models {
            let targets = self.targets_of(settings).map_err(|problem| self.refuse(key, problem))?;
            let name = self.name_of(key)?;
            if models.iter().any(|other| other.name == name) {
                return Err(self
                    .file
                    .refuse(format!("two models are named {name}"))
                    .hint("Rename one."));
            }
            models.push(ModelRequest { name, targets });
        }
        if models.is_empty() {
            return Err(self
                .file
                .refuse("it has no models")
                .hint("Add [models.NAME] with a `path`."));
        }
        Ok(models)
    }

    fn labels(&self, settings: &Settings) -> Vec<String> {
        settings.targets.clone().unwrap_or_else(|| self.written.targets.keys().cloned().collect())
    }

    fn targets_of(&self, settings: &Settings) -> Result<Vec<TargetRequest>> {
        let labels = self.labels(settings);
        let on = || settings.on.iter().flatten();
        if labels.is_empty() {
            return Err(Problem::input("it has no targets")
                .hint("Name some in [targets], such as desktop = \"rtx-sm86\"."));
        }
        for (label, own) in on() {
            if !labels.iter().any(|other| is_same(other, label)) {
                let near = did_you_mean(label, labels.iter().map(String::as_str));
                return Err(Problem::input(format!("`on.{label}` is not one of its targets"))
                    .hint(format!("{near}They are: {}.", join(&labels, ", "))));
            }
            if own.on.is_some() || own.targets.is_some() {
                return Err(Problem::input(format!(
                    "`on.{label}` has `targets` or `on` of its own"
                ))
                .hint("Those belong to the model."));
            }
        }
        let is_plain = |label: &&String| !on().any(|(other, _)| is_same(other, label));
        let base = labels.iter().find(is_plain).unwrap_or(&labels[0]);
        let target = |label: &String| {
            let own = on().find(|(other, _)| is_same(other, label));
            let settings = own.map_or(Ok(settings.clone()), |(_, own)| settings.overlaid(own))?;
            let path = settings.path.as_ref().ok_or_else(|| {
                Problem::input("it has no `path`")
                    .hint("Add one, such as path = \"models/m.onnx\".")
            })?;
            let mut resolved =
                settings.resolve(&self.file.folder, options::read(&settings.options)?);
            resolved.build_on = Self::expand(Some(self), resolved.build_on.as_slice()).pop();
            resolved.check()?;
            let alias = self.alias(label);
            let selector = alias.map_or_else(|| label.parse(), |it| Ok(it.select.0.clone()))?;
            let shared_memory =
                alias.and_then(|it| it.memory.clone()).map(|Text(Size(bytes))| bytes);
            Ok(TargetRequest {
                label: label.clone(),
                selector,
                model: path_from(&self.file.folder, path),
                settings: resolved,
                optional: alias.is_some_and(|it| it.optional),
                limits: settings.budget.clone().unwrap_or_default().limits(shared_memory),
                is_base: label == base,
                idle: false,
            })
        };
        labels.iter().map(target).collect()
    }
}

/// Whether two spellings are of one target's name.
pub fn is_same(one: &str, other: &str) -> bool {
    one.trim().eq_ignore_ascii_case(other.trim())
}
