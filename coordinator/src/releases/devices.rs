//! Which revision of a tag each device last fetched.

use trtfarm_core::api::{CheckIn, Devices, Follower, Followers, Held, Newest};
use trtfarm_core::name::{DeviceName, Name, Tag, Tagged};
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

    /// Up to `limit` devices that come after `after`.
    pub async fn devices(
        &self,
        name: &Name,
        tag: &Tag,
        after: Option<&DeviceName>,
        limit: usize,
    ) -> Result<Devices> {
        let (newest, (devices, next)) =
            tokio::try_join!(self.revision(name, tag), self.reports(name, tag, after, limit))?;
        Ok(Devices { revision: newest.number, devices, next })
    }

    /// A page of reports, and its last device if more follow.
    pub(super) async fn reports(
        &self,
        name: &Name,
        tag: &Tag,
        after: Option<&DeviceName>,
        limit: usize,
    ) -> Result<(Vec<DeviceRecord>, Option<DeviceName>)> {
        let (names, next) = self.device_names(name, tag, after, limit).await?;
        Ok((self.store.reports_of(name, tag, names).await?, next))
    }

    /// The same page, with only the devices' names.
    pub(super) async fn device_names(
        &self,
        name: &Name,
        tag: &Tag,
        after: Option<&DeviceName>,
        limit: usize,
    ) -> Result<(Vec<DeviceName>, Option<DeviceName>)> {
        let mut names = self.store.device_names(name, tag, after, limit.saturating_add(1)).await?;
        let has_more = names.len() > limit;
        names.truncate(limit);
        let next = names.last().filter(|_| has_more).cloned();
        Ok((names, next))
    }

    /// What each device last said of each tag that the caller may read. Up to `limit` reports are
    /// looked at, so a page for one `target` may have fewer and still not be the last.
    pub async fn followers(
        &self,
        caller: &Caller,
        target: Option<&TargetId>,
        after: Option<&str>,
        mut limit: usize,
    ) -> Result<Followers> {
        let after = after.map(Cursor::parse).transpose()?;
        let mut devices = Vec::new();
        for namespace in self.auth.namespaces_of(caller).await? {
            for tagged in self.store.followed_tags(&namespace).await? {
                let Tagged { name, tag } = &tagged;
                if !caller.may_read(name, tag)
                    || after.as_ref().is_some_and(|it| tagged < it.tagged)
                {
                    continue;
                }
                let start = after.as_ref().filter(|it| it.tagged == tagged).map(|it| &it.device);
                let (newest, (mut reports, more)) = tokio::try_join!(
                    self.store.live_revision(name, tag),
                    self.reports(name, tag, start, limit)
                )?;
                limit -= reports.len();
                let last =
                    more.or(reports.last().filter(|_| limit == 0).map(|it| it.device.clone()));
                reports.retain(|report| target.is_none_or(|id| report.targets.contains(id)));
                devices.extend(reports.into_iter().map(|report| Follower {
                    name: name.clone(),
                    tag: tag.clone(),
                    newest: newest.as_ref().map(|revision| revision.number),
                    report,
                }));
                if let Some(last) = last {
                    return Ok(Followers { devices, next: Some(format!("{name}:{tag}:{last}")) });
                }
            }
        }
        Ok(Followers { devices, next: None })
    }
}

/// A place in the list of followers.
struct Cursor {
    tagged: Tagged,
    device: DeviceName,
}

impl Cursor {
    fn parse(text: &str) -> Result<Self> {
        let [name, tag, device] = Vec::from_iter(text.split(':'))[..] else {
            return Err(Problem::input(format!("`{text}` is no place in the list of devices"))
                .hint("Give `after` the `next` of the page before."));
        };
        Ok(Self {
            tagged: Tagged { name: name.parse()?, tag: tag.parse()? },
            device: device.parse()?,
        })
    }
}
