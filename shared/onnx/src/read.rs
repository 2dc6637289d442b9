//! Walks `ModelProto`. The field numbers are those of `onnx.proto`.

use std::collections::HashSet;
use std::fs::File;

use trtfarm_core::file::RelativePath;
use trtfarm_core::shape::{Axis, Tensor};

use crate::protobuf::Value::{Number, Until};
use crate::protobuf::{Fault, Result};
use crate::{Model, Node};

pub type Reader = crate::protobuf::Reader<File>;

const MAX_TENSORS: usize = 100_000;
const ELEMENT_TYPES: &str = "undefined float32 uint8 int8 uint16 int16 int32 int64 string bool \
    float16 float64 uint32 uint64 complex64 complex128 bfloat16 float8e4m3fn float8e4m3fnuz \
    float8e5m2 float8e5m2fnuz uint4 int4 float4e2m1";

pub fn element_type(number: u64) -> String {
    let name = ELEMENT_TYPES.split(' ').nth(number as usize);
    name.map_or_else(|| format!("type{number}"), str::to_owned)
}

pub fn element_number(name: &str) -> Option<u64> {
    ELEMENT_TYPES.split(' ').position(|own| own == name).map(|number| number as u64)
}

pub fn model(file: File, length: u64) -> Result<Model> {
    let mut model = Model::default();
    let mut has_graph = false;
    let mut has_opset = false;
    Reader::new(file).message(length, |reader, field| match (field.number, field.value) {
        (2, Until(end)) => reader.text(end).map(|producer| model.producer = producer),
        (7, Until(end)) => {
            has_graph = true;
            graph(reader, end, &mut model, true)
        }
        (8, Until(end)) => {
            has_opset = true;
            opset(reader, end, &mut model)
        }
        (14, Until(end)) => property(reader, end, &mut model),
        (25, Until(end)) => {
            reader.message(end, |reader, field| match (field.number, field.value) {
                (7, Until(end)) => node(reader, end, &mut model).map(drop),
                _ => Ok(()),
            })
        }
        _ => Ok(()),
    })?;
    // The operator sets follow the graph, so a file cut exactly between fields lacks them.
    if !has_graph || !has_opset {
        return Err(Fault::CutShort(None));
    }
    if model.outputs.is_empty() {
        let hint = "Export it again with its outputs.";
        return Err(Fault::Unusable { why: "has no outputs".into(), hint });
    }
    Ok(model)
}

fn property(reader: &mut Reader, end: u64, model: &mut Model) -> Result<()> {
    const MAX_METADATA: u64 = 1 << 20;
    let held: usize = model.metadata.iter().map(|(key, value)| key.len() + value.len() + 64).sum();
    let fits = held as u64 + reader.distance(end) <= MAX_METADATA;
    let mut pair = [None, None];
    reader.message(end, |reader, field| {
        if let (number @ (1 | 2), Until(end), true) = (field.number, field.value, fits) {
            pair[number as usize - 1] = Some(reader.text(end)?);
        }
        Ok(())
    })?;
    let [key, value] = pair;
    model.metadata.extend(key.map(|key| (key, value.unwrap_or_default())));
    Ok(())
}

fn opset(reader: &mut Reader, end: u64, model: &mut Model) -> Result<()> {
    let mut domain = String::new();
    let mut version = None;
    reader.message(end, |reader, field| {
        match (field.number, field.value) {
            (1, Until(end)) => domain = reader.text(end)?,
            (2, Number(number)) => version = Some(number),
            _ => {}
        }
        Ok(())
    })?;
    if ["", "ai.onnx"].contains(&domain.as_str()) {
        model.opset = version;
    }
    Ok(())
}

fn graph(reader: &mut Reader, end: u64, model: &mut Model, is_main: bool) -> Result<()> {
    let mut weights = HashSet::new();
    reader.message(end, |reader, field| {
        match (field.number, field.value) {
            (1, Until(end)) => {
                let (node, input) = node(reader, end, model)?;
                match node.operator.as_str() {
                    "Conv" | "ConvTranspose" if is_main => model.convolved.extend(input),
                    "Gemm" | "MatMul" if is_main => model.multiplied.extend(input),
                    _ => {}
                }
                if !node.outputs.is_empty() {
                    model.nodes.push(node);
                }
            }
            (5, Until(end)) => {
                weights.insert(tensor(reader, end, model)?);
            }
            (15, Until(end)) => weights.extend(sparse_tensor(reader, end, model)?),
            (11..=13, Until(end)) if is_main => {
                if model.inputs.len() + model.outputs.len() >= MAX_TENSORS {
                    return Err(crate::protobuf::too_large("100,000 inputs and outputs"));
                }
                let value = value_info(reader, end, model)?;
                match field.number {
                    11 => model.inputs.push(value),
                    12 => model.outputs.push(value),
                    _ => {}
                }
            }
            _ => {}
        }
        Ok(())
    })?;
    if is_main {
        model.inputs.retain(|input| !weights.contains(&input.name));
        let inputs = &model.inputs;
        model.shapeless.retain(|name| inputs.iter().any(|input| input.name == *name));
        model.multiplied.retain(|name| !weights.contains(name));
    }
    Ok(())
}

/// Notes a node's operator, and returns the node with its first input.
fn node(reader: &mut Reader, end: u64, model: &mut Model) -> Result<(Node, Option<String>)> {
    let mut node = Node::default();
    let mut first_input = None;
    reader.message(end, |reader, field| {
        match (field.number, field.value) {
            (1, Until(end)) if first_input.is_none() => first_input = Some(reader.text(end)?),
            (2, Until(end)) => node.outputs.push(reader.text(end)?),
            (3, Until(end)) => node.name = reader.text(end)?,
            (4, Until(end)) => {
                node.operator = reader.text(end)?;
                *model.operators.entry(node.operator.clone()).or_default() += 1;
            }
            (5, Until(end)) => attribute(reader, end, model)?,
            _ => {}
        }
        Ok(())
    })?;
    Ok((node, first_input))
}

