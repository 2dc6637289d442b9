//! Garbage collection while requests are open, and after they have ended.

use std::time::Duration;

use trtfarm_core::Code;
use trtfarm_core::api::{CheckIn, Collected, Retention, Submission, Task, TaskResult};
use trtfarm_core::diagnosis::Cause;
use trtfarm_core::job::Status;
use trtfarm_core::name::Tag;

use crate::support::{Farm, NOTHING, Nano, T4, memory, model, searching, shared_memory, within};

const NO_RETENTION: Retention = Retention { keep: 1, seconds: 0, dry_run: false };

/// After this, nothing is spared for being young, and a marker may be a killed writer's.
async fn wait_25_hours() {
    tokio::time::sleep(Duration::from_secs(25 * 3600)).await;
}

async fn collect(farm: &Farm) -> Collected {
    farm.collect(NO_RETENTION).await.unwrap()
}

async fn assert_sound(farm: &Farm) {
    let state = farm
        .coordinator
        .upkeep
        .start_task(Task::Fsck { repair: false }, Default::default())
        .await
        .unwrap();
    let Some(TaskResult::Fsck(checked)) = state.result else { panic!("{state:?}") };
    assert!(checked.objects > 0);
    assert!(checked.damaged.is_empty() && checked.plans.is_empty(), "{checked:?}");
}

#[tokio::test(start_paused = true)]
async fn a_revert_holds_against_a_request_that_has_waited_through_a_collection() {
    for limits in [Default::default(), memory(500)] {
        let farm = Farm::start().await;
        let original = within(limits, farm.ask("m", model("v1"), &[T4]).await);
        farm.release(original.clone()).await;
        let slow = farm.submit(within(limits, farm.ask("m", model("v2"), &[T4]).await)).await;
        wait_25_hours().await;
        collect(&farm).await;

        assert!(farm.submit(original).await.builds[0].cached);
        assert_eq!(farm.work(T4).await, 1);
        assert_eq!(farm.state(&slow.id).await.status, Status::Succeeded);
        assert_eq!(farm.released("m").await, ["v1 for T4 at 8"]);
        assert_eq!(farm.markers(), NOTHING);
    }
}

#[tokio::test(start_paused = true)]
async fn collecting_before_every_trial_costs_a_search_nothing() {
    let mut farm = Farm::start().await;
    let request = farm.submit(searching(475, farm.ask("m", model("v1"), &[T4]).await)).await;
    for _ in 0..3 {
        wait_25_hours().await;
        assert_eq!(collect(&farm).await.plans, 0);
        // A new coordinator has nothing in memory that could hide a loss.
        farm = farm.second_coordinator().await;
        farm.build_next(T4).await;
    }

    assert_eq!(farm.verdict(&request.id).await.status, Status::Succeeded);
    assert_eq!(farm.released("m").await, ["v1 for T4 at 37"]);
    assert_sound(&farm).await;
}

#[tokio::test(start_paused = true)]
async fn collecting_between_the_builds_of_a_project_keeps_what_awaits_release() {
    let first = Farm::start().await;
    let mut models = Vec::new();
    for name in ["audio/stored", "vision/early", "speech/late"] {
        models.push(within(shared_memory(540), first.ask(name, model("v1"), &[T4]).await));
    }
    first.release(Submission { trial: true, ..models[0].clone() }).await;
    let request = first.submit_project(models, None).await;
    first.build_next(T4).await;
    wait_25_hours().await;
    assert_eq!(collect(&first).await.plans, 0);

    let farm = first.second_coordinator().await;
    assert_eq!(farm.work(T4).await, 1);
    assert_eq!(farm.verdict(&request.id).await.status, Status::Succeeded);
    for name in ["audio/stored", "vision/early", "speech/late"] {
        assert_eq!(farm.released(name).await, ["v1 for T4 at 8"]);
    }
    assert_sound(&farm).await;
}

