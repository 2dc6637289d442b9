//! Why a build failed.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

words! {
    Cause, "cause" {
        OutOfDeviceMemory = "out_of_device_memory",
        InsufficientWorkspace = "insufficient_workspace",
        LibraryAllocFailed = "library_alloc_failed",
        OutOfHostMemory = "out_of_host_memory",
        WatchdogTimeout = "watchdog_timeout",
        UnsupportedOperator = "unsupported_operator",
        InvalidModel = "invalid_model",
        BadShapes = "bad_shapes",
        NoImplementation = "no_implementation",
        Calibration = "calibration",
        PlanIncompatible = "plan_incompatible",
        Environment = "environment",
        WrongOutputs = "wrong_outputs",
        Timeout = "timeout",
        /// No candidate of a tuning was within its limits.
        OverLimits = "over_limits",
        None = "none",
        Unknown = "unknown",
    }
}

impl Cause {
    /// Whether the GPU or the host had too little memory, whatever the limits that were set.
    pub fn is_exhaustion(self) -> bool {
        matches!(self, Self::OutOfDeviceMemory | Self::LibraryAllocFailed | Self::OutOfHostMemory)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Diagnosis {
    pub cause: Cause,
    /// The graph node at fault, where one is known.
    pub node: Option<String>,
    pub summary: String,
    /// The log lines that show it.
    pub evidence: Vec<String>,
    pub hints: Vec<String>,
    /// A workspace limit that would do, in bytes.
    pub workspace_needed: Option<u64>,
    /// Only the process that read the log has these.
    #[serde(skip)]
    pub signs: Signs,
}

/// What a diagnosis's evidence shows beside its cause, and that decides what is worth trying next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Signs {
    /// TensorRT found no kernel for a node, which says nothing of why.
    pub found_no_kernel: bool,
    pub involves_timing_cache: bool,
}

impl Diagnosis {
    pub fn new(cause: Cause, summary: impl Into<String>) -> Self {
        Self {
            cause,
            node: None,
            summary: summary.into(),
            evidence: Vec::new(),
            hints: Vec::new(),
            workspace_needed: None,
            signs: Signs::default(),
        }
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }
}
