//! Writes what searches and tunings found into the project file, and leaves the rest as it is.

use std::path::Path;

use toml_edit::{Array, DocumentMut, Item, Table, TableLike, value};
use trtfarm_base::toml_file::TomlFile;
use trtfarm_client::staged::Staged;
use trtfarm_core::name::Name;
use trtfarm_core::{Context, Result};

use super::settings::Settings;
use super::{FILE_NAME, ModelRequest, Project, is_same, options};
use crate::settings::BuildSettings;

/// The keys whose values a tuning chooses, or that go with one precision only.
const TUNED_KEYS: [&str; 12] = [
    "precision",
    "max_batch",
    "fp16_fallback",
    "best",
    "calibration_data",
    "calibration_cache",
    "keep_fp32",
    "optimization_level",
    "preview",
    "tactic_sources",
    "require",
    "tolerance",
];

/// Sets a key, and keeps the comment beside its old value.
fn set(table: &mut dyn TableLike, key: &str, mut new: toml_edit::Value) {
    match table.get_mut(key) {
        Some(item) => {
            if let Some(old) = item.as_value() {
                *new.decor_mut() = old.decor().clone();
            }
            *item = Item::Value(new);
        }
        None => drop(table.insert(key, Item::Value(new))),
    }
}

fn untuned(settings: Settings) -> Result<Settings> {
    let step = "could not compare a model's settings";
    let mut table = toml::Table::try_from(settings).context(step)?;
    table.retain(|key, _| !TUNED_KEYS.contains(&key));
    table.try_into().context(step)
}

pub struct Saver {
    project: Project,
    document: DocumentMut,
}

/// The table `key` in `parent`, in whatever letter case. It is added if need be.
fn table<'a>(parent: &'a mut dyn TableLike, key: &str) -> &'a mut dyn TableLike {
    let own = parent.iter().map(|(own, _)| own.to_owned()).find(|own| is_same(own, key));
    let mut new = Table::new();
    new.set_implicit(true);
    let key = if parent.contains_key(key) { key } else { own.as_deref().unwrap_or(key) };
    if !parent.contains_key(key) {
        parent.insert(key, Item::Table(new));
    }
    parent.get_mut(key).and_then(Item::as_table_like_mut).expect("the file was read as a project")
}

impl Saver {
    /// For `project`, or else for a new file in the current folder.
    pub fn new(project: Option<Project>) -> Result<Self> {
        let empty = || Project::of(TomlFile::new(Path::new(FILE_NAME), b"")?);
        let project = project.map_or_else(empty, Ok)?;
        let document = project.file.text.parse().context("could not edit the project file")?;
        Ok(Self { project, document })
    }

    fn key_of(&self, name: &Name) -> Option<String> {
        let is_it = |key: &&String| self.project.name_of(key).is_ok_and(|own| own == *name);
        self.project.written.models.keys().find(is_it).cloned()
    }

    fn model(&mut self, name: &Name) -> &mut dyn TableLike {
        let qualified = format!("{}/{}", name.namespace, name.model);
        let is_plain = self.project.name_of(name.model.as_str()).is_ok_and(|own| own == *name);
        let new = if is_plain { name.model.to_string() } else { qualified };
        let key = self.key_of(name).unwrap_or(new);
        table(table(self.document.as_table_mut(), "models"), &key)
    }

    /// Adds a model from the command line. One that is there must be built in the same way, or the
    /// batch that is found would not hold for it.
    pub fn add(&mut self, request: &ModelRequest) -> Result<()> {
        let advice = "Set max_batch = \"auto\" for it there, and run `trtfarm build --save`.";
        self.add_but_for(request, Ok, advice)
    }

    /// The same for a model that is to be tuned.
    pub fn add_for_tuning(&mut self, request: &ModelRequest) -> Result<()> {
        self.add_but_for(
            request,
            untuned,
            "Run `trtfarm tune --save` with no model, to tune it as it is there.",
        )
    }

