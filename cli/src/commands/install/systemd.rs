//! The agent as a systemd service: the shipped unit, and a drop-in with what is this host's own.

use std::path::{Path, PathBuf};

use trtfarm_core::text::join;
use trtfarm_core::{Context, Problem, Result};

use super::{Service, call, put};
use crate::args::Install;

const UNIT: &str = include_str!("../../../../deploy/systemd/trtfarm-agent.service");
const NAME: &str = "trtfarm-agent.service";
const PROGRAM: &str = "/usr/local/bin/trtfarm";

pub struct Account {
    name: String,
    owner: (u32, u32),
    home: PathBuf,
}

impl Account {
    pub fn of(how: &Install) -> Result<Self> {
        let name = how
            .user
            .clone()
            .or_else(|| std::env::var("SUDO_USER").ok())
            .map_or_else(|| call(&["id", "-un"]), Ok)?;
        let entry = call(&["getent", "passwd", &name]).unwrap_or_default();
        let account = match entry.split(':').collect::<Vec<_>>()[..] {
            [name, _, user, group, _, home, _] => user
                .parse()
                .ok()
                .zip(group.parse().ok())
                .map(|owner| Self { name: name.into(), owner, home: home.into() }),
            _ => None,
        };
        account.ok_or_else(|| {
            Problem::input(format!("this host has no user `{name}`"))
                .hint("Name the one who has TensorRT with --user.")
        })
    }

    pub fn trtfarm_home(&self) -> PathBuf {
        self.home.join(".trtfarm")
    }
}

/// One word of a unit file, in which `%` and `\` are special.
fn quote(word: &str) -> String {
    format!(
        "\"{}\"",
        word.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('%', "%%")
    )
}

pub(super) fn install(
    service: &Service,
    account: &Account,
    root: Option<&Path>,
) -> Result<(Vec<PathBuf>, &'static str)> {
    if root.is_none() && !Path::new("/run/systemd/system").is_dir() {
        return Err(Problem::environment("systemd does not run this host").hint(
            "Start `trtfarm agent` from its own service manager, or write the files with --root.",
        ));
    }
    let at = |path: &str| root.unwrap_or(Path::new("/")).join(path.trim_start_matches('/'));
    let home = service.home.display().to_string();
    let command = join(service.arguments.iter().map(|word| quote(&word.replace('$', "$$"))), " ");
    let own = format!(
        "# Written by `trtfarm agent install`.\n[Service]\nUser={}\nStateDirectory=\nEnvironment={}\nReadWritePaths={}\nExecStart=\nExecStart={PROGRAM} {command}\n",
        account.name,
        quote(&format!("TRTFARM_HOME={home}")),
        quote(&home),
    );
    // Only systemd reads this file, before it drops to that user.
    let variables = [("TRTFARM_TOKEN", service.token.expose().to_owned())]
        .into_iter()
        .chain(service.variables.iter().cloned());
    let variables: String = variables
        .map(|(name, value)| {
            format!("{name}=\"{}\"\n", value.replace('\\', r"\\").replace('"', "\\\""))
        })
        .collect();
    let files = vec![
        put(
            at(PROGRAM),
            &std::fs::read(&service.program).context("could not read this program")?,
            0o755,
        )?,
        put(at("/etc/trtfarm/agent.env"), variables.as_bytes(), 0o600)?,
        put(at(&format!("/etc/systemd/system/{NAME}")), UNIT.as_bytes(), 0o644)?,
        put(at(&format!("/etc/systemd/system/{NAME}.d/install.conf")), own.as_bytes(), 0o644)?,
    ];
    let state = at(&home);
    if !state.exists() {
        let made = std::fs::create_dir_all(&state).and_then(|()| {
            std::os::unix::fs::chown(&state, Some(account.owner.0), Some(account.owner.1))
        });
        made.context(format_args!("could not make {}", state.display()))?;
    }
    if root.is_some() {
        return Ok((files, "On that host, `systemctl enable --now trtfarm-agent` starts it."));
    }
    call(&["systemctl", "daemon-reload"])?;
    call(&["systemctl", "enable", NAME])?;
    // An agent that is running finishes its builds first.
    call(&["systemctl", "restart", "--no-block", NAME])?;
    Ok((files, "It is starting, and `journalctl -u trtfarm-agent -f` shows its log."))
}
