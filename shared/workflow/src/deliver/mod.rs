//! From a farm's signed records to checked files on this host.

mod built;
pub mod bundle;
mod curtain;
mod install;
pub mod layout;
mod release;
mod replacement;
mod trust;

use trtfarm_core::name::Name;
use trtfarm_core::record::Manifest;

pub use self::built::{Output, write_plans};
pub use self::install::{Installer, Item, Ready};
pub use self::release::{Plan, Verified};
pub use self::replacement::Replacement;
pub(crate) use self::trust::BUNDLES;
pub use self::trust::Origin;

/// The extension of a plan's file.
pub fn extension(manifest: &Manifest) -> &str {
    let is_plain = |text: &&str| {
        (1..=16).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_alphanumeric())
    };
    manifest.product.extension.as_deref().filter(is_plain).unwrap_or("plan")
}

/// The name of a plan's file in a folder of plans.
pub fn file_name(name: &Name, manifest: &Manifest) -> String {
    format!("{}.{}.{}", name.model, manifest.target.id(), extension(manifest))
}
