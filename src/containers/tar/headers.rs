//! Goes through a tar's headers, and joins those that describe one member.
//!
//! The crate `tar` parses a header's fields. Its own walk through an archive is not used, since that reads no
//! sparse file of the pax format, and no long name in a header that lacks the ustar magic.

use std::io::{self, Read, Seek, SeekFrom};

use tar::{GnuExtSparseHeader, GnuSparseHeader, Header};

use super::sparse::SparseMap;
use crate::error::{Error, Result, ensure};
use crate::format::decoded::{self, Cursor, Decoder};
use crate::limits;

pub const BLOCK: usize = 512;
/// What the headers of one member may take. Long names and maps are held in memory.
const LARGEST_HEADERS: u64 = 1 << 20;
/// How many bytes may follow the end of a compressed tar. They are read to reach the compressor's checksum.
const LARGEST_PADDING: u64 = 16 << 20;
const CHECKSUM_FIELD: std::ops::Range<usize> = 148..156;

/// What a member of a tar is.
#[derive(Clone, PartialEq)]
pub enum Kind {
    File,
    Folder,
    SymbolicLink(Vec<u8>),
    HardLink(Vec<u8>),
    /// A device or a pipe, which arcfs does not show.
    Special,
}

/// One member of a tar.
#[derive(Clone)]
pub struct Member {
    pub name: Vec<u8>,
    pub kind: Kind,
    /// Where the stored bytes lie in the decompressed tar.
    pub position: u64,
    pub stored_size: u64,
    pub sparse: Option<SparseMap>,
    /// The CRC of the stored bytes, if the tar is compressed.
    pub crc: Option<u32>,
    pub seconds: Option<u64>,
    pub is_executable: bool,
}

/// Whether these bytes start with a tar's header, which its checksum tells. Old programs summed signed bytes.
pub fn is_header(bytes: &[u8]) -> bool {
    let Some(block) = bytes.get(..BLOCK) else { return false };
    let summed = || {
        block
            .iter()
            .enumerate()
            .map(|(at, &byte)| if CHECKSUM_FIELD.contains(&at) { b' ' } else { byte })
    };
    let sums: [i64; 2] =
        [summed().map(i64::from).sum(), summed().map(|byte| i64::from(byte as i8)).sum()];
    Header::from_byte_slice(block).cksum().is_ok_and(|stated| sums.contains(&stated.into()))
}

pub fn cut_off() -> Error {
    Error::cut_off("cut off: a tar that ends too soon; if it is a download, fetch it again")
}

pub fn failure(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => cut_off(),
        _ => decoded::failure(error),
    }
}

fn damaged(_: io::Error) -> Error {
    Error::corrupt("a damaged tar: one of its headers cannot be read")
}

/// The bytes of a tar.
pub enum Input {
    /// A member's content is skipped.
    Plain(Cursor),
    /// A member's content is read, and summed.
    Compressed(Decoder),
}

/// A position in a tar.
pub struct Walk {
    input: Input,
    position: u64,
    /// Where the headers of the present member start.
    headers_start: u64,
}

/// What the headers before a member's own say about it.
#[derive(Default)]
struct Extensions {
    name: Option<Vec<u8>>,
    /// A sparse file's true name, which outweighs `name`.
    sparse_name: Option<Vec<u8>>,
    link_target: Option<Vec<u8>>,
    stored_size: Option<u64>,
    seconds: Option<u64>,
    sparse_size: Option<u64>,
    /// The offset and the length of each part of a sparse file.
    sparse_numbers: Vec<u64>,
    /// In version 1 of GNU's format, the map of a sparse file lies before its parts.
    has_map_in_content: bool,
}

fn number(text: &[u8]) -> Result<u64> {
    str::from_utf8(text)
        .ok()
        .and_then(|text| text.parse().ok())
        .ok_or_else(|| damaged(io::ErrorKind::InvalidData.into()))
}

/// The size of what follows a header. GNU tar leaves that field blank in a volume's label.
fn size_in(header: &Header) -> Result<u64> {
    let is_blank = header.as_old().size.iter().all(|byte| matches!(byte, 0 | b' '));
    if is_blank { Ok(0) } else { header.entry_size().map_err(damaged) }
}

fn until_nul(mut text: Vec<u8>) -> Vec<u8> {
    text.truncate(memchr::memchr(0, &text).unwrap_or(text.len()));
    text
}

