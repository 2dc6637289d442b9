//! `trtfarm build`.

mod check;
mod draft;
mod hopeless;
mod place;
mod prepare;
mod reference;
mod request;
mod search;
mod wishes;

use std::cell::RefCell;
use std::process::ExitCode;

use futures::future::try_join_all;
use trtfarm_client::Client;
use trtfarm_core::api::{Build, Builds};
use trtfarm_core::id::JobId;
use trtfarm_core::target::Target;
use trtfarm_core::{Code, Problem, Result};

use self::prepare::{Model, Ready};
use self::request::Sender;
use super::wait;
use crate::args;
use crate::context::Context;
use crate::project::{Project, Saver};
use crate::signals::Signals;
use crate::ui::report;
use crate::watch;

pub async fn run(
    context: &Context<'_>,
    signals: &mut Signals,
    args: &args::Build,
) -> Result<ExitCode> {
    let project = context.project()?;
    let wishes = wishes::of(args, project.as_ref())?;
    let saver = args.save.then(|| saver(args, project, &wishes)).transpose()?;
    let Ready { client, models, local } =
        signals.unless_stopped(prepare::prepare(context, args, &wishes)).await?;

    let (trials, mut builds) = (RefCell::default(), Vec::new());
    let work = async {
        let sender =
            |model: &Model<'_>| Sender::new(context, &client, model.name.clone(), &args.placement);
        let vet = async |model: &Model<'_>| sender(model).vet(&model.parts).await;
        signals.unless_stopped(try_join_all(models.iter().map(vet))).await?;
        let one =
            async |model: &Model<'_>| place::place(&sender(model), &model.parts, &trials).await;
        let (started, limit) = (std::time::Instant::now(), args.collect.timeout);
        let searches = wishes.iter().flat_map(|wish| &wish.ways).any(|way| way.how.is_search());
        let placing =
            wait::within(limit.filter(|_| searches), try_join_all(models.iter().map(one)));
        builds = signals.unless_stopped(placing).await?.concat();
        let left = limit
            .map(|limit| if searches { limit.saturating_sub(started.elapsed()) } else { limit });
        match args.placement.no_wait {
            true => Ok(()),
            false => wait::follow(context, signals, &client, &mut builds, left).await,
        }
    };
    let mut waited = match &local {
        Some((agent, _)) => agent.work_during(work).await,
        None => work.await,
    };
    if let Err(problem) = &mut waited {
        leave(context, &client, &trials.take(), &mut builds, problem).await?;
        if builds.is_empty() {
            return Err(problem.clone());
        }
    }

    if let Some(saver) = saver {
        save(context, saver, &models, &builds).await?;
    }
    if args.placement.no_wait {
        for build in &builds {
            if let Some(why) = watch::why_queued(build) {
                context.ui.say(&format!("{}: {why}", build.target));
            }
        }
        let text = report::builds(&builds);
        context.ui.result(&Builds { builds }, || text);
        return Ok(ExitCode::SUCCESS);
    }
    wait::conclude(context, signals, &client, builds, &args.collect, waited).await
}

/// For a command that ends early: cancels a local build, and says what becomes of the work.
async fn leave(
    context: &Context<'_>,
    client: &Client,
    trials: &[JobId],
    builds: &mut [Build],
    problem: &mut Problem,
) -> Result<()> {
    let was_stopped = matches!(problem.code, Code::Interrupted | Code::TimedOut);
    if context.is_local() {
        try_join_all(trials.iter().map(|job| client.cancel(job))).await?;
        for build in builds.iter_mut().filter(|build| !build.status.is_finished()) {
            *build = client.cancel(&build.job).await?;
        }
        if !builds.is_empty() || (was_stopped && !trials.is_empty()) {
            problem.hint = Some("A local build ends with its command, so it was cancelled.".into());
        }
    } else if was_stopped && builds.is_empty() && !trials.is_empty() {
        problem.hint =
            Some("The trial in hand goes on. The same command resumes the search.".into());
    }
    Ok(())
}

fn saver(
    args: &args::Build,
    project: Option<Project>,
    wishes: &[crate::project::Wish],
) -> Result<Saver> {
    let mut saver = Saver::new(project)?;
    wishes.iter().filter(|_| args.model.is_some()).try_for_each(|wish| saver.add(wish))?;
    Ok(saver)
}

/// A selector that matches several targets gets the batch that fits them all.
async fn save(
    context: &Context<'_>,
    mut saver: Saver,
    models: &[Model<'_>],
    builds: &[Build],
) -> Result<()> {
    let mut saved = Vec::new();
    for (name, (way, targets)) in
        models.iter().flat_map(|it| it.ways.iter().map(|way| (it.name, way)))
    {
        let found = |target: &Target| {
            let build =
                builds.iter().find(|build| (&build.name, &build.target) == (name, target))?;
            build.batch_search.as_ref().filter(|_| way.how.is_search())?.max_batch
        };
        if let Some(batch) = targets.iter().map(found).min().flatten() {
            saver.set_batch(name, &way.label, batch);
            saved.push(format!("max_batch = {batch} for {name} on {}", way.label));
        }
    }
    if !saved.is_empty() {
        context.ui.say(&format!("{}: wrote {}", saver.finish().await?, saved.join(", ")));
    }
    Ok(())
}
