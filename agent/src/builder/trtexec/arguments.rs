//! The arguments that each version of trtexec takes, to build a plan and to run one.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use trtfarm_base::size::MIB;
use trtfarm_base::text::join;
use trtfarm_core::fleet::Feature;
use trtfarm_core::options::io::Interface;
use trtfarm_core::options::{Compat, DataType, Options, ProfilingVerbosity, TensorFormat};
use trtfarm_core::precision::Precision;
use trtfarm_core::shape::{Extent, Profile, Tensor};
use trtfarm_core::target::{Capabilities, Target, TrtexecCapabilities};
use trtfarm_core::{Code, Problem, Result};

use crate::builder::context::{PLAN, TIMING_CACHE};
use crate::builder::protocol::Run;
use crate::builder::typing::{LayerTypes, Typing};

const USE_BINDINGS: &str = "Install TensorRT's Python bindings on that host; they can.";
/// TensorRT's own optimisation level.
const DEFAULT_LEVEL: u8 = 3;

fn refuse(target: &Target, what: impl std::fmt::Display, hint: &str) -> Problem {
    let message = format!("the trtexec of TensorRT {} cannot {what}", target.tensorrt);
    Problem::new(Code::Unsupported, message).hint(hint)
}

pub struct Plugin {
    pub path: String,
    /// Whether it offers its plugins through a function, and so does not register them when loaded.
    pub waits_to_be_asked: bool,
}

/// All that decides the command line of a build.
pub struct Request<'a> {
    pub target: &'a Target,
    pub options: &'a Options,
    pub model: &'a str,
    pub typing: &'a Typing,
    pub interface: Interface<'a>,
    /// Those that need a flag.
    pub precisions: Vec<Precision>,
    /// The workspace to set where trtexec's own default is 16 MiB.
    pub open_workspace: u64,
    pub calibration_cache: Option<String>,
    pub calibration_data: bool,
    pub plugins: Vec<Plugin>,
}

