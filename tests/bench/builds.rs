//! Building MiniLM, beside Polygraphy.

use serde_json::Value;
use trtfarm_base::time::Clock;
use trtfarm_core::Timestamp;

use crate::measure::{MINILM, *};
use crate::simulated;
use crate::support::*;

/// MiniLM in FP32 does not build for 7.5.
pub const CAPABILITIES: [&str; 4] = ["8.0", "8.6", "8.9", "12.0"];
const DISPATCHES: usize = 500;

pub fn four_targets() -> String {
    CAPABILITIES.map(|it| format!("-t rtx-sm{}", it.replace('.', ""))).join(" ")
}

fn polygraphy(user: &User, capability: &str) -> f64 {
    let mut command = user.program(tool("polygraphy/bin/polygraphy"));
    command.env("POLYGRAPHY_USE_TENSORRT_RTX", "1").args(["convert", "minilm.onnx"]);
    command.args(["--convert-to", "trt", "--compute-capabilities", capability]);
    for (end, batch) in [("min", 1), ("opt", 8), ("max", 8)] {
        let inputs = ["input_ids", "attention_mask", "token_type_ids"];
        command.arg(format!("--trt-{end}-shapes"));
        command.args(inputs.map(|name| format!("{name}:[{batch},128]")));
    }
    settle();
    seconds(command.args(["-o", &format!("{capability}.plan")]))
}

/// With an empty home, and the interpreter that Polygraphy has.
fn newcomer() -> User {
    with_minilm(User::new().with("TRTFARM_PYTHON", tool("polygraphy/bin/python")))
}

/// What a build is made of: TensorRT's calls, and passes over the model or the plan.
fn parts(user: &User) -> [f64; 3] {
    let script = repository().join("tests/bench/bare.py");
    [
        seconds(user.program(tool("polygraphy/bin/python")).arg(script)),
        seconds(user.program("openssl").args(["dgst", "-sha256", "bare.plan"])),
        seconds(user.program("dd").args(["if=bare.plan", "of=copy", "bs=1M", "conv=fsync"])),
    ]
}

const STEPS: [&str; 3] = [
    "Finding TensorRT, and hashing and storing the model",
    "The job: getting the model, TensorRT's calls, and storing the plan",
    "Writing the plan to `--out`",
];

/// How long each of those takes in a first build.
fn steps(user: &User, arguments: &str) -> [f64; STEPS.len()] {
    settle();
    let began = Clock::system().now();
    let (whole, result) = trtfarm(user, &format!("build {arguments} --out plans"));
    let build = &result["builds"][0];
    let attempt = &build["attempts"][0];
    let at = |time: &Value| text(time).parse::<Timestamp>().unwrap().since(began).as_secs_f64();
    let ends = [0.0, at(&attempt["started"]), at(&build["finished"]), whole];
    std::array::from_fn(|step| ends[step + 1] - ends[step])
}

pub fn run() {
    let one = format!("{MINILM} -t rtx-sm86");
    let four = format!("{MINILM} {}", four_targets());
    let first = |user: &User, arguments: &str| {
        settle();
        build(user, &format!("{arguments} --out plans"), false)
    };
    let [peer, local, remote, again, copied, bare, hash, write] = series(2 * RUNS - 1, |_| {
        let peer = polygraphy(&newcomer(), "8.6");
        let local = first(&newcomer(), &one);
        let farm = Farm::start();
        let _agent = farm.agent_on(newcomer(), "");
        let ci = with_minilm(farm.submitter());
        let remote = first(&ci, &one);
        let elsewhere = with_minilm(farm.submitter());
        settle();
        let again = build(&ci, &one, true);
        let copied = build(&elsewhere, &one, true);
        let [bare, hash, write] = parts(&newcomer());
        [peer, local, remote, again, copied, bare, hash, write]
    });
    let [four_peers, four] = series(RUNS, |_| {
        let user = newcomer();
        [CAPABILITIES.iter().map(|it| polygraphy(&user, it)).sum(), first(&newcomer(), &four)]
    });
    let farm = Farm::start();
    settle();
    let waits = RUNTIME.block_on(simulated::dispatch_times(&farm.url, &farm.admin, DISPATCHES));

    heading(&["Work", "trtfarm", "Polygraphy", "Ratio"]);
    paired("First local build, command to file", &local, &peer);
    paired("The same through a coordinator and an agent", &remote, &peer);
    paired("Four compute capabilities, locally", &four, &four_peers);
    paired("The same build again, through a coordinator", &again, &peer);
    paired("That from a host that has never read the model", &copied, &peer);
    let wait = percentile(waits, 0.99);
    compare("From submitting to an idle agent's having the job, p99", time, wait, peer.median());
    heading(&["A first local build", "Time"]);
    for (what, times) in STEPS.iter().zip(series(RUNS, |_| steps(&newcomer(), &one))) {
        row(what, &[time(times.median())]);
    }
    heading(&["Alone", "Time"]);
    row("TensorRT's own calls, in a script", &[time(bare.median())]);
    row("One pass of SHA-256 over the plan", &[time(hash.median())]);
    row("Writing the plan, and syncing it", &[time(write.median())]);
}
