//! Made-up inputs that a model will take. They are the same on every host.

use std::collections::BTreeMap;

use trtfarm_core::benchmark::Corner;
use trtfarm_core::options::Options;
use trtfarm_core::shape::{Axis, Extent, Profile, Tensor};
use trtfarm_core::{Code, Digest, Problem, Result};

use crate::{Array, Dtype};

/// Integers index tables of unknown size, so there are narrower ranges to fall back on. Each is the
/// lowest value and how many there are.
const INTEGER_RANGES: [(u64, u64); 4] = [(1, 99), (0, 2), (1, 1), (0, 1)];
pub const VARIANTS: usize = INTEGER_RANGES.len();
/// The variant whose integers are 0 or 1.
pub const ZEROS_AND_ONES: usize = 1;
const PIECE_ELEMENTS: usize = 1 << 16;

/// One place to run a plan: a profile, and a shape for each input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Point {
    pub profile: usize,
    pub shapes: Vec<Vec<u64>>,
    /// What each shape tensor holds there.
    pub values: BTreeMap<String, Vec<u64>>,
}

impl Point {
    /// The array for `input`, if it is a shape tensor.
    pub fn shape_tensor(&self, input: &Tensor, shape: &[u64]) -> Result<Option<Array>> {
        let Some(values) = self.values.get(&input.name) else { return Ok(None) };
        let values = values.iter().map(|value| *value as f64);
        Ok(Some(Array::from_values(
            &input.name,
            Dtype::parse(&input.dtype)?,
            shape.to_vec(),
            values,
        )))
    }

    pub fn arrays(&self, inputs: &[Tensor], variant: usize) -> Result<Vec<Array>> {
        let make = |(input, shape): (&Tensor, &Vec<u64>)| match self.shape_tensor(input, shape)? {
            Some(sizes) => Ok(sizes),
            None => array(input, shape, variant),
        };
        inputs.iter().zip(&self.shapes).map(make).collect()
    }

    pub fn elements(&self) -> u64 {
        let count =
            |shape: &Vec<u64>| shape.iter().fold(1u64, |count, axis| count.saturating_mul(*axis));
        self.shapes.iter().map(count).fold(0, u64::saturating_add)
    }
}

/// The extent of each axis of `input` under `profile`.
pub fn extents(input: &Tensor, profile: Option<&Profile>) -> Result<Vec<Extent>> {
    if let Some(shape) = profile.and_then(|profile| profile.get(&input.name)) {
        return Ok(shape.0.clone());
    }
    let fixed =
        |axis: &Axis| if let Axis::Fixed(size) = axis { Some(Extent::fixed(*size)) } else { None };
    input.axes.iter().map(fixed).collect::<Option<_>>().ok_or_else(|| {
        Problem::new(Code::BadShapes, format!("input `{}` has no shape to run at", input.name))
            .hint("Give it one with --shape.")
    })
}

/// The point of one profile that has the `end` of every range.
fn point(
    inputs: &[Tensor],
    options: &Options,
    profile: usize,
    end: fn(&Extent) -> u64,
) -> Result<Point> {
    let sizes = |axes: &[Extent]| Vec::from_iter(axes.iter().map(end));
    let shape = |input| Ok(sizes(&extents(input, options.profiles.get(profile))?));
    Ok(Point {
        profile,
        shapes: inputs.iter().map(shape).collect::<Result<_>>()?,
        values: options.values.iter().map(|(name, it)| (name.clone(), sizes(&it.0))).collect(),
    })
}

/// The shapes that the first profile is tuned for.
pub fn tuned(inputs: &[Tensor], options: &Options) -> Result<Point> {
    point(inputs, options, 0, |extent| extent.opt)
}

/// One corner of one profile.
pub fn at(inputs: &[Tensor], options: &Options, profile: usize, corner: Corner) -> Result<Point> {
    let end: fn(&Extent) -> u64 = match corner {
        Corner::Smallest => |extent| extent.min,
        Corner::Tuned => |extent| extent.opt,
        Corner::Largest => |extent| extent.max,
    };
    point(inputs, options, profile, end)
}

/// The smallest and the largest shapes of each profile.
pub fn corners(inputs: &[Tensor], options: &Options) -> Result<Vec<Point>> {
    let mut points = Vec::new();
    for profile in 0..options.profiles.len().max(1) {
        points.push(point(inputs, options, profile, |extent| extent.min)?);
        points.push(point(inputs, options, profile, |extent| extent.max)?);
    }
    points.dedup();
    Ok(points)
}

