//! Writes new files beside those that they are to replace.

use std::path::{Path, PathBuf};

use trtfarm_client::Client;
use trtfarm_client::download::Transfer;
use trtfarm_client::staged::{Staged, is_in_place, sweep};
use trtfarm_core::file::Blob;
use trtfarm_core::name::Namespace;
use trtfarm_core::{Problem, Result};

use crate::Progress;

/// One file to be: some bytes made here, and then perhaps a file of the farm's.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub path: PathBuf,
    pub prefix: Vec<u8>,
    pub stored: Option<(Namespace, Blob)>,
}

impl Item {
    pub fn size(&self) -> u64 {
        self.prefix.len() as u64 + self.stored.as_ref().map_or(0, |(_, blob)| blob.size)
    }
}

pub struct Installer<'a> {
    pub client: &'a Client,
    pub progress: &'a dyn Progress,
    pub transfer: &'a Transfer,
}

/// New files that have arrived whole, and have replaced nothing yet.
pub struct Ready(Vec<Staged>);

impl Installer<'_> {
    /// Those of `items` that are not in place.
    pub async fn lacking(items: &[Item]) -> Result<Vec<&Item>> {
        let mut lacking = Vec::new();
        for (index, item) in items.iter().enumerate() {
            match items[..index].iter().find(|other| other.path == item.path) {
                Some(other) if other == item => {}
                Some(_) => {
                    let message =
                        format!("two different files would be written to {}", item.path.display());
                    return Err(
                        Problem::input(message).hint("Fetch those plans into separate folders.")
                    );
                }
                None if is_in_place(
                    &item.path,
                    &item.prefix,
                    item.stored.as_ref().map(|it| it.1),
                )
                .await => {}
                None => lacking.push(item),
            }
        }
        Ok(lacking)
    }

    /// A file whose folder does not exist yet waits in `root`, if that is given. So a model's folder
    /// is never there without its files, which would stop Triton from starting.
    pub async fn stage(&self, items: &[&Item], root: Option<&Path>) -> Result<Ready> {
        let mut staged = Vec::new();
        for Item { path, prefix, stored } in items {
            let mut folders = path.ancestors().skip(1);
            let nearest = root.and_then(|root| folders.find(|it| *it == root || it.is_dir()));
            let mut file = match nearest {
                Some(folder) => {
                    sweep(folder);
                    Staged::within(folder, path)?
                }
                None => {
                    sweep(&path.with_file_name("."));
                    Staged::beside(path)?
                }
            };
            file.append(prefix)?;
            if let Some((namespace, blob)) = stored {
                let meter = self.progress.meter(&path.display().to_string());
                let count = |bytes| meter.count("fetching", bytes, Some(blob.size));
                self.client.append_file(namespace, *blob, &file, self.transfer, &count).await?;
                if let Some(problem) = self.client.take_bucket_failure() {
                    self.progress
                        .warn(&format!("{}, so the coordinator sent the file", problem.message));
                }
            }
            file.sync()?;
            staged.push(file);
        }
        Ok(Ready(staged))
    }
}

impl Ready {
    pub fn destinations(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(Staged::destination)
    }

    pub fn commit(self) -> Result<()> {
        self.0.into_iter().try_for_each(Staged::commit_unsynced)
    }

    /// Puts each file at the one of `paths` that stands for its destination.
    pub fn commit_at(self, paths: &[PathBuf]) -> Result<()> {
        self.0.into_iter().zip(paths).try_for_each(|(file, path)| file.commit_at(path))
    }
}
