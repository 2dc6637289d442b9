//! One module for each command, or for a few that are alike.

mod agent;
mod bench;
mod build;
mod bundle;
mod convert;
mod devices;
mod diff;
mod doctor;
mod du;
pub mod estimate;
pub mod explain;
mod fetch;
mod import;
mod init;
mod inspect;
mod install;
mod jobs;
mod lists;
mod probe;
mod request;
mod serve;
mod tag;
mod token;
pub mod trtexec;
mod tune;
mod upkeep;
mod wait;

use std::process::ExitCode;

use clap::CommandFactory;
use trtfarm_base::text::join;
use trtfarm_core::{Code, Context as _, Result};

use crate::args::{AgentAction, Cli, Command, LogFormat, Logging, Targets};
use crate::context::Context;
use crate::signals::Signals;
use crate::ui::Ui;

/// Whether a command may put models or plans in the home folder, or prepares it for those that do.
fn keeps_models(command: &Command) -> bool {
    use Command::{
        Agent, Build, Convert, Doctor, Estimate, Fetch, Import, Inspect, Serve, Toolchain, Trtexec,
        Tune,
    };
    matches!(
        command,
        Agent(_)
            | Build(_)
            | Convert(_)
            | Doctor(_)
            | Estimate(_)
            | Fetch(_)
            | Import(_)
            | Inspect { .. }
            | Serve(_)
            | Toolchain(_)
            | Trtexec(_)
            | Tune(_)
    )
}

pub async fn run(Cli { command, global }: Cli, ui: &Ui) -> Result<ExitCode> {
    let context = &Context::new(global, ui)?;
    let signals = &mut Signals::listen()?;
    if keeps_models(&command) {
        context.create_home();
    }
    let reads_local_store = context.url.is_none() && looks_for_a_release(&command);
    dispatch(context, signals, command).await.map_err(|problem| {
        if !reads_local_store || problem.code != Code::NotFound {
            return problem;
        }
        let own =
            "No farm URL is set (TRTFARM_URL or --url), so only the local store was searched.";
        let hint = join([own].into_iter().chain(problem.hint.as_deref()), " ");
        problem.hint(hint)
    })
}

fn looks_for_a_release(command: &Command) -> bool {
    match command {
        Command::Fetch(args) => args.bundle.is_none(),
        Command::Bench(_)
        | Command::Bundle(_)
        | Command::Devices { .. }
        | Command::Diff(_)
        | Command::Model(_)
        | Command::Tag(_) => true,
        _ => false,
    }
}

