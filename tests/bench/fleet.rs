//! What a large fleet costs: a site's downloads, idle agents, and the list of a release's devices.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use trtfarm_core::api::{CheckIn, Held};

use crate::measure::{MINILM, *};
use crate::simulated::{self, Agent, target};
use crate::support::*;
use crate::wire::Wire;

const SITE_DEVICES: usize = 100;
const IDLE_AGENTS: usize = 1000;
const IDLE_TIME: Duration = Duration::from_secs(120);
const DEVICES: usize = 100_000;

pub fn run_site() {
    let farm = Farm::start();
    let _agent = farm.agent("1.7");
    let built = trtfarm(&with_minilm(farm.submitter()), &format!("build {MINILM} -t rtx-sm86")).1;
    let plan = built["builds"][0]["plan"]["size"].as_f64().unwrap();
    let link = Wire::to(farm.port(), 0, None);
    let front = Nginx::start(&format!("location / {{ proxy_pass {}; }}", link.url()));
    let [sent] = series(2, |_| {
        let cache = Nginx::site_cache(&front);
        let device =
            |_| cache.trusted_by(farm.admit(User::new(), "fetch")).with("TRTFARM_URL", &cache.url);
        let devices = Vec::from_iter((0..SITE_DEVICES).map(device));
        let fetch_all = || {
            let start = |device: &User| device.start("fetch minilm -t rtx-sm86 --out m.plan");
            Vec::from_iter(devices.iter().map(start)).into_iter().for_each(|it| drop(it.finish(0)));
        };
        [link.bytes_during(fetch_all) / plan]
    });
    heading(&["Work", "From the farm", "One plan", "Ratio"]);
    let what = format!("{SITE_DEVICES} devices fetch at once, through the site's cache");
    row(&what, &[mib(sent.median() * plan), mib(plan), sent.spread()]);
}

pub fn run_idle() {
    let minio = Minio::start();
    let to_store = Link::to(&[minio.port]);
    let farm = farm_on(&minio, &to_store.url());
    let tokens = Vec::from_iter((0..IDLE_AGENTS).map(|_| farm.token("agent")));
    let requests = RUNTIME.block_on(async {
        let mut tasks = tokio::task::JoinSet::new();
        for (number, token) in tokens.iter().enumerate() {
            let client = simulated::client(&farm.url, token);
            let agent = Agent::join(client, &format!("a{number}"), &target(number % 200)).await;
            tasks.spawn(async move { drop(tokio::join!(agent.stay_online(), agent.take())) });
        }
        tokio::time::sleep(Duration::from_secs(20)).await;
        let before = to_store.messages_sent();
        tokio::time::sleep(IDLE_TIME).await;
        assert!(tasks.try_join_next().is_none(), "an agent failed");
        to_store.messages_sent() - before
    });
    heading(&["An idle farm", "Requests to the store", "In an hour"]);
    let hourly = requests as f64 * 3600.0 / IDLE_TIME.as_secs_f64();
    let figures = [format!("{requests} in {IDLE_TIME:?}"), format!("{hourly:.0}")];
    row(&format!("{IDLE_AGENTS} agents, each with its own token"), &figures);
}

/// Has `count` devices say that they have the first revision of `m:tag`.
async fn follow(farm: &Farm, tag: &str, count: usize) {
    let client = simulated::client(&farm.url, &farm.admin);
    let check_in = async |number| {
        let device = format!("device-{number}").parse().unwrap();
        let report = CheckIn { device, revision: 1, targets: Vec::new() };
        let (name, tag) = ("m".parse().unwrap(), tag.parse().unwrap());
        client.check_in(&name, &tag, &report, Held::default()).await.unwrap();
    };
    stream::iter(0..count).for_each_concurrent(8, check_in).await;
}

pub fn run_devices() {
    // Only the filling goes without syncing.
    let preload = tool("eatmydata/usr/lib/x86_64-linux-gnu/libeatmydata.so");
    let mut farm = Farm::with(User::new().with("LD_PRELOAD", preload), "");
    for (number, tag, count) in [(1, "all", DEVICES), (2, "tenth", DEVICES / 10)] {
        Played::join(&farm, &played::t4()).release(&format!("m:{tag}"), number, tag);
        RUNTIME.block_on(follow(&farm, tag, count));
    }
    farm.operator.set("LD_PRELOAD", "");
    farm.restart();
    settle();
    std::thread::sleep(Duration::from_secs(5));
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let get = |path: String| {
        let started = Instant::now();
        RUNTIME.block_on(async {
            let answer =
                http.get(format!("{}/{path}", farm.url)).bearer_auth(&farm.admin).send().await;
            answer.unwrap().error_for_status().unwrap().bytes().await.unwrap()
        });
        started.elapsed().as_secs_f64()
    };
    heading(&["The first page of a release's devices", "100,000 devices", "10,000", "Ratio"]);
    for (what, path) in [
        ("From the API", "v1/namespaces/default/models/m/tags/{}/devices?limit=50"),
        ("In the web pages", "devices?tag={}"),
    ] {
        let [all, tenth] =
            series(10 * RUNS, |_| ["all", "tenth"].map(|tag| get(path.replace("{}", tag))));
        paired(what, &all, &tenth);
    }
}
