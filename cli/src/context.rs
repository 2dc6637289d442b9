//! What every command starts from: the terminal, the global flags, and a farm, near or far.

use std::ops::Deref;
use std::path::PathBuf;

use trtfarm_agent::config::Config;
use trtfarm_base::text::decode;
use trtfarm_client::Client;
use trtfarm_core::provenance::Checkout;
use trtfarm_core::{Code, Context as _, Problem, Result};
use trtfarm_host::toolchain::Search;
use trtfarm_workflow::checkout;

use crate::args::Global;
use crate::farm::{Farm, LocalFarm, RemoteFarm, agent_config};
use crate::ui::Ui;

pub struct Context<'a> {
    pub ui: &'a Ui,
    pub global: Global,
    pub farm: Box<dyn Farm>,
    library: trtfarm_workflow::Context<'a>,
}

impl<'a> Deref for Context<'a> {
    type Target = trtfarm_workflow::Context<'a>;

    fn deref(&self) -> &Self::Target {
        &self.library
    }
}

impl<'a> Context<'a> {
    pub fn new(mut global: Global, ui: &'a Ui) -> Result<Self> {
        // CI systems pass a variable that was never set as an empty one.
        global.url = global.url.filter(|url| !url.trim().is_empty());
        global.token = global.token.filter(|token| !token.trim().is_empty());
        let is_by_flag =
            global.token.is_some() && global.token != std::env::var("TRTFARM_TOKEN").ok();
        if let Some(path) = global.token_file.as_deref().filter(|it| !it.is_empty() && !is_by_flag)
        {
            let step = format!("could not read the token in {}", path.display());
            global.token = Some(decode(&std::fs::read(path).or_problem(Code::BadInput, step)?));
        }
        let named =
            std::env::var_os("TRTFARM_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        let home =
            named.or_else(|| Some(std::env::home_dir()?.join(".trtfarm"))).ok_or_else(|| {
                Problem::environment("this user has no home folder").hint("Set TRTFARM_HOME.")
            })?;
        let home = std::path::absolute(home).context("could not find TRTFARM_HOME")?;
        Ok(Self::at(home, global, ui))
    }

    /// The same with another home folder.
    pub fn at(home: PathBuf, global: Global, ui: &'a Ui) -> Self {
        let farm: Box<dyn Farm> = match &global.url {
            Some(url) => Box::new(RemoteFarm {
                transport: Default::default(),
                url: url.clone(),
                token: global.token.clone(),
                authority: global.ca_cert.as_deref().filter(|it| !it.is_empty()).map(PathBuf::from),
            }),
            None => Box::new(LocalFarm { config: global.config.clone() }),
        };
        let library = trtfarm_workflow::Context {
            progress: ui,
            url: global.url.clone(),
            given_keys: global.key.clone(),
            project_file: global.project.clone(),
            toolchains: Search {
                installed: home.join("toolchains"),
                named: flags_or_variable(&global.python, "TRTFARM_PYTHON"),
                trtexec: flags_or_variable(&global.trtexec, "TRTFARM_TRTEXEC"),
            },
            found_runtime: Default::default(),
            home,
        };
        Self { ui, global, farm, library }
    }

    /// A new home folder is for its own user alone. If it cannot be made, whatever needs it says so.
    pub fn create_home(&self) {
        let mut folders = std::fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        let _ = folders.recursive(true).create(&self.home);
    }

    pub fn config(&self) -> Result<Config> {
        agent_config(self, self.global.config.as_deref())
    }

    pub async fn connect(&self) -> Result<Client> {
        Ok(self.farm.connect(self).await?.within(self.checkout()))
    }

    pub fn checkout(&self) -> Checkout {
        checkout::of_ci(|name| std::env::var(name).ok())
    }
}

fn flags_or_variable(flags: &[PathBuf], name: &str) -> Vec<PathBuf> {
    if !flags.is_empty() {
        return flags.to_vec();
    }
    let list = std::env::var_os(name).unwrap_or_default();
    std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect()
}
