//! Looking after a store.

mod backup;
mod fsck;
mod gc;

use crate::support::*;

/// The text of a played agent's plan.
#[track_caller]
fn fetched(user: &User, reference: &str) -> String {
    user.run(&format!("fetch {reference} -t t4 --out m.plan"), 0);
    user.text("m.plan")
}
