//! The HTTP API. Its routes and its OpenAPI document come from the same declarations.

mod agents;
pub(crate) mod body;
mod devices;
pub(crate) mod extract;
mod files;
mod gate;
mod jobs;
mod measurements;
mod plans;
mod requests;
pub mod server;
mod tags;
pub mod tls;
mod tokens;
mod upkeep;

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode, Uri};
use axum::response::IntoResponse;
use axum::{Extension, Json, Router, middleware};
use trtfarm_core::api::ErrorBody;
use trtfarm_core::name::{ModelName, Namespace};
use trtfarm_core::scope::TagPattern;
use trtfarm_core::token::TokenRole::{Fetch, Submit};
use trtfarm_core::{Code, Problem};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{ContentBuilder, OpenApi, Ref, RefOr, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::extract::{Failure, Reply};
use crate::Coordinator;
use crate::auth::Caller;

pub(crate) type Farm = State<Arc<Coordinator>>;
type Routes = OpenApiRouter<Arc<Coordinator>>;

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "trtfarm", description = "A build farm for TensorRT plans."),
    components(schemas(ErrorBody, ModelName, Namespace, TagPattern)),
    security(("token" = []))
)]
struct Document;

fn all_routes() -> Routes {
    OpenApiRouter::with_openapi(<Document as utoipa::OpenApi>::openapi())
        .routes(routes!(health))
        .routes(routes!(readiness))
        .routes(routes!(metrics))
        .routes(routes!(describe))
        .merge(agents::routes())
        .merge(devices::routes())
        .merge(jobs::routes())
        .merge(files::routes())
        .merge(measurements::routes())
        .merge(plans::routes())
        .merge(requests::routes())
        .merge(tags::routes())
        .merge(tokens::routes())
        .merge(upkeep::routes())
}

pub fn router(coordinator: Arc<Coordinator>) -> Router {
    Router::from(all_routes())
        .merge(crate::web::routes())
        .fallback(no_route)
        .method_not_allowed_fallback(no_route)
        .layer(middleware::from_fn_with_state(Arc::clone(&coordinator), gate::guard))
        .with_state(coordinator)
}

pub fn openapi() -> OpenApi {
    let mut document = all_routes().into_openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let body = ContentBuilder::new().schema(Some(Ref::from_schema_name("ErrorBody"))).build();
    let error = ResponseBuilder::new()
        .description("What went wrong")
        .content("application/json", body)
        .build();
    for path in document.paths.paths.values_mut() {
        for operation in
            [&mut path.get, &mut path.put, &mut path.post, &mut path.delete].into_iter().flatten()
        {
            let responses = &mut operation.responses.responses;
            // OpenAPI requires a description of each, and the operation's summary has said the rest.
            for (status, response) in responses.iter_mut() {
                if let (Ok(status), RefOr::T(response)) = (status.parse::<StatusCode>(), response) {
                    response.description = status.canonical_reason().unwrap_or_default().into();
                }
            }
            responses.insert("default".into(), error.clone().into());
        }
    }
    document
}

async fn no_route(method: Method, uri: Uri) -> Failure {
    let problem =
        Problem::new(Code::NotFound, format!("there is no route {method} {}", uri.path()));
    problem
        .hint("The routes are in /v1/openapi.json. A reverse proxy must strip its own path prefix.")
        .into()
}

/// Whether the coordinator is connected to NATS
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, body = String), (status = 503, body = String)))]
async fn health(State(farm): Farm) -> (StatusCode, &'static str) {
    match farm.is_ready() {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not connected to NATS\n"),
    }
}

/// Whether the coordinator reaches both NATS and the store, and so should be sent requests
#[utoipa::path(get, path = "/readyz", security(()), responses((status = 200, body = String), (status = 503, body = String)))]
async fn readiness(State(farm): Farm) -> (StatusCode, String) {
    match tokio::join!(farm.obstacle(), farm.is_store_writable()) {
        (Some(why), _) => (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")),
        (None, false) => {
            (StatusCode::OK, "the store is full or read-only: only fetches are served\n".into())
        }
        (None, true) => (StatusCode::OK, "ok\n".into()),
    }
}

/// Metrics, in Prometheus's text format
#[utoipa::path(get, path = "/metrics", responses((status = 200, body = String)))]
async fn metrics(State(farm): Farm, caller: Extension<Caller>) -> Reply<impl IntoResponse> {
    caller.allow(&[Submit, Fetch])?;
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], farm.metrics().await))
}

/// This document
#[utoipa::path(get, path = "/v1/openapi.json", responses((status = 200, body = Object)))]
async fn describe() -> Json<OpenApi> {
    Json(openapi())
}
