//! An agent with little disk, or with a driver that hangs.

use std::fs::File;
use std::io::Read;

use crate::support::*;

#[test]
fn an_agents_cache_gives_way_to_its_builds() {
    let farm = Farm::start();
    let host = quick_host();
    let disk = Disk::at(host.path("home"), 100);
    let _agent = farm.agent_on(disk.host(host), "");
    let user = farm.submitter();
    // The first seven would all but fill the disk, and the last needs the room that they take.
    for mib in [12, 12, 12, 12, 12, 12, 12, 30] {
        // An unknown field of that size, which ONNX's readers pass over. Equal bytes would be cached
        // as one chunk.
        let mut padding = vec![0xfa, 0x7f, 0x80, 0x80, 0x80, mib / 2];
        File::open("/dev/urandom")
            .unwrap()
            .take(u64::from(mib) << 20)
            .read_to_end(&mut padding)
            .unwrap();
        user.write("padded.onnx", [user.read("fixed.onnx"), padding].concat());
        let build = user.build("padded.onnx -t rtx-sm86 --timeout 120", 0);
        assert_eq!(list(&build["attempts"]).len(), 1, "{build}");
    }
}

#[test]
fn a_driver_that_hangs_for_longer_than_a_lease_costs_no_attempt() {
    let farm = Farm::with(User::new(), "--lease 4");
    let standin = StandIn::holding();
    let host = standin.gpu_host("RTX 3060,8.6,12288,GPU-a");
    let stall = host.path("stall");
    let _agent = farm.agent_on(host.with("STANDIN_STALL", &stall), "");
    let user = farm.submitter();
    user.build("fixed.onnx -t rtx-3060 --no-wait", 0);
    standin.wait_for_builds(1);

    std::fs::write(&stall, "").unwrap();
    eventually("the agent's main task is stuck", || {
        (list(&user.json("agents", 0)["agents"])[0]["online"] == false).then_some(())
    });
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert_eq!(user.jobs()[0]["status"], "running");
    std::fs::remove_file(stall).unwrap();
}
