//! A virtual archive: an index in memory, over payloads that stay where they are in the layers.
//!
//! A game reads its archive's index once, and then opens the archive again by path for each file. So
//! an offset must never change its meaning. New content is only ever appended, and all versions of the
//! archive share one address space. Only the index differs from one version to the next.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use foldhash::HashMap;
use parking_lot::RwLock;

use crate::disk::source::{ReadAt, Source};
use crate::error::Result;
use crate::format::Payload;
use crate::format::composed::{joined, overlap};
use crate::layer::loose::descriptors;
use crate::layer::{Archive, DerivedFile, File, Input, Layer, LayerId, LooseFolder, Opening};
use crate::path;
use crate::tree::Stack;

/// Two ranges never share a page of this size, so one whose bytes are gone cannot fail its neighbour.
pub const PAGE: u64 = 16 << 10;

/// What one range of a virtual archive shows.
#[derive(Clone)]
pub enum Content {
    /// All the bytes of a real archive, just as they lie on disk.
    Archive(Arc<Archive>),
    /// The checked content of one file of the tree.
    File(File),
    /// The path of an entry, a header that depends only on that and the file, and then the file.
    Member(Vec<u8>, Payload, File),
    /// Any other bytes, with a key that only the same bytes can have.
    Keyed(Vec<u8>, Payload),
}

/// This is equal for two contents only if they have the same bytes.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    /// The archive's address. Its range keeps it alive, so no other archive can get that address.
    Archive(usize),
    File(u64),
    Member(Vec<u8>, u64),
    Key(Vec<u8>),
}

impl Content {
    fn identity(&self) -> Identity {
        match self {
            Self::Archive(archive) => Identity::Archive(Arc::as_ptr(archive) as usize),
            Self::File(file) => Identity::File(file.serial()),
            Self::Member(path, _, file) => Identity::Member(path.clone(), file.serial()),
            Self::Keyed(key, _) => Identity::Key(key.clone()),
        }
    }

    fn size(&self) -> u64 {
        match self {
            Self::Archive(archive) => archive.sources().iter().map(Source::size).sum(),
            Self::File(file) => file.rough_size(),
            Self::Member(_, header, file) => header.size() + file.rough_size(),
            Self::Keyed(_, payload) => payload.size(),
        }
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        match self {
            Self::Archive(archive) => {
                let mut start = 0;
                for source in archive.sources() {
                    if let Some((within, part)) = overlap(start, source.size(), offset, buffer) {
                        source.read_at(within, part)?;
                    }
                    start += source.size();
                }
                Ok(())
            }
            Self::File(file) => file.read_checked(&file.open()?, offset, buffer),
            Self::Member(_, header, file) => {
                joined(header.clone(), file.self_checking()?).read_at(offset, buffer)
            }
            Self::Keyed(_, payload) => payload.read_at(offset, buffer),
        }
    }
}

/// One range of the address space.
struct Range {
    content: Content,
    size: u64,
    /// This keeps a loose file's bytes for the running game, even if an editor replaces the file.
    _descriptor: Option<Arc<Source>>,
}

#[derive(Default)]
struct Ranges {
    by_offset: BTreeMap<u64, Arc<Range>>,
    offsets: HashMap<Identity, u64>,
    end: u64,
    /// How many of the ranges keep a file open.
    descriptor_count: usize,
}

/// The address space that all versions of one virtual archive share.
pub struct VirtualArchive {
    /// The name to give in an error.
    path: PathBuf,
    /// Where each version's index starts, and how much room is kept for it there.
    index_start: u64,
    index_room: u64,
    /// This lock is not held while a range is read.
    ranges: RwLock<Ranges>,
}

impl VirtualArchive {
    /// Makes an archive at `path` in the tree. It starts with `prefix`, and then has `index_room` bytes
    /// for an index.
    pub fn new(path: &[u8], prefix: Option<Payload>, index_room: u64) -> Arc<Self> {
        let index_start = prefix.as_ref().map_or(0, Payload::size);
        let mut ranges = Ranges { end: index_start + index_room, ..Ranges::default() };
        if let Some(prefix) = prefix {
            let content = Content::Keyed(Vec::new(), prefix);
            let range = Range { content, size: index_start, _descriptor: None };
            ranges.by_offset.insert(0, Arc::new(range));
        }
        let path = path::to_os(path).into_owned().into();
        Arc::new(Self { path, index_start, index_room, ranges: RwLock::new(ranges) })
    }

    pub fn index_room(&self) -> u64 {
        self.index_room
    }