async fn dispatch(
    context: &Context<'_>,
    signals: &mut Signals,
    command: Command,
) -> Result<ExitCode> {
    let ui = context.ui;
    match command {
        Command::Build(args) => {
            return build::run(context, signals, &args, (&args.settings).into()).await;
        }
        Command::Trtexec(args) => return trtexec::run(context, signals, args).await,
        Command::Tune(args) => return tune::run(context, signals, &args).await,
        Command::Bench(args) => return bench::run(context, signals, &args).await,
        Command::Wait(args) => return wait::run(context, signals, &args).await,
        Command::Tag(command) => return tag::run(context, signals, command).await,
        Command::Import(args) => return import::run(context, signals, &args).await,
        Command::Estimate(args) => {
            return signals.unless_stopped(estimate::run(context, &args)).await;
        }
        Command::Convert(args) => {
            return signals.unless_stopped(convert::run(context, &args)).await;
        }
        Command::Explain(args) => signals.unless_stopped(explain::run(context, &args)).await,
        Command::Serve(args) => serve::run(context, signals, &args).await,
        Command::Agent(args) => match &args.action {
            Some(AgentAction::Install(how)) => {
                signals.unless_stopped(install::run(context, &args, how)).await
            }
            None => agent::run(context, signals, args).await,
        },
        Command::Retry { id } => return signals.unless_stopped(request::retry(context, &id)).await,
        Command::Request { id } => signals.unless_stopped(request::show(context, &id)).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "trtfarm", &mut script);
            ui.verbatim(&String::from_utf8_lossy(&script));
            Ok(())
        }
        Command::Reference { page } => {
            ui.verbatim(&crate::reference::render(page));
            Ok(())
        }
        Command::Fetch(args) => signals.unless_stopped(fetch::run(context, args)).await,
        Command::Logs { job, follow } => {
            signals.unless_stopped(jobs::logs(context, &job, follow)).await
        }
        Command::Cancel { id } => signals.unless_stopped(request::cancel(context, &id)).await,
        Command::Jobs(args) => signals.unless_stopped(jobs::list(context, args)).await,
        Command::Reproduce { job, out } => {
            signals.unless_stopped(jobs::reproduce(context, &job, &out)).await
        }
        Command::Model(command) => signals.unless_stopped(tag::model(context, command)).await,
        Command::Du { by } => signals.unless_stopped(du::run(context, by)).await,
        Command::Plans { name } => signals.unless_stopped(lists::plans(context, name)).await,
        Command::Targets { action: None } => signals.unless_stopped(lists::targets(context)).await,
        Command::Targets { action: Some(Targets::Retire { target }) } => {
            signals.unless_stopped(lists::retire(context, target)).await
        }
        Command::Key { action } => signals.unless_stopped(upkeep::key(context, action)).await,
        Command::Gc(args) => signals.unless_stopped(upkeep::gc(context, &args)).await,
        Command::Fsck { repair } => {
            return signals.unless_stopped(upkeep::fsck(context, repair)).await;
        }
        Command::Pin(action) => signals.unless_stopped(upkeep::pin(context, action)).await,
        Command::Init(args) => signals.unless_stopped(init::run(context, &args)).await,
        Command::Schema => {
            let schema = trtfarm_workflow::project::schema();
            ui.result(&schema, || format!("{schema:#}\n"));
            Ok(())
        }
        Command::Diff(args) => diff::run(context, signals, &args).await,
        Command::Bundle(args) => signals.unless_stopped(bundle::run(context, &args)).await,
        Command::Devices { tagged } => {
            signals.unless_stopped(devices::run(context, tagged.as_deref())).await
        }
        Command::Agents => signals.unless_stopped(lists::agents(context)).await,
        Command::Inspect { file } => signals.unless_stopped(inspect::run(context, &file)).await,
        Command::Doctor(args) => return signals.unless_stopped(doctor::run(context, &args)).await,
        Command::Probe => signals.unless_stopped(probe::run(context)).await,
        Command::Token(action) => signals.unless_stopped(token::run(context, action)).await,
        Command::Toolchain(action) => {
            signals.unless_stopped(probe::toolchain(context, action)).await
        }
    }
    .map(|()| ExitCode::SUCCESS)
}

/// Starts the log of a long-running command, which then takes its warnings and its last error too.
fn start_logging(ui: &Ui, Logging { log_format, log_file }: &Logging) -> Result<()> {
    use tracing_subscriber::filter::{LevelFilter, Targets};
    use tracing_subscriber::fmt::writer::BoxMakeWriter;
    use tracing_subscriber::prelude::*;
    let writer =
        match log_file {
            Some(path) => {
                let file = std::fs::File::options().append(true).create(true).open(path);
                BoxMakeWriter::new(file.or_problem(
                    Code::BadInput,
                    format_args!("could not write {}", path.display()),
                )?)
            }
            None => BoxMakeWriter::new(std::io::stderr),
        };
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false);
    let lines = if *log_format == LogFormat::Json {
        lines.json().flatten_event(true).boxed()
    } else {
        lines.boxed()
    };
    tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target("trtfarm", LevelFilter::INFO))
        .init();
    if *log_format == LogFormat::Json || log_file.is_some() {
        ui.divert_to_log();
    }
    Ok(())
}
