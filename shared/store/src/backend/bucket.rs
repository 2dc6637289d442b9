//! A store in a cloud's bucket.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::signer::{Method, Signer};
use object_store::{ObjectStore, ObjectStoreScheme};
use trtfarm_core::{Code, Context, Problem, Result};
use url::Url;

/// The most that S3 lists at once.
const MAX_KEYS: usize = 1000;

type Settings = Vec<(String, String)>;

/// What the three clouds have in common.
trait Cloud: ObjectStore + Signer + PaginatedListStore {}

impl<T: ObjectStore + Signer + PaginatedListStore> Cloud for T {}

pub struct Bucket {
    cloud: Arc<dyn Cloud>,
    prefix: Path,
}

/// Each cloud's usual settings, from the environment.
pub fn settings(variables: impl IntoIterator<Item = (String, String)>) -> Settings {
    let is_cloud_setting = |name: &str| {
        name == "identity_endpoint"
            || ["aws_", "google_", "azure_"].iter().any(|prefix| name.starts_with(prefix))
    };
    let mut settings: Settings = variables
        .into_iter()
        .map(|(name, value)| (name.to_ascii_lowercase(), value))
        .filter(|(name, value)| is_cloud_setting(name) && !value.is_empty())
        .collect();
    let is_endpoint = |name: &str| name.contains("endpoint") && name != "identity_endpoint";
    // Whoever wrote an http:// endpoint has asked for plain HTTP already.
    if settings.iter().any(|(name, value)| is_endpoint(name) && value.starts_with("http://")) {
        settings.insert(0, ("allow_http".into(), "true".into()));
    }
    settings
}

fn unopened(url: &Url, error: impl Into<object_store::Error>) -> Problem {
    let host = url.host_str().unwrap_or("");
    Problem::input(format!("could not open {}://{host}: {}", url.scheme(), error.into()))
        .hint("Give a folder, or a URL that starts with s3://, gs:// or az://.")
}

/// The store that `url` names, and the path within it.
pub fn any_store(url: &Url, settings: Settings) -> Result<(Box<dyn ObjectStore>, Path)> {
    object_store::parse_url_opts(url, settings).map_err(|error| unopened(url, error))
}

/// A bucket whose answers may take any time, as long as they do not stall.
pub fn cloud_for_large_objects(
    url: &Url,
    variables: impl IntoIterator<Item = (String, String)>,
) -> Result<(Box<dyn ObjectStore>, Path)> {
    let mut all = vec![("timeout".into(), "30days".into()), ("read_timeout".into(), "60s".into())];
    all.extend(settings(variables));
    any_store(url, all)
}

impl Bucket {
    /// `None` if `url` is of none of the clouds.
    pub fn open(url: &Url, settings: &Settings) -> Result<Option<Self>> {
        // The builders have the same methods, and no trait for them.
        macro_rules! build {
            ($builder:ty) => {{
                let mut builder = <$builder>::new().with_url(url.as_str());
                for (name, value) in settings {
                    if let Ok(key) = name.parse() {
                        builder = builder.with_config(key, value);
                    }
                }
                Arc::new(builder.build().map_err(|error| unopened(url, error))?)
            }};
        }
        let (scheme, prefix) =
            ObjectStoreScheme::parse(url).map_err(|error| unopened(url, error))?;
        let cloud: Arc<dyn Cloud> = match scheme {
            ObjectStoreScheme::AmazonS3 => build!(AmazonS3Builder),
            ObjectStoreScheme::GoogleCloudStorage => build!(GoogleCloudStorageBuilder),
            ObjectStoreScheme::MicrosoftAzure => build!(MicrosoftAzureBuilder),
            _ => return Ok(None),
        };
        Ok(Some(Self { cloud, prefix }))
    }

    pub fn objects(&self) -> Arc<dyn ObjectStore> {
        let whole: Arc<dyn ObjectStore> = self.cloud.clone();
        Arc::new(PrefixStore::new(whole, self.prefix.clone()))
    }