fn attribute(reader: &mut Reader, end: u64, model: &mut Model) -> Result<()> {
    reader.message(end, |reader, field| match (field.number, field.value) {
        (5 | 10, Until(end)) => tensor(reader, end, model).map(drop),
        (6 | 11, Until(end)) => graph(reader, end, model, false),
        (22 | 23, Until(end)) => sparse_tensor(reader, end, model).map(drop),
        _ => Ok(()),
    })
}

fn sparse_tensor(reader: &mut Reader, end: u64, model: &mut Model) -> Result<Vec<String>> {
    let mut names = Vec::new();
    reader.message(end, |reader, field| match (field.number, field.value) {
        (1 | 2, Until(end)) => tensor(reader, end, model).map(|name| names.push(name)),
        _ => Ok(()),
    })?;
    Ok(names)
}

/// Notes a tensor's size and its external file, and returns its name.
fn tensor(reader: &mut Reader, end: u64, model: &mut Model) -> Result<String> {
    const EXTERNAL: u64 = 1;
    let mut name = String::new();
    let mut dtype = 0;
    let mut count = 1u64;
    let mut is_external = false;
    let mut stored = ExternalData::default();
    reader.message(end, |reader, field| {
        match (field.number, field.value) {
            (1, Number(size)) => count = count.saturating_mul(size),
            (1, Until(end)) => count = count.saturating_mul(reader.product(end)?),
            (2, Number(number)) => dtype = number,
            (8, Until(end)) => name = reader.text(end)?,
            (13, Until(end)) => stored.read_entry(reader, end)?,
            (14, Number(location)) => is_external = location == EXTERNAL,
            _ => {}
        }
        Ok(())
    })?;
    let total = model.weights.entry(element_type(dtype)).or_default();
    *total = total.saturating_add(count);
    if is_external {
        let path: RelativePath = stored.location.parse().map_err(|_| Fault::Unusable {
            why: format!("keeps `{name}` in `{}`, which is outside its folder", stored.location),
            hint: "Save it again with a relative `location` in or below the model's folder.",
        })?;
        let needed = model.external.entry(path).or_default();
        *needed = stored.offset.saturating_add(stored.length).max(*needed);
        model.backslashes.append(&mut stored.backslashes);
    }
    Ok(name)
}

/// Where an external tensor's bytes are.
#[derive(Default)]
pub struct ExternalData {
    pub location: String,
    pub offset: u64,
    pub length: u64,
    backslashes: Vec<u64>,
}

impl ExternalData {
    pub fn read_entry(&mut self, reader: &mut Reader, end: u64) -> Result<()> {
        let mut key = String::new();
        let mut value = Vec::new();
        let mut value_end = 0;
        reader.message(end, |reader, field| {
            match (field.number, field.value) {
                (1, Until(end)) => key = reader.text(end)?,
                (2, Until(end)) => (value, value_end) = (reader.bytes(end)?, end),
                _ => {}
            }
            Ok(())
        })?;
        let text = String::from_utf8_lossy(&value).into_owned();
        match key.as_str() {
            "location" => {
                let positions = (value_end - value.len() as u64..).zip(&value);
                self.backslashes =
                    positions.filter(|(_, b)| **b == b'\\').map(|(at, _)| at).collect();
                self.location = text;
            }
            "offset" => self.offset = text.parse().map_err(|_| Fault::Malformed)?,
            "length" => self.length = text.parse().map_err(|_| Fault::Malformed)?,
            _ => {}
        }
        Ok(())
    }
}

pub fn value_info(reader: &mut Reader, end: u64, model: &mut Model) -> Result<Tensor> {
    let mut value = Tensor { name: String::new(), dtype: "non-tensor".into(), axes: Vec::new() };
    reader.message(end, |reader, field| match (field.number, field.value) {
        (1, Until(end)) => reader.text(end).map(|name| value.name = name),
        (2, Until(end)) => reader.message(end, |reader, field| match (field.number, field.value) {
            (1, Until(end)) => tensor_type(reader, end, model, &mut value),
            _ => Ok(()),
        }),
        _ => Ok(()),
    })?;
    Ok(value)
}

fn tensor_type(reader: &mut Reader, end: u64, model: &mut Model, value: &mut Tensor) -> Result<()> {
    let mut has_shape = false;
    reader.message(end, |reader, field| {
        match (field.number, field.value) {
            (1, Number(number)) => value.dtype = element_type(number),
            (2, Until(end)) => {
                has_shape = true;
                reader.message(end, |reader, field| match (field.number, field.value) {
                    (1, Until(end)) => axis(reader, end, model).map(|axis| value.axes.push(axis)),
                    _ => Ok(()),
                })?
            }
            _ => {}
        }
        Ok(())
    })?;
    if !has_shape {
        model.shapeless.insert(value.name.clone());
    }
    Ok(())
}

fn axis(reader: &mut Reader, end: u64, model: &mut Model) -> Result<Axis> {
    let mut axis = Axis::Unnamed;
    reader.message(end, |reader, field| {
        match (field.number, field.value) {
            (1, Number(size)) if size as i64 >= 0 => axis = Axis::Fixed(size),
            (2, Until(end)) => {
                let name = reader.text(end)?;
                if !name.is_empty() {
                    model.axis_names.push((name.clone(), field.at));
                    axis = Axis::Named(name);
                }
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(axis)
}
