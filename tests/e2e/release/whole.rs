//! A device holds all of a release, or all of the one before.

use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::support::*;

const FETCH: &str = "fetch default/*:prod --target t4 --out models";

/// Releases `a` and `b`, whose plans both say `number`.
fn release(agent: &Played<'_>, number: u64) {
    for (index, name) in ["a", "b"].into_iter().enumerate() {
        agent.release(
            &format!("{name}:prod"),
            2 * number + index as u64,
            &format!("{name} {number}"),
        );
    }
}

/// Every file but the hidden ones, with its text if it is a plan.
fn seen(device: &User) -> Vec<String> {
    let folder = device.path("models");
    let describe = |path: std::path::PathBuf| {
        let name = path.strip_prefix(&folder).unwrap().display().to_string();
        let plan = name.ends_with(".plan").then(|| std::fs::read_to_string(&path).unwrap());
        (!name.contains(".trtfarm-")).then(|| plan.unwrap_or(name))
    };
    files_under(&folder).into_iter().filter_map(describe).collect()
}

#[test]
fn a_kill_at_any_step_leaves_one_release_or_the_other() {
    let farm = Farm::start();
    let agent = Played::join(&farm, &played::t4());
    let mut number = 1;
    release(&agent, number);
    for (layout, check) in [("plan", "true"), ("triton", "true"), ("triton", "false")] {
        let device = farm.admit(User::new(), "fetch");
        let fetch = format!("{FETCH} --layout {layout}");
        std::fs::create_dir_all(device.path("models/ensemble")).unwrap();
        device.write("models/ensemble/own.txt", "");
        let folder = device.path("models").metadata().unwrap().ino();
        device.run(&fetch, 0);
        for step in 1.. {
            let old = seen(&device);
            number += 1;
            let new: Vec<_> = old
                .iter()
                .map(|it| it.replace(&format!(" {}", number - 1), &format!(" {number}")))
                .collect();
            release(&agent, number);
            let mut command = device.program(&device.trtfarm);
            command.args(fetch.split(' ')).args(["--check", check]);
            command
                .env("LD_PRELOAD", tool("killer/killer.so"))
                .env("STANDIN_KILL_AT", step.to_string());
            let was_killed = Daemon::start(&mut command).until_it_ends().code.is_none();
            let now = seen(&device);
            assert!(now == old || now == new, "{layout}, killed at step {step}: {now:?}");
            assert!(was_killed || (now == new) == (check == "true"));

            device.run(&fetch, 0);
            assert_eq!(seen(&device), new, "{layout}, after step {step}");
            assert_eq!(
                device.path("models").metadata().unwrap().ino(),
                folder,
                "a container may have it mounted"
            );
            assert!(!device.path(".models.trtfarm-aside").exists());
            if !was_killed {
                assert!(step > 6, "it was killed at only {step} steps");
                assert_eq!(files_under(&device.path("models")).len(), new.len());
                break;
            }
        }
    }
}

#[test]
fn a_model_joins_and_leaves_the_folder_with_its_release() {
    let farm = Farm::start();
    let (admin, device) = (farm.administrator(), farm.admit(User::new(), "fetch"));
    let agent = Played::join(&farm, &played::t4());
    let fetch = format!("{FETCH} --layout triton");
    release(&agent, 1);
    device.run(&format!("{fetch} --check false"), 1);
    assert!(!device.path("models").exists());
    let seen_by_farm = admin.json("devices a:prod", 0)["devices"][0].clone();
    assert_eq!((&seen_by_farm["revision"], &seen_by_farm["rejected"]), (&json!(0), &json!(1)));
    let fetched = device.json(&fetch, 0);
    assert_eq!(
        Vec::from_iter(list(&fetched["plans"]).iter().map(|it| text(&it["name"]))),
        ["a:prod", "b:prod"]
    );

    agent.release("c:prod", 9, "c 1");
    admin.run("tag delete a:prod", 0);
    let before = seen(&device);
    device.write(
        "check",
        "test -e models/c/1/model.plan && test ! -e models/a && touch checked; false",
    );
    device.run(&format!("{fetch} --check sh␣check"), 1);
    assert!(
        device.path("checked").exists()
            && seen(&device) == before
            && !device.path("models/c").exists()
    );
    device.run(&fetch, 0);
    assert_eq!(seen(&device), ["b 1", "b/config.pbtxt", "c 1", "c/config.pbtxt"]);
    assert!(!device.path("models/a").exists(), "an empty folder would stop Triton");
}

#[test]
fn part_of_a_release_is_refused() {
    let farm = Farm::start();
    release(&Played::join(&farm, &played::t4()), 1);
    let narrow = farm.admit(User::new(), "fetch --names a");
    assert_has(&narrow.refusal(FETCH, 4, "forbidden"), "every model of default/*:prod");

    let mut other = played::t4();
    other["gpu"] = "L4".into();
    Played::join(&farm, &other).release("c:prod", 1, "c 1");
    let device = farm.admit(User::new(), "fetch");
    assert_has(&device.refusal(FETCH, 3, "not_found"), "c:prod has no plan for t4");
    assert!(!device.path("models").exists());
    device.refusal("fetch nobody/*:prod --target t4 --out models", 3, "not_found");
}

#[test]
fn a_folder_that_is_a_mount_point_is_updated_with_a_warning() {
    let farm = Farm::start();
    release(&Played::join(&farm, &played::t4()), 1);
    let device = farm.admit(User::new(), "fetch");
    let disk = Disk::at(device.path("models"), 8);
    let device = disk.host(device);
    assert_has(
        &device.run(&format!("{FETCH} --check test␣-s␣models/b.plan"), 0).stderr,
        "change one by one",
    );
    assert!(!device.path(".models.trtfarm-aside").exists());
}

#[test]
fn a_bundle_carries_a_whole_release() {
    let farm = Farm::start();
    let (admin, device) = (farm.administrator(), User::new());
    let agent = Played::join(&farm, &played::t4());
    for number in 1..=2 {
        release(&agent, number);
        let path = device.path(&format!("{number}.bundle"));
        admin.write("trtfarm.toml", "[models.a]\n[models.b]\n");
        assert_eq!(
            list(&admin.json(&format!("bundle --all prod --out {}", path.display()), 0)["models"])
                .len(),
            2
        );
    }
    assert_eq!(list(&device.json("inspect 2.bundle", 0)["plans"]).len(), 2);
    device.run("fetch --bundle 2.bundle --target t4 --out models", 0);
    assert_eq!(seen(&device), ["a 2", "b 2"]);
    assert_has(
        &device.refusal("fetch --bundle 1.bundle --target t4 --out models", 1, "corrupt"),
        "revision 1 of a:prod",
    );
    device.run("fetch b --bundle 1.bundle --target t4 --out b.plan", 0);
    assert_eq!(device.text("b.plan"), "b 1");
}
