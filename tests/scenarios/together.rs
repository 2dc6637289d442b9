//! Several models whose tags move as one.

use std::time::Duration;

use trtfarm_core::api::{Fills, NewRequest, RequestState, SnapshotQuery, Submission, TagAction};
use trtfarm_core::job::Status;
use trtfarm_core::selector::Selector;
use trtfarm_core::{Code, Result};

use crate::support::{Farm, Gpu, NOTHING, Nano, T4, memory, model, within};

const BOTH: &str = "dec:latest enc:latest";
const PROD: &str = "dec:prod enc:prod";

async fn ask(farm: &Farm, [dec, enc]: [&str; 2], gpus: &[Gpu]) -> Vec<Submission> {
    vec![farm.ask("dec", model(dec), gpus).await, farm.ask("enc", model(enc), gpus).await]
}

async fn try_submit(farm: &Farm, models: Vec<Submission>) -> Result<RequestState> {
    let request = NewRequest { together: true, ..NewRequest::of(models) };
    farm.coordinator.requests.submit(&farm.user, request).await
}

async fn release(farm: &Farm, versions: [&str; 2]) {
    try_submit(farm, ask(farm, versions, &[T4]).await).await.unwrap();
    farm.work(T4).await;
}

/// What a device would be given: the version of each plan, model by model.
async fn seen(farm: &Farm, tag: &str) -> String {
    let query =
        SnapshotQuery { names: vec!["default/*".parse().unwrap()], tag: tag.parse().unwrap() };
    let snapshot = match farm.coordinator.releases.snapshot(&farm.user, &query).await {
        Err(problem) if problem.code == Code::NotFound => return String::new(),
        snapshot => snapshot.unwrap(),
    };
    let mut versions = Vec::new();
    for release in snapshot.models.into_values() {
        let revision = release.revision.unwrap().open(&release.keys).unwrap();
        versions.extend(farm.plans_of(&revision).await.iter().map(|plan| plan[..2].to_owned()));
    }
    versions.join(" ")
}

