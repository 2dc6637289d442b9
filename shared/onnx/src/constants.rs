//! A model's constants, apart from the rest of its graph, as a refit needs them. The field numbers
//! are those of `onnx.proto`.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::path::Path;

use trtfarm_base::digest::Hasher;
use trtfarm_core::file::RelativePath;
use trtfarm_core::refit::Refittable;
use trtfarm_core::{Digest, Result};

use crate::protobuf::Value::{Fixed, Number, Until};
use crate::protobuf::{self, Fault, Field};
use crate::read::{ExternalData, Reader, element_type};
use crate::{open_with_start, sniff};

/// The operators whose constant inputs TensorRT keeps as weights. Others, such as Clip and Resize,
/// may have a constant compiled into them, even one that TensorRT can refit in another place.
const WEIGHTED: [&str; 20] = [
    "Add",
    "BatchNormalization",
    "Cast",
    "Concat",
    "Conv",
    "ConvTranspose",
    "Div",
    "Expand",
    "Gather",
    "Gemm",
    "GroupNormalization",
    "Identity",
    "InstanceNormalization",
    "LayerNormalization",
    "MatMul",
    "Mul",
    "PRelu",
    "Reshape",
    "Sub",
    "Transpose",
];
/// The hexadecimal digits that are kept of each constant's digest.
const DIGITS: usize = 16;

/// An initializer of the main graph, or the tensor of one of its Constant nodes.
#[derive(Debug)]
pub struct Constant {
    pub name: String,
    pub dtype: String,
    /// Where its elements lie one after another, if they do.
    pub place: Option<Place>,
    digest: Digest,
}

#[derive(Debug)]
pub struct Place {
    /// An external file, beside the model. Otherwise they are in the model's own.
    pub file: Option<RelativePath>,
    pub offset: u64,
    pub length: u64,
}

pub struct Constants {
    pub all: Vec<Constant>,
    structure: Digest,
    /// The tensors that some operator reads which is not [`WEIGHTED`].
    compiled_in: HashSet<String>,
    /// The tensors that a BatchNormalization reads.
    pub normalising: HashSet<String>,
}

impl Constants {
    /// Reads every weight of the model at `path`, and holds none.
    pub fn read(path: &Path) -> Result<Self> {
        let shown = "the model";
        let (file, length, start) = open_with_start(path, shown)?;
        let mut walk = Walk { folder: path.parent().unwrap_or(path), found: Found::default() };
        walk.model(&mut Reader::new(file), length)
            .map_err(|fault| sniff::explain(fault, &start, length, shown))?;
        let Found { all, structure, compiled_in, normalising } = walk.found;
        Ok(Self { all, structure: structure.finish(), compiled_in, normalising })
    }

    /// What to keep with a plan of this model.
    pub fn record(&self) -> Refittable {
        Refittable { structure: self.structure, constants: self.all.iter().map(short).collect() }
    }

    /// The names of the weights that differ from those of an `earlier` model, or else why its plan
    /// cannot be given them.
    pub fn changed_since(&self, earlier: &Refittable) -> Result<Vec<String>, String> {
        if earlier.structure != self.structure || earlier.constants.len() != self.all.len() {
            return Err("the stored plan's graph differs in a name, a type or a node".into());
        }
        let mut changed = Vec::new();
        for (constant, _) in
            self.all.iter().zip(&earlier.constants).filter(|(it, old)| short(it) != **old)
        {
            let is_float = constant.dtype.contains("float");
            if !is_float || self.compiled_in.contains(&constant.name) {
                return Err(cannot_refit(&constant.name));
            }
            changed.push(constant.name.clone());
        }
        Ok(changed)
    }
}

pub fn cannot_refit(name: &str) -> String {
    format!("the constant `{name}` has changed, and TensorRT cannot refit it")
}

fn short(constant: &Constant) -> String {
    constant.digest.to_string()[..DIGITS].to_owned()
}

#[derive(Default)]
struct Found {
    all: Vec<Constant>,
    structure: Hasher,
    compiled_in: HashSet<String>,
    normalising: HashSet<String>,
}

struct Walk<'a> {
    folder: &'a Path,
    found: Found,
}

/// Adds a whole field to a digest.
fn hash_field(reader: &mut Reader, field: &Field, hasher: &mut Hasher) -> protobuf::Result<()> {
    hasher.update(&field.number.to_le_bytes());
    match field.value {
        Number(number) => hasher.update(&number.to_le_bytes()),
        Until(end) | Fixed(end) => {
            hasher.update(&reader.distance(end).to_le_bytes());
            reader.hash(end, hasher)?;
        }
    }
    Ok(())
}

