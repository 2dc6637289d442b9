//! A browser shows its token in a cookie that no script can read. Any page takes the form that sets it.

use axum::extract::Request;
use axum::http::header::{COOKIE, LOCATION, ORIGIN, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use maud::html;
use trtfarm_core::token::Token;
use trtfarm_core::{Code, Problem};

use super::frame::{Page, document};
use super::parts;
use crate::Coordinator;
use crate::http::extract::Failure;

const NAME: &str = "trtfarm_token";
const MAX_FORM: usize = 4096;
const WEEK: u32 = 7 * 24 * 3600;

pub fn token(headers: &HeaderMap) -> Option<Token> {
    let mut pairs =
        headers.get_all(COOKIE).iter().flat_map(|it| it.to_str()).flat_map(|it| it.split(';'));
    pairs.find_map(|pair| pair.trim().strip_prefix(NAME)?.strip_prefix('='))?.parse().ok()
}

/// The form. `problem` is shown if a token `was_given`, or if it is not about one.
pub fn ask(problem: &Problem, was_given: bool) -> Response {
    let body = html! {
        form .card .sign-in method="post" {
            h1 { "Sign in" }
            @if was_given || problem.code != Code::Unauthorized { p .alert role="alert" { (parts::says(&problem.message)) } }
            label for="token" { "Token" }
            input #token name="token" type="password" autocomplete="current-password" required autofocus;
            button .primary { "Sign in" }
            p .faint { (parts::prose("The first one is in `admin.token`, in the coordinator's `TRTFARM_HOME`. `trtfarm token create` makes more.")) }
        }
    };
    document(Failure(problem.clone()).status(), "./", html! {}, Page::still("Sign in", body))
}

/// Signs in, or with an empty token out, and goes back to the same page.
pub async fn submit(farm: &Coordinator, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let header = |name: &str| head.headers.get(name).and_then(|it| it.to_str().ok());
    if header("sec-fetch-site").is_some_and(|site| site != "same-origin") {
        return ask(&Problem::new(Code::Forbidden, "that form came from another site"), true);
    }
    let form = crate::http::body::read(body, 0, MAX_FORM).await.unwrap_or_default();
    let typed = url::form_urlencoded::parse(&form)
        .find(|(name, _)| name == "token")
        .map(|(_, value)| value);
    let token: Option<Token> = typed.as_ref().and_then(|typed| typed.parse().ok());
    if typed.is_none_or(|typed| !typed.is_empty())
        && let Err(problem) = farm.auth.authenticate(token.clone(), None).await
    {
        return ask(&problem, true);
    }
    let secure = if header(ORIGIN.as_str()).is_some_and(|origin| origin.starts_with("https:")) {
        "; Secure"
    } else {
        ""
    };
    let (value, age) = token.as_ref().map_or(("", 0), |token| (token.expose(), WEEK));
    let cookie = format!("{NAME}={value}; Max-Age={age}; HttpOnly; SameSite=Lax{secure}");
    let back = format!(".{}", head.uri.path_and_query().map_or("/", |it| it.as_str()));
    (StatusCode::SEE_OTHER, [(SET_COOKIE, cookie), (LOCATION, back)]).into_response()
}
