//! When a stored plan may be given new weights in place of a build.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Digest;
use crate::check::Check;
use crate::record::Manifest;
use crate::spec::{Role, Source, Spec};

/// What a refittable plan was made from, in enough detail to tell what a later model has changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Refittable {
    /// Of the graph that TensorRT was given, with every name and without the constants' values.
    pub structure: Digest,
    /// The start of each constant's digest, in the graph's order.
    pub constants: Vec<String>,
}

/// Why a job that asks for a refit must build instead, whatever is stored.
pub fn obstacle(spec: &Spec, check: Option<&Check>, rebuild: bool) -> Option<&'static str> {
    let compares = |it: &Check| !it.is_on_cpu() && it.cases.is_some() && it.tolerance.is_some();
    let obstacles = [
        (rebuild, "--rebuild asks for a build"),
        (spec.recipe.is_some(), "a recipe's plan cannot be refitted"),
        (spec.is_calibrated(), "INT8 ranges must be calibrated for the new weights"),
        (spec.options.sparsity, "--sparsity ties a plan to the zeros of its own weights"),
        (spec.options.dla.is_some(), "a DLA's layers cannot be refitted"),
        (
            !check.is_some_and(compares),
            "a refitted plan must be compared, and there are no reference outputs",
        ),
    ];
    obstacles.into_iter().find_map(|(stands, why)| stands.then_some(why))
}

/// Whether `stored` is refittable, and was asked for just as `spec` is but for the model's files.
pub fn suits(stored: &Manifest, spec: &Spec) -> bool {
    let apart_from_model = |spec: &Spec| {
        let mut rest = spec.in_force(&stored.target);
        rest.sources.retain(|Source { role, .. }| !matches!(role, Role::Model | Role::Weights));
        rest.sources.sort();
        rest
    };
    stored.product.refittable.is_some() && apart_from_model(&stored.spec) == apart_from_model(spec)
}
