//! Turns a traced graph into the figures of an [`Estimate`].

use std::cmp::Reverse;
use std::collections::HashSet;

use trtfarm_core::estimate::{Bounds, Buffer, Estimate, Range, Step};
use trtfarm_core::precision::Precision;

use super::arena::{self, MAX_STREAMS};
use super::graph::Element;
use super::operators::{Class, classify};
use super::program::{Program, SCRATCH, lower, stored_as};
use super::trace::{Origin, Trace};

/// The range around the expected figure, in percent of it.
const LOW: u64 = 72;
const HIGH: u64 = 140;

/// The upper end when a size was guessed.
const HIGH_WITH_GUESSES: u64 = 200;

fn percent(bytes: u64, share: u64) -> u64 {
    (u128::from(bytes) * u128::from(share) / 100).try_into().unwrap_or(u64::MAX)
}

fn sum(sizes: impl Iterator<Item = u64>) -> u64 {
    sizes.fold(0, u64::saturating_add)
}

pub fn summarise(trace: &Trace, precision: Option<Precision>) -> Estimate {
    let has_ranges = trace.operations.iter().any(|it| it.node.operator == "DequantizeLinear");
    let calibrated = precision.filter(|asked| *asked != Precision::Int8 || !has_ranges);
    let program = lower(trace, calibrated);
    let activations = activations(trace, &program);
    let (steps, peak_node, peak_tensors) = timeline(&program);
    let inputs = trace.values.iter().filter(|value| value.origin == Origin::Input);
    let io = inputs.chain(trace.outputs.iter().map(|id| &trace.values[*id]));
    let varying = trace.values.iter().filter(|value| !value.is_constant() && !value.is_guessed);
    let mut seen = HashSet::new();
    let guessed = trace.guessed.iter().filter(|name| seen.insert(**name));
    let floor = floor(trace, precision).min(activations.low);
    Estimate {
        weights: weights(trace, calibrated),
        io: sum(io.map(|value| value.fact.element.bytes(value.fact.elements()))),
        activations,
        // TensorRT-RTX compiles a network as one layer, so its activations are all workspace.
        workspace: Bounds { low: activations.low.saturating_sub(SCRATCH), high: activations.high },
        floor,
        peak_node,
        peak_tensors,
        largest_elements: varying.map(|value| value.fact.elements()).max().unwrap_or(0),
        data_dependent: guessed.map(|name| (*name).to_owned()).collect(),
        steps,
    }
}

fn activations(trace: &Trace, program: &Program) -> Range {
    let arena = |with_guesses: bool| {
        let size = |place: usize| {
            let block = &program.blocks[place];
            if block.is_io || block.is_guessed && !with_guesses { 0 } else { block.buffer.bytes }
        };
        let leases = arena::leases(program, MAX_STREAMS, size);
        match trace.has_batch_range {
            true => arena::slots(&leases),
            false => arena::slots(&leases).min(arena::first_fit(&leases)),
        }
    };
    let expected = arena(true);
    let (least, high) = match trace.guessed.is_empty() {
        true => (expected, HIGH),
        false => (arena(false).min(expected), HIGH_WITH_GUESSES),
    };
    Range { low: percent(least, LOW), expected, high: percent(expected, high) }
}

