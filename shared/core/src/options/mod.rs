//! Builder options.

#[macro_use]
mod declare;
pub mod io;
mod kinds;
pub mod later;
pub mod support;
pub mod syntax;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::declare::Declared;
pub use self::kinds::{
    Compat, Constraints, DataType, Dla, PreviewFeature, ProfilingVerbosity, TacticSource,
    TensorFormat,
};
use self::syntax::{ByName, Form, Names, Number, SignedList, Size, Switch, Syntax, Word};
use crate::precision::Precision;
use crate::shape::{Profile, Shape};

/// In an option that gives a value by name, this stands for every name that has no value of its own.
pub const ALL_NAMES: &str = "*";

pub(crate) fn is_unset<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

// An option declared here is a flag of `build`, a key of the project file and of its schema, a
// field of the API and a part of the build key. Every builder then fails to compile until it
// honours or refuses it. Its comment is its help, and `as` names how people write it.
declare_options! {
    /// fp32, fp16, bf16 or int8. Refused where the plan would not really have it
    precision: Option<Precision> as Word("PRECISION"),
    /// Nodes to keep in FP32 besides those found unsafe: names, patterns with *, or operators
    keep_fp32: BTreeSet<String> as Names("NODES"),
    /// The type of the plan's inputs and outputs, such as fp16. NAME=TYPE sets one
    io_precision: BTreeMap<String, DataType> as ByName("[NAME=]TYPE"),
    /// Their layout in memory, such as hwc8. NAME=FORMAT sets one
    io_format: BTreeMap<String, TensorFormat> as ByName("[NAME=]FORMAT"),
    /// Fail where those formats would take a layer that only reformats
    direct_io: bool as Switch(""),
    /// The range of a shape tensor's values, such as size=16..64x16..64
    values: BTreeMap<String, Shape> as ByName("INPUT=RANGES"),
    /// Take every type from the model, as TensorRT 11 and TensorRT-RTX always do
    strongly_typed: bool as Switch(""),
    /// The precision in which some nodes compute, such as 'Softmax_*=fp32'
    layer_precisions: BTreeMap<String, DataType> as ByName("NODES=TYPE"),
    /// The type of some nodes' outputs
    layer_output_types: BTreeMap<String, DataType> as ByName("NODES=TYPE"),
    /// Whether TensorRT must obey those two, which is the default, or only prefer them
    precision_constraints: Option<Constraints> as Word("obey|prefer"),
    /// Use sparse kernels for weights that have 2:4 sparsity
    sparsity: bool as Switch(""),
    /// The limit on scratch memory, such as 512MiB. A bare number is MiB, and the API takes bytes
    workspace: Option<u64> as Size("SIZE"),
    /// Kernel libraries to add or leave out, such as -cudnn,-cublas,-cublas_lt
    tactic_sources: BTreeMap<TacticSource, bool> as SignedList("LIST"),
    /// From 0, the quickest build, to 5
    optimization_level: Option<u8> as Number("N"),
    /// The most streams, beside the caller's, on which layers may run at once
    aux_streams: Option<u8> as Number("N"),
    /// Preview features to turn on or off, such as +faster_dynamic_shapes_0805
    preview: BTreeMap<PreviewFeature, bool> as SignedList("LIST"),
    /// none, layer_names_only or detailed
    profiling_verbosity: Option<ProfilingVerbosity> as Word("LEVEL"),
    /// Let the program that loads the plan keep weights in host memory
    weight_streaming: bool as Switch(""),
    /// Make the plan refittable, and refit a stored plan of an equal graph in place of a build
    refit: bool as Switch(""),
    /// Keep full FP32 where TensorRT would use TF32
    no_tf32: bool as Switch(""),
    /// Let the plan run on other GPUs: same-cc or ampere+
    compat: Option<Compat> as Word("MODE"),
    /// Let later TensorRT versions load the plan, which then holds host code
    version_compatible: bool as Switch(""),
}

impl Options {
    /// All but the shapes, as flags of `build`. Each value is joined to its flag.
    pub fn flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        for option in Self::DECLARED {
            flags.extend((option.words)(self).into_iter().map(|value| match option.form {
                Form::Switch => format!("--{}", option.flag()),
                Form::Value | Form::List | Form::Table => format!("--{}={value}", option.flag()),
            }));
        }
        if let Some(dla) = self.dla {
            flags.push(format!("--dla={}", dla.core));
            flags.extend(dla.gpu_fallback.then(|| "--gpu-fallback".into()));
        }
        flags.extend(self.params.iter().map(|(name, value)| format!("--param={name}={value}")));
        flags
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_declared_option_reads_back_as_it_is_written() {
        let json = r#"{"precision": "fp16", "workspace": 3145728, "optimization_level": 4,
            "tactic_sources": {"cudnn": false, "cublas": true}, "no_tf32": true, "compat": "ampere+",
            "keep_fp32": ["/a/*", "b"], "io_precision": {"*": "fp16", "a=b": "fp32"},
            "values": {"size": "16..64x8"}, "preview": {"profile_sharing_0806": true}}"#;
        let options: Options = serde_json::from_str(json).unwrap();
        let mut again = Options::default();
        for option in Options::DECLARED {
            for word in (option.words)(&options) {
                (option.set)(&mut again, &word).unwrap();
            }
        }
        assert_eq!(again, options);
    }
}
