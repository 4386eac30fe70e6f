//! Finds and reads the index of a 7z, including the forms that 7-Zip takes and the library does not.

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use memchr::memmem;
use sevenz_rust2::{Archive, Password};

use crate::disk::disk_file::{DiskFile, ReadAt};
use crate::error::Result;
use crate::format::decoded::{self, Cursor};
use crate::limits;

pub const MAGIC: &[u8] = b"7z\xbc\xaf\x27\x1c";
pub const HEADER_SIZE: u64 = 32;
pub const MEMORY_LIMIT_KIB: usize = (limits::DECODER_BYTES >> 10) as usize;
/// How large the program of a self-extractor may be.
const LARGEST_PROGRAM: usize = 4 << 20;
/// An index that is larger than this is not repaired.
const LARGEST_MENDED: u64 = 64 << 20;

/// Two things that the format lets a writer leave out, each with the same bytes written in full: the
/// list of substreams where each block holds one file, and the number of the method that only copies.
const SHORTHANDS: [(&[u8], &[u8]); 2] =
    [(b"\0\0\x05", b"\0\x08\0\0\x05"), (b"\x0b\x01\0\x01\0\x0c", b"\x0b\x01\0\x01\x01\0\x0c")];

/// Where the archive starts. A self-extractor has a program before it.
pub fn find_start(disk_file: &DiskFile) -> Option<u64> {
    if disk_file.head(MAGIC.len()).ok()? == MAGIC {
        return Some(0);
    }
    let head = disk_file.head(LARGEST_PROGRAM).ok()?;
    let has_right_checksum = |start: &usize| {
        let header = head.get(*start..start + HEADER_SIZE as usize);
        header.is_some_and(|header| header[8..12] == crc32fast::hash(&header[12..]).to_le_bytes())
    };
    memmem::find_iter(&head, MAGIC).find(has_right_checksum).map(|start| start as u64)
}

/// The index of the archive that starts at `start`. The outer error is ours, the inner the library's.
pub fn read(disk_file: &Arc<DiskFile>, start: u64) -> Result<Result<Archive, sevenz_rust2::Error>> {
    let mut header = [0; HEADER_SIZE as usize];
    if !disk_file.holds(start, HEADER_SIZE) {
        return Err(decoded::cut_off(disk_file, "7z"));
    }
    disk_file.read_at(start, &mut header)?;
    let field =
        |at: usize| u64::from_le_bytes(header[at..at + 8].try_into().expect("it is 8 bytes"));
    let position = field(12).saturating_add(HEADER_SIZE);
    let length = field(20);
    if !disk_file.holds(position.saturating_add(start), length) {
        return Err(decoded::cut_off(disk_file, "7z"));
    }
    let is_sound = header[8..12] == crc32fast::hash(&header[12..]).to_le_bytes();
    if length == 0 && is_sound {
        return Ok(Ok(Archive::default()));
    }
    let body = || Cursor::new(disk_file.clone(), start, disk_file.size() - start);
    let as_written = parse(io::BufReader::new(body()));
    if as_written.is_ok() || !is_sound || length > LARGEST_MENDED {
        return Ok(as_written);
    }

    let mut index = vec![0; length as usize];
    disk_file.read_at(start + position, &mut index)?;
    if header[28..] != crc32fast::hash(&index).to_le_bytes() {
        return Ok(as_written);
    }
    for (short, full) in SHORTHANDS {
        for at in memmem::find_iter(&index, short).take(4) {
            let index = [&index[..at], full, &index[at + short.len()..]].concat();
            if let Ok(archive) = parse(Mended::new(header, body(), position, index)) {
                return Ok(Ok(archive));
            }
        }
    }
    Ok(as_written)
}

fn parse(mut input: impl Read + Seek) -> Result<Archive, sevenz_rust2::Error> {
    Archive::read_with_memory_limit(&mut input, &Password::empty(), MEMORY_LIMIT_KIB)
}

/// An archive with another index in place of its own, and a header to match.
struct Mended {
    header: [u8; HEADER_SIZE as usize],
    body: Cursor,
    index_position: u64,
    index: Vec<u8>,
    position: u64,
}

impl Mended {
    fn new(
        mut header: [u8; HEADER_SIZE as usize],
        body: Cursor,
        index_position: u64,
        index: Vec<u8>,
    ) -> Self {
        header[20..28].copy_from_slice(&(index.len() as u64).to_le_bytes());
        header[28..].copy_from_slice(&crc32fast::hash(&index).to_le_bytes());
        let checksum = crc32fast::hash(&header[12..]);
        header[8..12].copy_from_slice(&checksum.to_le_bytes());
        Self { header, body, index_position, index, position: 0 }
    }
}

impl Read for Mended {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = if self.position < HEADER_SIZE {
            (&self.header[self.position as usize..]).read(buffer)?
        } else if let Some(within) = self.position.checked_sub(self.index_position) {
            self.index.get(within as usize..).unwrap_or_default().read(buffer)?
        } else {
            self.body.seek(SeekFrom::Start(self.position))?;
            self.body.by_ref().take(self.index_position - self.position).read(buffer)?
        };
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Mended {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let end = self.index_position + self.index.len() as u64;
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(by) => self.position.checked_add_signed(by),
            SeekFrom::End(by) => end.checked_add_signed(by),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
