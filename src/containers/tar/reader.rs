//! Opens a tar, and gives its members' content.

use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use foldhash::HashMap;

use super::compression::{Compression, Stream};
use super::headers::{BLOCK, Input, Kind, Member, Walk, failure, is_header};
use crate::containers::links::{self, Link};
use crate::disk::disk_file::{DiskFile, ReadAt};
use crate::error::{Error, Result};
use crate::format::decoded::{self, Cached, Cursor, Streams};
use crate::format::encoding::Names;
use crate::format::{Format, OpenOptions, Payload, Reader};
use crate::{limits, path};

/// An empty tar is one record of zeros, which is seldom larger than this.
const LARGEST_EMPTY: usize = 1 << 20;

pub static FORMAT: Format = Format::general("tar", b"", open);

/// An open tar.
struct Tar {
    stream: Arc<Cached<Stream>>,
    /// The size of the whole tar, once it is decompressed.
    size: u64,
    entries: Vec<Member>,
    guessed_name: Option<Vec<u8>>,
}

/// Whether the file is a tar, or is compressed as one may be.
pub fn is_one(disk_file: &DiskFile) -> bool {
    let is_all_zeros = |head: Vec<u8>| {
        (BLOCK..=LARGEST_EMPTY).contains(&head.len()) && head.iter().all(|&byte| byte == 0)
    };
    Compression::of(disk_file) != Compression::None
        || disk_file.head(BLOCK).is_ok_and(|head| is_header(&head))
        || (path::has_extension(path::bytes(disk_file.path()), "tar")
            && disk_file.head(LARGEST_EMPTY + 1).is_ok_and(is_all_zeros))
}

fn open(disk_file: DiskFile, options: &OpenOptions) -> Result<Box<dyn Reader>> {
    let is_a_part = decoded::is_named_like_a_part(disk_file.path());
    let stream =
        Stream { compression: Compression::of(&disk_file), disk_file: Arc::new(disk_file) };
    let mut names = Names::new(options)?;
    let (entries, size) = read_members(&stream, &mut names).map_err(|error| {
        if is_a_part && error.is_cut_off() { Error::unsupported(decoded::SPLIT) } else { error }
    })?;
    let mut links = Vec::new();
    for (entry, member) in entries.iter().enumerate() {
        if let Kind::SymbolicLink(target) | Kind::HardLink(target) = &member.kind {
            let is_from_top = matches!(member.kind, Kind::HardLink(_));
            links.push(Link { entry, target: names.keep_or_decode(target), is_from_top });
        }
    }
    let tar = Tar { stream: Cached::new(stream), size, entries, guessed_name: names.first_guess };
    Ok(links::follow(Box::new(tar), links))
}

/// Returns the members that `tar x` would leave, and the size of the decompressed tar.
///
/// A tar is updated by appending, so a member replaces an earlier one of its path. A hard link gets what its
/// target is at that point, and keeps that if the target is replaced later.
fn read_members(stream: &Stream, names: &mut Names) -> Result<(Vec<Member>, u64)> {
    let mut walk = Walk::new(input_of(stream)?);
    let mut members: Vec<Option<Member>> = Vec::new();
    let mut index_by_path = HashMap::default();
    let mut name_bytes = 0;
    while let Some(mut member) = walk.next_member()? {
        let name = names.keep_or_decode(&member.name);
        name_bytes += name.len() as u64;
        limits::check_entries(members.len() as u64)?;
        limits::check_path_length(name.len())?;
        limits::check_name_bytes(name_bytes)?;
        if let Kind::HardLink(target) = &member.kind
            && let Some(&index) = index_by_path.get(&path::normalise(&names.keep_or_decode(target)))
            && let Some(Some(linked)) = members.get::<usize>(index)
        {
            member = linked.clone();
        }
        if let Kind::SymbolicLink(target) | Kind::HardLink(target) = &member.kind {
            name_bytes += target.len() as u64;
        }
        if let Some(replaced) = index_by_path.insert(path::normalise(&name), members.len()) {
            members[replaced] = None;
        }
        members.push((member.kind != Kind::Special).then_some(Member { name, ..member }));
    }
    let size = walk.finish()?.unwrap_or(stream.disk_file.size());
    Ok((members.into_iter().flatten().collect(), size))
}

fn input_of(stream: &Stream) -> Result<Input> {
    if stream.compression == Compression::None {
        return Ok(Input::Plain(Cursor::new(stream.disk_file.clone(), 0, stream.disk_file.size())));
    }
    let mut head = Vec::new();
    stream.start(0)?.take(BLOCK as u64).read_to_end(&mut head).map_err(failure)?;
    if !is_header(&head) && head != [0; BLOCK] {
        return Err(
            Error::unsupported("one compressed file, and no tar").hint("decompress it first")
        );
    }
    stream.start(0).map(Input::Compressed)
}

impl Reader for Tar {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn disk_files(&self) -> &[DiskFile] {
        std::slice::from_ref(&self.stream.streams.disk_file)
    }

    fn len(&self) -> usize {
        self.entries.len()
    }

    fn path(&self, entry: usize) -> Option<&[u8]> {
        Some(&self.entries[entry].name)
    }

    fn is_folder(&self, entry: usize) -> bool {
        self.entries[entry].kind == Kind::Folder
    }

    fn is_executable(&self, entry: usize) -> bool {
        self.entries[entry].is_executable
    }

    fn modified(&self, entry: usize) -> Option<SystemTime> {
        let seconds = self.entries[entry].seconds.filter(|&seconds| seconds != 0)?;
        UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
    }

    fn guessed_name(&self) -> Option<&[u8]> {
        self.guessed_name.as_deref()
    }

    /// All files of a compressed tar have the whole of it as their span.
    fn span(&self, entry: usize) -> (u64, u64) {
        match self.stream.streams.compression {
            Compression::None => (self.entries[entry].position, self.entries[entry].stored_size),
            _ => (0, self.stream.streams.disk_file.size()),
        }
    }

    fn size(&self, entry: usize) -> u64 {
        let member = &self.entries[entry];
        member.sparse.as_ref().map_or(member.stored_size, |map| map.size)
    }

    fn open(&self, entry: usize) -> Result<Payload> {
        let member = &self.entries[entry];
        let store = match self.stream.streams.compression {
            Compression::None => self.stream.streams.disk_file.clone(),
            _ => self.stream.decoded(0, self.size),
        };
        let stored = Payload::new(
            store,
            member.position,
            member.stored_size,
            member.crc.map(decoded::crc32),
        );
        Ok(match &member.sparse {
            Some(map) => map.expand(stored),
            None => stored,
        })
    }

    fn index_size(&self) -> u64 {
        match self.stream.streams.compression {
            Compression::None => self
                .size
                .saturating_sub(limits::total(self.entries.iter().map(|entry| entry.stored_size))),
            _ => 0,
        }
    }
}