impl Request<'_> {
    pub fn arguments(&self) -> Result<Vec<String>> {
        self.check()?;
        // Every field is named, so that a new option does not compile until it is honoured or refused.
        let Options {
            profiles,
            // It is among `self.precisions`.
            precision: _,
            // `self.typing` has these.
            keep_fp32: _,
            layer_precisions: _,
            layer_output_types: _,
            precision_constraints: _,
            // `io_formats` passes these on.
            io_precision: _,
            io_format: _,
            direct_io,
            values,
            strongly_typed,
            sparsity,
            aux_streams,
            preview,
            profiling_verbosity,
            weight_streaming,
            refit,
            workspace,
            tactic_sources,
            optimization_level,
            no_tf32,
            compat,
            // `loading` passes it on, since a run needs it too.
            version_compatible: _,
            dla,
            // `Options::check` refuses these.
            params: _,
            // `Spec::validate` refuses these.
            unknown: _,
        } = self.options;
        let trtexec = self.capabilities().trtexec();
        let mut words = vec![
            format!("--onnx={}", self.model),
            format!("--saveEngine={PLAN}"),
            format!("--timingCacheFile={TIMING_CACHE}"),
            if trtexec.has_skip_inference { "--skipInference" } else { "--buildOnly" }.to_owned(),
        ];
        for (index, profile) in with_values(profiles, values).iter().enumerate() {
            if profiles.len() > 1 {
                words.push(format!("--profile={index}"));
            }
            let end = |flag, pick| list(self.target, flag, shapes(profile, pick));
            words.extend(end("--minShapes", |extent| extent.min)?);
            words.extend(end("--optShapes", |extent| extent.opt)?);
            words.extend(end("--maxShapes", |extent| extent.max)?);
        }
        if let Some(bytes) = workspace.or(self.default_workspace()) {
            // Only a bare number of MiB means the same to every version.
            let flag =
                if trtexec.has_memory_pools { "--memPoolSize=workspace:" } else { "--workspace=" };
            words.push(format!("{flag}{}", bytes / MIB));
        }
        words.extend(self.precisions.iter().map(|precision| format!("--{precision}")));
        words.extend(self.layer_types()?);
        words.extend(self.io_formats("--inputIOFormats", self.interface.inputs)?);
        words.extend(self.io_formats("--outputIOFormats", self.interface.outputs)?);
        let tensorrt = self.capabilities();
        let switches = [
            (self.typing.has_fp8 && tensorrt.has_fp8_flag(), "--fp8"),
            (self.typing.has_int4 && tensorrt.has_int4_flag(), "--int4"),
            (*direct_io, "--directIO"),
            (*strongly_typed, "--stronglyTyped"),
            (*sparsity, "--sparsity=enable"),
            (*weight_streaming, "--allowWeightStreaming"),
            (*refit, "--refit"),
        ];
        words.extend(switches.iter().filter(|(is_on, _)| *is_on).map(|(_, flag)| (*flag).into()));
        words.extend(aux_streams.map(|count| format!("--maxAuxStreams={count}")));
        if !preview.is_empty() {
            let signed = preview.iter().map(|(feature, on)| signed(*on, feature.in_trtexec()));
            words.push(format!("--preview={}", join(signed, ",")));
        }
        words.extend(profiling_verbosity.map(|level| match level {
            _ if trtexec.has_profiling_verbosity => format!("--profilingVerbosity={level}"),
            ProfilingVerbosity::None => "--nvtxMode=none".into(),
            ProfilingVerbosity::LayerNamesOnly => "--nvtxMode=default".into(),
            ProfilingVerbosity::Detailed => "--nvtxMode=verbose".into(),
        }));
        if let Some(path) = &self.calibration_cache {
            words.push(format!("--calib={path}"));
        }
        if !tactic_sources.is_empty() {
            let signed = tactic_sources
                .iter()
                .map(|(source, on)| signed(*on, &source.as_str().to_uppercase()));
            words.push(format!("--tacticSources={}", join(signed, ",")));
        }
        if let Some(level) = optimization_level {
            words.push(format!("--builderOptimizationLevel={level}"));
        }
        if *no_tf32 {
            words.push("--noTF32".into());
        }
        if let Some(compat) = compat {
            let level = match compat {
                Compat::AmperePlus => "ampere+",
                Compat::SameCc => "sameComputeCapability",
            };
            words.push(format!("--hardwareCompatibilityLevel={level}"));
        }
        if dla.is_some_and(|dla| dla.gpu_fallback) {
            words.push("--allowGPUFallback".into());
        }
        words.extend(loading(trtexec, self.options, &self.plugins));
        Ok(words)
    }

    fn layer_types(&self) -> Result<Vec<String>> {
        let Typing { layers, constraints, .. } = self.typing;
        let each = |pick: fn(&LayerTypes) -> Option<DataType>| {
            layers.iter().filter_map(move |it| Some((it.name.as_str(), pick(it)?.to_string())))
        };
        let mut words =
            Vec::from_iter(constraints.map(|it| format!("--precisionConstraints={it}")));
        words.extend(list(self.target, "--layerPrecisions", each(|layer| layer.precision))?);
        words.extend(list(self.target, "--layerOutputTypes", each(|layer| layer.output_type))?);
        Ok(words)
    }

    /// trtexec takes a type and a format for all of `tensors` or for none, in their order.
    fn io_formats(&self, flag: &str, tensors: &[Tensor]) -> Result<Option<String>> {
        let Options { io_precision, io_format, .. } = self.options;
        let tensorrt = self.capabilities();
        // A strongly typed plan's types are in its graph.
        let sets_types = !self.options.is_strongly_typed(self.target);
        let is_changed = |Tensor { name, .. }: &Tensor| {
            io_format.contains_key(name) || (sets_types && io_precision.contains_key(name))
        };
        if !tensors.iter().any(is_changed) {
            return Ok(None);
        }
        let entry = |Tensor { name, dtype, .. }: &Tensor| {
            let format = io_format.get(name).unwrap_or(&TensorFormat::Chw);
            let own = DataType::of_dtype(tensorrt.dtype_in_plan(dtype));
            match io_precision.get(name).copied().or(own) {
                _ if !tensorrt.trtexec().has_io_types => Ok(format.to_string()),
                Some(dtype) => Ok(format!("{dtype}:{format}")),
                None => {
                    Err(refuse(self.target, format_args!("name the type {dtype}"), USE_BINDINGS))
                }
            }
        };
        let entries = tensors.iter().map(entry).collect::<Result<Vec<_>>>()?;
        Ok(Some(format!("{flag}={}", entries.join(","))))
    }

    /// The settings in force when trtexec is given `arguments`.
    pub fn settings(&self, arguments: &[String]) -> BTreeMap<String, Value> {
        let flags = self.precisions.iter().map(|flag| flag.as_str().to_uppercase());
        let default_level = self.capabilities().has_optimization_levels().then_some(DEFAULT_LEVEL);
        let settings = [
            ("trtexec", json!(arguments)),
            ("flags", flags.collect()),
            ("tf32", json!(!self.options.no_tf32)),
            ("workspace", json!(self.options.workspace.or(self.default_workspace()))),
            ("optimization_level", json!(self.options.optimization_level.or(default_level))),
        ];
        let known = settings.into_iter().filter(|(_, value)| !value.is_null());
        known.map(|(name, value)| (name.to_owned(), value)).collect()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::of(self.target)
    }

    fn default_workspace(&self) -> Option<u64> {
        self.capabilities().needs_a_workspace_set().then_some(self.open_workspace)
    }

    fn check(&self) -> Result<()> {
        self.options.check(self.target)?;
        let trtexec = self.capabilities().trtexec();
        let cannot = |what: &str, hint: &str| Err(refuse(self.target, what, hint));
        let has_cache = self.calibration_cache.is_some();
        if self.options.profiles.len() > 1 && !trtexec.has_profiles {
            return cannot(Feature::Profiles.ability(), USE_BINDINGS);
        }
        if self.calibration_data {
            return cannot(Feature::CalibrationData.ability(), USE_BINDINGS);
        }
        if !self.typing.layers.is_empty() && !trtexec.has_layer_precisions {
            return cannot("set a layer's precision", USE_BINDINGS);
        }
        if has_cache && self.options.is_strongly_typed(self.target) {
            return cannot("read a calibration cache", "Quantise the model first.");
        }
        if self.precisions.contains(&Precision::Int8)
            && self.typing.own != Precision::Int8
            && !has_cache
        {
            let hint = "Give --calibration-cache, or quantise the model first.";
            return cannot("build INT8 without ranges", hint);
        }
        if self.precisions.contains(&Precision::Bf16) && !trtexec.has_bf16 {
            return cannot("build BF16", "Use fp16.");
        }
        if self.options.workspace.is_some_and(|bytes| bytes % MIB != 0) {
            let hint = "Round --workspace to one.";
            return cannot("take a workspace that is not a whole number of MiB", hint);
        }
        Ok(())
    }
}

