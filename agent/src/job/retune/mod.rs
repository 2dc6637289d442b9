//! Builds again with other settings, where that can mend a failure.

mod maker;
mod policy;
mod retuner;
mod watchdog;
mod workspace;

pub use self::maker::{PlanMaker, VerifiedPlan};
pub use self::policy::is_small;
pub use self::retuner::run;
