//! Lets several files in a folder change as one.
//!
//! A twin of the folder is made beside it, out of links, and the two are exchanged in one step. The
//! real folder is changed behind that curtain, and then they are exchanged again. So the folder's
//! path shows all of the old files or all of the new ones, wherever the process is killed. And the
//! folder stays the same folder, for a container that has it mounted.
//!
//! A link to a current version inside the folder would be simpler, but Triton takes every
//! subfolder, even a hidden one, for a model.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// The file that only a twin has. It holds the note that the curtain was drawn with.
const MARK: &str = ".trtfarm-twin";

pub struct Curtain {
    /// The folder's path as it was given, which may lead through links.
    given: PathBuf,
    front: PathBuf,
    /// Where the real folder is while the curtain is drawn.
    behind: PathBuf,
}

impl Curtain {
    /// `folder` is an absolute path.
    pub fn of(folder: &Path) -> io::Result<Self> {
        let front = folder.canonicalize()?;
        let mut name = OsString::from(".");
        name.push(front.file_name().ok_or(io::ErrorKind::Unsupported)?);
        name.push(".trtfarm-aside");
        Ok(Self { given: folder.to_owned(), behind: front.with_file_name(name), front })
    }

    /// The note of a curtain that a killed process left drawn.
    pub fn left_drawn(&self) -> Option<Vec<u8>> {
        fs::read(self.front.join(MARK)).ok()
    }

    /// Hides whatever happens to `paths` from now on. If this fails, nothing has changed.
    pub fn draw<'a>(&self, paths: impl Iterator<Item = &'a Path>, note: &[u8]) -> io::Result<()> {
        self.remove_twin();
        let top =
            |path: &'a Path| Some(path.strip_prefix(&self.given).ok()?.iter().next()?.to_owned());
        let drawn = self.make_twin(&paths.filter_map(top).collect(), note);
        let drawn = drawn.and_then(|()| exchange(&self.front, &self.behind));
        drawn.inspect_err(|_| self.remove_twin())
    }

    /// Whether `path` is inside the folder.
    pub fn hides(&self, path: &Path) -> bool {
        path != self.given && path.starts_with(&self.given)
    }

    /// Where the real `path` is while the curtain is drawn.
    pub fn behind(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.given).map_or_else(|_| path.to_owned(), |it| self.behind.join(it))
    }

    pub fn lift(&self) -> io::Result<()> {
        exchange(&self.front, &self.behind)?;
        self.remove_twin();
        Ok(())
    }

    /// What is `changing` is copied by hard links. The rest may be large, or another user's, so it
    /// is reached by symbolic links, which hold only while the curtain is drawn.
    fn make_twin(&self, changing: &BTreeSet<OsString>, note: &[u8]) -> io::Result<()> {
        fs::create_dir(&self.behind)?;
        fs::write(self.behind.join(MARK), note)?;
        fs::File::open(self.behind.join(MARK))?.sync_all()?;
        let real = Path::new("..").join(self.behind.file_name().unwrap_or_default());
        for entry in fs::read_dir(&self.front)? {
            let name = entry?.file_name();
            let (own, twin) = (self.front.join(&name), self.behind.join(&name));
            if changing.contains(&name) || is_ours(&name) {
                link_tree(&own, &twin)?;
            } else {
                symlink(real.join(&name), twin)?;
            }
        }
        fs::set_permissions(&self.behind, self.front.metadata()?.permissions())
    }

    /// Only a folder that has the mark, or is empty, is ever removed. The mark goes last.
    pub fn remove_twin(&self) {
        if self.behind.join(MARK).exists() {
            let entries = fs::read_dir(&self.behind).into_iter().flatten().flatten();
            for entry in entries.filter(|entry| entry.file_name() != MARK) {
                let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
            }
            let _ = fs::remove_file(self.behind.join(MARK));
        }
        if self.left_drawn().is_none() {
            let _ = fs::remove_dir(&self.behind);
        }
    }
}

/// Unfinished files and backups, which are moved or removed behind the curtain.
fn is_ours(name: &OsString) -> bool {
    name.as_encoded_bytes().starts_with(b".trtfarm-")
}

fn link_tree(from: &Path, to: &Path) -> io::Result<()> {
    let metadata = from.symlink_metadata()?;
    if !metadata.is_dir() {
        return fs::hard_link(from, to);
    }
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        link_tree(&from.join(&name), &to.join(&name))?;
    }
    fs::set_permissions(to, metadata.permissions())
}

#[cfg(target_os = "linux")]
use std::os::unix::fs::symlink;

#[cfg(target_os = "linux")]
fn exchange(one: &Path, other: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    Ok(renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE)?)
}

#[cfg(not(target_os = "linux"))]
fn symlink(one: PathBuf, other: PathBuf) -> io::Result<()> {
    exchange(&one, &other)
}

#[cfg(not(target_os = "linux"))]
fn exchange(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "only Linux exchanges two folders"))
}
