//! Precisions, and which targets can honour them for which models.

use crate::target::Target;
use crate::version::Flavor;
use crate::{Code, Problem, Result};

words! {
    Precision, "precision" {
        Fp32 = "fp32",
        Fp16 = "fp16",
        Bf16 = "bf16",
        Int8 = "int8",
    }
}

/// Whether a target's TensorRT takes every type from the model. TensorRT-RTX 1.4 still has the
/// precision flags, and ignores them.
pub fn is_strongly_typed(target: &Target) -> bool {
    target.flavor == Flavor::Rtx || target.tensorrt.at_least(11, 0)
}

impl Precision {
    /// The error, relative to an output's size, that a sound plan stays well within. FP32 plans use
    /// TF32, whose mantissa is FP16's.
    pub fn tolerance(self) -> f64 {
        match self {
            Self::Fp32 => 0.01,
            Self::Fp16 => 0.03,
            Self::Bf16 => 0.1,
            Self::Int8 => 0.25,
        }
    }

    /// Refuses unless `target` would really build a model of precision `model` in this one.
    /// `calibrated` says whether INT8 ranges, or data for them, come with it.
    pub fn check(self, model: Self, calibrated: bool, target: &Target) -> Result<()> {
        let refuse = |why: String, hint: &str| {
            Err(Problem::new(Code::Unsupported, format!("cannot build {self} for {target}: {why}"))
                .hint(hint))
        };
        let has_bf16 = target.compute_capability.0 >= 8
            && (target.flavor == Flavor::Rtx || target.tensorrt.at_least(10, 0));
        match self {
            Self::Bf16 if !has_bf16 => {
                refuse("BF16 needs TensorRT 10 and compute capability 8.0".into(), "Use fp16.")
            }
            _ if self == model => Ok(()),
            Self::Int8 if is_strongly_typed(target) => refuse(
                "the model has no Q/DQ nodes, and that TensorRT does not calibrate".into(),
                "Quantise the model first, for example with NVIDIA ModelOpt.",
            ),
            Self::Int8 if !calibrated => refuse(
                "the model has no Q/DQ nodes and no calibration, so its ranges would be made up"
                    .into(),
                "Give --calibration-data or --calibration-cache, or quantise the model first.",
            ),
            // The agent converts the graph.
            Self::Fp16 if model == Self::Fp32 => Ok(()),
            Self::Fp32 => refuse(
                format!("the model is {model}"),
                "Leave out --precision, or export it in FP32.",
            ),
            _ if is_strongly_typed(target) => refuse(
                format!("that TensorRT takes the precision from the model, which is {model}"),
                "Export or convert the model in that precision, or leave out --precision.",
            ),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Precision::*;
    use crate::fixtures::{ahead_of_time, device};

    #[test]
    fn a_precision_is_real_or_refused() {
        let (rtx, eight, eleven) = (
            ahead_of_time("8.6", "1.4.0.76"),
            device("A10", 23, "8.6.1.6"),
            device("A10", 23, "11.0.0.1"),
        );
        for (asked, model, target, honoured) in [
            (Fp16, Fp32, &eight, true),
            (Fp16, Fp32, &eleven, true),
            (Bf16, Fp32, &eleven, false),
            (Fp16, Int8, &rtx, false),
            (Fp16, Fp16, &rtx, true),
            (Fp32, Fp16, &eight, false),
            (Bf16, Fp32, &eight, false),
            (Int8, Fp32, &eight, false),
            (Int8, Int8, &rtx, true),
        ] {
            assert_eq!(
                asked.check(model, false, target).is_ok(),
                honoured,
                "{asked} {model} {target}"
            );
        }
        assert!(Int8.check(Fp32, true, &eight).is_ok() && Int8.check(Fp32, true, &eleven).is_err());
    }
}
