//! Input shapes: the `--shape` and `--dim` syntax, and how it is applied to a model's inputs.

mod element;
mod expression;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::element::ElementType;
use crate::{Code, Problem, Result};
use trtfarm_base::problem::Detail;
use trtfarm_base::text::{did_you_mean, join, listing, shell_word};

/// TensorRT indexes a tensor with 32 bits. Past 2^31 elements in one, classic TensorRT refuses the
/// build. TensorRT-RTX reports too little memory, and starts to at about 98% of that.
pub const MAX_ELEMENTS: u64 = (1 << 31) / 32 * 31;

/// TensorRT before 10 holds each dimension in 32 bits.
const MAX_DIMENSION: u64 = i32::MAX as u64;

/// The sizes that one axis may take, and the one that the plan is tuned for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub min: u64,
    pub opt: u64,
    pub max: u64,
}

impl Extent {
    pub fn fixed(size: u64) -> Self {
        Self { min: size, opt: size, max: size }
    }
}

fn bad_shapes(message: String) -> Problem {
    Problem::new(Code::BadShapes, message)
}

impl FromStr for Extent {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        let refuse = |why: &str| {
            bad_shapes(format!("`{text}` {why}"))
                .hint("Write a size (8), a range (1..16), or a range with the size to tune for (1..8..16).")
        };
        let figures: Option<Vec<u64>> = text.split("..").map(|n| n.trim().parse().ok()).collect();
        let (min, opt, max) = match figures.as_deref() {
            Some(&[size]) => (size, size, size),
            Some(&[min, max]) => (min, max, max),
            Some(&[min, opt, max]) => (min, opt, max),
            _ => return Err(refuse("is not a size or a range")),
        };
        if min > opt || opt > max {
            return Err(refuse("does not go from smallest to largest"));
        }
        // A minimum of 0 is real: a decoder's cache starts empty.
        if max == 0 || max > MAX_DIMENSION {
            return Err(refuse(&format!("must reach a size from 1 to {MAX_DIMENSION}")));
        }
        Ok(Self { min, opt, max })
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { min, opt, max } = self;
        match (min == max, opt == max) {
            (true, _) => write!(f, "{min}"),
            (false, true) => write!(f, "{min}..{max}"),
            (false, false) => write!(f, "{min}..{opt}..{max}"),
        }
    }
}

/// An extent for each axis of one input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape(pub Vec<Extent>);

impl FromStr for Shape {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        // Shapes get pasted from Python and from Netron as well as typed.
        let bare = text.trim().trim_matches(['[', ']', '(', ')']).trim_end_matches(',');
        bare.split(['x', 'X', '×', ',']).map(str::parse).collect::<Result<_>>().map(Self)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&join(&self.0, "x"))
    }
}

serde_as_text!(Shape, "A size or a range for each axis, such as 1..8x3x640x640");

/// The shape of every dynamic input: one optimisation profile.
pub type Profile = BTreeMap<String, Shape>;

/// One `NAME=VALUE` argument.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Named<T>(pub String, pub T);

impl<T: FromStr<Err = Problem>> FromStr for Named<T> {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        // Names may hold `:` and `=`, values never do. The colon is trtexec's spelling.
        match text.rsplit_once('=').or_else(|| text.rsplit_once(':')) {
            Some((name, value)) if !name.trim().is_empty() => {
                Ok(Self(name.trim().to_owned(), value.parse()?))
            }
            _ => Err(bad_shapes(format!("`{text}` lacks a name"))
                .hint("Write it like `--shape images=1x3x640x640` or `--dim batch=1..8`.")),
        }
    }
}

/// One axis as a model declares it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum Axis {
    Fixed(u64),
    Named(String),
    /// Dynamic and nameless, or written as -1.
    Unnamed,
}

/// An input or output as a model declares it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Tensor {
    pub name: String,
    /// The element type, such as `float32`.
    pub dtype: String,
    pub axes: Vec<Axis>,
}

impl Tensor {
    pub fn is_dynamic(&self) -> bool {
        self.axes.iter().any(|axis| !matches!(axis, Axis::Fixed(_)))
    }

