//! Imported textures: `.stex` in Godot 3, and `.ctex` in Godot 4. Both can hold a PNG as it is.

use super::pixel_format::{PixelFormat, RGBA8};
use super::whole_file::converted;
use crate::engine::godot::stubs;
use crate::error::{Error, Result, ensure};
use crate::format::{Payload, composed, decoded};
use crate::godot::bytes::Bytes;
use crate::image::{Dimensions, mipmaps, png, rows, webp};
use crate::layer::File;
use crate::path;

const OLD_MAGIC: &[u8] = b"GDST";
const NEW_MAGIC: &[u8] = b"GST2";
const HEAD_SIZE: usize = 64;
/// This precedes a PNG file within a texture.
const PNG_TAG: &[u8] = b"PNG ";

/// In a `.stex`: the flag for smooth filtering, which the editor sets by default.
const OLD_FILTER: u32 = 4;
/// The other flags of a `.stex`, each with the import setting that turns it on.
const OLD_FLAGS: [(&str, u32); 5] = [
    ("flags/mipmaps=true", 1),
    ("flags/repeat=1", 2),
    ("flags/repeat=2", 2 | 32),
    ("flags/anisotropic=true", 8),
    ("flags/srgb=1", 16),
];
const OLD_HAS_PNG: u32 = 1 << 20;
const OLD_HAS_WEBP: u32 = 1 << 21;
/// In a `.ctex`: the ways in which the image can be stored.
const NEW_PIXELS: u32 = 0;
const NEW_PNG: u32 = 1;
const NEW_WEBP: u32 = 2;
const NEW_HAS_MIPMAPS: u32 = 1 << 23;

/// What a texture's header says.
struct Header {
    /// The dimensions of the largest image that is stored.
    stored: Dimensions,
    /// The dimensions at which the game draws the texture. The editor may have resized the stored image.
    drawn: Dimensions,
    /// In Godot 3, these say whether the texture repeats, is filtered and gets mipmaps.
    old_flags: u32,
    /// Godot 3 makes mipmaps while it loads a texture. Godot 4 has only those that are stored.
    needs_stored_mipmaps: bool,
    encoding: Result<Encoding>,
    /// The offset at which the image starts.
    start: u64,
}

enum Encoding {
    /// The image is a length, and then a PNG or a WebP file.
    File,
    Pixels(PixelFormat),
}

impl Header {
    fn of(texture: &File) -> Result<Self> {
        let head = texture.open_to_peek()?.head(HEAD_SIZE)?;
        let word = |offset: u64| Bytes::at(&head, offset)?.u32();
        let half = |offset: u64| {
            Ok::<_, Error>(u32::from(u16::from_le_bytes(Bytes::at(&head, offset)?.array()?)))
        };
        if head.starts_with(OLD_MAGIC) {
            let format = word(16)?;
            let holds_files = format & (OLD_HAS_PNG | OLD_HAS_WEBP) != 0;
            let pixels = PixelFormat::numbered_by_godot_3(format & (OLD_HAS_PNG - 1));
            return Ok(Self {
                stored: Dimensions { width: half(4)?, height: half(8)? },
                drawn: Dimensions { width: half(6)?, height: half(10)? },
                old_flags: word(12)?,
                needs_stored_mipmaps: false,
                encoding: if holds_files {
                    Ok(Encoding::File)
                } else {
                    pixels.map(Encoding::Pixels)
                },
                start: if holds_files { 24 } else { 20 },
            });
        }
        ensure!(head.starts_with(NEW_MAGIC), unsupported, "it is no texture that arcfs knows");
        Ok(Self {
            stored: Dimensions { width: half(40)?, height: half(42)? },
            drawn: Dimensions { width: word(8)?, height: word(12)? },
            old_flags: OLD_FILTER,
            needs_stored_mipmaps: word(44)? != 0,
            encoding: match word(36)? {
                NEW_PIXELS => PixelFormat::numbered(word(48)?).map(Encoding::Pixels),
                NEW_PNG | NEW_WEBP => Ok(Encoding::File),
                _ => Err(Error::unsupported(
                    "it is compressed with Basis Universal, which arcfs does not decode",
                )),
            },
            start: 52,
        })
    }
}

