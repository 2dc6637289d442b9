//! Plain requests: sharing jobs, moving tags in order, cancelling, and who may see them.

use trtfarm_core::Code;
use trtfarm_core::api::{NewRequest, Submission};
use trtfarm_core::diagnosis::Cause;
use trtfarm_core::job::{JobKind, Priority, Status};

use crate::support::{Farm, NOTHING, Nano, T4, memory, model, within};

#[tokio::test(start_paused = true)]
async fn equal_requests_share_a_job() {
    let farm = Farm::start().await;
    let one = farm.ask("one", model("v1"), &[T4]).await;
    let other = farm.ask("other", model("v1"), &[T4]).await;
    let (one, other) = tokio::join!(farm.submit(one), farm.submit(other));
    assert_eq!(one.builds[0].job, other.builds[0].job);
    assert_ne!(one.builds[0].shared, other.builds[0].shared);

    assert_eq!(farm.work(T4).await, 1);
    assert_eq!(farm.released("one").await, ["v1 for T4 at 8"]);
    assert_eq!(farm.released("other").await, ["v1 for T4 at 8"]);
    assert_eq!(farm.markers(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_stored_plan_is_released_at_once_with_no_job() {
    let farm = Farm::start().await;
    farm.release(farm.ask("one", model("v1"), &[T4]).await).await;

    let hit = farm.submit(farm.ask("other", model("v1"), &[T4]).await).await;
    assert_eq!(hit.status, Status::Succeeded);
    assert!(hit.builds[0].cached && hit.finished.is_some());
    assert_eq!(farm.released("other").await, ["v1 for T4 at 8"]);
    assert_eq!(farm.work(T4).await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_tag_stays_when_a_needed_target_fails() {
    let farm = Farm::start().await;
    let request = farm.release(farm.ask("m", model("v1"), &[T4, Nano]).await).await;
    farm.fail_next(Nano, Cause::UnsupportedOperator).await;

    assert_eq!(farm.markers(), NOTHING);
    assert_eq!(farm.state(&request.id).await.status, Status::Failed);
    assert_eq!(farm.released("m").await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn an_optional_target_joins_the_tag_later() {
    let farm = Farm::start().await;
    let asked = farm.ask("m", model("v1"), &[T4, Nano]).await;
    let request = farm.release(Submission { optional: vec![Nano.id()], ..asked }).await;
    assert_eq!(farm.released("m").await, ["v1 for T4 at 8"]);
    let state = farm.state(&request.id).await;
    assert_eq!((state.status, state.finished), (Status::Succeeded, None));

    farm.work(Nano).await;
    assert_eq!(farm.released("m").await, ["v1 for Nano at 8", "v1 for T4 at 8"]);
    assert_eq!(farm.markers(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn an_earlier_request_never_overwrites_a_later_one() {
    for limits in [Default::default(), memory(500)] {
        let farm = Farm::start().await;
        let earlier = farm.submit(within(limits, farm.ask("m", model("v1"), &[T4]).await)).await;
        let slow = farm.claim(T4).await;
        farm.release(farm.ask("m", model("v2"), &[T4]).await).await;

        farm.deliver(&slow).await.unwrap();
        assert_eq!(farm.state(&earlier.id).await.status, Status::Succeeded);
        assert_eq!(farm.released("m").await, ["v2 for T4 at 8"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rebuild_does_not_join_a_job_that_only_verifies() {
    let farm = Farm::start().await;
    let asked = farm.ask("m", model("v1"), &[T4]).await;
    farm.release(asked.clone()).await;
    let first = farm.revision("m").await.unwrap();

    let checked = farm.matching(asked).await;
    let verifying = farm.submit(checked.clone()).await;
    let rebuilding = farm.submit(Submission { rebuild: true, ..checked }).await;
    assert_eq!(verifying.builds[0].kind, JobKind::Verify);
    assert_eq!(rebuilding.builds[0].kind, JobKind::Build);

    assert_eq!(farm.work(T4).await, 2);
    assert_ne!(farm.revision("m").await.unwrap().manifests, first.manifests);
}

#[tokio::test(start_paused = true)]
async fn a_plain_request_shows_what_was_asked_and_by_whom() {
    let farm = Farm::start().await;
    let asked = Submission {
        optional: vec![Nano.id()],
        priority: Priority::High,
        time_limit_seconds: Some(600),
        ..farm.matching(farm.ask("team/m", model("v1"), &[T4, Nano]).await).await
    };
    let request = farm.submit(asked.clone()).await;

    let state = farm.second_coordinator().await.state(&request.id).await;
    assert_eq!(state.status, Status::Running);
    assert_eq!(state.submitter, farm.user.token_id());
    assert_eq!(state.submitter_label.as_deref(), Some("ci"));
    let shown = &state.asked.models[0];
    assert_eq!((&shown.name, &shown.tag), (&asked.name, &asked.tag));
    assert_eq!((&shown.targets, &shown.optional), (&asked.targets, &asked.optional));
    assert_eq!((shown.priority, shown.time_limit_seconds), (Priority::High, Some(600)));
    assert_eq!(shown.for_target(&T4.target()), asked.for_target(&T4.target()));
}

#[tokio::test(start_paused = true)]
async fn cancelling_spares_a_job_that_another_request_waits_for() {
    for limits in [Default::default(), memory(500)] {
        let farm = Farm::start().await;
        let asked = within(limits, farm.ask("cancelled", model("v1"), &[T4, Nano]).await);
        let request = farm.submit(asked).await;
        farm.submit(farm.ask("kept", model("v1"), &[T4]).await).await;

        let state = farm.cancel(&request.id).await;
        assert_eq!(state.status, Status::Cancelled);
        assert!(state.finished.is_some(), "whoever follows the request would wait on");
        assert_eq!((farm.work(T4).await, farm.work(Nano).await), (1, 0));
        assert_eq!(farm.released("kept").await, ["v1 for T4 at 8"]);
        assert_eq!(farm.markers(), NOTHING);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_request_never_moves_its_tag_wherever_the_cancelling_is_cut_short() {
    for limits in [Default::default(), memory(500)] {
        for writes in 0.. {
            let first = Farm::start().await;
            let asked = within(limits, first.ask("cancelled", model("v1"), &[T4]).await);
            let request = first.submit(asked).await;
            first.submit(first.ask("kept", model("v1"), &[T4]).await).await;
            first.bucket.kill_after(writes);
            let answer = first.coordinator.scheduler.cancel_request(&first.user, &request.id).await;

            let farm = first.second_coordinator().await;
            let is_cancelled = farm.state(&request.id).await.status == Status::Cancelled;
            farm.work(T4).await;
            farm.coordinator.reconciler.sweep().await;
            let status = if is_cancelled { Status::Cancelled } else { Status::Succeeded };
            assert_eq!(farm.state(&request.id).await.status, status, "{writes} writes");
            assert_eq!(farm.revision("cancelled").await.is_none(), is_cancelled, "{writes} writes");
            assert_eq!(farm.markers(), NOTHING, "{writes} writes");
            if answer.is_ok() {
                assert!(is_cancelled);
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_for_other_names_can_neither_see_nor_cancel_a_request() {
    let farm = Farm::start().await;
    let requests = &farm.coordinator.requests;
    let theirs = farm.ask("team/theirs", model("v1"), &[T4]).await;
    let own = farm.ask("team/own", model("v2"), &[T4]).await;
    let plain = farm.submit(theirs.clone()).await;
    let project = farm.submit_project(vec![own, theirs], None).await;

    for pattern in ["team/own", "elsewhere/*"] {
        let stranger = farm.user_of(pattern).await;
        for id in [&plain.id, &project.id] {
            let cancelling = farm.coordinator.scheduler.cancel_request(&stranger, id).await;
            assert_eq!(cancelling.unwrap_err().code, Code::Forbidden);
            assert_eq!(requests.state(&stranger, id).await.unwrap_err().code, Code::Forbidden);
            assert_eq!(requests.retry(&stranger, id).await.unwrap_err().code, Code::Forbidden);
        }
        let again = NewRequest::of(project.asked.models.clone());
        assert_eq!(requests.submit(&stranger, again).await.unwrap_err().code, Code::Forbidden);
    }
    farm.work(T4).await;
    let member = farm.user_of("team/*").await;
    for id in [&plain.id, &project.id] {
        assert_eq!(requests.state(&member, id).await.unwrap().status, Status::Succeeded);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_was_cut_short_never_overwrites_a_later_one() {
    for writes in 0.. {
        let first = Farm::start().await;
        first.release(first.ask("m", model("v1"), &[T4]).await).await;
        first.bucket.kill_after(writes);
        let _ = first.try_submit("m", model("v2"), Default::default()).await;

        let farm = first.second_coordinator().await;
        farm.submit(farm.ask("m", model("v1"), &[T4]).await).await;
        farm.coordinator.reconciler.sweep().await;
        farm.work(T4).await;
        assert_eq!(farm.released("m").await, ["v1 for T4 at 8"], "{writes} writes");
        if !first.bucket.was_killed() {
            break;
        }
    }
}

/// The first release's clients check budgets themselves, and hold their place with a look-up's order.
#[tokio::test(start_paused = true)]
async fn a_trial_keeps_its_place_even_if_its_look_up_sorts_after_it() {
    let farm = Farm::start().await;
    let order = Some("zzzzzzzzzzzzzzzz".parse().unwrap());
    let asked = Submission { trial: true, order, ..farm.ask("m", model("v1"), &[T4]).await };
    let request = farm.submit(asked.clone()).await;

    let stored = farm.store.request(&request.id).await.unwrap().unwrap();
    assert_eq!(stored.order, Some(request.id.serial));
    assert!(farm.store.last_request(&asked.name, &asked.tag).await.unwrap().is_some());
}