    /// Whether some dynamic axis has no name of its own, by which `--dim` could set it.
    pub fn needs_a_shape(&self) -> bool {
        self.axes.contains(&Axis::Unnamed) || !careless_names(self).is_empty()
    }
}

/// The bytes that `tensors` take at the largest shapes of `profile`, if their names and fixed
/// sizes settle that.
pub fn largest_bytes(tensors: &[Tensor], profile: &Profile) -> Option<u64> {
    let given = |tensor: &Tensor, index: usize| Some(profile.get(&tensor.name)?.0.get(index)?.max);
    let by_name = |wanted: &str| {
        let of = |tensor| {
            named_axes(tensor).find(|(_, name)| *name == wanted).and_then(|(i, _)| given(tensor, i))
        };
        tensors.iter().find_map(of)
    };
    let bytes = |tensor: &Tensor| {
        let mut bits = ElementType::named(&tensor.dtype).bits;
        for (index, axis) in tensor.axes.iter().enumerate() {
            let size = given(tensor, index).or_else(|| match axis {
                Axis::Fixed(size) => Some(*size),
                Axis::Named(name) => by_name(name),
                Axis::Unnamed => None,
            })?;
            bits = bits.checked_mul(size)?;
        }
        Some(bits.div_ceil(8))
    };
    tensors.iter().try_fold(0u64, |sum, tensor| sum.checked_add(bytes(tensor)?))
}

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes = self.axes.iter().map(|axis| match axis {
            Axis::Fixed(size) => size.to_string(),
            Axis::Named(name) => name.clone(),
            Axis::Unnamed => "?".into(),
        });
        write!(f, "{}: {} [{}]", self.name, self.dtype, join(axes, ", "))
    }
}

/// Whether an axis's name is a sum or a product of `others`, so that it needs no size of its own.
pub fn follows_from(name: &str, others: &[&str]) -> bool {
    let known =
        |other: &str| (other != name && others.contains(&other)).then(|| Extent::fixed(128));
    expression::evaluate(name, &known).is_some()
}

/// Applies `--shape` and `--dim` to a model's inputs. A shape wins over a dim.
///
/// Only dynamic inputs are in the result, so that equal requests are equal however they were
/// spelt.
pub fn resolve(
    inputs: &[Tensor],
    shapes: &[Named<Shape>],
    dims: &[Named<Extent>],
) -> Result<Profile> {
    let explain = |message: String, advice: String| {
        bad_shapes(message).hint(listing(&format!("{advice}The model's inputs are:"), inputs))
    };
    let shapes = by_name(shapes)?;
    let dims = by_name(dims)?;
    let input_names: Vec<&str> = inputs.iter().map(|input| input.name.as_str()).collect();
    if let Some(name) = shapes.keys().find(|name| !input_names.contains(name)) {
        return Err(explain(
            format!("the model has no input named `{name}`"),
            did_you_mean(name, input_names),
        ));
    }
    let axis_names: Vec<&str> = inputs.iter().flat_map(named_axes).map(|(_, name)| name).collect();
    if let Some(name) = dims.keys().find(|name| !axis_names.contains(name)) {
        return Err(explain(
            format!("no input has an axis named `{name}`"),
            did_you_mean(name, axis_names),
        ));
    }

    let given = |name: &str| dims.get(name).map(|extent| **extent);
    let mut profile = Profile::new();
    let mut unset = Vec::new();
    for input in inputs {
        let extent = |axis: &Axis| match axis {
            Axis::Fixed(size) => Some(Extent::fixed(*size)),
            // A name that is only a number is a placeholder.
            Axis::Named(name) if !name.contains(char::is_alphabetic) => given(name),
            Axis::Named(name) => {
                expression::evaluate(name, &given).filter(|it| it.max <= MAX_DIMENSION)
            }
            Axis::Unnamed => None,
        };
        let shape = match shapes.get(input.name.as_str()) {
            Some(&shape) => {
                check_fit(input, shape).map_err(|why| explain(why, String::new()))?;
                Some(shape.clone())
            }
            None => input.axes.iter().map(extent).collect::<Option<_>>().map(Shape),
        };
        match shape {
            Some(shape) if input.is_dynamic() => {
                profile.insert(input.name.clone(), shape);
            }
            Some(_) => {}
            None => unset.push(input),
        }
    }
    if unset.is_empty() {
        return Ok(profile);
    }
    let names = join(unset.iter().map(|input| format!("`{}`", input.name)), ", ");
    let flags = join(missing_flags(&unset, &dims), " ");
    let problem = explain(
        format!("dynamic axes of {names} have no size"),
        format!("Add `{flags}`, with a size (8) or a range (1..8) for each N. "),
    );
    Err(problem.detail(Detail::UnsetAxes(inputs.iter().map(Tensor::to_string).collect())))
}

