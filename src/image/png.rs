//! PNG files: writing one of any size without holding it, and reading what editors save.
//!
//! A preview is not compressed. So its size follows from its dimensions, and each of its bytes from
//! a known place in the pixels.

use std::io::{BufRead, Cursor, Seek};
use std::path::Path;
use std::sync::Arc;

use png::{ColorType, DecodingError, Transformations};

use super::dimensions::Dimensions;
use crate::disk::disk_file::ReadAt;
use crate::error::{Error, Result, ensure};
use crate::format::{Payload, composed};

const MAGIC: &[u8] = b"\x89PNG\r\n\x1a\n";
/// The most that one of deflate's stored blocks holds, and the size of its header.
const BLOCK: u64 = 0xffff;
const BLOCK_HEADER: u64 = 5;
const ZLIB_HEADER: [u8; 2] = [0x78, 0x01];
/// The two checksums of the data, and the last chunk.
pub const TAIL_SIZE: u64 = 4 + 4 + 12;
/// Deflate makes at most this many bytes of one.
const MOST_EXPANSION: usize = 1032;

/// Fills a buffer from a position on.
pub type Fill<'a> = &'a mut dyn FnMut(u64, &mut [u8]) -> Result<()>;

/// The layout of a preview: a head, a body of stored blocks that hold the rows, and a tail.
#[derive(Clone, Copy)]
pub struct Stored(pub Dimensions);

fn chunk(kind: &[u8; 4], data: &[u8]) -> Vec<u8> {
    let checked = [kind, data].concat();
    [&(data.len() as u32).to_be_bytes()[..], &checked, &crc32fast::hash(&checked).to_be_bytes()]
        .concat()
}

/// Reads from what `inner` gives, with a header put before every `period` bytes of that.
fn read_framed<const N: usize>(
    (position, buffer): (u64, &mut [u8]),
    period: u64,
    header: impl Fn(u64) -> [u8; N],
    inner: Fill,
) -> Result<()> {
    let frame = period + N as u64;
    let unframed = |at: u64| at / frame * period + (at % frame).saturating_sub(N as u64);
    let length = (unframed(position + buffer.len() as u64) - unframed(position)) as usize;
    // It is read into the buffer's end, and each piece then moves forward to its place.
    let mut from = buffer.len() - length;
    let mut to = 0;
    inner(unframed(position), &mut buffer[from..])?;
    while to < buffer.len() {
        let at = position + to as u64;
        if let Some(&byte) = header(at / frame).get((at % frame) as usize) {
            buffer[to] = byte;
            to += 1;
        } else {
            let count = (frame - at % frame).min((buffer.len() - to) as u64) as usize;
            buffer.copy_within(from..from + count, to);
            from += count;
            to += count;
        }
    }
    Ok(())
}

impl Stored {
    /// The size of all rows, each with its filter byte.
    fn rows_size(self) -> u64 {
        (4 * u64::from(self.0.width) + 1) * u64::from(self.0.height)
    }

    pub fn body_size(self) -> u64 {
        self.rows_size() + BLOCK_HEADER * self.rows_size().div_ceil(BLOCK)
    }

    /// It returns `None` if the body is too large for one chunk.
    pub fn head(self) -> Option<Vec<u8>> {
        let length = i32::try_from(ZLIB_HEADER.len() as u64 + self.body_size() + 4).ok()?;
        let sides = [self.0.width, self.0.height];
        let eight_bit_rgba = [8, 6, 0, 0, 0];
        let fields = [sides.map(u32::to_be_bytes).as_flattened(), &eight_bit_rgba].concat();
        let start = [MAGIC, &chunk(b"IHDR", &fields)].concat();
        Some([&start[..], &length.to_be_bytes(), b"IDAT", &ZLIB_HEADER].concat())
    }

    pub fn read_body(self, position: u64, buffer: &mut [u8], pixels: Fill) -> Result<()> {
        let header = |block: u64| {
            let left = self.rows_size() - block * BLOCK;
            let [low, high] = (left.min(BLOCK) as u16).to_le_bytes();
            [u8::from(left <= BLOCK), low, high, !low, !high]
        };
        read_framed((position, buffer), BLOCK, header, &mut |position, buffer| {
            read_framed((position, buffer), 4 * u64::from(self.0.width), |_| [0], pixels)
        })
    }

    /// Reads all the pixels once, in order.
    pub fn tail(self, pixels: Fill) -> Result<Vec<u8>> {
        let mut crc = crc32fast::Hasher::new();
        let mut adler = simd_adler32::Adler32::new();
        crc.update(&[&b"IDAT"[..], &ZLIB_HEADER].concat());
        let size = self.body_size();
        let frame = BLOCK_HEADER + BLOCK;
        let mut buffer = vec![0; size.min(4 * frame) as usize];
        for start in (0..size).step_by(buffer.len()) {
            let piece = &mut buffer[..(size - start).min(4 * frame) as usize];
            self.read_body(start, piece, pixels)?;
            crc.update(piece);
            for row in piece.chunks(frame as usize) {
                adler.write(&row[BLOCK_HEADER as usize..]);
            }
        }
        let adler = adler.finish().to_be_bytes();
        crc.update(&adler);
        Ok([&adler[..], &crc.finalize().to_be_bytes(), &chunk(b"IEND", &[])].concat())
    }
}

/// The body of a PNG, read from its pixels on demand.
struct Body {
    layout: Stored,
    pixels: Payload,
}

impl ReadAt for Body {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        self.layout.read_body(position, buffer, &mut |at, buffer| self.pixels.read_at(at, buffer))
    }

    fn path(&self) -> &Path {
        self.pixels.path()
    }
}

