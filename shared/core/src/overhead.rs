//! What a GPU spends on a process, apart from the plan that it runs.

use crate::estimate::Range;
use crate::size::MIB;
use crate::target::Target;

/// The CUDA context and TensorRT's own code, without cuDNN and cuBLAS.
pub fn context(_target: &Target) -> Range {
    Range { low: 100 * MIB, expected: 300 * MIB, high: 650 * MIB }
}