#[tokio::test(start_paused = true)]
async fn no_tag_moves_until_every_model_has_passed() {
    let farm = Farm::start().await;
    release(&farm, ["d1", "e1"]).await;
    let mut models = ask(&farm, ["d2", "e2"], &[T4]).await;
    models[0] = within(memory(179), models[0].clone());
    let request = try_submit(&farm, models).await.unwrap();
    farm.work(T4).await;
    let verdict = farm.verdict(&request.id).await;
    assert_eq!((verdict.status, verdict.releases.len()), (Status::Failed, 0));
    assert_eq!(seen(&farm, "latest").await, "d1 e1");

    // The encoder is stored by now, and still waits for the decoder.
    let request = try_submit(&farm, ask(&farm, ["d3", "e2"], &[T4]).await).await.unwrap();
    assert_eq!(seen(&farm, "latest").await, "d1 e1");
    farm.work(T4).await;
    assert_eq!(seen(&farm, "latest").await, "d3 e2");
    assert_eq!(farm.verdict(&request.id).await.releases.len(), 2);
    assert_eq!(farm.markers(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_later_request_for_one_model_holds_back_all_of_an_earlier_one() {
    let farm = Farm::start().await;
    release(&farm, ["d1", "e1"]).await;
    let slow = try_submit(&farm, ask(&farm, ["d2", "e2"], &[Nano]).await).await.unwrap();
    farm.release(farm.ask("dec", model("d3"), &[T4]).await).await;
    farm.work(Nano).await;
    assert_eq!(seen(&farm, "latest").await, "d3 e1");
    assert!(farm.verdict(&slow.id).await.releases.iter().all(|it| it.superseded));
}

#[tokio::test(start_paused = true)]
async fn an_optional_target_and_a_fill_join_every_tag_or_none() {
    for (mib, expected) in [(359, "d1 e1"), (360, "d1 d1 e1 e1")] {
        for is_fill in [false, true] {
            let farm = Farm::start().await;
            let mut models =
                ask(&farm, ["d1", "e1"], if is_fill { &[T4] } else { &[T4, Nano] }).await;
            models[0] = within(memory(mib), models[0].clone());
            models.iter_mut().for_each(|asked| asked.optional.push(Nano.id()));
            try_submit(&farm, models).await.unwrap();
            farm.work(T4).await;
            if is_fill {
                let nano =
                    |name: &str| (name.parse().unwrap(), vec![Selector::from(&Nano.target())]);
                let fill = Fills {
                    tag: Default::default(),
                    models: ["dec", "enc"].map(nano).into(),
                    history: 0,
                    priority: Default::default(),
                    note: Default::default(),
                };
                farm.coordinator.requests.fill(&farm.user, &fill).await.unwrap();
            }
            farm.deliver(&farm.claim(Nano).await).await.unwrap();
            assert_eq!(seen(&farm, "latest").await, "d1 e1");
            farm.work(Nano).await;
            assert_eq!(seen(&farm, "latest").await, expected);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn each_rollback_undoes_one_release_and_leaves_the_models_that_it_left() {
    let farm = Farm::start().await;
    for versions in [["d1", "e1"], ["d2", "e2"], ["d3", "e2"], ["d3", "e3"]] {
        release(&farm, versions).await;
        assert!(farm.move_tags(TagAction::Set, PROD, Some("latest")).await.unwrap().changed);
    }
    assert!(!farm.move_tags(TagAction::Set, PROD, Some("latest")).await.unwrap().changed);
    for (tags, tag) in [(PROD, "prod"), (BOTH, "latest")] {
        for expected in ["d3 e2", "d2 e2", "d1 e1"] {
            farm.move_tags(TagAction::Rollback, tags, None).await.unwrap();
            assert_eq!(seen(&farm, tag).await, expected);
        }
        assert_eq!(
            farm.move_tags(TagAction::Rollback, tags, None).await.unwrap_err().code,
            Code::NotFound
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_promotion_that_one_model_cannot_make_moves_none() {
    let farm = Farm::start().await;
    farm.release(farm.ask("dec", model("d1"), &[T4]).await).await;
    let refusal = farm.move_tags(TagAction::Set, PROD, Some("latest")).await.unwrap_err();
    assert_eq!(
        (refusal.message.as_str(), seen(&farm, "prod").await.as_str()),
        ("there is no enc:latest", "")
    );
}

#[tokio::test(start_paused = true)]
async fn a_coordinator_killed_at_any_write_leaves_all_or_none() {
    for (is_by_hand, is_read_first) in [(true, true), (true, false), (false, true), (false, false)]
    {
        let mut outcomes = Vec::new();
        for writes in 0.. {
            let farm = Farm::start().await;
            release(&farm, ["d1", "e1"]).await;
            release(&farm, ["d2", "e2"]).await;
            let models = ask(&farm, ["d1", "e1"], &[T4]).await;
            farm.bucket.kill_after(writes);
            let is_answered = match is_by_hand {
                true => farm.move_tags(TagAction::Rollback, BOTH, None).await.is_ok(),
                false => try_submit(&farm, models).await.is_ok(),
            };
            let other = farm.second_coordinator().await;
            if is_read_first {
                let at_once = seen(&other, "latest").await;
                assert!(
                    ["d1 e1", "d2 e2"].contains(&at_once.as_str()),
                    "{at_once} after {writes} writes"
                );
            }
            other.reconcile_for(Duration::from_secs(1)).await;
            let [dec, enc] =
                [other.released("dec").await.concat(), other.released("enc").await.concat()];
            assert_eq!(dec[1..2], enc[1..2], "after {writes} writes");
            assert!(!is_answered || dec.starts_with("d1"));
            assert_eq!(other.bucket.paths_with("moving/"), NOTHING);
            outcomes.push(dec[..2].to_owned());
            if !farm.bucket.was_killed() {
                break;
            }
        }
        outcomes.dedup();
        assert_eq!(outcomes, ["d2", "d1"], "one write decides it");
    }
}

#[tokio::test(start_paused = true)]
async fn moves_that_race_end_whole_and_no_reader_sees_half() {
    for delay in 0..40 {
        let farm = Farm::start().await;
        let other = farm.second_coordinator().await;
        for (versions, tags) in [
            (["d1", "e1"], "dec:one enc:one"),
            (["d2", "e2"], "dec:two enc:two"),
            (["d3", "e2"], PROD),
        ] {
            release(&farm, versions).await;
            farm.move_tags(TagAction::Set, tags, Some("latest")).await.unwrap();
        }
        let second = async {
            tokio::time::sleep(Duration::from_millis(delay / 2)).await;
            // It leaves the encoder as it was, and must still hold that against the first.
            other.move_tags(TagAction::Set, PROD, Some("two")).await
        };
        let watch = async {
            for _ in 0..30 {
                let now = seen(&other, "prod").await;
                assert!(["d1 e1", "d2 e2", "d3 e2"].contains(&now.as_str()), "{now} at {delay}");
                tokio::time::sleep(Duration::from_millis(1 + delay % 2 * 100)).await;
            }
        };
        let (first, second, ()) =
            tokio::join!(farm.move_tags(TagAction::Set, PROD, Some("one")), second, watch);
        assert!(first.is_ok() || second.is_ok());
        assert_eq!(farm.markers(), NOTHING);
    }
}
