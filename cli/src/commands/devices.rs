//! `trtfarm devices`.

use std::fmt::Display;

use trtfarm_base::text::{first_few, join};
use trtfarm_core::Result;
use trtfarm_core::api::{DEVICES_WARNED_OF, Follower, Followers};
use trtfarm_core::name::Tagged;
use trtfarm_core::record::DeviceRecord;

use crate::context::Context;
use crate::subject::Subject;
use crate::ui::{report, table};

/// How many devices a warning names.
const DEVICES_NAMED: usize = 10;

/// The first few of `devices`, for a warning. `is_partial` if the farm did not read all of the tag's.
pub fn name_some(devices: &[impl Display], is_partial: bool) -> String {
    let named = first_few(devices, DEVICES_NAMED);
    if is_partial { format!("{named}, among its first {DEVICES_WARNED_OF}") } else { named }
}

pub async fn run(context: &Context<'_>, text: Option<&str>) -> Result<()> {
    let client = context.connect().await?;
    let subject = match text {
        Some(text) => Some(Subject::read(context, &client, text, false).await?.without_revision()?),
        None => None,
    };
    if let Some(Subject::One(one)) = &subject {
        let Tagged { name, tag } = &one.tagged;
        let all = client.devices(name, tag).await?;
        let rows = all.devices.iter().map(|it| row(it, Some(all.revision)));
        context
            .ui
            .result(&all, || table(["DEVICE", "REVISION", "STATE", "FETCHED", "TARGETS"], rows));
        return Ok(());
    }
    let Followers { mut devices, .. } = client.followers(None).await?;
    if let Some(Subject::Several(several)) = &subject {
        devices.retain(|it| {
            it.tag == several.tag && several.names.iter().any(|own| own.matches(&it.name))
        });
    }
    devices.sort_by_cached_key(|it| (it.report.targets.clone(), it.report.device.clone()));
    let with_tag = |it: &Follower| {
        let [device, revision, state, fetched, targets] = row(&it.report, it.newest);
        [device, format!("{}:{}", it.name, it.tag), revision, state, fetched, targets]
    };
    let rows = table(
        ["DEVICE", "TAG", "REVISION", "STATE", "FETCHED", "TARGETS"],
        devices.iter().map(with_tag),
    );
    context.ui.result(&Followers { devices, next: None }, || rows);
    Ok(())
}

/// `newest` is the tag's revision, unless it has been deleted.
fn row(report: &DeviceRecord, newest: Option<u64>) -> [String; 5] {
    let state = match newest {
        None => "its tag is deleted".into(),
        Some(newest) if report.revision == newest => "current".into(),
        Some(newest) if report.rejected == Some(newest) => format!("rejected revision {newest}"),
        Some(newest) => format!("behind: the newest is {newest}"),
    };
    let has_fetched = report.revision > 0;
    [
        report.device.to_string(),
        report::or_dash(has_fetched.then_some(report.revision)),
        state,
        report::or_dash(has_fetched.then(|| report::ago(report.fetched))),
        join(&report.targets, " "),
    ]
}
