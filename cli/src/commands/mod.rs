//! One module for each command, or for a few that are alike.

mod agent;
mod build;
mod bundle;
mod diff;
pub mod estimate;
pub mod explain;
mod fetch;
mod import;
mod init;
mod inspect;
mod jobs;
mod lists;
mod local;
mod probe;
mod serve;
mod tag;
mod token;
pub mod trtexec;
mod upkeep;
mod wait;

use std::process::ExitCode;

use trtfarm_core::Result;

use crate::args::{Cli, Command, Targets};
use crate::context::Context;
use crate::signals::Signals;
use crate::ui::Ui;

pub async fn run(Cli { command, global }: Cli, ui: &Ui) -> Result<ExitCode> {
    let (context, signals) = (&Context::new(global, ui)?, &mut Signals::listen()?);
    match command {
        Command::Build(args) => return build::run(context, signals, &args).await,
        Command::Trtexec(args) => return trtexec::run(context, signals, args).await,
        Command::Wait(args) => return wait::run(context, signals, &args).await,
        Command::Tag(command) => return tag::run(context, signals, command).await,
        Command::Import(args) => return import::run(context, signals, &args).await,
        Command::Estimate(args) => {
            return signals.unless_stopped(estimate::run(context, &args)).await;
        }
        Command::Explain(args) => signals.unless_stopped(explain::run(context, &args)).await,
        Command::Serve(args) => serve::run(context, signals, &args).await,
        Command::Agent(args) => agent::run(context, signals, args).await,
        Command::Fetch(args) => signals.unless_stopped(fetch::run(context, &args)).await,
        Command::Logs { job, follow } => {
            signals.unless_stopped(jobs::logs(context, &job, follow)).await
        }
        Command::Cancel { job } => signals.unless_stopped(jobs::cancel(context, &job)).await,
        Command::Jobs { limit, before } => {
            signals.unless_stopped(jobs::list(context, limit, before)).await
        }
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
            let schema = crate::project::schema();
            ui.result(&schema, || format!("{schema:#}\n"));
            Ok(())
        }
        Command::Diff(args) => signals.unless_stopped(diff::run(context, &args)).await,
        Command::Bundle(args) => signals.unless_stopped(bundle::run(context, &args)).await,
        Command::Devices { tagged } => signals.unless_stopped(tag::devices(context, &tagged)).await,
        Command::Agents => signals.unless_stopped(lists::agents(context)).await,
        Command::Inspect { file } => signals.unless_stopped(inspect::run(context, &file)).await,
        Command::Probe => signals.unless_stopped(probe::run(context)).await,
        Command::Token(action) => signals.unless_stopped(token::run(context, action)).await,
        Command::Toolchain(action) => {
            signals.unless_stopped(probe::toolchain(context, action)).await
        }
    }
    .map(|()| ExitCode::SUCCESS)
}

/// Sends the log of a long-running command to stderr.
fn start_logging() {
    use tracing_subscriber::filter::{LevelFilter, Targets};
    use tracing_subscriber::prelude::*;
    let own = Targets::new().with_target("trtfarm", LevelFilter::INFO);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    tracing_subscriber::registry().with(lines).with(own).init();
}
