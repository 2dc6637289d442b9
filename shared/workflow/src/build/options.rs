//! Settles a build's options against its model, and then against its targets.

use std::collections::BTreeSet;

use trtfarm_core::options::io::value_count;
use trtfarm_core::options::{ALL_NAMES, DataType, Options, TensorFormat};
use trtfarm_core::precision::{Precision, misplaced_calibration};
use trtfarm_core::shape::{Axis, Extent, Named, Shape, Tensor};
use trtfarm_core::spec::{Role, Spec};
use trtfarm_core::target::Target;
use trtfarm_core::{Code, Problem, Result};
use trtfarm_diagnosis::lack_of;
use trtfarm_onnx::Model;

use crate::Progress;
use crate::settings::PlanSettings;

/// `plan` as it applies to `model`. Equal requests come out equal, however they were spelt.
pub fn settle(plan: &PlanSettings, model: &Model, progress: &dyn Progress) -> Result<PlanSettings> {
    let mut plan = plan.clone();
    check_shapeless(&plan, model, progress)?;
    if let Some(lists) = plan.by_position.take() {
        name_each(&mut plan.options, "--inputIOFormats", &lists.inputs, &model.inputs)?;
        name_each(&mut plan.options, "--outputIOFormats", &lists.outputs, &model.outputs)?;
        take_values_from_shapes(&mut plan, model)?;
    }
    settle_precision(&mut plan, model, progress)?;
    plan.options = model.interface().resolve(&plan.options)?;
    let Options { keep_fp32, layer_precisions, layer_output_types, .. } = &plan.options;
    let patterns = (keep_fp32.iter().map(|it| ("--keep-fp32", it)))
        .chain(layer_precisions.keys().map(|it| ("the layer precisions", it)))
        .chain(layer_output_types.keys().map(|it| ("the layer output types", it)));
    for (place, pattern) in patterns.filter(|(_, pattern)| *pattern != ALL_NAMES) {
        model.nodes_matching(place, pattern)?;
    }
    Ok(plan)
}

/// TensorRT takes an input that declares no shape for a scalar, and cannot be told otherwise.
fn check_shapeless(plan: &PlanSettings, model: &Model, progress: &dyn Progress) -> Result<()> {
    const HINT: &str = "Export the model again with that input's shape. Its axes may be dynamic.";
    let given = Vec::from_iter(plan.shape.iter().chain(plan.profile.iter().flatten()));
    for name in &model.shapeless {
        let what = format!("the input `{name}` declares no shape");
        if given.iter().any(|Named(input, _)| input == name) {
            let message = format!("{what}, not even its number of axes, so it cannot be given one");
            return Err(Problem::new(Code::BadShapes, message).hint(HINT));
        }
        progress.warn(&format!("{what}, so the plan takes it as a scalar"));
        progress.hint(HINT);
    }
    Ok(())
}

fn name_each(
    options: &mut Options,
    flag: &str,
    list: &[(Option<DataType>, TensorFormat)],
    tensors: &[Tensor],
) -> Result<()> {
    if list.len() > 1 && list.len() != tensors.len() {
        let (given, wanted) = (list.len(), tensors.len());
        return Err(Problem::input(format!("{flag} has {given} entries, for {wanted} tensors"))
            .hint("Give one for each, in the model's order, or one for all."));
    }
    for (tensor, (dtype, format)) in tensors.iter().zip(list.iter().cycle()) {
        // One entry for all is meant for the floats, and not for token ids beside them.
        let own = DataType::of_dtype(&tensor.dtype);
        let is_for_floats = dtype.is_some_and(|it| it.is_float() || it == DataType::Int8);
        if list.len() < tensors.len() && is_for_floats && !own.is_some_and(DataType::is_float) {
            continue;
        }
        options.io_precision.extend(dtype.map(|dtype| (tensor.name.clone(), dtype)));
        options.io_format.insert(tensor.name.clone(), *format);
    }
    Ok(())
}

/// A "shape" that is not the input's own, but has a size for each of its values, is those values.
fn take_values_from_shapes(plan: &mut PlanSettings, model: &Model) -> Result<()> {
    let is_values = |Named(name, shape): &mut Named<Shape>| {
        model.inputs.iter().any(|input| {
            let is_own_shape =
                matches!(input.axes[..], [Axis::Fixed(size)] if shape.0 == [Extent::fixed(size)]);
            input.name == *name && value_count(input) == Some(shape.0.len()) && !is_own_shape
        })
    };
    for shapes in std::iter::once(&mut plan.shape).chain(&mut plan.profile) {
        for Named(name, ranges) in shapes.extract_if(.., is_values) {
            if *plan.options.values.entry(name.clone()).or_insert(ranges.clone()) != ranges {
                let message = format!("the shape tensor `{name}` differs between profiles");
                return Err(Problem::new(Code::Unsupported, message).hint("Give it one range."));
            }
        }
    }
    Ok(())
}

fn settle_precision(plan: &mut PlanSettings, model: &Model, progress: &dyn Progress) -> Result<()> {
    let own = model.precision();
    let is_calibrated = plan.is_calibrated();
    if std::mem::take(&mut plan.best) {
        plan.fp16_fallback = is_calibrated || own == Precision::Int8;
        plan.options.precision =
            Some(if plan.fp16_fallback { Precision::Int8 } else { Precision::Fp16 });
        if !plan.fp16_fallback {
            progress.say("--best builds FP16: INT8 needs a quantised model, or calibration.");
        }
    }
    if is_calibrated && (plan.options.precision != Some(Precision::Int8) || own == Precision::Int8)
    {
        return Err(misplaced_calibration());
    }
    // Asking for what the model has anyway is the same request as not asking.
    plan.options.precision.take_if(|precision| *precision == own);
    // INT8 then follows from the calibration, or from the model's Q/DQ nodes.
    if plan.fp16_fallback && (is_calibrated || own == Precision::Int8) {
        plan.options.precision = Some(Precision::Fp16);
    }
    Ok(())
}

/// All that `target` cannot honour.
pub fn refusal(spec: &Spec, model: &Model, target: &Target) -> Option<Problem> {
    let answers = [spec.check_precision(model.precision(), target), spec.options.check(target)];
    answers.into_iter().filter_map(Result::err).reduce(Problem::and)
}

/// Refuses all that a target cannot honour, and tells of what makes no difference there.
pub fn check(
    spec: &Spec,
    model: &Model,
    targets: &[Target],
    progress: &dyn Progress,
) -> Result<()> {
    let mut told = Vec::new();
    let mut lacking = BTreeSet::new();
    for target in targets {
        if let Some(refusal) = refusal(spec, model, target) {
            return Err(refusal);
        }
        // It is no refusal, since a plugin may provide it, or TensorRT may fold it away.
        for operator in model.operators.keys().filter(|_| !spec.has(Role::Plugin)) {
            if let Some(advice) = lack_of(operator, target.flavor, target.tensorrt)
                && lacking.insert((operator, target.tensorrt))
            {
                let release = format!("{} {}", target.flavor.title(), target.tensorrt);
                progress
                    .warn(&format!("the model uses `{operator}`, which {release} does not have"));
                progress.hint(&advice);
            }
        }
        for remark in spec.options.in_force(target).1 {
            if !told.contains(&remark) {
                progress.idle_flag(remark.flag, &format!("for {target}: {}", remark.text));
                told.push(remark);
            }
        }
    }
    Ok(())
}
