//! Reads an image of any common format one row at a time, so that a huge PNG takes little memory.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use image::{ImageFormat, ImageReader};
use png::ColorType;

use super::dimensions::Dimensions;
use crate::error::{Error, Result};
use crate::format::Payload;
use crate::path;

/// Only a PNG can be decoded by rows. Any other image may take this much memory.
const MOST_BYTES: u64 = 256 << 20;
const EXTENSIONS: [&str; 7] = ["png", "jpg", "jpeg", "gif", "bmp", "webp", "tga"];

pub fn is_named_as_image(path: &[u8]) -> bool {
    EXTENSIONS.iter().any(|extension| path::has_extension(path, extension))
}

/// A position in a payload, for a decoder that reads and seeks.
struct Input(Payload, u64);

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.size().saturating_sub(self.1).min(buffer.len() as u64) as usize;
        if count != 0 {
            self.0.read_at(self.1, &mut buffer[..count])?;
            self.1 += count as u64;
        }
        Ok(count)
    }
}

impl Seek for Input {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(by) => self.1.checked_add_signed(by),
            SeekFrom::End(by) => self.0.size().checked_add_signed(by),
        };
        self.1 = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.1)
    }
}

enum Decoder {
    ByRows(Box<png::Reader<BufReader<Input>>>),
    /// All the pixels, and how many rows of them have been handed out.
    Whole(image::DynamicImage, u32),
}

/// An image that is being read from the top down.
pub struct Rows {
    pub dimensions: Dimensions,
    decoder: Decoder,
    row: Vec<[u8; 4]>,
}

fn broken(error: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("not an image that arcfs can read ({error})"))
}

/// All the pixels of an image, whose payload must need no further check.
pub fn decode(payload: &Payload) -> Result<(Dimensions, Vec<u8>)> {
    let mut rows = Rows::open(payload)?;
    let mut pixels = Vec::new();
    for _ in 0..rows.dimensions.height {
        pixels.extend(rows.next_row()?.as_flattened());
    }
    Ok((rows.dimensions, pixels))
}

/// Reads no more of an image than its header.
pub fn dimensions(payload: &Payload) -> Result<Dimensions> {
    let reader =
        ImageReader::with_format(BufReader::new(Input(payload.clone(), 0)), format_of(payload)?);
    let (width, height) = reader.into_dimensions().map_err(broken)?;
    Dimensions { width, height }.check()
}

fn format_of(payload: &Payload) -> Result<ImageFormat> {
    // A TGA alone has no magic.
    Ok(image::guess_format(&payload.head(32)?).unwrap_or(ImageFormat::Tga))
}

impl Rows {
    /// Opens an image, whose payload must need no further check.
    pub fn open(payload: &Payload) -> Result<Self> {
        let input = || BufReader::with_capacity(64 << 10, Input(payload.clone(), 0));
        let format = format_of(payload)?;
        if format == ImageFormat::Png {
            let reader = super::png::open(input())?;
            let (width, height) = reader.info().size();
            if !reader.info().interlaced {
                return Self::new(width, height, Decoder::ByRows(Box::new(reader)));
            }
        }
        let mut limits = image::Limits::default();
        limits.max_alloc = Some(MOST_BYTES);
        let mut reader = ImageReader::with_format(input(), format);
        reader.limits(limits);
        let whole = reader.decode().map_err(broken)?;
        Self::new(whole.width(), whole.height(), Decoder::Whole(whole, 0))
    }

    fn new(width: u32, height: u32, decoder: Decoder) -> Result<Self> {
        Ok(Self { dimensions: Dimensions { width, height }.check()?, decoder, row: Vec::new() })
    }

    /// The next row. It may be called once for each row of the image.
    pub fn next_row(&mut self) -> Result<&[[u8; 4]]> {
        self.row.clear();
        match &mut self.decoder {
            Decoder::ByRows(reader) => {
                let is_grey = reader.output_color_type().0 == ColorType::GrayscaleAlpha;
                let row =
                    reader.next_row().map_err(broken)?.ok_or_else(|| broken("it is cut off"))?;
                if is_grey {
                    let pairs = row.data().as_chunks().0.iter();
                    self.row.extend(pairs.map(|&[grey, alpha]| [grey, grey, grey, alpha]));
                } else {
                    self.row.extend(row.data().as_chunks().0);
                }
            }
            Decoder::Whole(whole, next) => {
                let row = whole.crop_imm(0, *next, whole.width(), 1).into_rgba8();
                self.row.extend(row.as_raw().as_chunks().0);
                *next += 1;
            }
        }
        Ok(&self.row)
    }
}
