//! RAR archives of every version, read with `rars`. A solid archive is one compressed stream. In any
//! other, each file is a stream of its own.

use std::cell::RefCell;
use std::io::{self, Write};
use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;

use rars::{
    Archive, ArchiveMember, ArchiveMemberDetail, ArchiveReadOptions, ArchiveReader, AttrSource,
    ExtractionDecision,
};

use super::links::{self, Link};
use super::piped::{self, Output};
use crate::disk::source::{ReadAt, Source};
use crate::error::{Error, Result, ensure};
use crate::format::decoded::{self, Cached, Cursor, Decoder, Streams};
use crate::format::encoding::Names;
use crate::format::{Format, OpenOptions, Payload, Reader};
use crate::limits;

/// A file up to this size is decoded in one call, with no thread.
const LARGEST_AT_ONCE: u64 = 8 << 20;
/// How large the program of a self-extractor may be.
const LARGEST_PROGRAM: usize = 4 << 20;
/// The kinds of redirection that are symbolic links. The others are hard links and copies.
const SYMBOLIC_LINKS: std::ops::RangeInclusive<u64> = 1..=3;

pub static FORMAT: Format = Format::general("rar", b"Rar!\x1a\x07", open);

/// An open RAR.
struct Rar {
    members: Arc<Cached<Members>>,
    /// The size of all files together, if the archive is solid.
    solid_size: Option<u64>,
    guessed_name: Option<Vec<u8>>,
}

/// The archive as the library has it, and what is known of each of its members.
#[derive(Clone)]
struct Members {
    source: Arc<Source>,
    archive: Arc<Archive>,
    entries: Arc<[Entry]>,
    is_solid: bool,
}

struct Entry {
    name: Vec<u8>,
    /// Where it starts in a solid archive's stream.
    offset: u64,
    size: u64,
    packed_size: u64,
    crc: Option<u32>,
    modified: Option<SystemTime>,
    is_folder: bool,
    is_executable: bool,
}

pub fn is_self_extracting(source: &Source) -> bool {
    let head = source.head(LARGEST_PROGRAM).unwrap_or_default();
    memchr::memmem::find(&head, FORMAT.magic).is_some()
        && rars::find_archive_start(&head, head.len()).is_some()
}

fn read_options() -> ArchiveReadOptions<'static> {
    ArchiveReadOptions::new()
        .with_max_header_count(limits::ENTRIES)
        .with_max_header_bytes(limits::NAME_BYTES)
        .with_rar50_dictionary_size_limit(limits::DECODER_BYTES)
}

fn failure(error: rars::Error, source: &Source) -> Error {
    use rars::ErrorKind;
    if let Err(changed) = source.ensure_intact() {
        return changed;
    }
    match error.kind() {
        ErrorKind::PasswordRequired | ErrorKind::BadPassword => decoded::encrypted(),
        ErrorKind::ResourceLimit => decoded::too_much_memory(),
        ErrorKind::UnsupportedFeature if error.to_string().contains("crypt") => {
            decoded::encrypted()
        }
        ErrorKind::UnsupportedFeature | ErrorKind::UnsupportedFormat => {
            Error::unsupported(format!("a RAR that arcfs does not read: {error}"))
                .hint("unpack it, and give the folder")
        }
        _ => Error::corrupt(format!("a damaged RAR: {error}; if it is a download, fetch it again")),
    }
}

fn unix_mode(member: &ArchiveMember) -> u64 {
    if member.meta.attr_source() == AttrSource::Unix { member.meta.file_attr } else { 0 }
}

fn open(source: Source, options: &OpenOptions) -> Result<Box<dyn Reader>> {
    let source = Arc::new(source);
    let input = Cursor::new(source.clone(), 0, source.size());
    let archive = ArchiveReader::read_reader_with_options(input, read_options());
    let archive = archive.map_err(|error| failure(error, &source))?;
    let (is_solid, is_a_part) = match &archive {
        Archive::Rar15To40(archive) => (archive.main.is_solid(), archive.main.is_volume()),
        Archive::Rar50Plus(archive) => (archive.main.is_solid(), archive.main.is_volume()),
        _ => (true, false),
    };
    ensure!(!is_a_part, unsupported, "{}", decoded::SPLIT);
    let is_solid = is_solid || archive.members().any(|member| member.is_solid());

    let mut names = Names::new(options)?;
    let mut entries = Vec::new();
    let mut links = Vec::new();
    let mut stored_links = Vec::new();
    let mut offset = 0u64;
    for (entry, member) in archive.members().enumerate() {
        let meta = &member.meta;
        if meta.is_encrypted {
            return Err(decoded::encrypted());
        }
        limits::check_path_length(meta.name.len())?;
        let mut crc = None;
        match &member.detail {
            ArchiveMemberDetail::Rar50Plus { redirection: Some(redirection), .. } => {
                let is_from_top = !SYMBOLIC_LINKS.contains(&redirection.redirection_type);
                links.push(Link { entry, target: redirection.target_name.clone(), is_from_top });
            }
            ArchiveMemberDetail::Rar50Plus { crc32, .. } => crc = *crc32,
            ArchiveMemberDetail::Rar15To40 { crc32, .. } => crc = Some(*crc32),
            _ => {}
        }
        if !meta.is_redirection && unix_mode(&member) & 0o170_000 == 0o120_000 {
            stored_links.push(entry);
        }
        let size = if meta.is_directory || meta.is_redirection { 0 } else { meta.unpacked_size };
        ensure!(
            size < 1 << 60 && offset < 1 << 60,
            corrupt,
            "a damaged RAR: its sizes are beyond belief"
        );
        entries.push(Entry {
            name: names.decode(&meta.name, member.name_is_unicode()),
            offset,
            size,
            packed_size: meta.packed_size,
            crc,
            modified: meta.modification_time(),
            is_folder: meta.is_directory && !meta.is_redirection,
            is_executable: unix_mode(&member) & 0o100 != 0,
        });
        offset += size;
    }
    let members = Members { source, archive: Arc::new(archive), entries: entries.into(), is_solid };
    let solid_size = is_solid.then_some(offset);
    let rar = Rar { members: Cached::new(members), solid_size, guessed_name: names.first_guess };
    for entry in stored_links {
        links.push(Link::stored_in(&rar, entry)?);
    }
    Ok(links::follow(Box::new(rar), links))
}

