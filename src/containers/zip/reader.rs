//! Opens a zip, and gives its entries' content.

use std::io::{self, BufReader};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use rawzip::{CompressionMethod, ReaderAt, ZipArchive, ZipArchiveEntryWayfinder, ZipLocator};

use super::{codecs, record};
use crate::containers::links::{self, Link};
use crate::disk::disk_file::{DiskFile, ReadAt};
use crate::error::{Error, Result, ensure};
use crate::format::decoded::{self, Cached, Cursor, Decoder, Streams};
use crate::format::encoding::Names;
use crate::format::{Format, OpenOptions, Payload, Reader};
use crate::limits;

/// The comment of a zip that was packed against a base.
pub const PATCH_COMMENT: &[u8] = b"arcfs patch: its paths are the game's own";
/// How far from the end of the file the index's last record can lie.
const LONGEST_TAIL: u64 = 66_000;
/// The largest record: a name, extra fields and a comment, each of 64 KiB.
const LARGEST_RECORD: usize = 200_000;
const INPUT_BUFFER: u64 = 64 << 10;

pub static FORMAT: Format =
    Format { is_found_in: ends_the_file, ..Format::general("zip", b"PK\x03\x04", open) };

fn open(disk_file: DiskFile, options: &OpenOptions) -> Result<Box<dyn Reader>> {
    let (index, link_entries) = Index::read(disk_file, options)?;
    let zip = Zip(Cached::new(index));
    let links = link_entries.into_iter().map(|entry| Link::stored_in(&zip, entry));
    let links = links.collect::<Result<_>>()?;
    Ok(links::follow(Box::new(zip), links))
}

/// What comes before the first entry of a zip, such as the program of a fused game.
pub fn program_before(zip: &dyn Reader) -> Option<Payload> {
    let start =
        (0..zip.len()).map(|entry| zip.span(entry).0).min().filter(|_| *zip.format() == FORMAT)?;
    (start != 0).then(|| Payload::new(Arc::new(zip.disk_files()[0].clone()), 0, start, None))
}

/// An open zip.
struct Zip(Arc<Cached<Index>>);

/// A zip's central directory.
struct Index {
    disk_file: Arc<DiskFile>,
    archive: ZipArchive<Input<Arc<DiskFile>>>,
    entries: Vec<Entry>,
    guessed_name: Option<Vec<u8>>,
    is_patch: bool,
}

struct Entry {
    name: Vec<u8>,
    /// The name as it is stored, if that is another.
    raw_name: Option<Box<[u8]>>,
    way: ZipArchiveEntryWayfinder,
    header_position: u64,
    /// Only the entry's own header tells this, so it is learnt at the first read.
    data_position: OnceLock<u64>,
    method: CompressionMethod,
    flags: u16,
    crc: u32,
    modified: Option<SystemTime>,
    is_folder: bool,
    is_executable: bool,
}

/// A source, less this many bytes at its start.
struct Input<S>(S, u64);

impl<S: std::borrow::Borrow<DiskFile>> ReaderAt for Input<S> {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        let disk_file = self.0.borrow();
        let position = position.saturating_add(self.1);
        let count = disk_file.size().saturating_sub(position).min(buffer.len() as u64) as usize;
        if count != 0 {
            disk_file.read_at(position, &mut buffer[..count])?;
        }
        Ok(count)
    }
}

fn failure(error: rawzip::Error) -> Error {
    let text = error.to_string();
    match error.into_kind() {
        rawzip::ErrorKind::IO(error) => decoded::failure(error),
        _ => Error::corrupt(format!("a damaged zip: {text}")),
    }
}

fn locate<S: std::borrow::Borrow<DiskFile>>(
    disk_file: S,
) -> Result<ZipArchive<Input<S>>, rawzip::Error> {
    let prefix = zip64_prefix(disk_file.borrow()).unwrap_or(0);
    let end = disk_file.borrow().size() - prefix;
    let locator = ZipLocator::new().max_search_space(LONGEST_TAIL);
    locator
        .locate_in_reader(Input(disk_file, prefix), &mut [0; 4096], end)
        .map_err(|(_, error)| error)
}

