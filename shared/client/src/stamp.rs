//! Tells that a file has not changed, without reading it.
//!
//! As in git's index, that is so while its inode, size and times are the same. Any write sets the time
//! of change, which no program can set back. Windows has no such time, and so no stamps.

use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub identity: (u64, u64),
    pub size: u64,
    modified: SystemTime,
    changed: SystemTime,
}

impl Stamp {
    /// `None` for a file so new that another write might fall in the same tick of its disk's clock.
    #[cfg(unix)]
    pub fn of(path: &Path) -> Option<Self> {
        use std::os::unix::fs::MetadataExt;
        use std::time::Duration;
        let it = path.metadata().ok()?;
        let since = Duration::new(it.ctime().try_into().ok()?, it.ctime_nsec().try_into().ok()?);
        let changed = SystemTime::UNIX_EPOCH + since;
        changed.elapsed().ok().filter(|age| *age > Duration::from_secs(2))?;
        Some(Self {
            identity: (it.dev(), it.ino()),
            size: it.len(),
            modified: it.modified().ok()?,
            changed,
        })
    }

    #[cfg(not(unix))]
    pub fn of(_: &Path) -> Option<Self> {
        None
    }
}
