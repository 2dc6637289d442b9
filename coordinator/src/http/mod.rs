//! The HTTP API. Its routes and its OpenAPI document come from the same declarations.

mod agents;
mod builds;
mod extract;
mod files;
mod memory;
mod plans;
mod tags;
pub mod tls;
mod tokens;
mod upkeep;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::{Json, Router};
use trtfarm_core::api::{ErrorBody, PROTOCOL, PROTOCOL_HEADER, TICKET_HEADER};
use trtfarm_core::name::{ModelName, Namespace};
use trtfarm_core::{Code, Problem};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{ContentBuilder, OpenApi, Ref, RefOr, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::extract::{Failure, MAX_BODY, Reply};
use crate::Coordinator;

type Farm = State<Arc<Coordinator>>;
type Routes = OpenApiRouter<Arc<Coordinator>>;

const HEALTH: &str = "/healthz";

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "trtfarm", description = "A build farm for TensorRT plans."),
    components(schemas(ErrorBody, ModelName, Namespace)),
    security(("token" = []))
)]
struct Document;

fn all_routes() -> Routes {
    OpenApiRouter::with_openapi(<Document as utoipa::OpenApi>::openapi())
        .routes(routes!(health))
        .routes(routes!(describe))
        .merge(agents::routes())
        .merge(builds::routes())
        .merge(files::routes())
        .merge(memory::routes())
        .merge(plans::routes())
        .merge(tags::routes())
        .merge(tokens::routes())
        .merge(upkeep::routes())
}

pub fn router(coordinator: Arc<Coordinator>) -> Router {
    Router::from(all_routes())
        .fallback(no_route)
        .method_not_allowed_fallback(no_route)
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .layer(middleware::from_fn_with_state(Arc::clone(&coordinator), authenticate))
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

/// Stands before every route, so that none can forget to ask for a token.
async fn authenticate(State(farm): Farm, mut request: Request, next: Next) -> Reply<Response> {
    if request.uri().path() != HEALTH {
        let headers = request.headers();
        let header = |name: &str| headers.get(name)?.to_str().ok().map(str::to_owned);
        let token = header(AUTHORIZATION.as_str()).and_then(|value| {
            let (scheme, token) = value.split_once(' ')?;
            token.parse().ok().filter(|_| scheme.eq_ignore_ascii_case("bearer"))
        });
        if let Some(theirs) =
            header(PROTOCOL_HEADER).filter(|it| !it.parse().is_ok_and(|it: u32| it <= PROTOCOL))
        {
            let message = format!(
                "the client speaks protocol {theirs}, and this coordinator speaks up to {PROTOCOL}"
            );
            return Err(Problem::new(Code::NewerFormat, message)
                .hint("Upgrade the coordinators first.")
                .into());
        }
        let ticket = header(TICKET_HEADER);
        let caller = farm.authenticate(token, ticket.as_deref()).await?;
        request.extensions_mut().insert(caller);
    }
    Ok(next.run(request).await)
}

async fn no_route(method: Method, uri: Uri) -> Failure {
    let problem =
        Problem::new(Code::NotFound, format!("there is no route {method} {}", uri.path()));
    problem
        .hint("The routes are in /v1/openapi.json. A reverse proxy must strip its own path prefix.")
        .into()
}

/// Whether the coordinator is ready
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, body = String), (status = 503, body = String)))]
async fn health(State(farm): Farm) -> (StatusCode, &'static str) {
    match farm.is_ready() {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not connected to NATS\n"),
    }
}

/// This document
#[utoipa::path(get, path = "/v1/openapi.json", responses((status = 200, body = Object)))]
async fn describe() -> Json<OpenApi> {
    Json(openapi())
}
