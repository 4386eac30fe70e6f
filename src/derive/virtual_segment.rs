//! A volume in one segment that exists only as a map onto other files.
//!
//! The game reads the index once, and then opens the segment again by path for every read. So an
//! offset never changes its meaning: the address space only grows, and all versions share it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::RwLock;

use crate::disk::source::{ReadAt, Source};
use crate::disk::stamp::Stamp;
use crate::disk::{Disk, VisitedPaths};
use crate::error::{Error, Result};
use crate::format::Payload;
use crate::layer::loose::descriptors;
use crate::layer::{Archive, File, Opening};
use crate::volume::artifact::Span;
use crate::volume::{self, NameHash, Record, writer};

/// Ranges never share a page, so that one whose bytes are gone does not fail its neighbours.
const PAGE: u64 = 16 << 10;
/// The index has room for twice the entries that the game has, and this many more.
const SPARE_ENTRIES: u64 = 65_536;
/// So large that the loader expects no second segment.
const SEGMENT_SIZE: u64 = 1 << 40;

/// What a range of the address space shows.
#[derive(Clone)]
pub enum Content {
    /// All the payloads of a volume, at their own offsets.
    Volume(Arc<Archive>),
    File(File),
    /// A payload in the build artifact at this real path, which must still have this stamp.
    Artifact(PathBuf, Stamp, Span),
}

/// Equal for two contents that are sure to have the same bytes.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    /// Its address. A range keeps the archive alive, so no other can get that.
    Volume(usize),
    File(u64),
    Artifact(PathBuf, i64, u64),
}

impl Content {
    fn size(&self) -> u64 {
        match self {
            Self::Volume(archive) => archive.sources().iter().map(Source::size).sum(),
            Self::File(file) => file.rough_size(),
            Self::Artifact(.., span) => span.size,
        }
    }
}

/// One range of the address space.
struct Range {
    content: Content,
    size: u64,
    /// Keeps a loose file's bytes for the running game, though an editor replaces the file.
    _descriptor: Option<Arc<Source>>,
    /// Set once an artifact's payload has passed its checksum.
    is_sound: OnceLock<()>,
}

#[derive(Default)]
struct Ranges {
    by_offset: BTreeMap<u64, Arc<Range>>,
    offsets: HashMap<Identity, u64>,
    end: u64,
}

/// Where each payload lies that any version has had. The lock is not held while one is read.
pub struct AddressSpace {
    path: PathBuf,
    disk: Disk,
    metadata_size: u64,
    ranges: RwLock<Ranges>,
}

impl AddressSpace {
    /// For a game whose own volume, at `path`, has `count` entries.
    pub fn new(path: &Path, disk: Disk, count: usize) -> Self {
        let room = volume::HEADER_SIZE + (2 * count as u64 + SPARE_ENTRIES) * volume::RECORD_SIZE;
        let metadata_size = room.next_multiple_of(PAGE);
        let ranges = RwLock::new(Ranges { end: metadata_size, ..Ranges::default() });
        Self { path: path.into(), disk, metadata_size, ranges }
    }

    pub fn most_entries(&self) -> usize {
        ((self.metadata_size - volume::HEADER_SIZE) / volume::RECORD_SIZE) as usize
    }

    /// The offset and size of `content`, which is appended unless it is there already.
    pub fn place(&self, content: Content) -> (u64, u64) {
        let identity = match &content {
            Content::Volume(archive) => Identity::Volume(Arc::as_ptr(archive) as usize),
            Content::File(file) => Identity::File(file.serial()),
            Content::Artifact(path, stamp, span) => {
                Identity::Artifact(path.clone(), stamp.changed, span.position)
            }
        };
        let (mut ranges, size) = (self.ranges.write(), content.size());
        if let Some(&offset) = ranges.offsets.get(&identity) {
            return (offset, size);
        }
        let offset = ranges.end.next_multiple_of(PAGE);
        let _descriptor = match &content {
            Content::File(File::Loose(file))
                if ranges.by_offset.len() < descriptors::limit() / 8 =>
            {
                file.descriptor(Opening::Unread).ok()
            }
            _ => None,
        };
        if size != 0 {
            ranges.by_offset.insert(
                offset,
                Arc::new(Range { content, size, _descriptor, is_sound: OnceLock::new() }),
            );
        }
        ranges.offsets.insert(identity, offset);
        ranges.end = offset.saturating_add(size).min(i64::MAX as u64);
        (offset, size)
    }

    /// A version of the segment. `records` is called when its index is first read.
    pub fn version(
        self: &Arc<Self>,
        records: impl Fn() -> Vec<Record> + Send + Sync + 'static,
    ) -> Payload {
        let size = self.ranges.read().end;
        let segment = Segment {
            space: self.clone(),
            size,
            records: Box::new(records),
            head: OnceLock::new(),
        };
        Payload::new(Arc::new(segment), 0, size, None)
    }

    fn read_range(&self, range: &Range, offset: u64, buffer: &mut [u8]) -> Result<()> {
        match &range.content {
            Content::Volume(archive) => {
                archive.volume().ok_or_else(Error::changed)?.data().read_at(offset, buffer)
            }
            Content::File(file) => file.read_checked(&file.open()?, offset, buffer),
            Content::Artifact(path, stamp, span) => {
                let source = self.disk.open(path, &mut VisitedPaths::new())?;
                if !source.stamp().same_state(stamp) {
                    return Err(Error::changed().at(path));
                }
                let payload = span.payload(Arc::new(source));
                if range.is_sound.get().is_none() {
                    payload.verify()?;
                    range.is_sound.get_or_init(|| ());
                }
                payload.read_at(offset, buffer)
            }
        }
    }
}

pub fn record(hash: NameHash, (offset, size): (u64, u64)) -> Record {
    Record { hash, offset: offset.into(), size: size.into() }
}

/// One version of the segment: an index of its own, and the shared address space up to `size`.
struct Segment {
    space: Arc<AddressSpace>,
    size: u64,
    records: Box<dyn Fn() -> Vec<Record> + Send + Sync>,
    head: OnceLock<Vec<u8>>,
}

impl ReadAt for Segment {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        let (space, end) = (&self.space, position + buffer.len() as u64);
        buffer.fill(0);
        if position < space.metadata_size {
            let head = || {
                writer::head(
                    (self.records)(),
                    SEGMENT_SIZE.max(self.size),
                    space.metadata_size,
                    self.size,
                )
            };
            let rest = self.head.get_or_init(head).get(position as usize..).unwrap_or_default();
            let length = rest.len().min(buffer.len());
            buffer[..length].copy_from_slice(&rest[..length]);
        }
        let ranges = space.ranges.read();
        let touched = ranges
            .by_offset
            .range(..end)
            .rev()
            .take_while(|(start, it)| **start + it.size > position);
        let touched: Vec<_> = touched.map(|(&start, range)| (start, range.clone())).collect();
        drop(ranges);
        for (start, range) in touched {
            let (from, to) = (start.max(position), (start + range.size).min(end));
            space.read_range(
                &range,
                from - start,
                &mut buffer[(from - position) as usize..(to - position) as usize],
            )?;
        }
        Ok(())
    }

    fn path(&self) -> &Path {
        &self.space.path
    }
}
