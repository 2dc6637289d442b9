//! Coordinators whose clocks are wrong.

use std::time::Duration;

use trtfarm_core::api::TagMove;
use trtfarm_core::job::Status;
use trtfarm_core::limits::Limits;
use trtfarm_core::name::Tag;

use crate::support::{Farm, LEASE, Nano, T4, memory, model, within};

const DAY: Duration = Duration::from_secs(24 * 3600);

#[tokio::test(start_paused = true)]
async fn a_release_under_a_clock_that_was_ahead_holds_up_no_later_one() {
    for limits in [Limits::default(), memory(500)] {
        let farm = Farm::start().await;
        let fast = farm.coordinator_ahead_by(DAY).await;
        let first = fast.release(within(limits, fast.ask("m", model("v1"), &[T4]).await)).await;

        for version in ["v2", "v3"] {
            let asked = within(limits, farm.ask("m", model(version), &[T4]).await);
            let state = farm.state(&farm.release(asked).await.id).await;
            assert_eq!(farm.released("m").await, [format!("{version} for T4 at 8")]);
            assert!(!state.releases[0].superseded);
            assert!(first.created.since(state.created) > DAY / 2, "it shows the true time");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_request_from_a_fast_clock_undoes_nothing_later_and_says_so() {
    for limits in [Limits::default(), memory(500)] {
        let farm = Farm::start().await;
        let fast = farm.coordinator_ahead_by(DAY).await;
        let slow = fast.submit(within(limits, fast.ask("m", model("v1"), &[Nano]).await)).await;
        farm.release(farm.ask("m", model("v2"), &[T4]).await).await;

        assert_eq!(farm.work(Nano).await, 1);
        assert_eq!(farm.released("m").await, ["v2 for T4 at 8"]);
        let state = farm.state(&slow.id).await;
        assert_eq!((state.status, state.releases[0].superseded), (Status::Succeeded, true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_holds_against_a_request_from_a_fast_clock() {
    let farm = Farm::start().await;
    for version in ["v1", "v2"] {
        farm.release(farm.ask("m", model(version), &[T4]).await).await;
    }
    let fast = farm.coordinator_ahead_by(DAY).await;
    fast.submit(fast.ask("m", model("v3"), &[T4]).await).await;
    let name = "m".parse().unwrap();
    farm.coordinator
        .releases
        .move_by_hand(&name, &Tag::default(), &TagMove::default(), &Default::default())
        .await
        .unwrap();

    farm.work(T4).await;
    assert_eq!(farm.released("m").await, ["v1 for T4 at 8"]);
}

#[tokio::test(start_paused = true)]
async fn a_lease_lasts_as_long_whichever_clock_is_ahead() {
    for is_reconciler_ahead in [false, true] {
        let farm = Farm::start().await;
        let fast = farm.coordinator_ahead_by(DAY).await;
        let (leasing, reconciling) =
            if is_reconciler_ahead { (&farm, &fast) } else { (&fast, &farm) };
        let request = farm.submit(farm.ask("m", model("v1"), &[T4]).await).await;
        let status = async || farm.state(&request.id).await.builds[0].status;
        let observe = async {
            tokio::time::sleep(2 * LEASE).await;
            leasing.claim(T4).await;
            tokio::time::sleep(LEASE - Duration::from_secs(1)).await;
            assert_eq!(status().await, Status::Running);
            tokio::time::sleep(Duration::from_secs(2)).await;
            assert_eq!(status().await, Status::Queued);
        };
        tokio::join!(reconciling.reconcile_for(4 * LEASE), observe);
    }
}
