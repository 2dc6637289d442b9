//! A large farm beside one of a tenth of its size.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use futures::future::join_all;
use futures::{StreamExt, stream};
use trtfarm_client::Client;
use trtfarm_core::target::Target;

use crate::measure::*;
use crate::simulated::{self, Agent, request, target, upload};
use crate::support::*;

/// For each target.
const AGENTS: usize = 5;
const PLANS: usize = 500;
/// How many targets each model is built for.
const SPREAD: usize = 10;
const SAMPLES: usize = 200;
const BUILD_TIME: Duration = Duration::from_secs(600);
const MODEL: &str = "a model";

const LISTS: [(&str, &str); 12] = [
    ("Tag look-up", "v1/namespaces/default/models/stored{}/tags/latest"),
    ("First page of jobs", "v1/jobs"),
    ("First page of plans", "v1/plans"),
    ("First page of agents", "v1/agents?limit=20"),
    ("First page of targets", "v1/targets?limit=20"),
    (
        "First page of a tag's history",
        "v1/namespaces/default/models/stored{}/tags/latest/revisions",
    ),
    ("The page of jobs", "jobs"),
    ("The same, for one name", "jobs?name=default/stored{}"),
    ("The same, for one target", "jobs?target=simulated-g7"),
    ("The same, for those that have failed", "jobs?status=failed"),
    ("The same, for those that are queued", "jobs?status=queued"),
    ("The page of requests", "requests"),
];

struct Size(usize);

impl Size {
    fn models(&self) -> usize {
        self.0 * PLANS / SPREAD
    }

    /// Target 0 is left for the agent that is idle.
    fn targets_of(&self, model: usize) -> Vec<Target> {
        (0..SPREAD).map(|at| target(1 + (model * SPREAD + at) % self.0)).collect()
    }

    async fn agents(&self, farm: &Farm, each: usize) -> Vec<Agent> {
        let join = async |number: usize| {
            let client = simulated::client(&farm.url, &farm.admin);
            Agent::join(client, &format!("a{number}"), &target(1 + number % self.0)).await
        };
        stream::iter(0..self.0 * each).map(join).buffered(16).collect().await
    }

    async fn submit_all(&self, ci: &Client, prefix: &str, first: usize) {
        let model = upload(ci, MODEL).await;
        let submit = async |number: usize| {
            let name = format!("{prefix}{number}");
            let targets = self.targets_of(number);
            ci.submit(&request(&name, model, (first + number) as u64, &targets)).await.unwrap();
        };
        stream::iter(0..self.models()).for_each_concurrent(4, submit).await;
    }

    /// Has the plans built and the jobs queued, all through the API.
    async fn fill(&self, farm: &Farm) {
        let ci = submitter(farm);
        let agents = self.agents(farm, 1).await;
        let build = async |agent: &Agent| {
            for _ in 0..PLANS {
                agent.deliver(&agent.take().await).await;
            }
        };
        tokio::join!(self.submit_all(&ci, "stored", 0), join_all(agents.iter().map(build)));
        self.submit_all(&ci, "queued", self.models()).await;
    }

    /// Asks for the same records each time.
    async fn look_ups(&self, farm: &Farm) -> Vec<(&'static str, f64)> {
        let ci = submitter(farm);
        let mut times = Vec::new();
        let model = upload(&ci, MODEL).await;
        let mut pick = seeded(1);
        let mut any = || pick(self.models() as u64);
        let hit = async || {
            let number = any();
            let targets = &self.targets_of(number as usize)[..1];
            let request = request(&format!("stored{number}"), model, number, targets);
            assert!(ci.submit(&request).await.unwrap().builds[0].cached);
        };
        times.push(("Cache hit", median(hit).await));
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        for (what, path) in LISTS {
            let get = async || {
                let url = format!("{}/{}", farm.url, path.replace("{}", &any().to_string()));
                let answer = http.get(url).bearer_auth(&farm.admin).send().await.unwrap();
                answer.error_for_status().unwrap().bytes().await.unwrap();
            };
            times.push((what, median(get).await));
        }
        times
    }

    async fn times(&self, farm: &Farm) -> Vec<(&'static str, f64)> {
        let mut times = self.look_ups(farm).await;
        let mut claims = Vec::new();
        let client = simulated::client(&farm.url, &farm.admin);
        for number in 0..SAMPLES {
            let agent = Agent::join(client.clone(), "extra", &target(1 + number % self.0)).await;
            let started = Instant::now();
            let assignment = agent.take().await;
            claims.push(started.elapsed().as_secs_f64());
            agent.deliver(&assignment).await;
        }
        times.push(("A free agent takes a queued job", percentile(claims, 0.5)));
        let waits = simulated::dispatch_times(&farm.url, &farm.admin, SAMPLES).await;
        times.push(("From submitting to an idle agent's having the job", percentile(waits, 0.5)));
        times
    }

