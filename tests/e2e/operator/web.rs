//! The pages, in real Chromium. `tests/browser` drives it.

use crate::bindings::{V10_16, host};
use crate::speed::twins::{ROOMY, SMALL};
use crate::speed::with_models;
use crate::support::*;

fn browse(user: &User, part: &str, url: &str) {
    let mut command = user.program(tool("browser/bin/python"));
    command.arg("-B").arg(repository().join("tests/browser/run.py")).args([
        part,
        url,
        env!("CARGO_BIN_EXE_trtfarm"),
    ]);
    Daemon::start(
        command.envs(std::env::var_os("TRTFARM_SCREENSHOTS").map(|it| ("TRTFARM_SCREENSHOTS", it))),
    )
    .finish(0);
}

#[test]
fn signing_in_and_the_empty_pages_work_behind_a_proxy_with_a_path() {
    let farm = Farm::start();
    let proxy = Nginx::start(&format!("location /farm/ {{ proxy_pass {}/; }}", farm.url));
    browse(&farm.submitter(), "empty", &format!("{}/farm/", proxy.url));
}

#[test]
fn a_fleet_a_release_and_a_job_are_shown_live() {
    let farm = Farm::start();
    let standin = StandIn::holding();
    let trtexec = Trtexec::new("8.2.1.9");
    let _workstation = farm.agent_on(standin.host(), "--name workstation");
    let _nano = farm.agent_on(trtexec.on_nano(jetson_nano(User::new(), 4), 4), "--name bench-nano");
    let mut lab = farm.agent_on(trtexec.host("NVIDIA A16-1Q,8.6,1024,GPU-a"), "--name lab-vgpu");
    lab.process.signal(rustix::process::Signal::TERM);
    eventually("it has left", || lab.process.has_ended().then_some(()));
    let user = farm.submitter().with_onnx_runtime().with("HOLD", standin.hold_file());
    browse(&user, "live", &format!("{}/", farm.url));
}

#[test]
fn tunings_layers_and_twins_need_no_command() {
    let farm = Farm::start();
    let [small, roomy] = [(); 2].map(|()| Trtexec::new("8.5.3.1"));
    small.set_fault("full");
    let hosts = [host(V10_16), small.host(SMALL), roomy.host(ROOMY)];
    let _agents = hosts.map(|host| farm.agent_on(host, ""));
    let user = with_models(farm.submitter().with_onnx_runtime());
    browse(&user, "speed", &format!("{}/", farm.url));
}

#[test]
fn a_crowded_farm_answers_whoever_is_on_call() {
    let farm = Farm::with(User::new(), "--lease 600");
    let user = farm.administrator().with("COORDINATOR", farm.serve.pid().to_string());
    browse(&user, "crowd", &format!("{}/", farm.url));
}
