//! trtexec as one target's builder.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use trtfarm_core::Context;
use trtfarm_core::fleet::{BuilderId, Feature};
use trtfarm_core::spec::Role;
use trtfarm_host::toolchain::Toolchain;

use super::arguments::Request;
use super::call::{call, plugins};
use super::{benchmark, verify};
use crate::builder::context::{JobContext, TIMING_CACHE};
use crate::builder::error::JobError;
use crate::builder::interface::{Builder, Built, Ran, SharedBuilder, Timetable};
use crate::builder::protocol::{Benchmarked, Run};
use crate::builder::role::ChildRole;

struct Trtexec(Toolchain);

pub fn builder(toolchain: &Toolchain) -> SharedBuilder {
    Arc::new(Trtexec(toolchain.clone()))
}

#[async_trait]
impl Builder for Trtexec {
    fn id(&self) -> BuilderId {
        BuilderId::onnx()
    }

    fn features(&self) -> BTreeSet<Feature> {
        if self.0.capabilities().trtexec().has_profiles {
            [Feature::Profiles].into()
        } else {
            BTreeSet::new()
        }
    }

    async fn build(&self, job: &JobContext<'_>) -> Result<Built, JobError> {
        let journal = job.journal();
        let cache = job.folder.join(TIMING_CACHE);
        let request = Request {
            target: job.target,
            options: &job.spec.options,
            model: &job.native_model_path(),
            typing: job.typing,
            interface: job.interface,
            precisions: job.precision_flags(),
            open_workspace: job.open_workspace(),
            calibration_cache: job.paths(Role::CalibrationCache).pop(),
            calibration_data: job.spec.has(Role::CalibrationData)
                && !job.spec.is_converted_for(job.target),
            plugins: plugins(job),
        };
        let arguments = request.arguments()?;

        // trtexec takes one timing cache, and rewrites it.
        let given = job.timing_caches.first();
        if let Some(path) = given {
            std::fs::read(job.folder.join(path))
                .and_then(|bytes| std::fs::write(&cache, bytes))
                .context("could not copy the timing cache")?;
        }
        journal.phase("building");
        let call = call(&self.0.program, job, ChildRole::Builder, &arguments).await?;
        // trtexec does not rewrite a cache that it rejected, so that cache would be stored again.
        if given.is_some() && call.log.rejected_timing_cache {
            journal.note("TensorRT rejected the timing cache, so it is dropped");
            std::fs::remove_file(cache).context("could not drop the timing cache")?;
        }
        Ok(Built {
            memory: call.log.memory.built(job.target.flavor),
            settings: request.settings(&arguments),
            timing_caches_used: usize::from(given.is_some()),
            peak: call.peak,
            ..Built::default()
        })
    }

    async fn verify(&self, job: &JobContext<'_>, runs: &[Run]) -> Result<Ran, JobError> {
        verify::run(&self.0.program, job, runs).await
    }

    async fn benchmark(
        &self,
        job: &JobContext<'_>,
        timetable: &Timetable,
    ) -> Result<Benchmarked, JobError> {
        benchmark::run(&self.0.program, job, timetable).await
    }
}
