//! The shape of an image.

use crate::error::{Result, ensure};

/// No engine takes a texture with a longer side.
const LONGEST_SIDE: u32 = 16_384;

/// The width and height of an image. Its pixels are red, green, blue and alpha, the top row first.
#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Dimensions {
    pub width: u32,
    pub height: u32,
}

impl Dimensions {
    /// Fails if the image is empty, or over the limit.
    pub fn check(self) -> Result<Self> {
        let Self { width, height } = self;
        ensure!(width != 0 && height != 0, corrupt, "an image with no pixels");
        ensure!(
            width.max(height) <= LONGEST_SIDE,
            unsupported,
            "{width} by {height} is over the limit of {LONGEST_SIDE} a side"
        );
        Ok(self)
    }

    pub fn pixel_count(self) -> u64 {
        u64::from(self.width) * u64::from(self.height)
    }
}
