//! Files that are written beside their destination, and take its place only when whole.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use trtfarm_base::digest::Hasher;
use trtfarm_core::file::Blob;
use trtfarm_core::{Code, Context, Problem, Result};

use crate::blocking;

/// How the names of unfinished files start.
const STAGING_PREFIX: &str = ".trtfarm-part-";

/// A checked file beside its destination. Dropping it leaves the destination as it was.
pub struct Staged {
    file: NamedTempFile,
    destination: PathBuf,
}

/// Renaming over a device, such as /dev/null, would replace the device.
fn is_replaceable(path: &Path) -> bool {
    path.metadata().ok().is_none_or(|found| found.is_file())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl Staged {
    /// An empty file in the folder of `destination`, which is created if need be.
    pub fn beside(destination: &Path) -> Result<Self> {
        Self::within(folder_of(destination), destination)
    }

    /// An empty file in `folder`, which is above `destination`. The folders between the two are
    /// created only when it is committed.
    pub fn within(folder: &Path, destination: &Path) -> Result<Self> {
        if !is_replaceable(destination) {
            return Err(Problem::input(format!("{} is not a regular file", destination.display()))
                .hint("Name a file to write or replace."));
        }
        let mut builder = tempfile::Builder::new();
        builder.prefix(STAGING_PREFIX);
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let file = std::fs::create_dir_all(folder).and_then(|()| builder.tempfile_in(folder));
        let file = file
            .or_problem(Code::BadInput, format_args!("could not write in {}", folder.display()));
        let file =
            file.map_err(|problem| problem.hint("Choose a folder that you can write to."))?;
        let _ = file.as_file().try_lock();
        Ok(Self { file, destination: destination.to_owned() })
    }

    /// The same, with `bytes` in it.
    pub fn holding(destination: &Path, bytes: &[u8]) -> Result<Self> {
        let mut staged = Self::beside(destination)?;
        staged.append(bytes).map(|()| staged)
    }

    pub fn destination(&self) -> &Path {
        &self.destination
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).context(self.step())
    }

    /// Replaces the destination in one step that survives a power cut.
    pub async fn commit(self) -> Result<()> {
        blocking(move || self.commit_now()).await
    }

    /// The same on this thread, for small files.
    pub fn commit_now(self) -> Result<()> {
        self.sync()?;
        self.commit_unsynced()
    }

    pub fn sync(&self) -> Result<()> {
        self.file.as_file().sync_all().context(self.step())
    }

    /// Replaces the destination in one step, for files that a power cut may take.
    pub fn commit_unsynced(self) -> Result<()> {
        let destination = self.destination.clone();
        self.commit_at(&destination)
    }

    /// The same, where its destination is to be found at `path` for now.
    pub fn commit_at(self, path: &Path) -> Result<()> {
        let step = self.step();
        std::fs::create_dir_all(folder_of(path)).context(&step)?;
        self.file.persist(path).map(drop).context(step)
    }

    /// Its present name, and a second handle that writes at its end.
    pub(crate) fn share(&self) -> Result<(&Path, File)> {
        Ok((self.file.path(), self.file.as_file().try_clone().context(self.step())?))
    }

    pub(crate) fn step(&self) -> String {
        format!("could not write {}", self.destination.display())
    }
}

/// Removes the unfinished files that killed processes left in `folder`. A living one holds a lock on
/// its file from before the first byte.
pub fn sweep(folder: &Path) {
    sweep_from_size(folder, 1);
}

/// The same, with those that have no byte yet, for a folder that no other process is writing to.
pub fn sweep_empty_too(folder: &Path) {
    sweep_from_size(folder, 0);
}

fn sweep_from_size(folder: &Path, size: u64) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let is_left = |file: File| {
            file.metadata().is_ok_and(|it| it.len() >= size) && file.try_lock().is_ok()
        };
        if entry.file_name().as_encoded_bytes().starts_with(STAGING_PREFIX.as_bytes())
            && File::open(entry.path()).is_ok_and(is_left)
        {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

/// Whether the file at `path` is `prefix` and then `blob`.
pub async fn is_in_place(path: &Path, prefix: &[u8], blob: Option<Blob>) -> bool {
    let path = path.to_owned();
    let prefix = prefix.to_vec();
    let blob = blob.unwrap_or_else(|| Blob::of(b""));
    let compare = move || {
        let mut file = File::open(path).ok()?;
        let mut start = vec![0; prefix.len()];
        file.metadata()
            .ok()
            .filter(|metadata| metadata.len() == prefix.len() as u64 + blob.size)?;
        file.read_exact(&mut start).ok().filter(|()| start == prefix)?;
        let mut hasher = Hasher::default();
        let mut buffer = vec![0; 1 << 18];
        loop {
            match file.read(&mut buffer).ok()? {
                0 => return Some(hasher.finish() == blob.sha256),
                count => hasher.update(&buffer[..count]),
            }
        }
    };
    blocking(move || Ok(compare())).await == Ok(Some(true))
}
