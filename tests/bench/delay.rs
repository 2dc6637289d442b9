//! Everyday work with a slow round trip to the store, and another from each client to the farm.

use crate::measure::{MINILM, *};
use crate::simulated;
use crate::support::*;
use crate::wire::Wire;

const WORK: [&str; 7] = [
    "First build of MiniLM, command to file",
    "A cache hit",
    "From submitting to an idle agent's having the job",
    "`fetch` of MiniLM",
    "`fetch` when nothing is new",
    "`jobs`",
    "`plans`",
];
const ROUND_TRIP_MS: u64 = 50;

/// The time of one request and its answer, on a connection that is open.
fn round_trip(url: &str) -> f64 {
    RUNTIME.block_on(async {
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let mut times = Vec::new();
        for _ in 0..5 {
            let started = std::time::Instant::now();
            http.get(format!("{url}/healthz")).send().await.unwrap().bytes().await.unwrap();
            times.push(started.elapsed().as_secs_f64());
        }
        percentile(times, 0.5)
    })
}

pub fn run() {
    let minio = Minio::start();
    let to_store = Wire::to(minio.port, ROUND_TRIP_MS, None);
    let mut farm = farm_on(&minio, &to_store.url());
    farm.restart_with(DIRECT);
    let link = Wire::to(farm.port(), ROUND_TRIP_MS, None);
    let remote = |user: User, role| farm.admit(user, role).with("TRTFARM_URL", link.url());
    let host = remote(User::with_tensorrt(), "agent");
    let _agent = host.start("agent").until_it_says("joined the farm");
    let [times @ .., trip] = series(RUNS, |run| {
        // A namespace of its own has none of the chunks.
        let ci = with_minilm(remote(User::new(), "submit"));
        let device = remote(User::new(), "fetch");
        let line = format!("{MINILM} -t rtx-sm86 --name n{run}/m");
        let fetch = format!("fetch n{run}/m -t rtx-sm86 --out m.plan");
        settle();
        [
            build(&ci, &format!("{line} --out plans"), false),
            build(&ci, &line, true),
            percentile(
                RUNTIME.block_on(simulated::dispatch_times(&link.url(), &farm.admin, 3)),
                0.5,
            ),
            trtfarm(&device, &fetch).0,
            trtfarm(&device, &fetch).0,
            trtfarm(&ci, "jobs").0,
            trtfarm(&ci, "plans").0,
            round_trip(&link.url()),
        ]
    });
    heading(&["Work", "Time", "One round trip", "Ratio"]);
    for (what, time) in WORK.iter().zip(&times) {
        paired(what, time, &trip);
    }
}
