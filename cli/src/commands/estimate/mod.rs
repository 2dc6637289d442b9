//! `trtfarm estimate`.

use std::process::ExitCode;

use trtfarm_core::Result;

use crate::context::Context;

#[derive(clap::Args)]
pub struct Arguments {}

pub async fn run(_context: &Context<'_>, _args: &Arguments) -> Result<ExitCode> {
    Ok(ExitCode::SUCCESS)
}
