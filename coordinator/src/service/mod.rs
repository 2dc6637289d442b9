//! What a coordinator does, apart from how it is asked.

pub mod access;
mod attempts;
mod devices;
mod ending;
mod fleet;
mod imports;
mod logs;
mod memory;
mod reconcile;
mod releases;
mod results;
mod status;
mod submit;
mod tags;
mod uploads;

use std::sync::Arc;
use std::time::Duration;

use trtfarm_core::signing::{PublicKey, Signer};
use trtfarm_core::{Problem, Result};
use trtfarm_store::Store;

use crate::board::Board;
use crate::bus::Bus;
use crate::mirror::Mirror;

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
    keys: Vec<PublicKey>,
    settings: Settings,
    tokens: access::TokenCache,
    commits: uploads::Commits,
}

impl Coordinator {
    pub async fn new(
        store: Store,
        bus: Arc<dyn Bus>,
        signer: Signer,
        settings: Settings,
    ) -> Result<Arc<Self>> {
        let (mut keys, own) = (store.keys().await?, signer.public());
        if !keys.iter().any(|key| key.ed25519 == own.ed25519) {
            if let Some(listed) = keys.first().filter(|_| !settings.add_signing_key) {
                let message = format!(
                    "this store is signed with key {}, which this coordinator lacks",
                    listed.key_id
                );
                return Err(Problem::input(message).hint(
                    "Copy signing.key from the first coordinator's TRTFARM_HOME, or name the copy with \
                     --signing-key. If it is lost, pass --add-signing-key once.",
                ));
            }
            store.add_key(&own).await?;
            keys.push(own);
        }
        Ok(Arc::new(Self {
            store: Arc::new(store),
            board: Board { bus, lease: settings.lease },
            signer,
            keys,
            settings,
            tokens: access::TokenCache::default(),
            commits: uploads::Commits::default(),
        }))
    }

    pub fn is_ready(&self) -> bool {
        self.board.bus.is_ready()
    }

    fn mirror(&self) -> &Mirror {
        self.board.bus.mirror()
    }

    /// How often agents must be heard. Three heartbeats can go missing within one lease.
    fn heartbeat_ms(&self) -> u64 {
        (self.settings.lease / 4).as_millis() as u64
    }
}
