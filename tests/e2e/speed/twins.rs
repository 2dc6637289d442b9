use serde_json::json;

use crate::support::*;

pub const SMALL: &str = "NVIDIA A16-1Q,8.6,1024,GPU-small,vgpu";
pub const ROOMY: &str = "NVIDIA A16-16Q,8.6,16384,GPU-roomy,vgpu";

#[test]
fn a_build_that_runs_out_of_memory_is_offered_its_twin_which_builds_under_its_limits() {
    let farm = Farm::start();
    let [small, roomy] = [(); 2].map(|()| Trtexec::new("8.5.3.1"));
    small.set_fault("full");
    let _agents = [farm.agent_on(small.host(SMALL), ""), farm.agent_on(roomy.host(ROOMY), "")];
    let user = farm.submitter();
    let line = "conv.onnx --dim batch=1..2 --target a16-1q";
    let failed = user.build(line, 1);
    assert_has(
        text(list(&failed["diagnosis"]["hints"]).last().unwrap()),
        "--build-on a16-16q:16g@8.5.3.1",
    );

    // A plan that the small device cannot run is not published, though its twin has run it.
    small.set_fault("too large to run");
    let failed = user.build(&format!("{line} --build-on a16-16q"), 1);
    assert_eq!(
        (&failed["kind"], &failed["diagnosis"]["cause"]),
        (&json!("verify"), &json!("out_of_device_memory"))
    );
    user.refusal("fetch conv --target a16-1q --out m.plan", 3, "not_found");

    small.set_fault("");
    let builds_before = small.calls("build").len();
    let build = user.build(&format!("{line} --build-on a16-16q"), 0);
    assert_eq!(
        (&build["target"]["memory_gib"], &build["built_on"]["memory_gib"]),
        (&json!(1), &json!(16))
    );
    assert_eq!(
        (&build["verification"], &build["measured"]["device"]),
        (&json!("matched"), &build["target"])
    );
    assert_eq!(
        build["settings"]["retuned"],
        json!({"without_libraries": true, "workspace": 128 << 20})
    );
    assert_eq!((small.calls("build").len(), roomy.calls("build").len()), (builds_before, 1));
    assert_has(&roomy.last_arguments("build"), "workspace:128");
    assert_eq!(
        user.json("fetch conv --target a16-1q --out m.plan", 0)["sha256"],
        build["plan"]["sha256"]
    );
    user.refusal("fetch conv --target a16-16q --out other.plan", 3, "not_found");
    assert_eq!(user.build(line, 0)["cached"], true);

    let refusal = user.refusal(
        "build conv.onnx --dim batch=1 -t a16-16q --build-on a16-1q",
        2,
        "unsupported",
    );
    assert_has(&refusal, "`a16-1q` is no twin of a16-16q");
}
