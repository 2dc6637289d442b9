//! Builds and verifies through TensorRT's Python bindings, with the embedded script.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use trtfarm_core::benchmark::Corner;
use trtfarm_core::file::RelativePath;
use trtfarm_core::fleet::{BuilderId, Feature};
use trtfarm_core::options::{Constraints, Options};
use trtfarm_core::precision::Precision;
use trtfarm_core::record::PeakMemory;
use trtfarm_core::spec::Role;
use trtfarm_core::{Context, Result};
use trtfarm_host::script;
use trtfarm_host::script::Script;
use trtfarm_host::toolchain::Toolchain;
use trtfarm_onnx::constants::{Constant, Constants};
use trtfarm_tensors::{Dtype, layout};

use super::context::{JobContext, PLAN, STORED_PLAN, TIMING_CACHE};
use super::error::JobError;
use super::interface::{Builder, Built, Ran, SharedBuilder, Timetable};
use super::memory_log::MemoryLog;
use super::protocol::{
    self, BenchmarkRequest, Benchmarked, BuildRequest, BuilderFlag, Call, RefitRequest, Run,
    Session, TensorFile, VerifyRequest, Weight,
};
use super::role::ChildRole;

struct Python(Toolchain);

pub fn builder(toolchain: &Toolchain) -> SharedBuilder {
    Arc::new(Python(toolchain.clone()))
}

/// What a script that succeeded has shown.
struct Answer<T> {
    reply: T,
    peak: PeakMemory,
    log: MemoryLog,
}

#[async_trait]
impl Builder for Python {
    fn id(&self) -> BuilderId {
        BuilderId::onnx()
    }

    fn features(&self) -> BTreeSet<Feature> {
        [Feature::Profiles, Feature::CalibrationData].into()
    }

    fn stand_by(&self, job: &JobContext<'_>, roles: &[ChildRole]) {
        for role in roles {
            match role {
                ChildRole::Builder => self.stand_by_for::<BuildRequest>(job),
                ChildRole::Refitter => self.stand_by_for::<RefitRequest>(job),
                ChildRole::Verifier => self.stand_by_for::<VerifyRequest<'_>>(job),
                ChildRole::Converter | ChildRole::RecipeBuilder | ChildRole::RecipeVerifier => {}
            }
        }
    }

    async fn build(&self, job: &JobContext<'_>) -> Result<Built, JobError> {
        let Answer { reply, peak, log } = self.call(job, &build_request(job)).await?;
        Ok(Built {
            reported_size: reply.size,
            inputs: reply.inputs,
            outputs: reply.outputs,
            keeps_first_axis: reply.keeps_first_axis,
            settings: reply.settings,
            timing_caches_used: reply.timing_caches_used,
            memory: log.built(self.0.flavor),
            peak,
            ..Built::default()
        })
    }

    async fn verify(&self, job: &JobContext<'_>, runs: &[Run]) -> Result<Ran, JobError> {
        let Answer { reply, peak, log } = self.call(job, &verify_request(job, runs)).await?;
        if !runs.is_empty() {
            reply.outputs.iter().flatten().try_for_each(|output| unpack(job, output))?;
        }
        Ok(Ran {
            outputs: reply.outputs,
            io: reply.io,
            latency_ms: reply.latency_ms,
            activations: reply.activations,
            weights: reply.weights.or(log.loaded_weights(job.size_of(PLAN))),
            unreadable: None,
            peak,
        })
    }

    async fn benchmark(
        &self,
        job: &JobContext<'_>,
        timetable: &Timetable,
    ) -> Result<Benchmarked, JobError> {
        Ok(self.call(job, &benchmark_request(job, timetable)).await?.reply)
    }
}

/// Refits the stored plan with the job's model, and returns the new plan's size and what that took.
pub async fn refit(
    toolchain: &Toolchain,
    job: &JobContext<'_>,
    constants: &Constants,
    changed: Vec<String>,
) -> Result<(u64, PeakMemory), JobError> {
    let request = refit_request(job, constants, changed);
    let answer = Python(toolchain.clone()).call(job, &request).await?;
    Ok((answer.reply, answer.peak))
}