impl Walk<'_> {
    fn model(&mut self, reader: &mut Reader, end: u64) -> protobuf::Result<()> {
        reader.message(end, |reader, field| match (field.number, field.value) {
            (7, Until(end)) => self.graph(reader, end),
            // The operator sets and the functions.
            (8 | 25, _) => hash_field(reader, &field, &mut self.found.structure),
            _ => Ok(()),
        })
    }

    fn graph(&mut self, reader: &mut Reader, end: u64) -> protobuf::Result<()> {
        reader.message(end, |reader, field| match (field.number, field.value) {
            (1, Until(end)) => self.node(reader, end),
            (5, Until(end)) => self.tensor(reader, end),
            // The inputs, the outputs and the sparse initializers.
            (11 | 12 | 15, _) => hash_field(reader, &field, &mut self.found.structure),
            _ => Ok(()),
        })
    }

    fn node(&mut self, reader: &mut Reader, end: u64) -> protobuf::Result<()> {
        let first = self.found.all.len();
        let mut texts: [Vec<String>; 4] = Default::default();
        reader.message(end, |reader, field| match (field.number, field.value) {
            (number @ 1..=4, Until(end)) => {
                texts[number as usize - 1].push(reader.text(end)?);
                Ok(())
            }
            (5, Until(end)) => self.attribute(reader, end),
            // The domain and the overload. What is left is documentation.
            (7 | 8, _) => hash_field(reader, &field, &mut self.found.structure),
            _ => Ok(()),
        })?;
        self.found.structure.update(format!("{texts:?}").as_bytes());
        let [inputs, outputs, _, operator] = texts;
        let operator = operator.concat();
        for constant in &mut self.found.all[first..] {
            constant.name = outputs.concat();
            if operator != "Constant" {
                self.found.compiled_in.insert(constant.name.clone());
            }
        }
        if operator == "BatchNormalization" {
            self.found.normalising.extend(inputs);
        } else if !WEIGHTED.contains(&operator.as_str()) {
            self.found.compiled_in.extend(inputs);
        }
        Ok(())
    }

    fn attribute(&mut self, reader: &mut Reader, end: u64) -> protobuf::Result<()> {
        reader.message(end, |reader, field| match (field.number, field.value) {
            (5, Until(end)) => self.tensor(reader, end),
            (13, _) => Ok(()),
            _ => hash_field(reader, &field, &mut self.found.structure),
        })
    }

    fn tensor(&mut self, reader: &mut Reader, end: u64) -> protobuf::Result<()> {
        let mut name = String::new();
        let mut dtype = 0;
        let mut shape = Vec::new();
        let mut stored = ExternalData::default();
        let mut place = None;
        let mut values = Hasher::default();
        reader.message(end, |reader, field| {
            match (field.number, field.value) {
                (1, value) => shape.extend(reader.numbers(value)?),
                (2, Number(number)) => dtype = number,
                (8, Until(end)) => name = reader.text(end)?,
                (13, Until(end)) => stored.read_entry(reader, end)?,
                // Raw bytes and packed floats are the same bytes.
                (4 | 9, Until(end)) => {
                    let length = reader.distance(end);
                    place = Some(Place { file: None, offset: end - length, length });
                    reader.hash(end, &mut values)?;
                }
                (4..=7 | 10 | 11, _) => hash_field(reader, &field, &mut values)?,
                _ => {}
            }
            Ok(())
        })?;
        if !stored.location.is_empty() {
            place = Some(self.hash_external(&stored, &mut values)?);
        }
        self.found.structure.update(format!("{name:?} {dtype} {shape:?}").as_bytes());
        let dtype = element_type(dtype);
        self.found.all.push(Constant { name, dtype, place, digest: values.finish() });
        Ok(())
    }

    fn hash_external(&self, stored: &ExternalData, values: &mut Hasher) -> protobuf::Result<Place> {
        let name: RelativePath = stored.location.parse().map_err(|_| Fault::Malformed)?;
        let open = || {
            let mut file = File::open(self.folder.join(name.as_str()))?;
            let rest = file.metadata()?.len().saturating_sub(stored.offset);
            file.seek(SeekFrom::Start(stored.offset))?;
            io::Result::Ok((file, rest))
        };
        let (file, rest) = open()?;
        // With no length, a tensor runs to the end of its file.
        let length = if stored.length == 0 { rest } else { stored.length };
        Reader::new(file).hash(length, values)?;
        Ok(Place { file: Some(name), offset: stored.offset, length })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protobuf::{nest, number};

    fn floats(name: &str, value: f32) -> Vec<u8> {
        let fields = [number(1, 1), number(2, 1), nest(8, &[name.as_bytes()])].concat();
        nest(5, &[&fields, &nest(9, &[&value.to_le_bytes()])])
    }

    fn node(operator: &str, inputs: &[&str], remark: &str) -> Vec<u8> {
        let inputs = inputs.iter().flat_map(|name| nest(1, &[name.as_bytes()])).collect::<Vec<_>>();
        nest(1, &[&inputs, &nest(4, &[operator.as_bytes()]), &nest(6, &[remark.as_bytes()])])
    }

    fn model(operator: &str, remark: &str, [weight, top]: [f32; 2]) -> (Constants, Vec<u8>) {
        let nodes = [
            node(operator, &["x", "weight"], remark),
            node("Mul", &["y", "top"], ""),
            node("Clip", &["z", "", "top"], ""),
        ];
        let bytes = nest(7, &[&nodes.concat(), &floats("weight", weight), &floats("top", top)]);
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &bytes).unwrap();
        (Constants::read(file.path()).unwrap(), bytes)
    }

    #[test]
    fn only_a_weight_may_change() {
        let earlier = model("Mul", "trained in May", [1.0, 6.0]).0.record();
        let (retrained, bytes) = model("Mul", "trained in June", [2.0, 6.0]);
        assert_eq!(retrained.changed_since(&earlier), Ok(vec!["weight".to_owned()]));
        let place = retrained.all[0].place.as_ref().unwrap();
        assert_eq!(bytes[place.offset as usize..][..place.length as usize], 2f32.to_le_bytes());

        let clipped = model("Mul", "", [1.0, 6.001]).0;
        assert_eq!(clipped.changed_since(&earlier), Err(cannot_refit("top")));
        assert!(model("Add", "", [1.0, 6.0]).0.changed_since(&earlier).is_err());
    }
}