/// Takes the first record, `LENGTH KEY=VALUE\n`, and returns its key and value. Only the length says where
/// a record ends, since a value may hold line ends. The `tar` crate splits at those, and so is not used here.
fn take_pax_record<'a>(records: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let space = memchr::memchr(b' ', records)?;
    let length = usize::try_from(number(&records[..space]).ok()?).ok()?;
    let pair = records.split_off(..length)?.get(space + 1..)?.strip_suffix(b"\n")?;
    let equals = memchr::memchr(b'=', pair)?;
    Some((&pair[..equals], &pair[equals + 1..]))
}

impl Extensions {
    fn add_pax_records(&mut self, mut records: &[u8]) -> Result<()> {
        while records.first().is_some_and(|&byte| byte != 0) {
            let (key, value) = take_pax_record(&mut records)
                .ok_or_else(|| Error::corrupt("damaged: a tar with a malformed pax header"))?;
            match key {
                b"path" => self.name = Some(value.into()),
                b"linkpath" => self.link_target = Some(value.into()),
                b"size" => self.stored_size = Some(number(value)?),
                b"mtime" => {
                    self.seconds = value
                        .split(|&byte| byte == b'.')
                        .next()
                        .and_then(|whole| number(whole).ok());
                }
                b"GNU.sparse.name" => self.sparse_name = Some(value.into()),
                b"GNU.sparse.size" | b"GNU.sparse.realsize" => {
                    self.sparse_size = Some(number(value)?);
                }
                b"GNU.sparse.major" => self.has_map_in_content = value != b"0",
                b"GNU.sparse.offset" | b"GNU.sparse.numbytes" | b"GNU.sparse.map" => {
                    for text in value.split(|&byte| byte == b',') {
                        self.sparse_numbers.push(number(text)?);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add_old_sparse_parts(&mut self, parts: &[GnuSparseHeader]) -> Result<()> {
        for part in parts.iter().filter(|part| !part.is_empty()) {
            self.sparse_numbers
                .extend([part.offset().map_err(damaged)?, part.length().map_err(damaged)?]);
        }
        Ok(())
    }
}

impl Walk {
    pub fn new(input: Input) -> Self {
        Self { input, position: 0, headers_start: 0 }
    }

    /// Returns `None` at the block of zeros that ends every tar. One that was cut between two members
    /// lacks that block.
    pub fn next_member(&mut self) -> Result<Option<Member>> {
        self.headers_start = self.position;
        let mut extensions = Extensions::default();
        loop {
            let block = self.read_header_bytes(BLOCK as u64)?;
            if block == [0; BLOCK] {
                return Ok(None);
            }
            ensure!(is_header(&block), corrupt, "a damaged tar: a header fails its checksum");
            let header = Header::from_byte_slice(&block);
            let size = size_in(header)?;
            match header.entry_type().as_byte() {
                b'L' => extensions.name = Some(until_nul(self.read_header_bytes(size)?)),
                b'K' => extensions.link_target = Some(until_nul(self.read_header_bytes(size)?)),
                b'x' | b'X' => extensions.add_pax_records(&self.read_header_bytes(size)?)?,
                // These are global records, a volume's label, old renames and Solaris's access lists.
                b'g' | b'V' | b'N' | b'A' => _ = self.read_header_bytes(size)?,
                b'M' => return Err(Error::unsupported(decoded::SPLIT)),
                _ => return self.member(header, extensions).map(Some),
            }
        }
    }

    fn member(&mut self, header: &Header, mut extensions: Extensions) -> Result<Member> {
        let name = extensions
            .sparse_name
            .take()
            .or(extensions.name.take())
            .unwrap_or_else(|| header.path_bytes().into());
        let target = extensions
            .link_target
            .take()
            .unwrap_or_else(|| header.link_name_bytes().unwrap_or_default().into());
        let type_flag = header.entry_type().as_byte();
        // `tar x` makes a regular file of a member whose type it does not know.
        let kind = match type_flag {
            b'1' => Kind::HardLink(target),
            b'2' => Kind::SymbolicLink(target),
            b'3' | b'4' | b'6' => Kind::Special,
            b'5' | b'D' => Kind::Folder,
            _ if name.ends_with(b"/") => Kind::Folder,
            _ => Kind::File,
        };
        let mut stored_size = match (type_flag, extensions.stored_size) {
            (b'1' | b'5', _) => 0,
            (_, Some(size)) => size,
            (_, None) => size_in(header)?,
        };
        if let Some(gnu) = header.as_gnu().filter(|_| type_flag == b'S') {
            extensions.sparse_size = Some(gnu.real_size().map_err(damaged)?);
            extensions.add_old_sparse_parts(&gnu.sparse)?;
            let mut has_more = gnu.is_extended();
            while has_more {
                let mut more = GnuExtSparseHeader::new();
                more.as_mut_bytes().copy_from_slice(&self.read_header_bytes(BLOCK as u64)?);
                extensions.add_old_sparse_parts(more.sparse())?;
                has_more = more.is_extended();
            }
        } else if extensions.has_map_in_content {
            let start = self.position;
            extensions.sparse_numbers = self.read_sparse_map()?;
            stored_size = stored_size.saturating_sub(self.position - start);
        }
        let position = self.position;
        let largest = position.saturating_add(stored_size).max(extensions.sparse_size.unwrap_or(0));
        ensure!(
            largest <= limits::TAR_BYTES,
            unsupported,
            "it is over the limit of 256 GiB for a tar"
        );
        let sparse = extensions
            .sparse_size
            .map(|size| SparseMap::new(&extensions.sparse_numbers, size, stored_size));
        Ok(Member {
            sparse: sparse.transpose().map_err(|error| error.about(&name))?,
            name,
            kind,
            position,
            stored_size,
            crc: self.pass_content(stored_size).map_err(failure)?,
            seconds: extensions.seconds.or(header.mtime().ok()),
            is_executable: header.mode().is_ok_and(|mode| mode & 0o100 != 0),
        })
    }

    /// The map is lines of decimal numbers: how many parts there are, and then each one's offset and length.
    fn read_sparse_map(&mut self) -> Result<Vec<u64>> {
        let mut numbers: Vec<u64> = Vec::new();
        let mut line = Vec::new();
        loop {
            for byte in self.read_header_bytes(BLOCK as u64)? {
                if byte != b'\n' {
                    line.push(byte);
                    continue;
                }
                numbers.push(number(&std::mem::take(&mut line))?);
                if numbers.len() as u64 > numbers[0].saturating_mul(2) {
                    return Ok(numbers.split_off(1));
                }
            }
        }
    }

    /// Reads `size` bytes that belong to a member's headers, and the rest of their last block.
    fn read_header_bytes(&mut self, size: u64) -> Result<Vec<u8>> {
        let total = size.saturating_add(self.position - self.headers_start);
        ensure!(
            total <= LARGEST_HEADERS,
            unsupported,
            "one member's headers are over the limit of 1 MiB"
        );
        let mut bytes = vec![0; (size as usize).next_multiple_of(BLOCK)];
        match &mut self.input {
            Input::Plain(input) => input.read_exact(&mut bytes),
            Input::Compressed(input) => input.read_exact(&mut bytes),
        }
        .map_err(failure)?;
        self.position += bytes.len() as u64;
        bytes.truncate(size as usize);
        Ok(bytes)
    }

    /// Moves past a member's content. Returns its CRC, if the tar is compressed.
    fn pass_content(&mut self, size: u64) -> io::Result<Option<u32>> {
        let padded_size = size.next_multiple_of(BLOCK as u64);
        self.position += padded_size;
        match &mut self.input {
            Input::Plain(input) => input.seek(SeekFrom::Start(self.position)).map(|_| None),
            Input::Compressed(input) => {
                let mut summed = flate2::CrcReader::new(input.take(size));
                io::copy(&mut summed, &mut io::sink())?;
                let crc = summed.crc().sum();
                input.read_exact(&mut [0; BLOCK][..(padded_size - size) as usize])?;
                Ok(Some(crc))
            }
        }
    }

    /// Reads what follows the last member. Returns the size of the decompressed tar, if it is compressed.
    pub fn finish(self) -> Result<Option<u64>> {
        let Input::Compressed(input) = self.input else { return Ok(None) };
        let padding =
            io::copy(&mut input.take(LARGEST_PADDING + 1), &mut io::sink()).map_err(failure)?;
        ensure!(padding <= LARGEST_PADDING, unsupported, "its padding is over the limit of 16 MiB");
        Ok(Some(self.position + padding))
    }
}
