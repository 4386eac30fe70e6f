//! The immutable snapshot of a loose folder, which a scan produces.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::chunked::ChunkedVec;
use crate::disk::VisitedPaths;
use crate::layer::File;
use crate::path;

/// One folder on disk with everything below it, as a scan saw it. A snapshot never changes. The
/// next scan reuses each subfolder and file that has not changed, so comparing two `Arc` pointers
/// shows whether anything differs.
pub struct LooseFolder {
    pub real: PathBuf,
    pub modified: SystemTime,
    pub mode: u16,
    /// The entries, in bytewise order of their names.
    pub entries: ChunkedVec<Entry>,
    /// An id that stays the same from one snapshot of the folder to the next, as long as no entry
    /// is added or removed. A merge can then reuse its list of names.
    pub listing_id: u64,
    /// Whether the folder is opaque, as in overlayfs: it hides the folders at the same path in
    /// lower layers.
    pub is_opaque: bool,
    /// Whether the folder holds a symbolic link, at any depth. A link's target can change with no
    /// event in this folder, so an update must examine such a folder even if no event names it.
    pub has_links: bool,
}

/// One name in a loose folder.
#[derive(Clone)]
pub struct Entry {
    pub name: Arc<[u8]>,
    pub item: Item,
    /// If the entry is a symbolic link, these are the real paths that resolving it went through. A
    /// change to any of them can change the entry.
    pub visited: Option<Arc<VisitedPaths>>,
}

/// What a name in a loose folder leads to.
#[derive(Clone)]
pub enum Item {
    File(File),
    Folder(Arc<LooseFolder>),
    /// A character device with which overlayfs marks a deleted name. arcfs's own whiteouts are
    /// empty files named `.wh.NAME`, and appear as `Item::File`.
    Whiteout,
    Skipped(Arc<Skipped>),
}

impl Item {
    pub fn folder(&self) -> Option<&Arc<LooseFolder>> {
        if let Self::Folder(folder) = self { Some(folder) } else { None }
    }
}

/// An entry of a loose folder that is left out of the tree with a warning, such as a dangling link
/// or a socket.
pub struct Skipped {
    pub path: PathBuf,
    pub cause: String,
    /// Whether the entry could not be read, so that it may be a folder whose files are now missing
    /// from the tree.
    pub is_unread: bool,
    pub was_reported: AtomicBool,
}

/// Calls `name` with every folder above each of the `visited` paths.
pub fn name_folders_above(visited: &VisitedPaths, name: &mut dyn FnMut(&Path)) {
    for folder in visited.iter().flat_map(|real| real.ancestors().skip(1)) {
        name(folder);
    }
}

impl LooseFolder {
    pub fn empty() -> Self {
        Self {
            real: PathBuf::new(),
            modified: UNIX_EPOCH,
            mode: 0o755,
            entries: Vec::new().into(),
            listing_id: crate::layer::ids::reserve_version_ids(1),
            is_opaque: false,
            has_links: false,
        }
    }

    /// Makes a folder that does not exist on disk, and whose only entry is `inner` under `name`. A
    /// placed layer is wrapped in such folders. The result keeps the listing id of `old`, which is
    /// its previous version.
    pub fn around(name: &[u8], inner: Arc<Self>, old: Option<&Arc<Self>>) -> Self {
        let empty = Self::empty();
        Self {
            modified: inner.modified,
            listing_id: old.map_or(empty.listing_id, |old| old.listing_id),
            entries: vec![Entry { name: name.into(), item: Item::Folder(inner), visited: None }]
                .into(),
            ..empty
        }
    }

    pub fn folder(&self, case: path::Case, name: &[u8]) -> Option<&Arc<Self>> {
        self.find_by(case, name)?.item.folder()
    }

    pub fn position(&self, name: &[u8]) -> Option<usize> {
        let at = self.entries.partition_point(|entry| *entry.name < *name);
        (at < self.entries.len() && *self.entries[at].name == *name).then_some(at)
    }

    pub fn find(&self, name: &[u8]) -> Option<&Entry> {
        self.position(name).map(|at| &self.entries[at])
    }

    /// The entry with exactly this name, or else the first entry whose name matches under the case
    /// rule.
    pub fn find_by(&self, case: path::Case, name: &[u8]) -> Option<&Entry> {
        match self.find(name) {
            None if case == path::Case::Insensitive => {
                self.entries.iter().find(|entry| case.same(&entry.name, name))
            }
            exact => exact,
        }
    }

    /// Calls `visitor` for every file at any depth, with the file's path joined to `prefix`.
    pub fn visit(&self, prefix: &[u8], visitor: &mut dyn FnMut(&[u8], &File)) {
        for entry in self.entries.iter() {
            match &entry.item {
                Item::File(file) => visitor(&path::join(prefix, &entry.name), file),
                Item::Folder(folder) => folder.visit(&path::join(prefix, &entry.name), visitor),
                Item::Whiteout | Item::Skipped(_) => {}
            }
        }
    }

    /// Calls `name` with each folder that must be watched to notice a change in this one.
    pub fn folders(&self, name: &mut dyn FnMut(&Path)) {
        name(&self.real);
        for entry in self.entries.iter() {
            if let Some(visited) = &entry.visited {
                name_folders_above(visited, name);
            }
            if let Item::Folder(folder) = &entry.item {
                folder.folders(name);
            }
        }
    }
}

impl Entry {
    pub fn is_same(&self, other: &Self) -> bool {
        let same_item = match (&self.item, &other.item) {
            (Item::File(a), Item::File(b)) => a.version_id() == b.version_id(),
            (Item::Folder(a), Item::Folder(b)) => Arc::ptr_eq(a, b),
            (Item::Skipped(a), Item::Skipped(b)) => Arc::ptr_eq(a, b),
            (Item::Whiteout, Item::Whiteout) => true,
            _ => false,
        };
        same_item && self.name == other.name && self.visited == other.visited
    }

    /// Whether this entry would win or lose against other layers just as `old` does, though its
    /// content may differ. If so, the merge can swap it in without being redone.
    pub fn is_a_version_of(&self, old: &Self) -> bool {
        let is_alike = match (&self.item, &old.item) {
            // A file named `.wh.NAME` is a whiteout only while it is empty, so any edit to it can
            // change the merge.
            (Item::File(_), _) if self.name.starts_with(path::WHITEOUT) => self.is_same(old),
            (Item::File(File::Loose(a)), Item::File(File::Loose(b))) => a.real == b.real,
            (Item::Folder(a), Item::Folder(b)) => (&a.real, a.is_opaque) == (&b.real, b.is_opaque),
            _ => self.is_same(old),
        };
        is_alike && self.name == old.name
    }

    pub fn has_links(&self) -> bool {
        self.visited.is_some() || matches!(&self.item, Item::Folder(folder) if folder.has_links)
    }
}
