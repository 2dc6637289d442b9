//! `trtfarm import`.

use std::io::{Seek, SeekFrom};
use std::path::Path;
use std::process::ExitCode;

use serde_json::Value;
use tempfile::NamedTempFile;
use trtfarm_base::text::listing;
use trtfarm_client::Client;
use trtfarm_client::split::LocalFile;
use trtfarm_core::api::{Build, Submission};
use trtfarm_core::check::Check;
use trtfarm_core::job::Status;
use trtfarm_core::name::Name;
use trtfarm_core::record::Level;
use trtfarm_core::shape::{Named, Profile};
use trtfarm_core::spec::{Options, Role, Source, Spec};
use trtfarm_core::target::Target;
use trtfarm_core::{Code, Context as _, Problem, Result};

use super::wait;
use crate::args::Collect;
use crate::args::release::Import;
use crate::context::Context;
use crate::farm::{self, Agents, Demand};
use crate::signals::Signals;
use trtfarm_workflow::follow::Followed;
use trtfarm_workflow::source::plan::{Found, find_plan};
use trtfarm_workflow::source::{self, Location};

pub async fn run(context: &Context<'_>, signals: &mut Signals, args: &Import) -> Result<ExitCode> {
    let (client, build) = signals.unless_stopped(import(context, args)).await?;
    let work = Followed {
        requests: Vec::from_iter(build.request.clone()),
        builds: vec![build],
        ..Followed::default()
    };
    wait::conclude(
        context,
        signals,
        &client,
        work.into(),
        &Collect::default(),
        Default::default(),
        Ok(()),
    )
    .await
}

async fn import(context: &Context<'_>, args: &Import) -> Result<(Client, Build)> {
    let note = args.why.note()?;
    let location = Location::parse(&args.file)?;
    let path = source::any_file(context, &location).await?;
    let found =
        find_plan(&path).or_problem(Code::BadInput, format_args!("could not read {location}"))?;
    let found = found.ok_or_else(|| {
        Problem::input(format!("{location} is not a TensorRT plan"))
            .hint("For a model, use `trtfarm build`.")
    })?;
    let client = context.connect().await?;
    let (target, agents) = target(context, &client, args, &found).await?;

    let bare = (found.offset > 0).then(|| without_header(&path, found.offset)).transpose()?;
    let mut files =
        vec![(Role::Plan, None, bare.as_ref().map_or(path.clone(), |it| it.path().to_owned()))];
    for plugin in &args.plugin {
        let path = source::local_file(plugin)?;
        files.push((
            Role::Plugin,
            Some(path.file_name().unwrap_or_default().to_string_lossy().parse()?),
            path,
        ));
    }
    let name = args.name.clone().unwrap_or_else(|| Name::from_stem(&location.stem()));
    let meter = context.ui.meter(&name.to_string());
    let mut sources = Vec::new();
    for (role, path, here) in files {
        let file = LocalFile::read(&here).await?;
        client
            .upload(&name.namespace, &file, &|bytes| meter.count("storing the plan", bytes, None))
            .await?;
        sources.push(Source { role, path, file: file.index.file });
    }
    drop(meter);

    let text = |(key, value): (&String, &Value)| {
        (key.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    };
    let metadata =
        found.ultralytics.iter().flat_map(Value::as_object).flatten().map(text).collect();
    let shapes: Profile =
        args.shape.iter().cloned().map(|Named(name, shape)| (name, shape)).collect();
    let options = Options {
        profiles: Vec::from_iter(Some(shapes).filter(|shapes| !shapes.is_empty())),
        version_compatible: args.version_compatible,
        ..Options::default()
    };
    let spec = Spec { sources, options, recipe: None };
    let plain =
        Submission { metadata, note, ..Submission::new(name, args.tag.clone(), spec, [&target]) };
    // An agent inside this command would not outlive it.
    let no_wait = args.no_wait && context.farm.require_lasting(farm::cannot_leave()).is_ok();
    // It is run first, so that a plan which does not load displaces none that does.
    let tried = agents.work_during(try_out(context, &client, &plain, no_wait)).await?;
    let build = match tried {
        Some(failed) if failed.status.is_finished() && failed.status != Status::Succeeded => failed,
        _ => Build { cached: false, ..client.submit(&plain).await?.builds.remove(0) },
    };
    if build.verification == Some(Level::Imported) {
        context.ui.say("Until an agent has run it, `fetch` takes it only with --allow-imported.");
    }
    Ok((client, build))
}

/// The one target that is meant, and for a local import the agent that may run the plan.
async fn target(
    context: &Context<'_>,
    client: &Client,
    args: &Import,
    found: &Found,
) -> Result<(Target, Agents)> {
    let selectors = context.selectors(std::slice::from_ref(&args.target))?;
    let catalog = context.farm.catalog(context, &selectors, &[]).await?;
    let agents =
        context.farm.start_agents(context, client, Some(&catalog), Demand::default()).await?;
    let namespace = args.name.as_ref().map(|name| name.namespace.clone()).unwrap_or_default();
    let matching = catalog.resolve(&namespace, &selectors)?;
    let header = found.header;
    let possible: Vec<&Target> =
        matching.iter().filter(|it| header.is_from(it.flavor, it.tensorrt)).collect();
    match possible[..] {
        [only] => Ok((only.clone(), agents)),
        [] => {
            let version = header.release();
            let message = format!(
                "this plan is from {} {version}, so not from `{}`",
                header.flavor.title(),
                args.target
            );
            Err(Problem::input(message)
                .hint(listing("Name the target that built it. That one matches:", &matching)))
        }
        _ => Err(Problem::new(
            Code::Ambiguous,
            format!("`{}` matches {} targets", args.target, possible.len()),
        )
        .hint(listing("Pick the one that built it:", possible.iter().map(|it| it.id())))),
    }
}

/// Has an agent run the plan, if one may.
async fn try_out(
    context: &Context<'_>,
    client: &Client,
    plain: &Submission,
    no_wait: bool,
) -> Result<Option<Build>> {
    let check = Some(Check::RAN);
    let trial = Submission { trial: true, check, check_ahead_of_time: true, ..plain.clone() };
    let mut builds = match client.submit(&trial).await {
        Err(Problem { code: Code::Unsupported, message, .. }) => {
            context.ui.warn(&message);
            return Ok(None);
        }
        answer => answer?.builds,
    };
    builds[0].optional = true;
    let mut work = Followed { builds, ..Followed::default() };
    if !no_wait {
        work.until_finished(client, context.ui).await?;
    }
    Ok(work.builds.pop().map(|build| Build { optional: false, ..build }))
}

fn without_header(path: &Path, offset: u64) -> Result<NamedTempFile> {
    let copy = || {
        let mut from = std::fs::File::open(path)?;
        let mut to = NamedTempFile::new()?;
        from.seek(SeekFrom::Start(offset))?;
        std::io::copy(&mut from, &mut to).map(|_| to)
    };
    copy().context("could not copy the plan out from behind its header")
}
