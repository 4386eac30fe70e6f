//! Computes the smaller versions of an image that a graphics card draws from afar.

use super::Dimensions;

/// The dimensions of each mipmap, which halve until one pixel is left. The image itself is not among them.
pub fn levels(image: Dimensions) -> impl Iterator<Item = Dimensions> {
    let halved = |&Dimensions { width, height }: &Dimensions| {
        (width > 1 || height > 1)
            .then(|| Dimensions { width: (width / 2).max(1), height: (height / 2).max(1) })
    };
    std::iter::successors(halved(&image), halved)
}

/// The pixels of all mipmaps, from the largest to the smallest. Each pixel is the mean of four in the
/// level before, as in Godot's editor.
pub fn compute(mut dimensions: Dimensions, mut pixels: Vec<u8>) -> Vec<u8> {
    let mut all = Vec::new();
    for level in levels(dimensions) {
        let channel_at = |x: u32, y: u32, channel: usize| {
            let index =
                y.min(dimensions.height - 1) * dimensions.width + x.min(dimensions.width - 1);
            u32::from(pixels[4 * index as usize + channel])
        };
        let mut smaller = Vec::with_capacity(4 * level.pixel_count() as usize);
        for y in 0..level.height {
            for x in 0..level.width {
                let square = [
                    (2 * x, 2 * y),
                    (2 * x + 1, 2 * y),
                    (2 * x, 2 * y + 1),
                    (2 * x + 1, 2 * y + 1),
                ];
                for channel in 0..4 {
                    let sum: u32 = square.iter().map(|&(x, y)| channel_at(x, y, channel)).sum();
                    smaller.push(((sum + 2) / 4) as u8);
                }
            }
        }
        all.extend(&smaller);
        pixels = smaller;
        dimensions = level;
    }
    all
}
