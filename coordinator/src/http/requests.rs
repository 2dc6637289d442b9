//! Routes for making requests, and for following them to their end.

use axum::extract::State;
use axum::{Extension, Json};
use serde::Deserialize;
use trtfarm_core::api::{Builds, Lookup, NewBenchmark, NewRequest, RequestState, Submission};
use trtfarm_core::id::RequestId;
use trtfarm_core::token::TokenRole::Submit;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::body::Body;
use super::extract::Query;
use super::extract::{Path, Reply};
use super::{Farm, Routes};
use crate::auth::Caller;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(submit))
        .routes(routes!(look_up))
        .routes(routes!(make_request))
        .routes(routes!(benchmark))
        .routes(routes!(get_request))
        .routes(routes!(cancel_request))
        .routes(routes!(retry_request))
}

/// Build an uploaded model for some targets
///
/// Answers at once, with the request's id, and a cache hit or a job for each target.
#[utoipa::path(post, path = "/v1/builds", request_body = Submission, responses((status = 200, body = Builds)))]
async fn submit(
    State(farm): Farm,
    caller: Extension<Caller>,
    mut body: Body,
) -> Reply<Json<Builds>> {
    caller.allow(&[Submit])?;
    let submission: Submission = body.strict_json().await?;
    let request = NewRequest::of(vec![submission]);
    Ok(Json(farm.requests.submit(&caller, request).await?.into()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Extras {
    /// With `false`, the answer has no `order`, and comes sooner.
    order: Option<bool>,
}

/// Say which targets of a request would need work
///
/// Nothing is queued, and nothing need have been uploaded.
#[utoipa::path(post, path = "/v1/lookups", params(Extras), request_body = Submission, responses((status = 200, body = Lookup)))]
async fn look_up(
    State(farm): Farm,
    caller: Extension<Caller>,
    Query(extras): Query<Extras>,
    mut body: Body,
) -> Reply<Json<Lookup>> {
    caller.allow(&[Submit])?;
    let submission: Submission = body.strict_json().await?;
    Ok(Json(farm.requests.look_up(&caller, submission, extras.order != Some(false)).await?))
}

/// Build several uploaded models as one request
///
/// Answers at once. The farm then runs its searches, checks its budgets and moves its tags.
#[utoipa::path(post, path = "/v1/requests", request_body = NewRequest, responses((status = 200, body = RequestState)))]
async fn make_request(
    State(farm): Farm,
    caller: Extension<Caller>,
    mut body: Body,
) -> Reply<Json<RequestState>> {
    caller.allow(&[Submit])?;
    let request: NewRequest = body.strict_json().await?;
    Ok(Json(farm.requests.submit(&caller, request).await?))
}

/// Time a release's plans on their devices
///
/// Answers at once, with a job for each plan. Each job's `benchmark` has its figures when it ends.
#[utoipa::path(post, path = "/v1/benchmarks", request_body = NewBenchmark, responses((status = 200, body = RequestState)))]
async fn benchmark(
    State(farm): Farm,
    caller: Extension<Caller>,
    mut body: Body,
) -> Reply<Json<RequestState>> {
    caller.allow(&[Submit])?;
    let asked: NewBenchmark = body.strict_json().await?;
    Ok(Json(farm.requests.benchmark(&caller, asked).await?))
}

/// Get what a request asked, who made it, and its jobs, trials and verdict
#[utoipa::path(get, path = "/v1/requests/{request}", params(("request" = RequestId, Path)), responses((status = 200, body = RequestState)))]
async fn get_request(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path(request): Path<RequestId>,
) -> Reply<Json<RequestState>> {
    Ok(Json(farm.requests.state(&caller, &request).await?))
}

/// Cancel a request, and those of its jobs that no other request waits for
#[utoipa::path(post, path = "/v1/requests/{request}/cancel", params(("request" = RequestId, Path)), responses((status = 200, body = RequestState)))]
async fn cancel_request(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path(request): Path<RequestId>,
) -> Reply<Json<RequestState>> {
    Ok(Json(farm.scheduler.cancel_request(&caller, &request).await?))
}

/// Make a failed or cancelled request again, under the same budgets
#[utoipa::path(post, path = "/v1/requests/{request}/retry", params(("request" = RequestId, Path)), responses((status = 200, body = RequestState)))]
async fn retry_request(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path(request): Path<RequestId>,
) -> Reply<Json<RequestState>> {
    Ok(Json(farm.requests.retry(&caller, &request).await?))
}
