//! The `trtfarm` binary.

mod args;
mod ci;
mod commands;
mod context;
mod farm;
mod outcome;
mod reference;
#[cfg(windows)]
mod service;
mod signals;
mod subject;
mod ui;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use clap::error::ErrorKind;
use trtfarm_core::token::redact;
use trtfarm_core::{Code, Problem};

use crate::args::{Cli, Command};
use crate::ui::Ui;

/// The exit code for a problem. Scripts rely on these.
fn exit_code(problem: &Problem) -> ExitCode {
    ExitCode::from(match problem.code {
        Code::CheckFailed | Code::Corrupt | Code::NewerFormat | Code::Environment => 1,
        Code::BadInput
        | Code::InvalidModel
        | Code::BadShapes
        | Code::Unsupported
        | Code::TooLarge
        | Code::MissingFile
        | Code::Ambiguous => 2,
        Code::NotFound | Code::NoSuchTarget => 3,
        Code::QueueFull
        | Code::OverQuota
        | Code::Unauthorized
        | Code::Forbidden
        | Code::Unavailable
        | Code::TimedOut => 4,
        Code::Interrupted => 130,
    })
}

/// A usage error in the form of every other error.
fn usage_problem(error: &clap::Error) -> Problem {
    if let Some(problem) =
        std::error::Error::source(error).and_then(|source| source.downcast_ref::<Problem>())
    {
        return problem.clone();
    }
    let text = error.to_string();
    let (message, rest) =
        text.trim_start_matches("error: ").split_once("\n\n").unwrap_or((&text, ""));
    let tip = rest.lines().find_map(|line| line.trim().strip_prefix("tip: "));
    // That tip is about values, and whoever gets it has nearly always mistyped a flag.
    let tip = tip.filter(|tip| !tip.starts_with("to pass "));
    let usage = "Add --help to see the usage.";
    let hint = tip.map_or_else(|| usage.to_owned(), |tip| format!("{tip}. {usage}"));
    Problem::input(message.trim_end()).hint(hint)
}

/// The threads that wait for files take turns, so with a long life a trickle of work keeps all that a
/// burst has started. The allocator caches freed blocks for each thread, and they pin their pages.
const IDLE_THREAD_LIFE: std::time::Duration = std::time::Duration::from_millis(100);

fn main() -> ExitCode {
    trtfarm_process::keeper::run_if_asked();
    // ONNX Runtime's library reports usage to its maker unless this is set, here and in children.
    #[allow(unsafe_code)]
    // SAFETY: no other thread exists yet.
    unsafe {
        std::env::set_var("ORT_DISABLE_TELEMETRY", "1");
    }
    #[cfg(windows)]
    if let Some(code) = service::run_if_asked() {
        return code;
    }
    run(std::env::args_os().collect())
}

fn run(arguments: Vec<OsString>) -> ExitCode {
    let (ui, result) = match Cli::try_parse_from(commands::trtexec::arrange(arguments)) {
        Ok(cli) => {
            let ui = Ui::new(cli.global.json);
            trtfarm_process::heap::tune(if matches!(cli.command, Command::Serve(_)) {
                4
            } else {
                1
            });
            // A coordinator has a file open for each connection, and a fetch for each model.
            trtfarm_process::raise_file_limit();
            let runtime = tokio::runtime::Builder::new_multi_thread()
                .thread_keep_alive(IDLE_THREAD_LIFE)
                .enable_all()
                .build()
                .expect("the async runtime starts");
            let result = runtime.block_on(commands::run(cli, &ui));
            // Threads blocked on a file must not hold up the exit.
            runtime.shutdown_background();
            (ui, result)
        }
        Err(error) if !error.use_stderr() => error.exit(),
        Err(error) => {
            let json = std::env::args_os().any(|argument| argument == "--json");
            if !json && error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
                error.exit();
            }
            (Ui::new(json), Err(usage_problem(&error)))
        }
    };
    result.unwrap_or_else(|problem| {
        // A token that was typed in the wrong place comes back in the error about that place.
        let problem = Problem {
            message: redact(&problem.message),
            hint: problem.hint.as_deref().map(redact),
            ..problem
        };
        ui.problem(&problem);
        ci::annotate_problem(&ui, &problem);
        exit_code(&problem)
    })
}
