//! A small disk that a test can fill: a tmpfs in a mount namespace of its own.

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use super::{Daemon, User};

pub struct Disk {
    holder: Daemon,
    folder: PathBuf,
}

impl Disk {
    /// Over `folder`, for the commands that are started through [`Self::enter`].
    pub fn at(folder: PathBuf, mebibytes: u32) -> Self {
        std::fs::create_dir_all(&folder).unwrap();
        let script = format!(
            "mount -t tmpfs -o size={mebibytes}m disk \"$0\" && echo mounted >&2 && exec sleep 86400"
        );
        let holder = Daemon::start(
            Command::new("unshare")
                .args(["--map-root-user", "--mount", "sh", "-c", &script])
                .arg(&folder),
        );
        Self { holder: holder.until_it_says("mounted"), folder }
    }

    /// `trtfarm` with the words of `line`, on a host that has this disk.
    pub fn enter(&self, user: &User, line: &str) -> Command {
        let mut command = user.program("nsenter");
        command.args([
            "--user",
            "--mount",
            "--preserve-credentials",
            "--target",
            &self.holder.pid().to_string(),
        ]);
        command.arg(env!("CARGO_BIN_EXE_trtfarm")).args(line.split_whitespace());
        command
    }

    fn ballast(&self) -> String {
        format!("/proc/{}/root{}/ballast", self.holder.pid(), self.folder.display())
    }

    pub fn fill(&self) {
        let mut file =
            std::fs::File::options().append(true).create(true).open(self.ballast()).unwrap();
        for size in [1 << 20, 1] {
            while file.write_all(&vec![0; size]).is_ok() {}
        }
    }

    pub fn clear(&self) {
        let _ = std::fs::remove_file(self.ballast());
    }
}
