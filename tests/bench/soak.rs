//! Steady work, in which the coordinator's memory and NATS's data should level off.

use std::cell::Cell;
use std::time::Duration;

use futures::future::join_all;
use trtfarm_base::time::Clock;
use trtfarm_core::api::{Retention, Task};

use crate::measure::*;
use crate::simulated::{self, Agent};
use crate::support::*;

const AGENTS: usize = 10;
const JOB_TIME: Duration = Duration::from_secs(4);
const SAMPLE_EVERY: Duration = Duration::from_secs(300);
/// `gc` keeps a job's records for an hour, so a new store is steady only in the last samples.
const SAMPLES: u32 = 16;

/// Each job is for a new model under the agent's own name, and its result is read as a device would.
async fn keep_busy(farm: &Farm, number: usize, jobs: &Cell<u64>) {
    let ci = simulated::client(&farm.url, &farm.admin);
    let targets = [simulated::target(number)];
    let name = format!("m{number}");
    let agent = Agent::join(simulated::client(&farm.url, &farm.admin), &name, &targets[0]).await;
    let work = async {
        for round in 0.. {
            let model =
                simulated::upload(&ci, &format!("{name} at {}", Clock::system().now())).await;
            ci.submit(&simulated::request(&name, model, round, &targets)).await.unwrap();
            let assignment = agent.take().await;
            agent.work(&assignment, JOB_TIME).await;
            agent.deliver(&assignment).await;
            ci.release(&name.parse().unwrap()).await.unwrap();
            jobs.set(jobs.get() + 1);
        }
    };
    tokio::join!(work, agent.stay_online());
}

/// With `TRTFARM_BENCH_KEEP`, a run goes on from the store that the last one left.
fn start_farm() -> Farm {
    let operator = User::new();
    if let Some(folder) = std::env::var_os("TRTFARM_BENCH_KEEP") {
        let home = std::path::absolute(folder).unwrap().join("soak");
        std::fs::create_dir_all(&home).unwrap();
        std::os::unix::fs::symlink(home, operator.path("home")).unwrap();
    }
    Farm::with(operator, "")
}

pub fn run() {
    let farm = start_farm();
    let jobs = Cell::new(0);
    let sample = async {
        let admin = simulated::client(&farm.url, &farm.admin);
        heading(&[
            "Minutes",
            "Jobs",
            "The coordinator's memory before `gc`",
            "After `gc`",
            "Its peak",
            "NATS's data",
        ]);
        let started = tokio::time::Instant::now();
        let resident = |field| format!("{:.1} MiB", memory(&farm.serve, field));
        for number in 1..=SAMPLES {
            tokio::time::sleep_until(started + SAMPLE_EVERY * number).await;
            let (done, before) = (jobs.get(), resident("VmRSS"));
            admin
                .perform(&Task::Gc(Retention { keep: 1, seconds: 0, dry_run: false }))
                .await
                .unwrap();
            let files = files_under(&farm.operator.path("home/nats"));
            let data: u64 = files.iter().flat_map(|it| it.metadata()).map(|it| it.len()).sum();
            let minutes = (SAMPLE_EVERY * number).as_secs() / 60;
            row(
                &minutes.to_string(),
                &[done.to_string(), before, resident("VmRSS"), resident("VmHWM"), mib(data as f64)],
            );
        }
    };
    RUNTIME.block_on(async {
        tokio::select! {
            () = sample => {}
            _ = join_all((0..AGENTS).map(|number| keep_busy(&farm, number, &jobs))) => {}
        }
    });
}
