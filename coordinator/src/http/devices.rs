//! Routes for what devices have fetched, and for retiring their targets.

use std::num::NonZeroUsize;
use trtfarm_core::name::DeviceName;

use axum::extract::State;
use axum::{Extension, Json};
use serde::Deserialize;
use trtfarm_core::api::{CheckIn, Devices, Followers, Held, Newest};
use trtfarm_core::target::{Target, TargetId};
use trtfarm_core::token::TokenRole::Submit;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::body::Body;
use super::extract::{Path, Query, Reply};
use super::plans::Tagged;
use super::{Farm, Routes};
use crate::auth::Caller;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_followers))
        .routes(routes!(list_devices, check_in))
        .routes(routes!(retire_target))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct OfTarget {
    /// Only the devices that have a plan for this target.
    target: Option<TargetId>,
    /// All unless given.
    #[param(value_type = Option<usize>)]
    limit: Option<NonZeroUsize>,
    /// The `next` of the page before.
    after: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Page {
    /// All unless given.
    #[param(value_type = Option<usize>)]
    limit: Option<NonZeroUsize>,
    /// The `next` of the page before.
    after: Option<DeviceName>,
}

fn or_all(limit: Option<NonZeroUsize>) -> usize {
    limit.map_or(usize::MAX, usize::from)
}

/// List what each device last fetched of every tag
#[utoipa::path(get, path = "/v1/devices", params(OfTarget), responses((status = 200, body = Followers)))]
async fn list_followers(
    State(farm): Farm,
    caller: Extension<Caller>,
    Query(OfTarget { target, limit, after }): Query<OfTarget>,
) -> Reply<Json<Followers>> {
    caller.allow(&[Submit])?;
    Ok(Json(
        farm.releases.followers(&caller, target.as_ref(), after.as_deref(), or_all(limit)).await?,
    ))
}

/// List the revision of a tag that each device last fetched
#[utoipa::path(get, path = "/v1/namespaces/{namespace}/models/{model}/tags/{tag}/devices", params(Tagged, Page), responses((status = 200, body = Devices)))]
async fn list_devices(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path(at): Path<Tagged>,
    Query(Page { limit, after }): Query<Page>,
) -> Reply<Json<Devices>> {
    caller.allow(&[Submit])?;
    caller.allow_reading(&at.name(), &at.tag)?;
    Ok(Json(farm.releases.devices(&at.name(), &at.tag, after.as_ref(), or_all(limit)).await?))
}

/// Say which revision of a tag a device has, and learn the newest
#[utoipa::path(post, path = "/v1/namespaces/{namespace}/models/{model}/tags/{tag}/devices", params(Tagged, Held), request_body = CheckIn, responses((status = 200, body = Newest)))]
async fn check_in(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path(at): Path<Tagged>,
    Query(held): Query<Held>,
    mut body: Body,
) -> Reply<Json<Newest>> {
    caller.allow_reading(&at.name(), &at.tag)?;
    let check_in: CheckIn = body.json().await?;
    Ok(Json(farm.releases.check_in(&at.name(), &at.tag, check_in, held).await?))
}

/// Retire a target, until an agent offers it again
///
/// Its queued jobs are cancelled, and its plans stay.
#[utoipa::path(delete, path = "/v1/targets/{target}", params(("target" = TargetId, Path)), responses((status = 200, body = Target)))]
async fn retire_target(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path(target): Path<TargetId>,
) -> Reply<Json<Target>> {
    caller.allow_admin()?;
    Ok(Json(farm.fleet.retire(&target).await?))
}
