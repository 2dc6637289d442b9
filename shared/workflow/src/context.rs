//! What all work on this host starts from.

use std::path::PathBuf;

use tokio::sync::OnceCell;
use trtfarm_client::Client;
use trtfarm_core::Result;
use trtfarm_core::name::{Name, Namespace};
use trtfarm_core::scope::NamePattern;
use trtfarm_core::selector::Selector;
use trtfarm_core::signing::PublicKey;
use trtfarm_host::Host;
use trtfarm_host::toolchain::{OnnxRuntime, Search};

use crate::Progress;
use crate::project::Project;

pub struct Context<'a> {
    pub progress: &'a dyn Progress,
    /// The folder of all local state.
    pub home: PathBuf,
    /// The farm's URL. The store in `home` has none.
    pub url: Option<String>,
    /// The signing keys to trust in place of the pinned ones, as the user wrote them.
    pub given_keys: Vec<String>,
    /// The project file or its folder, if not the nearest one.
    pub project_file: Option<PathBuf>,
    /// Where TensorRT and ONNX Runtime are looked for.
    pub toolchains: Search,
    /// Filled by [`Self::onnx_runtime`].
    pub found_runtime: OnceCell<OnnxRuntime>,
}

impl Context<'_> {
    pub fn keys(&self) -> Result<Vec<PublicKey>> {
        self.given_keys.iter().flat_map(|keys| keys.split_whitespace()).map(str::parse).collect()
    }

    pub fn project(&self) -> Result<Option<Project>> {
        Project::find(self.project_file.as_deref())
    }

    /// `typed`, with each name from the project file replaced by what it stands for.
    pub fn selectors(&self, typed: &[Selector]) -> Result<Vec<Selector>> {
        let project = if typed.is_empty() { None } else { self.project()? };
        Ok(Project::expand(project.as_ref(), typed))
    }

    /// A name with no namespace is in the project's, unless there is a model of just that name.
    pub async fn full_name(&self, client: &Client, name: &Name) -> Result<Name> {
        // A command that needs nothing else of the project file is not stopped by a broken one.
        let project = if name.namespace == Namespace::default() {
            self.project().ok().flatten()
        } else {
            None
        };
        let Some(namespace) =
            project.and_then(|it| it.namespace()).filter(|it| *it != name.namespace)
        else {
            return Ok(name.clone());
        };
        let in_project = Name { namespace, model: name.model.clone() };
        if client.plans(Some(name), None).await?.plans.is_empty() {
            return Ok(in_project);
        }
        self.progress
            .warn(&format!("this is {name}, which has no namespace, and not {in_project}"));
        Ok(name.clone())
    }

    /// A pattern with no namespace is in the project's, or else in the default one.
    pub fn full_pattern(&self, pattern: NamePattern) -> NamePattern {
        let own = self.project().ok().flatten().and_then(|project| project.namespace());
        pattern.or_in(&own.unwrap_or_default())
    }

    /// It is looked for once, since that starts interpreters.
    pub async fn onnx_runtime(&self) -> &OnnxRuntime {
        self.found_runtime.get_or_init(|| self.toolchains.onnx_runtime()).await
    }

    /// Measures this host, and tells of its warnings.
    pub async fn host(&self) -> Result<Host> {
        let (toolchains, warnings) = self.toolchains.find().await?;
        let host = Host::probe(toolchains, warnings);
        for warning in &host.warnings {
            self.progress.warn(&format!("{}. {}", warning.message, warning.remedy));
        }
        Ok(host)
    }
}

/// The environment, less any variable that is not text.
pub fn variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}
