//! Reads the little-endian fields of an index, one after the other.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use super::decoded::{self, Cursor};
use crate::disk::disk_file::DiskFile;
use crate::error::{Error, Result};
use crate::limits;

const BUFFER_SIZE: usize = 64 << 10;

/// A position in an index. Reading past the end of its input is an error.
pub struct Fields<R = BufReader<Cursor>> {
    input: R,
    position: u64,
}

impl Fields {
    /// Starts at `position` in a file, which may lie past its end.
    pub fn at(disk_file: &Arc<DiskFile>, position: u64) -> Self {
        let cursor =
            Cursor::new(disk_file.clone(), position, disk_file.size().saturating_sub(position));
        Self { input: BufReader::with_capacity(BUFFER_SIZE, cursor), position }
    }
}

impl<'a> Fields<&'a [u8]> {
    pub fn of(bytes: &'a [u8]) -> Self {
        Self { input: bytes, position: 0 }
    }
}

impl<R: BufRead> Fields<R> {
    /// The position of the next field.
    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.input.read_exact(&mut bytes).map_err(failure)?;
        self.position += N as u64;
        Ok(bytes)
    }

    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn skip(&mut self, length: u64) -> Result<()> {
        let skipped = io::copy(&mut self.input.by_ref().take(length), &mut io::sink());
        if skipped.map_err(failure)? < length {
            return Err(cut_off());
        }
        self.position += length;
        Ok(())
    }

    /// Reads a name of a known length, which must be within the limit for paths.
    pub fn name(&mut self, length: usize) -> Result<Vec<u8>> {
        limits::check_path_length(length)?;
        let mut name = vec![0; length];
        self.input.read_exact(&mut name).map_err(failure)?;
        self.position += length as u64;
        Ok(name)
    }

    /// Reads a name and the NUL that ends it, and returns the name.
    pub fn name_with_nul(&mut self) -> Result<Vec<u8>> {
        let mut name = Vec::new();
        let mut bounded = self.input.by_ref().take(limits::PATH_BYTES as u64 + 2);
        self.position += bounded.read_until(0, &mut name).map_err(failure)? as u64;
        let is_ended = name.pop_if(|last| *last == 0).is_some();
        limits::check_path_length(name.len())?;
        if is_ended { Ok(name) } else { Err(cut_off()) }
    }
}

fn cut_off() -> Error {
    Error::cut_off("cut off or damaged: its index runs past the end of the file")
}

fn failure(error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::UnexpectedEof { cut_off() } else { decoded::failure(error) }
}

/// Fails unless `disk_file` holds the `size` bytes at `position` that its index gives for `path`.
pub fn ensure_within(disk_file: &DiskFile, path: &[u8], position: u64, size: u64) -> Result<()> {
    if disk_file.holds(position, size) {
        return Ok(());
    }
    let cause = format!("cut off or damaged: its {size} bytes at {position} lie past the end");
    Err(Error::cut_off(cause).about(path))
}

/// Fails unless `count` records of at least `record_size` bytes can lie at `position`, and are
/// within the limit. After this, memory may be reserved for them.
pub fn check_count(
    disk_file: &DiskFile,
    position: u64,
    count: u32,
    record_size: u64,
) -> Result<()> {
    if !disk_file.holds(position, u64::from(count) * record_size) {
        return Err(cut_off());
    }
    limits::check_entries(count.into())
}