    /// The times while every agent is building, and the seconds of processor for each second of that.
    async fn measure(&self, farm: &Farm) -> (Vec<(&'static str, f64)>, f64) {
        let mut tasks = tokio::task::JoinSet::new();
        let agents = self.agents(farm, AGENTS).await;
        let count = agents.len() as u32;
        for (number, agent) in (1..).zip(agents) {
            let mut assignment = agent.take().await;
            tasks.spawn(async move {
                // Their heartbeats, and the ends of their builds, are spread out evenly.
                tokio::time::sleep(Duration::from_secs(7) * number / count).await;
                let build = async {
                    let mut span = BUILD_TIME * number / count;
                    loop {
                        agent.work(&assignment, span).await;
                        agent.deliver(&assignment).await;
                        (assignment, span) = (agent.take().await, BUILD_TIME);
                    }
                };
                tokio::join!(agent.stay_online(), build)
            });
        }
        tokio::time::sleep(Duration::from_secs(10)).await;
        let before = processor(Some(&farm.serve));
        let span = Duration::from_secs(20);
        tokio::time::sleep(span).await;
        let load = (processor(Some(&farm.serve)) - before) / span.as_secs_f64();
        let times = self.times(farm).await;
        assert!(tasks.try_join_next().is_none(), "an agent failed");
        (times, load)
    }

    /// The times, and then the coordinator's start, load and peak memory.
    fn run(&self, folder: &Path) -> (Vec<(&'static str, f64)>, [String; 3]) {
        let home = folder.join(self.0.to_string());
        let mut peak = 0.0;
        let start = |operator: User| {
            std::fs::create_dir_all(&home).unwrap();
            std::os::unix::fs::symlink(&home, operator.path("home")).unwrap();
            Farm::with(operator, "")
        };
        let stop = |farm: Farm| {
            let peak = memory(&farm.serve, "VmHWM");
            farm.serve.signal(rustix::process::Signal::TERM);
            farm.serve.finish(0);
            peak
        };
        if !home.exists() {
            // Only the filling goes without syncing, with which it would take hours.
            let preload = tool("eatmydata/usr/lib/x86_64-linux-gnu/libeatmydata.so");
            let farm = start(User::new().with("LD_PRELOAD", preload));
            let started = Instant::now();
            RUNTIME.block_on(self.fill(&farm));
            eprintln!("filled a farm of {} targets in {:.0?}", self.0, started.elapsed());
            peak = stop(farm);
        }
        // Otherwise only the small store is still in the page cache, and the ratio is the disk's.
        let rehearsal = start(User::new());
        RUNTIME.block_on(self.look_ups(&rehearsal));
        stop(rehearsal);
        settle();
        let started = Instant::now();
        let farm = start(User::new());
        let ready = time(started.elapsed().as_secs_f64());
        let (times, load) = RUNTIME.block_on(self.measure(&farm));
        (
            times,
            [ready, format!("{:.0}%", load * 100.0), format!("{:.0} MiB", stop(farm).max(peak))],
        )
    }
}

fn submitter(farm: &Farm) -> Client {
    simulated::client(&farm.url, &farm.token("submit --max-queued 1000000"))
}

async fn median(mut work: impl AsyncFnMut()) -> f64 {
    let mut times = Vec::new();
    for _ in 0..SAMPLES {
        let started = Instant::now();
        work().await;
        times.push(started.elapsed().as_secs_f64());
    }
    percentile(times, 0.5)
}

pub fn run() {
    let temporary = tempfile::tempdir().unwrap();
    let folder =
        std::env::var_os("TRTFARM_BENCH_KEEP").map_or(temporary.path().into(), PathBuf::from);
    let small = Size(20).run(&folder);
    let large = Size(200).run(&folder);
    heading(&["Work", "Full size", "A tenth", "Ratio"]);
    for ((what, large), (_, small)) in large.0.iter().zip(&small.0) {
        compare(what, time, *large, *small);
    }
    heading(&["The coordinator's", "Full size", "A tenth"]);
    let names = [
        "Start, with NATS's",
        "Share of one core, with no requests but the agents'",
        "Peak memory",
    ];
    for (at, what) in names.iter().enumerate() {
        row(what, &[large.1[at].clone(), small.1[at].clone()]);
    }
}
