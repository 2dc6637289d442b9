//! Writes the model of one node that wraps a plan, and the parts that any model has.

use trtfarm_core::shape::{Axis, Tensor};
use trtfarm_core::version::ComputeCapability;
use trtfarm_core::{Code, Problem, Result};

use crate::protobuf::{nest, number};
use crate::read::element_number;

const DOMAIN: &str = "com.microsoft";
const IR_VERSION: u64 = 9;
const OPSET: u64 = 19;
/// `AttributeProto`'s types.
pub(crate) const INT: u64 = 2;
const STRING: u64 = 3;

pub(crate) fn text(field: u64, text: &str) -> Vec<u8> {
    nest(field, &[text.as_bytes()])
}

/// The model through which ONNX Runtime loads a plan, which is the file `plan` beside it.
/// `provider` is the execution provider that can load it.
pub fn ep_context(
    name: &str,
    plan: &str,
    provider: &str,
    capability: ComputeCapability,
    inputs: &[Tensor],
    outputs: &[Tensor],
) -> Result<Vec<u8>> {
    let string =
        |name, value: &str| nest(5, &[&text(1, name), &text(4, value), &number(20, STRING)]);
    let names = |field, tensors: &[Tensor]| -> Vec<u8> {
        tensors.iter().flat_map(|tensor| text(field, &tensor.name)).collect()
    };
    let node = nest(
        1,
        &[
            &names(1, inputs),
            &names(2, outputs),
            &text(3, name),
            &text(4, "EPContext"),
            &nest(5, &[&text(1, "embed_mode"), &number(3, 0), &number(20, INT)]),
            &string("ep_cache_context", plan),
            &string("hardware_architecture", &format!("{}{}", capability.0, capability.1)),
            &string("source", provider),
            &text(7, DOMAIN),
        ],
    );
    let values = |field, tensors: &[Tensor]| {
        tensors
            .iter()
            .map(|tensor| value(field, tensor))
            .collect::<Result<Vec<_>>>()
            .map(|all| all.concat())
    };
    let graph = nest(7, &[&node, &text(2, name), &values(11, inputs)?, &values(12, outputs)?]);
    let opsets = [nest(8, &[&number(2, OPSET)]), nest(8, &[&text(1, DOMAIN), &number(2, 1)])];
    Ok([number(1, IR_VERSION), text(2, "trtfarm"), graph, opsets.concat()].concat())
}

pub(crate) fn value(field: u64, Tensor { name, dtype, axes }: &Tensor) -> Result<Vec<u8>> {
    let element = element_number(dtype).ok_or_else(|| {
        Problem::new(Code::Unsupported, format!("ONNX has no type {dtype}, which `{name}` has"))
            .hint("Fetch it with --layout plan.")
    })?;
    let axis = |axis: &Axis| match axis {
        Axis::Fixed(size) => nest(1, &[&number(1, *size)]),
        Axis::Named(name) => nest(1, &[&text(2, name)]),
        Axis::Unnamed => nest(1, &[]),
    };
    let shape = nest(2, &[&axes.iter().flat_map(axis).collect::<Vec<u8>>()]);
    Ok(nest(field, &[&text(1, name), &nest(2, &[&nest(1, &[&number(1, element), &shape])])]))
}

/// A node that has the name of its output, and at most one integer attribute.
pub(crate) fn node(
    operator: &str,
    inputs: &[&str],
    output: &str,
    setting: Option<(&str, u64)>,
) -> Vec<u8> {
    let inputs = Vec::from_iter(inputs.iter().flat_map(|input| text(1, input)));
    let attribute = setting
        .map(|(name, value)| nest(5, &[&text(1, name), &number(3, value), &number(20, INT)]));
    nest(
        1,
        &[
            &inputs,
            &text(2, output),
            &text(3, output),
            &text(4, operator),
            &attribute.unwrap_or_default(),
        ],
    )
}
