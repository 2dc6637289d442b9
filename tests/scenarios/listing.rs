//! A filtered list of jobs reads what it finds, and not all that it passes over.

use trtfarm_core::api::JobFilter;
use trtfarm_core::diagnosis::Cause;
use trtfarm_core::job::Status;

use crate::support::{Farm, Nano, T4, model};

const OTHERS: usize = 300;

async fn names(farm: &Farm, filter: &JobFilter) -> Vec<String> {
    let found = farm.coordinator.scheduler.list(&farm.user, filter, None, 20).await.unwrap();
    assert_eq!(found.next, None);
    found.jobs.iter().map(|job| job.name.to_string()).collect()
}

/// The oldest job, `rare`, has failed on the Nano, and the next is still queued there.
async fn crowded_farm() -> (Farm, Vec<JobFilter>) {
    let farm = Farm::start().await;
    let rare = farm.submit(farm.ask("rare", model("rare"), &[Nano]).await).await;
    farm.fail_next(Nano, Cause::Unknown).await;
    farm.submit(farm.ask("waiting", model("waiting"), &[Nano]).await).await;
    for number in 0..OTHERS {
        let name = format!("m{number}");
        farm.submit(farm.ask(&name, model(&name), &[T4]).await).await;
        farm.build_next(T4).await;
    }
    let agent = farm.state(&rare.id).await.builds[0].attempts[0].agent.clone();
    let filters = vec![
        JobFilter { status: Some(Status::Failed), ..JobFilter::default() },
        JobFilter { name: Some("ra*".parse().unwrap()), ..JobFilter::default() },
        JobFilter { agent: Some(agent), ..JobFilter::default() },
    ];
    (farm, filters)
}

#[tokio::test(start_paused = true)]
async fn a_rare_job_is_found_in_a_few_reads() {
    let (farm, filters) = crowded_farm().await;
    let mut cases = Vec::from_iter(filters.into_iter().map(|filter| (filter, vec!["rare"])));
    let queued = JobFilter { status: Some(Status::Queued), ..JobFilter::default() };
    let nano = JobFilter { target: Some("jetson-nano".parse().unwrap()), ..JobFilter::default() };
    cases.extend([(queued, vec!["waiting"]), (nano, vec!["waiting", "rare"])]);
    for (filter, expected) in cases {
        let reader = farm.second_coordinator().await;
        let before = farm.bucket.reads();
        assert_eq!(names(&reader, &filter).await, expected);
        let reads = farm.bucket.reads() - before;
        assert!(reads < 30, "{reads} reads for {filter:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_first_releases_jobs_are_found_without_entries() {
    let (farm, filters) = crowded_farm().await;
    for path in farm.bucket.paths_with("/listed/") {
        object_store::ObjectStoreExt::delete(&farm.bucket, &path.into()).await.unwrap();
    }
    let upgraded = farm.second_coordinator().await;
    upgraded.submit(upgraded.ask("later", model("later"), &[T4]).await).await;
    for filter in filters {
        assert_eq!(names(&upgraded, &filter).await, ["rare"]);
    }
}
