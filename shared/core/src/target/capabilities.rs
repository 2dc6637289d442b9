//! What each release of TensorRT can do. Every rule that turns on a version is here.

use crate::options::PreviewFeature;
use crate::version::{ComputeCapability, Flavor, TensorRtVersion};

/// The features of one release of TensorRT, whatever GPU it runs on.
#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    flavor: Flavor,
    version: TensorRtVersion,
}

impl Capabilities {
    pub fn of_release(flavor: Flavor, version: TensorRtVersion) -> Self {
        Self { flavor, version }
    }

    /// The flavour that a bare version means. Classic TensorRT's first versions are long gone.
    pub fn flavor_of(version: TensorRtVersion) -> Flavor {
        if version.at_least(5, 0) { Flavor::Classic } else { Flavor::Rtx }
    }

    fn is_rtx(self) -> bool {
        self.flavor == Flavor::Rtx
    }

    fn is_classic_from(self, major: u32, minor: u32) -> bool {
        !self.is_rtx() && self.version.at_least(major, minor)
    }

    fn is_classic_before(self, major: u32, minor: u32) -> bool {
        !self.is_rtx() && !self.version.at_least(major, minor)
    }

    /// Whether it takes every type from the model. TensorRT-RTX 1.4 still has the precision flags,
    /// and ignores them.
    pub fn is_strongly_typed(self) -> bool {
        self.is_rtx() || self.is_classic_from(11, 0)
    }

    /// TensorRT-RTX 1.4 to 1.6 fail inside their compiler on any convolution between Q/DQ nodes.
    pub fn has_int8_convolutions(self) -> bool {
        !self.is_rtx() || self.version.at_least(1, 7)
    }

    /// Whether a network can be made strongly typed.
    pub fn can_be_strongly_typed(self) -> bool {
        self.is_rtx() || self.is_classic_from(9, 1)
    }

    /// Whether it has a choice between obeying and preferring a layer's precision. Earlier releases
    /// have only `STRICT_TYPES`, which prefers.
    pub fn has_precision_constraints(self) -> bool {
        self.is_classic_from(8, 2)
    }

    /// Whether a model's FP8 and INT4 weights each need a flag.
    pub fn has_fp8_flag(self) -> bool {
        self.is_classic_from(9, 0)
    }

    pub fn has_int4_flag(self) -> bool {
        self.is_classic_from(10, 1)
    }

    pub fn has_direct_io(self) -> bool {
        !self.is_classic_before(8, 2)
    }

    pub fn has_engine_inspector(self) -> bool {
        !self.is_classic_before(8, 2)
    }

    /// Later versions turn that preview feature on by themselves.
    pub fn has_faster_dynamic_shapes_off(self) -> bool {
        self.previews(PreviewFeature::FasterDynamicShapes) && self.is_classic_before(8, 6)
    }

    pub fn has_dhwc(self) -> bool {
        !self.is_classic_before(8, 6)
    }

    pub fn has_aux_streams(self) -> bool {
        !self.is_classic_before(8, 6)
    }

    pub fn has_weight_streaming(self) -> bool {
        !self.is_classic_before(10, 0)
    }

    /// Whether it has `feature`, and no way to turn that off.
    pub fn always_has(self, feature: PreviewFeature) -> bool {
        use PreviewFeature::{DisableExternalTacticSources, FasterDynamicShapes, ProfileSharing};
        matches!(feature, FasterDynamicShapes | DisableExternalTacticSources | ProfileSharing)
            && !self.is_classic_before(10, 0)
    }

    /// Whether `feature` can be turned on and off.
    pub fn previews(self, feature: PreviewFeature) -> bool {
        let (major, minor) = match feature {
            PreviewFeature::FasterDynamicShapes => (8, 5),
            PreviewFeature::DisableExternalTacticSources => (8, 5),
            PreviewFeature::ProfileSharing => (8, 6),
            PreviewFeature::AliasedPluginIo => (10, 3),
            PreviewFeature::RuntimeActivationResize => (10, 10),
        };
        !self.is_classic_before(major, minor) && !self.always_has(feature)
    }

