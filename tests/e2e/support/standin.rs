//! Drives `tests/standins`: an interpreter that holds or spoils builds, NVML, CUDA, and a
//! Jetson's files.

use serde_json::Value;
use tempfile::TempDir;

use super::{User, eventually, is_running, list, repository, rtx, tool};

/// `user` with a temporary folder of their own. GPU locks are kept there, and two stand-in hosts
/// must not share them.
fn on_own_host(user: User) -> User {
    let folder = user.path("tmp");
    std::fs::create_dir_all(&folder).unwrap();
    user.with("TMPDIR", folder)
}

/// `user` on a host with GPUs given as `NAME,CAPABILITY,MIB,UUID[,TRAIT…];…`, as in `gpus.h`. The
/// user's file `gpu-used`, if written, says how many MiB of each are in use.
pub fn with_gpus(user: User, gpus: &str) -> User {
    let used = user.path("gpu-used");
    on_own_host(user)
        .with("LD_LIBRARY_PATH", tool("nvml"))
        .with("STANDIN_GPUS", gpus)
        .with("STANDIN_USED", used)
}

/// The same, with a CUDA driver that puts them in its own order.
pub fn with_gpus_and_cuda(user: User, gpus: &str) -> User {
    let libraries = std::env::join_paths([tool("nvml"), tool("cuda")]).unwrap();
    with_gpus(user, gpus).with("LD_LIBRARY_PATH", libraries)
}

/// `user` on a Jetson Nano with 2 or 4 GiB, whose files are in the user's folder `sysroot`.
pub fn jetson_nano(user: User, memory_gib: u64) -> User {
    let root = user.path("sysroot");
    let mut write = user.program(repository().join("tests/standins/jetson-nano.sh"));
    assert!(write.arg(&root).arg(memory_gib.to_string()).status().unwrap().success());
    on_own_host(user).with("TRTFARM_SYSROOT", root)
}

pub struct StandIn(TempDir);

impl StandIn {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// One whose builds wait until [`Self::release`].
    pub fn holding() -> Self {
        let standin = Self::new();
        std::fs::write(standin.0.path().join("hold"), "").unwrap();
        standin
    }

    pub fn hold_file(&self) -> std::path::PathBuf {
        self.0.path().join("hold")
    }

    pub fn release(&self) {
        std::fs::remove_file(self.0.path().join("hold")).unwrap();
    }

    pub fn set_fault(&self, fault: &str) {
        std::fs::write(self.0.path().join("fault"), fault).unwrap();
    }

    /// A host whose TensorRT-RTX 1.7 is reached through this stand-in.
    pub fn host(&self) -> User {
        let user = User::new().with("TRTFARM_PYTHON", repository().join("tests/standins/python"));
        user.with("STANDIN_PYTHON", rtx("1.7")).with("STANDIN_FOLDER", self.0.path())
    }

    /// The same, with GPUs as for [`with_gpus`]. All such hosts share their GPU locks.
    pub fn gpu_host(&self, gpus: &str) -> User {
        with_gpus(self.host(), gpus).with("TMPDIR", self.0.path())
    }

    /// The process ids and environment of each build that has started.
    pub fn builds(&self) -> Vec<Value> {
        let lines = std::fs::read_to_string(self.0.path().join("builds")).unwrap_or_default();
        lines.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    #[track_caller]
    pub fn wait_for_builds(&self, count: usize) {
        eventually("the builds have started", || (self.builds().len() >= count).then_some(()));
    }

    /// Waits until no process of any build so far is left.
    #[track_caller]
    pub fn wait_until_all_ended(&self) {
        let pids: Vec<u64> = self
            .builds()
            .iter()
            .flat_map(|build| list(&build["pids"]).to_vec())
            .flat_map(|pid| pid.as_u64())
            .collect();
        assert!(!pids.is_empty());
        eventually("the builder's processes have ended", || {
            (!pids.iter().copied().any(is_running)).then_some(())
        });
    }
}

/// A host with an RTX 3060 whose plans `tests/standins/gpu_python` runs.
pub fn gpu_host() -> User {
    let user = User::new().with("TRTFARM_PYTHON", repository().join("tests/standins/gpu_python"));
    let folder = user.path("");
    let user = user.with("STANDIN_PYTHON", rtx("1.7")).with("STANDIN_FOLDER", folder);
    with_gpus(user, "NVIDIA GeForce RTX 3060,8.6,12288,GPU-a")
}

/// A host whose builds take no time, and never give the same bytes twice.
pub fn quick_host() -> User {
    User::new()
        .with("TRTFARM_PYTHON", repository().join("tests/standins/quick_python"))
        .with("STANDIN_PYTHON", rtx("1.7"))
}