impl Streams for Members {
    fn source(&self) -> &dyn ReadAt {
        &*self.source
    }

    fn start(&self, stream: usize) -> Result<Decoder> {
        let size = self.entries[stream].size;
        if self.is_solid || size > LARGEST_AT_ONCE {
            let members = self.clone();
            return piped::start("rar", move |output| members.decode(stream, output));
        }
        let options = read_options().with_max_member_output_bytes(size);
        let content = self.archive.read_member_at_with_options(stream, options);
        let content = content.map_err(|error| failure(error, &self.source))?;
        Ok(Box::new(io::Cursor::new(content.unwrap_or_default())))
    }
}

/// Holds back the end of a file until the library has checked all of it.
///
/// A file with a BLAKE2 hash has no CRC by which we could check it ourselves.
#[derive(Clone)]
struct Withholding {
    output: Output,
    last_byte: Rc<RefCell<Vec<u8>>>,
}

impl Withholding {
    fn release(&mut self) -> io::Result<()> {
        self.output.write_all(&self.last_byte.take())
    }
}

impl Write for Withholding {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some((last, others)) = bytes.split_last() {
            self.output.write_all(&[&self.last_byte.replace(vec![*last]), others].concat())?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Members {
    /// Writes the one member `wanted`, or all members of a solid archive.
    fn decode(&self, wanted: usize, output: Output) -> Result<()> {
        let mut output = Withholding { output, last_byte: Rc::default() };
        let mut numbers = 0..;
        let decide = |member: &ArchiveMember| {
            output.release()?;
            let number = numbers.next().unwrap_or_default();
            let has_content = !member.meta.is_directory && !member.meta.is_redirection;
            Ok(if has_content && (self.is_solid || number == wanted) {
                ExtractionDecision::Extract(Box::new(output.clone()))
            } else if self.is_solid || number < wanted {
                ExtractionDecision::Skip
            } else {
                ExtractionDecision::Stop
            })
        };
        let outcome = self.archive.extract_with_control(read_options(), decide);
        outcome.map_err(|error| failure(error, &self.source))?;
        Ok(output.release()?)
    }
}

impl Rar {
    fn entry(&self, entry: usize) -> &Entry {
        &self.members.streams.entries[entry]
    }
}

impl Reader for Rar {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn sources(&self) -> &[Source] {
        std::slice::from_ref(&self.members.streams.source)
    }

    fn len(&self) -> usize {
        self.members.streams.entries.len()
    }

    fn path(&self, entry: usize) -> Option<&[u8]> {
        Some(&self.entry(entry).name)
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
        self.guessed_name.as_deref()
    }

    /// The library does not tell where a file lies, so its number stands for its position.
    fn span(&self, entry: usize) -> (u64, u64) {
        (entry as u64, self.entry(entry).packed_size.min(self.members.streams.source.size()))
    }

    fn size(&self, entry: usize) -> u64 {
        self.entry(entry).size
    }

    fn open(&self, number: usize) -> Result<Payload> {
        let Entry { offset, size, crc, .. } = *self.entry(number);
        let checksum = crc.map(decoded::crc32);
        Ok(match self.solid_size {
            _ if size == 0 => Payload::in_memory(Vec::new()),
            Some(whole) => Payload::new(self.members.decoded(0, whole), offset, size, checksum),
            None => Payload::new(self.members.decoded(number, size), 0, size, checksum),
        })
    }

    fn index_size(&self) -> u64 {
        let data = limits::total((0..self.len()).map(|entry| self.span(entry).1));
        self.members.streams.source.size().saturating_sub(data)
    }
}
