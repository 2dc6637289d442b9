//! The whole table of roles against routes.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

/// Each route, its body, and who besides an admin gets past its guard: a **s**ubmitter, a **f**etcher,
/// the **a**gent that holds the ticket, an **o**ther agent that has copied it, and in capitals a
/// submitter and a fetcher of another team. An admin holds no ticket.
const TABLE: &str = "
GET    /v1/openapi.json - sfaoSF
GET    /metrics - sfSF
GET    /v1/targets - sfSF
GET    /v1/agents - sS
PUT    /v1/agents/{agent} greeting ao
POST   /v1/claims claim ao
POST   /v1/attempt/frames frame a
POST   /v1/lookups request s
POST   /v1/benchmarks benchmark s
POST   /v1/builds request s
POST   /v1/requests requests s
GET    /v1/requests/{request} - s
POST   /v1/requests/{request}/cancel - s
POST   /v1/requests/{request}/retry - s
GET    /v1/jobs - sS
GET    /v1/jobs/{job} - s
GET    /v1/jobs/{job}/inputs - s
GET    /v1/jobs/{job}/log - s
POST   /v1/jobs/{job}/cancel - s
POST   /v1/jobs/{job}/retry - s
GET    /v1/plans - sfSF
GET    /v1/plans/{plan} - sfSF
POST   ~/uploads index sa
PUT    ~/chunks/{chunk} frame sa
GET    ~/files/{file} - sa
GET    ~/files/{file}/index - sa
GET    ~/files/{file}/locations - sa
GET    ~/files/{file}/chunks/{chunk} - sa
GET    ~/graphs/{digest} - s
GET    ~/searches/{digest} - s
PUT    ~/searches/{digest} search s
GET    ~/models/{model}/tags/{tag} - sf
GET    ~/models/{model}/tags/{tag}/plan - sf
GET    ~/models/{model}/tags/{tag}/revisions - sf
POST   ~/models/{model}/tags/{tag}/revisions empty s
POST   ~/models/{model}/tags/{tag}/fills fill s
GET    ~/models/{model}/tags/{tag}/devices - s
POST   ~/models/{model}/tags/{tag}/devices device sf
GET    /v1/tags - sfSF
POST   /v1/snapshots snapshot sf
POST   /v1/moves moves s
POST   /v1/fills fills s
GET    /v1/devices - sS
GET    /v1/pins - sS
POST   ~/pins/{label} pins s
DELETE ~/pins/{label} - s
GET    /v1/keys - sfSF
POST   /v1/keys key -
POST   /v1/tasks task -
GET    /v1/tasks/{task} - -
GET    /v1/tokens - -
POST   /v1/tokens token -
DELETE /v1/tokens/{id} - -
DELETE /v1/targets/{target} - -
POST   /v1/attempt/report report a
DELETE /v1/agents/{agent} - ao
";

