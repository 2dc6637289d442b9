//! `trtfarm build`.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use serde_json::json;
use trtfarm_client::Client;
use trtfarm_client::staged::Staged;
use trtfarm_core::name::Name;
use trtfarm_core::selector::Selector;
use trtfarm_core::target::Target;
use trtfarm_core::{Problem, Result};
use trtfarm_workflow::build::{
    self, Action, Forecast, LockFile, Placement, PreparedModel, Selection, Submitter, Unresolved,
};
use trtfarm_workflow::checkout::commit_of;
use trtfarm_workflow::follow::Followed;
use trtfarm_workflow::project::{ModelRequest, Project, Saver};
use trtfarm_workflow::settings::BuildSettings;

use super::wait;
use crate::args;
use crate::context::Context;
use crate::farm::{self, Agents, Catalog, Demand};
use crate::outcome::Outcome;
use crate::signals::Signals;
use crate::subject::warn_if_apart;
use crate::ui::{Ui, table};

/// `settings` take the place of those in `args`, since `trtexec` has its own.
pub async fn run(
    context: &Context<'_>,
    signals: &mut Signals,
    args: &args::Build,
    settings: BuildSettings,
) -> Result<ExitCode> {
    let args::build::Placement {
        target,
        tag,
        no_tag,
        rebuild,
        priority,
        time_limit,
        no_wait,
        why,
        ..
    } = &args.placement;
    let note = why.note()?;
    let project = context.project()?;
    let requests = select(args, settings, project.as_ref())?;
    let lock = match (&project, &args.model) {
        (Some(project), None) => Some(LockFile::of(project, args.locked, target.is_empty())?),
        _ => None,
    };
    let own_project = project.as_ref().filter(|_| args.model.is_none());
    let together = own_project.is_some_and(Project::moves_together);
    // A dry run moves nothing, and so needs no right to.
    let tag = (!*no_tag && !args.dry_run).then(|| tag.clone());
    let mut checkout = context.checkout();
    if let Some(project) = own_project.filter(|_| tag.is_some()) {
        warn_if_apart(context, &Vec::from_iter(requests.iter().map(|model| &model.name)));
        if checkout.commit.is_none() {
            checkout.commit = commit_of(project.path()).await;
        }
    }
    let saver = if args.save { Some(saver(args, project, &requests)?) } else { None };
    if *no_wait {
        context.farm.require_lasting(farm::cannot_leave())?;
    }

    let (client, models, agents) =
        signals.unless_stopped(prepare(context, args, &requests)).await?;
    let client = client.within(checkout);
    if let (Some(tag), Some(_), None, [model]) =
        (&tag, &args.model, &args.placement.name, &models[..])
    {
        signals
            .unless_stopped(build::warn_of_generic_name(&client, context.ui, model, tag))
            .await?;
    }
    let placement = Placement {
        tag,
        together,
        note,
        rebuild: *rebuild,
        force: args.placement.force,
        priority: *priority,
        time_limit: *time_limit,
    };
    let submitter = Submitter::new(context, &client, &models, placement);
    if args.dry_run {
        signals.unless_stopped(submitter.vet()).await?;
    }
    if args.dry_run || args.locked {
        let forecasts = signals.unless_stopped(submitter.forecast()).await?;
        if args.locked
            && let Some(lock) = &lock
        {
            lock.check(&forecasts)?;
        }
        if args.dry_run {
            show_forecasts(context.ui, &forecasts);
            return Ok(ExitCode::SUCCESS);
        }
    }
    let submit = async {
        match &lock {
            Some(lock) => submitter.submit(lock.for_request(&client, &models).await?).await,
            None => submitter.submit(None).await,
        }
    };
    let submit = async {
        tokio::select! {
            builds = submit => builds,
            Some(problem) = report_setbacks(context.ui, &client, args.collect.timeout) => Err(problem),
        }
    };
    let builds = signals.unless_stopped(submit).await?;
    if *no_wait {
        return wait::hand_over(context, &client, builds).await;
    }

    let mut work = Followed::from(builds);
    let mut waited =
        wait::follow(context, signals, &client, &agents, &mut work, args.collect.timeout).await;
    if let Some(mut saver) = saver {
        let saved = build::save_batches(&mut saver, &models, &work.builds);
        if !saved.is_empty() {
            context.ui.say(&format!("{}: wrote {}", saver.finish().await?, saved.join(", ")));
        }
    }
    if waited.is_ok()
        && let Some(lock) = &lock
    {
        waited = lock.update(context.ui, &work.builds, &work.findings).await;
    }
    let outcome = Outcome { is_project: lock.is_some(), ..work.into() };
    wait::conclude(context, signals, &client, outcome, &args.collect, submitter.transfer(), waited)
        .await
}

