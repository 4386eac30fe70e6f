//! Decompresses a tar.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;

use super::headers::{BLOCK, is_header};
use crate::containers::zstd::{Frames, skip_zeros};
use crate::disk::disk_file::{DiskFile, ReadAt};
use crate::error::Result;
use crate::format::decoded::{Cursor, Decoder, Streams};
use crate::limits;

#[derive(Clone, Copy, PartialEq)]
pub enum Compression {
    None,
    Gzip,
    Xz,
    Bzip2,
    Zstd,
}

impl Compression {
    pub fn of(disk_file: &DiskFile) -> Self {
        match disk_file.head(BLOCK).unwrap_or_default().as_slice() {
            head if is_header(head) => Self::None,
            [0x1f, 0x8b, 8, ..] => Self::Gzip,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Self::Bzip2,
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            _ => Self::None,
        }
    }
}

/// A tar as it lies on disk.
pub struct Stream {
    pub disk_file: Arc<DiskFile>,
    pub compression: Compression,
}

impl Streams for Stream {
    fn disk_file(&self) -> &dyn ReadAt {
        &*self.disk_file
    }

    fn start(&self, _: usize) -> Result<Decoder> {
        let input = Cursor::new(self.disk_file.clone(), 0, self.disk_file.size());
        let input = BufReader::with_capacity(64 << 10, input);
        let memory_limit_kib = (limits::DECODER_BYTES >> 10) as u32;
        Ok(match self.compression {
            Compression::None => Box::new(input),
            Compression::Gzip => {
                Box::new(Members::new(input, GzDecoder::new, GzDecoder::into_inner))
            }
            Compression::Xz => {
                Box::new(lzma_rust2::XzReader::new_mem_limit(input, true, memory_limit_kib))
            }
            Compression::Bzip2 => {
                Box::new(Members::new(input, BzDecoder::new, BzDecoder::into_inner))
            }
            Compression::Zstd => Box::new(Frames::new(input)),
        })
    }
}

/// The content of several compressed members, one after the other. Zeros may follow a member, since a tar
/// program that writes to a pipe fills up its last record with them.
struct Members<R, D> {
    /// The present member's decoder. It is `None` at the end of the input.
    decoder: Option<D>,
    start: fn(R) -> D,
    finish: fn(D) -> R,
}

impl<R, D> Members<R, D> {
    fn new(input: R, start: fn(R) -> D, finish: fn(D) -> R) -> Self {
        Self { decoder: Some(start(input)), start, finish }
    }
}

impl<R: BufRead, D: Read> Read for Members<R, D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let count = decoder.read(buffer)?;
            if count != 0 || buffer.is_empty() {
                return Ok(count);
            }
            if let Some(mut input) = self.decoder.take().map(self.finish)
                && skip_zeros(&mut input)?
            {
                self.decoder = Some((self.start)(input));
            }
        }
        Ok(0)
    }
}
