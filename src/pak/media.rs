//! The layouts of Polyphase's textures and sounds: where their pixels or samples lie, and the fields
//! that describe those. An asset counts only if its sizes add up exactly, since later versions and
//! console builds differ.

use crate::image::Dimensions;
use crate::sound::Pcm;

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::asset::Header;

/// Enough for all that comes before the data, since an asset's name is its file's stem.
pub const HEAD_SIZE: usize = 384;
const FIRST_VERSION_WITH_QUALITY: u32 = 8;
/// Volume, pitch, audio class and compression settings. The last three bytes came at a version that
/// is not known, so each length is tried.
const SOUND_SETTINGS: std::ops::RangeInclusive<usize> = 11..=14;

/// What an asset's data is.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Content {
    Pixels(Dimensions),
    Samples(Pcm),
    /// A whole Ogg Vorbis file.
    Ogg,
}

/// A texture or a sound. Its data runs from `start` to the end of the file.
#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Media {
    pub content: Content,
    pub start: usize,
    /// Where its `TextureFields` or `SoundFields` lie.
    fields: usize,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct TextureFields {
    width: U32,
    height: U32,
    mip_levels: U32,
    layers_format_filter_wrap: [U32; 4],
    is_mipmapped: u8,
    render_target_srgb: [u8; 2],
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct SoundFields {
    channels: U32,
    bits: U32,
    rate: U32,
    /// The number of samples in all channels together.
    samples: U32,
    frame_size: U32,
    bytes_a_second: U32,
    is_ogg: u8,
    size: U32,
}

impl Media {
    /// Parses the first [`HEAD_SIZE`] bytes of an asset that has `size` bytes in all.
    pub fn parse(head: &[u8], size: u64) -> Option<Self> {
        let header = Header::parse(head)?;
        let name_length = u32::from_le_bytes(*head.get(header.size()..)?.first_chunk()?);
        let after_name = header.size() + 4 + usize::from(u8::try_from(name_length).ok()?);
        match header.type_name([])? {
            b"Texture" => Self::texture(head, size, after_name, header.version),
            b"SoundWave" => SOUND_SETTINGS
                .into_iter()
                .find_map(|length| Self::sound(head, size, after_name + length)),
            _ => None,
        }
    }

    fn texture(head: &[u8], size: u64, at: usize, version: u32) -> Option<Self> {
        let (fields, _) = TextureFields::read_from_prefix(head.get(at..)?).ok()?;
        let quality = if version >= FIRST_VERSION_WITH_QUALITY { 2 } else { 0 };
        let start = at + size_of::<TextureFields>() + quality;
        let width = fields.width.get();
        let height = fields.height.get();
        let length = (u64::from(width) * u64::from(height)).checked_mul(4)?;
        let content = Content::Pixels(Dimensions { width, height });
        let adds_up = length != 0 && size.checked_sub(start as u64) == Some(length);
        adds_up.then_some(Self { content, start, fields: at })
    }

    fn sound(head: &[u8], size: u64, at: usize) -> Option<Self> {
        let (fields, data) = SoundFields::read_from_prefix(head.get(at..)?).ok()?;
        let start = at + size_of::<SoundFields>();
        let length = fields.size.get();
        let is_whole = |pcm: &Pcm| {
            let frame_size = pcm.frame_size().into();
            fields.frame_size == U32::new(frame_size) && length.is_multiple_of(frame_size)
        };
        let content = match fields.is_ogg {
            0 => Pcm::new(fields.channels.get(), fields.bits.get(), fields.rate.get())
                .filter(is_whole)
                .map(Content::Samples)?,
            1 if data.starts_with(b"OggS") => Content::Ogg,
            _ => return None,
        };
        (size == start as u64 + u64::from(length)).then_some(Self { content, start, fields: at })
    }

    /// Returns all that comes before the data, in a copy of the asset that has `size` bytes of other data
    /// of the same kind. `head` is what it was parsed from. Only the fields that describe the data change.
    pub fn head_for(&self, head: &[u8], content: Content, size: u64) -> Option<Vec<u8>> {
        let old = &head[self.fields..];
        let fields = match (self.content, content) {
            (Content::Pixels(_), Content::Pixels(Dimensions { width, height })) => {
                let (mut fields, _) = TextureFields::read_from_prefix(old).ok()?;
                let halvings = if fields.is_mipmapped == 0 { 0 } else { width.max(height).ilog2() };
                fields.width = width.into();
                fields.height = height.into();
                fields.mip_levels = (halvings + 1).into();
                fields.as_bytes().to_vec()
            }
            (Content::Samples(_) | Content::Ogg, Content::Samples(pcm)) => {
                let size = u32::try_from(size).ok()?;
                let fields = SoundFields {
                    channels: u32::from(pcm.channels).into(),
                    bits: u32::from(pcm.bits).into(),
                    rate: pcm.rate.into(),
                    samples: (size / u32::from(pcm.bits / 8)).into(),
                    frame_size: u32::from(pcm.frame_size()).into(),
                    bytes_a_second: pcm.bytes_a_second().into(),
                    is_ogg: 0,
                    size: size.into(),
                };
                fields.as_bytes().to_vec()
            }
            _ => return None,
        };
        let rest = &head[self.fields + fields.len()..self.start];
        Some([&head[..self.fields], &fields, rest].concat())
    }
}

impl Content {
    /// What the name of its preview has after the asset's.
    pub fn suffix(&self) -> &'static [u8] {
        match self {
            Self::Pixels(_) => b".png",
            Self::Samples(_) => b".wav",
            Self::Ogg => b".ogg",
        }
    }
}

pub const SUFFIXES: [&[u8]; 3] = [b".png", b".wav", b".ogg"];

/// The asset that a path such as `T_Rock.oct.png` stands for.
pub fn asset_replaced_by(path: &[u8]) -> Option<&[u8]> {
    let (asset, suffix) = path.split_last_chunk::<4>()?;
    let is_one = SUFFIXES.iter().any(|known| known.eq_ignore_ascii_case(suffix));
    (is_one && crate::path::has_extension(asset, "oct")).then_some(asset)
}
