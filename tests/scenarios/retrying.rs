//! A retry keeps its request's search, its budgets and its place in the order.

use trtfarm_core::Code;
use trtfarm_core::api::RequestState;
use trtfarm_core::diagnosis::Cause;
use trtfarm_core::job::Status;

use crate::support::{Farm, NOTHING, T4, memory, model, searching, within};

#[derive(Clone, Copy, Debug)]
enum By {
    Request,
    Job,
}

async fn retry(farm: &Farm, by: By, failed: &RequestState) -> RequestState {
    let requests = &farm.coordinator.requests;
    match by {
        By::Request => requests.retry(&farm.user, &failed.id).await.unwrap(),
        By::Job => requests
            .retry_job(&farm.user, &failed.builds[0].job, &Default::default())
            .await
            .unwrap(),
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_is_released_within_budget_and_not_over_it() {
    for by in [By::Request, By::Job] {
        for (mib, status, plans) in [(180, Status::Succeeded, 1), (179, Status::Failed, 0)] {
            let farm = Farm::start().await;
            let asked = within(memory(mib), farm.ask("m", model("v1"), &[T4]).await);
            let failed = farm.submit(asked).await;
            farm.fail_next(T4, Cause::Environment).await;

            let again = retry(&farm, by, &failed).await;
            assert_eq!(farm.work(T4).await, 1);
            assert_eq!(farm.verdict(&again.id).await.status, status, "{by:?}");
            assert_eq!(farm.released("m").await.len(), plans, "{by:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_retried_trial_carries_on_its_search() {
    for by in [By::Request, By::Job] {
        let farm = Farm::start().await;
        let failed = farm.submit(searching(475, farm.ask("m", model("v1"), &[T4]).await)).await;
        farm.fail_next(T4, Cause::Environment).await;

        retry(&farm, by, &failed).await;
        farm.build_next(T4).await;
        assert_eq!(farm.released("m").await, NOTHING, "{by:?}");
        farm.work(T4).await;
        assert_eq!(farm.released("m").await, ["v1 for T4 at 37"], "{by:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_undoes_no_later_release() {
    for by in [By::Request, By::Job] {
        for limits in [Default::default(), memory(500)] {
            let farm = Farm::start().await;
            let failed = farm.submit(within(limits, farm.ask("m", model("v1"), &[T4]).await)).await;
            farm.fail_next(T4, Cause::Environment).await;
            farm.release(farm.ask("m", model("v2"), &[T4]).await).await;

            // A retry of a retry still has the place of the first request.
            let failed_again = retry(&farm, by, &failed).await;
            farm.fail_next(T4, Cause::Environment).await;
            let again = retry(&farm, by, &failed_again).await;
            farm.work(T4).await;
            assert_eq!(farm.state(&again.id).await.status, Status::Succeeded);
            assert_eq!(farm.released("m").await, ["v2 for T4 at 8"], "{by:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_plain_request_can_be_retried_until_it_has_succeeded() {
    let farm = Farm::start().await;
    let cancelled = farm.submit(farm.ask("m", model("v1"), &[T4]).await).await;
    farm.cancel(&cancelled.id).await;

    let again = retry(&farm, By::Request, &cancelled).await;
    farm.work(T4).await;
    assert_eq!(farm.released("m").await, ["v1 for T4 at 8"]);
    let refusal = farm.coordinator.requests.retry(&farm.user, &again.id).await.unwrap_err();
    assert_eq!(refusal.code, Code::BadInput);
}
