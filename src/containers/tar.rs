//! Tar archives, plain or compressed with gzip, xz, bzip2 or zstd.
//!
//! A tar has no index, so opening one goes through all of it. For a compressed one that also checks the
//! compressor's own checksum, and gives each file a CRC by which later reads are checked.

use std::cell::Cell;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tar::EntryType;

use super::links::{self, Link};
use super::zstd::Frames;
use crate::disk::source::{ReadAt, Source};
use crate::error::{Error, Result, ensure};
use crate::format::decoded::{self, Cached, Cursor, Decoder, Streams};
use crate::format::encoding::Names;
use crate::format::{Format, OpenOptions, Payload, Reader};
use crate::{limits, path};

const BLOCK: usize = 512;
/// What one entry's headers may take. The library holds long names and attributes in memory.
const LARGEST_HEADERS: u64 = 1 << 20;

pub static FORMAT: Format = Format::general("tar", b"", open);

#[derive(Clone, Copy, PartialEq)]
enum Compression {
    None,
    Gzip,
    Xz,
    Bzip2,
    Zstd,
}

/// An open tar.
struct Tar {
    stream: Arc<Cached<Stream>>,
    /// The size of the whole tar, once it is decoded.
    size: u64,
    entries: Vec<Entry>,
    guessed_name: Option<Vec<u8>>,
}

/// The tar as it lies on disk.
struct Stream {
    source: Arc<Source>,
    compression: Compression,
}

struct Entry {
    name: Vec<u8>,
    position: u64,
    size: u64,
    crc: Option<u32>,
    modified: Option<SystemTime>,
    is_folder: bool,
    is_executable: bool,
}

impl Compression {
    fn of(source: &Source) -> Self {
        match source.head(BLOCK).unwrap_or_default().as_slice() {
            head if is_header(head) => Self::None,
            [0x1f, 0x8b, 8, ..] => Self::Gzip,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Self::Bzip2,
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            _ => Self::None,
        }
    }
}

/// Whether these bytes start with a tar's header, which its checksum tells.
fn is_header(bytes: &[u8]) -> bool {
    let Some(block) = bytes.get(..BLOCK) else { return false };
    let header = tar::Header::from_byte_slice(block);
    let mut summed = header.clone();
    summed.set_cksum();
    header.cksum().is_ok_and(|stated| summed.cksum().is_ok_and(|sum| sum == stated))
}

/// Whether the file is a tar, or is compressed as one may be.
pub fn is_one(source: &Source) -> bool {
    Compression::of(source) != Compression::None
        || source.head(BLOCK).is_ok_and(|head| is_header(&head))
}

impl Streams for Stream {
    fn source(&self) -> &dyn ReadAt {
        &*self.source
    }

    fn start(&self, _: usize) -> Result<Decoder> {
        let input = Cursor::new(self.source.clone(), 0, self.source.size());
        let input = BufReader::with_capacity(64 << 10, input);
        let memory_limit_kib = (limits::DECODER_BYTES >> 10) as u32;
        Ok(match self.compression {
            Compression::None => Box::new(input),
            Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Compression::Xz => {
                Box::new(lzma_rust2::XzReader::new_mem_limit(input, true, memory_limit_kib))
            }
            Compression::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Compression::Zstd => Box::new(Frames::new(input)),
        })
    }
}

/// Counts what is read, and fails past a limit that the caller can move.
struct Metered<'a, R> {
    inner: R,
    position: &'a Cell<u64>,
    limit: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position.get() > self.limit.get() {
            return Err(Error::unsupported(
                "its headers or its padding are over the limit of 1 MiB",
            )
            .into());
        }
        let count = self.inner.read(buffer)?;
        self.position.set(self.position.get() + count as u64);
        Ok(count)
    }
}

impl<R: Seek> Seek for Metered<'_, R> {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        self.position.set(self.inner.seek(target)?);
        Ok(self.position.get())
    }
}

fn failure(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => cut_off(),
        _ => decoded::failure(error),
    }
}

fn cut_off() -> Error {
    Error::cut_off("cut off: a tar that ends too soon; if it is a download, fetch it again")
}

fn open(source: Source, options: &OpenOptions) -> Result<Box<dyn Reader>> {
    let stream = Stream { compression: Compression::of(&source), source: Arc::new(source) };
    let mut index = Index { names: Names::new(options)?, entries: Vec::new(), links: Vec::new() };
    let position = Cell::new(0);
    let limit = Cell::new(LARGEST_HEADERS);
    let size = if stream.compression == Compression::None {
        let inner = Cursor::new(stream.source.clone(), 0, stream.source.size());
        let mut archive = tar::Archive::new(Metered { inner, position: &position, limit: &limit });
        index.read(archive.entries_with_seek().map_err(failure)?, &limit, false)?;
        stream.source.size()
    } else {
        let mut head = Vec::new();
        stream.start(0)?.take(BLOCK as u64).read_to_end(&mut head).map_err(failure)?;
        if !is_header(&head) && head != [0; BLOCK] {
            return Err(
                Error::unsupported("one compressed file, and no tar").hint("decompress it first")
            );
        }
        let inner = stream.start(0)?;
        let mut archive = tar::Archive::new(Metered { inner, position: &position, limit: &limit });
        index.read(archive.entries().map_err(failure)?, &limit, true)?;
        io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(failure)?;
        position.get()
    };
    // Every tar ends in a block of zeros. One that was cut between two files does not.
    let end = index.entries.last().map_or(0, |last| last.position + last.size);
    if end.next_multiple_of(BLOCK as u64) + BLOCK as u64 > size {
        return Err(cut_off());
    }
    let Index { names, entries, links } = index;
    let tar = Tar { stream: Cached::new(stream), size, entries, guessed_name: names.first_guess };
    Ok(links::follow(Box::new(tar), links))
}

