//! Deletes the tags that nobody has moved or built for in a while.

use std::time::Duration;

use trtfarm_base::time;
use trtfarm_core::api::{DEVICES_WARNED_OF, Expired, Expiry};
use trtfarm_core::id::Serial;
use trtfarm_core::name::{Name, Tag};
use trtfarm_core::tag::{Move, TagRevision};
use trtfarm_core::{Result, Timestamp};

use super::{Mover, Releases};
use crate::new_serial;

impl Releases {
    /// Returns the tags that it has deleted, or in a dry run would have.
    pub(crate) async fn expire(
        &self,
        task: &Serial,
        rules: &[Expiry],
        dry_run: bool,
        mover: &Mover,
    ) -> Result<Vec<Expired>> {
        let mut expired = Vec::new();
        for namespace in self.store.namespaces().await? {
            let now = self.store.time(&namespace, task).await?;
            for name in self.store.names(&namespace).await? {
                for tag in self.store.tags(&name).await? {
                    // Of several rules for one tag, the most patient holds.
                    let own = rules.iter().filter(|rule| rule.tags.matches(&tag));
                    let Some(span) = own.map(|rule| Duration::from_secs(rule.seconds)).max() else {
                        continue;
                    };
                    let Some(idle) = self.idle(&name, &tag, span, now).await? else { continue };
                    if dry_run || self.delete_idle(&idle, span, mover).await? {
                        expired.push(self.with_devices(name.clone(), tag).await?);
                    }
                }
            }
        }
        Ok(expired)
    }

    async fn with_devices(&self, name: Name, tag: Tag) -> Result<Expired> {
        let (devices, next) = self.device_names(&name, &tag, None, DEVICES_WARNED_OF).await?;
        Ok(Expired { name, tag, devices, has_more_devices: next.is_some() })
    }

    /// The tag's newest revision, if nothing has happened to the tag for `span`, or is about to.
    async fn idle(
        &self,
        name: &Name,
        tag: &Tag,
        span: Duration,
        now: Timestamp,
    ) -> Result<Option<TagRevision>> {
        let Some(newest) = self.store.live_revision(name, tag).await? else { return Ok(None) };
        let is_old =
            self.store.last_use(&newest).await?.is_some_and(|used| now.since(used) >= span);
        let is_awaited = self.store.has_pending_before(name, tag, &new_serial(&self.clock)).await?;
        Ok((is_old && !is_awaited).then_some(newest))
    }

    /// Says whether it did, which it does not if the tag has moved meanwhile.
    async fn delete_idle(
        &self,
        newest: &TagRevision,
        span: Duration,
        mover: &Mover,
    ) -> Result<bool> {
        // It takes no new place in the order, so any build that is on its way brings the tag back.
        let mut deletion =
            self.made_from(newest.deletion(), Move::default(), &newest.request, mover);
        deletion.number += 1;
        deletion.provenance.action = Some(new_serial(&self.clock));
        deletion.provenance.note.message = Some(format!("expired after {}", time::span(span)));
        self.add(&mut deletion).await
    }
}
