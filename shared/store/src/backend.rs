//! Turns a URL or a path into an object store.

use std::path::Path;
use std::sync::Arc;

use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use trtfarm_core::{Code, Context, Problem, Result};
use url::Url;

/// Opens a directory, creating it if need be, or the prefix that a cloud URL names.
pub fn open(
    location: &str,
    variables: impl IntoIterator<Item = (String, String)>,
) -> Result<Arc<dyn ObjectStore>> {
    if !location.contains("://") {
        return directory(Path::new(location));
    }
    let url = Url::parse(location).or_problem(Code::BadInput, "the store's URL is not valid")?;
    if url.scheme() == "file" {
        let path = url.to_file_path().map_err(|()| {
            Problem::input(format!("`{location}` names no local folder"))
                .hint("Write file:///absolute/path.")
        })?;
        return directory(&path);
    }
    let (store, prefix) = cloud(&url, variables)?;
    Ok(Arc::new(PrefixStore::new(store, prefix)))
}

pub fn directory(path: &Path) -> Result<Arc<dyn ObjectStore>> {
    let step = format!("could not open the store at {}", path.display());
    std::fs::create_dir_all(path).context(&step)?;
    Ok(Arc::new(
        LocalFileSystem::new_with_prefix(path)
            .context(&step)?
            .with_fsync(true)
            .with_automatic_cleanup(true),
    ))
}

/// The bucket that `url` names, and the path within it. `variables` is the environment, from which
/// each cloud's usual settings are taken.
pub fn cloud(
    url: &Url,
    variables: impl IntoIterator<Item = (String, String)>,
) -> Result<(Box<dyn ObjectStore>, object_store::path::Path)> {
    let is_cloud_setting =
        |name: &str| ["aws_", "google_", "azure_"].iter().any(|p| name.starts_with(p));
    let mut options: Vec<(String, String)> = variables
        .into_iter()
        .map(|(name, value)| (name.to_ascii_lowercase(), value))
        .filter(|(name, value)| is_cloud_setting(name) && !value.is_empty())
        .collect();
    // Whoever wrote an http:// endpoint has asked for plain HTTP already.
    if options.iter().any(|(name, value)| name.contains("endpoint") && value.starts_with("http://"))
    {
        options.insert(0, ("allow_http".into(), "true".into()));
    }
    object_store::parse_url_opts(url, options).map_err(|error| {
        Problem::input(format!(
            "could not open {}://{}: {error}",
            url.scheme(),
            url.host_str().unwrap_or("")
        ))
        .hint("Give a folder, or a URL that starts with s3://, gs:// or az://.")
    })
}
