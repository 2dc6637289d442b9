//! Which builder settings a job starts with, and which it tries after a failure.
//!
//! Only settings that the user left open are ever moved, and only where the move can help.

use trtfarm_base::size::MIB;
use trtfarm_core::diagnosis::{Cause, Diagnosis};
use trtfarm_core::options::TacticSource;
use trtfarm_core::recipe::{RecipeInfo, StandardOption};
use trtfarm_core::recovery::{BuilderTuning, Step, Try};
use trtfarm_core::spec::{Role, Spec};
use trtfarm_core::target::{Capabilities, Target};

/// The most builds in one attempt, not counting those that look for a workspace limit.
const MAX_TRIES: usize = 4;
const LEAST_WORKSPACE: u64 = 16 * MIB;
/// Level 0 takes the first tactic that works, which makes too slow a plan.
const FRUGAL_LEVEL: u8 = 1;

/// What decides which settings can be moved for one job on one host.
#[derive(Clone, Copy)]
pub struct RetryPolicy<'a> {
    pub target: &'a Target,
    pub spec: &'a Spec,
    /// Set if a recipe's own program calls TensorRT.
    pub recipe: Option<&'a RecipeInfo>,
    pub free_memory: Option<u64>,
    /// The workspace that the builder sets if nobody else does. `None` is TensorRT's own default.
    pub default_workspace: Option<u64>,
    /// Whether the builder has a way to limit tactic memory.
    pub limits_tactics: bool,
    pub has_timing_caches: bool,
    pub may_lift_watchdog: bool,
}

/// Whether TensorRT found no kernel for a node, which says nothing of why.
pub fn is_inconclusive(diagnosis: &Diagnosis) -> bool {
    matches!(diagnosis.cause, Cause::NoImplementation | Cause::Unknown)
        && diagnosis.signs.found_no_kernel
}

/// A Jetson's memory is its host's too.
pub fn is_small(target: &Target) -> bool {
    let small_gib = if target.l4t.is_some() { 4 } else { 2 };
    target.memory_gib.is_some_and(|gib| gib <= small_gib)
}

