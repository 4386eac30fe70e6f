//! RAR archives of version 1.5 and later, read with `rars`. A solid archive is one compressed stream. In any
//! other, each file is a stream of its own.

use std::cell::RefCell;
use std::io::{self, Write};
use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;

use rars::{
    Archive, ArchiveMember, ArchiveMemberDetail, ArchiveReadOptions, ArchiveReader, AttrSource,
    ExtractionDecision, rar15_40, rar50,
};

use super::links::{self, Link};
use super::piped::{self, Output};
use crate::disk::disk_file::{DiskFile, ReadAt};
use crate::error::{Error, Result, ensure};
use crate::format::decoded::{self, Cached, Cursor, Decoder, Streams};
use crate::format::encoding::Names;
use crate::format::{Fault, Format, OpenOptions, Payload, Reader};
use crate::limits;

/// A file up to this size is decoded in one call, with no thread.
const LARGEST_AT_ONCE: u64 = 8 << 20;
/// How large the program of a self-extractor may be.
const LARGEST_PROGRAM: usize = 4 << 20;
const MOST_SIGNATURES: usize = 100;
/// The type and the size of the block that starts an archive before RAR 5.
const MAIN_BLOCK: u8 = 0x73;
const OLD_MAIN_BLOCK_SIZE: usize = 13;
const LARGEST_FIRST_BLOCK: usize = 64 << 10;
/// These mark an earlier version of a file: a record in RAR 5, and a flag before that.
const VERSION_RECORD: u64 = 4;
const OLD_VERSION_FLAG: u16 = 0x800;
/// The kinds of redirection that are symbolic links. The others are hard links and copies.
const SYMBOLIC_LINKS: std::ops::RangeInclusive<u64> = 1..=3;

pub static FORMAT: Format = Format::general("rar", b"Rar!\x1a\x07", open);

/// An open RAR.
struct Rar {
    members: Arc<Cached<Members>>,
    /// The number of each entry's member. Earlier versions of a file are no entries.
    shown: Vec<usize>,
    lacks_end: bool,
    /// The size of all files together, if the archive is solid.
    solid_size: Option<u64>,
    guessed_name: Option<Vec<u8>>,
}

/// The archive as the library has it, and what is known of each of its members.
#[derive(Clone)]
struct Members {
    disk_file: Arc<DiskFile>,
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

pub fn is_self_extracting(disk_file: &DiskFile) -> bool {
    find_start(disk_file).is_some()
}

/// Where the archive starts. A self-extractor's program has the signature among its own constants, so only
/// one counts that is followed by a block with the right CRC.
fn find_start(disk_file: &DiskFile) -> Option<u64> {
    let head = disk_file.head(LARGEST_PROGRAM).ok()?;
    let starts_archive = |at: usize| match &head[at + FORMAT.magic.len()..] {
        [0, low, high, block @ ..] => {
            let [MAIN_BLOCK, _, _, size_low, size_high, ..] = *block else { return None };
            let size = usize::from(u16::from_le_bytes([size_low, size_high]));
            // RAR 2 keeps a comment within this block, and leaves that out of the CRC.
            let is_sound = |size: usize| {
                block.get(..size.saturating_sub(2)).is_some_and(|block| {
                    crc32fast::hash(block) as u16 == u16::from_le_bytes([*low, *high])
                })
            };
            Some(is_sound(size) || is_sound(OLD_MAIN_BLOCK_SIZE))
        }
        [1, 0, rest @ ..] => {
            let (crc, block) = rest.split_first_chunk()?;
            let mut content = block;
            let size = usize::try_from(take_number(&mut content)?).ok()?;
            let length = (block.len() - content.len()).checked_add(size)?;
            Some(
                size <= LARGEST_FIRST_BLOCK
                    && crc32fast::hash(block.get(..length)?) == u32::from_le_bytes(*crc),
            )
        }
        _ => None,
    };
    let start = memchr::memmem::find_iter(&head, FORMAT.magic)
        .take(MOST_SIGNATURES)
        .find(|&at| starts_archive(at) == Some(true))?;
    Some(start as u64)
}

/// Reads a number of RAR 5. Each byte has seven bits of it, and its top bit is set if another follows.
fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    let length = 1 + bytes.iter().take(9).position(|byte| byte & 0x80 == 0)?;
    let digits = bytes.split_off(..length)?;
    Some(digits.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7F)))
}

/// For each member, whether it is an earlier version of a file, as `rar -ver` keeps them. `unrar x` leaves
/// those out.
fn old_versions(archive: &Archive, disk_file: &DiskFile, start: u64) -> Result<Vec<bool>> {
    let has_version_record = |block: &rar50::BlockHeader| {
        let size = block.extra_area_size.unwrap_or(0);
        let mut extra = vec![0; size as usize];
        disk_file
            .read_at((start + block.data_range.start as u64).saturating_sub(size), &mut extra)?;
        let mut rest = &extra[..];
        while let Some(mut record) =
            take_number(&mut rest).and_then(|size| rest.split_off(..size as usize))
        {
            if take_number(&mut record) == Some(VERSION_RECORD) {
                return Ok(true);
            }
        }
        Ok(false)
    };
    match archive {
        Archive::Rar50Plus(archive) => {
            archive.files().map(|file| has_version_record(&file.block)).collect()
        }
        Archive::Rar15To40(archive) => {
            Ok(archive.files().map(|file| file.block.flags & OLD_VERSION_FLAG != 0).collect())
        }
        _ => Ok(Vec::new()),
    }
}

