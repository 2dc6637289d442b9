//! `trtfarm agent install`: checks that an agent would work here, and hands it to the service manager.

#[cfg_attr(unix, path = "systemd.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod manager;

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::json;
use trtfarm_agent::toolchain::Interface;
use trtfarm_core::text::join;
use trtfarm_core::token::Token;
use trtfarm_core::{Context as _, Problem, Result};

use crate::args::{Agent, Install, LogFormat};
use crate::context::Context;

/// What the service is to run. It has no shell and no `PATH` of ours, so all is spelt out.
struct Service {
    program: PathBuf,
    arguments: Vec<String>,
    token: Token,
    home: PathBuf,
    /// The variables by which TensorRT was found here.
    variables: Vec<(&'static str, String)>,
}

const INHERITED: [&str; 6] = [
    "CUDA_VISIBLE_DEVICES",
    "HTTPS_PROXY",
    "LD_LIBRARY_PATH",
    "NO_PROXY",
    "PYTHONPATH",
    "SSL_CERT_FILE",
];

pub async fn run(context: &Context<'_>, args: &Agent, how: &Install) -> Result<()> {
    let (Some(url), Some(token)) = (&context.global.url, &context.global.token) else {
        return Err(Problem::input("an agent needs a farm to join")
            .hint("Give --url and --token. `sudo` does not pass variables on."));
    };
    let account = manager::Account::of(how)?;
    let named = std::env::var_os("TRTFARM_HOME").is_some_and(|home| !home.is_empty());
    let home = if named { context.home.clone() } else { account.trtfarm_home() };
    let context = &Context { home, ui: context.ui, global: context.global.clone() };

    let host = context.host().await?;
    let targets = super::agent::offered(&host, args)?;
    context.config()?;
    // Leaving, as an agent that never joined, needs the role and changes nothing.
    context.farm().await?.leave(&"install".parse()?).await?;

    let absolute = |path: &OsStr| {
        std::path::absolute(path).unwrap_or_else(|_| path.into()).display().to_string()
    };
    let mut arguments = vec!["agent".to_owned(), format!("--url={}", url.trim())];
    arguments.extend(args.name.iter().map(|name| format!("--name={name}")));
    arguments.extend([
        format!("--cpu-builds={}", args.cpu_builds),
        format!("--time-limit={}", args.time_limit.as_secs()),
    ]);
    arguments
        .extend((args.logging.log_format == LogFormat::Json).then(|| "--log-format=json".into()));
    let files = [
        ("config", context.global.config.as_deref().map(Path::as_os_str)),
        ("ca-cert", context.global.ca_cert.as_deref()),
    ];
    arguments.extend(files.into_iter().filter_map(|(flag, path)| {
        Some(format!("--{flag}={}", absolute(path.filter(|it| !it.is_empty())?)))
    }));
    // What lies in the home folder is found again by itself, along with whatever is added later.
    if host.toolchains.iter().any(|tools| {
        tools.interface == Interface::Python && !tools.program.starts_with(&context.home)
    }) || !context.search().named.is_empty()
        || !context.search().trtexec.is_empty()
    {
        let flag = |interface| if interface == Interface::Python { "python" } else { "trtexec" };
        arguments.extend(
            host.toolchains
                .iter()
                .map(|tools| format!("--{}={}", flag(tools.interface), tools.program.display())),
        );
    }
    let service = Service {
        program: std::env::current_exe().context("could not find this program")?,
        arguments,
        token: token.parse()?,
        home: context.home.clone(),
        variables: INHERITED
            .into_iter()
            .filter_map(|name| Some((name, std::env::var(name).ok()?)))
            .collect(),
    };
    let (files, advice) = manager::install(&service, &account, how.root.as_deref())?;
    context.ui.say(&format!("The agent offers {}. {advice}", join(&targets, ", ")));
    let files: Vec<String> = files.iter().map(|path| path.display().to_string()).collect();
    context.ui.result(&json!({"files": files, "targets": targets}), || join(&files, "\n") + "\n");
    Ok(())
}

/// Replaces a file in one step, so that a running service keeps the old one. `mode` is for Unix.
fn put(path: PathBuf, bytes: &[u8], mode: u32) -> Result<PathBuf> {
    let write = || {
        let folder = path.parent().unwrap_or(&path);
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(bytes)?;
        #[cfg(unix)]
        file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode))?;
        #[cfg(windows)]
        let _ = mode;
        file.persist(&path).map(drop).map_err(|lost| lost.error)
    };
    let written = write().context(format_args!("could not write {}", path.display()));
    written.map_err(|problem| {
        problem.hint("Run this with sudo, or on Windows as an administrator.")
    })?;
    Ok(path)
}

/// What a command of the system's printed.
fn call(words: &[&str]) -> Result<String> {
    let output = std::process::Command::new(words[0])
        .args(&words[1..])
        .output()
        .context(format_args!("could not run {}", words[0]))?;
    let [said, complaint] = [output.stdout, output.stderr]
        .map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned());
    if output.status.success() {
        Ok(said)
    } else {
        Err(Problem::environment(format!("`{}` failed: {said}{complaint}", words.join(" "))))
    }
}
