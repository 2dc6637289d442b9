//! Downloads that spare the coordinator: straight from the bucket, and through a site's cache.

use crate::support::*;

/// A farm whose bucket the others reach at `bucket_url`.
fn direct_farm(minio: &Minio, bucket_url: &str) -> Farm {
    let options = format!("--store s3://farm/store --direct-downloads --bucket-url {bucket_url}");
    Farm::with(User::new().with_all(minio.variables()), &options)
}

/// Passes requests on to `minio`, and logs whether each has any of the farm's headers.
fn watched(minio: &Minio) -> Nginx {
    Nginx::start(&format!(
        "location / {{
           if ($http_authorization$http_trtfarm_ticket$http_cookie) {{ return 418; }}
           proxy_set_header Host $http_host; proxy_pass http://127.0.0.1:{}; }}",
        minio.port
    ))
}

fn front(farm: &Farm) -> Nginx {
    Nginx::start(&format!("location / {{ proxy_pass {}; }}", farm.url))
}

/// Builds MiniLM, whose plan has many chunks, and returns the plan's digest.
fn release_minilm(farm: &Farm) -> String {
    let model = tool("minilm/model.onnx");
    let shapes = "--dim batch_size=1 --dim sequence_length=8";
    let line = format!("{} --name m -t rtx-sm86 {shapes}", model.display());
    text(&farm.submitter().build(&line, 0)["plan"]["sha256"]).to_owned()
}

#[test]
fn agents_and_devices_get_chunks_from_the_bucket_and_send_it_no_token() {
    let minio = Minio::start();
    let bucket = watched(&minio);
    let farm = direct_farm(&minio, &bucket.url);
    let _agent = farm.agent_on(bucket.trusted_by(User::with_tensorrt()), "");
    let plan = release_minilm(&farm);
    let for_agent = bucket.count("X-Amz-Signature");
    assert!(for_agent > 100, "{for_agent}");

    let device = bucket.trusted_by(farm.admit(User::new(), "fetch"));
    let fetched = device.run("fetch m -t rtx-sm86 --out m.plan", 0);
    assert!(!fetched.stderr.contains("bucket"), "{}", fetched.stderr);
    assert_eq!(sha256(&device.path("m.plan")), plan);
    assert!(bucket.count("X-Amz-Signature") > for_agent + 100);
    assert_eq!(bucket.count("\" 418 "), 0);

    let locations = format!("{}/v1/namespaces/default/files/{plan}/locations", farm.url);
    assert_eq!(curl(&farm.token("fetch --names other/*"), &[&locations]).0, 403);
    assert_eq!(curl("", &[&locations]).0, 401);
}

#[test]
fn where_the_bucket_fails_the_coordinator_sends_the_file_and_that_is_said() {
    let minio = Minio::start();
    let portal = Nginx::start("location / { return 200 'Sign in to use this network.'; }");
    let refusing = Nginx::start("location / { return 403; }");
    let closed = format!("http://127.0.0.1:{}", free_port());
    for (bucket, url, cause) in [
        (&portal, &portal.url, "is not chunk"),
        (&refusing, &refusing.url, "403"),
        (&portal, &closed, closed.as_str()),
    ] {
        let options =
            format!("--store s3://farm/{} --direct-downloads --bucket-url {url}", free_port());
        let farm = Farm::with(User::new().with_all(minio.variables()), &options);
        Played::join(&farm, &played::t4()).release("m:latest", 1, "the plan");
        let device = bucket.trusted_by(farm.admit(User::new(), "fetch"));
        let said = device.run("fetch m -t t4 --out m.plan", 0).stderr;
        assert_has(&said, cause);
        assert_has(&said, "so the coordinator sent the file");
        assert!(!said.contains("X-Amz"), "{said}");
        assert_eq!(device.text("m.plan"), "the plan");
    }
}

#[test]
fn other_bytes_from_the_bucket_never_become_the_plan() {
    let minio = Minio::start();
    let forger = Nginx::start("location / { return 200 'not mine'; }");
    let farm = direct_farm(&minio, &forger.url);
    Played::join(&farm, &played::t4()).release("m:latest", 1, "the plan");
    let device = forger.trusted_by(farm.admit(User::new(), "fetch"));
    assert_eq!(device.json("fetch m -t t4 --out m.plan", 1)["error"]["code"], "corrupt");
    assert!(!device.path("m.plan").exists());
}

#[test]
fn a_farm_with_tls_is_not_left_for_a_bucket_without() {
    let minio = Minio::start();
    let farm = direct_farm(&minio, &format!("http://127.0.0.1:{}", minio.port));
    Played::join(&farm, &played::t4()).release("m:latest", 1, "the plan");
    let front = front(&farm);
    let device = front.trusted_by(farm.admit(User::new(), "fetch")).with("TRTFARM_URL", &front.url);
    assert_has(&device.run("fetch m -t t4 --out m.plan", 0).stderr, "the bucket does not");
    assert_eq!(device.text("m.plan"), "the plan");
}

#[test]
fn a_store_that_cannot_sign_is_refused() {
    let serve = format!("serve --listen 127.0.0.1:{} --direct-downloads", free_port());
    assert_has(&User::new().refusal(&serve, 2, "bad_input"), "a store that can sign URLs");
}

#[test]
fn a_sites_devices_download_a_release_once_and_only_with_the_right_to() {
    let minio = Minio::start();
    let farm = direct_farm(&minio, &format!("http://127.0.0.1:{}", minio.port));
    let front = front(&farm);
    let cache = Nginx::site_cache(&front);
    let at_site =
        |user, role| cache.trusted_by(farm.admit(user, role)).with("TRTFARM_URL", &cache.url);
    let host = at_site(User::with_tensorrt(), "agent");
    let _agent = host.start("agent").until_it_says("joined the farm");
    let plan = release_minilm(&farm);

    let file = format!("v1/namespaces/default/files/{plan}");
    let index = curl(&farm.admin, &[&format!("{}/{file}/index", farm.url)]).1;
    let index: serde_json::Value = serde_json::from_slice(&index).unwrap();
    let chunks = std::collections::BTreeSet::from_iter(
        list(&index["chunks"]).iter().map(|it| text(&it["sha256"])),
    );
    let devices = [(); 4].map(|()| at_site(User::new(), "fetch"));
    let fetches = devices.each_ref().map(|it| it.start("fetch m -t rtx-sm86 --out m.plan"));
    for (device, fetch) in devices.iter().zip(fetches) {
        assert!(!fetch.finish(0).stderr.contains("bucket"));
        assert_eq!(sha256(&device.path("m.plan")), plan);
    }
    assert_eq!(front.count(&format!("{file}/chunks/")), chunks.len());
    assert!(front.count(&format!("HEAD /{file}/index")) <= devices.len());

    let chunk = format!("{}/{file}/chunks/{}", cache.url, chunks.first().unwrap());
    let get = |token: &str| curl(token, &["--insecure", &chunk]);
    let revoked = farm.administrator().json("token create --role fetch", 0);
    farm.administrator().run(&format!("token revoke {}", text(&revoked["id"])), 0);
    assert_eq!(get(&farm.token("fetch")).0, 200);
    assert_eq!(get("").0, 401);
    assert_eq!(get(text(&revoked["token"])).0, 401);
    assert_eq!(get(&farm.token("agent")).0, 403);
    let (status, body) = get(&farm.token("fetch --names other/*"));
    assert_eq!(status, 403);
    assert_has(&String::from_utf8(body).unwrap(), "cannot read that file");
}