impl RetryPolicy<'_> {
    /// Small devices start frugally. A recipe's program and a plugin may depend on cuDNN, so they
    /// lose it only once it has failed.
    pub fn first(&self) -> BuilderTuning {
        if !is_small(self.target) || !self.tensorrt().times_tactics() {
            return BuilderTuning::default();
        }
        let lazy = BuilderTuning { lazy_loading: self.loads_lazily(), ..BuilderTuning::default() };
        if self.recipe.is_some() {
            return lazy;
        }
        let needs_a_limit = self.default_workspace.is_none() && self.may_move_workspace();
        BuilderTuning {
            without_libraries: self.may_drop_libraries() && !self.spec.has(Role::Plugin),
            workspace: if needs_a_limit { self.free_memory.map(quarter) } else { None },
            ..lazy
        }
    }

    /// What to try after `tries`, all of which failed, if anything can help.
    pub fn next(&self, tries: &[Try]) -> Option<BuilderTuning> {
        if tries.len() >= MAX_TRIES {
            return None;
        }
        let Try { tuning: last, step, diagnosis, .. } = tries.last()?;
        let diagnosis = diagnosis.as_ref()?;
        let building = *step == Step::Build;
        let uncached = BuilderTuning { without_timing_cache: self.has_timing_caches, ..*last };
        let has_run_out =
            tries.iter().flat_map(|one| &one.diagnosis).any(|it| it.cause.is_exhaustion());
        let choices = match diagnosis.cause {
            // Running takes what the plan takes, and the libraries that it uses.
            _ if !building && diagnosis.cause.is_exhaustion() => vec![self.without_libraries(last)],
            _ if !building => vec![],
            _ if diagnosis.cause.is_exhaustion() => self.leaner(tries, diagnosis.cause, last),
            Cause::WatchdogTimeout => {
                vec![BuilderTuning { watchdog_lifted: self.may_lift_watchdog, ..*last }]
            }
            // The GPU is full with more workspace, and the node is short with less.
            Cause::InsufficientWorkspace if has_run_out && diagnosis.workspace_needed.is_none() => {
                vec![]
            }
            Cause::InsufficientWorkspace => vec![self.roomier(last, diagnosis.workspace_needed)],
            _ if is_inconclusive(diagnosis) && !has_run_out => {
                vec![BuilderTuning { without_libraries: false, ..self.roomiest(last) }]
            }
            Cause::Unknown if !has_run_out => {
                vec![uncached, BuilderTuning { without_libraries: false, ..*last }]
            }
            _ if diagnosis.signs.involves_timing_cache => vec![uncached],
            _ => vec![],
        };
        choices.into_iter().find(|choice| tries.iter().all(|one| one.tuning != *choice))
    }

    /// The largest workspace worth asking for. `None` is no limit.
    pub fn widest_workspace(&self) -> Option<u64> {
        let has_own_limit = self.recipe.is_some() || self.default_workspace.is_some();
        if has_own_limit { self.free_memory.map(|free| whole_mib(free).max(MIB)) } else { None }
    }

    fn leaner(&self, tries: &[Try], cause: Cause, last: &BuilderTuning) -> Vec<BuilderTuning> {
        let mut first = self.without_libraries(last);
        if !self.tensorrt().times_tactics() {
            return vec![first];
        }
        // From CUDA 12.2 lazy loading is the default, so alone it is worth a build only on 11.
        if self.loads_lazily() && (first != *last || self.target.cuda == Some(11)) {
            first.lazy_loading = true;
        }
        let mut choices = vec![first];
        let on_gpu = cause != Cause::OutOfHostMemory || self.target.l4t.is_some();
        let sizes = |tuning: &BuilderTuning| (tuning.workspace, tuning.tactic_memory);
        let has_moved = sizes(last) != sizes(&tries[0].tuning);
        if on_gpu
            && !has_moved
            && let Some(free) = self.free_memory
        {
            let in_force = last.workspace.or(self.default_workspace).unwrap_or(free);
            choices.push(BuilderTuning {
                workspace: self.may_move_workspace().then(|| quarter(in_force)),
                // TensorRT takes only a power of two.
                tactic_memory: (self.limits_tactics && self.tensorrt().can_limit_tactic_memory())
                    .then(|| 1 << (free / 2).max(LEAST_WORKSPACE).ilog2()),
                ..*last
            });
        }
        if self.tensorrt().has_optimization_levels()
            && self.is_open(StandardOption::OptimizationLevel)
        {
            choices.push(BuilderTuning { optimization_level: Some(FRUGAL_LEVEL), ..*last });
        }
        choices
    }

    fn without_libraries(&self, last: &BuilderTuning) -> BuilderTuning {
        BuilderTuning { without_libraries: self.may_drop_libraries(), ..*last }
    }

    fn roomier(&self, last: &BuilderTuning, needed: Option<u64>) -> BuilderTuning {
        let in_force = last.workspace.or(self.default_workspace).unwrap_or(0);
        let needed = needed.map(|bytes| bytes.next_multiple_of(MIB));
        match needed.filter(|bytes| *bytes > in_force && Some(*bytes) < self.free_memory) {
            Some(bytes) if self.may_move_workspace() => {
                BuilderTuning { workspace: Some(bytes), ..*last }
            }
            _ => self.roomiest(last),
        }
    }

    fn roomiest(&self, last: &BuilderTuning) -> BuilderTuning {
        let workspace = if self.may_move_workspace() { self.widest_workspace() } else { None };
        BuilderTuning { workspace, tactic_memory: None, ..*last }
    }

    fn tensorrt(&self) -> Capabilities {
        Capabilities::of(self.target)
    }

    fn honours(&self, option: StandardOption) -> bool {
        self.recipe.is_none_or(|recipe| recipe.options.contains(&option))
    }

    fn is_open(&self, option: StandardOption) -> bool {
        self.honours(option) && !option.is_set(self.spec)
    }

    fn may_move_workspace(&self) -> bool {
        self.tensorrt().times_tactics() && self.is_open(StandardOption::Workspace)
    }

    fn may_drop_libraries(&self) -> bool {
        let set = &self.spec.options.tactic_sources;
        self.tensorrt().enables_library_tactics()
            && self.honours(StandardOption::TacticSources)
            && TacticSource::LIBRARIES.iter().any(|source| !set.contains_key(source))
    }

    fn loads_lazily(&self) -> bool {
        matches!(self.target.cuda, Some(11 | 12))
    }
}

fn whole_mib(bytes: u64) -> u64 {
    bytes / MIB * MIB
}

fn quarter(bytes: u64) -> u64 {
    whole_mib(bytes / 4).max(LEAST_WORKSPACE)
}

/// What to report once every try has failed: the last failure that the agent's own memory-saving
/// settings cannot have caused. Each later failure is added as a hint.
pub fn verdict(tries: &[Try]) -> Option<Diagnosis> {
    let failures: Vec<(&BuilderTuning, &Diagnosis)> =
        tries.iter().filter_map(|one| Some((&one.tuning, one.diagnosis.as_ref()?))).collect();
    let may_be_self_inflicted = |index: usize| {
        use Cause::{InsufficientWorkspace, NoImplementation, Unknown};
        matches!(failures[index].1.cause, InsufficientWorkspace | NoImplementation | Unknown)
            && failures[..index].iter().any(|(_, earlier)| earlier.cause.is_exhaustion())
    };
    let chosen = (0..failures.len()).rfind(|index| !may_be_self_inflicted(*index))?;
    let mut diagnosis = failures[chosen].1.clone();
    for (tuning, later) in &failures[chosen + 1..] {
        let advice = later.hints.first().map(|hint| format!(" {hint}")).unwrap_or_default();
        diagnosis.hints.push(format!("With {tuning} it failed too: {}.{advice}", later.summary));
    }
    if chosen > 0 {
        let count = chosen + 1;
        let tuning = failures[chosen].0;
        diagnosis.hints.push(format!("This was try {count}, with {tuning}."));
    }
    Some(diagnosis)
}

#[cfg(test)]
mod tests;
