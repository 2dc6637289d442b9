//! Deleted and expired tags, and what becomes of their bytes.

use std::time::Duration;

use trtfarm_core::Code;
use trtfarm_core::api::{Collected, Retention, Submission, TagAction, Task};

use crate::support::{Farm, NOTHING, T4, model};

const DAY: Duration = Duration::from_secs(24 * 3600);
/// The command's defaults.
const USUAL: Retention = Retention { keep: 10, seconds: 30 * 24 * 3600, dry_run: false };

async fn ask(farm: &Farm, version: &str, tag: &str) -> Submission {
    Submission { tag: tag.parse().unwrap(), ..farm.ask("m", model(version), &[T4]).await }
}

async fn expire(farm: &Farm, rule: &str, dry_run: bool) -> Collected {
    let task =
        Task::ExpireTags { rules: vec![rule.parse().unwrap()], gc: Retention { dry_run, ..USUAL } };
    farm.perform(task).await.unwrap()
}

fn expired(collected: &Collected) -> Vec<&str> {
    collected.expired.iter().map(|it| it.tag.as_str()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_deletion_can_be_undone_until_gc_and_no_number_comes_twice() {
    let farm = Farm::start().await;
    farm.release(ask(&farm, "v1", "latest").await).await;
    farm.move_tags(TagAction::Delete, "m", None).await.unwrap();
    assert_eq!(farm.released("m").await, NOTHING);
    farm.move_tags(TagAction::Restore, "m", None).await.unwrap();
    assert_eq!(farm.released("m").await, ["v1 for T4 at 8"]);

    farm.move_tags(TagAction::Delete, "m", None).await.unwrap();
    let collected = farm.collect(USUAL).await.unwrap();
    assert_eq!((collected.plans, collected.files), (1, 2));
    assert_eq!(farm.bucket.paths_with("/chunks/"), NOTHING);
    assert_eq!(
        farm.move_tags(TagAction::Restore, "m", None).await.unwrap_err().code,
        Code::NotFound
    );
    tokio::time::sleep(400 * DAY).await;
    farm.collect(USUAL).await.unwrap();
    farm.release(ask(&farm, "v1", "latest").await).await;
    assert_eq!(farm.revision("m").await.unwrap().number, 5);
    let checked = farm.store.check(false).await.unwrap();
    assert!(checked.damaged.is_empty() && checked.plans.is_empty(), "{checked:?}");
}

#[tokio::test(start_paused = true)]
async fn a_deleted_tags_plan_stays_for_another_tag_and_for_an_untagged_build() {
    let farm = Farm::start().await;
    for (version, tag) in [("v1", "pr-1"), ("v1", "latest"), ("v2", "pr-2")] {
        farm.release(ask(&farm, version, tag).await).await;
    }
    farm.submit(Submission { trial: true, ..ask(&farm, "v2", "latest").await }).await;
    farm.move_tags(TagAction::Delete, "m:pr-1 m:pr-2", None).await.unwrap();
    assert_eq!(farm.collect(USUAL).await.unwrap().plans, 0);
    assert_eq!(farm.released("m").await, ["v1 for T4 at 8"]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_build_does_not_undo_a_deletion() {
    let farm = Farm::start().await;
    farm.release(ask(&farm, "v1", "latest").await).await;
    let slow = farm.submit(ask(&farm, "v2", "latest").await).await;
    farm.move_tags(TagAction::Delete, "m", None).await.unwrap();
    farm.work(T4).await;
    assert_eq!(farm.released("m").await, NOTHING);
    assert!(farm.state(&slow.id).await.releases[0].superseded);
}

#[tokio::test(start_paused = true)]
async fn only_idle_tags_expire_and_by_the_stores_clock() {
    let farm = Farm::start().await;
    for (version, tag) in
        [("v1", "pr-idle"), ("v2", "pr-asked"), ("v3", "pr-building"), ("v4", "latest")]
    {
        farm.release(ask(&farm, version, tag).await).await;
    }
    let ahead = farm.coordinator_ahead_by(20 * DAY).await;
    assert_eq!(expired(&expire(&ahead, "pr-*=14d", true).await), NOTHING);

    farm.submit(ask(&farm, "v5", "pr-building").await).await;
    tokio::time::sleep(13 * DAY).await;
    // A cache hit, which adds no revision.
    farm.submit(ask(&farm, "v2", "pr-asked").await).await;
    tokio::time::sleep(2 * DAY).await;
    let foreseen = expire(&farm, "pr-*=14d", true).await;
    let done = expire(&farm, "pr-*=14d", false).await;
    assert_eq!((expired(&foreseen), foreseen.plans), (vec!["pr-idle"], 1));
    assert_eq!((expired(&done), done.plans, done.files), (vec!["pr-idle"], 1, foreseen.files));
    assert_eq!(expired(&expire(&farm, "pr-*=14d", false).await), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_restore_that_races_gc_is_whole_or_refused() {
    let mut outcomes = Vec::new();
    for delay in 0..20 {
        let farm = Farm::start().await;
        farm.release(ask(&farm, "v1", "latest").await).await;
        farm.move_tags(TagAction::Delete, "m", None).await.unwrap();
        let collect = async {
            tokio::time::sleep(Duration::from_millis(5)).await;
            farm.collect(USUAL).await.unwrap();
        };
        let restore = async {
            tokio::time::sleep(Duration::from_millis(delay)).await;
            farm.move_tags(TagAction::Restore, "m", None).await.is_ok()
        };
        let ((), is_restored) = tokio::join!(collect, restore);
        assert_eq!(farm.released("m").await.len(), usize::from(is_restored), "at {delay}");
        outcomes.push(is_restored);
    }
    assert!(outcomes.contains(&true) && outcomes.contains(&false), "{outcomes:?}");
}
