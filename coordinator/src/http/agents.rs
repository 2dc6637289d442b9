//! Routes that agents call, and those that describe the fleet.

use std::str::FromStr;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::Deserialize;
use trtfarm_core::Problem;
use trtfarm_core::api::{
    Agents, Assignment, Claim, Directive, Gauges, MAX_WAIT_SECONDS, Report, Targets, Welcome,
};
use trtfarm_core::fleet::AgentInfo;
use trtfarm_core::id::AgentId;
use trtfarm_core::token::TokenRole;
use trtfarm_core::token::TokenRole::{Fetch, Submit};
use trtfarm_core::wire::Frame;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::body::Body;
use super::extract::{Path, Query, Reply, wait};
use super::{Farm, Routes};
use crate::auth::Caller;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_targets))
        .routes(routes!(list_agents))
        .routes(routes!(greet, leave))
        .routes(routes!(claim))
        .routes(routes!(send_frame))
        .routes(routes!(report))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Page {
    /// All unless given.
    limit: Option<usize>,
    /// The id of the last one on the page before.
    after: Option<String>,
}

impl Page {
    fn after<T: FromStr<Err = Problem>>(&self) -> Reply<Option<T>> {
        Ok(self.after.as_deref().map(str::parse).transpose()?)
    }

    fn limit(&self) -> usize {
        self.limit.unwrap_or(usize::MAX)
    }
}

/// List the targets that agents have offered, by id
#[utoipa::path(get, path = "/v1/targets", params(Page), responses((status = 200, body = Targets)))]
async fn list_targets(
    State(farm): Farm,
    caller: Extension<Caller>,
    Query(page): Query<Page>,
) -> Reply<Json<Targets>> {
    caller.allow(&[Submit, Fetch])?;
    let after = page.after()?;
    if caller.role != Submit || caller.scope.names.is_empty() {
        return Ok(Json(Targets {
            targets: farm.fleet.targets(after.as_ref(), page.limit()).await?,
        }));
    }
    // The first release's clients build for every listed target that their selectors match.
    let mut targets = farm.fleet.targets(after.as_ref(), usize::MAX).await?;
    targets.retain(|status| caller.scope.may_be_served_by(&status.names));
    targets.truncate(page.limit());
    Ok(Json(Targets { targets }))
}

/// List agents, by id
#[utoipa::path(get, path = "/v1/agents", params(Page), responses((status = 200, body = Agents)))]
async fn list_agents(
    State(farm): Farm,
    caller: Extension<Caller>,
    Query(page): Query<Page>,
) -> Reply<Json<Agents>> {
    caller.allow(&[Submit])?;
    Ok(Json(Agents { agents: farm.fleet.agents(&caller, page.after()?.as_ref(), page.limit()) }))
}

/// Say that an agent is online, and what it offers
#[utoipa::path(put, path = "/v1/agents/{agent}", params(("agent" = AgentId, Path)), request_body = AgentInfo, responses((status = 200, body = Welcome)))]
async fn greet(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path(agent): Path<AgentId>,
    mut body: Body,
) -> Reply<Json<Welcome>> {
    let id = caller.agent_id(&agent)?;
    let info: AgentInfo = body.json().await?;
    Ok(Json(farm.fleet.greet(&caller, id, info).await?))
}

/// Say that an agent is going offline
#[utoipa::path(delete, path = "/v1/agents/{agent}", params(("agent" = AgentId, Path)), responses((status = 204)))]
async fn leave(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path(agent): Path<AgentId>,
) -> Reply<StatusCode> {
    farm.fleet.leave(&caller.agent_id(&agent)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Take a job for a free slot
///
/// A long poll. The answer is null if no job came in time.
#[utoipa::path(post, path = "/v1/claims", request_body = Claim, responses((status = 200, body = Option<Assignment>)))]
async fn claim(
    State(farm): Farm,
    caller: Extension<Caller>,
    mut body: Body,
) -> Reply<Json<Option<Assignment>>> {
    caller.allow(&[TokenRole::Agent])?;
    let claim: Claim = body.json().await?;
    Ok(Json(farm.scheduler.claim(&caller, claim, wait(Some(MAX_WAIT_SECONDS))).await?))
}

/// Send an attempt's progress and new log lines, which renews its lease
#[utoipa::path(
    post,
    path = "/v1/attempt/frames",
    params(("Trtfarm-Ticket" = String, Header), Gauges),
    request_body(description = "A version byte, then bincode", content_type = "application/octet-stream"),
    responses((status = 200, body = Directive))
)]
async fn send_frame(
    State(farm): Farm,
    caller: Extension<Caller>,
    Query(gauges): Query<Gauges>,
    mut body: Body,
) -> Reply<Json<Directive>> {
    let ticket = caller.ticket()?;
    Ok(Json(farm.scheduler.frame(ticket, Frame::decode(&body.bytes().await?)?, gauges).await?))
}

/// Say how an attempt ended
#[utoipa::path(post, path = "/v1/attempt/report", params(("Trtfarm-Ticket" = String, Header)), request_body = Report, responses((status = 204)))]
async fn report(State(farm): Farm, caller: Extension<Caller>, mut body: Body) -> Reply<StatusCode> {
    let ticket = caller.ticket()?;
    let report: Report = body.json().await?;
    farm.scheduler.report(ticket, report).await?;
    Ok(StatusCode::NO_CONTENT)
}
