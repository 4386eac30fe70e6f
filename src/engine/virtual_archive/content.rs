//! What the ranges of a virtual archive hold, and how each kind is read.

use std::sync::Arc;

use super::spacing::Spacing;
use crate::disk::disk_file::{DiskFile, ReadAt};
use crate::error::Result;
use crate::format::Payload;
use crate::format::composed::{joined, overlap};
use crate::layer::{Archive, File};
use crate::tree::Folder;

/// What one range of a virtual archive holds.
#[derive(Clone)]
pub enum Content {
    /// All the bytes of a real archive, just as they lie on disk.
    Archive(Arc<Archive>),
    /// The entries of a real archive, each on pages of its own.
    Entries(Arc<SpacedEntries>),
    /// The checked content of one file of the tree.
    File(File),
    /// The path of an entry, a header that depends only on that path and the file, and then the file.
    Member(Vec<u8>, Payload, File),
    /// Any other bytes, with a key that only the same bytes can have.
    Keyed(Vec<u8>, Payload),
}

/// A value that is equal for two contents only if they have the same bytes.
///
/// An archive is identified by its address. Its range keeps it alive, so no other archive can get that
/// address.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Identity {
    Archive(usize),
    Entries(usize),
    File(u64),
    Member(Vec<u8>, u64),
    Key(Vec<u8>),
}

impl Content {
    pub(super) fn identity(&self) -> Identity {
        match self {
            Self::Archive(archive) => Identity::Archive(Arc::as_ptr(archive) as usize),
            Self::Entries(entries) => Identity::Entries(Arc::as_ptr(&entries.archive) as usize),
            Self::File(file) => Identity::File(file.version_id()),
            Self::Member(path, _, file) => Identity::Member(path.clone(), file.version_id()),
            Self::Keyed(key, _) => Identity::Key(key.clone()),
        }
    }

    pub(super) fn size(&self) -> u64 {
        match self {
            Self::Archive(archive) => archive.disk_files().iter().map(DiskFile::size).sum(),
            Self::Entries(entries) => entries.size,
            Self::File(file) => file.rough_size(),
            Self::Member(_, header, file) => header.size() + file.rough_size(),
            Self::Keyed(_, payload) => payload.size(),
        }
    }

    /// Fills `buffer`, which is zeroed. `on_entry` gets the path of each entry of
    /// [`Content::Entries`] that the read touches, if those paths were recorded.
    pub(super) fn read_at(
        &self,
        offset: u64,
        buffer: &mut [u8],
        on_entry: &dyn Fn(&[u8]),
    ) -> Result<()> {
        match self {
            Self::Archive(archive) => {
                let mut start = 0;
                for source in archive.disk_files() {
                    if let Some((within, part)) = overlap(start, source.size(), offset, buffer) {
                        source.read_at(within, part)?;
                    }
                    start += source.size();
                }
                Ok(())
            }
            Self::Entries(entries) => entries.read_at(offset, buffer, on_entry),
            Self::File(file) => file.read_checked(&file.open()?, offset, buffer),
            Self::Member(_, header, file) => {
                joined(header.clone(), file.self_checking()?).read_at(offset, buffer)
            }
            Self::Keyed(_, payload) => payload.read_at(offset, buffer),
        }
    }
}

/// All entries of a real archive in their stored form, with gaps between them.
///
/// The gaps keep a damaged entry from failing a read of its neighbour, and let a trace tell which entry
/// a page belongs to. One range for a whole archive costs 12 bytes an entry.
pub struct SpacedEntries {
    archive: Arc<Archive>,
    /// The offset of each entry within the range.
    offsets: Vec<u64>,
    /// The numbers of the entries, sorted by their offsets.
    order: Vec<u32>,
    /// The path of each entry. It is empty unless reads are traced.
    paths: Vec<Vec<u8>>,
    size: u64,
    checks: bool,
}

impl SpacedEntries {
    /// Lays the entries out in the order that they have on disk. `traced` is the archive's tree, if
    /// reads of its entries are to be traced. With `checks`, an entry must pass its checksum before any
    /// of its bytes is served.
    pub(super) fn new(
        archive: &Arc<Archive>,
        spacing: Spacing,
        traced: Option<&Folder>,
        checks: bool,
    ) -> Self {
        let mut order: Vec<u32> = (0..archive.len() as u32).collect();
        order.sort_by_cached_key(|&entry| archive.span(entry as usize).0);
        let mut offsets = vec![0; archive.len()];
        let mut size = 0;
        for &entry in &order {
            let offset = spacing.next_offset(size);
            offsets[entry as usize] = offset;
            size = offset.saturating_add(archive.span(entry as usize).1).min(i64::MAX as u64);
        }

        let mut paths = Vec::new();
        if let Some(tree) = traced {
            paths.resize(archive.len(), Vec::new());
            for (path, file) in tree.files(b"") {
                if let Some(entry) = file.entry() {
                    paths[entry] = path;
                }
            }
        }
        Self { archive: archive.clone(), offsets, order, paths, size, checks }
    }

    /// The offset of an entry within the range.
    pub fn offset_of(&self, entry: usize) -> u64 {
        self.offsets[entry]
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8], on_entry: &dyn Fn(&[u8])) -> Result<()> {
        let stored_size = |entry: u32| self.archive.span(entry as usize).1;
        let ends_before =
            |&entry: &u32| self.offsets[entry as usize] + stored_size(entry) <= offset;
        let first = self.order.partition_point(ends_before);
        for &entry in &self.order[first..] {
            let start = self.offsets[entry as usize];
            if start >= offset + buffer.len() as u64 {
                break;
            }
            if let Some((within, part)) = overlap(start, stored_size(entry), offset, buffer) {
                if let Some(path) = self.paths.get(entry as usize) {
                    on_entry(path);
                }
                self.read_entry(entry, within, part)?;
            }
        }
        Ok(())
    }

    fn read_entry(&self, entry: u32, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let file = File::Packed(self.archive.clone(), entry);
        let (position, stored_size) = self.archive.span(entry as usize);
        let is_stored_plain = stored_size == file.rough_size();
        if is_stored_plain && self.checks {
            return file.read_checked(&file.open()?, offset, buffer);
        }
        if is_stored_plain {
            return file.open()?.read_at(offset, buffer);
        }
        // The game unwraps such an entry itself, so the entry is unwrapped here only to be checked.
        if self.checks {
            file.read_checked(&file.open()?, 0, &mut [])?;
        }
        self.archive.disk_files()[0].read_at(position + offset, buffer)
    }
}