/// Runs the plan on the inputs of `run`. `values` has what each shape tensor holds, which trtexec
/// takes as that input's shape.
pub fn run(
    target: &Target,
    options: &Options,
    plugins: &[Plugin],
    run: &Run,
    values: &BTreeMap<String, String>,
) -> Result<Vec<String>> {
    let mut words = running(target, options, plugins, run.profile)?;
    let profile = options.profiles.get(run.profile);
    let dynamic = run.inputs.iter().filter(|i| profile.is_some_and(|p| p.contains_key(&i.name)));
    let shapes = dynamic.map(|input| (input.name.as_str(), join(&input.shape, "x")));
    let held = values.iter().map(|(name, held)| (name.as_str(), held.clone()));
    words.extend(list(target, "--shapes", shapes.chain(held))?);
    let loaded = run.inputs.iter().filter(|input| !values.contains_key(&input.name));
    let files = loaded.map(|input| (input.name.as_str(), input.path.clone()));
    words.extend(list(target, "--loadInputs", files)?);
    Ok(words)
}

/// Runs the plan at its largest shapes, on inputs of trtexec's own making.
pub fn run_largest(target: &Target, options: &Options, plugins: &[Plugin]) -> Result<Vec<String>> {
    let elements = |profile: &Profile| {
        let sizes = profile.values().map(|shape| shape.0.iter().map(|extent| extent.max));
        sizes.map(|sizes| sizes.fold(1, u64::saturating_mul)).fold(0, u64::saturating_add)
    };
    let profiles = with_values(&options.profiles, &options.values);
    let largest = profiles.iter().enumerate().max_by_key(|(_, profile)| elements(profile));
    let mut words = running(target, options, plugins, largest.map_or(0, |(index, _)| index))?;
    if let Some((_, profile)) = largest {
        words.extend(list(target, "--shapes", shapes(profile, |extent| extent.max))?);
    }
    Ok(words)
}