/// A texture's largest image as a PNG file. Only the header is read now.
pub fn as_png(texture: &File) -> Result<Payload> {
    let header = Header::of(texture)?;
    let dimensions = header.stored.check()?;
    let whole = texture.self_checking()?;
    let part = |start: u64, size: u64| {
        ensure!(start + size <= whole.size(), corrupt, "it is cut off");
        Ok(whole.slice(start, size))
    };
    let rgba_size = 4 * dimensions.pixel_count();
    let pixels = match header.encoding? {
        Encoding::Pixels(format) => {
            let stored = part(header.start, format.stored_size(dimensions))?;
            if format.is_rgba8() {
                stored
            } else {
                decoded::on_demand(stored, rgba_size, move |stored| {
                    format.decode(&stored.read()?, dimensions)
                })
            }
        }
        Encoding::File => {
            let head = texture.open_to_peek()?.head(HEAD_SIZE)?;
            let mut fields = Bytes::at(&head, header.start)?;
            let length = u64::from(fields.u32()?);
            let tag = fields.take(PNG_TAG.len())?;
            let tag_size = if tag == b"RIFF" { 0 } else { tag.len() as u64 };
            let stored = part(header.start + 4 + tag_size, length.saturating_sub(tag_size))?;
            if tag == PNG_TAG {
                return Ok(stored);
            }
            ensure!(matches!(tag, b"WEBP" | b"RIFF"), corrupt, "its image is neither PNG nor WebP");
            decoded::on_demand(stored, rgba_size, move |stored| {
                webp::decode(&stored.read()?, dimensions)
            })
        }
    };
    png_of(dimensions, pixels)
}

fn png_of(dimensions: Dimensions, pixels: Payload) -> Result<Payload> {
    png::of_pixels(dimensions, pixels)
        .ok_or_else(|| Error::unsupported("it is too large for a PNG"))
}

fn pixels_of(image: Result<Payload>) -> Option<(Dimensions, Vec<u8>)> {
    rows::decode(&Payload::in_memory(image.ok()?.read().ok()?)).ok()
}

pub fn has_same_pixels(old: &File, new: &File) -> Option<bool> {
    Some(pixels_of(as_png(old))? == pixels_of(as_png(new))?)
}

pub fn has_same_settings(old: &File, new: &File) -> bool {
    let settings = |texture| {
        Header::of(texture)
            .ok()
            .map(|header| (header.drawn, header.old_flags, header.needs_stored_mipmaps))
    };
    settings(old) == settings(new)
}

/// Whether a texture shows just what an image does. The editor recolours pixels that cannot be seen.
pub fn shows(texture: &File, image: &File) -> bool {
    let (Some(ours), Some(theirs)) = (pixels_of(as_png(texture)), pixels_of(image.open())) else {
        return false;
    };
    let is_faint = |pixel: &[u8]| pixel[3] < 20;
    let mut pairs = ours.1.chunks(4).zip(theirs.1.chunks(4));
    ours.0 == theirs.0 && pairs.all(|(a, b)| a == b || (a[3] == b[3] && is_faint(a)))
}

