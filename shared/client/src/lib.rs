//! The farm's HTTP API, from outside.

pub mod cache;
mod calls;
mod direct;
pub mod download;
pub mod reuse;
mod sink;
pub mod split;
pub mod staged;
pub mod stamp;
pub mod transport;
mod upload;
mod window;

use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, Method, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use trtfarm_base::problem::Detail;
use trtfarm_core::api::{
    CI_RUN_HEADER, COMMIT_HEADER, ErrorBody, IDEMPOTENCY_HEADER, PROTOCOL, PROTOCOL_HEADER,
    TICKET_HEADER,
};
use trtfarm_core::provenance::Checkout;
use trtfarm_core::token::Token;
use trtfarm_core::{Code, Context, Problem, Result, record};

use crate::transport::Transport;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_millis(1500);
/// A failure that passes sooner than this is not worth a word.
const MOMENT: Duration = Duration::from_secs(2);

/// Told of each further number of bytes that a transfer has dealt with.
pub type OnBytes<'a> = &'a (dyn Fn(u64) + Send + Sync);

#[derive(Clone)]
pub struct Client {
    transport: Arc<dyn Transport>,
    token: Option<Token>,
    ticket: Option<String>,
    idempotency_key: Option<String>,
    checkout: Checkout,
    retry_deadline: Duration,
    takes_zstd: bool,
    setbacks: watch::Sender<Option<Problem>>,
    bucket: Arc<parking_lot::Mutex<direct::BucketState>>,
}

/// Runs file work off the async threads.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.context("a file operation was interrupted")?
}

enum Body {
    None,
    Json(String),
    Binary(Bytes),
}

impl Body {
    fn json(value: &impl Serialize) -> Self {
        Self::Json(record::encode(value))
    }
}

impl Client {
    pub fn new(transport: Arc<dyn Transport>, token: Option<Token>) -> Self {
        Self {
            transport,
            token,
            ticket: None,
            idempotency_key: None,
            checkout: Checkout::default(),
            retry_deadline: Duration::from_secs(1),
            takes_zstd: false,
            setbacks: watch::Sender::default(),
            bucket: Arc::default(),
        }
    }

    /// Hears of each failure of a call that has been trying for a while, from any copy of this client.
    pub fn setbacks(&self) -> watch::Receiver<Option<Problem>> {
        self.setbacks.subscribe()
    }

    /// A client that keeps retrying each call for this long while the farm is unavailable.
    #[must_use]
    pub fn with_retries_for(&self, retry_deadline: Duration) -> Self {
        Self { retry_deadline, ..self.clone() }
    }

    /// A client that acts for one attempt.
    #[must_use]
    pub fn with_ticket(&self, ticket: &str) -> Self {
        Self { ticket: Some(ticket.to_owned()), ..self.clone() }
    }

    /// A client that tells the farm where it runs, for the revisions that it makes.
    #[must_use]
    pub fn within(&self, checkout: Checkout) -> Self {
        Self { checkout, ..self.clone() }
    }

    /// A client for one call that must take effect only once, however often it is sent.
    fn for_one_call(&self) -> Result<Self> {
        let number = getrandom::u64().context("could not draw a random number")?;
        Ok(Self { idempotency_key: Some(format!("{number:016x}")), ..self.clone() })
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.json(Method::GET, path, Body::None).await
    }

    async fn json<T: DeserializeOwned>(&self, method: Method, path: &str, body: Body) -> Result<T> {
        let bytes = self.call(method, path, body).await?;
        serde_json::from_slice(&bytes).map_err(|error| {
            Problem::new(
                Code::Unavailable,
                format!("the answer to {path} is not a farm's: {error}"),
            )
            .hint("Check that the URL leads to `trtfarm serve`, and not to a sign-in page.")
        })
    }

    async fn call(&self, method: Method, path: &str, body: Body) -> Result<Bytes> {
        let (content_type, body) = match body {
            Body::None => (None, Bytes::new()),
            Body::Json(text) => (Some("application/json"), text.into()),
            Body::Binary(bytes) => (Some("application/octet-stream"), bytes),
        };
        let send = || async {
            let request = self.http_request(&method, path, content_type, body.clone())?;
            read_answer(self.transport.send(request).await?)
        };
        // The jitter keeps a fleet from coming back in step after an outage.
        let delays = ExponentialBuilder::new()
            .with_min_delay(FIRST_RETRY)
            .with_max_delay(LONGEST_RETRY)
            .with_jitter()
            .without_max_times();
        let mut first_failure = None;
        let is_worth_retrying = |problem: &Problem| {
            problem.is_transient()
                && first_failure.get_or_insert_with(Instant::now).elapsed() < self.retry_deadline
        };
        let started = Instant::now();
        let tell = |problem: &Problem, _delay| {
            if started.elapsed() > MOMENT {
                self.setbacks.send_replace(Some(problem.clone()));
            }
        };
        send.retry(delays).when(is_worth_retrying).notify(tell).await
    }

    fn http_request(
        &self,
        method: &Method,
        path: &str,
        content_type: Option<&str>,
        body: Bytes,
    ) -> Result<http::Request<Bytes>> {
        let mut request =
            http::Request::builder().method(method).uri(path).header(PROTOCOL_HEADER, PROTOCOL);
        if let Some(token) = &self.token {
            let mut value =
                HeaderValue::try_from(format!("Bearer {}", token.expose())).context("bad token")?;
            value.set_sensitive(true);
            request = request.header(AUTHORIZATION, value);
        }
        if let Some(ticket) = &self.ticket {
            request = request.header(TICKET_HEADER, ticket);
        }
        if let Some(key) = &self.idempotency_key {
            request = request.header(IDEMPOTENCY_HEADER, key);
        }
        let Checkout { commit, ci_run } = &self.checkout;
        for (name, value) in [(COMMIT_HEADER, commit), (CI_RUN_HEADER, ci_run)] {
            if let Some(value) = value {
                request = request.header(name, value);
            }
        }
        // Some load balancers refuse a POST that does not state its length.
        if method == Method::POST && body.is_empty() {
            request = request.header(CONTENT_LENGTH, 0);
        }
        if let Some(content_type) = content_type {
            request = request.header(CONTENT_TYPE, content_type);
        }
        if self.takes_zstd {
            request = request.header(ACCEPT_ENCODING, "zstd");
        }
        request.body(body).context("could not form a request")
    }
}

/// The body of a success. A failure is the farm's own error, or else comes from something in front
/// of the farm.
fn read_answer(response: Response<Bytes>) -> Result<Bytes> {
    let status = response.status();
    if status.is_success() {
        return Ok(response.into_body());
    }
    if let Ok(ErrorBody { error }) = serde_json::from_slice(response.body()) {
        return Err(error);
    }
    let (code, hint) = match status.as_u16() {
        300..=399 => {
            (Code::Unavailable, "Give the URL that it redirects to, usually the https:// one.")
        }
        401 | 403 | 407 => {
            (Code::Unauthorized, "A proxy refused it. It must pass the Authorization header on.")
        }
        413 => (
            Code::TooLarge,
            "Raise the proxy's limit on request bodies (client_max_body_size in nginx).",
        ),
        500.. => (
            Code::Unavailable,
            "A proxy answered. Check that `trtfarm serve` is running behind it.",
        ),
        _ => (Code::Unavailable, "Check that the URL leads to `trtfarm serve`."),
    };
    Err(Problem::new(code, format!("the farm's URL answered {status}"))
        .hint(hint)
        .detail(Detail::FromProxy))
}
