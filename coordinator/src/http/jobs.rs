//! Routes for watching and cancelling jobs.

use axum::extract::State;
use axum::{Extension, Json};
use serde::Deserialize;
use trtfarm_core::api::{Build, Builds, JobFilter, JobInputs, Jobs, LogPage};
use trtfarm_core::id::JobId;
use trtfarm_core::job::Status;
use trtfarm_core::record::JobRecord;
use trtfarm_core::remedy::Remedy;
use trtfarm_core::scope::NamePattern;
use trtfarm_core::selector::Selector;
use trtfarm_core::token::TokenRole::Submit;
use trtfarm_core::{Code, Problem};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::extract::{Path, Query, Reply, wait};
use super::{Farm, Routes};
use crate::auth::Caller;

const MAX_JOBS: usize = 500;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_jobs))
        .routes(routes!(get_job))
        .routes(routes!(get_inputs))
        .routes(routes!(cancel_job))
        .routes(routes!(retry_job))
        .routes(routes!(get_log))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Page {
    /// 20 unless given; at most 500.
    limit: Option<usize>,
    /// Only jobs older than this one.
    before: Option<JobId>,
    status: Option<Status>,
    /// A model's full name, in which `*` stands for any text.
    name: Option<NamePattern>,
    target: Option<Selector>,
}

/// List jobs, newest first
#[utoipa::path(get, path = "/v1/jobs", params(Page), responses((status = 200, body = Jobs)))]
async fn list_jobs(
    State(farm): Farm,
    caller: Extension<Caller>,
    Query(page): Query<Page>,
) -> Reply<Json<Jobs>> {
    caller.allow(&[Submit])?;
    let Page { limit, before, status, name, target } = page;
    let filter = JobFilter { status, name, target, ..JobFilter::default() };
    let limit = limit.unwrap_or(20).min(MAX_JOBS);
    Ok(Json(farm.scheduler.list(&caller, &filter, before, limit).await?))
}

/// Get a job's files, options and check
#[utoipa::path(get, path = "/v1/jobs/{job}/inputs", params(("job" = JobId, Path)), responses((status = 200, body = JobInputs)))]
async fn get_inputs(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path(job): Path<JobId>,
) -> Reply<Json<JobInputs>> {
    farm.auth.allow_job(&caller, &job).await?;
    let record = farm.store.require_job(&job).await?;
    let names = farm.auth.names_of(&caller, &record).await?;
    let name = names
        .into_iter()
        .next()
        .ok_or_else(|| Problem::new(Code::NotFound, format!("there is no job {job}")))?;
    let JobRecord { key, target, spec, check, .. } = JobRecord::clone(&record);
    Ok(Json(JobInputs { name, key, target, spec, check }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Wait {
    /// Hold the request until the job changes, for at most this many seconds (20 at most).
    wait: Option<u64>,
}

/// Get a job's state
#[utoipa::path(get, path = "/v1/jobs/{job}", params(("job" = JobId, Path), Wait), responses((status = 200, body = Build)))]
async fn get_job(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path(job): Path<JobId>,
    Query(query): Query<Wait>,
) -> Reply<Json<Build>> {
    let read = farm.scheduler.job(&job, wait(query.wait));
    Ok(Json(farm.auth.show_job(&caller, &job, read).await?))
}

/// Cancel a job, unless it has ended
#[utoipa::path(post, path = "/v1/jobs/{job}/cancel", params(("job" = JobId, Path)), responses((status = 200, body = Build)))]
async fn cancel_job(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path(job): Path<JobId>,
) -> Reply<Json<Build>> {
    farm.auth.allow_cancelling(&caller, &job).await?;
    Ok(Json(farm.auth.show_job(&caller, &job, farm.scheduler.cancel(&job)).await?))
}

/// Make the request of a failed or cancelled job again
///
/// That job's target comes first in the answer, and gets any setting that is given here.
#[utoipa::path(post, path = "/v1/jobs/{job}/retry", params(("job" = JobId, Path), Remedy), responses((status = 200, body = Builds)))]
async fn retry_job(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path(job): Path<JobId>,
    Query(remedy): Query<Remedy>,
) -> Reply<Json<Builds>> {
    farm.auth.allow_job(&caller, &job).await?;
    Ok(Json(farm.requests.retry_job(&caller, &job, &remedy).await?.into()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Tail {
    /// The `cursor` of the page before.
    cursor: Option<String>,
    /// Hold the request until there is more, for at most this many seconds (20 at most).
    wait: Option<u64>,
}

/// Read a job's log
#[utoipa::path(get, path = "/v1/jobs/{job}/log", params(("job" = JobId, Path), Tail), responses((status = 200, body = LogPage)))]
async fn get_log(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path(job): Path<JobId>,
    Query(tail): Query<Tail>,
) -> Reply<Json<LogPage>> {
    farm.auth.allow_job(&caller, &job).await?;
    Ok(Json(farm.jobs.log(&job, tail.cursor.as_deref(), wait(tail.wait)).await?))
}
