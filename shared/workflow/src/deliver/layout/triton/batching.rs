//! Whether Triton may merge requests to a plan, and how many.
//!
//! Triton joins the inputs along their first axis, and cuts each output along its own. It checks
//! little, so where that axis is no batch, one caller gets another's rows.

use trtfarm_core::record::Manifest;
use trtfarm_core::shape::{Axis, Extent, Profile, Tensor};

use crate::deliver::layout::signature::{Signature, admits, extents};

#[derive(Debug, PartialEq)]
pub enum FirstAxis {
    /// It is one and the same axis in every input and output.
    Batch,
    /// It may be, for all that is known. The text says what is not.
    Unproven(String),
    /// It is not, for this reason, although each of them varies.
    Other(String),
    /// This tensor has a first axis of one size, or none.
    Fixed(String),
}

pub fn first_axis(manifest: &Manifest) -> FirstAxis {
    let Signature { inputs, outputs, .. } = Signature::of_all_profiles(manifest);
    let options = &manifest.spec.options;
    let (Some(first), false) = (inputs.first(), outputs.is_empty()) else {
        return FirstAxis::Unproven("the farm does not know its inputs and outputs".into());
    };
    let is_fixed = |it: &&Tensor| matches!(it.axes.first(), None | Some(Axis::Fixed(_)));
    if let Some(fixed) = inputs.iter().chain(&outputs).find(is_fixed) {
        return FirstAxis::Fixed(fixed.name.clone());
    }
    if let Some(name) = options.values.keys().next() {
        return FirstAxis::Other(format!("`{name}` is a shape tensor"));
    }
    let batch = |input: &Tensor, profile: &Profile| {
        profile.get(&input.name).and_then(|shape| shape.0.first()).map(|it| (it.min, it.max))
    };
    let differs =
        |input: &&Tensor| options.profiles.iter().any(|it| batch(input, it) != batch(first, it));
    if let Some(other) = inputs.iter().find(differs) {
        let why = format!("the first axes of `{}` and `{}` differ in size", first.name, other.name);
        return FirstAxis::Other(why);
    }

    // TensorRT was asked with the same size for every input, so only their names can tie them.
    let named = match manifest.product.keeps_first_axis {
        Some(false) => {
            return FirstAxis::Other("an output does not have one row for each input row".into());
        }
        Some(true) => Vec::from_iter(&inputs[1..]),
        None => inputs[1..].iter().chain(&outputs).collect(),
    };
    let is_batch = |axis: &Axis| matches!(axis, Axis::Named(_)) && *axis == first.axes[0];
    if let Some(other) = named.iter().find(|tensor| !is_batch(&tensor.axes[0])) {
        return FirstAxis::Unproven(format!(
            "nothing shows that `{}` and `{}` have the same first axis",
            first.name, other.name
        ));
    }
    match named.into_iter().chain([first]).find(|it| it.axes[1..].iter().any(is_batch)) {
        Some(other) => FirstAxis::Other(format!("`{}` has its first axis twice", other.name)),
        None => FirstAxis::Batch,
    }
}

/// The batches that some of a plan's profiles take, if its first axis is a batch.
#[derive(Debug, PartialEq)]
pub struct Batches {
    /// Every batch up to this fits a profile, whatever the shape of the requests that it merges.
    /// It is 0 where a limit would leave a profile with no use.
    pub safe: u64,
    pub largest: u64,
}

/// `None` if the plan's shapes are not known.
pub fn batches(manifest: &Manifest, profiles: &[Profile]) -> Option<Batches> {
    let mut ranges: Vec<(Extent, Vec<Extent>)> = Vec::new();
    for profile in profiles {
        let mut batch = None;
        let mut item = Vec::new();
        for input in &manifest.product.inputs {
            let extents = extents(input, std::slice::from_ref(profile));
            let (first, rest) = extents.split_first()?;
            batch = Some(*first);
            item.extend(rest);
        }
        ranges.push((batch?, item));
    }
    let limit_for = |item: &[Extent]| {
        let covers = |other: &[Extent]| {
            other.iter().zip(item).all(|(wide, it)| admits(*wide, it.min) && admits(*wide, it.max))
        };
        let usable = || ranges.iter().filter(|(_, other)| covers(other)).map(|(batch, _)| *batch);
        let mut reached = 0;
        while let Some(next) = usable().find(|batch| admits(*batch, reached + 1)) {
            reached = next.max;
        }
        reached
    };
    let limit = ranges.iter().map(|(_, item)| limit_for(item)).min()?;
    let uses_all = ranges.iter().all(|(batch, _)| batch.min <= limit);
    let largest = ranges.iter().map(|(batch, _)| batch.max).max()?;
    Some(Batches { safe: if uses_all { limit } else { 0 }, largest })
}
