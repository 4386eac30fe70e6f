//! An open file of an `Assets`.

use std::io::{self, Read, Seek, SeekFrom};

use crate::format::Payload;

/// An open file of an [`Assets`](super::Assets), which it may outlive. Each read goes to the disk, so put a
/// [`BufReader`](std::io::BufReader) around it for small ones.
pub struct Reader {
    payload: Payload,
    position: u64,
}

impl Reader {
    pub(super) fn new(payload: Payload) -> Self {
        Self { payload, position: 0 }
    }

    /// The file's length in bytes.
    pub fn size(&self) -> u64 {
        self.payload.size()
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.size().saturating_sub(self.position).min(buffer.len() as u64) as usize;
        if count != 0 {
            self.payload.read_at(self.position, &mut buffer[..count])?;
            self.position += count as u64;
        }
        Ok(count)
    }
}

impl Seek for Reader {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(by) => self.position.checked_add_signed(by),
            SeekFrom::End(by) => self.size().checked_add_signed(by),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

impl std::fmt::Debug for Reader {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Reader")
            .field("size", &self.size())
            .field("position", &self.position)
            .finish()
    }
}