    /// `without_open` takes out the settings that are yet to be chosen.
    fn add_but_for(
        &mut self,
        request: &ModelRequest,
        without_open: fn(Settings) -> Result<Settings>,
        advice: &str,
    ) -> Result<()> {
        let project = &self.project;
        let first = &request.targets[0];
        let unsearched = |settings: Settings| Settings {
            max_batch: None,
            memory: None,
            targets: None,
            budget: None,
            on: None,
            // Two spellings of one value are equal.
            options: options::read(&settings.options)
                .map(|it| options::write(&it))
                .unwrap_or_default(),
            ..settings
        };
        let given =
            without_open(Settings::of(&first.model, &first.settings, &project.file.folder))?;
        let known = self.key_of(&request.name).map(|key| &project.written.models[&key]);
        let mut labels = known.map(|known| project.labels(known)).unwrap_or_default();
        let count = labels.len();
        for target in &request.targets {
            let own = known.and_then(|known| {
                known.on.as_ref()?.iter().find(|(on, _)| is_same(on, &target.label))
            });
            let merged =
                known.map(|known| own.map_or(Ok(known.clone()), |(_, own)| known.overlaid(own)));
            let merged = merged.transpose()?.map(without_open).transpose()?;
            if merged.is_some_and(|it| unsearched(it) != unsearched(given.clone())) {
                let why =
                    format!("it builds {} with other settings than this command", request.name);
                return Err(project.file.refuse(why).hint(advice));
            }
            if !labels.iter().any(|label| is_same(label, &target.label)) {
                labels.push(target.label.clone());
            }
        }
        let written = match known {
            Some(_) => DocumentMut::new(),
            None => toml_edit::ser::to_document(&given).context("could not write the settings")?,
        };
        let model = self.model(&request.name);
        for (key, item) in written.iter() {
            model.insert(key, item.clone());
        }
        if labels.len() > count {
            model.insert("targets", value(Array::from_iter(labels)));
        }
        Ok(())
    }

    pub(crate) fn set_batch(&mut self, name: &Name, label: &str, batch: u64) {
        set(self.on(name, label), "max_batch", (batch as i64).into());
    }

    fn on(&mut self, name: &Name, label: &str) -> &mut dyn TableLike {
        table(table(self.model(name), "on"), label)
    }

    /// Has one target built with `chosen`, and the model's other targets as they were.
    pub(crate) fn set_tuned(
        &mut self,
        name: &Name,
        label: &str,
        chosen: &BuildSettings,
    ) -> Result<()> {
        let wanted =
            toml_edit::ser::to_document(&Settings::of("", chosen, &self.project.file.folder))
                .context("could not write the settings")?;
        let listed = self.model(name).get("targets").and_then(Item::as_array);
        let labels: Vec<String> = match listed {
            Some(labels) => labels.iter().filter_map(|it| Some(it.as_str()?.to_owned())).collect(),
            None => self.project.written.targets.keys().cloned().collect(),
        };
        for key in TUNED_KEYS {
            if let Some(new) = wanted.get(key).and_then(Item::as_value) {
                set(self.on(name, label), key, new.clone());
                continue;
            }
            self.on(name, label).remove(key);
            // A target cannot unset what its model has, so that moves to the other targets.
            if let Some(shared) = self.model(name).remove(key) {
                for other in labels.iter().filter(|other| !is_same(other, label)) {
                    self.on(name, other).entry(key).or_insert(shared.clone());
                }
            }
        }
        Ok(())
    }

    /// Writes the file, and returns its path.
    pub async fn finish(self) -> Result<String> {
        let path = self.project.path();
        rewrite(path, self.document.to_string()).await.map(|()| path.display().to_string())
    }
}

/// Replaces a file's text, through a link and with the line endings that it had.
pub(super) async fn rewrite(path: &Path, mut text: String) -> Result<()> {
    if std::fs::read(path).is_ok_and(|bytes| bytes.contains(&b'\r')) {
        text = text.replace('\n', "\r\n");
    }
    let path = std::fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    Staged::holding(&path, text.as_bytes())?.commit().await
}
