//! Long lists, a page at a time, from each kind of store.

use serde_json::{Value, json};

use crate::support::*;

/// A bucket lists several of these in another order than their names have.
const NAMES: [&str; 9] = ["a", "a+b", "a-1", "a-1.2", "a-10", "a.b", "a0", "ab", "b"];

/// The `field` of every device, from pages of `limit`.
fn paged(farm: &Farm, path: &str, limit: usize, field: &str) -> Vec<String> {
    let mut found = Vec::new();
    let mut query = vec![format!("limit={limit}")];
    loop {
        let url = format!("{}/v1/{path}", farm.url);
        let mut arguments = vec!["--get", &url];
        arguments.extend(query.iter().flat_map(|pair| ["--data-urlencode", pair]));
        let page: Value = serde_json::from_slice(&curl(&farm.admin, &arguments).1).unwrap();
        assert!(list(&page["devices"]).len() <= limit);
        found.extend(list(&page["devices"]).iter().map(|it| text(&it[field]).to_owned()));
        let Some(next) = page["next"].as_str() else { return found };
        query = vec![format!("limit={limit}"), format!("after={next}")];
    }
}

#[test]
fn pages_of_devices_have_each_device_once_and_in_order() {
    let minio = Minio::start();
    let on_minio = Farm::with(User::new().with_all(minio.variables()), "--store s3://farm/store");
    for farm in [Farm::start(), on_minio] {
        let agent = Played::join(&farm, &played::t4());
        let route = |model| format!("namespaces/default/models/{model}/tags/prod/devices");
        let check_in = |model, device| {
            let body = json!({"device": device, "revision": 1, "targets": []});
            played::send(&farm, &farm.admin, &route(model), &body, &[]);
        };
        for (number, model) in [(1, "m"), (2, "n")] {
            agent.release(&format!("{model}:prod"), number, model);
            NAMES.into_iter().for_each(|device| check_in(model, device));
        }
        for limit in [1, 2, 4, 9, 100] {
            assert_eq!(paged(&farm, &route("m"), limit, "device"), NAMES);
            assert_eq!(paged(&farm, "devices", limit, "device"), [NAMES, NAMES].concat());
        }

        check_in("m", "größe");
        assert_eq!(paged(&farm, &route("m"), 3, "device").len(), NAMES.len() + 1);
        let listed = farm.administrator().json("devices m:prod", 0);
        assert_eq!(list(&listed["devices"]).last().unwrap()["device"], "größe");
        assert_eq!(listed.get("next"), None);
    }
}

#[test]
fn a_warning_reads_only_a_tags_first_thousand_devices_and_says_so() {
    let farm = Farm::start();
    let mut larger = played::t4();
    larger["memory_gib"] = json!(16);
    let (usual, rare) = (Played::join(&farm, &played::t4()), Played::join(&farm, &larger));
    usual.release("m:dev", 2, "the next");
    usual.release("m:prod", 1, "usual");
    rare.release("m:prod", 1, "rare");
    let check_in = |number: usize| {
        let target = if number < 1000 { &usual.target } else { &rare.target };
        let body = json!({"device": format!("d{number:04}"), "revision": 1, "targets": [target]});
        let url = format!("{}/v1/namespaces/default/models/m/tags/prod/devices", farm.url);
        format!("url = {url}\nfail\noauth2-bearer = {}\ndata = {body}\n", farm.admin)
    };
    let admin = farm.administrator();
    admin.write("check-ins", Vec::from_iter((0..=1000).map(check_in)).join("next\n"));
    let arguments = ["--silent", "--parallel", "--config", "check-ins"];
    Daemon::start(admin.program("curl").args(arguments)).finish(0);

    let moved = admin.run("tag set m:prod dev --force", 0).stderr;
    assert_has(&moved, "has lost a target, which none of its first 1000 devices has");
    let named = "d0009 and 990 more, among its first 1000";
    assert_has(&admin.run("gc --expire-tags prod=0s --dry-run", 0).stderr, named);
    assert_has(&admin.run("tag delete m:prod", 0).stderr, named);
}
