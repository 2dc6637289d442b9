//! The setting with which a failed job is worth trying again.

use serde::{Deserialize, Serialize};
use trtfarm_base::size::{self, MIB};
use trtfarm_base::text::join;

use crate::api::{Submission, Variation};
use crate::diagnosis::{Cause, Diagnosis};
use crate::options::{Options, TacticSource, is_unset};
use crate::record::JobRecord;
use crate::selector::Selector;
use crate::target::{Target, TargetId};

/// What a retry changes. What is not set stays as it was asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct Remedy {
    /// The limit on scratch memory, in bytes.
    pub workspace: Option<u64>,
    /// Whether cuDNN and cuBLAS are left out.
    #[serde(skip_serializing_if = "is_unset")]
    #[param(required = false)]
    pub without_libraries: bool,
    /// A twin with more memory that is to build the plan.
    pub build_on: Option<Selector>,
    /// This one holds for all of the model's targets.
    pub time_limit_seconds: Option<u64>,
}

impl Remedy {
    /// What `diagnosis` suggests for `job`. `twin` is one that could build it. The agent has already
    /// tried whatever the job left open.
    pub fn suggested(
        job: &JobRecord,
        diagnosis: &Diagnosis,
        twin: Option<&Target>,
    ) -> Option<Self> {
        let sources = &job.spec.options.tactic_sources;
        let asked_for_libraries =
            TacticSource::LIBRARIES.iter().any(|it| sources.get(it) == Some(&true));
        let mut remedy = Self::default();
        match diagnosis.cause {
            Cause::InsufficientWorkspace => {
                remedy.workspace = Some(diagnosis.workspace_needed?.checked_next_multiple_of(MIB)?);
            }
            Cause::LibraryAllocFailed if asked_for_libraries => remedy.without_libraries = true,
            Cause::Timeout => {
                remedy.time_limit_seconds = Some(job.time_limit_seconds?.saturating_mul(4))
            }
            _ => remedy.build_on = Some(twin?.into()),
        }
        Some(remedy)
    }

    /// Changes what `asked` wants for `target`, which must have a variation.
    pub fn apply(&self, asked: &mut Submission, target: &TargetId) {
        asked.time_limit_seconds = self.time_limit_seconds.or(asked.time_limit_seconds);
        let Some(own) = asked.variations.iter_mut().find(|it| it.target == *target) else { return };
        let Variation { spec, tuning, build_on, .. } = own;
        *build_on = self.build_on.clone().or(build_on.take());
        self.set(&mut spec.options);
        for candidate in tuning.iter_mut().flat_map(|tuning| &mut tuning.candidates) {
            self.set(&mut candidate.spec.options);
        }
    }

    fn set(&self, options: &mut Options) {
        options.workspace = self.workspace.or(options.workspace);
        if self.without_libraries {
            options.tactic_sources.extend(TacticSource::LIBRARIES.map(|source| (source, false)));
        }
    }

    /// The same as flags of `build`.
    pub fn flags(&self) -> String {
        let flags = [
            self.workspace.map(|bytes| format!("--workspace {}", size::exactly(bytes))),
            self.without_libraries.then(|| "--tactic-sources -cudnn,-cublas,-cublas_lt".to_owned()),
            self.build_on.as_ref().map(|twin| format!("--build-on {twin}")),
            self.time_limit_seconds.map(|seconds| format!("--time-limit {seconds}s")),
        ];
        join(flags.into_iter().flatten(), " ")
    }
}
