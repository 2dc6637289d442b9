//! Puts the services together. All that differs between a farm and a local build is chosen here.

use std::sync::Arc;
use std::time::Duration;

use trtfarm_base::time::Clock;
use trtfarm_core::Result;
use trtfarm_core::signing::Signer;
use trtfarm_store::Store;

use crate::auth::{Allowances, Auth, Authenticator, Owner, Tokens};
use crate::board::Board;
use crate::bus::Bus;
use crate::directory::{OnlineTargets, RememberedTargets, TargetDirectory, distinct_targets};
use crate::files::Files;
use crate::fleet::Fleet;
use crate::jobs::Jobs;
use crate::keys::Keys;
use crate::metrics::{Health, Metrics};
use crate::plans::Plans;
use crate::quotas::{Quota, Quotas};
use crate::releases::{Measurements, Releases};
use crate::requests::{Intake, Requests};
use crate::scheduler::{Reconciler, Scheduler};
use crate::upkeep::Upkeep;
use crate::web;

const PROBE_TIME: Duration = Duration::from_secs(2);

/// What a coordinator is made from.
pub struct Parts {
    pub store: Arc<Store>,
    pub bus: Arc<dyn Bus>,
    pub signer: Signer,
    pub clock: Clock,
    /// How long an agent may be silent before its job goes to another.
    pub lease: Duration,
    /// Whether to go on with a key that the store does not list.
    pub add_signing_key: bool,
    pub quotas: Vec<Quota>,
}

pub struct Coordinator {
    pub auth: Arc<Auth>,
    pub tokens: Arc<Tokens>,
    pub files: Arc<Files>,
    pub(crate) quotas: Arc<Quotas>,
    pub fleet: Fleet,
    pub jobs: Arc<Jobs>,
    pub scheduler: Arc<Scheduler>,
    pub requests: Arc<Requests>,
    pub releases: Arc<Releases>,
    pub measurements: Arc<Measurements>,
    pub keys: Arc<Keys>,
    pub upkeep: Arc<Upkeep>,
    pub reconciler: Reconciler,
    pub(crate) store: Arc<Store>,
    pub(crate) board: Arc<Board>,
    pub(crate) allowances: Allowances,
    pub(crate) pages: web::Memory,
    directory: Arc<dyn TargetDirectory>,
    metrics: Arc<Metrics>,
    clock: Clock,
}

impl Coordinator {
    /// One of a farm's coordinators. Callers need tokens, and targets are remembered. Its owner
    /// runs [`Reconciler::run_for_farm`].
    pub async fn for_farm(parts: Parts) -> Result<Arc<Self>> {
        let tokens = Arc::new(Tokens::new(
            Arc::clone(&parts.store),
            Arc::clone(&parts.bus),
            parts.clock.clone(),
        ));
        let Parts { store, bus, clock, .. } = &parts;
        let directory = RememberedTargets::new(Arc::clone(store), Arc::clone(bus), clock.clone());
        Self::assemble(parts, Arc::clone(&tokens), tokens, Arc::new(directory)).await
    }

    /// The coordinator inside one command, which is its only caller. Its targets are those of the
    /// agent in that command. Its owner runs [`Reconciler::run_for_command`].
    pub async fn for_command(parts: Parts) -> Result<Arc<Self>> {
        let tokens = Arc::new(Tokens::new(
            Arc::clone(&parts.store),
            Arc::clone(&parts.bus),
            parts.clock.clone(),
        ));
        let directory = OnlineTargets::new(Arc::clone(&parts.bus));
        let farm = Self::assemble(parts, tokens, Arc::new(Owner), Arc::new(directory)).await?;
        farm.reconciler.finish_moves().await;
        Ok(farm)
    }

