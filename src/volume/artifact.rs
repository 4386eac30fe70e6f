//! Build artifacts: `.nwba` files of both versions, `.nwbobj` cache files, and `assets.list`.

use std::hash::Hasher;
use std::sync::Arc;

use fnv::FnvHasher;
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::{NameHash, fnv64};
use crate::disk::disk_file::{DiskFile, ReadAt};
use crate::error::{At, Error, Result, ensure};
use crate::format::{Checksum, Digest, Payload};
use crate::limits;

pub const LIST_NAME: &str = "assets.list";
const MAGIC: &[u8; 4] = b"NWBA";
const OBJECT_MAGIC: &[u8; 4] = b"NBJO";

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct HeaderV1 {
    magic: [u8; 4],
    version: U32,
    name: NameHash,
    size: U64,
    checksum: U64,
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct HeaderV2 {
    magic: [u8; 4],
    version: U16,
    header_size: U16,
    flags: U32,
    count: U32,
    opaque: [u8; 32],
    body_size: U64,
    body_checksum: U64,
}

/// The path text, the payload's size and checksum, and the payload follow it.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct EntryV2 {
    sub_index: U32,
    kind: NameHash,
    name: NameHash,
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct ObjectHeader {
    magic: [u8; 4],
    version: U16,
    header_size: U16,
    kind: NameHash,
    size: U64,
    checksum: U64,
    cook_key: U64,
}

/// A range of the file with its 64-bit FNV-1a.
#[derive(Clone, Copy)]
pub struct Span {
    pub position: u64,
    pub size: u64,
    pub checksum: u64,
}

impl Span {
    pub fn payload(self, artifact: Arc<DiskFile>) -> Payload {
        let checksum = Checksum::new(self.checksum.into(), || Box::new(FnvHasher::default()));
        Payload::new(artifact, self.position, self.size, Some(checksum))
    }
}

impl Digest for FnvHasher {
    fn update(&mut self, piece: &[u8]) {
        self.write(piece);
    }

    fn value(&self) -> u128 {
        self.finish().into()
    }
}

/// One asset in an artifact.
pub struct Entry {
    pub hash: NameHash,
    /// Only if the artifact has text that hashes to `hash`.
    pub path: Option<Vec<u8>>,
    pub payload: Span,
}

/// What one artifact file holds, less the payloads themselves.
#[derive(Default)]
pub struct Artifact {
    /// None in a `.nwbobj`, which carries no name.
    pub entries: Vec<Entry>,
    /// A further range with a checksum: the body of version 2, or the payload of a `.nwbobj`.
    pub body: Option<Span>,
}

pub fn has_magic(head: &[u8]) -> bool {
    head.starts_with(MAGIC) || head.starts_with(OBJECT_MAGIC)
}

/// Reads all but the payloads.
pub fn read(source: &DiskFile) -> Result<Artifact> {
    let mut cursor = Cursor { source, position: 0 };
    let head = source.head(6)?;
    match head.split_first_chunk::<4>() {
        Some((MAGIC, [1, 0])) => read_v1(&mut cursor),
        Some((MAGIC, [2, 0])) => read_v2(&mut cursor),
        Some((OBJECT_MAGIC, [2, 0])) => read_object(&mut cursor),
        Some((MAGIC | OBJECT_MAGIC, &[low, high])) => Err(Error::unsupported(format!(
            "artifact version {} is unsupported",
            u16::from_le_bytes([low, high])
        ))),
        _ => Err(Error::corrupt("not a build artifact: its magic is wrong or cut off")),
    }
    .and_then(|artifact| {
        let rest = source.size() - cursor.position;
        ensure!(rest == 0, corrupt, "{rest} bytes follow its last payload");
        let nameless = artifact.entries.iter().any(|entry| entry.hash.is_null());
        ensure!(!nameless, corrupt, "its name hash is all zeros");
        Ok(artifact)
    })
    .at(source.path())
}

fn read_v1(cursor: &mut Cursor) -> Result<Artifact> {
    let header: HeaderV1 = cursor.take()?;
    ensure!(header.version == 1, unsupported, "artifact version {} is unsupported", header.version);
    let payload = cursor.span(header.size, header.checksum)?;
    Ok(Artifact { entries: vec![Entry { hash: header.name, path: None, payload }], body: None })
}

fn read_v2(cursor: &mut Cursor) -> Result<Artifact> {
    let header: HeaderV2 = cursor.take()?;
    let consistent = u64::from(header.header_size.get()) == cursor.position
        && header.body_size == cursor.source.size() - cursor.position
        && header.count != 0;
    ensure!(consistent, corrupt, "cut off, or its header is inconsistent");
    limits::check_entries(header.count.get().into())?;
    let body = { *cursor }.span(header.body_size, header.body_checksum)?;
    let _source_path = cursor.text()?;
    let mut entries = Vec::new();
    for _ in 0..header.count.get() {
        let hash = cursor.take::<EntryV2>()?.name;
        ensure!(!hash.is_null(), corrupt, "its name hash is all zeros");
        let path = Some(cursor.text()?).filter(|path| NameHash::of(path) == hash);
        let size = cursor.take()?;
        let checksum = cursor.take()?;
        entries.push(Entry { hash, path, payload: cursor.span(size, checksum)? });
    }
    Ok(Artifact { entries, body: Some(body) })
}

fn read_object(cursor: &mut Cursor) -> Result<Artifact> {
    let header: ObjectHeader = cursor.take()?;
    let size = header.header_size.get();
    ensure!(u64::from(size) == cursor.position, corrupt, "its header claims {size} bytes");
    Ok(Artifact { entries: vec![], body: Some(cursor.span(header.size, header.checksum)?) })
}

#[derive(Clone, Copy)]
struct Cursor<'a> {
    source: &'a DiskFile,
    position: u64,
}

