//! Plans of gigabytes on MinIO: the time to fetch one, and the memory to move one.

use std::time::Duration;

use crate::measure::*;
use crate::support::*;
use crate::wire::Wire;

/// Builds a real plan of about `gib` GiB, named `wide`.
fn build_wide(farm: &Farm, gib: u32) {
    let ci = farm.submitter();
    make_model(&ci, &format!("wide wide.onnx {gib}"));
    build(&ci, "wide.onnx -t rtx-sm86", false);
}

/// A farm with a plan of 1 GiB, which its bucket also has as one object.
struct Setting {
    minio: Minio,
    farm: Farm,
    digest: String,
}

const FETCH: &str = "fetch wide -t rtx-sm86 --out wide.plan";

impl Setting {
    fn new() -> Self {
        let minio = Minio::start();
        let farm = farm_on(&minio, &format!("http://127.0.0.1:{}", minio.port));
        let _agent = farm.agent("1.7");
        build_wide(&farm, 1);
        let seed = farm.admit(User::new(), "fetch");
        let digest = text(&trtfarm(&seed, FETCH).1["sha256"]).to_owned();
        minio.put("wide.plan", &seed.path("wide.plan"));
        Self { minio, farm, digest }
    }

    /// The time of `work` on a new device, and the processor time of MinIO, the coordinator and the device.
    fn profile(&self, url: &str, work: impl Fn(&User) -> f64) -> [f64; 4] {
        let used = || [Some(&self.minio.daemon), Some(&self.farm.serve), None].map(processor);
        let device = self.farm.admit(User::new(), "fetch").with("TRTFARM_URL", url);
        settle();
        let before = used();
        let seconds = work(&device);
        let after = used();
        [seconds, after[0] - before[0], after[1] - before[1], after[2] - before[2]]
    }

    fn by_hand(&self, device: &User, bucket: &str, then: &str) -> f64 {
        let script = format!(
            "curl --fail \"$@\" --output wide.plan && openssl dgst -sha256 wide.plan | grep {}{then}",
            self.digest
        );
        let mut arguments = self.minio.signed("wide.plan");
        *arguments.last_mut().unwrap() = format!("{bucket}/farm/wide.plan");
        seconds(device.program("sh").args(["-c", &script, "sh"]).args(arguments))
    }

    /// Fetches from the farm at `url` and downloads from `bucket`, in turns.
    fn compare(&self, what: &str, url: &str, bucket: &str) {
        let all: [Series; 10] = series(RUNS, |_| {
            let [time, minio, coordinator, device] =
                self.profile(url, |device| trtfarm(device, FETCH).0);
            let peer = self.profile(url, |device| self.by_hand(device, bucket, ""));
            let synced =
                self.profile(url, |device| self.by_hand(device, bucket, " && sync wide.plan"));
            let all = minio + coordinator + device;
            [
                time,
                minio,
                coordinator,
                device,
                all,
                peer[0],
                peer[1],
                peer[3],
                synced[0],
                peer[1] + peer[3],
            ]
        });
        let [
            own,
            minio,
            coordinator,
            device,
            cpu,
            peer,
            peers_minio,
            peers_device,
            synced,
            peers_cpu,
        ] = &all;
        heading(&[what, "trtfarm", "`curl` and `openssl`", "Ratio"]);
        paired("Time", own, peer);
        paired("Time, if the peer also syncs the file to disk", own, synced);
        paired("CPU time of MinIO", minio, peers_minio);
        paired("CPU time of the device", device, peers_device);
        paired("CPU time of all", cpu, peers_cpu);
        let share = format!("{} of all", coordinator.over(cpu).spread());
        row("CPU time of the coordinator", &[time(coordinator.median()), String::new(), share]);
    }
}

pub fn run() {
    let mut setting = Setting::new();
    let (url, bucket) =
        (setting.farm.url.clone(), format!("http://127.0.0.1:{}", setting.minio.port));
    setting.compare("1 GiB through the coordinator", &url, &bucket);
    setting.farm.restart_with(DIRECT);
    setting.compare("1 GiB from the bucket", &url, &bucket);

    let far_bucket = Wire::to(setting.minio.port, 50, None);
    let far_farm = Wire::to(setting.farm.port(), 50, None);
    setting.farm.operator.set("AWS_ENDPOINT_URL", far_bucket.url());
    setting.farm.restart_with(DIRECT);
    setting.compare("The same with 50 ms on each link", &far_farm.url(), &far_bucket.url());
}

pub fn run_memory() {
    let minio = Minio::start();
    let farm = farm_on(&minio, &format!("http://127.0.0.1:{}", minio.port));
    let agent = farm.agent("1.7");
    let line = |what, field| {
        let [all, code] = [field, "RssFile"].map(|it| memory(&agent.process, it));
        row(what, &[format!("{all:.1} MiB"), format!("{code:.1} MiB")]);
    };
    heading(&["The agent's own memory", "Resident", "Of that, code"]);
    std::thread::sleep(Duration::from_secs(5));
    line("Idle", "VmRSS");
    build_wide(&farm, 2);
    line("At its peak, fetching a 2 GiB model and storing its plan", "VmHWM");
    std::thread::sleep(Duration::from_secs(30));
    line("Idle after that", "VmRSS");
}

/// No builder makes 10 GiB in this much memory, so a stand-in writes random bytes.
pub fn run_huge() {
    let minio = Minio::start();
    let farm = farm_on(&minio, &format!("http://127.0.0.1:{}", minio.port));
    let agent = farm.agent_on(quick_host().with("STANDIN_BYTES", (10u64 << 30).to_string()), "");
    let result = trtfarm(&farm.submitter(), "build fixed.onnx -t rtx-sm86").1;
    let attempt = &result["builds"][0]["attempts"][0];
    let stamp = |it: &serde_json::Value| {
        serde_json::from_value::<trtfarm_core::Timestamp>(it.clone()).unwrap()
    };
    let whole =
        stamp(&result["builds"][0]["finished"]).since(stamp(&attempt["started"])).as_secs_f64();
    let storing = list(&attempt["course"]["phases"]).iter().find(|it| it[1] == "storing the plan");
    let stored = whole - storing.unwrap()[0].as_f64().unwrap() / 1e3;

    let device = farm.admit(User::new(), "fetch");
    settle();
    let started = std::time::Instant::now();
    let mut fetch = device.start("fetch fixed -t rtx-sm86 --out m.plan");
    let mut peak = 0.0;
    while !device.path("m.plan").exists() && !fetch.has_ended() {
        peak = memory_of(&fetch, "VmHWM").unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(100));
    }
    fetch.finish(0);
    let fetched = started.elapsed().as_secs_f64();
    heading(&["A 10 GiB plan", "Time", "Peak memory"]);
    row(
        "The agent stores it",
        &[time(stored), format!("{:.0} MiB", memory(&agent.process, "VmHWM"))],
    );
    row("A device fetches it", &[time(fetched), format!("{peak:.0} MiB")]);
    row(
        "The coordinator, for both",
        &[String::new(), format!("{:.0} MiB", memory(&farm.serve, "VmHWM"))],
    );
}