    async fn assemble(
        Parts { store, bus, signer, clock, lease, add_signing_key, quotas }: Parts,
        tokens: Arc<Tokens>,
        authenticator: Arc<dyn Authenticator>,
        directory: Arc<dyn TargetDirectory>,
    ) -> Result<Arc<Self>> {
        let signer = Arc::new(signer);
        let keys = Arc::new(Keys { store: store.clone(), signer: signer.clone() });
        keys.admit(add_signing_key).await?;
        store.keep_reserve().await;

        let metrics = Arc::new(Metrics::default());
        let board = Arc::new(Board { bus, lease, clock: clock.clone() });
        let files = Arc::new(Files::new(store.clone(), clock.clone()));
        let quotas = Arc::new(Quotas::new(store.clone(), quotas));
        let plans = Arc::new(Plans {
            store: store.clone(),
            files: files.clone(),
            signer: signer.clone(),
            clock: clock.clone(),
        });
        let jobs = Arc::new(Jobs {
            store: store.clone(),
            board: board.clone(),
            plans: plans.clone(),
            metrics: metrics.clone(),
            clock: clock.clone(),
        });
        let auth = Arc::new(Auth::new(store.clone(), keys.clone(), plans.clone(), authenticator));
        let releases = Arc::new(Releases {
            store: store.clone(),
            plans: plans.clone(),
            auth: auth.clone(),
            directory: directory.clone(),
            signer,
            clock: clock.clone(),
        });
        let measurements = Arc::new(Measurements { store: store.clone(), auth: auth.clone() });
        let intake = Intake {
            store: store.clone(),
            board: board.clone(),
            directory: directory.clone(),
            files: files.clone(),
            quotas: quotas.clone(),
            plans: plans.clone(),
            jobs: jobs.clone(),
            measurements: measurements.clone(),
            metrics: metrics.clone(),
            clock: clock.clone(),
        };
        let requests = Arc::new(Requests {
            store: store.clone(),
            intake,
            jobs: jobs.clone(),
            releases: releases.clone(),
            running: Default::default(),
            clock: clock.clone(),
        });
        let scheduler = Arc::new(Scheduler {
            store: store.clone(),
            board: board.clone(),
            auth: auth.clone(),
            jobs: jobs.clone(),
            plans,
            requests: requests.clone(),
            metrics: metrics.clone(),
            leasing: Default::default(),
            clock: clock.clone(),
        });
        let fleet = Fleet {
            board: board.clone(),
            directory: directory.clone(),
            scheduler: scheduler.clone(),
            clock: clock.clone(),
        };
        let reconciler = Reconciler {
            directory: directory.clone(),
            store: store.clone(),
            board: board.clone(),
            scheduler: scheduler.clone(),
            requests: requests.clone(),
            releases: releases.clone(),
            clock: clock.clone(),
        };
        let upkeep = Arc::new(Upkeep {
            store: store.clone(),
            auth: auth.clone(),
            keys: keys.clone(),
            releases: releases.clone(),
            clock: clock.clone(),
        });
        Ok(Arc::new(Self {
            auth,
            tokens,
            files,
            quotas,
            fleet,
            jobs,
            scheduler,
            requests,
            releases,
            measurements,
            keys,
            upkeep,
            reconciler,
            store,
            board,
            allowances: Allowances::default(),
            pages: web::Memory::default(),
            directory,
            metrics,
            clock,
        }))
    }

    pub fn is_ready(&self) -> bool {
        self.board.bus.is_ready()
    }

    /// What keeps it from serving, if anything.
    pub async fn obstacle(&self) -> Option<&'static str> {
        if !self.is_ready() {
            return Some("not connected to NATS");
        }
        match tokio::time::timeout(PROBE_TIME, self.store.is_reachable()).await {
            Ok(true) => None,
            _ => Some("the store does not answer"),
        }
    }

    /// False while the store is full or read-only. Fetches are served all the same.
    pub async fn is_store_writable(&self) -> bool {
        tokio::time::timeout(PROBE_TIME, self.store.takes_writes()).await.unwrap_or(false)
    }

    pub async fn metrics(&self) -> String {
        let offers = tokio::time::timeout(PROBE_TIME, self.directory.offers(&[]));
        let (obstacle, is_store_writable, offers) =
            tokio::join!(self.obstacle(), self.is_store_writable(), offers);
        let health = Health { is_ready: obstacle.is_none(), is_store_writable };
        let targets = distinct_targets(&offers.ok().and_then(Result::ok).unwrap_or_default());
        self.metrics.render(&targets, &self.board.contents(), health, self.clock.now())
    }
}