/// Says why the farm is being asked again and again. Returns that reason once `timeout` has passed.
async fn report_setbacks(ui: &Ui, client: &Client, timeout: Option<Duration>) -> Option<Problem> {
    let started = Instant::now();
    let mut setbacks = client.setbacks();
    let mut has_warned = false;
    loop {
        setbacks.changed().await.ok()?;
        let problem = setbacks.borrow_and_update().clone()?;
        if timeout.is_some_and(|timeout| started.elapsed() >= timeout) {
            return Some(problem);
        }
        if !has_warned {
            ui.warn(&format!("{}. Trying again.", problem.message));
            has_warned = true;
        }
    }
}

fn select(
    args: &args::Build,
    settings: BuildSettings,
    project: Option<&Project>,
) -> Result<Vec<ModelRequest>> {
    let selection = Selection {
        model: args.model.clone(),
        name: args.placement.name.clone(),
        targets: args.placement.target.clone(),
        settings: BuildSettings { build_on: args.placement.build_on.clone(), ..settings },
    };
    build::select(&selection, project)
}

/// Refuses what the model or a target would, and builds nothing.
pub async fn check(
    context: &Context<'_>,
    args: &args::Build,
    settings: BuildSettings,
) -> Result<()> {
    let requests = select(args, settings, context.project()?.as_ref())?;
    resolve(context, args, &requests).await.map(drop)
}

/// A file on this host is checked before the farm is asked anything, and a download comes after.
async fn resolve<'a>(
    context: &Context<'_>,
    args: &args::Build,
    requests: &'a [ModelRequest],
) -> Result<(Client, Catalog, Vec<PreparedModel<'a>>)> {
    let unresolved = Unresolved::read(context, requests, args.model.is_none()).await?;
    let client = context.connect().await?;
    let asked = requests.iter().flat_map(|model| &model.targets);
    let selectors: Vec<Selector> = asked.map(|it| it.selector.clone()).collect();
    let catalog = context.farm.catalog(context, &selectors, &args.placement.install);
    // A refit is so quick that two searches of this host, one after the other, would count.
    let refits =
        requests.iter().flat_map(|model| &model.targets).any(|it| it.settings.plan.options.refit);
    let look_early = refits && args.placement.install.is_empty();
    let (catalog, _) =
        tokio::join!(catalog, OptionFuture::from(look_early.then(|| context.onnx_runtime())));
    let catalog = catalog?;
    let resolve = |name: &Name, selector: &Selector| {
        catalog.resolve(&name.namespace, std::slice::from_ref(selector))
    };
    let models = unresolved.resolve(context, &resolve).await?;
    Ok((client, catalog, models))
}

async fn prepare<'a>(
    context: &Context<'_>,
    args: &args::Build,
    requests: &'a [ModelRequest],
) -> Result<(Client, Vec<PreparedModel<'a>>, Agents)> {
    let (client, catalog, models) = resolve(context, args, requests).await?;
    let mut asked = requests.iter().flat_map(|model| &model.targets);
    let targets: Vec<Target> = models.iter().flat_map(|model| model.targets()).cloned().collect();
    wait::output(&args.collect).check(&targets)?;
    if let Some(report) = &args.collect.junit {
        Staged::beside(report)?;
    }
    let demand = Demand {
        builds: targets.len(),
        converts: asked.any(|it| it.settings.may_convert()),
        specs: models.iter().flat_map(|model| model.spec_digests()).collect(),
    };
    let agents = context.farm.start_agents(context, &client, Some(&catalog), demand).await?;
    Ok((client, models, agents))
}

fn saver(args: &args::Build, project: Option<Project>, requests: &[ModelRequest]) -> Result<Saver> {
    let mut asked = requests.iter().flat_map(|model| &model.targets);
    if !asked.any(|it| !it.idle && it.settings.is_search()) {
        return Err(Problem::input(
            "--save writes down the batch that a search finds, and there is no search",
        )
        .hint("Add --max-batch auto, or set max_batch = \"auto\" in the project file."));
    }
    let mut saver = Saver::new(project)?;
    if args.model.is_some() {
        requests.iter().try_for_each(|model| saver.add(model))?;
    }
    Ok(saver)
}

fn show_forecasts(ui: &Ui, all: &[Forecast]) {
    let row = |it: &Forecast| [it.name.to_string(), it.target.to_string(), it.action.to_string()];
    let hits = all.iter().filter(|it| it.action == Action::Hit).count();
    ui.say(&format!("{hits} of {} are cache hits. Nothing was built.", all.len()));
    ui.result(&json!({"builds": all}), || {
        table(["MODEL", "TARGET", "ACTION"], all.iter().map(row))
    });
}
