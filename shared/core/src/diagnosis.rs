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
        None = "none",
        Unknown = "unknown",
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
}

impl Diagnosis {
    pub fn new(cause: Cause, summary: impl Into<String>) -> Self {
        let summary = summary.into();
        Self { cause, node: None, summary, evidence: vec![], hints: vec![], workspace_needed: None }
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }

    /// Names the cause where TensorRT's error lines leave no doubt, and otherwise stays as it is.
    #[must_use]
    pub fn refined(self, errors: &[String], workspace_was_limited: bool) -> Self {
        let proves = |rule: &&Rule| {
            rule.limited.is_none_or(|limited| limited == workspace_was_limited)
                && errors.iter().any(|line| line.contains(rule.text))
        };
        let Some(rule) = RULES.iter().find(proves) else { return self };
        let evidence =
            errors.iter().filter(|line| line.contains(rule.text)).take(3).cloned().collect();
        Self { node: self.node, evidence, ..Self::new(rule.cause, rule.summary).hint(rule.hint) }
    }
}

struct Rule {
    text: &'static str,
    /// Whether the user must have limited the workspace, or must not, for it to prove its cause.
    limited: Option<bool>,
    cause: Cause,
    summary: &'static str,
    hint: &'static str,
}

const RULES: [Rule; 6] = [
    Rule {
        text: "has no runners that implement it",
        limited: None,
        cause: Cause::UnsupportedOperator,
        summary: "this TensorRT parses an operator that it has no kernel for",
        hint: "Export the model without that node, or build for another TensorRT.",
    },
    Rule {
        text: "OutOfMemory",
        limited: Some(false),
        cause: Cause::OutOfDeviceMemory,
        summary: "TensorRT ran out of GPU memory",
        hint: "Use smaller shapes or a lower precision, or free the GPU's memory.",
    },
    Rule {
        text: "CUDNN_STATUS_ALLOC_FAILED",
        limited: None,
        cause: Cause::LibraryAllocFailed,
        summary: "cuDNN could not allocate its own GPU memory",
        hint: "Leave it out: --tactic-sources -cudnn,-cublas,-cublas_lt.",
    },
    Rule {
        text: "within workspace limit",
        limited: Some(true),
        cause: Cause::InsufficientWorkspace,
        summary: "an operation needs more scratch memory than the workspace limit",
        hint: "Raise --workspace, or leave it out.",
    },
    Rule {
        text: "FP32 GEMM is not supported",
        limited: None,
        cause: Cause::NoImplementation,
        summary: "TensorRT-RTX has no FP32 matrix product for this architecture",
        hint: "Build it in FP16.",
    },
    Rule {
        text: "Non-zero zero point is not supported",
        limited: None,
        cause: Cause::UnsupportedOperator,
        summary: "the model is quantised asymmetrically, which TensorRT does not support",
        hint: "Quantise it symmetrically, or build the unquantised model.",
    },
];
