//! `trtfarm request`, `cancel` and `retry`.

use std::process::ExitCode;

use trtfarm_base::text::join;
use trtfarm_core::api::{Build, Builds, Released, RequestState};
use trtfarm_core::id::{JobId, RequestId};
use trtfarm_core::job::Status;
use trtfarm_core::{Code, Problem, Result};

use super::wait;
use crate::context::Context;
use crate::ui::{report, speed, table};

pub async fn show(context: &Context<'_>, id: &RequestId) -> Result<()> {
    let state = context.connect().await?.request(id).await?;
    context.ui.result(&state, || describe(&state));
    Ok(())
}

fn describe(state: &RequestState) -> String {
    let by = match (&state.submitter, &state.submitter_label) {
        (Some(token), Some(label)) => format!(" by {label} (token {token})"),
        (Some(token), None) => format!(" by token {token}"),
        (None, _) => String::new(),
    };
    let tags = state.asked.models.iter().map(|model| format!("{}:{}", model.name, model.tag));
    let mut text = format!("request {}: {}\n", state.id, state.status);
    text += &format!("made at {}{by}, for {}\n\n", state.created.whole_seconds(), join(tags, ", "));
    let row = |build: &Build| {
        let status = if build.cached { "cached".to_owned() } else { build.status.to_string() };
        [
            build.job.to_string(),
            build.name.to_string(),
            build.target.to_string(),
            status,
            report::activity(build),
        ]
    };
    text += &table(["JOB", "NAME", "TARGET", "STATUS", "DETAIL"], state.builds.iter().map(row));
    for build in &state.builds {
        let Some(search) = &build.batch_search else { continue };
        for trial in &search.trials {
            let what = report::trial(trial, search.budget_bytes);
            text += &format!("{} for {}: {what} (job {})\n", build.name, build.target, trial.job);
        }
    }
    text.extend(state.builds.iter().filter_map(speed::describe).map(|part| format!("\n{part}")));
    text += &report::notes(&state.builds);
    for finding in &state.findings {
        text += &format!("{}\n", finding.message);
    }
    for Released { name, tag, revision, superseded } in &state.releases {
        let whose = if *superseded { ", from a later request" } else { "" };
        text += &format!("{name}:{tag} is at revision {revision}{whose}\n");
    }
    text
}

/// What a call for a job gave or, if there is no such job, what `of_request` gives.
async fn or_request(
    of_job: Result<Builds>,
    of_request: impl Future<Output = Result<Builds>>,
) -> Result<Builds> {
    let Err(no_job @ Problem { code: Code::NotFound, .. }) = of_job else { return of_job };
    match of_request.await {
        Err(Problem { code: Code::NotFound, .. }) => Err(no_job),
        answer => answer,
    }
}

pub async fn cancel(context: &Context<'_>, id: &JobId) -> Result<()> {
    let client = context.connect().await?;
    let of_job = client.cancel(id).await;
    let mut status = of_job.as_ref().map_or(Status::Cancelled, |build| build.status);
    let of_job = of_job.map(|build| Builds { request: build.request.clone(), builds: vec![build] });
    let of_request = async {
        let state = client.cancel_request(&id.as_request()).await?;
        status = state.status;
        Ok(state.into())
    };
    let answer = or_request(of_job, of_request).await?;
    context.ui.result(&answer, || match status {
        Status::Cancelled => format!("{id} is cancelled\n"),
        status => format!("{id} had already {status}\n"),
    });
    Ok(())
}

pub async fn retry(context: &Context<'_>, id: &JobId) -> Result<ExitCode> {
    let refusal = Problem::input("a local build ends with its command")
        .hint("Run that `trtfarm build` again.");
    context.farm.require_lasting(refusal)?;
    let client = context.connect().await?;
    let of_request = async { Ok(client.retry_request(&id.as_request()).await?.into()) };
    let answer = or_request(client.retry(id).await, of_request).await?;
    wait::hand_over(context, &client, answer).await
}