/// Every step, and the node and the tensors of the fullest.
fn timeline(program: &Program) -> (Vec<Step>, String, Vec<Buffer>) {
    let mut spans = vec![None; program.blocks.len()];
    for (index, kernel) in program.kernels.iter().enumerate() {
        let blocks = kernel.reads.iter().chain(&kernel.writes);
        for block in blocks.filter(|block| !program.blocks[**block].is_io) {
            spans[*block].get_or_insert((index, index)).1 = index;
        }
    }
    let buffers = || {
        program
            .blocks
            .iter()
            .zip(&spans)
            .filter_map(|(block, span)| Some((&block.buffer, (*span)?)))
    };
    let mut changes = vec![0i128; program.kernels.len() + 1];
    for (buffer, (first, last)) in buffers() {
        changes[first] += i128::from(buffer.bytes);
        changes[last + 1] -= i128::from(buffer.bytes);
    }
    let mut live = 0;
    let steps = program.kernels.iter().zip(changes).map(|(kernel, change)| {
        live += change;
        Step {
            node: kernel.node.label().to_owned(),
            operator: kernel.node.operator.clone(),
            live: u64::try_from(live).unwrap_or(u64::MAX).saturating_add(kernel.scratch),
            outputs: kernel.writes.iter().map(|at| program.blocks[*at].buffer.clone()).collect(),
        }
    });
    let steps: Vec<Step> = steps.collect();
    let peak = (0..steps.len()).min_by_key(|index| Reverse(steps[*index].live)).unwrap_or(0);
    let alive = buffers().filter(|(_, (first, last))| (*first..=*last).contains(&peak));
    let mut alive: Vec<Buffer> = alive.map(|(buffer, _)| buffer.clone()).collect();
    alive.sort_by_key(|buffer| Reverse(buffer.bytes));
    let node = steps.get(peak).map(|step| step.node.clone()).unwrap_or_default();
    (steps, node, alive)
}

/// The constants that something reads, each once, in the type that it is stored in.
fn weights(trace: &Trace, precision: Option<Precision>) -> u64 {
    let mut types = vec![None; trace.values.len()];
    for operation in &trace.operations {
        for (place, id) in operation.inputs.iter().enumerate() {
            let value = &trace.values[*id];
            let element = match (operation.node.operator.as_str(), place, &operation.outputs[..]) {
                ("Shape" | "Size", ..) => continue,
                ("QuantizeLinear" | "Cast", 0, [output]) => {
                    let converted = stored_as(&trace.values[*output], precision);
                    std::cmp::min_by_key(converted, value.fact.element, |element| element.bytes(2))
                }
                _ => stored_as(value, precision),
            };
            types[*id] = (value.origin == Origin::Weight).then_some(element);
        }
    }
    let stored = trace.values.iter().zip(types);
    sum(stored.filter_map(|(value, element)| Some(element?.bytes(value.fact.elements()))))
}

/// A size that no builder goes below: the largest result of a convolution or a product that a
/// later one reads whole, with only pointwise work between. A kernel needs all channels of such a
/// tensor, and more than one place of it, so neither neighbour can be fused past it. Depthwise
/// and 1×1 convolutions and the products of attention can be fused, and do not count as readers.
/// Two products can be in principle, so only half of what lies between them counts.
fn floor(trace: &Trace, precision: Option<Precision>) -> u64 {
    let mut is_result = vec![false; trace.values.len()];
    let mut floor = 0;
    let is_quantised = precision == Some(Precision::Int8)
        || trace.operations.iter().any(|it| it.node.operator == "QuantizeLinear");
    for operation in &trace.operations {
        let (Some(input), Some(output)) = (operation.inputs.first(), operation.outputs.first())
        else {
            continue;
        };
        let (value, class) = (&trace.values[*input], classify(operation, trace));
        let weights = operation.inputs.get(1).map(|id| &trace.values[*id]);
        let weights = weights.filter(|weights| weights.is_constant()).map(|it| &it.fact.shape);
        let share = match (operation.node.operator.as_str(), weights.map(Vec::as_slice)) {
            ("Conv", Some([_, (2..), window @ ..])) if window.iter().any(|size| *size > 1) => 100,
            ("MatMul" | "Gemm", Some(_)) => 50,
            _ => 0,
        };
        if is_result[*input] && !value.is_guessed {
            let element = if is_quantised { Element::INT8 } else { stored_as(value, precision) };
            floor = floor.max(percent(element.bytes(value.fact.elements()), share));
        }
        let result = &trace.values[*output];
        let passes = |id: &usize| {
            is_result[*id] && trace.values[*id].fact.elements() == result.fact.elements()
        };
        let is_made = match class {
            Class::Convolution | Class::Product => !result.is_constant(),
            Class::Pointwise | Class::View => operation.inputs.iter().any(passes),
            _ => false,
        };
        is_result[*output] = is_made && !trace.outputs.contains(output);
    }
    floor
}
