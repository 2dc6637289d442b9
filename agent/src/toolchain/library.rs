//! Finds TensorRT by its runtime library alone, as a device that only runs plans has it.

#![allow(unsafe_code, reason = "TensorRT is a C++ library with C functions, loaded at run time")]

use std::mem::ManuallyDrop;

use libloading::Library;
use trtfarm_core::version::{Flavor, TensorRtVersion};

use super::{Interface, Toolchain};
use crate::builder::trtexec;

const MAJORS: std::ops::RangeInclusive<u32> = 8..=11;
/// On Windows, TensorRT-RTX has its minor version in its file's name.
const RTX_MINORS: std::ops::RangeInclusive<u32> = 0..=15;

/// Each version that the loader would give a program. None of them can build.
pub fn libraries() -> Vec<Toolchain> {
    let classic = MAJORS.filter_map(|major| {
        let name = if cfg!(windows) {
            format!("nvinfer_{major}.dll")
        } else {
            format!("libnvinfer.so.{major}")
        };
        let (version, cuda) = trtexec::installed(major).or_else(|| Some((ask(&name)?, None)))?;
        Some((Flavor::Classic, version, cuda))
    });
    let names = match cfg!(windows) {
        true => RTX_MINORS.map(|minor| format!("tensorrt_rtx_1_{minor}.dll")).collect(),
        false => vec!["libtensorrt_rtx.so.1".to_owned()],
    };
    let rtx = names.into_iter().filter_map(|name| Some((Flavor::Rtx, ask(&name)?, None)));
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

/// TensorRT-RTX, and TensorRT from 10, give all four numbers.
fn ask(name: &str) -> Option<TensorRtVersion> {
    // SAFETY: these functions take nothing and return an `int32_t`, as NvInferRuntimeBase.h has
    // them. The library is never unloaded.
    unsafe {
        let library = ManuallyDrop::new(Library::new(name).ok()?);
        let [major, minor, patch, build] = ["Major", "Minor", "Patch", "Build"].map(|part| {
            let symbol = format!("getInferLib{part}Version");
            u32::try_from(library.get::<unsafe extern "C" fn() -> i32>(symbol.as_bytes()).ok()?())
                .ok()
        });
        Some(TensorRtVersion([major?, minor?, patch?, build?]))
    }
}
