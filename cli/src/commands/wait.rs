//! `trtfarm wait`, which is also the second half of `build`.

use std::process::ExitCode;
use std::time::Duration;

use trtfarm_base::text::join;
use trtfarm_base::time;
use trtfarm_client::Client;
use trtfarm_client::download::Transfer;
use trtfarm_client::staged::Staged;
use trtfarm_core::api::Builds;
use trtfarm_core::{Code, Problem, Result};
use trtfarm_workflow::deliver::{self, Origin, Output};
use trtfarm_workflow::follow::{Followed, RETRY_DEADLINE};

use crate::args::{Collect, Wait};
use crate::ci;
use crate::context::Context;
use crate::farm::Agents;
use crate::outcome::Outcome;
use crate::signals::Signals;
use crate::ui::report;

pub async fn run(context: &Context<'_>, signals: &mut Signals, args: &Wait) -> Result<ExitCode> {
    let client = context.connect().await?;
    let mut work = signals.unless_stopped(Followed::look_up(&client, &args.ids)).await?;
    let inside = Problem::input(
        "a local job runs only inside its `trtfarm build`; if that was killed, run it again",
    );
    if work.builds.iter().any(|build| !build.status.is_finished())
        && let Err(problem) = context.farm.require_lasting(inside)
    {
        context.ui.warn(&problem.message);
    }
    // The work is another command's, so it is never cancelled here.
    let waited = within(args.collect.timeout, work.until_finished(&client, context.ui));
    let waited = signals.unless_stopped(waited).await.map_err(|problem| match problem.code {
        Code::Interrupted | Code::TimedOut => {
            let ids = join(&args.ids, " ");
            problem.hint(format!(
                "The work goes on: `trtfarm wait {ids}` resumes, and `trtfarm cancel ID` stops it."
            ))
        }
        _ => problem,
    });
    conclude(context, signals, &client, work.into(), &args.collect, Transfer::default(), waited)
        .await
}

async fn within(limit: Option<Duration>, work: impl Future<Output = Result<()>>) -> Result<()> {
    let limit = limit.unwrap_or(Duration::MAX);
    tokio::time::timeout(limit, work).await.map_err(|_| {
        Problem::new(Code::TimedOut, format!("still not done after {}", time::span(limit)))
    })?
}

/// Waits until this command's own work has ended, the time is up, or the user has had enough.
pub async fn follow(
    context: &Context<'_>,
    signals: &mut Signals,
    client: &Client,
    agents: &Agents,
    work: &mut Followed,
    limit: Option<Duration>,
) -> Result<()> {
    let waiting = within(limit, work.until_finished(client, context.ui));
    let Err(problem) = agents.work_during(signals.unless_stopped(waiting)).await else {
        return Ok(());
    };
    if work.builds.iter().all(|build| build.status.is_finished()) {
        return Err(problem);
    }
    let fate = context.farm.leave(client, work).await?;
    let hint = join(problem.hint.iter().chain([&fate]), " ");
    Err(problem.hint(hint))
}

/// Reports work that nobody waits for. If the farm has already found against it, that is a failure.
pub async fn hand_over(context: &Context<'_>, client: &Client, answer: Builds) -> Result<ExitCode> {
    let is_unfinished = answer.builds.iter().any(|build| !build.status.is_finished());
    if !is_unfinished && answer.builds.iter().any(|build| build.provisional) {
        let mut work = Followed::from(answer);
        work.until_finished(client, context.ui).await?;
        return Ok(report_outcome(context, &work.into()));
    }
    for build in &answer.builds {
        if let Some(why) = report::why_queued(build) {
            context.ui.say(&format!("{}: {why}", build.target));
        }
    }
    if is_unfinished && let Some(id) = &answer.request {
        context.ui.say(&format!(
            "The farm runs request {id} to its end. `trtfarm wait {id}` follows it."
        ));
    }
    ci::outputs(context.ui, answer.request.as_ref(), &answer.builds);
    context.ui.result(&answer, || report::builds(&answer.builds));
    Ok(ExitCode::SUCCESS)
}

pub fn output(collect: &Collect) -> Output {
    Output { folder: collect.out.clone(), file: collect.file.clone() }
}

/// Writes the plans that were asked for, and reports. `transfer` knows what of them is on this
/// host already, and `waited` is how the wait ended.
pub async fn conclude(
    context: &Context<'_>,
    signals: &mut Signals,
    client: &Client,
    mut outcome: Outcome,
    collect: &Collect,
    transfer: Transfer,
    mut waited: Result<()>,
) -> Result<ExitCode> {
    let output = output(collect);
    if waited.is_ok() && output.is_wanted() {
        let origin = Origin::farm(context, client.with_retries_for(RETRY_DEADLINE));
        let writing =
            deliver::write_plans(context, &origin, &transfer, &mut outcome.builds, &output);
        waited = signals.unless_stopped(writing).await;
    }
    if let Some(path) = &collect.junit {
        let written = ci::junit(&outcome).and_then(|xml| Staged::holding(path, xml.as_bytes()));
        waited = waited.and(written.and_then(Staged::commit_unsynced));
    }
    finish(context, outcome, waited)
}

/// Reports work that was waited for.
pub fn finish(context: &Context<'_>, mut outcome: Outcome, waited: Result<()>) -> Result<ExitCode> {
    outcome.error = waited.clone().err();
    let code = report_outcome(context, &outcome);
    waited.map(|()| code)
}

fn report_outcome(context: &Context<'_>, outcome: &Outcome) -> ExitCode {
    outcome.show(context.ui);
    ci::report(context.ui, outcome);
    if outcome.is_success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
