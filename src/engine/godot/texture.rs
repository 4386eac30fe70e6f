//! Imported textures: `.stex` in Godot 3, and `.ctex` in Godot 4. Both can hold a PNG as it is.

use crate::error::{Result, ensure};
use crate::format::fields::Fields;
use crate::format::{Payload, composed, decoded};
use crate::image::{Dimensions, png, webp};
use crate::layer::File;
use crate::path;

const OLD_MAGIC: &[u8] = b"GDST";
const NEW_MAGIC: &[u8] = b"GST2";
const HEAD_SIZE: usize = 64;
/// This precedes a PNG file within a texture.
const PNG_TAG: &[u8] = b"PNG ";

/// In a `.stex`: the flag for smooth filtering, which the editor sets by default.
const OLD_FILTER: u32 = 4;
const OLD_HAS_PNG: u32 = 1 << 20;
const OLD_HAS_WEBP: u32 = 1 << 21;
/// In a `.ctex`: the ways in which the image can be stored.
const NEW_PIXELS: u32 = 0;
const NEW_PNG: u32 = 1;
const NEW_WEBP: u32 = 2;
const RGBA8: u32 = 5;

/// How a texture stores its largest image.
enum Encoding {
    Png,
    WebP,
    /// Plain pixels, with Godot's number for their format.
    Pixels(u32),
}

/// What a texture's header says about its largest image.
struct Header {
    dimensions: Dimensions,
    encoding: Encoding,
    start: u64,
    size: u64,
}

pub fn is_named_as_one(path: &[u8]) -> bool {
    path::has_extension(path, "stex") || path::has_extension(path, "ctex")
}

/// How many bytes a pixel takes in the formats from grey up to RGBA. The others are not read.
fn pixel_size(format: u32) -> Option<u64> {
    [1, 2, 1, 2, 3, 4].get(format as usize).copied()
}

impl Header {
    /// It returns `None` for anything but a texture that is stored as PNG, WebP or plain pixels.
    fn parse(head: &[u8]) -> Option<Self> {
        let word = |at: usize| Some(u32::from_le_bytes(*head.get(at..)?.first_chunk()?));
        let half = |at: usize| Some(word(at)? & 0xFFFF);
        let (dimensions, pixel_format, start) = if head.starts_with(OLD_MAGIC) {
            let dimensions = Dimensions { width: half(4)?, height: half(8)? };
            match word(16)? {
                format if format & (OLD_HAS_PNG | OLD_HAS_WEBP) != 0 => (dimensions, None, 24),
                format => (dimensions, Some(format & (OLD_HAS_PNG - 1)), 20),
            }
        } else if head.starts_with(NEW_MAGIC) {
            let dimensions = Dimensions { width: half(40)?, height: half(42)? };
            match word(36)? {
                NEW_PIXELS => (dimensions, Some(word(48)?), 52),
                NEW_PNG | NEW_WEBP => (dimensions, None, 52),
                _ => return None,
            }
        } else {
            return None;
        };
        let dimensions = dimensions.check().ok()?;
        if let Some(format) = pixel_format {
            let size = dimensions.pixel_count() * pixel_size(format)?;
            return Some(Self {
                dimensions,
                encoding: Encoding::Pixels(format),
                start: start as u64,
                size,
            });
        }
        let (encoding, tag_size) = match head.get(start + 4..start + 8)? {
            PNG_TAG => (Encoding::Png, 4),
            b"WEBP" => (Encoding::WebP, 4),
            b"RIFF" => (Encoding::WebP, 0),
            _ => return None,
        };
        let size = u64::from(word(start)?).checked_sub(tag_size)?;
        Some(Self { dimensions, encoding, start: start as u64 + 4 + tag_size, size })
    }
}

