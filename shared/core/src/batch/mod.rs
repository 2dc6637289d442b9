//! The search for the largest batch that fits.

mod axis;
mod request;
mod search;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::axis::BatchAxis;
pub use self::request::{BatchCheck, BatchEstimate, SearchRequest};
pub use self::search::{Budget, Line, Search, Usage};
use crate::diagnosis::Cause;
use crate::id::JobId;
use crate::record::Format;
use crate::{Digest, Timestamp};

words! {
    /// What keeps a batch from being larger.
    Limit, "limit" {
        /// The next batch builds, and needs more than the budget.
        Budget = "budget",
        /// The next batch fails for want of memory.
        Memory = "memory",
        /// The next batch has a tensor of about 2^31 elements.
        Elements = "elements",
        /// The recipe's parameter goes no higher.
        Parameter = "parameter",
    }
}

/// A search for the largest batch within a budget. Its trials are ordinary builds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct BatchSearch {
    pub format: Format,
    /// The build key of the request with its batch set to 1.
    pub key: Digest,
    /// The named axis or the parameter searched; otherwise the first axis of each input.
    pub axis: Option<String>,
    /// What the plan itself may take.
    pub budget_bytes: u64,
    /// Null if no batch fits, or a trial failed for another reason than memory.
    pub max_batch: Option<u64>,
    pub limit: Option<Limit>,
    /// In the order in which they were made.
    pub trials: Vec<BatchTrial>,
    pub created: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct BatchTrial {
    pub batch: u64,
    pub fits: bool,
    pub job: JobId,
    /// The bytes of weights, activations and buffers, if it was built and they are known.
    pub memory: Option<u64>,
    /// Why its job failed, if it did.
    pub cause: Option<Cause>,
}

impl BatchSearch {
    /// What a search is stored under. `budget` is the one that it starts with.
    pub fn id(key: Digest, axis: Option<&str>, budget: Budget) -> Digest {
        Digest::of_json("trtfarm batch search 1", &(key, axis, budget.for_plan()))
    }

    /// The job that built the largest batch.
    pub fn winner(&self) -> Option<&JobId> {
        self.trials.iter().find(|trial| Some(trial.batch) == self.max_batch).map(|trial| &trial.job)
    }
}

/// Whether a failure shows that a batch is too large. No other kind says anything of its size.
pub fn is_too_large(cause: Cause) -> bool {
    cause.is_exhaustion() || cause == Cause::InsufficientWorkspace
}
