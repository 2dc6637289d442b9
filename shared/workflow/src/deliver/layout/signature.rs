//! The shapes that a built plan takes, which are narrower than its model's.

use trtfarm_core::record::Manifest;
use trtfarm_core::shape::{Axis, Extent, Profile, Tensor};

pub struct Signature<'a> {
    /// An axis that takes one size only is fixed here.
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
    profiles: &'a [Profile],
}

impl<'a> Signature<'a> {
    /// Each axis spans the sizes of every profile, so not all of its shapes need be possible.
    pub fn of_all_profiles(manifest: &'a Manifest) -> Self {
        Self::new(manifest, &manifest.spec.options.profiles)
    }

    /// For a consumer that never switches profiles.
    pub fn of_first_profile(manifest: &'a Manifest) -> Self {
        Self::new(manifest, manifest.spec.options.profiles.get(..1).unwrap_or_default())
    }

    fn new(Manifest { product, .. }: &Manifest, profiles: &'a [Profile]) -> Self {
        let mut inputs = product.inputs.clone();
        for input in &mut inputs {
            let extents = extents(input, profiles);
            for (axis, extent) in input.axes.iter_mut().zip(extents) {
                if extent.min == extent.max {
                    *axis = Axis::Fixed(extent.max);
                }
            }
        }
        Self { inputs, outputs: product.outputs.clone(), profiles }
    }

    /// The sizes of each axis of `input`. Empty if they are not known.
    pub fn extents_of(&self, input: &Tensor) -> Vec<Extent> {
        extents(input, self.profiles)
    }

    /// The same for the first input, which is the image where there is one.
    pub fn first_extents(&self) -> Vec<Extent> {
        self.inputs.first().map(|input| self.extents_of(input)).unwrap_or_default()
    }
}

/// The sizes that `profiles` give to each axis of `input`. Empty if they are not known.
pub fn extents(input: &Tensor, profiles: &[Profile]) -> Vec<Extent> {
    let extent = |(index, axis): (usize, &Axis)| {
        let shapes = profiles.iter().filter_map(|profile| profile.get(&input.name));
        let given = shapes.filter_map(|shape| shape.0.get(index).copied());
        let span =
            given.reduce(|a, b| Extent { min: a.min.min(b.min), max: a.max.max(b.max), ..a });
        span.or(match axis {
            Axis::Fixed(size) => Some(Extent::fixed(*size)),
            _ => None,
        })
    };
    input.axes.iter().enumerate().map(extent).collect::<Option<_>>().unwrap_or_default()
}

pub fn admits(extent: Extent, size: u64) -> bool {
    (extent.min..=extent.max).contains(&size)
}

/// `8`, or `1 to 8`.
pub fn sizes(Extent { min, max, .. }: Extent) -> String {
    if min == max { max.to_string() } else { format!("{min} to {max}") }
}
