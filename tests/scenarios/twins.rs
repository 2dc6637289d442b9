//! A roomy Nano that builds for a small one.

use trtfarm_core::api::{Retention, Submission};
use trtfarm_core::diagnosis::Cause;
use trtfarm_core::job::{JobKind, Status};

use crate::support::{Farm, NOTHING, Nano, SmallNano, T4, model, searching};

async fn on_twin(farm: &Farm) -> Submission {
    farm.greet(SmallNano).await;
    let asked = farm.ask("m", model("v1"), &[SmallNano, T4]).await;
    Submission { build_on: Some((&Nano.target()).into()), ..asked }
}

#[tokio::test(start_paused = true)]
async fn the_twins_plan_is_released_only_once_it_has_run_on_the_target_whatever_gc_does() {
    let farm = Farm::start().await;
    let request = farm.release(on_twin(&farm).await).await;
    assert_eq!(farm.work(SmallNano).await, 0);
    assert_eq!(farm.work(Nano).await, 1);
    assert_eq!(farm.released("m").await, NOTHING);
    farm.collect(Retention { seconds: 0, keep: 1, dry_run: false }).await.unwrap();

    let assignment = farm.claim(SmallNano).await;
    assert_eq!(assignment.kind, Some(JobKind::Verify));
    farm.deliver(&assignment).await.unwrap();
    assert_eq!(farm.released("m").await, ["v1 for Nano at 8", "v1 for T4 at 8"]);
    let released = farm.revision("m").await.unwrap().manifests;
    assert!(released.contains_key(&SmallNano.id()) && !released.contains_key(&Nano.id()));
    let build = farm.verdict(&request.id).await.builds.remove(0);
    assert_eq!((build.target, build.lineage.built_on), (SmallNano.target(), Some(Nano.target())));

    assert_eq!(farm.submit(on_twin(&farm).await).await.status, Status::Succeeded);
    assert_eq!(farm.markers(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_search_builds_each_trial_on_the_twin_and_ends_at_what_the_target_runs() {
    let farm = Farm::start().await;
    farm.release(searching(475, on_twin(&farm).await)).await;
    farm.build_next(Nano).await;
    farm.build_next(SmallNano).await;
    farm.build_next(Nano).await;
    farm.fail_next(SmallNano, Cause::OutOfDeviceMemory).await;
    while farm.work(Nano).await + farm.work(SmallNano).await > 0 {}
    assert_eq!(farm.released("m").await, ["v1 for Nano at 12", "v1 for T4 at 37"]);
}
