//! Reads the little-endian fields of a Godot file that is in memory.

use std::io::Read;

use crate::error::{Error, Result, ensure};

/// A compressed file that claims to hold more than this is refused.
pub const LARGEST_DECOMPRESSED: usize = 512 << 20;

/// The bytes that are yet to be read. Reading past their end is an error.
pub struct Bytes<'a>(pub &'a [u8]);

fn cut_off() -> Error {
    Error::corrupt("it is cut off or damaged")
}

impl<'a> Bytes<'a> {
    /// Starts at a position in a file.
    pub fn at(file: &'a [u8], position: u64) -> Result<Self> {
        usize::try_from(position)
            .ok()
            .and_then(|position| file.get(position..))
            .map(Self)
            .ok_or_else(cut_off)
    }

    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(cut_off)
    }

    /// Takes `length` bytes, and skips the zeros that fill them up to a multiple of four.
    pub fn take_padded(&mut self, length: usize) -> Result<&'a [u8]> {
        let taken = self.take(length)?;
        self.take(length.next_multiple_of(4) - length)?;
        Ok(taken)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| cut_off())
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn length(&mut self) -> Result<usize> {
        self.u32().map(|length| length as usize)
    }

    /// Reads `count` items. Memory grows only as items are really read, so a false count does no harm.
    pub fn repeat<T>(
        &mut self,
        count: usize,
        mut read: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        for _ in 0..count {
            items.push(read(self)?);
        }
        Ok(items)
    }

    /// Reads a count, and then that many items.
    pub fn list<T>(&mut self, read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let count = self.length()?;
        self.repeat(count, read)
    }
}

/// The text up to the first NUL.
pub fn text(bytes: &[u8]) -> Result<String> {
    let end = memchr::memchr(0, bytes).unwrap_or(bytes.len());
    String::from_utf8(bytes[..end].into())
        .map_err(|_| Error::corrupt("it has text that is not UTF-8"))
}

/// Appends the content of one zstd frame to `plain`. The frame must hold exactly `size` bytes.
pub fn decompress(frame: &[u8], size: usize, plain: &mut Vec<u8>) -> Result<()> {
    ensure!(
        plain.len().saturating_add(size) <= LARGEST_DECOMPRESSED,
        unsupported,
        "it is over the limit of 512 MiB"
    );
    let damaged = || Error::corrupt("it cannot be decompressed");
    let decoder = ruzstd::decoding::StreamingDecoder::new(frame).map_err(|_| damaged())?;
    match decoder.take(size as u64 + 1).read_to_end(plain) {
        Ok(count) if count == size => Ok(()),
        _ => Err(damaged()),
    }
}