/// What has been found so far on the way through a tar.
struct Index {
    names: Names,
    entries: Vec<Entry>,
    links: Vec<Link>,
}

impl Index {
    fn read<R: Read>(
        &mut self,
        entries: tar::Entries<R>,
        limit: &Cell<u64>,
        sums: bool,
    ) -> Result<()> {
        let mut name_bytes = 0;
        for entry in entries {
            let mut entry = entry.map_err(failure)?;
            let kind = entry.header().entry_type();
            let name = self.names.keep_or_decode(&entry.path_bytes());
            let position = entry.raw_file_position();
            let end = position.saturating_add(entry.size());
            ensure!(
                end <= limits::TAR_BYTES,
                unsupported,
                "it is over the limit of 256 GiB for a tar"
            );
            limit.set(end + LARGEST_HEADERS);
            name_bytes += name.len() as u64;
            limits::check_entries(self.entries.len() as u64)?;
            limits::check_path_length(name.len())?;
            limits::check_name_bytes(name_bytes)?;
            if is_sparse(&mut entry) {
                let error = Error::unsupported("a sparse file, which arcfs does not read");
                return Err(error.hint("unpack the tar, and give the folder").about(&name));
            }
            let is_link = kind.is_symlink() || kind.is_hard_link();
            if !is_link
                && !matches!(
                    kind,
                    EntryType::Regular | EntryType::Continuous | EntryType::Directory
                )
            {
                continue;
            }
            if is_link {
                let target =
                    self.names.keep_or_decode(&entry.link_name_bytes().unwrap_or_default());
                self.links.push(Link {
                    entry: self.entries.len(),
                    target,
                    is_from_top: kind.is_hard_link(),
                });
            }
            let seconds = entry.header().mtime().ok().filter(|&seconds| seconds != 0);
            self.entries.push(Entry {
                is_folder: kind.is_dir() || name.ends_with(b"/"),
                name,
                position,
                size: entry.size(),
                modified: seconds
                    .and_then(|seconds| UNIX_EPOCH.checked_add(Duration::from_secs(seconds))),
                is_executable: entry.header().mode().is_ok_and(|mode| mode & 0o100 != 0),
                crc: sums.then(|| crc_of(&mut entry)).transpose().map_err(failure)?,
            });
        }
        self.drop_superseded();
        Ok(())
    }

    /// A tar is updated by appending, so of two files with one path the later counts.
    fn drop_superseded(&mut self) {
        let paths = self.entries.iter().map(|entry| path::normalise(&entry.name));
        let latest: foldhash::HashMap<_, _> = paths.zip(0usize..).collect();
        let mut numbers = Vec::new();
        let mut kept = 0;
        self.entries.retain(|entry| {
            let is_latest = latest[&path::normalise(&entry.name)] == numbers.len();
            numbers.push(is_latest.then_some(kept));
            kept += usize::from(is_latest);
            is_latest
        });
        self.links
            .retain_mut(|link| numbers[link.entry].map(|number| link.entry = number).is_some());
    }
}

fn is_sparse<R: Read>(entry: &mut tar::Entry<R>) -> bool {
    if entry.header().entry_type().is_pax_global_extensions() {
        return false;
    }
    let mut keys = entry.pax_extensions().ok().flatten().into_iter().flatten().flatten();
    keys.any(|pair| pair.key_bytes().starts_with(b"GNU.sparse"))
        || entry.header().entry_type().is_gnu_sparse()
}

fn crc_of(content: impl Read) -> io::Result<u32> {
    let mut summed = flate2::CrcReader::new(content);
    io::copy(&mut summed, &mut io::sink())?;
    Ok(summed.crc().sum())
}

impl Reader for Tar {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn sources(&self) -> &[Source] {
        std::slice::from_ref(&self.stream.streams.source)
    }

    fn len(&self) -> usize {
        self.entries.len()
    }

    fn path(&self, entry: usize) -> Option<&[u8]> {
        Some(&self.entries[entry].name)
    }

    fn is_folder(&self, entry: usize) -> bool {
        self.entries[entry].is_folder
    }

    fn is_executable(&self, entry: usize) -> bool {
        self.entries[entry].is_executable
    }

    fn modified(&self, entry: usize) -> Option<SystemTime> {
        self.entries[entry].modified
    }

    fn guessed_name(&self) -> Option<&[u8]> {
        self.guessed_name.as_deref()
    }

    /// All files of a compressed tar have the whole of it as their span.
    fn span(&self, entry: usize) -> (u64, u64) {
        match self.stream.streams.compression {
            Compression::None => (self.entries[entry].position, self.entries[entry].size),
            _ => (0, self.stream.streams.source.size()),
        }
    }

    fn size(&self, entry: usize) -> u64 {
        self.entries[entry].size
    }

    fn open(&self, entry: usize) -> Result<Payload> {
        let Entry { position, size, crc, .. } = self.entries[entry];
        let store = match self.stream.streams.compression {
            Compression::None => self.stream.streams.source.clone(),
            _ => self.stream.decoded(0, self.size),
        };
        Ok(Payload::new(store, position, size, crc.map(decoded::crc32)))
    }

    fn index_size(&self) -> u64 {
        match self.stream.streams.compression {
            Compression::None => {
                self.size - limits::total(self.entries.iter().map(|entry| entry.size))
            }
            _ => 0,
        }
    }
}
