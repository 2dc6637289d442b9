//! What an agent's owner has allowed and set, in `agent.toml`.

pub mod file;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use trtfarm_core::selector::Selector;
use trtfarm_core::size::GIB;
use trtfarm_core::{Problem, Result};

use self::file::TomlFile;
use self::values::{Commands, Listed, Seconds, Size};
use crate::builder::recipe::Recipe;
use crate::hooks::Hooks;

const GPU_WAIT: Duration = Duration::from_secs(600);
const CACHE_SIZE: u64 = 4 * GIB;
const HOOK_TIME_LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Config {
    /// Whether jobs may load plugin libraries, which are code.
    pub allow_plugins: bool,
    /// Whether it runs plans that were built elsewhere, which can hold code.
    pub allow_imports: bool,
    /// The most host memory that a builder may hold, in bytes.
    pub memory_limit: Option<u64>,
    /// How long to wait for a GPU that another program has filled.
    pub gpu_wait: Duration,
    /// The most that the cache of sources may hold, in bytes.
    pub cache_size: u64,
    /// The command that lifts a Jetson's watchdog.
    pub(crate) watchdog_helper: Option<Vec<String>>,
    /// What every builder runs under. Empty if nothing.
    pub(crate) sandbox: Vec<String>,
    pub(crate) hooks: Arc<Hooks>,
    pub(crate) recipes: Vec<Arc<Recipe>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    allow_plugins: bool,
    allow_imports: bool,
    memory_limit: Option<Size>,
    gpu_wait: Option<Seconds>,
    cache_size: Option<Size>,
    before: Commands,
    after: Commands,
    hook_time_limit: Option<Seconds>,
    watchdog_helper: Commands,
    sandbox: Commands,
    recipes: Vec<Listed>,
}

/// One of the owner's recipes.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    path: String,
    /// Where this host has what the recipe needs.
    #[serde(default)]
    host: BTreeMap<String, String>,
    /// If any is given, the only targets for which this host offers it.
    #[serde(default)]
    targets: Vec<Selector>,
}

impl Config {
    /// Reads the file that was `named`, or else `default` if it exists.
    pub fn load(named: Option<&Path>, default: PathBuf) -> Result<Self> {
        match named.or(default.exists().then_some(&default)) {
            Some(path) => Self::from_file(&TomlFile::read(path)?),
            None => Self::from_file(&TomlFile::new(&default, b"")?),
        }
    }

    fn from_file(file: &TomlFile) -> Result<Self> {
        let written: Written = file.parse()?;
        let memory_limit = written.memory_limit.map(|Size(bytes)| bytes);
        let time_limit = written.hook_time_limit.map_or(HOOK_TIME_LIMIT, |Seconds(span)| span);
        for (key, is_zero) in
            [("memory_limit", memory_limit == Some(0)), ("hook_time_limit", time_limit.is_zero())]
        {
            if is_zero {
                return Err(file
                    .refuse(format!("a `{key}` of 0 lets nothing run"))
                    .hint("Raise it, or leave it out."));
            }
        }
        let located = |Commands(mut commands): Commands| {
            for command in &mut commands {
                command[0] = file.locate(&command[0]);
            }
            commands
        };
        let (before, after) = (located(written.before), located(written.after));
        let single = |key: &str, commands: Commands| match &located(commands)[..] {
            [_, _, ..] => Err(file
                .refuse(format!("`{key}` is several commands"))
                .hint("Give one, as a list of its words.")),
            one => Ok(one.first().cloned()),
        };
        Ok(Self {
            watchdog_helper: single("watchdog_helper", written.watchdog_helper)?,
            sandbox: single("sandbox", written.sandbox)?.unwrap_or_default(),
            allow_plugins: written.allow_plugins,
            allow_imports: written.allow_imports,
            memory_limit,
            gpu_wait: written.gpu_wait.map_or(GPU_WAIT, |Seconds(span)| span),
            cache_size: written.cache_size.map_or(CACHE_SIZE, |Size(bytes)| bytes),
            hooks: Arc::new(Hooks::new(before, after, file.folder.clone(), time_limit)),
            recipes: load_recipes(file, written.recipes)?,
        })
    }
}

fn load_recipes(file: &TomlFile, listed: Vec<Listed>) -> Result<Vec<Arc<Recipe>>> {
    let mut recipes: Vec<Arc<Recipe>> = Vec::new();
    for Listed(Entry { path, mut host, targets }) in listed {
        host.values_mut().for_each(|value| *value = file.locate(value));
        let definition = TomlFile::read(&file.folder.join(path)).map_err(|problem| Problem {
            message: file.refuse(problem.message).message,
            ..problem
        })?;
        let recipe = Recipe::load(&definition, host, targets)?;
        if recipes.iter().any(|other| other.name() == recipe.name()) {
            return Err(file
                .refuse(format!("two recipes are named `{}`", recipe.name()))
                .hint("List it once, or change `name` in one of them."));
        }
        recipes.push(Arc::new(recipe));
    }
    Ok(recipes)
}
