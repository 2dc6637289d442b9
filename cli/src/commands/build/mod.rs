//! `trtfarm build`.

mod check;
mod draft;
mod hopeless;
mod place;
mod reference;
mod request;
mod search;

use std::cell::RefCell;
use std::fs::File;
use std::process::ExitCode;

use futures::future::try_join_all;
use trtfarm_client::Client;
use trtfarm_client::download::Staged;
use trtfarm_core::api::Builds;
use trtfarm_core::key::spec_digest;
use trtfarm_core::name::Name;
use trtfarm_core::selector::Selector;
use trtfarm_core::target::Target;
use trtfarm_core::text::listing;
use trtfarm_core::{Code, Problem, Result};

use self::draft::Draft;
use self::place::{Part, place};
use self::request::Sender;
use super::local::{self, LocalAgent};
use super::wait;
use crate::args;
use crate::context::Context;
use crate::signals::Signals;
use crate::source::Location;
use crate::ui::report;
use crate::watch;

/// All that is known before anything is sent.
struct Ready<'a> {
    client: Client,
    name: Name,
    part: Part<'a>,
    /// For a local build: the agent that will do it, and the lock that equal requests wait on.
    local: Option<(LocalAgent, File)>,
}

pub async fn run(
    context: &Context<'_>,
    signals: &mut Signals,
    args: &args::Build,
) -> Result<ExitCode> {
    let Ready { client, name, part, local } =
        signals.unless_stopped(prepare(context, args)).await?;
    let (sender, spec) =
        (Sender::new(context, &client, name, &args.placement), part.order.spec.clone());
    let (parts, trials, mut builds) = ([part], RefCell::default(), Vec::new());
    let work = async {
        let placing = place(&sender, &spec, &parts, &trials);
        let limit = args.collect.timeout.filter(|_| args.how.search.max_batch.is_some());
        builds = signals.unless_stopped(wait::within(limit, placing)).await?;
        match args.placement.no_wait {
            true => Ok(()),
            false => wait::follow(context, signals, &client, &mut builds, &args.collect).await,
        }
    };
    let mut waited = match &local {
        Some((agent, _)) => agent.work_during(work).await,
        None => work.await,
    };

    let trials = trials.take();
    if let Err(problem) = &mut waited {
        let was_stopped = matches!(problem.code, Code::Interrupted | Code::TimedOut);
        if local.is_some() && (was_stopped || !builds.is_empty()) {
            try_join_all(trials.iter().map(|job| client.cancel(job))).await?;
            for build in builds.iter_mut().filter(|build| !build.status.is_finished()) {
                *build = client.cancel(&build.job).await?;
            }
            problem.hint = Some("A local build ends with its command, so it was cancelled.".into());
        } else if was_stopped && builds.is_empty() && !trials.is_empty() {
            let hint = "The trial in hand goes on. The same command resumes the search from there.";
            problem.hint = Some(hint.into());
        }
        if builds.is_empty() {
            return waited.map(|()| ExitCode::FAILURE);
        }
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

/// Checks everything that can be checked, cheapest first.
async fn prepare<'a>(context: &Context<'_>, args: &'a args::Build) -> Result<Ready<'a>> {
    check_flags(context, args)?;
    let (location, placement, how) = (Location::parse(&args.model)?, &args.placement, &args.how);
    let name = placement.name.clone().unwrap_or_else(|| Name::from_stem(&location.stem()));
    // A file on this host is checked before the farm is asked anything, and a download comes after.
    let is_here = matches!(location, Location::Path(_));
    let early =
        if is_here { Some(Draft::read(context, how, location.clone()).await?) } else { None };
    let client = context.farm().await?;
    let (targets, agent) = resolve_targets(context, args, &client).await?;
    let draft = match early {
        Some(draft) => draft,
        None => Draft::read(context, how, location).await?,
    };
    check_destination(&args.collect, &targets)?;

    let meter = context.ui.meter(&name.to_string());
    meter.show("reading the model", "");
    let order = meter.ticking(draft.complete(context, how, &targets)).await?;
    if let Some(graph) = order.graph.as_ref().filter(|_| !placement.force) {
        meter.ticking(hopeless::refuse(context, graph, &order.spec.options, &targets)).await?;
    }
    let local = match agent {
        Some(agent) => {
            let lock = context.home.join("locks").join(spec_digest(&order.spec).short());
            let waiting =
                || meter.show("waiting for another command that is building the same", "");
            Some((agent, meter.ticking(trtfarm_process::lock(&lock, waiting)).await?))
        }
        None => None,
    };
    Ok(Ready { client, name, part: Part { how, order, targets }, local })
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
        let converts = args.how.tuning.precision == Some(trtfarm_core::precision::Precision::Fp16);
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
