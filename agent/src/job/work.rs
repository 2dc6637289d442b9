//! What an assignment asks an agent to do.

use trtfarm_core::job::JobKind;
use trtfarm_core::record::Product;
use trtfarm_core::{Code, Problem, Result};

use crate::builder::role::ChildRole;

#[derive(Clone, Copy, Debug)]
pub enum Work<'a> {
    /// Build a plan, verify it and store it.
    Build,
    /// Run this stored plan.
    Verify(&'a Product),
    /// Give this stored plan the model's weights, or else build.
    Refit(&'a Product),
    /// Time this stored plan.
    Benchmark(&'a Product),
}

impl<'a> Work<'a> {
    /// The children that it is sure to start, if all goes well.
    pub fn children(self, runs_plan: bool) -> Vec<ChildRole> {
        let maker = match self {
            Self::Build => Some(ChildRole::Builder),
            Self::Refit(_) => Some(ChildRole::Refitter),
            Self::Verify(_) => None,
            Self::Benchmark(_) => return Vec::new(),
        };
        maker.into_iter().chain(runs_plan.then_some(ChildRole::Verifier)).collect()
    }

    /// From an assignment's `kind` and `existing`. The first release's coordinators send no kind.
    pub fn of(kind: Option<JobKind>, existing: Option<&'a Product>) -> Result<Self> {
        let refuse = |what: &str| {
            Problem::new(
                Code::NewerFormat,
                format!("this agent does not understand the job: {what}"),
            )
            .hint("Upgrade trtfarm on it.")
        };
        match (kind, existing) {
            (Some(JobKind::Build), _) | (None, None) => Ok(Self::Build),
            (Some(JobKind::Verify) | None, Some(product)) => Ok(Self::Verify(product)),
            (Some(JobKind::Refit), Some(product)) => Ok(Self::Refit(product)),
            (Some(JobKind::Benchmark), Some(product)) => Ok(Self::Benchmark(product)),
            (Some(JobKind::Verify | JobKind::Refit | JobKind::Benchmark), None) => {
                Err(refuse("it has no stored plan"))
            }
            (Some(JobKind::Import), _) => Err(refuse("it is an import")),
        }
    }
}

#[cfg(test)]
mod tests {
    use trtfarm_core::file::Blob;

    use super::*;

    #[test]
    fn the_kind_decides_and_without_one_the_stored_plan_does() {
        let product = Product::of(Blob::of(b"plan"));
        let stored = Some(&product);
        assert!(matches!(Work::of(None, None), Ok(Work::Build)));
        assert!(matches!(Work::of(None, stored), Ok(Work::Verify(_))));
        assert!(matches!(Work::of(Some(JobKind::Build), stored), Ok(Work::Build)));
        assert!(matches!(Work::of(Some(JobKind::Verify), stored), Ok(Work::Verify(_))));
        assert!(Work::of(Some(JobKind::Verify), None).is_err());
        assert!(Work::of(Some(JobKind::Import), stored).is_err());
    }
}
