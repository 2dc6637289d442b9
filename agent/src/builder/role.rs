//! What a child process does for a job.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChildRole {
    Builder,
    Verifier,
    Refitter,
    Converter,
    RecipeBuilder,
    RecipeVerifier,
}

/// What a diagnosis calls it, after "the".
impl fmt::Display for ChildRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Builder => "builder",
            Self::Verifier => "verifier",
            Self::Refitter => "refitter",
            Self::Converter => "converter",
            Self::RecipeBuilder => "recipe's build command",
            Self::RecipeVerifier => "recipe's verify command",
        })
    }
}