/// A texture as a PNG file. Only its header is read now. It returns `None` if the file is no texture,
/// or is compressed for a graphics card.
pub fn as_png(file: &File) -> Option<Payload> {
    let head = file.open_to_peek().ok()?.head(HEAD_SIZE).ok()?;
    let Header { dimensions, encoding, start, size } = Header::parse(&head)?;
    let whole = file.self_checking().ok().filter(|whole| start + size <= whole.size())?;
    let stored = whole.slice(start, size);
    let rgba_size = 4 * dimensions.pixel_count();
    let pixels = match encoding {
        Encoding::Png => return Some(stored),
        Encoding::Pixels(RGBA8) => stored,
        Encoding::Pixels(format) => {
            decoded::on_demand(stored, rgba_size, move |stored| Ok(widen(format, &stored.read()?)))
        }
        Encoding::WebP => decoded::on_demand(stored, rgba_size, move |stored| {
            webp::decode(&stored.read()?, dimensions)
        }),
    };
    png::of_pixels(dimensions, pixels)
}

/// Gives pixels of fewer channels all four.
fn widen(format: u32, stored: &[u8]) -> Vec<u8> {
    let size = pixel_size(format).unwrap_or(1) as usize;
    let rgba = |pixel: &[u8]| match format {
        0 => [pixel[0], pixel[0], pixel[0], u8::MAX],
        1 => [pixel[0], pixel[0], pixel[0], pixel[1]],
        2 => [pixel[0], 0, 0, u8::MAX],
        3 => [pixel[0], pixel[1], 0, u8::MAX],
        _ => [pixel[0], pixel[1], pixel[2], u8::MAX],
    };
    stored.chunks_exact(size).flat_map(rgba).collect()
}

/// Whether a texture shows just what a PNG does. The editor recolours pixels that cannot be seen.
pub fn shows(texture: &File, image: &File) -> bool {
    let decode = |payload: Option<Payload>| png::decode(&payload?.read().ok()?).ok();
    let (Some(ours), Some(theirs)) = (decode(as_png(texture)), decode(image.open().ok())) else {
        return false;
    };
    let is_faint = |pixel: &[u8]| pixel[3] < 20;
    let mut pairs = ours.1.chunks(4).zip(theirs.1.chunks(4));
    ours.0 == theirs.0 && pairs.all(|(a, b)| a == b || (a[3] == b[3] && is_faint(a)))
}

/// Makes the texture for the path `target` that holds the PNG `image`. It keeps the settings of the
/// texture `original`, such as whether it repeats.
pub fn wrap(target: &[u8], image: &File, original: Option<&File>) -> Result<Payload> {
    let Dimensions { width, height } = png::inspect(&image.open_to_peek()?)?;
    let content = image.self_checking()?;
    let length = content.size() + PNG_TAG.len() as u64;
    ensure!(
        length <= i32::MAX as u64,
        unsupported,
        "it is over Godot's limit of 2 GiB for an image"
    );
    let length = length as u32;
    let (magic, words) = if path::has_extension(target, "stex") {
        let levels = 1;
        let flags = original.and_then(old_flags).unwrap_or(OLD_FILTER);
        (OLD_MAGIC, vec![width, height, flags, OLD_HAS_PNG, levels, length])
    } else {
        let version = 1;
        let flags = 0;
        let no_limit = u32::MAX;
        let further_levels = 0;
        let mut words = vec![version, width, height, flags, no_limit, 0, 0, 0];
        words.extend([NEW_PNG, width | height << 16, further_levels, RGBA8, length]);
        (NEW_MAGIC, words)
    };
    let mut header = magic.to_vec();
    header.extend(words.into_iter().flat_map(u32::to_le_bytes));
    header.extend(PNG_TAG);
    Ok(composed::joined(Payload::in_memory(header), content))
}

fn old_flags(texture: &File) -> Option<u32> {
    let head = texture.open_to_peek().ok()?.head(HEAD_SIZE).ok()?;
    Fields::of(head.strip_prefix(OLD_MAGIC)?.get(8..)?).u32().ok()
}
