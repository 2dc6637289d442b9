//! Giving a release a new target, under the budgets that it was released with.

use trtfarm_core::Result;
use trtfarm_core::api::{Fills, Revision, TagMove};
use trtfarm_core::id::RequestId;
use trtfarm_core::job::Status;
use trtfarm_core::name::Tag;
use trtfarm_core::selector::Selector;

use crate::support::{Farm, Model, Nano, T4, memory, model, shared_memory, within};

/// Fills a tag for the Nano, and has the Nano build that.
async fn fill(farm: &Farm, name: &str, history: usize) -> RequestId {
    let targets = vec![Selector::from(&Nano.target())];
    let models = [(name.parse().unwrap(), targets)].into();
    let fill = Fills {
        tag: Tag::default(),
        models,
        history,
        priority: Default::default(),
        note: Default::default(),
    };
    let answer = farm.coordinator.requests.fill(&farm.user, &fill).await;
    assert_eq!(farm.work(Nano).await, 1 + history);
    answer.unwrap().request.unwrap()
}

async fn roll_back(farm: &Farm, name: &str, force: bool) -> Result<Revision> {
    let asked = TagMove { force, ..TagMove::default() };
    farm.coordinator
        .releases
        .move_by_hand(&name.parse().unwrap(), &Tag::default(), &asked, &Default::default())
        .await
}

#[tokio::test(start_paused = true)]
async fn a_fill_joins_the_tag_only_within_the_releases_budget() {
    for (limits, status, plans) in [
        (Default::default(), Status::Succeeded, 2),
        (memory(360), Status::Succeeded, 2),
        (memory(359), Status::Failed, 1),
    ] {
        let farm = Farm::start().await;
        farm.release(within(limits, farm.ask("m", model("v1"), &[T4]).await)).await;

        let request = fill(&farm, "m", 0).await;
        assert_eq!(farm.released("m").await.len(), plans);
        assert_eq!(farm.state(&request).await.status, status);
    }
}

#[tokio::test(start_paused = true)]
async fn a_fill_shares_its_budget_with_the_models_that_were_released_under_it() {
    // On the Nano `a` takes 360 MiB, and `b` counts with 180 MiB until it is filled too.
    for (mib, plans) in [(539, [1, 1]), (540, [2, 1]), (720, [2, 2])] {
        let farm = Farm::start().await;
        let a = within(shared_memory(mib), farm.ask("a", model("a1"), &[T4]).await);
        let b = within(shared_memory(mib), farm.ask("b", model("b1"), &[T4]).await);
        farm.submit_project(vec![a, b], None).await;
        farm.release(farm.ask("unrelated", model("c1"), &[T4]).await).await;

        fill(&farm, "a", 0).await;
        fill(&farm, "b", 0).await;
        assert_eq!([farm.released("a").await.len(), farm.released("b").await.len()], plans);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_adopts_a_filled_plan_that_is_within_budget() {
    let farm = Farm::start().await;
    for version in ["v1", "v2"] {
        farm.release(within(memory(360), farm.ask("m", model(version), &[T4]).await)).await;
    }
    fill(&farm, "m", 1).await;
    assert_eq!(farm.released("m").await, ["v2 for Nano at 8", "v2 for T4 at 8"]);

    roll_back(&farm, "m", false).await.unwrap();
    assert_eq!(farm.released("m").await, ["v1 for Nano at 8", "v1 for T4 at 8"]);
    assert_eq!(farm.revision("m").await.unwrap().limits_of(&Nano.id()), memory(360));
}

#[tokio::test(start_paused = true)]
async fn a_rollback_does_not_adopt_a_filled_plan_that_is_over_budget() {
    // On the Nano `v1` takes 460 MiB and `v2` 360 MiB. The neighbour counts with 180 MiB.
    for limits in [memory(400), shared_memory(600)] {
        let farm = Farm::start().await;
        farm.release(within(limits, farm.ask("neighbour", model("n1"), &[T4]).await)).await;
        for version in [Model { weights_mib: 150, ..model("v1") }, model("v2")] {
            farm.release(within(limits, farm.ask("m", version, &[T4]).await)).await;
        }
        fill(&farm, "m", 1).await;

        let refusal = roll_back(&farm, "m", false).await.unwrap_err();
        assert!(refusal.hint.unwrap().contains("is over"));
        assert_eq!(farm.released("m").await, ["v2 for Nano at 8", "v2 for T4 at 8"]);
        roll_back(&farm, "m", true).await.unwrap();
        assert_eq!(farm.released("m").await, ["v1 for T4 at 8"]);
    }
}
