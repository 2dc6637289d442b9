//! Tokens and roles.

use serde_json::Value;

use crate::support::*;

/// Every route in the OpenAPI document, with a well-formed path and body.
fn routes(farm: &Farm) -> Vec<(String, String)> {
    let document: Value =
        serde_json::from_slice(&curl(&farm.admin, &[&format!("{}/v1/openapi.json", farm.url)]).1)
            .unwrap();
    let paths = document["paths"].as_object().unwrap().iter();
    paths
        .flat_map(|(path, methods)| {
            methods.as_object().unwrap().keys().map(|m| (m.to_uppercase(), path.clone()))
        })
        .collect()
}

#[test]
fn every_route_but_the_health_check_needs_a_token() {
    let farm = Farm::start();
    let mut routes = routes(&farm);
    assert!(routes.len() > 20);
    routes.extend([("GET".into(), "/".into()), ("GET".into(), "/healthz/../v1/jobs".into())]);
    for (method, path) in routes {
        let url = format!("{}{}", farm.url, path.replace(['{', '}'], ""));
        for token in ["", "trtf_wrong"] {
            let (status, _) = curl(token, &["--path-as-is", "--request", &method, &url]);
            assert_eq!(status, if path == "/healthz" { 200 } else { 401 }, "{method} {path}");
        }
    }
}

#[test]
fn each_role_does_its_own_work_only() {
    let farm = Farm::start();
    let (ci, device, agent) =
        (farm.submitter(), farm.admit(User::new(), "fetch"), farm.agent("1.7"));
    let build = ci.build("fixed.onnx -t rtx-sm86", 0);
    device.run("fetch fixed -t rtx-sm86 --out m.plan", 0);

    let logs = format!("logs {}", text(&build["job"]));
    for (user, line) in [
        (&ci, "token create --role admin"),
        (&device, "build fixed.onnx -t rtx-sm89"),
        (&device, &logs),
        (&agent.host, "fetch fixed -t rtx-sm86 --out m.plan"),
        (&agent.host, "jobs"),
    ] {
        user.refusal(line, 4, "forbidden");
    }
    farm.admit(User::with_tensorrt(), "submit").refusal("agent", 4, "forbidden");

    let source = |namespace| {
        format!("{}/v1/namespaces/{namespace}/files/{}", farm.url, sha256(&ci.path("fixed.onnx")))
    };
    for (role, status) in [("submit", 200), ("fetch", 403), ("agent", 403)] {
        assert_eq!(curl(&farm.token(role), &[&source("default")]).0, status, "{role}");
    }
    assert_eq!(
        curl(&farm.admin, &[&source("other")]).0,
        404,
        "a digest opens nothing in another namespace"
    );
}

#[test]
fn tokens_are_stored_hashed_and_stay_revoked() {
    use std::os::unix::fs::PermissionsExt;
    let mut farm = Farm::start();
    let admin = farm.admit(User::new(), "admin");
    // Made beside the coordinator, with no URL: both use the local store.
    let printed = farm.operator.run("token create --role submit --label ci", 0).stdout;
    let token = printed.strip_suffix('\n').unwrap();
    let user =
        User::new().with("TRTFARM_URL", &farm.url).with("TRTFARM_TOKEN", format!("{token}\r\n"));
    user.run("jobs", 0);

    for file in files_under(&farm.operator.path("home/store")) {
        assert!(
            !format!("{} {}", file.display(), std::fs::read_to_string(&file).unwrap())
                .contains("trtf_")
        );
    }
    for secret in ["home/admin.token", "home/signing.key"] {
        assert_eq!(
            farm.operator.path(secret).metadata().unwrap().permissions().mode() & 0o777,
            0o600
        );
    }
    assert!(
        !farm.serve.stderr().contains("trtf_") && !user.run("--help", 0).stdout.contains("trtf_")
    );

    let tokens = admin.json("token list", 0);
    let id = &list(&tokens["tokens"]).iter().find(|token| token["label"] == "ci").unwrap()["id"];
    admin.run(&format!("token revoke {}", text(id)), 0);
    admin.run(&format!("token revoke {}", farm.admin), 0);
    user.refusal("jobs", 4, "unauthorized");
    farm.restart();
    user.refusal(&format!("jobs --token {}", farm.admin), 4, "unauthorized");
}

#[test]
fn a_farm_that_is_not_there_is_exit_code_4() {
    let line = format!("jobs --url http://127.0.0.1:{} --token x", free_port());
    assert_has(&User::new().refusal(&line, 4, "unavailable"), "could not reach the farm");
}
