//! Predicts a plan's memory from its graph.

use std::collections::BTreeMap;
use std::path::Path;

use trtfarm_core::estimate::Estimate;
use trtfarm_core::precision::Precision;
use trtfarm_core::{Code, Digest, Problem, Result};

/// A graph without its weights.
pub struct Outline;

impl Outline {
    /// Reads the model at `path`. Errors call it `shown`.
    pub fn open(_path: &Path, _shown: &str) -> Result<Self> {
        Ok(Self)
    }

    /// The same for two models that differ only in the values of their weights.
    pub fn digest(&self) -> Digest {
        Digest::of(b"")
    }

    /// The memory at `shapes`, which has every dynamic input. `precision` is the one asked for, if
    /// it is not the model's own. `library` is ONNX Runtime's.
    pub fn estimate(
        &self,
        _library: &Path,
        _shapes: &BTreeMap<String, Vec<u64>>,
        _precision: Option<Precision>,
    ) -> Result<Estimate> {
        Err(Problem::new(Code::Unsupported, "no estimate"))
    }
}
