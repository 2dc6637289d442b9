//! What a builder is given, and where a job's files lie. Paths are relative to the job's folder.

use std::path::Path;

use trtfarm_base::size::{GIB, MIB};
use trtfarm_core::Result;
use trtfarm_core::check::{self, Check};
use trtfarm_core::options::io::Interface;
use trtfarm_core::precision::Precision;
use trtfarm_core::shape::Tensor;
use trtfarm_core::spec::{Options, Role, Source, Spec};
use trtfarm_core::survey::KeptNode;
use trtfarm_core::target::{Capabilities, Target};
use trtfarm_host::free_memory;

use super::child::Supervisor;
use super::typing::Typing;
use crate::journal::Journal;

/// Where every builder leaves its plan.
pub const PLAN: &str = "out.plan";
/// The plan that a refit starts from.
pub const STORED_PLAN: &str = "stored.plan";
/// Where a builder leaves the timing cache that it ended with.
pub const TIMING_CACHE: &str = "timing.cache";
/// Where a builder leaves the files to deliver beside the plan. A job's plugins are there already.
pub const COMPANIONS: &str = "companions";

/// One job, with its sources in its folder.
#[derive(Clone, Copy)]
pub struct JobContext<'a> {
    pub supervisor: &'a Supervisor<'a>,
    pub target: &'a Target,
    pub spec: &'a Spec,
    pub folder: &'a Path,
    pub model: &'a str,
    /// Timing caches from earlier builds for this target, newest first.
    pub timing_caches: &'a [String],
    /// A limit on the memory with which TensorRT times its tactics.
    pub tactic_memory: Option<u64>,
    pub check: Option<&'a Check>,
    /// The submitter's test cases.
    pub cases: Option<&'a str>,
    /// Nodes that an earlier plan showed must stay in FP32.
    pub kept: &'a [KeptNode],
    /// Whether the plan is only to show where another goes wrong, with an output for each landmark.
    pub shows_landmarks: bool,
    /// Known once the model has been read.
    pub typing: &'a Typing,
    /// The model's own inputs and outputs, likewise.
    pub interface: Interface<'a>,
    /// The plan's outputs, once it is built. An imported plan's are not known.
    pub outputs: &'a [Tensor],
}

/// Where a source is put. Users' names stay in subfolders, since Python imports from the top.
pub fn source_path(source: &Source) -> String {
    let name = source.path.as_ref().map_or("", |path| path.as_str());
    match source.role {
        // A graph cannot hold its own digest, so no weights file has this name.
        Role::Model => format!("sources/{}.onnx", source.file.sha256),
        Role::Plan => PLAN.into(),
        Role::Weights => format!("sources/{name}"),
        Role::Plugin => format!("{COMPANIONS}/{name}"),
        Role::File => format!("files/{name}"),
        Role::CalibrationCache => "calibration.cache".into(),
        Role::CalibrationData => "calibration.data".into(),
    }
}

impl<'a> JobContext<'a> {
    pub fn new(
        supervisor: &'a Supervisor<'a>,
        target: &'a Target,
        spec: &'a Spec,
        folder: &'a Path,
        model: &'a str,
    ) -> Self {
        Self {
            supervisor,
            target,
            spec,
            folder,
            model,
            timing_caches: &[],
            tactic_memory: None,
            check: None,
            cases: None,
            kept: &[],
            shows_landmarks: false,
            typing: const { &Typing::FP32 },
            interface: Interface { inputs: &[], outputs: &[] },
            outputs: &[],
        }
    }

    pub fn journal(&self) -> &'a Journal {
        self.supervisor.journal
    }

    /// Whether its plan is to be run on a GPU.
    pub fn runs_plan(&self) -> bool {
        check::runs_plan(self.target, self.check)
    }

    pub fn capabilities(&self) -> Capabilities {
        Capabilities::of(self.target)
    }

    /// The model's path with the system's own separator. On Windows, the parser of TensorRT 8.0
    /// and 8.2 finds external weights only after a backslash.
    pub fn native_model_path(&self) -> String {
        self.model.replace('/', std::path::MAIN_SEPARATOR_STR)
    }

    pub fn paths(&self, role: Role) -> Vec<String> {
        self.spec.sources(role).map(source_path).collect()
    }

    /// Its spec, with a format for each of the plan's tensors that has one. A request may give one
    /// for all.
    pub fn for_plan(&self, inputs: &[Tensor]) -> Result<Spec> {
        let mut spec = self.spec.clone();
        let formats = Options { io_format: spec.options.io_format, ..Options::default() };
        spec.options.io_format =
            Interface { inputs, outputs: self.outputs }.resolve(&formats)?.io_format;
        Ok(spec)
    }

    /// The size of a file in its folder, or 0 if there is none.
    pub fn size_of(&self, path: &str) -> u64 {
        self.folder.join(path).metadata().map_or(0, |metadata| metadata.len())
    }

    /// The precisions that a weakly typed TensorRT needs a flag for: those asked for, and the
    /// model's own.
    pub fn precision_flags(&self) -> Vec<Precision> {
        if self.spec.options.is_strongly_typed(self.target) {
            return Vec::new();
        }
        let all = [self.spec.precision(), self.spec.options.precision, Some(self.typing.own)];
        let mut wanted = Vec::new();
        for precision in all.into_iter().flatten() {
            if precision != Precision::Fp32 && !wanted.contains(&precision) {
                wanted.push(precision);
            }
        }
        wanted
    }

    /// The workspace limit of a build that is about to start, if it has one.
    pub fn workspace_limit(&self) -> Option<u64> {
        match self.spec.options.workspace {
            None if self.capabilities().needs_a_workspace_set() => Some(self.open_workspace()),
            asked => asked,
        }
    }

    /// The workspace for a TensorRT that needs one set, when the user has set none. It is a share of
    /// what is free, in whole MiB.
    pub fn open_workspace(&self) -> u64 {
        let free = self.supervisor.gpu.and_then(free_memory);
        free.map_or(256 * MIB, |free| (free / 4).clamp(16 * MIB, 4 * GIB) / MIB * MIB)
    }
}
