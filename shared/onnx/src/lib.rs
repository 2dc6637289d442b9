//! Reads ONNX models without loading their weights.

pub mod constants;
pub mod estimate;
pub mod landmarks;
mod nodes;
mod protobuf;
mod read;
pub mod reference;
pub mod samples;
mod sniff;
pub mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, OpenOptions};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use trtfarm_base::size::{self, GIB};
use trtfarm_core::file::RelativePath;
use trtfarm_core::options::io::Interface;
use trtfarm_core::precision::Precision;
use trtfarm_core::shape::{Profile, Tensor, misleading_names};
use trtfarm_core::{Code, Context, Problem, Result};

pub use self::nodes::Node;

/// Protobuf's limit on one message. Larger models keep their weights in external files.
const MAX_GRAPH_FILE: u64 = 2 * GIB;

/// What a model declares.
#[derive(Debug, Default)]
pub struct Model {
    pub producer: String,
    /// The version of the standard operator set.
    pub opset: Option<u64>,
    /// The inputs that a caller must feed; weights listed as inputs are left out.
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
    /// The inputs that declare no shape, not even a rank. Among `inputs` they have no axes.
    pub shapeless: BTreeSet<String>,
    /// Those of its graph and subgraphs, in order.
    pub nodes: Vec<Node>,
    /// How often each operator occurs, subgraphs included.
    pub operators: BTreeMap<String, usize>,
    /// How many weights there are of each element type.
    pub weights: BTreeMap<String, u64>,
    /// Each external weights file, and the length that the graph needs it to have.
    pub external: BTreeMap<RelativePath, u64>,
    /// Its `metadata_props`, up to a mebibyte of them.
    pub metadata: BTreeMap<String, String>,
    /// The tensors that its convolutions read, and those that its matrix products read.
    convolved: BTreeSet<String>,
    multiplied: BTreeSet<String>,
    /// Where in the file each axis name's field begins.
    axis_names: Vec<(String, u64)>,
    /// Where in the file an external file's path has a backslash.
    backslashes: Vec<u64>,
}

impl Model {
    /// Reads the model at `path`. Errors call it `shown`.
    pub fn open(path: &Path, shown: &str) -> Result<Self> {
        let (file, length, start) = open_with_start(path, shown)?;
        if let Some(problem) = sniff::stand_in(&start, shown) {
            return Err(problem);
        }
        if length > MAX_GRAPH_FILE {
            let message = format!("{shown} is {}, past ONNX's limit of 2 GiB", size::show(length));
            let too_large = Problem::new(Code::TooLarge, message)
                .hint("Save it with onnx.save(model, path, save_as_external_data=True).");
            return Err(sniff::other_format(&start, shown).unwrap_or(too_large));
        }
        read::model(file, length).map_err(|fault| sniff::explain(fault, &start, length, shown))
    }

    /// The precision that the model's own types give it: INT8 with Q/DQ nodes, and otherwise that
    /// of most of its floating-point weights, or of its inputs if it has none.
    pub fn precision(&self) -> Precision {
        if self.operators.contains_key("DequantizeLinear") {
            return Precision::Int8;
        }
        let floats = [
            ("bfloat16", Precision::Bf16),
            ("float16", Precision::Fp16),
            ("float32", Precision::Fp32),
        ];
        let share = |(dtype, _): &(&str, Precision)| {
            (
                self.weights.get(*dtype).copied(),
                self.inputs.iter().any(|input| input.dtype == *dtype),
            )
        };
        floats.into_iter().max_by_key(share).map_or(Precision::Fp32, |(_, precision)| precision)
    }

    pub fn interface(&self) -> Interface<'_> {
        Interface { inputs: &self.inputs, outputs: &self.outputs }
    }

    /// Checks that the file at `path` can be this model's external file `location`.
    pub fn check_external(&self, location: &RelativePath, path: &Path) -> Result<()> {
        let shown = format!("the weights file `{location}`");
        let (_, length, start) = open_with_start(path, &shown)?;
        let needed = self.external.get(location).copied().unwrap_or(0);
        match sniff::stand_in(&start, &shown) {
            Some(problem) if length < needed || needed == 0 => Err(problem),
            _ if length < needed => Err(sniff::cut_short(&shown, length, Some(needed))),
            _ => Ok(()),
        }
    }

    /// Whether it picks among candidates, so that near-ties change its outputs and their order.
    pub fn selects(&self) -> bool {
        const SELECTING: [&str; 7] =
            ["ArgMax", "ArgMin", "Compress", "NonMaxSuppression", "NonZero", "TopK", "Unique"];
        self.operators.keys().any(|name| SELECTING.contains(&name.as_str()) || name.contains("NMS"))
    }

    /// The tensors without whose ranges a calibrated build has no INT8 in it. A network that has
    /// convolutions does most of its work in them.
    pub fn quantised_inputs(&self) -> &BTreeSet<String> {
        if self.convolved.is_empty() { &self.multiplied } else { &self.convolved }
    }

    /// Whether [`Self::prepare`] would change anything.
    pub fn needs_preparing(&self, profiles: &[Profile]) -> bool {
        !self.backslashes.is_empty() || !misleading_names(&self.inputs, profiles).is_empty()
    }

    /// Corrects a working copy of this model for TensorRT, in place, and returns the axis names
    /// that it hid.
    ///
    /// An axis name that would force a false equality becomes the axis's `denotation`, which
    /// nothing acts on, and Windows separators in external paths become `/`. Each is one byte.
    pub fn prepare(&self, copy: &Path, profiles: &[Profile]) -> Result<BTreeSet<String>> {
        const DENOTATION_TAG: u8 = 3 << 3 | 2;
        let hidden = misleading_names(&self.inputs, profiles);
        let names = self.axis_names.iter().filter(|(name, _)| hidden.contains(name));
        let edits = names.map(|(_, at)| (*at, DENOTATION_TAG));
        let apply = || {
            let mut file = OpenOptions::new().write(true).open(copy)?;
            edits.chain(self.backslashes.iter().map(|at| (*at, b'/'))).try_for_each(|(at, byte)| {
                file.seek(SeekFrom::Start(at))?;
                file.write_all(&[byte])
            })
        };
        apply().context(format_args!("could not edit {}", copy.display()))?;
        Ok(hidden)
    }
}

/// Refuses a file that is empty, a Git LFS pointer or a web page.
pub fn check_is_real(path: &Path, shown: &str) -> Result<()> {
    sniff::stand_in(&open_with_start(path, shown)?.2, shown).map_or(Ok(()), Err)
}

fn open_with_start(path: &Path, shown: &str) -> Result<(File, u64, Vec<u8>)> {
    let open = || {
        let mut file = File::open(path)?;
        let mut start = Vec::new();
        (&mut file).take(512).read_to_end(&mut start)?;
        file.rewind()?;
        let length = file.metadata()?.len();
        std::io::Result::Ok((file, length, start))
    };
    open().or_problem(Code::BadInput, format_args!("could not read {shown}"))
}

#[cfg(test)]
mod tests;
