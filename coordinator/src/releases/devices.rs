//! Which revision of a tag each device last fetched.

use trtfarm_core::api::{CheckIn, Devices, Follower, Followers, Held, Newest};
use trtfarm_core::name::{Name, Tag, Tagged};
use trtfarm_core::record::{DeviceRecord, Format};
use trtfarm_core::target::TargetId;
use trtfarm_core::{Problem, Result};

use super::Releases;
use crate::auth::Caller;

const MAX_TARGETS: usize = 64;

impl Releases {
    /// The first release's devices say nothing of what is `Held`.
    pub async fn check_in(
        &self,
        name: &Name,
        tag: &Tag,
        check_in: CheckIn,
        Held { digest, rejected }: Held,
    ) -> Result<Newest> {
        let CheckIn { device, revision, targets } = check_in;
        if targets.len() > MAX_TARGETS {
            return Err(Problem::input(format!("a device may have at most {MAX_TARGETS} targets")));
        }
        let found = self.store.revision_digest(name, tag).await?.filter(|(it, _)| !it.deleted);
        let Some((newest, newest_digest)) = found.map(|(it, digest)| (it.number, digest)) else {
            return Err(self.no_such_tag(name, tag).await?);
        };
        // A device may have a revision that was lost in a restore, and whose number is in use again.
        let is_a_namesake = revision == newest && digest.is_some_and(|it| it != newest_digest);
        let rejected = rejected.filter(|number| (1..=newest).contains(number));
        let is_news = revision > 0 || rejected.is_some();
        if is_news && revision <= newest && !is_a_namesake {
            let record = DeviceRecord {
                format: Format::default(),
                device,
                revision,
                targets,
                fetched: self.clock.now(),
                rejected,
            };
            // A store that takes no writes must still let devices update.
            if let Err(problem) = self.store.note_device(name, tag, record).await {
                tracing::warn!("a device's check-in for {name}:{tag} is not recorded: {problem}");
            }
        }
        Ok(Newest { revision: newest, digest: Some(newest_digest) })
    }

    pub async fn devices(&self, name: &Name, tag: &Tag) -> Result<Devices> {
        let (newest, devices) =
            tokio::try_join!(self.revision(name, tag), self.store.devices(name, tag))?;
        Ok(Devices { revision: newest.number, devices })
    }

    /// What each device last said of each tag that the caller may read.
    pub async fn followers(&self, caller: &Caller, target: Option<&TargetId>) -> Result<Followers> {
        let mut devices = Vec::new();
        for namespace in self.auth.namespaces_of(caller).await? {
            for Tagged { name, tag } in self.store.followed_tags(&namespace).await? {
                if !caller.may_read(&name, &tag) {
                    continue;
                }
                let (newest, mut reports) = tokio::try_join!(
                    self.store.live_revision(&name, &tag),
                    self.store.devices(&name, &tag)
                )?;
                reports.retain(|report| target.is_none_or(|id| report.targets.contains(id)));
                devices.extend(reports.into_iter().map(|report| Follower {
                    name: name.clone(),
                    tag: tag.clone(),
                    newest: newest.as_ref().map(|revision| revision.number),
                    report,
                }));
            }
        }
        Ok(Followers { devices })
    }
}
