//! A store that refuses a write which it has stored, or which it has not.

use trtfarm_core::api::TagMove;
use trtfarm_core::limits::Limits;
use trtfarm_core::name::Tag;

use crate::support::{Farm, Mishap, NOTHING, T4, memory, model, within};

/// Three releases and a rollback. Says whether they came to the write that goes wrong.
async fn release_and_roll_back(limits: Limits, mishap: Mishap, count: usize) -> bool {
    let farm = Farm::start().await;
    let release = async |version| {
        farm.release(within(limits, farm.ask("m", model(version), &[T4]).await)).await
    };
    release("v1").await;
    release("v2").await;
    farm.bucket.befall_after(count, mishap);
    release("v3").await;
    assert_eq!(farm.released("m").await, ["v3 for T4 at 8"], "{mishap:?} at write {count}");

    let name = "m".parse().unwrap();
    let releases = &farm.coordinator.releases;
    releases
        .move_by_hand(&name, &Tag::default(), &TagMove::default(), &Default::default())
        .await
        .unwrap();
    assert_eq!(farm.released("m").await, ["v2 for T4 at 8"], "{mishap:?} at write {count}");
    assert_eq!(farm.revision("m").await.unwrap().number, 4);
    assert_eq!(farm.markers(), NOTHING);
    let checked = farm.store.check(false).await.unwrap();
    assert!(checked.damaged.is_empty() && checked.plans.is_empty(), "{checked:?}");
    !farm.bucket.is_mishap_to_come()
}

#[tokio::test(start_paused = true)]
async fn a_mishap_at_any_write_changes_no_release_and_no_rollback() {
    for limits in [Limits::default(), memory(500)] {
        for mishap in [Mishap::LostReply, Mishap::Conflict] {
            let mut count = 0;
            while release_and_roll_back(limits, mishap, count).await {
                count += 1;
            }
            assert!(count > 20, "there were only {count} writes");
        }
    }
}