/// A PNG file of these pixels, which are not read until it is. It returns `None` if they are too many.
pub fn of_pixels(dimensions: Dimensions, pixels: Payload) -> Option<Payload> {
    let layout = Stored(dimensions);
    let head = Payload::in_memory(layout.head()?);
    let body = Arc::new(Body { layout, pixels: pixels.clone() });
    let body = Payload::new(body, 0, layout.body_size(), None);
    let tail = composed::deferred(TAIL_SIZE, move || {
        layout.tail(&mut |at, buffer| pixels.read_at(at, buffer))
    });
    Some(composed::joined(composed::joined(head, body), tail))
}

pub fn is_png(head: &[u8]) -> bool {
    head.starts_with(MAGIC)
}

/// A compressed PNG file of these pixels.
pub fn encode(dimensions: Dimensions, pixels: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, dimensions.width, dimensions.height);
    encoder.set_color(ColorType::Rgba);
    encoder.set_compression(png::Compression::Fast);
    let written = encoder.write_header().and_then(|mut writer| writer.write_image_data(pixels));
    written.expect("the pixels fill whole rows, and memory takes any bytes");
    file
}

/// Reads a PNG's dimensions, and makes sure that it is not cut off. Its pixels are not decoded.
pub fn inspect(file: &Payload) -> Result<Dimensions> {
    let mut decoder = png::Decoder::new(Cursor::new(file.head(64)?));
    let (width, height) = decoder.read_header_info().map_err(broken)?.size();
    let end = chunk(b"IEND", &[]);
    let tail_size = file.size().min(64 << 10);
    let tail = file.slice(file.size() - tail_size, tail_size).read()?;
    ensure!(memchr::memmem::rfind(&tail, &end).is_some(), corrupt, "a PNG that is cut off");
    Dimensions { width, height }.check()
}

fn broken(error: DecodingError) -> Error {
    match error {
        DecodingError::IoError(_) => Error::corrupt("a PNG that is cut off"),
        error => Error::corrupt(format!("not a valid PNG ({error})")),
    }
}

/// Reads all that comes before a PNG's pixels. Each pixel will come with 8 bits a channel, and with alpha.
pub(super) fn open<R: BufRead + Seek>(input: R) -> Result<png::Reader<R>> {
    let mut decoder = png::Decoder::new(input);
    decoder.set_transformations(Transformations::ALPHA | Transformations::STRIP_16);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let reader = decoder.read_info().map_err(broken)?;
    // The decoder does not check this, and would panic.
    let is_indexed = reader.info().color_type == ColorType::Indexed;
    let palette_size = reader.info().palette.as_ref().map_or(0, |palette| palette.len());
    ensure!(
        !is_indexed || palette_size % 3 == 0,
        corrupt,
        "not a valid PNG (its palette is cut off)"
    );
    Ok(reader)
}

/// Opens a PNG that is to become a texture.
fn start(file: &[u8]) -> Result<(Dimensions, png::Reader<Cursor<&[u8]>>)> {
    let reader = open(Cursor::new(file))?;
    let (width, height) = reader.info().size();
    let dimensions = Dimensions { width, height }.check()?;
    let is_possible = reader.info().raw_bytes() / MOST_EXPANSION <= file.len();
    ensure!(is_possible, corrupt, "a PNG that is cut off");
    let first_frame = reader.info().frame_control;
    let is_whole = first_frame.is_none_or(|frame| (frame.width, frame.height) == (width, height));
    ensure!(is_whole, corrupt, "its first frame is not whole");
    Ok((dimensions, reader))
}

/// Fails where [`decode`] would, but holds only one row of pixels at a time.
pub fn check(file: &[u8]) -> Result<Dimensions> {
    let (dimensions, mut reader) = start(file)?;
    while reader.next_row().map_err(broken)?.is_some() {}
    reader.finish().map_err(broken)?;
    Ok(dimensions)
}

/// The pixels of any PNG, as a texture has them.
pub fn decode(file: &[u8]) -> Result<(Dimensions, Vec<u8>)> {
    let (dimensions, mut reader) = start(file)?;
    let mut pixels = vec![0; reader.output_buffer_size().unwrap_or_default()];
    let frame = reader.next_frame(&mut pixels).map_err(broken)?;
    reader.finish().map_err(broken)?;
    if frame.color_type == ColorType::GrayscaleAlpha {
        let pairs = pixels.as_chunks().0.iter();
        pixels = pairs.flat_map(|&[grey, alpha]| [grey, grey, grey, alpha]).collect();
    }
    Ok((dimensions, pixels))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_preview_read_in_any_pieces_decodes_to_its_pixels() {
        let mut random = fastrand::Rng::with_seed(1);
        // Rows that fill a block exactly, and rows longer than one.
        for (width, height) in [(1, 1), (1, 13_107), (3, 9000), (16_384, 5), (300, 301)] {
            let png = Stored(Dimensions { width, height });
            let mut pixels = vec![0; (4 * width * height) as usize];
            random.fill(&mut pixels);
            let fill: Fill = &mut |at, buffer| pixels.read_at(at, buffer);
            let mut body = Vec::new();
            while let left @ 1.. = png.body_size() - body.len() as u64 {
                let most = random.choice([3, 100_000]).unwrap();
                let mut piece = vec![0; random.u64(..=left.min(most)) as usize];
                png.read_body(body.len() as u64, &mut piece, fill).unwrap();
                body.extend(piece);
            }
            let file = [png.head().unwrap(), body, png.tail(fill).unwrap()].concat();
            assert!(decode(&file).unwrap() == (png.0, pixels));
        }
    }
}
