//! What a coordinator does, apart from how it is asked.

pub mod access;
mod answer;
mod attempts;
mod devices;
mod ending;
mod fleet;
mod imports;
mod keys;
mod logs;
mod memory;
mod offers;
pub mod overview;
mod reconcile;
mod releases;
mod results;
mod retry;
mod status;
mod submit;
mod tags;
mod tokens;
mod upkeep;
mod uploads;

use std::sync::Arc;
use std::time::Duration;

use trtfarm_core::Result;
use trtfarm_core::signing::Signer;
use trtfarm_store::Store;

use crate::board::Board;
use crate::bus::Bus;
use crate::metrics::Metrics;
use crate::mirror::Mirror;

const PROBE_TIME: Duration = Duration::from_secs(2);

pub struct Settings {
    /// How long an agent may be silent before its job goes to another.
    pub lease: Duration,
    /// Whether this coordinator is part of one command on one machine. Its only caller is that
    /// command, so it asks for no token.
    pub local: bool,
    /// Whether to go on with a key that the store does not list.
    pub add_signing_key: bool,
}

pub struct Coordinator {
    pub(crate) store: Arc<Store>,
    board: Board,
    signer: Signer,
    settings: Settings,
    tokens: tokens::TokenCache,
    offers: offers::Remembered,
    commits: uploads::Commits,
    leasing: attempts::Leasing,
    pub(crate) chunks: crate::http::transit::Transit,
    metrics: Metrics,
}

impl Coordinator {
    pub async fn new(
        store: Store,
        bus: Arc<dyn Bus>,
        signer: Signer,
        settings: Settings,
    ) -> Result<Arc<Self>> {
        keys::admit(&store, &signer.public(), settings.add_signing_key).await?;
        Ok(Arc::new(Self {
            store: Arc::new(store),
            board: Board { bus, lease: settings.lease },
            signer,
            settings,
            tokens: tokens::TokenCache::default(),
            offers: offers::Remembered::default(),
            commits: uploads::Commits::default(),
            leasing: attempts::Leasing::default(),
            chunks: Default::default(),
            metrics: Metrics::default(),
        }))
    }

    pub fn is_ready(&self) -> bool {
        self.board.bus.is_ready()
    }

    /// What keeps it from serving, if anything.
    pub async fn obstacle(&self) -> Option<&'static str> {
        match self.is_ready() {
            false => Some("not connected to NATS"),
            true if tokio::time::timeout(PROBE_TIME, self.store.is_reachable()).await
                == Ok(true) =>
            {
                None
            }
            true => Some("the store does not answer"),
        }
    }

    pub async fn metrics(&self) -> String {
        let (obstacle, offers) =
            tokio::join!(self.obstacle(), tokio::time::timeout(PROBE_TIME, self.offers(&[])));
        let (offers, board) =
            (offers.ok().and_then(Result::ok).unwrap_or_default(), self.mirror().contents());
        self.metrics.render(
            &offers::distinct_targets(&offers),
            &board,
            obstacle.is_none(),
            crate::now(),
        )
    }

    fn mirror(&self) -> &Mirror {
        self.board.bus.mirror()
    }

    /// How often agents must be heard. Three heartbeats can go missing within one lease.
    fn heartbeat_ms(&self) -> u64 {
        (self.settings.lease / 4).as_millis() as u64
    }
}