fn by_name<T: PartialEq + fmt::Display>(given: &[Named<T>]) -> Result<BTreeMap<&str, &T>> {
    let mut values = BTreeMap::new();
    for Named(name, value) in given {
        if let Some(first) = values.insert(name.as_str(), value).filter(|first| *first != value) {
            return Err(bad_shapes(format!("`{name}` is set twice, to {first} and to {value}"))
                .hint("Set it once. A range such as 1..8 covers several sizes."));
        }
    }
    Ok(values)
}

fn named_axes(input: &Tensor) -> impl Iterator<Item = (usize, &str)> {
    input.axes.iter().enumerate().filter_map(|(index, axis)| match axis {
        Axis::Named(name) => Some((index, name.as_str())),
        _ => None,
    })
}

fn check_fit(input: &Tensor, shape: &Shape) -> Result<(), String> {
    let name = &input.name;
    if shape.0.len() != input.axes.len() {
        return Err(format!(
            "`{name}` has {} axes, and {shape} has {}",
            input.axes.len(),
            shape.0.len()
        ));
    }
    for (index, (axis, extent)) in input.axes.iter().zip(&shape.0).enumerate() {
        if let Axis::Fixed(size) = axis
            && *extent != Extent::fixed(*size)
        {
            return Err(format!(
                "axis {index} of `{name}` was exported with the fixed size {size}, so it cannot be \
                 {extent} unless the model is exported again"
            ));
        }
    }
    Ok(())
}

/// The flags that would settle these inputs: `--dim` where their axes have names of their own.
fn missing_flags(unset: &[&Tensor], dims: &BTreeMap<&str, &Extent>) -> Vec<String> {
    let mut flags = Vec::new();
    for input in unset {
        let new = if input.needs_a_shape() {
            let axes = input.axes.iter().map(|axis| match axis {
                Axis::Fixed(size) => size.to_string(),
                _ => "N".into(),
            });
            vec![format!("--shape {}", shell_word(&format!("{}={}", input.name, join(axes, "x"))))]
        } else {
            let names = named_axes(input).filter(|(_, name)| !dims.contains_key(name));
            names.map(|(_, name)| format!("--dim {}", shell_word(&format!("{name}=N")))).collect()
        };
        flags.extend(new.into_iter().filter(|flag| !flags.contains(flag)).collect::<Vec<_>>());
    }
    flags
}

/// Axis names that say only "unknown", or that one input uses twice.
fn careless_names(input: &Tensor) -> BTreeSet<&str> {
    let mut seen = BTreeSet::new();
    let placeholder = |name: &str| {
        !name.contains(char::is_alphabetic)
            || ["none", "unk", "unknown", "dynamic"].contains(&name.to_lowercase().as_str())
    };
    let names = named_axes(input).map(|(_, name)| name);
    names.filter(|name| !seen.insert(*name) || placeholder(name)).collect()
}

/// The axis names that TensorRT must not see. It forces axes of one name to be equal, which is
/// wrong where the name is a placeholder or where the user gave those axes different sizes.
pub fn misleading_names(inputs: &[Tensor], profiles: &[Profile]) -> BTreeSet<String> {
    let mut names: BTreeSet<&str> = inputs.iter().flat_map(careless_names).collect();
    for profile in profiles {
        let mut sizes = BTreeMap::new();
        for input in inputs {
            for (index, name) in named_axes(input) {
                let extent = profile.get(&input.name).and_then(|shape| shape.0.get(index));
                if *sizes.entry(name).or_insert(extent) != extent {
                    names.insert(name);
                }
            }
        }
    }
    names.into_iter().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests;
