//! `trtfarm wait`, which is also the second half of `build`.

use std::process::ExitCode;
use std::time::Duration;

use futures::future::try_join_all;
use serde::Serialize;
use trtfarm_client::Client;
use trtfarm_core::api::Build;
use trtfarm_core::job::Status;
use trtfarm_core::name::Reference;
use trtfarm_core::text::join;
use trtfarm_core::{Code, Problem, Result, time};

use crate::args::{Collect, Wait};
use crate::context::Context;
use crate::signals::Signals;
use crate::ui::report;
use crate::{deliver, watch};

#[derive(Serialize)]
struct Conclusion<'a> {
    builds: &'a [Build],
    /// Why the command ended early, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Problem>,
}

pub async fn run(context: &Context<'_>, signals: &mut Signals, args: &Wait) -> Result<ExitCode> {
    let client = context.farm().await?;
    let mut builds = signals
        .unless_stopped(try_join_all(args.jobs.iter().map(|job| client.job(job, 0))))
        .await?;
    if context.is_local() && builds.iter().any(|build| !build.status.is_finished()) {
        context.ui.warn(
            "a local job runs only inside its `trtfarm build`; if that was killed, run it again",
        );
    }
    let waited = follow(context, signals, &client, &mut builds, args.collect.timeout).await;
    conclude(context, signals, &client, builds, &args.collect, waited).await
}

pub async fn within<T>(
    limit: Option<Duration>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let limit = limit.unwrap_or(Duration::MAX);
    tokio::time::timeout(limit, work).await.map_err(|_| {
        Problem::new(Code::TimedOut, format!("still not done after {}", time::span(limit)))
    })?
}

/// Waits until every build has ended, the time is up, or the user has had enough.
pub async fn follow(
    context: &Context<'_>,
    signals: &mut Signals,
    client: &Client,
    builds: &mut [Build],
    limit: Option<Duration>,
) -> Result<()> {
    let watching = within(limit, watch::until_finished(client, context.ui, builds));
    let result = signals.unless_stopped(watching).await;
    result.map_err(|problem| {
        let jobs = join(
            builds.iter().filter(|build| !build.status.is_finished()).map(|build| &build.job),
            " ",
        );
        let advice = format!(
            "The work goes on: `trtfarm wait {jobs}` resumes, and `trtfarm cancel JOB` stops it."
        );
        let hint = join(problem.hint.iter().chain([&advice]), " ");
        problem.hint(hint)
    })
}

/// Writes the plans that were asked for, and reports. `waited` is how the wait ended.
pub async fn conclude(
    context: &Context<'_>,
    signals: &mut Signals,
    client: &Client,
    mut builds: Vec<Build>,
    collect: &Collect,
    mut waited: Result<()>,
) -> Result<ExitCode> {
    if waited.is_ok() && (collect.out.is_some() || collect.file.is_some()) {
        let client = client.with_patience(watch::PATIENCE);
        waited = signals.unless_stopped(write_plans(context, &client, &mut builds, collect)).await;
    }
    builds.iter().for_each(|build| report::failure(context.ui, build));
    context.ui.result(&Conclusion { builds: &builds, error: waited.as_ref().err() }, || {
        report::builds(&builds)
    });
    let all_succeeded = builds.iter().all(|build| build.status == Status::Succeeded);
    waited.map(|()| if all_succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn write_plans(
    context: &Context<'_>,
    client: &Client,
    builds: &mut [Build],
    collect: &Collect,
) -> Result<()> {
    let mut written = Vec::new();
    for build in builds {
        let Some(plan) = &mut build.plan else { continue };
        let manifests = deliver::manifests(client, &Reference::Plan(plan.file.sha256)).await?;
        let (_, manifest) = manifests
            .iter()
            .find(|(digest, _)| Some(*digest) == build.manifest)
            .ok_or_else(|| {
                Problem::new(Code::Corrupt, format!("the manifest of job {} is missing", build.job))
                    .hint("Build again with --rebuild.")
            })?;
        let in_folder = || {
            collect.out.clone().unwrap_or_default().join(deliver::file_name(&build.name, manifest))
        };
        let mut path = collect.file.clone().unwrap_or_else(in_folder);
        if written.contains(&path) {
            // `wait` can be given two jobs with one name and target.
            let extension = path.extension().unwrap_or_default().to_string_lossy().into_owned();
            path.set_extension(format!("{}.{extension}", build.job));
        }
        deliver::write(client, context.ui, manifest, &path).await?;
        plan.path = Some(path.display().to_string());
        written.push(path);
    }
    Ok(())
}
