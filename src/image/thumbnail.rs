//! Shrinks an image as its rows pass by.

use image::ExtendedColorType;
use image::codecs::jpeg::JpegEncoder;

use super::dimensions::Dimensions;
use super::rows::Rows;
use crate::error::Result;
use crate::format::Payload;

/// A thumbnail with no transparency becomes a JPEG if as a PNG it takes more than this.
const LARGEST_LOSSLESS: usize = 24 << 10;

/// An image in which each pixel stands for a square of another's.
pub struct Thumbnail {
    /// The side of that square.
    step: usize,
    width: usize,
    /// For the row that is being made: the sums of the colours, weighted by alpha, and of alpha.
    sums: Vec<[u64; 4]>,
    source_width: usize,
    rows_summed: usize,
    pixels: Vec<[u8; 4]>,
}

/// An encoded image.
pub struct Encoded {
    pub media_type: &'static str,
    pub bytes: Vec<u8>,
}

impl Thumbnail {
    pub fn new(source: Dimensions, longest_side: u32) -> Self {
        let step = source.width.max(source.height).div_ceil(longest_side) as usize;
        let source_width = source.width as usize;
        let width = source_width.div_ceil(step);
        Self {
            step,
            width,
            sums: vec![[0; 4]; width],
            source_width,
            rows_summed: 0,
            pixels: Vec::new(),
        }
    }

    /// Makes the thumbnail of a whole image.
    pub fn of(payload: &Payload, longest_side: u32) -> Result<Encoded> {
        let mut rows = Rows::open(payload)?;
        let mut thumbnail = Self::new(rows.dimensions, longest_side);
        for _ in 0..rows.dimensions.height {
            thumbnail.add_row(rows.next_row()?);
        }
        Ok(thumbnail.encode())
    }

    pub fn add_row(&mut self, row: &[[u8; 4]]) {
        for (sum, square) in self.sums.iter_mut().zip(row.chunks(self.step)) {
            for &[red, green, blue, alpha] in square {
                let alpha = u64::from(alpha);
                sum[0] += u64::from(red) * alpha;
                sum[1] += u64::from(green) * alpha;
                sum[2] += u64::from(blue) * alpha;
                sum[3] += alpha;
            }
        }
        self.rows_summed += 1;
        if self.rows_summed == self.step {
            self.finish_row();
        }
    }

    fn finish_row(&mut self) {
        for (column, sum) in self.sums.iter_mut().enumerate() {
            let [red, green, blue, alpha] = std::mem::take(sum);
            let count = self.rows_summed * self.step.min(self.source_width - column * self.step);
            let [red, green, blue] = [red, green, blue].map(|total| (total / alpha.max(1)) as u8);
            // Rounding up keeps a lone pixel from vanishing.
            self.pixels.push([red, green, blue, alpha.div_ceil(count as u64) as u8]);
        }
        self.rows_summed = 0;
    }

    /// Makes each pixel fully opaque that is not fully transparent.
    pub fn encode_as_mask(mut self) -> Encoded {
        self.finish();
        for pixel in self.pixels.iter_mut().filter(|pixel| pixel[3] != 0) {
            pixel[3] = u8::MAX;
        }
        self.encode_as_png()
    }

    fn finish(&mut self) {
        if self.rows_summed != 0 {
            self.finish_row();
        }
    }

    fn height(&self) -> u32 {
        (self.pixels.len() / self.width) as u32
    }

    pub fn encode_as_png(&mut self) -> Encoded {
        self.finish();
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, self.width as u32, self.height());
        encoder.set_color(png::ColorType::Rgba);
        let written = encoder
            .write_header()
            .and_then(|mut writer| writer.write_image_data(self.pixels.as_flattened()));
        written.expect("the pixels fill whole rows, and memory takes any bytes");
        Encoded { media_type: "image/png", bytes }
    }

    pub fn encode(mut self) -> Encoded {
        let lossless = self.encode_as_png();
        if lossless.bytes.len() <= LARGEST_LOSSLESS
            || self.pixels.iter().any(|pixel| pixel[3] != u8::MAX)
        {
            return lossless;
        }
        let colours: Vec<_> =
            self.pixels.iter().flat_map(|&[red, green, blue, _]| [red, green, blue]).collect();
        let mut bytes = Vec::new();
        let mut encoder = JpegEncoder::new_with_quality(&mut bytes, 85);
        match encoder.encode(&colours, self.width as u32, self.height(), ExtendedColorType::Rgb8) {
            Ok(()) => Encoded { media_type: "image/jpeg", bytes },
            Err(_) => lossless,
        }
    }
}
