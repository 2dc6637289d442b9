//! The web pages. They are made here, and their script only asks for them again and patches in what
//! changed. All lie at one depth and link relatively, so a proxy may serve them under any path.

mod charts;
mod fleet;
mod frame;
mod job;
mod jobs;
mod overview;
mod parts;
pub mod recall;
mod release;
pub mod sign_in;

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use axum::routing::get;
use axum::{Extension, Router};
use serde::Deserialize;
use trtfarm_core::api::JobFilter;
use trtfarm_core::id::JobId;
use trtfarm_core::name::{Namespace, Tag};
use trtfarm_core::token::TokenRole::{Fetch, Submit};

use self::frame::{Section, respond};
use self::overview::Overview;
use self::recall::Visit;
use crate::Coordinator;
use crate::auth::Caller;
use crate::http::Farm;
use crate::http::extract::{Failure, Query};

const JOBS_SHOWN: usize = 50;

pub fn is_page(path: &str) -> bool {
    ["/", "/releases", "/release", "/jobs", "/job"].contains(&path)
}

pub fn routes() -> Router<Arc<Coordinator>> {
    Router::new()
        .route("/", get(fleet))
        .route("/releases", get(releases))
        .route("/release", get(release))
        .route("/jobs", get(jobs))
        .route("/job", get(job))
}

/// What pages say how long ago something was by.
fn now() -> trtfarm_core::Timestamp {
    std::time::SystemTime::now().into()
}

type Asked<T> = Result<Query<T>, Failure>;

async fn fleet(State(farm): Farm, caller: Extension<Caller>, visit: Visit) -> Response {
    if caller.role == Fetch {
        return releases(State(farm), caller, visit).await;
    }
    let page = async {
        caller.allow(&[Submit])?;
        Ok(fleet::page(&Overview(&farm).fleet_rows(&caller).await?))
    };
    respond(Section::Fleet, &caller, page.await)
}

async fn releases(State(farm): Farm, caller: Extension<Caller>, visit: Visit) -> Response {
    let page = async {
        caller.allow(&[Submit, Fetch])?;
        let overview = Overview(&farm);
        let read = overview.release_index(&caller, None);
        Ok(release::index(&farm.recalls.releases.or_read(&farm, visit, read).await?))
    };
    respond(Section::Releases, &caller, page.await)
}

#[derive(Deserialize)]
struct OfTag {
    #[serde(default)]
    namespace: Namespace,
    #[serde(default)]
    tag: Tag,
}

async fn release(
    State(farm): Farm,
    caller: Extension<Caller>,
    visit: Visit,
    asked: Asked<OfTag>,
) -> Response {
    let page = async {
        caller.allow(&[Submit, Fetch])?;
        let Query(OfTag { namespace, tag }) = asked?;
        let overview = Overview(&farm);
        let read = overview.release_rows(&caller, &namespace, &tag);
        let mut rows = farm.recalls.release.or_read(&farm, visit, read).await?;
        for row in &mut rows {
            for cell in row.cells.values_mut() {
                if let Some(build) = &mut cell.next {
                    farm.jobs.refresh(build).await?;
                }
            }
        }
        Ok(release::page(&namespace, &tag, &rows))
    };
    respond(Section::Releases, &caller, page.await)
}

#[derive(Deserialize)]
struct Older {
    before: Option<JobId>,
}

async fn jobs(
    State(farm): Farm,
    caller: Extension<Caller>,
    visit: Visit,
    asked: Asked<Older>,
) -> Response {
    let page = async {
        caller.allow(&[Submit])?;
        let (every, before) = (JobFilter::default(), asked?.0.before);
        let read =
            async { Ok(farm.scheduler.list(&caller, &every, before, JOBS_SHOWN).await?.jobs) };
        let mut jobs = farm.recalls.jobs.or_read(&farm, visit, read).await?;
        for build in &mut jobs {
            farm.jobs.refresh(build).await?;
        }
        Ok(jobs::page(&jobs, jobs.len() == JOBS_SHOWN))
    };
    respond(Section::Jobs, &caller, page.await)
}

#[derive(Deserialize)]
struct OfJob {
    id: JobId,
}

async fn job(
    State(farm): Farm,
    caller: Extension<Caller>,
    visit: Visit,
    asked: Asked<OfJob>,
) -> Response {
    let page = async {
        let Query(OfJob { id }) = asked?;
        let read = async {
            farm.auth.allow_job(&caller, &id).await?;
            farm.scheduler.job(&id, std::time::Duration::ZERO).await
        };
        let mut build = farm.recalls.job.or_read(&farm, visit, read).await?;
        farm.jobs.refresh(&mut build).await?;
        Ok(job::page(&build))
    };
    respond(Section::Jobs, &caller, page.await)
}
