//! Which precisions and batches a tuning tries, and the settings that each comes to.

use trtfarm_core::batch::BatchAxis;
use trtfarm_core::limits::Limits;
use trtfarm_core::precision::Precision;
use trtfarm_core::record::Level;
use trtfarm_core::tune::Goal;
use trtfarm_onnx::Model;

use crate::build::profiles_of;
use crate::settings::{BuildSettings, MaxBatch};

const USUAL_BATCHES: [u64; 4] = [1, 8, 32, 128];

/// What the user has said. Lists that are empty are filled in to suit the model.
pub struct TuneSettings {
    pub precisions: Vec<Precision>,
    pub batches: Vec<u64>,
    pub limits: Limits,
    pub goal: Goal,
}

impl TuneSettings {
    /// The highest first, so that a lower one must earn its place.
    pub(super) fn precisions_for(&self, base: &BuildSettings, model: &Model) -> Vec<Precision> {
        if self.precisions.is_empty() && model.precision() != Precision::Fp32 {
            return vec![model.precision()];
        }
        let is_usual = |precision: &Precision| match precision {
            Precision::Fp32 | Precision::Fp16 => true,
            Precision::Bf16 => false,
            Precision::Int8 => base.plan.is_calibrated(),
        };
        let is_wanted = |it: &Precision| match self.precisions.is_empty() {
            true => is_usual(it),
            false => self.precisions.contains(it),
        };
        let all = [Precision::Fp32, Precision::Fp16, Precision::Bf16, Precision::Int8];
        all.into_iter().filter(is_wanted).collect()
    }

    /// The smallest first. `None` stands for the shapes that `base` gives, if they settle the batch.
    pub(super) fn batches_for(&self, base: &BuildSettings, model: &Model) -> Vec<Option<u64>> {
        let mut batches = self.batches.clone();
        if batches.is_empty() {
            let has_batch = BatchAxis::of_model(&model.inputs, base.search.batch_dim.as_deref());
            let is_settled = base.search.max_batch.is_none()
                && profiles_of(&base.plan, &model.inputs, None, None).is_ok();
            if has_batch.is_err() || is_settled {
                return vec![None];
            }
            batches.extend(USUAL_BATCHES);
        }
        batches.sort_unstable();
        batches.dedup();
        batches.into_iter().map(Some).collect()
    }
}

/// What `build` would be given for one candidate of `model`.
pub(super) fn settings_of(
    base: &BuildSettings,
    model: &Model,
    precision: Precision,
    batch: Option<MaxBatch>,
    max_error: Option<f64>,
) -> BuildSettings {
    let mut settings = base.clone();
    let plan = &mut settings.plan;
    plan.options.precision = Some(precision);
    plan.best = false;
    // TensorRT then has FP16 for the layers that INT8 does not suit, which is never slower.
    plan.fp16_fallback = precision == Precision::Int8 && plan.is_calibrated();
    if precision != Precision::Int8 {
        plan.calibration_data = None;
        plan.calibration_cache = None;
    }
    if precision == model.precision() {
        plan.options.keep_fp32.clear();
    }
    settings.search.max_batch = batch;
    settings.verify.require = Some(Level::Matched);
    settings.verify.tolerance = max_error.or(base.verify.tolerance);
    settings
}
