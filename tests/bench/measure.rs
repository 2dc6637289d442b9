//! Timing commands, reading what processes have used, and printing rows.

use std::process::Command;
use std::sync::LazyLock;
use std::time::Instant;

use serde_json::Value;
use tokio::runtime::Runtime;

use crate::support::*;

/// How many timed runs a median is of.
pub const RUNS: usize = 5;
pub const MINILM: &str = "minilm.onnx --dim batch_size=1..8 --dim sequence_length=128";

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// `user`, with MiniLM in their folder.
pub fn with_minilm(user: User) -> User {
    std::os::unix::fs::symlink(tool("minilm/model.onnx"), user.path("minilm.onnx")).unwrap();
    user
}

pub fn make_model(user: &User, arguments: &str) {
    let mut python = user.program(tool("python/bin/python"));
    seconds(python.arg(repository().join("tests/bench/models.py")).args(arguments.split(' ')));
}

/// A farm whose store is `minio`'s bucket, which everyone reaches through `url`.
pub fn farm_on(minio: &Minio, url: &str) -> Farm {
    let operator = User::new().with_all(minio.variables()).with("AWS_ENDPOINT_URL", url);
    Farm::with(operator, "--store s3://farm/store")
}

pub const DIRECT: &str = "--direct-downloads";

/// Writes out what earlier work left in the page cache, so that the next does not pay for it.
pub fn settle() {
    rustix::fs::sync();
}

fn output(command: &mut Command) -> (f64, Vec<u8>) {
    let started = Instant::now();
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    (started.elapsed().as_secs_f64(), output.stdout)
}

/// How long a command takes. It must succeed.
pub fn seconds(command: &mut Command) -> f64 {
    output(command).0
}

/// The same for `trtfarm` with the words of `line`, and its result.
pub fn trtfarm(user: &User, line: &str) -> (f64, Value) {
    let mut command = user.program(env!("CARGO_BIN_EXE_trtfarm"));
    let (seconds, stdout) = output(command.args(line.split_whitespace()).arg("--json"));
    (seconds, serde_json::from_slice(&stdout).unwrap())
}

/// Times a build, which must be a cache hit or not, as `cached` says.
pub fn build(user: &User, arguments: &str, cached: bool) -> f64 {
    let (seconds, result) = trtfarm(user, &format!("build {arguments}"));
    assert!(list(&result["builds"]).iter().all(|it| it["cached"] == cached), "{result}");
    seconds
}

pub fn percentile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() as f64 * share).ceil() as usize - 1]
}

/// One figure's values over several runs.
pub struct Series(pub Vec<f64>);

impl Series {
    pub fn median(&self) -> f64 {
        percentile(self.0.clone(), 0.5)
    }

    /// Each value as a share of the one that `other` had in the same run.
    pub fn over(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(own, other)| own / other).collect())
    }

    /// The median, the lowest and the highest.
    pub fn spread(&self) -> String {
        let digits = if self.median() < 0.1 { 3 } else { 2 };
        let [lowest, highest] =
            [f64::min, f64::max].map(|pick| self.0.iter().copied().reduce(pick).unwrap());
        format!("{:.digits$} ({lowest:.digits$} to {highest:.digits$})", self.median())
    }
}

/// Each figure over `count` runs, after one that warms the caches. A peer that is measured in the
/// same run meets the same noise.
pub fn series<const N: usize>(count: usize, run: impl FnMut(usize) -> [f64; N]) -> [Series; N] {
    let all: Vec<[f64; N]> = (0..=count).map(run).collect();
    std::array::from_fn(|at| Series(all[1..].iter().map(|run| run[at]).collect()))
}

/// A figure from a process's status, such as `VmHWM`, in MiB.
pub fn memory(process: &Daemon, field: &str) -> f64 {
    memory_of(process, field).unwrap()
}

/// The same, unless it has ended.
pub fn memory_of(process: &Daemon, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.pid())).ok()?;
    let line = status.lines().find(|line| line.starts_with(field))?;
    Some(line.split_whitespace().nth(1)?.parse::<f64>().ok()? / 1024.0)
}

/// The seconds of processor time that a process has used, or with `None`, the commands that have ended.
pub fn processor(process: Option<&Daemon>) -> f64 {
    let (name, first) = process.map_or(("self".into(), 13), |it| (it.pid().to_string(), 11));
    let stat = std::fs::read_to_string(format!("/proc/{name}/stat")).unwrap();
    let ticks = stat.rsplit(") ").next().unwrap().split(' ').skip(first).take(2);
    ticks.map(|it| it.parse::<f64>().unwrap() / 100.0).sum()
}

pub fn time(seconds: f64) -> String {
    match seconds {
        ..0.01 => format!("{:.2} ms", seconds * 1e3),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}

pub fn mib(bytes: f64) -> String {
    format!("{:.1} MiB", bytes / 1_048_576.0)
}

pub fn heading(names: &[&str]) {
    println!("\n| {} |\n|{}", names.join(" | "), "---|".repeat(names.len()));
}

pub fn row(what: &str, figures: &[String]) {
    println!("| {what} | {} |", figures.join(" | "));
}

/// A row of two figures and their ratio.
pub fn compare(what: &str, show: fn(f64) -> String, own: f64, peer: f64) {
    let ratio = own / peer;
    let digits = if ratio < 0.1 { 3 } else { 2 };
    row(what, &[show(own), show(peer), format!("{ratio:.digits$}")]);
}

/// A row of two times, and the spread of their ratio from run to run.
pub fn paired(what: &str, own: &Series, peer: &Series) {
    row(what, &[time(own.median()), time(peer.median()), own.over(peer).spread()]);
}
