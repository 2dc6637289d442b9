//! Turns shapes and named axes into optimisation profiles.

use trtfarm_core::batch::BatchAxis;
use trtfarm_core::shape::{self, Axis, Extent, Named, Profile, Shape, Tensor};
use trtfarm_core::spec::Options;
use trtfarm_core::{Problem, Result};

use crate::Progress;
use crate::settings::PlanSettings;

/// The profiles that `plan` gives a model, whose batch goes up to `max_batch` if that is set.
pub fn profiles_of(
    plan: &PlanSettings,
    inputs: &[Tensor],
    max_batch: Option<u64>,
    batch_dim: Option<&str>,
) -> Result<Vec<Profile>> {
    let Some(most) = max_batch else { return profiles(plan, &plan.dim, Some(inputs)) };
    let axis = BatchAxis::of_model(inputs, batch_dim)?;
    let mut dims = plan.dim.clone();
    let inputs = axis.settle(inputs, &mut dims);
    let options = Options { profiles: profiles(plan, &dims, Some(&inputs))?, ..Options::default() };
    Ok(axis.set(&options, most).profiles)
}

/// One profile for each `--profile`, or else one. A recipe's `inputs` are not known here.
pub(super) fn profiles(
    plan: &PlanSettings,
    dims: &[Named<Extent>],
    inputs: Option<&[Tensor]>,
) -> Result<Vec<Profile>> {
    let one = |own: &Vec<Named<Shape>>| {
        let mut shapes = plan.shape.clone();
        let mut dims = dims.to_vec();
        for Named(name, shape) in own {
            let is_input =
                inputs.is_none_or(|inputs| inputs.iter().any(|input| input.name == *name));
            match shape.0[..] {
                [extent] if !is_input => {
                    dims.retain(|Named(other, _)| other != name);
                    dims.push(Named(name.clone(), extent));
                }
                _ => {
                    shapes.retain(|Named(other, _)| other != name);
                    shapes.push(Named(name.clone(), shape.clone()));
                }
            }
        }
        match inputs {
            Some(inputs) => shape::resolve(inputs, &shapes, &dims),
            None if dims.is_empty() => {
                Ok(shapes.into_iter().map(|Named(name, shape)| (name, shape)).collect())
            }
            None => Err(Problem::input("--dim needs an ONNX model, whose axes have names")
                .hint("Give a recipe --shape.")),
        }
    };
    let plain = [Vec::new()];
    let all = if plan.profile.is_empty() { &plain[..] } else { &plan.profile };
    all.iter().map(one).filter(|profile| !profile.as_ref().is_ok_and(Profile::is_empty)).collect()
}

/// A shape wins over a named axis. This tells of each axis whose size no input has got.
pub(super) fn warn_of_idle_dims(
    progress: &dyn Progress,
    dims: &[Named<Extent>],
    inputs: &[Tensor],
    profiles: &[Profile],
) {
    for Named(name, extent) in dims {
        let mut got = Vec::new();
        for input in inputs {
            let shapes = profiles.iter().filter_map(|profile| profile.get(&input.name));
            let axes = shapes.flat_map(|shape| input.axes.iter().zip(&shape.0));
            let own = axes.filter(|(axis, _)| matches!(axis, Axis::Named(own) if own == name));
            got.extend(own.map(|(_, size)| (&input.name, size)));
        }
        if let Some((input, size)) =
            got.first().filter(|_| got.iter().all(|(_, size)| *size != extent))
        {
            progress.warn(&format!(
                "`{name}={extent}` is not used: the shape of `{input}` sets that axis to {size}"
            ));
            progress.hint("A shape wins over a named axis. Change that shape, or take it out.");
        }
    }
}
