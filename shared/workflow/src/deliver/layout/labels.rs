//! The names of a model's classes, as a file of labels can hold them.

use trtfarm_core::record::Manifest;

use super::metadata;

/// None of them is empty or has a separator in it, either of which would shift those that follow.
pub fn of(manifest: &Manifest) -> Vec<String> {
    let (data, _) = metadata::read(&manifest.product.metadata);
    let plain = |label: &str| match label {
        "" => " ".to_owned(),
        _ => label.replace(|c: char| c.is_control() || c == ';', " "),
    };
    metadata::labels(&data).into_iter().map(plain).collect()
}
