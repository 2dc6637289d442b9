//! The files of a local build, which the job takes from where they are, and stores while it builds.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use tokio::sync::OnceCell;
use trtfarm_client::spares::Spares;
use trtfarm_client::split::LocalFile;
use trtfarm_client::staged::is_in_place;
use trtfarm_client::{Client, blocking};
use trtfarm_core::file::Blob;
use trtfarm_core::name::Namespace;
use trtfarm_core::{Code, Context, Problem, Result};

#[derive(Default)]
pub struct AtHand {
    /// Each file, and the namespace in which one of the command's jobs has stored it.
    files: BTreeMap<Blob, (Arc<LocalFile>, OnceCell<Namespace>)>,
    /// Where the command wants a copy of each plan.
    pub(crate) plans: Arc<Spares>,
}

impl AtHand {
    pub fn new(files: impl Iterator<Item = Arc<LocalFile>>, plans: Arc<Spares>) -> Self {
        Self { files: files.map(|it| (it.index.file, (it, OnceCell::new()))).collect(), plans }
    }

    /// Puts a copy of `file` at `path`, and says whether it was at hand.
    pub(crate) async fn copy(&self, file: Blob, path: &Path) -> Result<bool> {
        let Some((local, _)) = self.files.get(&file) else { return Ok(false) };
        let (from, to) = (local.path.clone(), path.to_owned());
        blocking(move || {
            let copy = || {
                fs::create_dir_all(to.parent().unwrap_or(&to))?;
                std::io::copy(&mut File::open(&from)?, &mut File::create(&to)?)
            };
            copy().context(format_args!("could not copy {} to {}", from.display(), to.display()))
        })
        .await?;
        if local.is_unchanged() || is_in_place(path, &[], Some(file)).await {
            return Ok(true);
        }
        let message = format!("{} has changed since it was read", local.path.display());
        Err(Problem::new(Code::InvalidModel, message).hint("Run the command again."))
    }

    pub(crate) async fn store(
        &self,
        client: &Client,
        namespace: &Namespace,
        file: Blob,
    ) -> Result<()> {
        let Some((local, stored)) = self.files.get(&file) else { return Ok(()) };
        let upload =
            async || client.upload(namespace, local, &|_| {}).await.map(|_| namespace.clone());
        if stored.get_or_try_init(upload).await? != namespace {
            upload().await?;
        }
        Ok(())
    }
}
