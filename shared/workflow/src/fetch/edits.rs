//! Keeps a fetch from replacing a configuration that someone has edited.

use std::path::{Path, PathBuf};

use trtfarm_base::text::decode;
use trtfarm_client::split::LocalFile;
use trtfarm_core::name::Reference;
use trtfarm_core::record::Manifest;
use trtfarm_core::{Problem, Result};

use super::Fetch;
use super::state::State;
use crate::Context;
use crate::deliver::layout::{Config, Seal, first_release};
use crate::deliver::{Item, Origin};

pub struct EditGuard<'a> {
    pub context: &'a Context<'a>,
    pub args: &'a Fetch,
    pub origin: &'a Origin,
    /// What this host remembers of all its fetches to this place.
    pub states: &'a [State],
}

/// The files that may be replaced, with the text that they had when that was decided.
pub struct Cleared(Vec<(PathBuf, Option<String>)>);

pub fn read(path: &Path) -> Option<String> {
    std::fs::read(path).ok().map(|bytes| decode(&bytes))
}

impl Cleared {
    /// A download can take hours, and an edit may be made meanwhile.
    pub fn confirm(&self) -> Result<()> {
        match self.0.iter().find(|(path, then)| read(path).is_some_and(|now| Some(now) != *then)) {
            Some((path, _)) => Err(refusal(path, "was edited during this fetch")),
            None => Ok(()),
        }
    }
}

impl EditGuard<'_> {
    /// Refuses to go on if writing `lacking` would lose what someone wrote in one of `configs`.
    pub async fn check(&self, configs: &[Config], lacking: &[&Item]) -> Result<Cleared> {
        let is_lacking = |path: &Path| lacking.iter().any(|item| item.path == path);
        let mut cleared = Vec::new();
        for config in configs {
            refuse_output_as_settings(config)?;
            let found = read(&config.path);
            if found.is_none() && config.path.is_file() {
                return Err(refusal(&config.path, "cannot be read"));
            }
            if let Some(labels) = config.labels.as_ref().filter(|path| is_lacking(path)) {
                let text = read(labels);
                if let Some(text) = &text {
                    self.check_labels(config, found.as_deref(), labels, text).await?;
                }
                cleared.push((labels.clone(), text));
            }
            if is_lacking(&config.path) {
                if let Some(text) = &found {
                    self.check_config(config, text).await?;
                }
                cleared.push((config.path.clone(), found));
            }
        }
        Ok(Cleared(cleared))
    }

    async fn check_config(&self, config: &Config, found: &str) -> Result<()> {
        let path = &config.path;
        let seal = Seal::of(found);
        let (is_untouched, fault) = match &seal {
            Some(seal) => (seal.is_intact, "has been edited"),
            None if first_release::has_heading(found) => {
                (self.is_as_first_written(config, found).await, "has been edited")
            }
            None => (found.trim().is_empty(), "was not written by trtfarm"),
        };
        if is_untouched {
            if config.settings.is_none() && seal.is_some_and(|seal| seal.has_settings) {
                let news = format!("{} loses the settings of an earlier fetch", path.display());
                self.context.progress.warn(&news);
                self.context.progress.hint("To keep them, give --settings at every fetch.");
            }
            return Ok(());
        }
        if config.settings.is_none() || !self.args.layout.says_all_of(&config.text, found) {
            return Err(refusal(path, fault));
        }
        let news = format!("{} {fault}, and the new one keeps all its settings", path.display());
        self.context.progress.say(&news);
        Ok(())
    }

    /// The first release wrote no checksum.
    async fn is_as_first_written(&self, config: &Config, found: &str) -> bool {
        if self.is_remembered(&config.path) {
            return true;
        }
        if !first_release::has_only_its_lines(found) {
            return false;
        }
        match &self.manifests_in_place(config).await[..] {
            [] => self.presume_untouched(&config.path),
            manifests => first_release::has_figures_of(found, manifests),
        }
    }

    /// A file of labels can hold no comment, so its checksum is in the configuration.
    async fn check_labels(
        &self,
        config: &Config,
        found_config: Option<&str>,
        path: &Path,
        found: &str,
    ) -> Result<()> {
        let sealed = found_config.and_then(Seal::of).and_then(|seal| seal.vouches_for(found));
        let is_untouched = match sealed {
            Some(is_untouched) => is_untouched,
            None if self.is_remembered(path) => true,
            None => match &self.manifests_in_place(config).await[..] {
                [] => {
                    found_config.is_some_and(first_release::has_heading)
                        && self.presume_untouched(path)
                }
                manifests => first_release::are_labels_of(found, manifests),
            },
        };
        if is_untouched {
            return Ok(());
        }
        Err(Problem::input(format!("{} has been edited, so nothing was fetched", path.display()))
            .hint(
                "Rename it, and name it as labelfile-path in a file that you give with --settings. \
                 To discard the edits, delete it and fetch again.",
            ))
    }

    fn is_remembered(&self, path: &Path) -> bool {
        self.states.iter().any(|state| state.has_intact(path))
    }

    /// For a file that looks as the first release wrote it, when its plan is no longer on record.
    fn presume_untouched(&self, path: &Path) -> bool {
        if self.states.iter().any(|state| state.has_written(path)) {
            return false;
        }
        self.context.progress.warn(&format!(
            "{} is from an older trtfarm and has no checksum, so a value that was edited there is \
             now replaced",
            path.display()
        ));
        self.context.progress.hint("Give your own settings with --settings.");
        true
    }

    /// The records of the plans that lie beside `config` now, as far as the origin has them.
    async fn manifests_in_place(&self, config: &Config) -> Vec<Manifest> {
        let mut manifests = Vec::new();
        for path in &config.plans {
            let Ok(file) = LocalFile::read(path).await else { continue };
            let reference = Reference::Plan(file.index.file.sha256);
            if let Ok(release) = self.origin.release(self.context, &reference).await {
                manifests.extend(release.plans.into_iter().map(|plan| plan.manifest));
            }
        }
        manifests
    }
}

fn refuse_output_as_settings(config: &Config) -> Result<()> {
    let Some(settings) = config.settings.as_ref().and_then(|path| path.canonicalize().ok()) else {
        return Ok(());
    };
    if config.path.canonicalize().is_ok_and(|output| output == settings) {
        let message =
            format!("--settings names {}, which this fetch writes", config.path.display());
        return Err(Problem::input(message).hint("Copy it to another folder, and give the copy."));
    }
    Ok(())
}

fn refusal(path: &Path, fault: &str) -> Problem {
    Problem::input(format!("{} {fault}, so nothing was replaced", path.display())).hint(
        "Put your own settings into another file, and give that with --settings at every fetch. To \
         discard what this file says, delete it and fetch again.",
    )
}
