//! The benchmarks. Each part prints a table, and none fails for being slow.

mod builds;
mod bytes;
mod delay;
mod fleet;
mod large;
mod measure;
mod scale;
mod simulated;
mod soak;
#[allow(dead_code, unused_imports)]
#[path = "../e2e/support/mod.rs"]
mod support;
mod wire;

const PARTS: [(&str, fn()); 11] = [
    ("builds", builds::run),
    ("bytes", bytes::run),
    ("large", large::run),
    ("memory", large::run_memory),
    ("huge", large::run_huge),
    ("delay", delay::run),
    ("site", fleet::run_site),
    ("idle", fleet::run_idle),
    ("devices", fleet::run_devices),
    ("scale", scale::run),
    ("soak", soak::run),
];

fn main() {
    let asked: Vec<String> = std::env::args().skip(1).filter(|it| it != "--bench").collect();
    let names = PARTS.map(|(name, _)| name);
    if let Some(stray) = asked.iter().find(|it| !names.contains(&it.as_str())) {
        eprintln!("error: there is no part `{stray}`. The parts are: {}", names.join(", "));
        std::process::exit(2);
    }
    for (name, run) in PARTS {
        if asked.is_empty() || asked.iter().any(|it| it == name) {
            println!("\n## {name}");
            run();
        }
    }
}
