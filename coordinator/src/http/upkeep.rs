//! Routes for signing keys, pins, and the tasks that look after the store.

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::Deserialize;
use trtfarm_core::api::{Keys, MAX_WAIT_SECONDS, NewPins, Pins, Task, TaskState};
use trtfarm_core::id::Serial;
use trtfarm_core::name::{Namespace, Tag};
use trtfarm_core::provenance::Note;
use trtfarm_core::signing::PublicKey;
use trtfarm_core::token::TokenRole::{Fetch, Submit};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::body::Body;
use super::extract::{Path, Reply, wait};
use super::{Farm, Routes};
use crate::auth::Caller;
use crate::releases::Mover;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_keys, add_key))
        .routes(routes!(start_task))
        .routes(routes!(get_task))
        .routes(routes!(list_pins))
        .routes(routes!(pin, unpin))
}

/// List the farm's public signing keys
#[utoipa::path(get, path = "/v1/keys", responses((status = 200, body = Keys)))]
async fn list_keys(State(farm): Farm, caller: Extension<Caller>) -> Reply<Json<Keys>> {
    caller.allow(&[Submit, Fetch])?;
    Ok(Json(Keys {
        keys: farm.keys.list().await?,
        signing: Some(farm.keys.signer.public().key_id),
    }))
}

/// Add a key that one of the farm's has endorsed as its successor
#[utoipa::path(post, path = "/v1/keys", request_body = PublicKey, responses((status = 204)))]
async fn add_key(
    State(farm): Farm,
    caller: Extension<Caller>,
    mut body: Body,
) -> Reply<StatusCode> {
    caller.allow_admin()?;
    let key: PublicKey = body.json().await?;
    farm.keys.add_successor(key).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Collect garbage, expire tags, measure or check the store, or retire old keys
///
/// If the answer has neither a `result` nor an `error`, ask for the task by its `id` until it has.
#[utoipa::path(post, path = "/v1/tasks", request_body = Task, responses((status = 200, body = TaskState)))]
async fn start_task(
    State(farm): Farm,
    caller: Extension<Caller>,
    mut body: Body,
) -> Reply<Json<TaskState>> {
    caller.allow_admin()?;
    let task: Task = body.json().await?;
    let mover = Mover { provenance: caller.provenance(&Note::default())?, call: None };
    Ok(Json(farm.upkeep.start_task(task, mover).await?))
}

/// Wait some seconds for a task to end
#[utoipa::path(get, path = "/v1/tasks/{task}", params(("task" = Serial, Path)), responses((status = 200, body = TaskState)))]
async fn get_task(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path(task): Path<Serial>,
) -> Reply<Json<TaskState>> {
    caller.allow_admin()?;
    Ok(Json(farm.upkeep.task(&task, wait(Some(MAX_WAIT_SECONDS))).await?))
}

/// List pins
#[utoipa::path(get, path = "/v1/pins", responses((status = 200, body = Pins)))]
async fn list_pins(State(farm): Farm, caller: Extension<Caller>) -> Reply<Json<Pins>> {
    caller.allow(&[Submit])?;
    Ok(Json(Pins { pins: farm.upkeep.pins(&caller).await? }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct Labelled {
    namespace: Namespace,
    label: Tag,
}

/// Add plans to those that garbage collection leaves
#[utoipa::path(post, path = "/v1/namespaces/{namespace}/pins/{label}", params(Labelled), request_body = NewPins, responses((status = 204)))]
async fn pin(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path(at): Path<Labelled>,
    mut body: Body,
) -> Reply<StatusCode> {
    caller.allow_pinning(&at.namespace, &at.label)?;
    let new: NewPins = body.json().await?;
    farm.upkeep.pin(&caller, &at.namespace, &at.label, new.manifests).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Remove the pins with a label
#[utoipa::path(delete, path = "/v1/namespaces/{namespace}/pins/{label}", params(Labelled), responses((status = 204)))]
async fn unpin(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path(at): Path<Labelled>,
) -> Reply<StatusCode> {
    caller.allow_pinning(&at.namespace, &at.label)?;
    farm.upkeep.unpin(&caller, &at.namespace, &at.label).await?;
    Ok(StatusCode::NO_CONTENT)
}
