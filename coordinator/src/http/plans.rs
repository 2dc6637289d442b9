//! Routes for finding and fetching plans.

use axum::extract::State;
use axum::response::Response;
use axum::{Extension, Json};
use serde::Deserialize;
use trtfarm_core::Digest;
use trtfarm_core::api::{Plans, Release, Snapshot, SnapshotQuery};
use trtfarm_core::name::{ModelName, Name, Namespace, Tag};
use trtfarm_core::selector::Selector;
use trtfarm_core::token::TokenRole::{Fetch, Submit};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::body::Body;
use super::extract::{Path, Query, Reply};
use super::{Farm, Routes, files};
use crate::auth::Caller;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_plans))
        .routes(routes!(get_by_digest))
        .routes(routes!(get_release))
        .routes(routes!(take_snapshot))
        .routes(routes!(download_plan))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// Only this model's plans.
    name: Option<Name>,
    /// The `next` of the page before.
    after: Option<Name>,
}

/// List the plans that tags point at
#[utoipa::path(get, path = "/v1/plans", params(Filter), responses((status = 200, body = Plans)))]
async fn list_plans(
    State(farm): Farm,
    caller: Extension<Caller>,
    Query(filter): Query<Filter>,
) -> Reply<Json<Plans>> {
    caller.allow(&[Submit, Fetch])?;
    Ok(Json(farm.releases.list(&caller, filter.name, filter.after.as_ref()).await?))
}

/// Get the signed records of the plan with this SHA-256
#[utoipa::path(get, path = "/v1/plans/{plan}", params(("plan" = Digest, Path)), responses((status = 200, body = Release)))]
async fn get_by_digest(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path(plan): Path<Digest>,
) -> Reply<Json<Release>> {
    caller.allow(&[Submit, Fetch])?;
    Ok(Json(farm.releases.release_of(&caller, plan).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct Tagged {
    namespace: Namespace,
    model: ModelName,
    pub tag: Tag,
}

impl Tagged {
    pub fn name(&self) -> Name {
        Name { namespace: self.namespace.clone(), model: self.model.clone() }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Earlier {
    /// The revision to get, if not the newest.
    revision: Option<u64>,
}

/// Get a tag's newest revision, and the signed records of its plans
#[utoipa::path(get, path = "/v1/namespaces/{namespace}/models/{model}/tags/{tag}", params(Tagged, Earlier), responses((status = 200, body = Release)))]
async fn get_release(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path(tagged): Path<Tagged>,
    Query(earlier): Query<Earlier>,
) -> Reply<Json<Release>> {
    caller.allow_reading(&tagged.name(), &tagged.tag)?;
    Ok(Json(farm.releases.release(&tagged.name(), &tagged.tag, earlier.revision).await?))
}

/// Get one tag of several models, as they all stood at one moment
#[utoipa::path(post, path = "/v1/snapshots", request_body = SnapshotQuery, responses((status = 200, body = Snapshot)))]
async fn take_snapshot(
    State(farm): Farm,
    caller: Extension<Caller>,
    mut body: Body,
) -> Reply<Json<Snapshot>> {
    caller.allow(&[Submit, Fetch])?;
    let query: SnapshotQuery = body.json().await?;
    Ok(Json(farm.releases.snapshot(&caller, &query).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Choice {
    /// Must match exactly one of the tag's plans.
    target: Selector,
    /// Take an imported plan that no agent has run.
    #[serde(default)]
    allow_imported: bool,
}

/// Download a tag's plan for one target
///
/// The `ETag` is the plan's SHA-256.
#[utoipa::path(
    get,
    path = "/v1/namespaces/{namespace}/models/{model}/tags/{tag}/plan",
    params(Tagged, Choice),
    responses((status = 200, content_type = "application/octet-stream"))
)]
async fn download_plan(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path(tagged): Path<Tagged>,
    Query(choice): Query<Choice>,
) -> Reply<Response> {
    caller.allow_reading(&tagged.name(), &tagged.tag)?;
    let manifest = farm
        .releases
        .choose(&tagged.name(), &tagged.tag, &choice.target, choice.allow_imported)
        .await?;
    files::whole_file(&farm, &caller, &tagged.namespace, manifest.product.plan.sha256).await
}
