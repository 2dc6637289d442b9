//! The requests and bytes that work takes. Its time is for the benchmarks.

use serde_json::{Value, json};

use crate::support::*;

fn get(farm: &Farm, path: &str, options: &[&str]) -> Vec<u8> {
    let (status, body) =
        curl(&farm.admin, &[options, &[&format!("{}/v1/{path}", farm.url)]].concat());
    assert_eq!(status, 200, "{}", String::from_utf8_lossy(&body));
    body
}

#[test]
fn a_chunk_is_compressed_only_on_request_and_where_that_pays() {
    let farm = Farm::start();
    let mut number = seeded(1);
    let noise: Vec<u8> = (0..20_000).map(|_| number(256) as u8).collect();
    for (bytes, accepted, is_packed) in [
        (&[7; 20_000][..], "gzip, ZSTD;q=0.5", true),
        (&[7; 20_000], "gzip", false),
        (&[7; 20_000], "zstd; q=0", false),
        (&noise, "zstd", false),
    ] {
        let digest = text(&played::upload(&farm, bytes)["sha256"]).to_owned();
        let path = format!("namespaces/default/files/{digest}/chunks/{digest}");
        let answer =
            get(&farm, &path, &["--include", "--header", &format!("Accept-Encoding: {accepted}")]);
        let head = String::from_utf8_lossy(&answer);
        assert_has(&head, "cache-control: private, max-age=31536000, immutable");
        assert_eq!(
            (head.contains("content-encoding: zstd"), !answer.ends_with(bytes)),
            (is_packed, is_packed)
        );
    }

    let plan = "weights ".repeat(10_000);
    Played::join(&farm, &played::t4()).release("m:latest", 1, &plan);
    let device = farm.admit(User::new(), "fetch");
    assert!(device.json("fetch m -t t4 --out m.plan", 0)["downloaded_bytes"].as_u64() < Some(1000));
    assert_eq!(device.text("m.plan"), plan);
}

#[test]
fn a_cache_hit_takes_three_requests_and_a_removed_plan_comes_from_the_cache() {
    let farm = Farm::start();
    let _agent = farm.agent("1.7");
    let proxy = Nginx::start(&format!("location / {{ proxy_pass {}; }}", farm.url));
    farm.submitter().build("fixed.onnx -t rtx-sm86", 0);
    let ci = proxy.trusted_by(farm.submitter()).with("TRTFARM_URL", &proxy.url);
    assert_eq!(ci.build("fixed.onnx -t rtx-sm86", 0)["cached"], true);
    eventually("the proxy has logged it", || (proxy.count("/v1/builds") == 1).then_some(()));
    assert_eq!(proxy.count("/v1/"), 3);

    for is_first in [true, false] {
        let fetched = ci.json("fetch fixed -t rtx-sm86 --out m.plan", 0);
        assert_eq!(fetched["downloaded_bytes"] != 0, is_first);
        assert_eq!(fetched["sha256"], sha256(&ci.path("m.plan")));
        std::fs::remove_file(ci.path("m.plan")).unwrap();
    }
}

#[test]
fn a_cache_hit_for_a_device_takes_three_requests_too() {
    let farm = Farm::start();
    let trtexec = Trtexec::new("8.5.3.1");
    let _agent = farm.agent_on(trtexec.host("Tesla T4,7.5,15360,GPU-1"), "");
    let proxy = Nginx::start(&format!("location / {{ proxy_pass {}; }}", farm.url));
    farm.submitter().with_onnx_runtime().build("fixed.onnx -t t4", 0);
    let ci = proxy.trusted_by(farm.submitter().with_onnx_runtime()).with("TRTFARM_URL", &proxy.url);
    let build = ci.build("fixed.onnx -t t4", 0);
    assert_eq!((&build["cached"], &build["verification"]), (&json!(true), &json!("matched")));
    eventually("the proxy has logged it", || (proxy.count("/v1/builds") == 1).then_some(()));
    assert_eq!(proxy.count("/v1/"), 3);
}

#[test]
fn two_plans_of_a_model_at_hand_take_less_than_one_to_download() {
    let farm = Farm::start();
    let _agent = farm.agent("1.7");
    let proxy = Nginx::start(&format!("location / {{ proxy_pass {}; }}", farm.url));
    let model = tool("minilm/model.onnx");
    let line = format!(
        "build {} --dim batch_size=1 --dim sequence_length=8 -t rtx-sm86 -t rtx-sm89",
        model.display()
    );
    farm.submitter().run(&line, 0);
    let ci = proxy.trusted_by(farm.submitter()).with("TRTFARM_URL", &proxy.url);
    let result = ci.json(&format!("{line} --out plans"), 0);
    for plan in list(&result["builds"]).iter().map(|it| &it["plan"]) {
        assert_eq!(plan["sha256"], sha256(&ci.path(text(&plan["path"]))));
    }
    // The model alone has over 150 chunks.
    assert!((1..90).contains(&proxy.count("/chunks/")), "{}", proxy.count("/chunks/"));
}

#[test]
fn agents_and_targets_come_in_pages_that_add_up_to_the_whole() {
    let farm = Farm::start();
    for number in 0..5 {
        let mut target = played::t4();
        target["memory_gib"] = json!(number + 1);
        Played::join(&farm, &target);
    }
    for kind in ["agents", "targets"] {
        let ids = |query: &str| -> Vec<String> {
            let answer: Value =
                serde_json::from_slice(&get(&farm, &format!("{kind}{query}"), &[])).unwrap();
            list(&answer[kind]).iter().map(|it| text(&it["id"]).to_owned()).collect()
        };
        let all = ids("");
        assert_eq!((all.len(), &ids("?limit=2")[..]), (5, &all[..2]));
        assert_eq!(ids(&format!("?limit=2&after={}", all[1])), all[2..4]);
        assert_eq!(ids(&format!("?after={}", all[4])), all[5..]);
    }
}

#[test]
fn a_local_build_stores_its_model_once_in_each_namespace_that_uses_it() {
    let user = User::with_tensorrt();
    let model = |name: &str| {
        format!(
            "[models.\"{name}\"]\npath = \"fixed.onnx\"\ntargets = [\"rtx-sm86\", \"rtx-sm89\"]\n"
        )
    };
    user.write("trtfarm.toml", model("a/m") + &model("b/m"));
    user.run("build", 0);
    for namespace in ["a", "b"] {
        let index =
            format!("home/store/ns/{namespace}/files/{}.json", sha256(&user.path("fixed.onnx")));
        assert!(user.path(&index).exists());
    }
    user.run("fsck", 0);
}
