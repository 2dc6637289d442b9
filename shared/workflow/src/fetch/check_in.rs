//! Tells the farm what this device has, and what it has turned down.

use futures::{StreamExt, TryStreamExt};
use trtfarm_core::Result;
use trtfarm_core::api::{CheckIn, Held, Newest};
use trtfarm_core::name::{Name, Tagged};

use super::Fetch;
use super::state::{Fetched, Holding};
use crate::deliver::Origin;

const AT_ONCE: usize = 16;

pub struct Reporter<'a> {
    pub origin: &'a Origin,
    pub args: &'a Fetch,
}

impl Reporter<'_> {
    /// Returns the newest revision of each tag that `fetched` has.
    pub async fn has(&self, fetched: &Fetched) -> Result<Vec<Newest>> {
        let tell = |holding| self.tell(holding, None);
        futures::stream::iter(self.holdings(fetched))
            .map(tell)
            .buffered(AT_ONCE)
            .try_collect()
            .await
    }

    /// `kept` is what the device went back to, if it had anything.
    pub async fn has_rejected(&self, rejected: &Fetched, kept: Option<&Fetched>) -> Result<()> {
        let kept = kept.map(Fetched::holdings).unwrap_or_default();
        for new in self.holdings(rejected) {
            let old = kept.iter().find(|old| old.tagged == new.tagged).cloned();
            let old = old.unwrap_or_else(|| Holding { revision: 0, digest: None, ..new.clone() });
            self.tell(old, Some(new.revision)).await?;
        }
        Ok(())
    }

    /// A bundle has nobody to tell.
    fn holdings(&self, fetched: &Fetched) -> Vec<Holding> {
        if self.args.bundle.is_some() { Vec::new() } else { fetched.holdings() }
    }

    async fn tell(&self, holding: Holding, rejected: Option<u64>) -> Result<Newest> {
        let Holding { tagged: Tagged { name, tag }, revision, digest, targets } = holding;
        let own = || Name::from_stem(&trtfarm_host::name()).model.as_str().parse();
        let device = self.args.device.clone().map_or_else(own, Ok)?;
        let check_in = CheckIn { device, revision, targets };
        self.origin.client.check_in(&name, &tag, &check_in, Held { digest, rejected }).await
    }
}
