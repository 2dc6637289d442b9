//! The digest of the files that a recipe lists, which is the same on every host.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use trtfarm_core::{Code, Context, Digest, Result};

/// `listed` holds each entry as the recipe has it, and where it is on this host.
pub fn digest(listed: &[(String, PathBuf)]) -> Result<Digest> {
    let mut digests = BTreeMap::new();
    for (name, path) in listed {
        add(name.clone(), path, &mut digests)?;
    }
    Ok(Digest::of_json("trtfarm recipe scripts 1", &digests))
}

fn add(name: String, path: &Path, digests: &mut BTreeMap<String, Digest>) -> Result<()> {
    let step = format!("could not read {}", path.display());
    if !path.is_dir() {
        let bytes = std::fs::read(path).or_problem(Code::BadInput, step)?;
        digests.insert(name, Digest::of(as_on_any_host(bytes)));
        return Ok(());
    }
    for entry in std::fs::read_dir(path).or_problem(Code::BadInput, &step)? {
        let entry = entry.or_problem(Code::BadInput, &step)?;
        let inner = entry.file_name().to_string_lossy().into_owned();
        // A link to a folder may lead back up, and one to nothing has no contents.
        let is_followed = entry.path().is_file() || entry.file_type().is_ok_and(|t| t.is_dir());
        if is_followed && !inner.starts_with('.') && inner != "__pycache__" {
            add(format!("{name}/{inner}"), &entry.path(), digests)?;
        }
    }
    Ok(())
}

/// Text without what Git or an editor adds on Windows. Other files stay as they are.
fn as_on_any_host(bytes: Vec<u8>) -> Vec<u8> {
    if bytes.contains(&0) {
        return bytes;
    }
    let text = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes);
    let is_kept = |index: &usize| !text[*index..].starts_with(b"\r\n");
    (0..text.len()).filter(is_kept).map(|index| text[index]).collect()
}
