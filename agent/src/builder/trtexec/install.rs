//! The files round a trtexec: the library that it loads, and what they say of its version.

use std::path::{Path, PathBuf};

use trtfarm_core::text::join;
use trtfarm_core::version::TensorRtVersion;
use trtfarm_core::{Problem, Result};
use trtfarm_process::Launch;

use super::version::{self, Release};

const LIBRARY_PATH: &str = if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" };
const HEADER: &str = "NvInferVersion.h";

fn real(path: &Path) -> PathBuf {
    // On Windows that would give a `\\?\` path, which does not work in PATH.
    path.canonicalize().ok().filter(|_| !cfg!(windows)).unwrap_or_else(|| path.to_owned())
}

fn file_name(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()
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

fn library_path(program: &Path) -> Vec<PathBuf> {
    let inherited = std::env::var_os(LIBRARY_PATH).unwrap_or_default();
    let inherited = std::env::split_paths(&inherited).filter(|folder| folder.is_absolute());
    own_folders(program).into_iter().chain(inherited).collect()
}

/// `program`, set to load its own libraries before any others.
pub fn launch(program: &Path) -> Launch {
    let mut launch = Launch::new(program);
    if let Ok(path) = std::env::join_paths(library_path(program)) {
        launch.env(LIBRARY_PATH, path);
    }
    launch
}

/// The folders that a loader's configuration lists, and then those that it always tries.
fn system_folders(root: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(root.join("etc/ld.so.conf.d")).into_iter().flatten().flatten();
    let mut files: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "conf"));
    files.sort();
    files.push(root.join("etc/ld.so.conf"));
    let listed = join(files.iter().flat_map(std::fs::read_to_string), "\n");
    let listed = listed.lines().filter_map(|line| line.trim().strip_prefix('/'));
    let multiarch = format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    listed.chain([multiarch.as_str(), "usr/lib64", "usr/lib"]).map(|path| root.join(path)).collect()
}

/// The file that the loader gives `program` for TensorRT `major`.
fn library(program: &Path, major: u32, root: &Path) -> Option<PathBuf> {
    let name = match cfg!(windows) {
        true if major < 10 => "nvinfer.dll".to_owned(),
        true => format!("nvinfer_{major}.dll"),
        false => format!("libnvinfer.so.{major}"),
    };
    let folders = library_path(program).into_iter().chain(system_folders(root));
    folders.map(|folder| folder.join(&name)).find(|path| path.is_file()).map(|path| real(&path))
}

/// The versions in the header and the folder name that came with the library in `folder`.
fn versions_beside(folder: &Path) -> Vec<TensorRtVersion> {
    let above = |levels| folder.ancestors().nth(levels);
    // An archive for Linux keeps the real `lib` in `targets/TRIPLE`.
    let top = above(if above(2).and_then(file_name) == Some("targets") { 3 } else { 1 });
    let multiarch = above(2).zip(folder.file_name()).map(|(usr, t)| usr.join("include").join(t));
    let includes = top.map(|top| top.join("include")).into_iter().chain(multiarch);
    let headers = includes.flat_map(|include| std::fs::read_to_string(include.join(HEADER)));
    let named = top.and_then(file_name).and_then(version::of_folder_name);
    headers.filter_map(|text| version::of_header(&text)).chain(named).collect()
}

/// Where the system's files are.
pub fn root() -> PathBuf {
    let root = std::env::var_os("TRTFARM_SYSROOT").filter(|root| !root.is_empty());
    root.map_or_else(|| PathBuf::from("/"), PathBuf::from)
}

/// The version of the library of TensorRT `major` that any program would load, and of its CUDA.
pub fn installed(major: u32) -> Option<(TensorRtVersion, Option<u32>)> {
    let (nothing, root) = (Path::new(""), root());
    let library = library(nothing, major, &root)?;
    let beside = || versions_beside(library.parent()?).first()?.0.first_chunk().copied();
    let release = file_name(&library).and_then(version::of_library_name).or_else(beside)?;
    identify(nothing, (release, None), &root).ok()
}

/// The version of the library that `program` loads, and that of its CUDA where it can be told.
/// The banner gave `compiled` and `build`. System files are looked for under `root`.
pub fn identify(
    program: &Path,
    (compiled, build): (Release, Option<u32>),
    root: &Path,
) -> Result<(TensorRtVersion, Option<u32>)> {
    let library = library(program, compiled[0], root).ok_or_else(|| {
        Problem::environment(format!("TensorRT {}'s library was not found", compiled[0]))
            .hint(format!("Put the folder that holds it on {LIBRARY_PATH}."))
    })?;
    let folder = library.parent().unwrap_or(&library);
    let mut versions = versions_beside(folder);
    let release = file_name(&library).and_then(version::of_library_name);
    let release =
        release.or_else(|| versions.first()?.0.first_chunk().copied()).unwrap_or(compiled);
    if release[..2] != compiled[..2] {
        let (compiled, release) = (join(compiled, "."), join(release, "."));
        let message = format!("it is from TensorRT {compiled}, and loads the library of {release}");
        return Err(Problem::environment(message)
            .hint(format!("Put its own library's folder first on {LIBRARY_PATH}.")));
    }

    let mut cuda = None;
    if folder.starts_with(real(&root.join("usr/lib"))) {
        let status = std::fs::read(root.join("var/lib/dpkg/status")).unwrap_or_default();
        let packaged = version::of_packages(&String::from_utf8_lossy(&status), release);
        versions.extend(packaged.0);
        cuda = packaged.1;
    }
    // The banner speaks for a library only if the two came in one archive.
    if own_folders(program).iter().any(|own| real(own) == folder) {
        let [major, minor, patch] = compiled;
        versions.extend(build.map(|build| TensorRtVersion([major, minor, patch, build])));
    }
    let version =
        versions.into_iter().find(|version| version.0[..3] == release).ok_or_else(|| {
            let (release, library) = (join(release, "."), library.display());
            Problem::environment(format!("nothing says which build of {release} {library} is"))
                .hint(format!(
                    "A plan loads only in the build that made it. Install that TensorRT's headers \
                 ({HEADER}), or its Python bindings."
                ))
        })?;
    Ok((version, cuda.or_else(|| version::cuda_of_program(&std::fs::read(program).ok()?))))
}