/// How many bytes were put before a zip64: how much later its end record lies than its locator says.
/// rawzip works that out only for other zips.
fn zip64_prefix(disk_file: &DiskFile) -> Option<u64> {
    const RECORD_SIZE: usize = 56;
    const LOCATOR_SIZE: usize = 20;
    let mut tail = vec![0; disk_file.size().min(LONGEST_TAIL) as usize];
    let start = disk_file.size() - tail.len() as u64;
    disk_file.read_at(start, &mut tail).ok()?;
    let locator = memchr::memmem::rfind(&tail, b"PK\x05\x06")?.checked_sub(LOCATOR_SIZE)?;
    let record = locator.checked_sub(RECORD_SIZE)?;
    let is_zip64 =
        tail[locator..].starts_with(b"PK\x06\x07") && tail[record..].starts_with(b"PK\x06\x06");
    let stated = u64::from_le_bytes(*tail[locator + 8..].first_chunk()?);
    (start + record as u64).checked_sub(stated).filter(|_| is_zip64)
}

/// Whether the file ends just where a zip does. Anything may come before that.
fn ends_the_file(disk_file: &DiskFile) -> bool {
    locate(disk_file)
        .is_ok_and(|archive| archive.end_offset() + archive.get_ref().1 == disk_file.size())
}

/// Whether the file has a zip near its end. A signed self-extractor has more after that.
pub fn has_index(disk_file: &DiskFile) -> bool {
    locate(disk_file).is_ok_and(|archive| {
        matches!(archive.entries(&mut vec![0; LARGEST_RECORD]).next_entry(), Ok(Some(_)))
    })
}

impl Index {
    /// Reads the central directory. It also returns the numbers of the entries that are links.
    fn read(disk_file: DiskFile, options: &OpenOptions) -> Result<(Self, Vec<usize>)> {
        let disk_file = Arc::new(disk_file);
        let archive = locate(disk_file.clone()).map_err(|error| match error.kind() {
            rawzip::ErrorKind::MissingEndOfCentralDirectory => decoded::cut_off(&disk_file, "zip"),
            _ => failure(error),
        })?;
        let mut end = [0; 22 + PATCH_COMMENT.len()];
        archive.get_ref().read_at(&mut end, archive.eocd_offset())?;
        // The number of this disk. Zip64 may leave it to another record.
        ensure!(matches!(end[4..6], [0, 0] | [0xFF, 0xFF]), unsupported, "{}", decoded::SPLIT);

        let mut names = Names::new(options)?;
        let local_zone = jiff::tz::TimeZone::system();
        let mut entries = Vec::new();
        let mut links = Vec::new();
        let mut name_bytes = 0;
        let mut buffer = vec![0; LARGEST_RECORD];
        let mut records = archive.entries(&mut buffer);
        while let Some(record) = records.next_entry().map_err(failure)? {
            let name = record::name(&record, &mut names);
            name_bytes += name.len() as u64;
            limits::check_entries(entries.len() as u64)?;
            limits::check_path_length(name.len())?;
            limits::check_name_bytes(name_bytes)?;
            if record.flags().is_encrypted() {
                return Err(decoded::encrypted());
            } else if record.mode().is_symlink() {
                links.push(entries.len());
            }
            entries.push(Entry {
                modified: record::modified(&record, &local_zone),
                is_folder: record::is_folder(&record, &name),
                raw_name: Some(record.file_path().as_bytes())
                    .filter(|raw| *raw != name)
                    .map(Into::into),
                name,
                way: record.wayfinder(),
                header_position: record.local_header_offset(),
                data_position: OnceLock::new(),
                method: record.compression_method(),
                flags: record.flags().bits(),
                crc: record.crc32(),
                is_executable: record.mode().permissions() & 0o100 != 0,
            });
        }
        // Old writers let the count wrap around.
        let is_whole = entries.len() as u16 == archive.entries_hint() as u16;
        ensure!(is_whole, corrupt, "a damaged zip: its index has not as many entries as it says");
        let is_patch = end.ends_with(PATCH_COMMENT);
        Ok((Self { disk_file, archive, entries, guessed_name: names.first_guess, is_patch }, links))
    }

