//! WAV files: the header of a preview, and the samples of what editors save.

use crate::error::{Error, Result, ensure};
use crate::pak::media::Pcm;

const PCM: u16 = 1;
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
        let (content, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        if kind == wanted {
            return Some(content);
        }
        chunks = rest.get(content.len() % 2..)?;
    }
}

/// The samples, as a sound has them. Those of 24 or 32 bits keep their upper 16.
pub fn decode(file: &[u8]) -> Result<(Pcm, Vec<u8>)> {
    let is_wav = file.starts_with(b"RIFF") && file.get(8..12) == Some(b"WAVE");
    ensure!(is_wav, corrupt, "not a WAV file");
    let format = chunk(&file[12..], b"fmt ").filter(|it| it.len() >= 16);
    // A writer fills in the lengths last.
    let data =
        chunk(&file[12..], b"data").filter(|it| !it.is_empty() || file.ends_with(b"data\0\0\0\0"));
    let (format, data) = format.zip(data).ok_or_else(|| Error::corrupt("a WAV that is cut off"))?;

    let half = |at| format.get(at..at + 2).map_or(0, |it| u16::from_le_bytes([it[0], it[1]]));
    let tag = if half(0) == EXTENSIBLE.0 { half(EXTENSIBLE.1) } else { half(0) };
    let (channels, bits) = (u32::from(half(2)), u32::from(half(14)));
    let rate = u32::from(half(4)) | u32::from(half(6)) << 16;
    let is_pcm = tag == PCM && matches!(bits, 8 | 16 | 24 | 32);
    let pcm = Pcm::new(channels, bits.min(16), rate).filter(|_| is_pcm);
    let pcm = pcm.ok_or_else(|| Error::unsupported("not PCM").hint("save it as 16-bit PCM"))?;
    let width = bits as usize / 8;
    ensure!(data.len().is_multiple_of(width * channels as usize), corrupt, "a WAV that is cut off");
    let samples = data.chunks(width).flat_map(|sample| &sample[width.saturating_sub(2)..]);
    Ok((pcm, if width <= 2 { data.into() } else { samples.copied().collect() }))
}
