//! The builder settings that a tuning tries on its best candidate.

use crate::options::{Options, PreviewFeature, TacticSource};
use crate::target::{Capabilities, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    /// TensorRT times more kernels.
    HighestOptimizationLevel,
    /// TensorRT 8.5 compiles a transformer with dynamic shapes as later versions do.
    FasterDynamicShapes,
    /// cuDNN and cuBLAS can win a layer's timing and lose in the whole plan.
    WithoutLibraries,
}

impl Setting {
    pub const ALL: [Self; 3] =
        [Self::HighestOptimizationLevel, Self::FasterDynamicShapes, Self::WithoutLibraries];

    /// Whether it can make a difference for `target`, and `options` leave it open.
    pub fn is_worth_trying(self, options: &Options, target: &Target) -> bool {
        let tensorrt = Capabilities::of(target);
        match self {
            Self::HighestOptimizationLevel => {
                tensorrt.has_optimization_levels() && options.optimization_level.is_none()
            }
            Self::FasterDynamicShapes => {
                let mut axes = options.profiles.iter().flatten().flat_map(|(_, shape)| &shape.0);
                tensorrt.has_faster_dynamic_shapes_off()
                    && options.preview.is_empty()
                    && axes.any(|axis| axis.min != axis.max)
            }
            Self::WithoutLibraries => {
                tensorrt.enables_library_tactics() && options.tactic_sources.is_empty()
            }
        }
    }

    pub fn apply(self, options: &mut Options) {
        match self {
            Self::HighestOptimizationLevel => options.optimization_level = Some(5),
            Self::FasterDynamicShapes => {
                options.preview.insert(PreviewFeature::FasterDynamicShapes, true);
            }
            Self::WithoutLibraries => {
                options.tactic_sources.extend(TacticSource::LIBRARIES.map(|it| (it, false)));
            }
        }
    }
}
