//! Choosing among ways to build a model, by timing each on its target.

mod setting;
mod standings;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::setting::Setting;
pub use self::standings::Standings;
use crate::check::Check;
use crate::id::JobId;
use crate::limits::Limits;
use crate::options::Options;
use crate::precision::Precision;
use crate::spec::Spec;
use crate::{Code, Digest, Problem, Result};

pub const MAX_CANDIDATES: usize = 64;

words! {
    /// What the best candidate has.
    #[derive(Default)]
    Goal, "goal" {
        #[default]
        Throughput = "throughput",
        Latency = "latency",
    }
}

/// Asks for the best of some candidates. The farm then tries builder settings on that one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TuneRequest {
    /// They are tried in this order, so within a precision the smaller batches should come first.
    pub candidates: Vec<Candidate>,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub goal: Goal,
}

/// One way to build the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Candidate {
    pub precision: Precision,
    /// The largest batch of `spec`, if the batch is among what is being chosen.
    pub batch: Option<u64>,
    pub spec: Spec,
    pub check: Option<Check>,
    /// The fewest bytes that its plan is predicted to take.
    pub least_memory: Option<u64>,
    /// Why the target cannot build it, if the submitter knows that.
    pub refused: Option<String>,
}

impl TuneRequest {
    pub fn validate(&self) -> Result<()> {
        if !(1..=MAX_CANDIDATES).contains(&self.candidates.len()) {
            let message = format!("a tuning takes 1 to {MAX_CANDIDATES} candidates");
            return Err(Problem::new(Code::TooLarge, message)
                .hint("Give fewer precisions or fewer batches."));
        }
        self.candidates.iter().try_for_each(|candidate| candidate.spec.validate())
    }
}

words! {
    /// What became of a candidate.
    Verdict, "verdict" {
        Best = "best",
        /// Within the limits, and not the best.
        Lost = "lost",
        OverLimit = "over_limit",
        Failed = "failed",
        /// Never built.
        Skipped = "skipped",
    }
}

/// A candidate, and what trying it showed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = TuningTrial)]
pub struct Trial {
    pub precision: Precision,
    pub batch: Option<u64>,
    /// The builder settings that the farm added.
    pub settings: Options,
    pub verdict: Verdict,
    /// Why it is not the best.
    pub reason: Option<String>,
    /// The job that built it.
    pub job: Option<JobId>,
    /// Its plan's SHA-256.
    pub plan: Option<Digest>,
    /// The GPU's median time for one run at the largest shapes.
    pub latency_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    /// Samples a second.
    pub throughput: Option<f64>,
    pub error: Option<f64>,
    /// The bytes of its weights, activations and buffers.
    pub memory: Option<u64>,
    /// What disturbed both of its timings, if anything did.
    pub disturbance: Option<String>,
}

impl Trial {
    /// Such as `fp16, batch 8, --optimization-level=5`.
    pub fn label(&self) -> String {
        let batch = self.batch.map(|batch| format!("batch {batch}"));
        let parts = [self.precision.to_string()].into_iter().chain(batch).chain(self.flags());
        trtfarm_base::text::join(parts, ", ")
    }

    /// Its settings, as flags of `build`.
    pub fn flags(&self) -> Vec<String> {
        let flag = |option: &crate::options::Declared| {
            let words = (option.words)(&self.settings);
            (!words.is_empty()).then(|| format!("--{}={}", option.flag(), words.join(",")))
        };
        Options::DECLARED.iter().filter_map(flag).collect()
    }
}

/// One target's tuning, as far as it has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = TuningResult)]
pub struct Tuning {
    pub goal: Goal,
    pub limits: Limits,
    /// Those that have been decided, in the order in which they were.
    pub candidates: Vec<Trial>,
    pub is_complete: bool,
}

impl Tuning {
    pub fn best(&self) -> Option<&Trial> {
        self.candidates.iter().find(|trial| trial.verdict == Verdict::Best)
    }
}
