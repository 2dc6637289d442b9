//! One TensorRT library's version and CUDA. They depend on its file alone, so the bindings, trtexec
//! and a device that only runs plans all arrive at one target.

use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use trtfarm_base::text::join;
use trtfarm_core::version::{Flavor, TensorRtVersion};
use trtfarm_core::{Problem, Result};

use super::installation::{Interface, Toolchain};
use super::version::{self, Release};
use super::{binary, loader};
use crate::sysroot::Sysroot;

const HEADER: &str = "NvInferVersion.h";
const MAJORS: std::ops::RangeInclusive<u32> = 8..=11;
/// On Windows, TensorRT-RTX has its minor version in its file's name.
const RTX_MINORS: std::ops::RangeInclusive<u32> = 0..=15;

pub struct Library {
    path: PathBuf,
    linkage: binary::Linkage,
}

fn file_name(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()
}

impl Library {
    pub fn at(path: &Path) -> Self {
        Self { path: loader::real(path), linkage: binary::linkage(path) }
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Its first three numbers, if it or the files round it give them.
    pub fn release(&self) -> Option<Release> {
        let first_three = |version: TensorRtVersion| version.0.first_chunk().copied();
        let named = || file_name(&self.path).and_then(version::of_library_name);
        let beside = || self.versions_beside().into_iter().next().and_then(first_three);
        self.exported_version().and_then(first_three).or_else(named).or_else(beside)
    }

    /// All four numbers of `release`. `fallback` counts only if nothing else gives them.
    pub fn version(
        &self,
        release: Release,
        fallback: Option<TensorRtVersion>,
    ) -> Result<TensorRtVersion> {
        let is_it = |version: &TensorRtVersion| version.0[..3] == release;
        let written =
            || self.versions_beside().into_iter().chain(self.packaged(release).0).find(is_it);
        let asked = || ask(self.path.as_os_str()).filter(is_it);
        let found = self.exported_version().filter(is_it).or_else(written).or_else(asked);
        found.or(fallback.filter(is_it)).ok_or_else(|| {
            let release = join(release, ".");
            let library = self.path.display();
            let hint = format!(
                "A plan loads only in the build that made it. Install that TensorRT's headers \
                 ({HEADER})."
            );
            Problem::environment(format!("nothing says which build of {release} {library} is"))
                .hint(hint)
        })
    }

    /// The major version of the CUDA that it was built for. It has CUDA's runtime linked in and no
    /// call for this, so its wheel, its package or what its plugin library links to must tell.
    pub fn cuda(&self, version: TensorRtVersion) -> Option<u32> {
        let [major, minor, patch, _] = version.0;
        let linked = || {
            let plugins = self.folder().join(loader::library_name("nvinfer_plugin", major));
            let needs = [self.linkage.needs.clone(), binary::linkage(&plugins).needs].concat();
            needs.iter().find_map(|name| version::cuda_of_library_name(name))
        };
        self.cuda_of_wheel().or_else(|| self.packaged([major, minor, patch]).1).or_else(linked)
    }

    fn exported_version(&self) -> Option<TensorRtVersion> {
        self.linkage.exports.iter().find_map(|name| version::of_symbol(name))
    }

    fn cuda_of_wheel(&self) -> Option<u32> {
        let package = file_name(self.folder())?;
        let site = self.folder().parent()?;
        let names = std::fs::read_dir(site).ok()?.flatten().map(|entry| entry.file_name());
        names.filter_map(|name| version::cuda_of_wheel(name.to_str()?, package)).min()
    }

    /// The versions in the header and the folder name that came with it.
    fn versions_beside(&self) -> Vec<TensorRtVersion> {
        let folder = self.folder();
        let above = |levels| folder.ancestors().nth(levels);
        // An archive for Linux keeps the real `lib` in `targets/TRIPLE`.
        let top = above(if above(2).and_then(file_name) == Some("targets") { 3 } else { 1 });
        let multiarch =
            above(2).zip(folder.file_name()).map(|(usr, t)| usr.join("include").join(t));
        let includes = top.map(|top| top.join("include")).into_iter().chain(multiarch);
        let headers = includes.flat_map(|include| std::fs::read_to_string(include.join(HEADER)));
        let named = top.and_then(file_name).and_then(version::of_folder_name);
        headers.filter_map(|text| version::of_header(&text)).chain(named).collect()
    }

    /// The version and the CUDA that dpkg lists, if it is the system's library.
    fn packaged(&self, release: Release) -> (Option<TensorRtVersion>, Option<u32>) {
        let root = Sysroot::of_this_host();
        if !self.path.starts_with(loader::real(&root.path("usr/lib"))) {
            return (None, None);
        }
        version::of_packages(&root.read("var/lib/dpkg/status").unwrap_or_default(), release)
    }
}

/// Each version that the loader would give a program, as on a device that has only the runtime.
/// None of them can build.
pub fn libraries() -> Vec<Toolchain> {
    let installed = |major| {
        let library = Library::at(&loader::find(major)?);
        let asked = || ask(library.path.as_os_str());
        let version = library
            .release()
            .and_then(|release| library.version(release, None).ok())
            .or_else(asked)?;
        Some((version, library.cuda(version)))
    };
    let classic = MAJORS.filter_map(|major| {
        let by_name = || Some((ask(loader::library_name("nvinfer", major).as_ref())?, None));
        let (version, cuda) = installed(major).or_else(by_name)?;
        Some((Flavor::Classic, version, cuda))
    });
    let names = if cfg!(windows) {
        RTX_MINORS.map(|minor| format!("tensorrt_rtx_1_{minor}.dll")).collect()
    } else {
        vec!["libtensorrt_rtx.so.1".to_owned()]
    };
    let rtx = names.into_iter().filter_map(|name| Some((Flavor::Rtx, ask(name.as_ref())?, None)));
    let toolchain = |(flavor, version, cuda)| Toolchain {
        flavor,
        version,
        cuda,
        capabilities: Vec::new(),
        program: Default::default(),
        interface: Interface::default(),
    };
    classic.chain(rtx).map(toolchain).collect()
}

/// Loads the library with this name or path. TensorRT-RTX, and TensorRT from 10, have calls for all
/// four numbers.
#[allow(unsafe_code, reason = "TensorRT is a C++ library with C functions, loaded at run time")]
fn ask(name: &std::ffi::OsStr) -> Option<TensorRtVersion> {
    // SAFETY: these functions take nothing and return an `int32_t`, as NvInferRuntimeBase.h has
    // them. The library is never unloaded.
    unsafe {
        let library = ManuallyDrop::new(libloading::Library::new(name).ok()?);
        let [major, minor, patch, build] = ["Major", "Minor", "Patch", "Build"].map(|part| {
            let symbol = format!("getInferLib{part}Version");
            u32::try_from(library.get::<unsafe extern "C" fn() -> i32>(symbol.as_bytes()).ok()?())
                .ok()
        });
        Some(TensorRtVersion([major?, minor?, patch?, build?]))
    }
}
