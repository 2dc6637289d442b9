//! A farm at a URL, with agents of its own.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::OnceCell;
use trtfarm_base::text::join;
use trtfarm_client::Client;
use trtfarm_client::transport::Http;
use trtfarm_core::selector::Selector;
use trtfarm_core::target::Target;
use trtfarm_core::{Problem, Result};
use trtfarm_host::Host;
use trtfarm_host::toolchain::Requirement;
use trtfarm_workflow::Context;
use trtfarm_workflow::follow::Followed;

use super::host;
use super::interface::{Agents, Catalog, Demand, Farm};

pub struct RemoteFarm {
    pub url: String,
    pub token: Option<String>,
    /// The only authority to trust, if it is a private one.
    pub authority: Option<PathBuf>,
    /// Kept, so that one command's calls share its connections.
    pub transport: OnceCell<Arc<Http>>,
}

#[async_trait(?Send)]
impl Farm for RemoteFarm {
    async fn connect(&self, _: &Context<'_>) -> Result<Client> {
        let token = self.token.as_deref().map(str::parse).transpose()?;
        let open = async || Http::new(&self.url, self.authority.as_deref()).map(Arc::new);
        Ok(Client::new(self.transport.get_or_try_init(open).await?.clone(), token))
    }

    async fn connect_if_there(&self, context: &Context<'_>) -> Result<Option<Client>> {
        self.connect(context).await.map(Some)
    }

    async fn catalog(
        &self,
        context: &Context<'_>,
        selectors: &[Selector],
        install: &[Requirement],
    ) -> Result<Catalog> {
        if !install.is_empty() {
            return Err(Problem::input(
                "--install is for local builds, and a farm's agents have their own TensorRT",
            )
            .hint("Leave it out, or unset TRTFARM_URL."));
        }
        let listed = self.connect(context).await?.targets().await?.targets;
        let needs_host = selectors.iter().any(Selector::is_local);
        Ok(Catalog {
            reserved: listed.iter().map(|it| (it.target.id().clone(), it.names.clone())).collect(),
            targets: listed.into_iter().map(|status| status.target).collect(),
            host: if needs_host { Some(context.host().await?) } else { None },
            resolver: resolve,
        })
    }

    async fn start_agents(
        &self,
        _: &Context<'_>,
        _: &Client,
        _: Option<&Catalog>,
        _: Demand,
    ) -> Result<Agents> {
        Ok(Agents::default())
    }

    fn require_lasting(&self, _: Problem) -> Result<()> {
        Ok(())
    }

    async fn leave(&self, _: &Client, work: &mut Followed) -> Result<String> {
        let unfinished = work.builds.iter().filter(|build| !build.status.is_finished());
        let ids = match &work.requests[..] {
            [] => join(unfinished.map(|build| &build.job), " "),
            requests => join(requests, " "),
        };
        Ok(format!(
            "The work goes on: `trtfarm wait {ids}` resumes, and `trtfarm cancel ID` stops it."
        ))
    }
}

fn resolve(selectors: &[Selector], targets: &[Target], own: Option<&Host>) -> Result<Vec<Target>> {
    match own {
        Some(own) => Selector::resolve(&host::expand(selectors, own)?, targets),
        None => Selector::resolve(selectors, targets),
    }
}