fn running(
    target: &Target,
    options: &Options,
    plugins: &[Plugin],
    profile: usize,
) -> Result<Vec<String>> {
    let trtexec = Capabilities::of(target).trtexec();
    let mut words = vec![format!("--loadEngine={PLAN}")];
    words.extend(["--iterations=10", "--duration=0"].map(String::from));
    if !trtexec.logs_context_memory {
        words.push("--verbose".into());
    }
    if trtexec.skips_data_transfers {
        words.extend(["--includeDataTransfers", "--noCudaGraph", "--noSpinWait"].map(String::from));
    }
    if profile > 0 {
        if !trtexec.has_profiles {
            return Err(refuse(target, "run any profile but the first", USE_BINDINGS));
        }
        words.push(format!("--useProfile={profile}"));
    }
    words.extend(loading(trtexec, options, plugins));
    Ok(words)
}

/// What it takes to load the plan, which a build does too.
fn loading(trtexec: TrtexecCapabilities, options: &Options, plugins: &[Plugin]) -> Vec<String> {
    let mut words = Vec::new();
    for plugin in plugins {
        let flag = if !trtexec.has_dynamic_plugins {
            "--plugins"
        } else if plugin.waits_to_be_asked {
            "--dynamicPlugins"
        } else {
            "--staticPlugins"
        };
        words.push(format!("{flag}={}", plugin.path));
    }
    if let Some(dla) = options.dla {
        words.push(format!("--useDLACore={}", dla.core));
    }
    if options.version_compatible {
        words.push("--versionCompatible".into());
    }
    words
}

fn signed(is_on: bool, name: &str) -> String {
    format!("{}{name}", if is_on { '+' } else { '-' })
}

/// trtexec takes the range of a shape tensor's values as that input's shapes.
fn with_values(profiles: &[Profile], values: &Profile) -> Vec<Profile> {
    let mut profiles = profiles.to_vec();
    if profiles.is_empty() && !values.is_empty() {
        profiles.push(Profile::new());
    }
    profiles.iter_mut().for_each(|profile| profile.extend(values.clone()));
    profiles
}

fn shapes(profile: &Profile, pick: fn(&Extent) -> u64) -> impl Iterator<Item = (&str, String)> {
    profile.iter().map(move |(name, shape)| (name.as_str(), join(shape.0.iter().map(pick), "x")))
}

/// `FLAG=NAME:VALUE,…`, unless there are no entries. Every version splits an entry at its last
/// colon, and not every one takes quotes off, so there are none.
fn list<'a>(
    target: &Target,
    flag: &str,
    entries: impl Iterator<Item = (&'a str, String)>,
) -> Result<Option<String>> {
    let entry = |(name, value): (&str, String)| match name.contains([',', '\'', '\0']) {
        true => Err(refuse(
            target,
            format_args!("be told of `{name}`, whose name has a comma or a quote"),
            "Rename it, or install TensorRT's Python bindings on that host.",
        )),
        false => Ok(format!("{name}:{value}")),
    };
    let entries = entries.map(entry).collect::<Result<Vec<_>>>()?;
    Ok((!entries.is_empty()).then(|| format!("{flag}={}", entries.join(","))))
}

#[cfg(test)]
mod tests;