#[tokio::test(start_paused = true)]
async fn collecting_keeps_a_verifying_job_of_a_request_that_waits_for_another_target() {
    let first = Farm::start().await;
    first.release(first.ask("m", model("v1"), &[T4]).await).await;
    first.release(first.matching(first.ask("m", model("v1"), &[T4, Nano]).await).await).await;
    wait_25_hours().await;
    collect(&first).await;

    let farm = first.second_coordinator().await;
    farm.work(Nano).await;
    assert_eq!(farm.released("m").await, ["v1 for Nano at 8", "v1 for T4 at 8"]);
    assert_eq!(farm.markers(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn collecting_keeps_a_failed_job_for_as_long_as_its_request() {
    let first = Farm::start().await;
    let request = first.submit(first.ask("m", model("v1"), &[T4, Nano]).await).await;
    first.fail_next(T4, Cause::UnsupportedOperator).await;
    wait_25_hours().await;
    collect(&first).await;
    first.work(Nano).await;
    collect(&first).await;

    let farm = first.second_coordinator().await;
    assert_eq!(farm.markers(), NOTHING);
    assert_eq!(farm.state(&request.id).await.status, Status::Failed);
}

#[tokio::test(start_paused = true)]
async fn an_ended_search_leaves_only_its_winner() {
    let farm = Farm::start().await;
    let asked = searching(475, farm.ask("m", model("v1"), &[T4]).await);
    let request = farm.submit(asked.clone()).await;
    assert_eq!(farm.markers().len(), 3, "one marker of each kind");
    farm.work(T4).await;
    assert_eq!(farm.markers(), NOTHING);
    wait_25_hours().await;

    let collected = collect(&farm).await;
    assert_eq!((collected.plans, collected.jobs), (2, 2));
    assert_eq!(farm.bucket.paths_with(request.id.serial.as_str()), NOTHING);
    let gone = farm.coordinator.requests.state(&farm.user, &request.id).await.unwrap_err();
    assert_eq!(gone.code, Code::NotFound);
    assert_eq!(farm.released("m").await, ["v1 for T4 at 37"]);
    assert_sound(&farm).await;
    assert_eq!(farm.second_coordinator().await.submit(asked).await.status, Status::Succeeded);
}

#[tokio::test(start_paused = true)]
async fn a_coordinator_that_missed_the_end_of_a_request_does_not_revive_it() {
    let first = Farm::start().await;
    let request = first.submit(searching(475, first.ask("m", model("v1"), &[T4]).await)).await;
    let second = first.second_coordinator().await;
    second.cancel(&request.id).await;
    wait_25_hours().await;
    first.coordinator.reconciler.sweep().await;
    collect(&second).await;

    let gone = first.coordinator.requests.state(&first.user, &request.id).await.unwrap_err();
    assert_eq!(gone.code, Code::NotFound);
    assert_eq!(first.markers(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_request_stays_cancelled_wherever_its_collector_is_killed() {
    for limits in [Default::default(), memory(500)] {
        for writes in 0.. {
            let first = Farm::start().await;
            let asked = within(limits, first.ask("cancelled", model("v1"), &[T4]).await);
            let request = first.submit(asked).await;
            first.submit(first.ask("kept", model("v1"), &[T4]).await).await;
            first.cancel(&request.id).await;
            first.work(T4).await;
            wait_25_hours().await;
            first.bucket.kill_after(writes);
            first
                .coordinator
                .upkeep
                .start_task(Task::Gc(NO_RETENTION), Default::default())
                .await
                .unwrap();

            let farm = first.second_coordinator().await;
            match farm.coordinator.requests.state(&farm.user, &request.id).await {
                Ok(state) => assert_eq!(state.status, Status::Cancelled, "{writes} writes"),
                Err(problem) => assert_eq!(problem.code, Code::NotFound, "{writes} writes"),
            }
            assert_eq!(farm.released("cancelled").await, NOTHING, "{writes} writes");
            if !first.bucket.was_killed() {
                break;
            }
        }
    }
}

/// A farm whose collector was killed after it had condemned the model and the plan of `v1`.
async fn after_a_killed_collector() -> Farm {
    let first = Farm::start().await;
    for version in ["v1", "v2"] {
        first.release(first.ask("m", model(version), &[T4]).await).await;
    }
    wait_25_hours().await;
    first.bucket.kill_after(3);
    first.collect(NO_RETENTION).await.unwrap_err();
    assert_eq!(first.bucket.paths_with("condemned/").len(), 1);
    first.second_coordinator().await
}

#[tokio::test(start_paused = true)]
async fn a_second_collector_clears_up_after_a_killed_one() {
    let farm = after_a_killed_collector().await;
    collect(&farm).await;
    assert_eq!(farm.bucket.paths_with("condemned/"), NOTHING);
    farm.release(farm.ask("m", model("v1"), &[T4]).await).await;
    assert_eq!(farm.released("m").await, ["v1 for T4 at 8"]);
    assert_sound(&farm).await;
}

#[tokio::test(start_paused = true)]
async fn a_killed_collector_holds_up_a_build_for_a_minute_whatever_the_clock_says() {
    for days in [0, 2] {
        let farm = after_a_killed_collector().await;
        let farm = farm.coordinator_ahead_by(Duration::from_secs(days * 24 * 3600)).await;
        let started = tokio::time::Instant::now();
        while let Err(problem) = farm.try_submit("m", model("v1"), Default::default()).await {
            assert_eq!(problem.code, Code::Unavailable);
            assert!(started.elapsed().as_secs() < 65);
        }
        assert!(started.elapsed().as_secs() >= 60);
        farm.work(T4).await;
        assert_eq!(farm.released("m").await, ["v1 for T4 at 8"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_collection_in_a_slow_store_takes_as_long_as_it_needs() {
    let farm = Farm::start().await;
    for version in 0..500 {
        farm.release(farm.ask("m", model(&format!("v{version}")), &[T4]).await).await;
    }
    wait_25_hours().await;
    farm.bucket.slow_down(Duration::from_secs(5));
    let started = tokio::time::Instant::now();
    assert_eq!(collect(&farm).await.plans, 499);
    assert!(started.elapsed() > Duration::from_secs(15 * 60));
    assert_eq!(farm.bucket.paths_with("beats/"), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_device_is_remembered_until_it_has_been_behind_for_a_year() {
    let farm = Farm::start().await;
    let name = "m".parse().unwrap();
    let tag = Tag::default();
    for (revision, devices) in [(1, &["gone", "kiosk"][..]), (2, &["kiosk"])] {
        farm.release(farm.ask("m", model(&format!("v{revision}")), &[T4]).await).await;
        for device in devices {
            let report =
                CheckIn { device: device.parse().unwrap(), revision, targets: vec![T4.id()] };
            farm.coordinator
                .releases
                .check_in(&name, &tag, report, Default::default())
                .await
                .unwrap();
        }
    }
    for (days, left) in [(300, 2), (100, 1)] {
        tokio::time::sleep(Duration::from_secs(days * 24 * 3600)).await;
        collect(&farm).await;
        assert_eq!(farm.bucket.paths_with("devices/").len(), left);
    }
    let devices = farm.coordinator.releases.devices(&name, &tag, None, 10).await.unwrap().devices;
    assert_eq!((devices[0].device.to_string(), devices[0].revision), ("kiosk".into(), 2));
}

#[tokio::test(start_paused = true)]
async fn a_request_can_take_up_an_abandoned_job_at_any_moment_of_a_collection() {
    for (writes, delay) in (6..12).flat_map(|writes| (0..12).map(move |delay| (writes, delay))) {
        let first = Farm::start().await;
        first.bucket.kill_after(writes);
        let _ = first.try_submit("m", model("v1"), Default::default()).await;
        wait_25_hours().await;

        let farm = first.second_coordinator().await;
        let late_collection = async {
            tokio::time::sleep(Duration::from_millis(delay)).await;
            collect(&farm).await
        };
        let (submitted, _) =
            tokio::join!(farm.try_submit("m", model("v1"), Default::default()), late_collection);
        let farm = first.second_coordinator().await;
        farm.work(T4).await;
        assert_eq!(farm.state(&submitted.unwrap().id).await.status, Status::Succeeded);
        assert_eq!(farm.released("m").await, ["v1 for T4 at 8"], "{writes} writes, {delay} ms");
    }
}