/// How many of the [`VARIANTS`] differ for these inputs.
pub fn variants(inputs: &[Tensor]) -> usize {
    if inputs.iter().any(|input| input.dtype.contains("int")) { VARIANTS } else { 1 }
}

/// The corners that a CPU can run, smallest first. It needs gigabytes for larger inputs, which
/// only the device is given.
pub fn affordable(mut corners: Vec<Point>) -> Vec<Point> {
    const MOST_ELEMENTS: u64 = 32 << 20;
    corners.sort_by_key(Point::elements);
    let limit = MOST_ELEMENTS.max(corners[0].elements());
    corners.retain(|corner| corner.elements() <= limit);
    corners
}

pub fn array(input: &Tensor, shape: &[u64], variant: usize) -> Result<Array> {
    let dtype = Dtype::parse(&input.dtype)?;
    Ok(Array::from_values(&input.name, dtype, shape.to_vec(), values(input, dtype, shape, variant)))
}

/// The bytes of [`array`] in small pieces, so that a large input never has to be in memory.
pub fn pieces(
    input: &Tensor,
    shape: &[u64],
    variant: usize,
) -> Result<impl Iterator<Item = Vec<u8>> + use<>> {
    let dtype = Dtype::parse(&input.dtype)?;
    let mut values = values(input, dtype, shape, variant);
    let count = shape.iter().fold(1u64, |count, axis| count.saturating_mul(*axis));
    Ok((0..count).step_by(PIECE_ELEMENTS).map(move |start| {
        let length = (count - start).min(PIECE_ELEMENTS as u64);
        Array::from_values("", dtype, vec![length], values.by_ref()).bytes
    }))
}

/// Floats are uniform in [0, 1), where logarithms and roots are defined. Integers follow what their
/// names suggest.
fn values(
    input: &Tensor,
    dtype: Dtype,
    shape: &[u64],
    variant: usize,
) -> impl Iterator<Item = f64> + use<> {
    let name = input.name.to_lowercase();
    let named = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let mut state = u64::from_str_radix(&Digest::of(&input.name).short(), 16).unwrap_or(1);
    let (lowest, span) = INTEGER_RANGES[variant % VARIANTS];
    let row = shape.last().copied().unwrap_or(1).max(1);
    let ones = dtype == Dtype::Bool || named(&["mask"]);
    let zeros = named(&["token_type", "segment"]);
    let positions = named(&["position"]);
    (0..).map(move |index: u64| {
        // Knuth's 64-bit linear congruential generator, of which only the high bits are used.
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let random = state >> 40;
        match dtype {
            _ if ones => 1.0,
            _ if dtype.is_float() => random as f64 / f64::from(1 << 24),
            _ if zeros => 0.0,
            _ if positions && variant == 0 => (index % row) as f64,
            Dtype::Uint8 if variant == 0 => (random % 256) as f64,
            _ => (lowest + random % span) as f64,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn input(name: &str, dtype: &str) -> Tensor {
        Tensor { name: name.into(), dtype: dtype.into(), axes: vec![Axis::Unnamed, Axis::Fixed(3)] }
    }

    #[test]
    fn a_transformers_inputs_are_valid_ones() {
        let values =
            |name| array(&input(name, "int64"), &[2, 3], 0).unwrap().values().collect::<Vec<_>>();
        assert_eq!(values("attention_mask"), [1.0; 6]);
        assert_eq!(values("token_type_ids"), [0.0; 6]);
        assert_eq!(values("position_ids"), [0.0, 1.0, 2.0, 0.0, 1.0, 2.0]);
        let ids = values("input_ids");
        assert!(
            ids.iter().all(|id| (1.0..100.0).contains(id))
                && ids[0] != ids[1]
                && ids == values("input_ids")
        );
    }

    #[test]
    fn small_pieces_make_up_the_whole() {
        let input = input("x", "float32");
        let pieces: Vec<_> = pieces(&input, &[50_000, 3], 0).unwrap().collect();
        assert_eq!(pieces.len(), 3);
        assert!(pieces.concat() == array(&input, &[50_000, 3], 0).unwrap().bytes);
    }

    #[test]
    fn each_profile_is_run_at_both_ends_once() {
        let profiles =
            ["1..4..8x3", "2x3"].map(|shape| Profile::from([("x".into(), shape.parse().unwrap())]));
        let options = Options { profiles: profiles.into(), ..Options::default() };
        let points = corners(&[input("x", "float32")], &options).unwrap();
        let batches: Vec<_> =
            points.iter().map(|point| (point.profile, point.shapes[0][0])).collect();
        assert_eq!(batches, [(0, 1), (0, 8), (1, 2)]);
    }
}
