//! The address space that all versions of one virtual archive share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, RwLock};

use super::content::{Content, Identity, SpacedEntries};
use super::spacing::Spacing;
use crate::disk::disk_file::{DiskFile, ReadAt};
use crate::error::Result;
use crate::format::Payload;
use crate::format::composed::overlap;
use crate::layer::loose::descriptors;
use crate::layer::{Archive, Context, File, Opening};
use crate::path;
use crate::tree::Stack;

/// One range of the address space.
struct Range {
    content: Content,
    size: u64,
    /// The path to give in a trace. It is empty unless reads are traced.
    traced_path: Vec<u8>,
    /// Keeps a loose file's bytes for the running game, even if an editor replaces the file.
    _descriptor: Option<Arc<DiskFile>>,
}

#[derive(Default)]
struct Ranges {
    by_offset: BTreeMap<u64, Arc<Range>>,
    offsets: HashMap<Identity, u64>,
    /// The results of `place_entries`, by the address of each archive.
    entries: HashMap<usize, (u64, Arc<SpacedEntries>)>,
    end: u64,
    /// How many of the ranges keep a file open.
    descriptor_count: usize,
}

/// The address space of one virtual archive: an optional prefix, room for an index, and then ranges of
/// content. Any thread may read it.
pub struct VirtualArchive {
    context: Arc<Context>,
    /// The name to give in an error.
    path: PathBuf,
    /// Where each version's index starts, and how much room is kept for the index there.
    index_start: u64,
    index_room: u64,
    spacing: Spacing,
    /// This lock is not held while a range is read.
    ranges: RwLock<Ranges>,
    /// The paths that the trace has already.
    traced: Mutex<HashSet<Vec<u8>>>,
}

impl VirtualArchive {
    /// Makes an archive at `path` in the tree. It starts with `prefix`, and then has `index_room` bytes
    /// for an index.
    pub fn new(
        context: &Arc<Context>,
        path: &[u8],
        prefix: Option<Payload>,
        index_room: u64,
        spacing: Spacing,
    ) -> Arc<Self> {
        let index_start = prefix.as_ref().map_or(0, Payload::size);
        let mut ranges = Ranges { end: index_start + index_room, ..Ranges::default() };
        if let Some(prefix) = prefix {
            let content = Content::Keyed(Vec::new(), prefix);
            let range =
                Range { content, size: index_start, traced_path: Vec::new(), _descriptor: None };
            ranges.by_offset.insert(0, Arc::new(range));
        }
        Arc::new(Self {
            context: context.clone(),
            path: path::to_os(path).into_owned().into(),
            index_start,
            index_room,
            spacing,
            ranges: RwLock::new(ranges),
            traced: Mutex::default(),
        })
    }

    pub fn index_room(&self) -> u64 {
        self.index_room
    }

    /// Returns the offset and the size of `content`, which is appended unless it is there already. A
    /// trace reports a read of the content as an open of `path`, unless that is empty.
    pub fn place(&self, path: &[u8], content: Content) -> (u64, u64) {
        let identity = content.identity();
        let size = content.size();
        let mut ranges = self.ranges.write();
        if let Some(&offset) = ranges.offsets.get(&identity) {
            return (offset, size);
        }
        let offset = self.spacing.next_offset(ranges.end);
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
            let traced_path = if self.context.options.traces { path.into() } else { Vec::new() };
            let range = Range { content, size, traced_path, _descriptor: descriptor };
            ranges.by_offset.insert(offset, Arc::new(range));
        }
        ranges.offsets.insert(identity, offset);
        ranges.end = offset.saturating_add(size).min(i64::MAX as u64);
        (offset, size)
    }

    /// Appends all entries of one of the stack's archives, unless they are there already. Returns the
    /// offset of their range, and their offsets within it.
    pub fn place_entries(
        &self,
        stack: &Stack,
        archive: &Arc<Archive>,
    ) -> (u64, Arc<SpacedEntries>) {
        let address = Arc::as_ptr(archive) as usize;
        let known = self.ranges.read().entries.get(&address).cloned();
        if let Some(known) = known {
            return known;
        }
        let options = &self.context.options;
        let tree = stack.layer(archive.layer).and_then(|layer| stack.archive_tree(layer));
        let traced = tree.filter(|_| options.traces).map(|tree| &**tree);
        let checks = !options.skips_checks;
        let entries = Arc::new(SpacedEntries::new(archive, self.spacing, traced, checks));
        let (offset, _) = self.place(b"", Content::Entries(entries.clone()));
        self.ranges.write().entries.insert(address, (offset, entries.clone()));
        (offset, entries)
    }

    /// Makes sure that the next version has at least this size.
    pub fn grow_to(&self, size: u64) {
        let mut ranges = self.ranges.write();
        ranges.end = ranges.end.max(size);
    }

    /// The size that the next version will have. It ends with padding, so that an index can follow.
    pub fn size(&self) -> u64 {
        self.spacing.next_offset(self.ranges.read().end)
    }

    /// Makes a version that has all that was placed so far. When its index is first read, `make_index`
    /// is called with the version's size.
    pub fn version(
        self: &Arc<Self>,
        make_index: impl Fn(u64) -> Vec<u8> + Send + Sync + 'static,
    ) -> Payload {
        let size = self.size();
        let make_index = Box::new(make_index);
        let version = Version { archive: self.clone(), size, make_index, index: OnceLock::new() };
        Payload::new(Arc::new(version), 0, size, None)
    }

    /// Tells the trace that the game has read the entry at `path`, unless it was told before.
    fn trace_read(&self, path: &[u8]) {
        if !path.is_empty()
            && let Some(record) = self.context.on_entry_read.get()
            && self.traced.lock().insert(path.into())
        {
            record(path);
        }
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
                self.archive.trace_read(&range.traced_path);
                range.content.read_at(within, part, &|path| self.archive.trace_read(path))?;
            }
        }
        Ok(())
    }

    fn path(&self) -> &Path {
        &self.archive.path
    }
}