/// Whether the archive lacks the block that should end it. RAR writes that block from version 3 on.
fn lacks_end(archive: &Archive) -> bool {
    match archive {
        Archive::Rar50Plus(archive) => !matches!(archive.blocks.last(), Some(rar50::Block::End(_))),
        Archive::Rar15To40(archive) => {
            archive.files().any(|file| file.unp_ver >= 29)
                && !archive.blocks.iter().any(|block| matches!(block, rar15_40::Block::End(_)))
        }
        _ => false,
    }
}

fn read_options() -> ArchiveReadOptions<'static> {
    ArchiveReadOptions::new()
        .with_max_header_count(limits::ENTRIES)
        .with_max_header_bytes(limits::NAME_BYTES)
        .with_rar50_dictionary_size_limit(limits::DECODER_BYTES)
}

fn failure(error: rars::Error, disk_file: &DiskFile) -> Error {
    use rars::ErrorKind;
    if let Err(changed) = disk_file.ensure_intact() {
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

fn open(disk_file: DiskFile, options: &OpenOptions) -> Result<Box<dyn Reader>> {
    let disk_file = Arc::new(disk_file);
    let start = if disk_file.head(FORMAT.magic.len())? == FORMAT.magic {
        0
    } else {
        find_start(&disk_file).unwrap_or(0)
    };
    let input = Cursor::new(disk_file.clone(), start, disk_file.size() - start);
    let archive = ArchiveReader::read_reader_with_options(input, read_options());
    let archive = archive.map_err(|error| failure(error, &disk_file))?;
    let (is_solid, is_a_part) = match &archive {
        Archive::Rar15To40(archive) => (archive.main.is_solid(), archive.main.is_volume()),
        Archive::Rar50Plus(archive) => (archive.main.is_solid(), archive.main.is_volume()),
        _ => (true, false),
    };
    ensure!(!is_a_part, unsupported, "{}", decoded::SPLIT);
    // Before RAR 5, a switch could leave that block out, so only `verify` objects there.
    let lacks_end = lacks_end(&archive);
    if lacks_end && matches!(archive, Archive::Rar50Plus(_)) {
        return Err(Error::cut_off(
            "cut off: a RAR that ends too soon; if it is a download, fetch it again",
        ));
    }
    let old_versions = old_versions(&archive, &disk_file, start)?;
    let is_solid = is_solid || archive.members().any(|member| member.is_solid());

    let mut names = Names::new(options)?;
    let mut entries = Vec::new();
    let mut links = Vec::new();
    let mut stored_links = Vec::new();
    let mut offset = 0u64;
    let mut shown = Vec::new();
    for (number, member) in archive.members().enumerate() {
        let meta = &member.meta;
        let entry = shown.len();
        if old_versions.get(number) != Some(&true) {
            shown.push(number);
        }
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
        links.pop_if(|link| link.entry == shown.len());
        stored_links.pop_if(|link| *link == shown.len());
    }
    let members =
        Members { disk_file, archive: Arc::new(archive), entries: entries.into(), is_solid };
    let solid_size = is_solid.then_some(offset);
    let rar = Rar {
        members: Cached::new(members),
        shown,
        lacks_end,
        solid_size,
        guessed_name: names.first_guess,
    };
    for entry in stored_links {
        links.push(Link::stored_in(&rar, entry)?);
    }
    Ok(links::follow(Box::new(rar), links))
}

impl Streams for Members {
    fn disk_file(&self) -> &dyn ReadAt {
        &*self.disk_file
    }

    fn start(&self, stream: usize) -> Result<Decoder> {
        let size = self.entries[stream].size;
        if self.is_solid || size > LARGEST_AT_ONCE {
            let members = self.clone();
            return piped::start("rar", move |output| members.decode(stream, output));
        }
        let options = read_options().with_max_member_output_bytes(size);
        let content = self.archive.read_member_at_with_options(stream, options);
        let content = content.map_err(|error| failure(error, &self.disk_file))?;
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
        outcome.map_err(|error| failure(error, &self.disk_file))?;
        Ok(output.release()?)
    }
}

impl Rar {
    fn entry(&self, entry: usize) -> &Entry {
        &self.members.streams.entries[self.shown[entry]]
    }
}

impl Reader for Rar {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn disk_files(&self) -> &[DiskFile] {
        std::slice::from_ref(&self.members.streams.disk_file)
    }

    fn len(&self) -> usize {
        self.shown.len()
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
        (entry as u64, self.entry(entry).packed_size.min(self.members.streams.disk_file.size()))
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
            None => Payload::new(self.members.decoded(self.shown[number], size), 0, size, checksum),
        })
    }

    fn faults(&self) -> Vec<Fault> {
        let cause = "it has no end block, so it may be cut off between two entries";
        Vec::from_iter(self.lacks_end.then_some(Fault { entry: None, cause }))
    }

    fn index_size(&self) -> u64 {
        let data = limits::total((0..self.len()).map(|entry| self.span(entry).1));
        self.members.streams.disk_file.size().saturating_sub(data)
    }
}
