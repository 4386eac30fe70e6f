//! Images, small enough to go into a page.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;

use crate::engine;
use crate::image::Dimensions;
use crate::image::png::decode;
use crate::inspect::info::SizedFile;
use crate::path;
use crate::tree::Stack;

const LONGEST_SIDE: u32 = 384;
const LARGEST_DECODED: u64 = 64 << 20;
/// An image of another format goes in as it is, up to this size.
const LARGEST_AS_IT_IS: u64 = 768 << 10;
/// What browsers show, and cannot run.
const MAGICS: [(&[u8], &str); 5] = [
    (b"\x89PNG", "png"),
    (b"\xff\xd8\xff", "jpeg"),
    (b"GIF8", "gif"),
    (b"BM", "bmp"),
    (b"RIFF", "webp"),
];
const EXTENSIONS: [&str; 6] = ["png", "jpg", "jpeg", "gif", "bmp", "webp"];

/// One side of a changed image.
#[derive(Serialize)]
pub struct Picture {
    pub url: String,
    /// The width and height of the original, if arcfs has decoded that.
    dimensions: Option<[u32; 2]>,
}

pub fn is_an_image(stack: &Stack, sized: &SizedFile) -> bool {
    let is_a_texture =
        || matches!(engine::preview(stack, &sized.path, &sized.file), Some((b".png", _)));
    // A preview would repeat its texture.
    !sized.file.is_preview()
        && (EXTENSIONS.iter().any(|extension| path::has_extension(&sized.path, extension))
            || is_a_texture())
}

impl Picture {
    /// It returns `None` if it is too large or broken.
    pub fn of(stack: &Stack, sized: &SizedFile) -> Option<Self> {
        let preview = engine::preview(stack, &sized.path, &sized.file).map(|(_, payload)| payload);
        let payload = preview.or_else(|| sized.file.open().ok())?;
        let bytes =
            Some(payload).filter(|payload| payload.size() <= LARGEST_DECODED)?.read().ok()?;
        let (_, format) = MAGICS.iter().find(|(magic, _)| bytes.starts_with(magic))?;
        match decode(&bytes) {
            Ok((dimensions, pixels)) => Self::shrunk(dimensions, &pixels),
            Err(_) => (sized.size <= LARGEST_AS_IT_IS)
                .then(|| Self { url: url(format, &bytes), dimensions: None }),
        }
    }

    /// Makes a thumbnail, in which each pixel is the mean of a square of the original's.
    fn shrunk(Dimensions { width, height }: Dimensions, pixels: &[u8]) -> Option<Self> {
        let step = width.max(height).div_ceil(LONGEST_SIDE) as usize;
        let columns = (width as usize).div_ceil(step);
        let mut small = Vec::new();
        for band in pixels.as_chunks::<4>().0.chunks(width as usize * step) {
            let mut sums = vec![([0u64; 4], 0); columns];
            for (at, pixel) in band.iter().enumerate() {
                let (sum, count) = &mut sums[at % width as usize / step];
                *sum = std::array::from_fn(|channel| sum[channel] + u64::from(pixel[channel]));
                *count += 1;
            }
            small.extend(
                sums.iter().flat_map(|(sum, count)| sum.map(|total| (total / count) as u8)),
            );
        }
        let mut file = Vec::new();
        let mut encoder =
            png::Encoder::new(&mut file, columns as u32, height.div_ceil(step as u32));
        encoder.set_color(png::ColorType::Rgba);
        encoder.write_header().ok()?.write_image_data(&small).ok()?;
        Some(Self { url: url("png", &file), dimensions: Some([width, height]) })
    }
}

fn url(format: &str, bytes: &[u8]) -> String {
    format!("data:image/{format};base64,{}", BASE64_STANDARD.encode(bytes))
}
