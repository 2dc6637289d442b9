//! What an open page costs the store.

use serde_json::json;

use super::release;
use crate::support::*;

#[test]
fn open_pages_ask_the_store_for_nothing_until_something_happens() {
    let minio = Minio::start();
    let link = Link::to(&[minio.port]);
    let operator = User::new().with_all(minio.variables()).with("AWS_ENDPOINT_URL", link.url());
    let farm = Farm::with(operator, "--store s3://farm --lease 600");
    release(&farm, 1, "the first");
    let agent = Played::join(&farm, &played::t4());
    let job = text(&agent.submit("m:prod", json!({"workspace": 2}))["job"]).to_owned();
    let pages = ["jobs", "releases", "release?tag=prod", &format!("job?id={job}"), ""];
    let refresh = |page: &str| {
        let url = format!("{}/{page}", farm.url);
        let (status, body) = curl(&farm.admin, &["--header", "Trtfarm-Refresh: 1", &url]);
        assert_eq!(status, 200);
        String::from_utf8(body).unwrap()
    };
    let cost = |rounds| {
        let before = link.messages_sent();
        for page in pages.iter().cycle().take(rounds * pages.len()) {
            refresh(page);
        }
        link.messages_sent() - before
    };
    let first = cost(1);
    let ten_more = cost(10);
    assert!(ten_more < first, "{first} requests, and then {ten_more}");

    let shows = |word: &str| {
        // The filter above the list has every status as a choice.
        refresh("jobs")
            .to_lowercase()
            .split("<table")
            .nth(1)
            .unwrap()
            .contains(&format!(">{word}<"))
    };
    assert!(shows("queued"));
    let ticket = agent.take();
    assert!(shows("running") && !shows("queued"));
    agent.deliver(&ticket, b"the second");
    assert!(!shows("running"));
}
