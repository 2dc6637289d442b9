//! `trtfarm jobs`, `logs` and `reproduce`.

use std::path::Path;

use serde_json::json;
use trtfarm_base::text::shell_word;
use trtfarm_core::api::{Build, JobFilter, MAX_WAIT_SECONDS};
use trtfarm_core::id::JobId;
use trtfarm_core::scope::NamePattern;
use trtfarm_core::selector::Selector;
use trtfarm_core::{Problem, Result};
use trtfarm_workflow::follow::RETRY_DEADLINE;
use trtfarm_workflow::reproduce;

use crate::args;
use crate::context::Context;
use crate::ui::{report, table};

pub async fn list(context: &Context<'_>, args: args::Jobs) -> Result<()> {
    let filter = JobFilter {
        status: args.status,
        name: args.name.map(NamePattern::or_in_any_namespace),
        target: context.selectors(args.target.as_slice())?.pop(),
        ..JobFilter::default()
    };
    if filter.target.as_ref().is_some_and(Selector::is_local) {
        return Err(Problem::input("`local` names no target of a job")
            .hint("Give the selector that `trtfarm probe` shows."));
    }
    let client = context.connect().await?;
    let limit = usize::from(args.limit);
    let mut jobs = client.jobs(&filter, limit, args.before.as_ref()).await?;
    while jobs.jobs.len() < limit && jobs.next.is_some() {
        let page = client.jobs(&filter, limit - jobs.jobs.len(), jobs.next.as_ref()).await?;
        jobs.jobs.extend(page.jobs);
        jobs.next = page.next;
    }
    let row = |job: &Build| {
        let id = job.job.to_string();
        let name = job.name.to_string();
        let target = job.target.to_string();
        [id, name, target, job.status.to_string(), report::ago(job.created), report::activity(job)]
    };
    context.ui.result(&jobs, || {
        table(["JOB", "NAME", "TARGET", "STATUS", "CREATED", "DETAIL"], jobs.jobs.iter().map(row))
    });
    Ok(())
}

pub async fn logs(context: &Context<'_>, job: &JobId, follow: bool) -> Result<()> {
    let mut client = context.connect().await?;
    let mut cursor = None;
    let mut whole = String::new();
    loop {
        let wait = if follow && cursor.is_some() { MAX_WAIT_SECONDS } else { 0 };
        let page = client.log(job, cursor.as_deref(), wait).await?;
        if context.ui.json {
            whole.push_str(&page.text);
        } else if !context.ui.print(&page.text) {
            return Ok(());
        }
        if page.complete || (!follow && page.text.is_empty()) {
            context
                .ui
                .result(&json!({"job": job, "log": whole, "complete": page.complete}), String::new);
            return Ok(());
        }
        cursor = Some(page.cursor);
        client = client.with_retries_for(RETRY_DEADLINE);
    }
}

pub async fn reproduce(context: &Context<'_>, job: &JobId, out: &Path) -> Result<()> {
    let client = context.connect().await?.with_retries_for(RETRY_DEADLINE);
    let made = reproduce::write(&client, context.ui, job, out).await?;
    made.caveats.iter().for_each(|caveat| context.ui.warn(caveat));
    let script = out.join(reproduce::SCRIPT).display().to_string();
    context.ui.say(&format!("{script} runs this, on a host with {}:", made.job.target));
    let folder = out.display().to_string();
    let result = json!({
        "path": folder,
        "script": script,
        "command": made.command,
        "job": job,
        "key": made.job.key,
        "target": made.job.target,
        "caveats": made.caveats,
    });
    context
        .ui
        .result(&result, || format!("cd -- {} && {}\n", shell_word(&folder), made.command_line()));
    Ok(())
}
