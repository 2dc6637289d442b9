//! Which file the system's loader gives a program that asks for TensorRT.

use std::path::{Path, PathBuf};

use trtfarm_base::text::join;

use super::binary::{self, RunPath};
use crate::sysroot::Sysroot;

pub const LIBRARY_PATH: &str = if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" };

pub fn real(path: &Path) -> PathBuf {
    // On Windows that would give a `\\?\` path, which does not work in PATH.
    if cfg!(windows) {
        return path.to_owned();
    }
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// The name by which a program asks for the library `stem` of TensorRT `major`.
pub fn library_name(stem: &str, major: u32) -> String {
    match cfg!(windows) {
        true if major < 10 => format!("{stem}.dll"),
        true => format!("{stem}_{major}.dll"),
        false => format!("lib{stem}.so.{major}"),
    }
}

/// A program's `own` folders, and then those of this process's library path.
pub fn library_path(own: Vec<PathBuf>) -> Vec<PathBuf> {
    let inherited = std::env::var_os(LIBRARY_PATH).unwrap_or_default();
    let inherited = std::env::split_paths(&inherited).filter(|folder| folder.is_absolute());
    own.into_iter().chain(inherited).collect()
}

/// The library of TensorRT `major`, for a program that names no folder itself.
pub fn find(major: u32) -> Option<PathBuf> {
    find_in(library_path(Vec::new()), major)
}

/// The same for `program`, when it is started with its `own` folders first on the library path.
pub fn find_for(program: &Path, own: Vec<PathBuf>, major: u32) -> Option<PathBuf> {
    let RunPath { before, after } = binary::run_path(&real(program));
    find_in([before, library_path(own), after].concat(), major)
}

fn find_in(folders: Vec<PathBuf>, major: u32) -> Option<PathBuf> {
    let name = library_name("nvinfer", major);
    let folders = folders.into_iter().chain(system_folders());
    folders.map(|folder| folder.join(&name)).find(|path| path.is_file()).map(|path| real(&path))
}

/// The folders that a loader's configuration lists, and then those that it always tries.
fn system_folders() -> Vec<PathBuf> {
    let root = Sysroot::of_this_host();
    let entries = std::fs::read_dir(root.path("etc/ld.so.conf.d")).into_iter().flatten().flatten();
    let mut files: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "conf"));
    files.sort();
    files.push(root.path("etc/ld.so.conf"));
    let listed = join(files.iter().flat_map(std::fs::read_to_string), "\n");
    let listed = listed.lines().filter_map(|line| line.trim().strip_prefix('/'));
    let multiarch = format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    listed.chain([multiarch.as_str(), "usr/lib64", "usr/lib"]).map(|path| root.path(path)).collect()
}
