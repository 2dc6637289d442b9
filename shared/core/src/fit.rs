//! Whether a plan fits a budget or a target.
