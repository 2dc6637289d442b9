//! Routes for moving tags, and for their history.

use axum::extract::State;
use axum::http::HeaderMap;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use trtfarm_core::Result;
use trtfarm_core::api::{
    Builds, Fill, Fills, History, IDEMPOTENCY_HEADER, Moved, Revision, TagMove, TagMoves, Tags,
};
use trtfarm_core::name::Name;
use trtfarm_core::provenance::Note;
use trtfarm_core::scope::{NamePattern, TagPattern};
use trtfarm_core::token::TokenRole::{Fetch, Submit};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::body::Body;
use super::extract::{Path, Query, Reply};
use super::plans::Tagged;
use super::{Farm, Routes};
use crate::auth::Caller;
use crate::releases::Mover;

const MAX_REVISIONS: u64 = 100;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_tags))
        .routes(routes!(list_revisions, move_tag))
        .routes(routes!(move_tags))
        .routes(routes!(fill_tag))
        .routes(routes!(fill_tags))
}

fn mover(
    caller: &Caller,
    headers: &HeaderMap,
    body: &impl Serialize,
    note: &Note,
) -> Result<Mover> {
    let call = headers.get(IDEMPOTENCY_HEADER).map(|key| caller.call(key.as_bytes(), body));
    Ok(Mover { provenance: caller.provenance(note)?, call })
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Filter {
    name: Option<NamePattern>,
    tag: Option<TagPattern>,
    /// List the deleted tags in place of the others.
    #[serde(default)]
    deleted: bool,
    /// The `next` of the page before.
    after: Option<Name>,
}

/// List tags
#[utoipa::path(get, path = "/v1/tags", params(Filter), responses((status = 200, body = Tags)))]
async fn list_tags(
    State(farm): Farm,
    caller: Extension<Caller>,
    Query(Filter { name, tag, deleted, after }): Query<Filter>,
) -> Reply<Json<Tags>> {
    caller.allow(&[Submit, Fetch])?;
    let patterns = (name.as_ref(), tag.as_ref());
    Ok(Json(farm.releases.list_tags(&caller, patterns, deleted, after.as_ref()).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Page {
    /// The revision to start from, if not the newest.
    from: Option<u64>,
    /// 20 unless given; at most 100.
    limit: Option<u64>,
}

/// List a tag's revisions, newest first
#[utoipa::path(get, path = "/v1/namespaces/{namespace}/models/{model}/tags/{tag}/revisions", params(Tagged, Page), responses((status = 200, body = History)))]
async fn list_revisions(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path(at): Path<Tagged>,
    Query(page): Query<Page>,
) -> Reply<Json<History>> {
    caller.allow_reading(&at.name(), &at.tag)?;
    let limit = page.limit.unwrap_or(20).min(MAX_REVISIONS);
    Ok(Json(farm.releases.history(&at.name(), &at.tag, page.from, limit).await?))
}

/// Point a tag at another tag's plans, or roll it back
#[utoipa::path(post, path = "/v1/namespaces/{namespace}/models/{model}/tags/{tag}/revisions", params(Tagged, ("Idempotency-Key" = Option<String>, Header)), request_body = TagMove, responses((status = 200, body = Revision)))]
async fn move_tag(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path(at): Path<Tagged>,
    headers: HeaderMap,
    mut body: Body,
) -> Reply<Json<Revision>> {
    caller.allow_moving(&at.name(), &at.tag)?;
    let asked: TagMove = body.strict_json().await?;
    let mover = mover(&caller, &headers, &asked, &asked.note)?;
    Ok(Json(farm.releases.move_by_hand(&at.name(), &at.tag, &asked, &mover).await?))
}

/// Promote, roll back, delete or restore several tags, all at once or not at all
#[utoipa::path(post, path = "/v1/moves", params(("Idempotency-Key" = Option<String>, Header)), request_body = TagMoves, responses((status = 200, body = Moved)))]
async fn move_tags(
    State(farm): Farm,
    caller: Extension<Caller>,
    headers: HeaderMap,
    mut body: Body,
) -> Reply<Json<Moved>> {
    caller.allow(&[Submit])?;
    let asked: TagMoves = body.strict_json().await?;
    asked.tags.iter().try_for_each(|it| caller.allow_moving(&it.name, &it.tag))?;
    let mover = mover(&caller, &headers, &asked, &asked.note)?;
    Ok(Json(farm.releases.move_together(&asked, &mover).await?))
}

/// Build what a tag and its recent history lack for some targets, from the stored models
#[utoipa::path(post, path = "/v1/namespaces/{namespace}/models/{model}/tags/{tag}/fills", params(Tagged), request_body = Fill, responses((status = 200, body = Builds)))]
async fn fill_tag(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path(at): Path<Tagged>,
    mut body: Body,
) -> Reply<Json<Builds>> {
    caller.allow_moving(&at.name(), &at.tag)?;
    let Fill { targets, history, priority, note } = body.strict_json().await?;
    let models = [(at.name(), targets)].into();
    let fill = Fills { tag: at.tag, models, history, priority, note };
    Ok(Json(farm.requests.fill(&caller, &fill).await?))
}

/// Do the same for one tag of several models, whose plans for a target join them all at once
#[utoipa::path(post, path = "/v1/fills", request_body = Fills, responses((status = 200, body = Builds)))]
async fn fill_tags(
    State(farm): Farm,
    caller: Extension<Caller>,
    mut body: Body,
) -> Reply<Json<Builds>> {
    caller.allow(&[Submit])?;
    let fill: Fills = body.strict_json().await?;
    Ok(Json(farm.requests.fill(&caller, &fill).await?))
}