impl Python {
    fn stand_by_for<C: Call>(&self, job: &JobContext<'_>) {
        let launch = || script::standing_by::<C>(&self.0.program, job.folder, job.target.flavor);
        job.supervisor.stand_by(C::ROLE, C::COMMAND, launch);
    }

    async fn call<C: Call + Sync>(
        &self,
        job: &JobContext<'_>,
        request: &C,
    ) -> Result<Answer<C::Reply>, JobError> {
        let workspace = job.workspace_limit();
        let mut ready = job.supervisor.take_ready(C::COMMAND).await;
        // Only the agent may tell a verifier what to do, and another child could have written this.
        if let Some(mut misled) = ready.take_if(|_| script::has_request::<C>(job.folder)) {
            misled.kill().await;
        }
        let Script { launch, events } = Script::new(&self.0.program, job.folder, request)?;
        let child = match ready {
            Some(child) => child,
            None => job.supervisor.start(C::ROLE, launch)?,
        };
        let mut log = MemoryLog::default();
        let mut run =
            job.supervisor.watch(C::ROLE, child, Some(events), |line| log.read(line)).await?;
        if C::ROLE == ChildRole::Builder {
            run.was_building(job.spec, workspace);
        }
        match run.reply::<C>() {
            Ok(reply) => Ok(Answer { reply, peak: run.peak, log }),
            Err(failure) => {
                // A build follows a refit that fails, so that is not how the job ends.
                if C::ROLE != ChildRole::Refitter {
                    job.journal().diagnosis(&failure);
                }
                Err(failure.into())
            }
        }
    }
}

/// Puts an output's file in row-major order, as trtexec exports it.
fn unpack(job: &JobContext<'_>, output: &TensorFile) -> Result<()> {
    let Some(format) = job.spec.options.io_format.get(&output.name) else { return Ok(()) };
    let step = "could not read a plan's output";
    let path = job.folder.join(output.path.parse::<RelativePath>()?.as_str());
    let packed = std::fs::read(&path).context(step)?;
    let bytes = layout::unpack(&packed, Dtype::parse(&output.dtype)?, &output.shape, *format)?;
    std::fs::write(path, bytes).context(step)
}

fn session(job: &JobContext<'_>) -> Session {
    Session {
        flavor: job.target.flavor,
        version: job.target.tensorrt,
        plugins: job.paths(Role::Plugin),
    }
}

fn build_request(job: &JobContext<'_>) -> BuildRequest {
    // Every field is named, so that a new option does not compile until it is honoured or refused.
    let Options {
        profiles,
        // It is among the job's precision flags.
        precision: _,
        // The job's typing has these.
        keep_fp32: _,
        layer_precisions: _,
        layer_output_types: _,
        precision_constraints: _,
        io_precision,
        io_format,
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
        version_compatible,
        dla,
        // They are a recipe's, and `Options::check` refuses them without one.
        params: _,
        // `Spec::validate` refuses these.
        unknown: _,
    } = &job.spec.options;

    let mut flags = Vec::from_iter(job.precision_flags().into_iter().filter_map(precision_flag));
    let tensorrt = job.capabilities();
    let typing = job.typing;
    let switches = [
        (typing.has_fp8 && tensorrt.has_fp8_flag(), BuilderFlag::Fp8),
        (typing.has_int4 && tensorrt.has_int4_flag(), BuilderFlag::Int4),
        (dla.is_some_and(|dla| dla.gpu_fallback), BuilderFlag::GpuFallback),
        (*version_compatible, BuilderFlag::VersionCompatible),
        (*direct_io, BuilderFlag::DirectIo),
        (*sparsity, BuilderFlag::SparseWeights),
        (*weight_streaming, BuilderFlag::WeightStreaming),
        (*refit, BuilderFlag::Refit),
    ];
    flags.extend(switches.into_iter().filter_map(|(is_on, flag)| is_on.then_some(flag)));
    flags.extend(typing.constraints.map(|constraints| match constraints {
        _ if !tensorrt.has_precision_constraints() => BuilderFlag::StrictTypes,
        Constraints::Obey => BuilderFlag::ObeyPrecisionConstraints,
        Constraints::Prefer => BuilderFlag::PreferPrecisionConstraints,
    }));
    let mut cleared_flags = Vec::new();
    if *no_tf32 {
        cleared_flags.push(BuilderFlag::Tf32);
    }
    // A converted graph has its ranges and its types in it.
    let is_converted = job.spec.is_converted_for(job.target);
    let is_ahead_of_time = !job.target.is_device();
    BuildRequest {
        session: session(job),
        model: job.native_model_path(),
        plan: PLAN,
        compute_capability: is_ahead_of_time.then_some(job.target.compute_capability),
        profiles: profiles.iter().map(protocol::ranges).collect(),
        values: protocol::ranges(values),
        strongly_typed: *strongly_typed,
        io_types: if is_converted { BTreeMap::new() } else { io_precision.clone() },
        io_formats: io_format.clone(),
        layers: typing.layers.clone(),
        boundaries: typing.boundaries.clone(),
        flags,
        cleared_flags,
        workspace: *workspace,
        open_workspace: job.open_workspace(),
        tactic_memory: job.tactic_memory,
        tactic_sources: tactic_sources.clone(),
        optimization_level: *optimization_level,
        aux_streams: *aux_streams,
        preview: preview.clone(),
        profiling_verbosity: *profiling_verbosity,
        compat: *compat,
        dla_core: dla.map(|dla| dla.core),
        calibration_cache: job.paths(Role::CalibrationCache).pop(),
        calibration_data: job.paths(Role::CalibrationData).pop().filter(|_| !is_converted),
        timing_caches: job.timing_caches.to_vec(),
        timing_cache: TIMING_CACHE,
    }
}

