//! Listing and deleting tags, building without one, and finding jobs and bytes.

use serde_json::{Value, json};

use crate::support::*;

fn tags(user: &User, arguments: &str) -> Vec<String> {
    let all = user.json(&format!("tag list {arguments}"), 0);
    list(&all["tags"])
        .iter()
        .map(|it| format!("{}:{}", text(&it["name"]), text(&it["tag"])))
        .collect()
}

#[test]
fn deleting_is_scoped_warns_of_devices_and_can_be_undone() {
    let farm = Farm::start();
    let agent = Played::join(&farm, &played::t4());
    for (number, tagged) in ["m:prod", "m:pr-1", "m:prdo", "other:prod"].into_iter().enumerate() {
        agent.release(tagged, number as u64 + 1, tagged);
    }
    let (admin, device) = (farm.administrator(), farm.admit(User::new(), "fetch"));
    let ci = farm.admit(User::new(), "submit --names m --tags pr-*");
    let fetch = "fetch m:prod --target t4 --out m.plan --device gate";
    device.run(fetch, 0);
    assert_eq!(tags(&ci, ""), ["m:pr-1", "m:prdo", "m:prod"]);
    for (user, line) in
        [(&device, "tag delete m:prod"), (&ci, "tag delete m:prod"), (&ci, "model delete m")]
    {
        user.refusal(line, 4, "forbidden");
    }
    assert_has(&admin.refusal("tag delete m", 2, "bad_input"), "trtfarm model delete m");
    assert_eq!(tags(&admin, "m").len(), 3);
    ci.run("tag delete m:pr-1", 0);
    admin.run("tag delete m:prdo -m A␣typo", 0);
    assert_has(&admin.run("tag list --deleted", 0).stdout, "A typo");

    assert_has(
        &admin.run("model delete m", 0).stderr,
        "m:prod is deleted, and these devices follow it: gate",
    );
    assert_has(&device.refusal(fetch, 3, "not_found"), "trtfarm tag restore m:prod");
    assert_eq!(
        (tags(&admin, ""), list(&admin.json("plans", 0)["plans"]).len()),
        (vec!["other:prod".into()], 1)
    );
    let page = curl(&farm.admin, &[&format!("{}/releases", farm.url)]).1;
    assert!(!String::from_utf8(page).unwrap().contains("prdo"));
    admin.run("model restore m", 0);
    assert_eq!(tags(&admin, "m"), ["m:prod"]);
    assert_eq!(device.json(fetch, 0)["revision"], 3);

    assert_eq!(admin.json("gc", 0)["plans"], 2);
    assert_has(&admin.refusal("tag restore m:pr-1", 3, "not_found"), "gc has removed");
    assert_eq!(admin.json("tag set m:pr-1 prod", 0)["revision"], 3);
    admin.write("trtfarm.toml", "[models.m]\n[models.other]\n");
    admin.run("tag delete --all pr-1", 0);
    admin.refusal("tag delete --all pr-1", 3, "not_found");
    admin.run("fsck", 0);
}

#[test]
fn du_says_what_deleting_each_tag_would_free() {
    let farm = Farm::start();
    let (admin, agent) = (farm.administrator(), Played::join(&farm, &played::t4()));
    agent.release("m:prod", 1, &"a".repeat(1000));
    agent.release("m:pr-1", 2, &"b".repeat(30_000));
    admin.run("tag set m:staging prod", 0);
    let usage = admin.json("du", 0);
    let model = &usage["namespaces"][0]["models"][0];
    let source = admin.read("fixed.onnx").len();
    let share = |it: &Value| [it["bytes"].clone(), it["own_bytes"].clone()];
    assert_eq!(share(model), [31_000 + source, 31_000 + source]);
    assert_eq!(share(&model["tags"][0]), [30_000 + source, 30_000]);
    assert_eq!(share(&model["tags"][1]), [1000 + source, 0]);
    let stored = files_under(&farm.operator.path("home/store/ns")).into_iter();
    assert_eq!(usage["bytes"], stored.map(|path| path.metadata().unwrap().len()).sum::<u64>());
    assert!(admin.run("du --by tag", 0).stdout.lines().nth(1).unwrap().starts_with("m:pr-1"));
}

#[test]
fn jobs_are_found_by_status_name_and_target() {
    let farm = Farm::start();
    let admin = farm.administrator();
    let mut l4 = played::t4();
    l4["gpu"] = "L4".into();
    let t4 = Played::join(&farm, &played::t4());
    let done = t4.release("kws:prod", 1, "a plan")["job"].clone();
    let cancelled = t4.submit("kws:prod", json!({"workspace": 2}))["job"].clone();
    admin.run(&format!("cancel {}", text(&cancelled)), 0);
    let queued = Played::join(&farm, &l4).submit("cls:prod", json!({}))["job"].clone();
    let found = |filter: &str| {
        let jobs = admin.json(&format!("jobs {filter}"), 0);
        Vec::from_iter(list(&jobs["jobs"]).iter().map(|it| it["job"].clone()))
    };
    assert_eq!(found("--status succeeded --limit 1"), std::slice::from_ref(&done));
    assert_eq!(found("--name k*"), [cancelled, done]);
    assert_eq!(found("--target l4"), [queued]);
    assert_eq!(found("--name cls --status failed"), Vec::<Value>::new());
    for query in ["state=failed", "status=broken"] {
        assert_eq!(curl(&farm.admin, &[&format!("{}/v1/jobs?{query}", farm.url)]).0, 400);
    }
}

#[test]
fn a_build_with_no_tag_and_a_dry_run_need_no_right_to_a_tag() {
    let farm = Farm::start();
    let _agent = farm.agent("1.7");
    let ci = farm.admit(User::new(), "submit --names m --tags pr-*");
    ci.write("trtfarm.toml", super::SMALL);
    ci.refusal("build", 4, "forbidden");
    ci.run("build --dry-run", 0);
    let built = ci.build("--no-tag --out plans", 0);
    assert_eq!(sha256(&ci.path(text(&built["plan"]["path"]))), built["plan"]["sha256"]);
    assert_eq!(tags(&ci, ""), [""; 0]);
    assert_eq!(ci.build("--tag pr-1", 0)["cached"], true);
    ci.refusal("build fixed.onnx -t rtx-sm86 --no-tag", 4, "forbidden");
    ci.refusal("build --no-tag --tag pr-1", 2, "bad_input");
}
