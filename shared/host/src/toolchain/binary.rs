//! What the tables of a shared library or a program say, read without loading it.

use std::fs::File;
use std::path::{Path, PathBuf};

use object::elf::{DT_RPATH, DT_RUNPATH, DynamicTag};
use object::read::elf::ElfFile64;
use object::{Endianness, FileKind, Object, ReadCache};

/// The names that an ELF or PE file exports, and the libraries that it links to.
#[derive(Default)]
pub struct Linkage {
    pub exports: Vec<String>,
    pub needs: Vec<String>,
}

/// A file that is missing, or is no library, exports nothing and needs nothing.
pub fn linkage(path: &Path) -> Linkage {
    read(path).unwrap_or_default()
}

/// The folders that a program was linked to look in for its libraries.
#[derive(Default)]
pub struct RunPath {
    /// Those that come before the library path.
    pub before: Vec<PathBuf>,
    /// Those that come after it, and before the system's folders.
    pub after: Vec<PathBuf>,
}

/// Only an ELF file has one.
pub fn run_path(program: &Path) -> RunPath {
    read_run_path(program).unwrap_or_default()
}

fn read_run_path(program: &Path) -> Option<RunPath> {
    let cache = ReadCache::new(File::open(program).ok()?);
    let table = ElfFile64::<Endianness, _>::parse(&cache).ok()?.elf_dynamic_table().ok()?;
    let origin = program.parent()?.to_str()?;
    let folders = |tag: DynamicTag| {
        let entry = table.iter().find(|entry| entry.tag == tag)?;
        let list = String::from_utf8_lossy(table.string(entry).ok()?);
        let expand = |folder: &str| folder.replace("${ORIGIN}", origin).replace("$ORIGIN", origin);
        let folders = list.split(':').map(expand).map(PathBuf::from);
        Some(folders.filter(|folder| folder.is_absolute()).collect())
    };
    // The loader passes over the older entry where there is the newer.
    Some(match folders(DT_RUNPATH) {
        Some(after) => RunPath { before: Vec::new(), after },
        None => RunPath { before: folders(DT_RPATH)?, after: Vec::new() },
    })
}

/// Whether a file starts like a library, and lacks the tables that it names. Loading such a file ends
/// the process with SIGBUS.
pub fn is_cut_short(path: &Path) -> bool {
    let Ok(file) = File::open(path) else { return false };
    let cache = ReadCache::new(file);
    FileKind::parse(&cache).is_ok() && object::File::parse(&cache).is_err()
}

fn read(path: &Path) -> Option<Linkage> {
    let cache = ReadCache::new(File::open(path).ok()?);
    let file = object::File::parse(&cache).ok()?;
    let text = |name: &[u8]| String::from_utf8_lossy(name).into_owned();
    let exports = file.exports().ok()?.flatten();
    let needs = file.import_libraries().ok()?.flatten();
    Some(Linkage {
        exports: exports.filter_map(|export| export.name().into_name().map(text)).collect(),
        needs: needs.map(|library| text(library.name())).collect(),
    })
}
