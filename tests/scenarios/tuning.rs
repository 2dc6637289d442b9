//! Tunings and second timings, which run to their end with no call from the client.

use trtfarm_core::api::Submission;
use trtfarm_core::batch::SearchRequest;
use trtfarm_core::diagnosis::Cause;
use trtfarm_core::id::RequestId;
use trtfarm_core::job::Status;
use trtfarm_core::limits::Limits;
use trtfarm_core::precision::Precision::{Fp16, Fp32};
use trtfarm_core::tune::{Candidate, Goal, TuneRequest};

use crate::support::{Farm, Gpu, Model, NOTHING, Nano, T4, memory, model, within};

async fn tuning(farm: &Farm, gpus: &[Gpu], limits: Limits, goal: Goal) -> Submission {
    let asked = farm.ask("m", model("v1"), gpus).await;
    let mut candidates = Vec::new();
    for precision in [Fp32, Fp16] {
        for batch in [1, 8, 32] {
            let mut spec = asked.spec.clone();
            spec.options = SearchRequest::default().options_at(&spec.options, batch);
            spec.options.precision = Some(precision).filter(|it| *it != Fp32);
            let batch = Some(batch);
            candidates.push(Candidate {
                precision,
                batch,
                spec,
                check: None,
                least_memory: None,
                refused: None,
            });
        }
    }
    Submission { tuning: Some(TuneRequest { candidates, limits, goal }), trial: true, ..asked }
}

fn latency(ms: f64) -> Limits {
    Limits { latency_ms: Some(ms), ..Limits::default() }
}

async fn verdicts(farm: &Farm, id: &RequestId, target: usize) -> Vec<String> {
    let tuning = farm.verdict(id).await.builds.remove(target).tuning.unwrap();
    tuning.candidates.iter().map(|it| format!("{}: {}", it.label(), it.verdict)).collect()
}

#[tokio::test(start_paused = true)]
async fn each_target_gets_the_highest_throughput_that_it_has_room_for() {
    let farm = Farm::start().await;
    let request =
        farm.submit(tuning(&farm, &[T4, Nano], memory(300), Goal::Throughput).await).await;
    farm.work(Nano).await;
    // Another coordinator carries on, with nothing but the store.
    let farm = farm.with_empty_bus().await;
    farm.reconcile_for(crate::support::LEASE).await;
    farm.work(T4).await;

    let on_t4 = [
        "fp32, batch 1: lost",
        "fp32, batch 8: lost",
        "fp32, batch 32: over_limit",
        "fp16, batch 1: lost",
        "fp16, batch 8: lost",
        "fp16, batch 32: over_limit",
        "fp16, batch 8, --optimization-level=5: best",
    ];
    let found = verdicts(&farm, &request.id, 0).await;
    assert_eq!(found[..7], on_t4);
    // Its gain of a hundredth is no more than noise.
    assert!(found[7].contains("--tactic-sources") && found[7].ends_with("lost"), "{found:?}");
    let on_nano = verdicts(&farm, &request.id, 1).await;
    assert_eq!(
        on_nano[1..4],
        ["fp32, batch 8: over_limit", "fp32, batch 32: skipped", "fp16, batch 1: best"]
    );
    assert_eq!(farm.verdict(&request.id).await.status, Status::Succeeded);
    assert_eq!((farm.released("m").await, farm.markers()), (vec![], vec![]));
}

#[tokio::test(start_paused = true)]
async fn for_the_lowest_latency_no_larger_batch_is_built() {
    let farm = Farm::start().await;
    let request = farm.release(tuning(&farm, &[T4], Limits::default(), Goal::Latency).await).await;
    let found = verdicts(&farm, &request.id, 0).await;
    assert_eq!(found.iter().filter(|it| it.ends_with("skipped")).count(), 4, "{found:?}");
    assert_eq!(found[6], "fp16, batch 1, --optimization-level=5: best");
}

#[tokio::test(start_paused = true)]
async fn wrong_outputs_rule_out_their_precision_and_too_little_memory_the_larger_batches() {
    let farm = Farm::start().await;
    let request =
        farm.submit(tuning(&farm, &[T4], Limits::default(), Goal::Throughput).await).await;
    for _ in ["the build", "its benchmark"] {
        farm.build_next(T4).await;
    }
    farm.fail_next(T4, Cause::OutOfDeviceMemory).await;
    farm.fail_next(T4, Cause::WrongOutputs).await;
    farm.work(T4).await;
    let found = verdicts(&farm, &request.id, 0).await;
    let words = Vec::from_iter(found.iter().map(|it| it.rsplit(' ').next().unwrap()));
    assert_eq!(
        words[..7],
        ["lost", "failed", "skipped", "over_limit", "skipped", "skipped", "best"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_candidate_is_timed_again_before_a_disturbed_figure_counts_against_it() {
    let farm = Farm::start().await;
    let request = farm.submit(tuning(&farm, &[T4], latency(3.0), Goal::Throughput).await).await;
    farm.build_next(T4).await;
    farm.disturb_next(T4).await;
    farm.work(T4).await;
    let first =
        farm.verdict(&request.id).await.builds.remove(0).tuning.unwrap().candidates.remove(0);
    assert_eq!((first.latency_ms, first.disturbance), (Some(2.0), None));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_tuning_leaves_no_job() {
    let farm = Farm::start().await;
    let request =
        farm.submit(tuning(&farm, &[T4], Limits::default(), Goal::Throughput).await).await;
    farm.build_next(T4).await;
    assert_eq!(farm.cancel(&request.id).await.status, Status::Cancelled);
    assert_eq!((farm.work(T4).await, farm.markers()), (0, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_disturbed_latency_fails_a_budget_only_if_a_second_try_does_too() {
    let farm = Farm::start().await;
    let disturbed = |version| Model { latency_ms: 30.0, is_disturbed: true, ..model(version) };
    let request =
        farm.submit(within(latency(10.0), farm.ask("m", disturbed("v1"), &[T4]).await)).await;
    farm.build_next(T4).await;
    assert_eq!(farm.state(&request.id).await.status, Status::Running);
    assert_eq!(farm.released("m").await, NOTHING);
    farm.build_next(T4).await;
    assert_eq!(farm.released("m").await, ["v1 for T4 at 8"]);

    let request =
        farm.submit(within(latency(10.0), farm.ask("m", disturbed("v2"), &[T4]).await)).await;
    farm.build_next(T4).await;
    farm.disturb_next(T4).await;
    let finding = farm.verdict(&request.id).await.findings.remove(0);
    assert!(finding.message.contains("18.000 ms against 10.000 ms, timed while"), "{finding:?}");
    assert_eq!(farm.released("m").await, ["v1 for T4 at 8"]);
}
