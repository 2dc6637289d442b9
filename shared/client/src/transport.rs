//! How requests reach a coordinator.

use std::error::Error;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response};
use tokio_rustls::rustls;
use tokio_rustls::rustls::CertificateError::{
    self, Expired, ExpiredContext, NotValidYet, NotValidYetContext,
};
use trtfarm_base::time::Clock;
use trtfarm_core::api::MAX_WAIT_SECONDS;
use trtfarm_core::{Code, Context, Problem, Result};
use url::Url;

pub const USER_AGENT: &str = concat!("trtfarm/", env!("CARGO_PKG_VERSION"));

const MAX_ANSWER: usize = 64 << 20;
/// The coordinator can serve the same bytes, so a bucket is given little time.
const BUCKET_CONNECT_TIME: Duration = Duration::from_secs(3);
const BUCKET_SILENCE: Duration = Duration::from_secs(15);

/// Carries one request, whose URI is a path under `/v1`. Bodies are small: files move as chunks.
#[async_trait]
pub trait Transport: Send + Sync {
    async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>>;

    /// Reads an object at a URL that the farm has signed. No header of the farm's goes with that.
    async fn get_signed(&self, _url: &str) -> Result<Bytes> {
        Err(Problem::new(Code::Unsupported, "this farm has no bucket"))
    }

    /// Whether its bytes cross a network.
    fn is_remote(&self) -> bool {
        false
    }
}

/// A coordinator at a URL, which may have a path of its own behind a reverse proxy.
pub struct Http {
    client: reqwest::Client,
    base: String,
    authorities: Vec<reqwest::Certificate>,
    /// Made at its first use.
    to_bucket: OnceLock<reqwest::Result<reqwest::Client>>,
}

impl Http {
    /// With an `authority`, a file of certificates in PEM, only those are trusted.
    pub fn new(url: &str, authority: Option<&Path>) -> Result<Self> {
        let refuse = |why: &str| {
            Problem::input(format!("the farm's URL {why}"))
                .hint("Write it like https://farm.example.com or http://127.0.0.1:7878.")
        };
        let url =
            Url::parse(url.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or_else(|| refuse("is not an http:// or https:// URL"))?;
        if !url.username().is_empty() || url.query().is_some() || url.fragment().is_some() {
            return Err(refuse("cannot hold a user name, a query or a fragment"));
        }
        let authorities = match authority.filter(|_| url.scheme() == "https") {
            Some(path) => read_authorities(path)?,
            None => Vec::new(),
        };
        let mut client = client_builder()
            .connect_timeout(Duration::from_secs(10))
            .read_timeout(Duration::from_secs(MAX_WAIT_SECONDS + 70));
        // Loading the system's certificates takes time, and fails on a host that has none.
        if url.scheme() == "http" || !authorities.is_empty() {
            client = client.tls_certs_only(authorities.clone());
        }
        let client = client.build().context("could not set up HTTP")?;
        let base = url.as_str().trim_end_matches('/').to_owned();
        Ok(Self { client, base, authorities, to_bucket: OnceLock::new() })
    }

    /// A bucket may have its certificate from a public authority or from the farm's.
    fn bucket_client(&self, url: &Url) -> reqwest::Result<reqwest::Client> {
        let client =
            client_builder().connect_timeout(BUCKET_CONNECT_TIME).read_timeout(BUCKET_SILENCE);
        match url.scheme() {
            "http" => client.tls_certs_only([]).build(),
            _ => client.tls_certs_merge(self.authorities.clone()).build(),
        }
    }
}

fn client_builder() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .user_agent(USER_AGENT)
        .redirect(reqwest::redirect::Policy::none())
        // A transfer leaves many connections, each with a buffer.
        .pool_idle_timeout(Duration::from_secs(10))
}

fn read_authorities(path: &Path) -> Result<Vec<reqwest::Certificate>> {
    let pem = std::fs::read(path)
        .or_problem(Code::BadInput, format_args!("could not read {}", path.display()))?;
    let found = reqwest::Certificate::from_pem_bundle(trtfarm_base::text::decode(&pem).as_bytes());
    found.ok().filter(|it| !it.is_empty()).ok_or_else(|| {
        Problem::input(format!("{} holds no certificate", path.display()))
            .hint("Give the authority's certificate in PEM.")
    })
}

/// Past the limit it is cut short, which no check of a chunk or a record passes.
async fn read_body(answer: &mut reqwest::Response) -> reqwest::Result<Bytes> {
    let mut bytes =
        Vec::with_capacity(answer.content_length().map_or(0, |it| it as usize).min(MAX_ANSWER));
    while bytes.len() <= MAX_ANSWER
        && let Some(piece) = answer.chunk().await?
    {
        bytes.extend_from_slice(&piece);
    }
    Ok(bytes.into())
}

#[async_trait]
impl Transport for Http {
    fn is_remote(&self) -> bool {
        true
    }

    async fn get_signed(&self, url: &str) -> Result<Bytes> {
        let url = Url::parse(url).or_problem(Code::Unavailable, "the bucket's URL is not valid")?;
        let step =
            format!("could not read from the bucket at {}", url.origin().ascii_serialization());
        if url.scheme() != "https" && self.base.starts_with("https:") {
            let message = format!("{step}: the farm has TLS, and the bucket does not");
            return Err(Problem::new(Code::Unavailable, message));
        }
        let client = self.to_bucket.get_or_init(|| self.bucket_client(&url));
        let client = client.as_ref().or_problem(Code::Unavailable, &step)?;
        let get = async { read_body(&mut client.get(url).send().await?.error_for_status()?).await };
        // Whoever has the URL can read the chunk, so it stays out of messages.
        get.await.map_err(reqwest::Error::without_url).or_problem(Code::Unavailable, step)
    }

    async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        let (head, body) = request.into_parts();
        let exchange = async {
            let request = self.client.request(head.method, format!("{}{}", self.base, head.uri));
            let mut answer = request.headers(head.headers).body(body).send().await?;
            let mut response = Response::new(read_body(&mut answer).await?);
            *response.status_mut() = answer.status();
            Ok(response)
        };
        let result = exchange.await.map_err(reqwest::Error::without_url);
        let hint = match result.as_ref().err().and_then(|error| certificate_error(error)) {
            Some(NotValidYet | NotValidYetContext { .. } | Expired | ExpiredContext { .. }) => {
                format!(
                    "This host's clock says {}. If that is right, renew the farm's certificate.",
                    Clock::system().now().whole_seconds()
                )
            }
            Some(_) => {
                "If a private authority issued the farm's certificate, name that with --ca-cert."
                    .into()
            }
            None => "Check TRTFARM_URL, and that `trtfarm serve` is running there.".into(),
        };
        let step = format!("could not reach the farm at {}", self.base);
        result.or_problem(Code::Unavailable, step).map_err(|problem| problem.hint(hint))
    }
}

fn certificate_error<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a CertificateError> {
    if let Some(rustls::Error::InvalidCertificate(why)) = error.downcast_ref() {
        return Some(why);
    }
    // An I/O error's `source` skips the error that it wraps.
    match error.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref) {
        Some(wrapped) => certificate_error(wrapped),
        None => certificate_error(error.source()?),
    }
}