    /// Returns the offset and the size of `content`, which is appended unless it is there already.
    pub fn place(&self, content: Content) -> (u64, u64) {
        let identity = content.identity();
        let size = content.size();
        let mut ranges = self.ranges.write();
        if let Some(&offset) = ranges.offsets.get(&identity) {
            return (offset, size);
        }
        let offset = ranges.end.next_multiple_of(PAGE);
        let descriptor = match &content {
            Content::File(File::Loose(file)) | Content::Member(_, _, File::Loose(file))
                if ranges.descriptor_count < descriptors::limit() / 8 =>
            {
                ranges.descriptor_count += 1;
                file.descriptor(Opening::Unread).ok()
            }
            _ => None,
        };
        if size != 0 {
            let range = Range { content, size, _descriptor: descriptor };
            ranges.by_offset.insert(offset, Arc::new(range));
        }
        ranges.offsets.insert(identity, offset);
        ranges.end = offset.saturating_add(size).min(i64::MAX as u64);
        (offset, size)
    }

    /// Makes sure that the next version has at least this size.
    pub fn grow_to(&self, size: u64) {
        let mut ranges = self.ranges.write();
        ranges.end = ranges.end.max(size);
    }

    /// Makes a version that has all that was placed so far. When its index is first read, `make_index`
    /// is called with the version's size.
    pub fn version(
        self: &Arc<Self>,
        make_index: impl Fn(u64) -> Vec<u8> + Send + Sync + 'static,
    ) -> Payload {
        let size = self.ranges.read().end;
        let make_index = Box::new(make_index);
        let version = Version { archive: self.clone(), size, make_index, index: OnceLock::new() };
        Payload::new(Arc::new(version), 0, size, None)
    }
}

/// One version of a virtual archive: an index of its own, and the shared ranges up to `size`.
struct Version {
    archive: Arc<VirtualArchive>,
    size: u64,
    make_index: Box<dyn Fn(u64) -> Vec<u8> + Send + Sync>,
    index: OnceLock<Vec<u8>>,
}

impl ReadAt for Version {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        let VirtualArchive { index_start, index_room, ranges, .. } = &*self.archive;
        buffer.fill(0);
        if overlap(*index_start, *index_room, position, buffer).is_some() {
            let index = self.index.get_or_init(|| (self.make_index)(self.size));
            if let Some((within, part)) =
                overlap(*index_start, index.len() as u64, position, buffer)
            {
                index.read_at(within, part)?;
            }
        }
        let mut touched = Vec::new();
        for (&start, range) in ranges.read().by_offset.range(..position + buffer.len() as u64).rev()
        {
            if start + range.size <= position {
                break;
            }
            touched.push((start, range.clone()));
        }
        for (start, range) in touched {
            if let Some((within, part)) = overlap(start, range.size, position, buffer) {
                range.content.read_at(within, part)?;
            }
        }
        Ok(())
    }

    fn path(&self) -> &Path {
        &self.archive.path
    }
}

/// The state of the layers that a virtual archive was made from. While it stays equal, so does the archive.
#[derive(PartialEq)]
pub struct LayerStates(Vec<LayerState>);

enum LayerState {
    Archive((LayerId, u64)),
    Loose(Arc<LooseFolder>),
}

impl PartialEq for LayerState {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Archive(ours), Self::Archive(theirs)) => ours == theirs,
            (Self::Loose(ours), Self::Loose(theirs)) => Arc::ptr_eq(ours, theirs),
            _ => false,
        }
    }
}

impl LayerStates {
    /// Takes the state of every layer but the game's folder, whose files never go into the archive.
    pub fn of(stack: &Stack) -> Self {
        let mut states = Vec::new();
        for layer in stack.layers() {
            match layer {
                _ if Some(layer.id()) == stack.roles().game_folder => {}
                Layer::Archive(_) => states.push(LayerState::Archive(layer.paths_version())),
                Layer::Loose(loose) => states.push(LayerState::Loose(loose.root().clone())),
            }
        }
        Self(states)
    }
}

/// Makes one version of a virtual archive into a file. It is credited to the game's own archive `base`,
/// and every mod is an input of it.
pub fn derived_file(
    stack: &Stack,
    base: LayerId,
    payload: Payload,
    modified: SystemTime,
) -> DerivedFile {
    let mods = stack.layers().iter().map(Layer::id).filter(|&id| !stack.roles().is_the_games(id));
    let others = mods.map(|id| Input::new(id, b"")).collect();
    DerivedFile::new(payload, Input::new(base, b""), others, modified)
}