/// Makes the texture for the path `target` from an image file. It keeps the settings of the texture
/// `original`, such as whether it repeats and whether it has mipmaps. A new texture takes those from the
/// `stub` that the mod has brought, if any.
pub fn import(
    target: &[u8],
    image: &File,
    original: Option<&File>,
    stub: Option<&File>,
) -> Result<Payload> {
    let (dimensions, png) = as_png_file(image)?;
    let Dimensions { width, height } = dimensions;
    let original = original.and_then(|original| Header::of(original).ok());
    let drawn = original
        .as_ref()
        .filter(|original| original.stored == dimensions)
        .map(|original| original.drawn);

    let mut levels = vec![png.clone()];
    let needs_stored_mipmaps = match &original {
        Some(original) => original.needs_stored_mipmaps,
        None => stub.is_some_and(|stub| stubs::has_line(stub, "mipmaps/generate=true")),
    };
    if needs_stored_mipmaps {
        levels.extend(smaller_levels(dimensions, png)?);
    }
    let further_levels = levels.len() as u32 - 1;
    let (magic, words) = if path::has_extension(target, "stex") {
        let drawn = drawn.unwrap_or(Dimensions { width: 0, height: 0 });
        let flags = original.map_or_else(|| old_flags_in(stub), |original| original.old_flags);
        (
            OLD_MAGIC,
            vec![
                width | drawn.width << 16,
                height | drawn.height << 16,
                flags,
                OLD_HAS_PNG,
                1 + further_levels,
            ],
        )
    } else {
        let version = 1;
        let drawn = drawn.unwrap_or(dimensions);
        let flags = if further_levels == 0 { 0 } else { NEW_HAS_MIPMAPS };
        let no_limit = u32::MAX;
        let mut words = vec![version, drawn.width, drawn.height, flags, no_limit, 0, 0, 0];
        words.extend([NEW_PNG, width | height << 16, further_levels, RGBA8]);
        (NEW_MAGIC, words)
    };
    let mut header = magic.to_vec();
    header.extend(words.into_iter().flat_map(u32::to_le_bytes));

    let mut texture = Payload::in_memory(header);
    for level in levels {
        let length = i32::try_from(level.size() + PNG_TAG.len() as u64);
        let length = length
            .map_err(|_| Error::unsupported("it is over Godot's limit of 2 GiB for an image"))?;
        let prefix = Payload::in_memory([&length.to_le_bytes(), PNG_TAG].concat());
        texture = composed::joined(texture, composed::joined(prefix, level));
    }
    Ok(texture)
}

/// The flags of a `.stex`, as the import settings in a stub of Godot 3 ask for them.
fn old_flags_in(stub: Option<&File>) -> u32 {
    let has_line = |line| stub.is_some_and(|stub| stubs::has_line(stub, line));
    let mut flags = if has_line("flags/filter=false") { 0 } else { OLD_FILTER };
    for (line, flag) in OLD_FLAGS {
        if has_line(line) {
            flags |= flag;
        }
    }
    flags
}

/// A PNG is taken as it is, without decoding it. Any other image is converted to one.
fn as_png_file(image: &File) -> Result<(Dimensions, Payload)> {
    let unchecked = image.open_to_peek()?;
    if png::is_png(&unchecked.head(HEAD_SIZE)?) {
        return Ok((png::inspect(&unchecked)?, image.self_checking()?));
    }
    let png = converted(image, |file| {
        let (dimensions, pixels) = rows::decode(&Payload::in_memory(file.into()))?;
        Ok(png::encode(dimensions, &pixels))
    })?;
    Ok((rows::dimensions(&unchecked)?, png))
}

/// The mipmaps of a PNG, each as a PNG. They are computed when the first of them is read.
fn smaller_levels(dimensions: Dimensions, png: Payload) -> Result<Vec<Payload>> {
    let size_of = |level: Dimensions| 4 * level.pixel_count();
    let total_size = mipmaps::levels(dimensions).map(size_of).sum();
    let all_pixels = decoded::on_demand(png, total_size, |png| {
        let (dimensions, pixels) = png::decode(&png.read()?)?;
        Ok(mipmaps::compute(dimensions, pixels))
    });
    let mut levels = Vec::new();
    let mut offset = 0;
    for level in mipmaps::levels(dimensions) {
        levels.push(png_of(level, all_pixels.slice(offset, size_of(level)))?);
        offset += size_of(level);
    }
    Ok(levels)
}
