//! Reads WebP, in which Godot stores most textures.

use std::io::Cursor;

use image_webp::{DecodingError, WebPDecoder};

use super::dimensions::Dimensions;
use crate::error::{Error, Result, ensure};

fn broken(error: DecodingError) -> Error {
    Error::corrupt(format!("not a valid WebP image ({error})"))
}

/// The pixels of a WebP file, which must have these dimensions.
pub fn decode(file: &[u8], dimensions: Dimensions) -> Result<Vec<u8>> {
    let mut decoder = WebPDecoder::new(Cursor::new(file)).map_err(broken)?;
    let is_as_stated = decoder.dimensions() == (dimensions.width, dimensions.height);
    ensure!(is_as_stated, corrupt, "damaged: its image is not of its stated size");
    let mut pixels = vec![0; decoder.output_buffer_size().unwrap_or_default()];
    decoder.read_image(&mut pixels).map_err(broken)?;
    if decoder.has_alpha() {
        return Ok(pixels);
    }
    let colours = pixels.as_chunks().0.iter();
    Ok(colours.flat_map(|&[red, green, blue]| [red, green, blue, u8::MAX]).collect())
}
