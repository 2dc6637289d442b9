//! The library that a trtexec loads.

use std::path::{Path, PathBuf};

use trtfarm_base::text::join;
use trtfarm_core::version::TensorRtVersion;
use trtfarm_core::{Problem, Result};
use trtfarm_process::Launch;

use crate::toolchain::library::Library;
use crate::toolchain::loader::{self, LIBRARY_PATH, real};
use crate::toolchain::version::{Release, leading_number};

/// What trtexec was compiled against, from `[TensorRT v100401] [b26]`. The build is there from 10.4.
pub fn of_banner(line: &str) -> Option<(Release, Option<u32>)> {
    let (_, rest) = line.split_once("TensorRT.trtexec [TensorRT v")?;
    let number = leading_number(rest)?;
    let (_, rest) = rest.split_once(']')?;
    let unit = if number < 10_000 { 1000 } else { 10_000 };
    let build = rest.strip_prefix(" [b").and_then(leading_number);
    Some(([number / unit, number % unit / 100, number % 100], build))
}

/// The folders in which a trtexec from an archive has its own libraries.
fn own_folders(program: &Path) -> Vec<PathBuf> {
    let program = real(program);
    let Some(bin) = program.parent() else { return Vec::new() };
    let has_library = |folder: &PathBuf| {
        let mut entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        entries.any(|entry| entry.file_name().to_string_lossy().contains("nvinfer"))
    };
    [bin.to_owned(), bin.with_file_name("lib")].into_iter().filter(has_library).collect()
}

/// `program`, set to load its own libraries before any others.
pub fn launch(program: &Path) -> Launch {
    let mut launch = Launch::new(program);
    if let Ok(path) = std::env::join_paths(loader::library_path(own_folders(program))) {
        launch.env(LIBRARY_PATH, path);
    }
    launch
}

/// The version of the library that `program` loads, and that of its CUDA where it can be told.
/// The banner gave `compiled` and `build`.
pub fn identify(
    program: &Path,
    (compiled, build): (Release, Option<u32>),
) -> Result<(TensorRtVersion, Option<u32>)> {
    let own = own_folders(program);
    let path = loader::find_for(program, own.clone(), compiled[0]).ok_or_else(|| {
        Problem::environment(format!("TensorRT {}'s library was not found", compiled[0]))
            .hint(format!("Put the folder that holds it on {LIBRARY_PATH}."))
    })?;
    let library = Library::at(&path);
    let release = library.release().unwrap_or(compiled);
    if release[..2] != compiled[..2] {
        let compiled = join(compiled, ".");
        let release = join(release, ".");
        let message = format!("it is from TensorRT {compiled}, and loads the library of {release}");
        return Err(Problem::environment(message)
            .hint(format!("Put its own library's folder first on {LIBRARY_PATH}.")));
    }
    // The banner's build number is the library's only if the two came in one archive.
    let is_own = own.iter().any(|folder| real(folder) == library.folder());
    let [major, minor, patch] = compiled;
    let banner = match build {
        Some(build) if is_own => Some(TensorRtVersion([major, minor, patch, build])),
        _ => None,
    };
    let version = library.version(release, banner)?;
    Ok((version, library.cuda(version)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_banner_has_a_build_number_only_if_it_says_so() {
        let banner = |rest| of_banner(&format!("&&&& RUNNING TensorRT.trtexec [TensorRT {rest}"));
        assert_eq!(banner("v8201] # trtexec [b7]"), Some(([8, 2, 1], None)));
        assert_eq!(banner("v100300] # trtexec"), Some(([10, 3, 0], None)));
        assert_eq!(banner("v101401] [b48] # trtexec"), Some(([10, 14, 1], Some(48))));
        assert_eq!(of_banner("usage: ls"), None);
    }
}
