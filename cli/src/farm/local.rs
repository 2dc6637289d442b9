//! This host as a farm of one: a coordinator and an agent inside the command, on the local store.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tower::ServiceExt;
use trtfarm_agent::config::Config;
use trtfarm_agent::{Agent, Settings};
use trtfarm_base::time::Clock;
use trtfarm_client::Client;
use trtfarm_client::transport::Transport;
use trtfarm_coordinator::auth::secrets;
use trtfarm_coordinator::bus::MemoryBus;
use trtfarm_coordinator::{Coordinator, Parts};
use trtfarm_core::selector::Selector;
use trtfarm_core::{Context as _, Problem, Result};
use trtfarm_host::toolchain::Requirement;
use trtfarm_store::{Store, backend};
use trtfarm_workflow::Context;
use trtfarm_workflow::follow::Followed;

use super::host;
use super::interface::{Agents, Catalog, Demand, Farm};

/// Each build of a large model takes gigabytes of memory.
const MAX_CPU_BUILDS: usize = 4;
const LEASE: Duration = Duration::from_secs(8);

pub struct LocalFarm {
    /// The agent's configuration, if it is not the one in the home folder.
    pub config: Option<PathBuf>,
}

#[async_trait(?Send)]
impl Farm for LocalFarm {
    async fn connect(&self, context: &Context<'_>) -> Result<Client> {
        let store = Store::new(backend::directory(&context.home.join("store"))?, Clock::system());
        store.check_format().await?;
        let coordinator = Coordinator::for_command(Parts {
            store: Arc::new(store),
            bus: Arc::new(MemoryBus::default()),
            signer: secrets::signing_key(&context.home.join("signing.key"))?,
            clock: Clock::system(),
            lease: LEASE,
            add_signing_key: true,
            quotas: Vec::new(),
        })
        .await?;
        let router = trtfarm_coordinator::http::router(Arc::clone(&coordinator));
        tokio::spawn(async move { coordinator.reconciler.run_for_command().await });
        Ok(Client::new(Arc::new(InProcess(router)), None))
    }

    async fn connect_if_there(&self, context: &Context<'_>) -> Result<Option<Client>> {
        if !context.home.join("store").is_dir() {
            return Ok(None);
        }
        self.connect(context).await.map(Some)
    }

    async fn catalog(
        &self,
        context: &Context<'_>,
        _: &[Selector],
        install: &[Requirement],
    ) -> Result<Catalog> {
        let own = host::host_with(context, install).await?;
        let resolver = |selectors: &[Selector], _: &[_], own: Option<&_>| {
            host::resolve(selectors, own.expect("a local catalog has its host"))
        };
        Ok(Catalog {
            targets: own.targets(),
            host: Some(own),
            reserved: Default::default(),
            resolver,
        })
    }

    async fn start_agents(
        &self,
        context: &Context<'_>,
        client: &Client,
        catalog: Option<&Catalog>,
        demand: Demand,
    ) -> Result<Agents> {
        let meter = context.progress.meter("trtfarm");
        let mut turns = Vec::new();
        // In one order, so that two commands cannot wait for each other.
        for spec in &demand.specs {
            let waiting =
                || meter.show("waiting for another command that is building the same", "");
            let path = context.home.join("locks").join(spec.short());
            turns.push(meter.ticking(trtfarm_process::lock(&path, waiting)).await?);
        }
        let settings = agent_settings(context, self.config.as_deref(), &demand).await?;
        let agent = match catalog.and_then(|catalog| catalog.host.as_ref()) {
            Some(own) => Agent::new(client.clone(), own, settings)?,
            None => Agent::new(client.clone(), &context.host().await?, settings)?,
        };
        agent.join().await?;
        Ok(Agents { agent: Some(agent), _turns: turns })
    }

    fn require_lasting(&self, refusal: Problem) -> Result<()> {
        Err(refusal)
    }

    async fn leave(&self, client: &Client, work: &mut Followed) -> Result<String> {
        work.cancel(client).await?;
        Ok("A local build ends with its command, so it was cancelled.".into())
    }
}

/// The file that was `named`, or else the one in the home folder.
pub fn agent_config(context: &Context<'_>, named: Option<&Path>) -> Result<Config> {
    Config::load(named, context.home.join("agent.toml"))
}

async fn agent_settings(
    context: &Context<'_>,
    config: Option<&Path>,
    demand: &Demand,
) -> Result<Settings> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    // Whoever runs a local build owns the host, and has the store at hand.
    let mut config = agent_config(context, config)?;
    config.allow_plugins = true;
    config.allow_imports = true;
    config.cache_size = 0;
    Ok(Settings {
        name: trtfarm_host::name(),
        root: context.home.join("local"),
        cpu_slots: demand.builds.max(1).min(cores).min(MAX_CPU_BUILDS),
        time_limit: Duration::MAX,
        checks_itself: false,
        warnings: Vec::new(),
        idle_limit: None,
        config,
        converter: if demand.converts {
            context.onnx_runtime().await.converter.clone()
        } else {
            None
        },
    })
}

/// Calls a coordinator's routes with no socket between, so a local build is the farm's own code.
struct InProcess(axum::Router);

#[async_trait]
impl Transport for InProcess {
    async fn send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        // A task of its own, as under a server: a caller that gives up does not cut a step short.
        let answer = tokio::spawn(self.0.clone().oneshot(request.map(axum::body::Body::from)));
        let Ok(response) = answer.await.context("the local coordinator failed")?;
        let (head, body) = response.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX)
            .await
            .context("could not read the local store")?;
        Ok(http::Response::from_parts(head, body))
    }
}