impl Cursor<'_> {
    /// Passes over `size` bytes, and returns where they start.
    fn advance(&mut self, size: u64) -> Result<u64> {
        let start = self.position;
        ensure!(self.source.holds(start, size), corrupt, "cut off: {size} bytes due at {start}");
        self.position += size;
        Ok(start)
    }

    fn take<T: FromBytes + IntoBytes>(&mut self) -> Result<T> {
        let mut value = <T as FromZeros>::new_zeroed();
        self.source.read_at(self.advance(size_of::<T>() as u64)?, value.as_mut_bytes())?;
        Ok(value)
    }

    fn text(&mut self) -> Result<Vec<u8>> {
        let length = self.take::<U32>()?.get() as usize;
        let start = self.advance(length as u64)?;
        limits::check_path_length(length)?;
        let mut text = vec![0; length];
        self.source.read_at(start, &mut text)?;
        Ok(text)
    }

    fn span(&mut self, size: U64, checksum: U64) -> Result<Span> {
        Ok(Span { position: self.advance(size.get())?, size: size.get(), checksum: checksum.get() })
    }
}

/// What precedes the payload in a version 1 artifact.
pub fn header(name: NameHash, size: u64, checksum: u64) -> Vec<u8> {
    let version = 1.into();
    let size = size.into();
    let checksum = checksum.into();
    HeaderV1 { magic: *MAGIC, version, name, size, checksum }.as_bytes().into()
}

/// The name of a version 1 artifact, with the cook key of the default configuration.
pub fn file_name(slot: u64, kind: &str, size: u64, checksum: u64) -> String {
    let cook_key = fnv64(&[
        &1u32.to_le_bytes(),
        &2u16.to_le_bytes(),
        &fnv64(&[b"default"]).to_le_bytes(),
        NameHash::of(kind.as_bytes()).as_bytes(),
        &size.to_le_bytes(),
        &checksum.to_le_bytes(),
    ]);
    format!("{slot:016x}{checksum:016x}{cook_key:016x}.nwba")
}

/// The paths in an `assets.list`, with `/` between their parts.
pub fn parse_list(text: &str) -> Result<Vec<String>> {
    let parse = |(at, line): (usize, &str)| {
        ensure!(
            !line.trim().is_empty() && !line.contains('\0'),
            corrupt,
            "line {} is blank or has a NUL, which the engine refuses too",
            at + 1
        );
        Ok(line.trim().replace('\\', "/"))
    };
    text.lines().enumerate().map(parse).collect()
}
