//! Limits, and sharing the farm.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn what_is_past_a_limit_is_refused_by_name() {
    let farm = Farm::start();
    let agent = Played::join(&farm, &played::t4());
    let user = farm.submitter();
    let url = format!("{}/v1/builds", farm.url);
    let post = |body: String, extra: &[&str]| {
        user.write("body", body);
        let (status, answer) = curl(
            &farm.admin,
            &[extra, &["--data-binary", &format!("@{}", user.path("body").display()), &url]]
                .concat(),
        );
        (status, String::from_utf8(answer).unwrap())
    };
    let bloated = agent.request("m:latest", json!({"params": {"a": "x".repeat(5 << 20)}}));
    for ((status, answer), expected, words) in [
        (post(" ".repeat(17 << 20), &[]), 413, "limit of 16.0 MiB"),
        (post(bloated.to_string(), &[]), 413, "limit of 4 MiB"),
        (post(format!("{{\"metadata\": {}", "[".repeat(100_000)), &[]), 400, "not valid"),
        (
            post("{}".into(), &["--header", "Trtfarm-Protocol: 2"]),
            500,
            "speaks protocol 2, and this coordinator speaks up to 1",
        ),
    ] {
        assert_eq!(status, expected);
        assert_has(&answer, words);
    }

    // A graph of nothing but empty nodes, and one of nothing but inputs.
    for (field, count, words) in [(0x0a, 4_100_000, "4 million"), (0x5a, 200_000, "100,000 inputs")]
    {
        let length: u32 = 2 * count;
        let varint = [0, 7, 14, 21]
            .map(|shift| (length >> shift & 0x7f) as u8 | if shift < 21 { 0x80 } else { 0 });
        user.write(
            "huge.onnx",
            [&[0x08, 8, 0x3a][..], &varint, &[field, 0].repeat(count as usize)].concat(),
        );
        assert_has(&user.refusal("build huge.onnx -t t4", 2, "invalid_model"), words);
    }
}

#[test]
fn a_log_stops_growing_at_its_limit_and_its_job_goes_on() {
    let farm = Farm::start();
    let agent = Played::join(&farm, &played::t4());
    let job = agent.submit("m:latest", json!({}))["job"].clone();
    let ticket = agent.take();
    // Each of these is twice as long once it is escaped.
    (1..=135).for_each(|sequence| agent.log(&ticket, sequence, &"\r".repeat(250_000)));
    agent.deliver(&ticket, b"a plan");
    let kept = files_under(&farm.operator.path("home/store"))
        .into_iter()
        .find(|it| it.ends_with("log.txt"))
        .unwrap();
    assert_eq!(kept.metadata().unwrap().len() / 500_000, 134);
    farm.submitter().run(&format!("wait {}", text(&job)), 0);
}

#[test]
fn a_full_queue_refuses_new_work_and_starves_no_other_team() {
    let farm = Farm::start();
    let mut agent = farm.agent_on(quick_host(), "");
    let big = farm.admit(User::new(), "submit --max-queued 12");
    let small = farm.submitter();
    let line = |name: &str, batch: u32| {
        format!("conv.onnx --dim batch={batch} -t rtx-sm86 --name {name} --no-wait")
    };
    big.build(&line("big/m", 100).replace("--no-wait", ""), 0);
    agent.process.signal(rustix::process::Signal::INT);
    agent.process.finish(0);

    let flood: Vec<Value> = (1..=12).map(|batch| big.build(&line("big/m", batch), 0)).collect();
    assert_has(
        &big.refusal(&format!("build {}", line("big/m", 13)), 4, "queue_full"),
        "has 12 unfinished jobs",
    );
    assert_eq!(big.build(&line("big/m", 100), 0)["cached"], true);
    assert_eq!(big.build(&line("big/m", 1), 0)["shared"], true);
    let modest = small.build(&line("small/m", 1), 0);
    let urgent = big.build(&format!("{} --priority high", line("big/m", 12)), 0);

    agent.process = agent.host.start("agent");
    big.run(&format!("wait {}", text(&flood[10]["job"])), 0);
    let mut jobs = big.jobs();
    jobs.sort_by_key(|job| text(&job["attempts"][0]["id"]).to_owned());
    assert_eq!(
        [&jobs[1]["job"], &jobs[2]["job"], &jobs[3]["job"]],
        [&urgent["job"], &modest["job"], &flood[0]["job"]]
    );
}

#[test]
fn the_models_of_one_project_count_against_the_queue_together() {
    let farm = Farm::start();
    let _agent = Played::join(&farm, &played::t4());
    let user = farm.admit(User::new(), "submit --max-queued 3");
    let model =
        |batch| format!("[models.m{batch}]\npath = \"conv.onnx\"\ndims = {{ batch = {batch} }}\n");
    let models: String = (1..=40).map(model).collect();
    user.write("trtfarm.toml", format!("[targets]\nserver = \"t4\"\n{models}"));
    user.refusal("build --no-wait", 4, "queue_full");
    assert_eq!(user.jobs().len(), 0);
}
