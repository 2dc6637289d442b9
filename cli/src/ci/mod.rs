//! Reports for CI systems.

mod github;
mod junit;

pub use self::github::{annotate_problem, outputs, report};
pub use self::junit::junit;