    /// The position and length of the entry's stored bytes.
    fn data(&self, entry: &Entry) -> Result<(u64, u64)> {
        let length = entry.way.compressed_size_hint();
        if let Some(&position) = entry.data_position.get() {
            return Ok((position, length));
        }
        let cut_off = "damaged: its data lies past the end";
        ensure!(self.disk_file.holds(entry.header_position, length), corrupt, "{cut_off}");
        let position =
            self.archive.get_entry(entry.way).map_err(failure)?.compressed_data_range().0;
        let position = position.saturating_add(self.archive.get_ref().1);
        ensure!(self.disk_file.holds(position, length), corrupt, "{cut_off}");
        Ok((*entry.data_position.get_or_init(|| position), length))
    }
}

impl Streams for Index {
    fn disk_file(&self) -> &dyn ReadAt {
        &*self.disk_file
    }

    fn start(&self, stream: usize) -> Result<Decoder> {
        let entry = &self.entries[stream];
        let (position, length) = self.data(entry)?;
        let input = Cursor::new(self.disk_file.clone(), position, length);
        let input = BufReader::with_capacity(length.min(INPUT_BUFFER) as usize, input);
        codecs::decoder(entry.method, entry.flags, entry.way.uncompressed_size_hint(), input)
    }
}

impl Zip {
    fn entry(&self, entry: usize) -> &Entry {
        &self.0.streams.entries[entry]
    }

    fn payload(&self, number: usize) -> Result<Payload> {
        let index = &self.0.streams;
        let entry = self.entry(number);
        let size = self.size(number);
        let checksum = Some(decoded::crc32(entry.crc));
        if entry.method == CompressionMethod::STORE || entry.way.compressed_size_hint() == 0 {
            let (position, length) = index.data(entry)?;
            ensure!(length == size, corrupt, "damaged: it is not of its stated size");
            return Ok(Payload::new(index.disk_file.clone(), position, size, checksum));
        }
        let content = self.0.decoded(number, size);
        if size == 0 {
            // No reader would come to the end of it.
            content.read_at(0, &mut [])?;
        }
        Ok(Payload::new(content, 0, size, checksum))
    }
}

impl Reader for Zip {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn disk_files(&self) -> &[DiskFile] {
        std::slice::from_ref(&self.0.streams.disk_file)
    }

    fn len(&self) -> usize {
        self.0.streams.entries.len()
    }

    fn path(&self, entry: usize) -> Option<&[u8]> {
        Some(&self.entry(entry).name)
    }

    fn raw_path(&self, entry: usize) -> Option<&[u8]> {
        self.entry(entry).raw_name.as_deref().or(self.path(entry))
    }

    fn is_folder(&self, entry: usize) -> bool {
        self.entry(entry).is_folder
    }

    fn is_executable(&self, entry: usize) -> bool {
        self.entry(entry).is_executable
    }

    fn modified(&self, entry: usize) -> Option<SystemTime> {
        self.entry(entry).modified
    }

    fn guessed_name(&self) -> Option<&[u8]> {
        self.0.streams.guessed_name.as_deref()
    }

    fn undecodable(&self) -> Option<Error> {
        let mut compressed =
            self.0.streams.entries.iter().filter(|entry| entry.way.compressed_size_hint() != 0);
        let entry = compressed.find(|entry| !codecs::METHODS.contains(&entry.method))?;
        Some(codecs::unknown(entry.method).about(&entry.name))
    }

    fn is_patch(&self) -> bool {
        self.0.streams.is_patch
    }

    fn span(&self, entry: usize) -> (u64, u64) {
        let entry = self.entry(entry);
        let most = self.0.streams.disk_file.size();
        let position = entry.header_position.saturating_add(self.0.streams.archive.get_ref().1);
        (position.min(most), entry.way.compressed_size_hint().min(most))
    }

    fn size(&self, entry: usize) -> u64 {
        self.entry(entry).way.uncompressed_size_hint().min(i64::MAX as u64)
    }

    fn open(&self, entry: usize) -> Result<Payload> {
        self.payload(entry).map_err(|error| error.at(self.0.streams.disk_file.path()))
    }

    fn crc32(&self, entry: usize) -> Option<u32> {
        Some(self.entry(entry).crc)
    }

    /// Each entry has a header too, so this is all that is not data.
    fn index_size(&self) -> u64 {
        let data = limits::total((0..self.len()).map(|entry| self.span(entry).1));
        self.0.streams.disk_file.size().saturating_sub(data)
    }
}
