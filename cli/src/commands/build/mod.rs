//! `trtfarm build`.

mod check;
mod draft;
mod hopeless;
mod reference;

use std::fs::File;
use std::process::ExitCode;

use trtfarm_client::Client;
use trtfarm_client::download::Staged;
use trtfarm_core::api::{Build, Builds, Submission};
use trtfarm_core::key::spec_digest;
use trtfarm_core::name::Name;
use trtfarm_core::selector::Selector;
use trtfarm_core::target::Target;
use trtfarm_core::text::listing;
use trtfarm_core::{Code, Problem, Result};

use self::draft::Draft;
use super::local::{self, LocalAgent};
use super::wait;
use crate::args;
use crate::context::Context;
use crate::signals::Signals;
use crate::source::Location;
use crate::ui::report;
use crate::watch;

/// A request that the farm has accepted.
struct Accepted {
    client: Client,
    builds: Vec<Build>,
    /// For a local build: the agent that will do it, and the lock that equal requests wait on.
    local: Option<(LocalAgent, File)>,
}

pub async fn run(
    context: &Context<'_>,
    signals: &mut Signals,
    args: &args::Build,
) -> Result<ExitCode> {
    let Accepted { client, mut builds, local } =
        signals.unless_stopped(submit(context, args)).await?;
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

    let waiting = wait::follow(context, signals, &client, &mut builds, &args.collect);
    let waited = match &local {
        Some((agent, _)) => agent.work_during(waiting).await,
        None => waiting.await,
    };
    let waited = match waited {
        Err(problem) if local.is_some() => {
            for build in builds.iter_mut().filter(|build| !build.status.is_finished()) {
                *build = client.cancel(&build.job).await?;
            }
            Err(problem.hint("A local build ends with its command, so it was cancelled."))
        }
        other => other,
    };
    wait::conclude(context, signals, &client, builds, &args.collect, waited).await
}

/// Checks everything that can be checked, cheapest first, and only then uploads and submits.
async fn submit(context: &Context<'_>, args: &args::Build) -> Result<Accepted> {
    check_flags(context, args)?;
    let (location, placement) = (Location::parse(&args.model)?, &args.placement);
    let name = placement.name.clone().unwrap_or_else(|| Name::from_stem(&location.stem()));
    // A file on this host is checked before the farm is asked anything, and a download comes after.
    let is_here = matches!(location, Location::Path(_));
    let early =
        if is_here { Some(Draft::read(context, args, location.clone()).await?) } else { None };
    let client = context.farm().await?;
    let (targets, agent) = resolve_targets(context, args, &client).await?;
    let draft = match early {
        Some(draft) => draft,
        None => Draft::read(context, args, location).await?,
    };
    check_destination(&args.collect, &targets)?;

    let meter = context.ui.meter(&name.to_string());
    meter.show("reading the model", "");
    let mut order = meter.ticking(draft.complete(context, args, &targets)).await?;
    if let Some(graph) = order.graph.as_ref().filter(|_| !placement.force) {
        meter.ticking(hopeless::refuse(context, graph, &order.spec.options, &targets)).await?;
    }
    let mut submission = Submission {
        name,
        tag: placement.tag.clone(),
        spec: order.spec.clone(),
        targets: targets.iter().map(Selector::from).collect(),
        check: None,
        check_ahead_of_time: false,
        rebuild: placement.rebuild,
        priority: placement.priority,
        time_limit_seconds: placement.time_limit.map(|limit| limit.as_secs_f64().ceil() as u64),
    };
    let local = match agent {
        Some(agent) => {
            let lock = context.home.join("locks").join(spec_digest(&order.spec).short());
            let waiting =
                || meter.show("waiting for another command that is building the same", "");
            Some((agent, meter.ticking(trtfarm_process::lock(&lock, waiting)).await?))
        }
        None => None,
    };
    let patient = client.with_patience(UPLOAD_PATIENCE);
    let checker = check::Checker {
        context,
        client: &patient,
        meter: &meter,
        flags: &args.verify,
        targets: &targets,
    };
    checker.settle(&mut submission, &mut order).await?;

    let total = order.files.iter().map(|file| file.index.file.size).sum();
    for file in &order.files {
        let count = |bytes| meter.count("storing the model", bytes, Some(total));
        patient.upload(&submission.name.namespace, file, &count).await?;
    }
    Ok(Accepted { builds: patient.submit(&submission).await?.builds, client, local })
}

fn check_destination(collect: &args::Collect, targets: &[Target]) -> Result<()> {
    if collect.file.is_some() && targets.len() > 1 {
        let message = format!("one file cannot hold the plans of {} targets", targets.len());
        return Err(Problem::new(Code::Ambiguous, message)
            .hint(listing("Give --out DIR, or pick one:", targets)));
    }
    let file = collect.file.clone().or_else(|| Some(collect.out.as_ref()?.join("plan")));
    file.map_or(Ok(()), |file| Staged::beside(&file).map(drop))
}

/// Once the farm has answered, a short break in the link need not fail the command.
const UPLOAD_PATIENCE: std::time::Duration = std::time::Duration::from_secs(20);

fn check_flags(context: &Context<'_>, args: &args::Build) -> Result<()> {
    if args.placement.no_wait && context.is_local() {
        return Err(Problem::input(
            "--no-wait needs a farm, because a local build ends with its command",
        )
        .hint("Set TRTFARM_URL, or leave out --no-wait."));
    }
    if !args.placement.install.is_empty() && !context.is_local() {
        return Err(Problem::input(
            "--install is for local builds, and a farm's agents have their own TensorRT",
        )
        .hint("Leave it out, or unset TRTFARM_URL."));
    }
    Ok(())
}

/// The exact targets meant and, for a local build, the agent that offers them.
async fn resolve_targets(
    context: &Context<'_>,
    args: &args::Build,
    client: &Client,
) -> Result<(Vec<Target>, Option<LocalAgent>)> {
    if context.is_local() {
        let host = local::host_with(context, &args.placement.install).await?;
        let targets = local::resolve(&args.placement.target, &host)?;
        let converts = args.tuning.precision == Some(trtfarm_core::precision::Precision::Fp16);
        let agent = LocalAgent::join(context, client, &host, targets.len(), converts).await?;
        return Ok((targets, Some(agent)));
    }
    let known: Vec<Target> =
        client.targets().await?.targets.into_iter().map(|status| status.target).collect();
    let selectors = match args.placement.target.iter().any(Selector::is_local) {
        true => local::expand(&args.placement.target, &context.host().await?)?,
        false => args.placement.target.clone(),
    };
    Ok((Selector::resolve(&selectors, &known)?, None))
}
