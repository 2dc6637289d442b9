//! A process tree on Unix: a process group, and on Linux also whatever leaves that group.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group, wait};

use crate::{Exit, Usage};

pub struct Tree {
    group: Pid,
}

pub fn exit(status: ExitStatus) -> Exit {
    status.code().map(Exit::Code).or(status.signal().map(Exit::Signal)).unwrap_or(Exit::Lost)
}

impl Tree {
    pub fn spawn(mut command: Command) -> std::io::Result<(Self, Child)> {
        // Orphans come to the keeper instead of init, so a daemon stays its descendant.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::set_child_subreaper(Some(getpid()));
        // If the keeper itself is killed, the kernel ends at least the child.
        #[cfg(target_os = "linux")]
        #[allow(unsafe_code)]
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe {
            command.pre_exec(|| {
                let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
                Ok(())
            });
        }
        let child = command.process_group(0).spawn()?;
        Ok((Self { group: Pid::from_child(&child) }, child))
    }

    pub fn usage(&self) -> Usage {
        let pids = descendants();
        let pages = |pid: &u32| {
            let figures = std::fs::read_to_string(format!("/proc/{pid}/statm")).ok()?;
            figures.split(' ').nth(1)?.parse::<u64>().ok()
        };
        Usage {
            memory: pids.iter().filter_map(pages).sum::<u64>() * rustix::param::page_size() as u64,
            pids,
        }
    }

    pub fn kill(self) {
        // Listed first: where the keeper cannot adopt orphans, as under qemu, a process that left
        // the group is lost once its parent has gone.
        kill_each(descendants());
        let _ = kill_process_group(self.group, Signal::KILL);
        // A process stuck in a GPU driver may take a while to go, or never do so.
        for _ in 0..1000 {
            while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
            let left = descendants();
            if left.is_empty() {
                return;
            }
            kill_each(left);
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

fn kill_each(pids: Vec<u32>) {
    for pid in pids.into_iter().filter_map(|pid| Pid::from_raw(pid as i32)) {
        let _ = kill_process(pid, Signal::KILL);
    }
}

/// This process's descendants, by `/proc`.
fn descendants() -> Vec<u32> {
    let with_parent = |entry: std::fs::DirEntry| {
        let pid: u32 = entry.file_name().to_str()?.parse().ok()?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // The name before the last `)` may hold anything.
        let parent: u32 =
            String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?;
        Some((pid, parent))
    };
    let all: Vec<_> = std::fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(with_parent)
        .collect();
    let mut found = vec![getpid().as_raw_pid() as u32];
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        found.extend(all.iter().filter(|(_, its)| *its == parent).map(|(pid, _)| pid));
        next += 1;
    }
    found.split_off(1)
}
