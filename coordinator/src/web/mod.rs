//! The web pages. They are made here, and their script only asks for them again and patches in what
//! changed. All lie at one depth and link relatively, so a proxy may serve them under any path.
//!
//! `read` gathers what a caller may see, `role` says what it means, and `parts` and `pages` show it.
//! A button calls the API, so it can do only what the token can.

mod frame;
mod link;
mod pages;
mod params;
mod parts;
mod read;
mod recall;
mod role;
pub mod sign_in;
pub mod stray;
mod visit;

use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::routing::{MethodRouter, get};
use trtfarm_core::Result;

use self::frame::{Page, Section};
use self::visit::Visit;
use crate::Coordinator;

/// What a coordinator remembers for its pages. It only saves reading.
#[derive(Default)]
pub struct Memory {
    recall: recall::Recall,
    storage: read::storage::Gauge,
}

type Route = MethodRouter<Arc<Coordinator>>;

fn all_pages() -> Vec<(&'static str, Route)> {
    use Section::{Fleet, Jobs, Models, Releases, Requests};
    vec![
        ("/", page(Fleet, pages::fleet::page)),
        ("/target", page(Fleet, pages::target::page)),
        ("/agents", page(Fleet, pages::agents::list)),
        ("/agent", page(Fleet, pages::agents::page)),
        ("/storage", page(Fleet, pages::storage::page)),
        ("/releases", page(Releases, pages::releases::page)),
        ("/release", page(Releases, pages::release::page)),
        ("/devices", page(Releases, pages::devices::page)),
        ("/move", page(Releases, pages::moving::page)),
        ("/models", page(Models, pages::models::page)),
        ("/model", page(Models, pages::model::page)),
        ("/compare", page(Models, pages::compare::page)),
        ("/requests", page(Requests, pages::requests::page)),
        ("/request", page(Requests, pages::request::page)),
        ("/jobs", page(Jobs, pages::jobs::page)),
        ("/job", page(Jobs, pages::job::page)),
        ("/log", page(Jobs, pages::log::page)),
        ("/log.txt", get(pages::log::download)),
    ]
}

fn page<Made>(section: Section, make: fn(Visit) -> Made) -> Route
where
    Made: Future<Output = Result<Page>> + Send + 'static,
{
    get(move |visit: Visit| async move {
        let caller = visit.caller.clone();
        frame::respond(section, &caller, Box::pin(make(visit)).await)
    })
}

pub fn is_page(path: &str) -> bool {
    static PATHS: LazyLock<Vec<&str>> =
        LazyLock::new(|| all_pages().into_iter().map(|(path, _)| path).collect());
    PATHS.contains(&path)
}

pub fn routes() -> Router<Arc<Coordinator>> {
    all_pages().into_iter().fold(Router::new(), |router, (path, route)| router.route(path, route))
}

/// What pages say how long ago something was by.
fn now() -> trtfarm_core::Timestamp {
    std::time::SystemTime::now().into()
}
