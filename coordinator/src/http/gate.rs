//! Stands before every route, so that none can forget to ask for a token.

use axum::extract::{Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, Method};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use trtfarm_core::api::{CI_RUN_HEADER, COMMIT_HEADER, PROTOCOL, PROTOCOL_HEADER, TICKET_HEADER};
use trtfarm_core::provenance::{Checkout, MAX_FACT};
use trtfarm_core::token::Token;
use trtfarm_core::{Code, Problem, Result};

use super::Farm;
use super::extract::Failure;
use crate::auth::Caller;
use crate::{Coordinator, web};

const OPEN: [&str; 2] = ["/healthz", "/readyz"];

pub async fn guard(State(farm): Farm, mut request: Request, next: Next) -> Response {
    let path = request.uri().path();
    let is_reading = matches!(*request.method(), Method::GET | Method::HEAD);
    let is_page = web::is_page(path);
    if is_page && *request.method() == Method::POST {
        return web::sign_in::submit(&farm, request).await;
    }
    if let Some(answer) = web::stray::answer(&request) {
        return answer;
    }
    if !OPEN.contains(&path) {
        match identify(&farm, request.headers(), is_reading).await {
            Ok(caller) => drop(request.extensions_mut().insert(caller)),
            Err(problem) if is_page => {
                return web::sign_in::ask(
                    &problem,
                    web::sign_in::token(request.headers()).is_some(),
                );
            }
            Err(problem) => return Failure::from(problem).into_response(),
        }
    }
    next.run(request).await
}

async fn identify(farm: &Coordinator, headers: &HeaderMap, is_reading: bool) -> Result<Caller> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    if let Some(theirs) =
        header(PROTOCOL_HEADER).filter(|it| !it.parse().is_ok_and(|it: u32| it <= PROTOCOL))
    {
        let message = format!(
            "the client speaks protocol {theirs}, and this coordinator speaks up to {PROTOCOL}"
        );
        return Err(
            Problem::new(Code::NewerFormat, message).hint("Upgrade the coordinators first.")
        );
    }
    let bearer: Option<Token> = header(AUTHORIZATION.as_str()).and_then(|value| {
        let (scheme, token) = value.split_once(' ')?;
        if scheme.eq_ignore_ascii_case("bearer") { token.parse().ok() } else { None }
    });
    // Another site can make a browser send its cookie, and cannot make it send a header of ours.
    let cookie = || {
        let counts = is_reading || headers.contains_key(PROTOCOL_HEADER);
        if counts { web::sign_in::token(headers) } else { None }
    };
    let mut caller = farm.auth.authenticate(bearer.or_else(cookie), header(TICKET_HEADER)).await?;
    let fact = |name| header(name).filter(|text| text.len() <= MAX_FACT).map(str::to_owned);
    caller.checkout = Checkout { commit: fact(COMMIT_HEADER), ci_run: fact(CI_RUN_HEADER) };
    Ok(caller)
}
