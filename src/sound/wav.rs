//! WAV files: the header of a preview, and the samples of what editors save.

use super::Pcm;
use crate::error::{Error, Result, ensure};

const PCM: u16 = 1;
const FLOAT: u16 = 3;
/// The engines play only mono and stereo.
const MOST_CHANNELS: u32 = 2;
/// The real format is then at this offset of the chunk.
const EXTENSIBLE: (u16, usize) = (0xfffe, 24);

/// What comes before `size` bytes of samples. `None` if that is too many.
pub fn head(pcm: Pcm, size: u64) -> Option<Vec<u8>> {
    let rest = u32::try_from(36 + size.next_multiple_of(2)).ok()?;
    let fields: [&[u8]; 12] = [
        b"RIFF",
        &rest.to_le_bytes(),
        b"WAVEfmt ",
        &16u32.to_le_bytes(),
        &PCM.to_le_bytes(),
        &pcm.channels.to_le_bytes(),
        &pcm.rate.to_le_bytes(),
        &pcm.bytes_a_second().to_le_bytes(),
        &pcm.frame_size().to_le_bytes(),
        &pcm.bits.to_le_bytes(),
        b"data",
        &(size as u32).to_le_bytes(),
    ];
    Some(fields.concat())
}

/// The content of the first chunk of this kind, if that is whole.
fn chunk<'a>(mut chunks: &'a [u8], wanted: &[u8; 4]) -> Option<&'a [u8]> {
    loop {
        let (kind, rest) = chunks.split_first_chunk()?;
        let (length, rest) = rest.split_first_chunk()?;
        let length = u32::from_le_bytes(*length);
        if kind == b"data" && kind == wanted && is_placeholder(length, rest) {
            return Some(rest);
        }
        let (content, rest) = rest.split_at_checked(length as usize)?;
        if kind == wanted {
            return Some(content);
        }
        chunks = rest.get(content.len() % 2..)?;
    }
}

/// Whether `length` is what a program writes to a pipe, where it cannot go back and fill it in. Such
/// values lie just under 2 or 4 GiB.
fn is_placeholder(length: u32, rest: &[u8]) -> bool {
    length as usize > rest.len() && length | 1 << 31 >= u32::MAX - (1 << 20)
}

/// The loop points that an audio editor has saved in a WAV, in frames.
pub struct SamplerLoop {
    /// This is 0 to play forward, 1 to play back and forth, and 2 to play backward.
    pub kind: u32,
    pub begin: u32,
    pub end: u32,
}

/// The first loop in the file's `smpl` chunk, if it has a usable one.
pub fn sampler_loop(file: &[u8]) -> Option<SamplerLoop> {
    let sampler = chunk(file.get(12..)?, b"smpl")?;
    let word = |at: usize| Some(u32::from_le_bytes(*sampler.get(at..)?.first_chunk()?));
    let loop_count = word(28)?;
    let first = SamplerLoop { kind: word(40)?, begin: word(44)?, end: word(48)? };
    (loop_count != 0 && first.kind <= 2 && first.begin < first.end).then_some(first)
}

/// The samples, as a sound has them. Those of more than 16 bits keep their upper 16.
pub fn decode(file: &[u8]) -> Result<(Pcm, Vec<u8>)> {
    let is_wav = file.starts_with(b"RIFF") && file.get(8..12) == Some(b"WAVE");
    ensure!(is_wav, corrupt, "not a WAV file");
    let format = chunk(&file[12..], b"fmt ").filter(|format| format.len() >= 16);
    // A writer fills in the lengths last.
    let data = chunk(&file[12..], b"data")
        .filter(|data| !data.is_empty() || file.ends_with(b"data\0\0\0\0"));
    let (format, data) = format.zip(data).ok_or_else(|| Error::corrupt("a WAV that is cut off"))?;

    let half = |at| format.get(at..at + 2).map_or(0, |pair| u16::from_le_bytes([pair[0], pair[1]]));
    let tag = if half(0) == EXTENSIBLE.0 { half(EXTENSIBLE.1) } else { half(0) };
    let channels = u32::from(half(2));
    let rate = u32::from(half(4)) | u32::from(half(6)) << 16;
    let frame_size = usize::from(half(12));
    let bits = u32::from(half(14));
    let is_pcm = matches!((tag, bits), (PCM, 8 | 16 | 24 | 32) | (FLOAT, 32));
    let pcm = Pcm::new(channels, bits.min(16), rate).filter(|_| is_pcm);
    let pcm = pcm.ok_or_else(|| Error::unsupported("not PCM").hint("save it as 16-bit PCM"))?;
    if channels > MOST_CHANNELS {
        let error =
            Error::unsupported(format!("it has {channels} channels, which crashes the game"));
        return Err(error.hint("save it as mono or stereo"));
    }
    let width = bits as usize / 8;
    // Programs disagree about where a sample lies in a wider slot, so no guess is made.
    if frame_size != width * channels as usize {
        let cause = format!("its frames of {frame_size} bytes do not fit its {bits}-bit samples");
        return Err(Error::unsupported(cause).hint("save it as 16-bit PCM"));
    }
    // A pipe's writer may have padded an odd number of bytes, and the length does not say so.
    let is_padded = data.len() % frame_size == 1 && data.len() % 2 == 0 && data.ends_with(&[0]);
    let data = &data[..data.len() - usize::from(is_padded)];
    ensure!(data.len().is_multiple_of(frame_size), corrupt, "a WAV that is cut off");
    if tag == FLOAT {
        let scaled = data
            .as_chunks()
            .0
            .iter()
            .map(|&bytes| (f32::from_le_bytes(bytes) * 32768.0).round() as i16);
        return Ok((pcm, scaled.flat_map(i16::to_le_bytes).collect()));
    }
    let samples = data.chunks(width).flat_map(|sample| &sample[width.saturating_sub(2)..]);
    Ok((pcm, if width <= 2 { data.into() } else { samples.copied().collect() }))
}
