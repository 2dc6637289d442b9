//! A plan in nvinfer's terms.

use trtfarm_core::precision::Precision;
use trtfarm_core::record::Manifest;
use trtfarm_core::shape::Extent;

use super::keyfile::escape;
use crate::deliver::layout::signature::Signature;

/// nvinfer refuses a larger `batch-size`.
pub const MAX_BATCH: u64 = 1024;
/// The `model-color-format` of an image with one channel.
pub const GRAY: u64 = 2;

pub struct Network {
    pub batch: Option<Extent>,
    pub image: Option<Image>,
    /// The `network-mode`, where the precision is known and has one.
    pub mode: Option<u64>,
    /// With their escapes.
    pub outputs: Vec<String>,
    pub dla_core: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct Image {
    /// In the plan's order.
    axes: [Extent; 3],
    pub is_channels_last: bool,
}

impl Image {
    /// Channels, height and width.
    pub fn dims(self) -> [Extent; 3] {
        let [first, second, third] = self.axes;
        if self.is_channels_last { [third, first, second] } else { self.axes }
    }
}

impl Network {
    pub fn of(manifest: &Manifest) -> Self {
        let signature = Signature::of_first_profile(manifest);
        let extents = signature.first_extents();
        let is_channels = |axis: Extent| axis.min == axis.max && [1, 3].contains(&axis.max);
        let image = match extents[..] {
            [_, first, second, third] => Some(Image {
                axes: [first, second, third],
                is_channels_last: is_channels(third) && !is_channels(first),
            }),
            _ => None,
        };
        let mode = match manifest.product.precision {
            Some(Precision::Fp32) => Some(0),
            Some(Precision::Int8) => Some(1),
            Some(Precision::Fp16) => Some(2),
            _ => None,
        };
        Self {
            batch: extents.first().copied(),
            image,
            mode,
            outputs: signature.outputs.iter().map(|output| escape(&output.name)).collect(),
            dla_core: manifest.spec.options.dla.map(|dla| dla.core.into()),
        }
    }
}