fn precision_flag(precision: Precision) -> Option<BuilderFlag> {
    match precision {
        Precision::Fp32 => None,
        Precision::Fp16 => Some(BuilderFlag::Fp16),
        Precision::Bf16 => Some(BuilderFlag::Bf16),
        Precision::Int8 => Some(BuilderFlag::Int8),
    }
}

fn verify_request<'a>(job: &JobContext<'_>, runs: &'a [Run]) -> VerifyRequest<'a> {
    let options = &job.spec.options;
    VerifyRequest {
        session: session(job),
        plan: PLAN,
        allows_host_code: options.version_compatible,
        dla_core: options.dla.map(|dla| dla.core),
        runs,
        shapes: options.profiles.first().map(protocol::ranges).unwrap_or_default(),
        values: protocol::ranges(&options.values),
        multiples: options
            .io_format
            .iter()
            .map(|(name, it)| (name.clone(), it.multiples()))
            .collect(),
    }
}

fn benchmark_request<'a>(job: &JobContext<'_>, timetable: &'a Timetable) -> BenchmarkRequest<'a> {
    let end = |(_, corners): &(usize, Vec<Corner>)| match corners.last() {
        Some(Corner::Smallest) => "min",
        Some(Corner::Tuned) => "opt",
        Some(Corner::Largest) | None => "max",
    };
    BenchmarkRequest {
        plan: verify_request(job, &timetable.runs),
        corners: timetable.stops.iter().map(end).collect(),
        profiled_run: timetable.profiled,
    }
}

fn refit_request(
    job: &JobContext<'_>,
    constants: &Constants,
    changed: Vec<String>,
) -> RefitRequest {
    let weight = |Constant { name, dtype, place, .. }: &Constant| {
        let place = place.as_ref().filter(|_| ["float32", "float16"].contains(&dtype.as_str()))?;
        let path = match &place.file {
            Some(file) => Path::new(job.model).with_file_name(file.as_str()),
            None => job.model.into(),
        };
        Some(Weight {
            name: name.clone(),
            dtype: dtype.clone(),
            path: path.to_string_lossy().into_owned(),
            offset: place.offset,
            length: place.length,
        })
    };
    let normalising = changed.iter().filter(|name| constants.normalising.contains(*name));
    RefitRequest {
        session: session(job),
        allows_host_code: job.spec.options.version_compatible,
        stored_plan: STORED_PLAN,
        model: job.native_model_path(),
        plan: PLAN,
        weights: constants.all.iter().filter_map(weight).collect(),
        normalising: normalising.cloned().collect(),
        changed,
    }
}

#[cfg(test)]
mod tests;
