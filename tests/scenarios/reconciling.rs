//! Losing agents, the bus and coordinators.

use std::time::Duration;

use trtfarm_core::api::NewRequest;
use trtfarm_core::diagnosis::Cause;
use trtfarm_core::job::{MAX_ATTEMPTS, Status};
use trtfarm_core::name::Tag;

use crate::support::{Farm, LEASE, NOTHING, T4, memory, model, searching, within};

/// Long enough for a lease to run out, and for a sweep after that.
const A_WHILE: Duration = Duration::from_secs(40);

#[tokio::test(start_paused = true)]
async fn an_expired_lease_requeues_its_job_once() {
    let farm = Farm::start().await;
    let request = farm.submit(farm.ask("m", model("v1"), &[T4]).await).await;
    let lost = farm.claim(T4).await;
    farm.reconcile_for(LEASE / 2).await;
    assert_eq!(farm.state(&request.id).await.builds[0].status, Status::Running);

    let other = farm.second_coordinator().await;
    tokio::join!(farm.reconcile_for(A_WHILE), other.reconcile_for(A_WHILE));
    let second = farm.claim(T4).await;
    assert_eq!((&second.job, second.attempt), (&lost.job, 2));
    assert!(other.try_claim(T4).await.unwrap().is_none());

    farm.deliver(&second).await.unwrap();
    farm.deliver(&lost).await.unwrap();
    let attempts = &farm.state(&request.id).await.builds[0].attempts;
    assert_eq!(Vec::from_iter(attempts.iter().map(|it| it.lost.is_some())), [true, false]);
    assert_eq!(farm.revision("m").await.unwrap().number, 1);
}

#[tokio::test(start_paused = true)]
async fn four_lost_attempts_fail_the_job_and_its_request() {
    let farm = Farm::start().await;
    let request = farm.submit(searching(475, farm.ask("m", model("v1"), &[T4]).await)).await;
    for attempt in 1..=MAX_ATTEMPTS {
        assert_eq!(farm.claim(T4).await.attempt, attempt);
        farm.reconcile_for(A_WHILE).await;
    }

    let verdict = farm.verdict(&request.id).await;
    assert_eq!(verdict.status, Status::Failed);
    let diagnosis = verdict.builds[0].diagnosis.as_ref().unwrap();
    assert_eq!((diagnosis.cause, diagnosis.evidence.len()), (Cause::Environment, 4));
    assert_eq!(farm.work(T4).await, 0);
    assert_eq!(farm.markers(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_search_goes_on_from_where_it_was_after_the_bus_is_lost() {
    let before = Farm::start().await;
    let request = before.submit(searching(475, before.ask("m", model("v1"), &[T4]).await)).await;
    before.build_next(T4).await;

    let farm = before.with_empty_bus().await;
    assert_eq!(farm.work(T4).await, 0);
    farm.coordinator.reconciler.sweep().await;
    assert_eq!(farm.work(T4).await, 2);
    assert_eq!(farm.verdict(&request.id).await.status, Status::Succeeded);
    assert_eq!(farm.released("m").await, ["v1 for T4 at 37"]);
}

#[tokio::test(start_paused = true)]
async fn a_trial_that_was_under_way_when_the_bus_was_lost_still_counts() {
    let before = Farm::start().await;
    before.submit(searching(475, before.ask("m", model("v1"), &[T4]).await)).await;
    let under_way = before.claim(T4).await;

    let farm = before.with_empty_bus().await;
    farm.deliver(&under_way).await.unwrap();
    assert_eq!(farm.work(T4).await, 2);
    assert_eq!(farm.released("m").await, ["v1 for T4 at 37"]);
}

/// Kills a coordinator after each number of writes in turn, until one lives through a whole search.
async fn kill_at_every_write(loses_bus: bool) {
    for writes in 0.. {
        let first = Farm::start().await;
        let asked = within(memory(475), searching(475, first.ask("m", model("v1"), &[T4]).await));
        let name = asked.name.clone();
        first.bucket.kill_after(writes);
        let request = NewRequest::of(vec![asked]);
        let answer = first.coordinator.requests.submit(&first.user, request).await;
        let running = first.store.running_requests().await.unwrap().pop();
        if answer.is_ok() {
            let worked = first.try_work(T4).await;
            assert!(worked.is_ok() || first.bucket.was_killed(), "{worked:?}");
        }

        let farm =
            if loses_bus { first.with_empty_bus().await } else { first.second_coordinator().await };
        farm.reconcile_for(A_WHILE).await;
        farm.work(T4).await;
        // Its client may have been told of a failure although the request had been accepted.
        let Some(id) = answer.ok().map(|state| state.id).or(running) else {
            assert_eq!(farm.released("m").await, NOTHING, "{writes} writes");
            // The pages carry on the last request for a tag, so it must not be one never accepted.
            let last = farm.store.last_request(&name, &Tag::default()).await.unwrap();
            assert!(last.is_none(), "{writes} writes");
            continue;
        };
        assert_eq!(farm.released("m").await, ["v1 for T4 at 37"], "{writes} writes");
        assert_eq!(farm.revision("m").await.unwrap().number, 1, "{writes} writes");
        assert_eq!(farm.verdict(&id).await.status, Status::Succeeded, "{writes} writes");
        assert_eq!(farm.markers(), NOTHING, "{writes} writes");
        if !first.bucket.was_killed() {
            assert!(writes > 50, "a search of three trials took only {writes} writes");
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_search_is_released_once_wherever_its_coordinator_is_killed() {
    kill_at_every_write(false).await;
}

#[tokio::test(start_paused = true)]
async fn a_search_is_released_once_wherever_its_coordinator_is_killed_along_with_the_bus() {
    kill_at_every_write(true).await;
}

#[tokio::test(start_paused = true)]
async fn a_job_that_has_ended_is_released_although_its_coordinator_and_its_agent_are_gone() {
    let mut cut_short = 0;
    for writes in 0.. {
        let first = Farm::start().await;
        first.submit(first.ask("m", model("v1"), &[T4]).await).await;
        let assignment = first.claim(T4).await;
        first.bucket.kill_after(writes);
        if first.deliver(&assignment).await.is_ok() {
            break;
        }
        if first.store.outcome(&assignment.job).await.unwrap().is_none() {
            continue;
        }
        cut_short += 1;

        let farm = first.second_coordinator().await;
        farm.reconcile_for(A_WHILE).await;
        assert_eq!(farm.released("m").await, ["v1 for T4 at 8"], "{writes} writes");
        assert_eq!(farm.markers(), NOTHING, "{writes} writes");
    }
    assert!(cut_short > 0);
}
