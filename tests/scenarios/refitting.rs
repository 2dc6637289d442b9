//! Which jobs are given a stored plan to refit.

use trtfarm_core::api::Submission;
use trtfarm_core::job::JobKind;

use crate::support::{Farm, Nano, T4, graph, model};

async fn refittable(farm: &Farm, name: &str, version: &str) -> Submission {
    let mut asked = farm.matching(farm.ask(name, model(version), &[T4]).await).await;
    asked.spec.options.refit = true;
    Submission { graph: Some(graph()), ..asked }
}

#[tokio::test(start_paused = true)]
async fn the_newest_plan_of_the_graph_is_refitted_under_any_name() {
    let farm = Farm::start().await;
    farm.release(refittable(&farm, "m", "v1").await).await;
    let second = farm.release(refittable(&farm, "m", "v2").await).await;
    let second = farm.state(&second.id).await.builds.remove(0).plan.unwrap().file;
    farm.submit(refittable(&farm, "other", "v3").await).await;
    let assignment = farm.claim(T4).await;
    assert_eq!(
        (assignment.kind, assignment.existing.unwrap().plan),
        (Some(JobKind::Refit), second)
    );
}

#[tokio::test(start_paused = true)]
async fn nothing_is_refitted_across_namespaces_or_targets_or_without_a_comparison() {
    let farm = Farm::start().await;
    farm.release(refittable(&farm, "m", "v1").await).await;
    let on_nano = vec![(&Nano.target()).into()];
    for (asked, gpu, why) in [
        (refittable(&farm, "team/m", "v2").await, T4, "no refittable plan"),
        (
            Submission { targets: on_nano, ..refittable(&farm, "m", "v3").await },
            Nano,
            "no refittable plan",
        ),
        (Submission { check: None, ..refittable(&farm, "m", "v4").await }, T4, "must be compared"),
    ] {
        farm.submit(asked).await;
        let assignment = farm.claim(gpu).await;
        assert_eq!(assignment.kind, Some(JobKind::Build));
        assert!(assignment.not_refitted.unwrap().contains(why), "{why}");
    }
}