    /// Without 64-bit integers, it takes a model's as 32-bit ones.
    pub fn has_int64(self) -> bool {
        self.is_rtx() || self.is_classic_from(9, 0)
    }

    pub fn has_bf16(self) -> bool {
        self.is_rtx() || self.is_classic_from(10, 0)
    }

    /// The type that a plan has for an input or output that its model declares as `dtype`. No
    /// release has 64-bit floats.
    pub fn dtype_in_plan(self, dtype: &str) -> &str {
        match dtype {
            "int64" if !self.has_int64() => "int32",
            "float64" => "float32",
            other => other,
        }
    }

    /// Whether it builds outputs whose size depends on the data.
    pub fn has_data_dependent_shapes(self) -> bool {
        self.is_classic_from(8, 5)
    }

    /// Whether it times tactics on the GPU. That takes GPU memory, and fills a timing cache.
    pub fn times_tactics(self) -> bool {
        self.is_classic_from(8, 0)
    }

    /// Whether it has next to no workspace unless it is given some. Other releases have no limit.
    pub fn needs_a_workspace_set(self) -> bool {
        self.is_classic_before(8, 4)
    }

    /// Whether the memory with which it times tactics can be limited.
    pub fn can_limit_tactic_memory(self) -> bool {
        self.is_classic_from(8, 6)
    }

    pub fn has_optimization_levels(self) -> bool {
        self.is_rtx() || self.is_classic_from(8, 6)
    }

    /// Whether cuDNN and cuBLAS are among its tactic sources.
    pub fn has_library_tactics(self) -> bool {
        self.is_classic_from(8, 0) && self.is_classic_before(11, 0)
    }

    /// Whether those tactic sources are on unless they are turned off.
    pub fn enables_library_tactics(self) -> bool {
        self.is_classic_from(8, 0) && self.is_classic_before(10, 0)
    }

    /// Whether its own layers take kernels from cuDNN and cuBLAS, so that a plan loads them.
    pub fn loads_libraries(self) -> bool {
        self.is_classic_before(8, 6)
    }

    pub fn has_edge_mask_convolutions(self) -> bool {
        !self.is_classic_before(8, 4)
    }

    pub fn has_jit_convolutions(self) -> bool {
        !self.is_classic_before(8, 5)
    }

    pub fn has_dla(self) -> bool {
        self.is_classic_from(8, 0)
    }

    /// Whether it builds plans that run on every GPU from Ampere on.
    pub fn has_ampere_plus_compatibility(self) -> bool {
        self.is_classic_from(8, 6)
    }

    /// Whether it builds plans that run on every GPU of one compute capability.
    pub fn has_same_cc_compatibility(self) -> bool {
        self.is_classic_from(10, 9)
    }

    /// Whether it builds plans that later releases load.
    pub fn has_version_compatibility(self) -> bool {
        self.is_classic_from(8, 6)
    }

    /// Whether a version-compatible plan from this release loads in `runtime`.
    pub fn reaches(self, runtime: TensorRtVersion) -> bool {
        /// The major versions, of builder and runtime, that such a plan can cross.
        const CROSSINGS: [(u32, u32); 3] = [(8, 9), (8, 10), (10, 11)];
        let built_by = self.version.0[0];
        let run_by = runtime.0[0];
        self.has_version_compatibility()
            && self.version <= runtime
            && (built_by == run_by || CROSSINGS.contains(&(built_by, run_by)))
    }

    /// Whether PyPI has its lean runtime, which a version-compatible plan embeds.
    pub fn has_lean_runtime_package(self) -> bool {
        self.is_classic_from(10, 0)
    }

    /// Whether its library has a call that gives the fourth number of its version.
    pub fn reports_its_build_number(self) -> bool {
        self.is_rtx() || self.is_classic_from(10, 0)
    }

