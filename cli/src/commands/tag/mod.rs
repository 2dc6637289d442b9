//! `trtfarm tag` and `trtfarm model`.

mod fill;
mod moves;
mod show;

use std::process::ExitCode;

use trtfarm_core::Result;
use trtfarm_core::api::TagAction;

pub use self::moves::model;
use crate::args::release::TagCommand;
use crate::context::Context;
use crate::signals::Signals;

pub async fn run(
    context: &Context<'_>,
    signals: &mut Signals,
    command: TagCommand,
) -> Result<ExitCode> {
    match command {
        TagCommand::Fill(args) => return fill::run(context, signals, &args).await,
        TagCommand::List { name, tag, deleted } => {
            signals.unless_stopped(show::list(context, name, tag, deleted)).await
        }
        TagCommand::History { tagged, limit } => {
            signals.unless_stopped(show::history(context, &tagged, limit)).await
        }
        TagCommand::Set { which, from, force, why } => {
            signals.unless_stopped(moves::set(context, &which, &from, force, why.note()?)).await
        }
        TagCommand::Rollback { which, to, force, why } => {
            signals.unless_stopped(moves::roll_back(context, &which, to, force, why.note()?)).await
        }
        TagCommand::Delete { which, why } => {
            signals
                .unless_stopped(moves::delete_or_restore(
                    context,
                    &which,
                    TagAction::Delete,
                    why.note()?,
                ))
                .await
        }
        TagCommand::Restore { which, why } => {
            signals
                .unless_stopped(moves::delete_or_restore(
                    context,
                    &which,
                    TagAction::Restore,
                    why.note()?,
                ))
                .await
        }
    }
    .map(|()| ExitCode::SUCCESS)
}