    fn locate(&self, path: &Path) -> Path {
        self.prefix.parts().chain(path.parts()).collect()
    }

    /// A bucket sorts a folder by its name and a slash, so that `a-1` comes before `a`. This gives
    /// them in the order of their names alone.
    pub async fn folders_after(
        &self,
        path: &Path,
        after: &str,
        count: usize,
    ) -> object_store::Result<Vec<String>> {
        let folder = format!("{}/", self.locate(path));
        let mut options = PaginatedListOptions {
            offset: (!after.is_empty()).then(|| format!("{folder}{after}")),
            delimiter: Some("/".into()),
            // One more, since `after` itself is listed again.
            max_keys: Some(count.saturating_add(1).min(MAX_KEYS)),
            ..PaginatedListOptions::default()
        };
        let mut names = BTreeSet::new();
        loop {
            let page = self.cloud.list_paginated(Some(&folder), options.clone()).await?;
            let listed = page.result.common_prefixes.iter().filter_map(Path::filename);
            names.extend(listed.filter(|name| *name > after).map(str::to_owned));
            options.page_token = page.page_token;
            if options.page_token.is_none() || names.len() >= count {
                break;
            }
        }
        if let Some(last) = names.last().filter(|_| options.page_token.is_some()) {
            let unseen = beginnings(last).filter(|name| *name > after && !names.contains(*name));
            let found = try_join_all(unseen.map(|name| self.if_there(&folder, name))).await?;
            names.extend(found.into_iter().flatten());
        }
        Ok(names.into_iter().take(count).collect())
    }

    async fn if_there(&self, folder: &str, name: &str) -> object_store::Result<Option<String>> {
        let options = PaginatedListOptions { max_keys: Some(1), ..PaginatedListOptions::default() };
        let page = self.cloud.list_paginated(Some(&format!("{folder}{name}/")), options).await?;
        Ok((!page.result.objects.is_empty()).then(|| name.to_owned()))
    }
}

/// The names that sort before `name`, and that a bucket lists after it.
fn beginnings(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices(|next| next < '/').map(|(end, _)| &name[..end])
}

/// Makes URLs with which anyone can read one object for a while.
pub struct UrlSigner(Bucket);

impl UrlSigner {
    /// For the store at `location`. An S3 server's `endpoint` takes the place of the one in
    /// `variables`, since a signature covers the host's name.
    pub fn new(
        location: Option<&str>,
        endpoint: Option<&str>,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self> {
        let refusal = || {
            Problem::input("--direct-downloads needs a store that can sign URLs")
                .hint("Give --store an s3://, gs:// or az:// URL, or leave the flag out.")
        };
        let url = location.and_then(|it| Url::parse(it).ok()).ok_or_else(refusal)?;
        let mut settings = settings(variables);
        if let Some(endpoint) = endpoint {
            let is_http =
                Url::parse(endpoint).is_ok_and(|it| ["http", "https"].contains(&it.scheme()));
            if url.scheme() != "s3" || !is_http {
                return Err(Problem::input(
                    "--bucket-url takes the http(s):// URL of an s3:// store's server",
                )
                .hint("Write it like https://minio.example.com, or leave it out."));
            }
            settings
                .push(("aws_endpoint_url_s3".into(), endpoint.trim().trim_end_matches('/').into()));
        }
        Bucket::open(&url, &settings)?.map(Self).ok_or_else(refusal)
    }

    pub(crate) async fn sign(&self, paths: &[Path], lifetime: Duration) -> Result<Vec<Url>> {
        let paths = Vec::from_iter(paths.iter().map(|path| self.0.locate(path)));
        let urls = self.0.cloud.signed_urls(Method::GET, &paths, lifetime).await;
        urls.or_problem(Code::Unavailable, "the store could not sign a URL")
    }
}