    /// The TensorRT that a GPU needs, if this one does not support it.
    pub fn needed_instead(self, gpu: ComputeCapability) -> Option<&'static str> {
        let (is_supported, instead) = match gpu {
            ComputeCapability(..=3, _) => (self.is_classic_before(8, 6), "TensorRT 8.5 or earlier"),
            ComputeCapability(4..=6, _) => {
                (self.is_classic_before(9, 0), "TensorRT 8.6 or earlier")
            }
            ComputeCapability(7, ..=4) => {
                (self.is_classic_before(10, 5), "TensorRT 10.4 or earlier")
            }
            ComputeCapability(8, 9) | ComputeCapability(9, _) => {
                (!self.is_classic_before(8, 5), "TensorRT 8.5 or later")
            }
            ComputeCapability(10.., _) => {
                (!self.is_classic_before(10, 8), "TensorRT 10.8 or later")
            }
            ComputeCapability(7 | 8, _) => return None,
        };
        if is_supported { None } else { Some(instead) }
    }

    pub fn trtexec(self) -> TrtexecCapabilities {
        TrtexecCapabilities {
            has_profiling_verbosity: self.is_classic_from(8, 2),
            has_io_types: self.is_classic_before(11, 0),
            has_layer_precisions: self.is_classic_from(8, 4),
            has_memory_pools: self.is_classic_from(8, 4),
            exports_int8_as_numbers: self.is_classic_from(8, 5),
            has_skip_inference: self.is_classic_from(8, 6),
            has_dynamic_plugins: self.is_classic_from(8, 6),
            has_profiles: self.is_classic_from(9, 3),
            has_bf16: self.is_classic_from(9, 3),
            logs_context_memory: self.is_classic_from(10, 0),
            exports_uint8_as_numbers: self.is_classic_from(10, 16),
            skips_data_transfers: self.is_classic_from(11, 0),
        }
    }
}

/// What the trtexec of one release takes, and what it writes.
#[derive(Clone, Copy, Debug)]
pub struct TrtexecCapabilities {
    /// It takes `--profilingVerbosity` in place of `--nvtxMode`.
    pub has_profiling_verbosity: bool,
    /// Each of `--inputIOFormats` has a type before its format.
    pub has_io_types: bool,
    pub has_layer_precisions: bool,
    /// It takes `--memPoolSize` in place of `--workspace`.
    pub has_memory_pools: bool,
    /// Earlier ones export such values as raw bytes.
    pub exports_int8_as_numbers: bool,
    /// It takes `--skipInference` in place of `--buildOnly`.
    pub has_skip_inference: bool,
    /// It takes `--staticPlugins` and `--dynamicPlugins` in place of `--plugins`.
    pub has_dynamic_plugins: bool,
    /// It builds and runs more than one optimisation profile.
    pub has_profiles: bool,
    pub has_bf16: bool,
    /// It logs the bytes that an engine asks for even without `--verbose`.
    pub logs_context_memory: bool,
    /// Earlier ones export such values as raw bytes.
    pub exports_uint8_as_numbers: bool,
    /// Unless it is told to, it copies no inputs to the GPU and no outputs back.
    pub skips_data_transfers: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn release(version: &str) -> Capabilities {
        let version = version.parse().unwrap();
        Capabilities::of_release(Capabilities::flavor_of(version), version)
    }

    #[test]
    fn each_tensorrt_supports_a_range_of_gpus() {
        for (gpu, version, is_supported) in [
            ("3.7", "8.5.3.1", true),
            ("3.7", "8.6.1.6", false),
            ("5.3", "8.2.1.8", true),
            ("6.1", "10.0.1.6", false),
            ("7.0", "10.4.0.26", true),
            ("7.0", "10.5.0.18", false),
            ("7.0", "1.7.1.116", false),
            ("7.5", "1.7.1.116", true),
            ("8.6", "8.0.1.6", true),
            ("8.9", "8.4.3.1", false),
            ("12.0", "10.7.0.23", false),
            ("12.0", "1.4.0.76", true),
        ] {
            let instead = release(version).needed_instead(gpu.parse().unwrap());
            assert_eq!(instead.is_none(), is_supported, "{gpu} {version}");
        }
    }

    #[test]
    fn a_plan_has_64_bit_integers_from_9_and_never_64_bit_floats() {
        for (version, expected) in
            [("8.6.1.6", "int32"), ("9.0.0.1", "int64"), ("1.7.1.116", "int64")]
        {
            assert_eq!(release(version).dtype_in_plan("int64"), expected, "{version}");
            assert_eq!(release(version).dtype_in_plan("float64"), "float32", "{version}");
        }
    }
}