#[test]
fn each_route_admits_exactly_its_roles() {
    let farm = Farm::start();
    let agent = Played::join(&farm, &played::t4());
    let released = agent.release("m:prod", 1, "a plan");
    let request = agent.request("m:prod", json!({}));
    agent.submit("m:prod", json!({}));
    let ticket = agent.take();
    let model = &request["spec"]["sources"][0]["file"];
    let now = "2026-01-01T00:00:00Z";
    let mut idle = agent.claim.clone();
    idle["slot"]["name"] = "gpu1".into();
    let bodies = json!({
        "benchmark": {"name": "m", "tag": "prod"},
        "greeting": agent.greeting, "claim": idle, "request": request, "index": {"file": model, "chunks": [model]},
        "search": {"format": 1, "key": model["sha256"], "budget_bytes": 1, "trials": [], "created": now},
        "requests": {"models": [request]}, "snapshot": {"names": ["default/*"], "tag": "prod"},
        "moves": {"action": "restore", "tags": ["m:prod"]}, "fills": {"tag": "prod", "models": {"m": ["t4"]}},
        "empty": {}, "fill": {"targets": ["t4"]}, "device": {"device": "d", "revision": 1, "targets": []},
        "pins": {"manifests": []}, "key": {"format": 1, "key_id": "", "ed25519": ""}, "task": {"task": "fsck"},
        "token": {"role": "fetch"}, "report": {"result": "abandoned", "why": ""},
    });
    let tokens = [
        ('s', farm.token("submit")),
        ('f', farm.token("fetch")),
        ('a', agent.token.clone()),
        ('o', farm.token("agent")),
        ('S', farm.token("submit --names other/*")),
        ('F', farm.token("fetch --names other/*")),
        ('!', farm.admin.clone()),
    ];

    let mut listed =
        BTreeSet::from(["/healthz", "/readyz"].map(|open| ("GET".to_owned(), open.to_owned())));
    for line in TABLE.trim().replace('~', "/v1/namespaces/{namespace}").lines() {
        let [method, route, body, admitted] = line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            panic!("{line}")
        };
        listed.insert((method.to_owned(), route.to_owned()));
        let fill = |part: &str| match part {
            "{namespace}" => "default".to_owned(),
            "{model}" => "m".to_owned(),
            "{tag}" => "prod".to_owned(),
            "{job}" | "{task}" => text(&released["job"]).to_owned(),
            "{request}" => text(&released["request"]).to_owned(),
            "{file}" | "{chunk}" | "{digest}" | "{plan}" => text(&model["sha256"]).to_owned(),
            _ => part.replace(['{', '}'], ""),
        };
        let query = if route.ends_with("/plan") { "?target=t4" } else { "" };
        let url = format!(
            "{}{}{query}",
            farm.url,
            route.split('/').map(fill).collect::<Vec<_>>().join("/")
        );
        let body = bodies[body].to_string();
        let limit = if route == "/v1/claims" { "3" } else { "60" };
        let status = |token: &str| {
            curl(
                token,
                &[
                    "--max-time",
                    limit,
                    "--request",
                    method,
                    "--header",
                    &ticket,
                    "--data",
                    &body,
                    &url,
                ],
            )
            .0
        };
        assert_eq!((status(""), status("trtf_wrong")), (401, 401), "{line}");
        for (who, token) in &tokens {
            let is_admitted = admitted.contains(*who) || (*who == '!' && admitted != "a");
            assert_eq!(status(token) != 403, is_admitted, "{who} on {line}");
        }
    }

    let document: Value =
        serde_json::from_slice(&curl(&farm.admin, &[&format!("{}/v1/openapi.json", farm.url)]).1)
            .unwrap();
    let paths = document["paths"].as_object().unwrap().iter();
    let all = paths.flat_map(|(path, methods)| {
        methods.as_object().unwrap().keys().map(|it| (it.to_uppercase(), path.clone()))
    });
    assert_eq!(all.collect::<BTreeSet<_>>(), listed);
    assert_eq!(curl("", &["--path-as-is", &format!("{}/healthz/../v1/jobs", farm.url)]).0, 401);
}

#[test]
fn pages_need_a_token_too_and_a_cookie_alone_changes_nothing() {
    let farm = Farm::start();
    let job =
        Played::join(&farm, &played::t4()).submit("secret-model:prod", json!({}))["job"].clone();
    let stranger = farm.token("submit --names other/*");
    let device = farm.token("fetch");
    for page in ["", "releases", "release?tag=prod", "jobs", &format!("job?id={}", text(&job))] {
        let get = |token: &str| curl(token, &[&format!("{}/{page}", farm.url)]);
        assert_eq!((get("").0, get("trtf_wrong").0, get(&farm.admin).0), (401, 401, 200), "{page}");
        for token in ["", &stranger, &device] {
            assert!(!String::from_utf8(get(token).1).unwrap().contains("secret-model"), "{page}");
        }
    }
    let cookie = format!("trtfarm_token={}", farm.admin);
    let cancel = format!("{}/v1/jobs/{}/cancel", farm.url, text(&job));
    assert_eq!(curl("", &["--cookie", &cookie, "--data", "", &cancel]).0, 401);
    assert_eq!(
        curl("", &["--cookie", &cookie, "--data", "", "--header", "Trtfarm-Protocol: 1", &cancel])
            .0,
        200
    );
    let form = format!("token={}", farm.admin);
    assert_eq!(
        curl("", &["--data", &form, "--header", "Sec-Fetch-Site: cross-site", &farm.url]).0,
        403
    );
}
