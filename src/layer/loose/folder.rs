//! A folder of loose files, as an immutable snapshot.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::chunked::ChunkedVec;
use crate::disk::VisitedPaths;
use crate::layer::File;
use crate::path;

/// One folder on disk with all below it, as a scan saw it. It never changes. The next scan shares
/// every folder and file that is still the same, so a reader can compare pointers.
pub struct LooseFolder {
    pub real: PathBuf,
    pub modified: SystemTime,
    pub mode: u16,
    /// The entries, in bytewise order of their names.
    pub entries: ChunkedVec<Entry>,
    /// Two snapshots of a folder have the same id if no entry has come or gone between them.
    pub listing_id: u64,
    /// It hides the folders of its name in the layers below.
    pub is_opaque: bool,
    /// It has a link, at any depth. What a link leads to can change with no event in this folder.
    pub has_links: bool,
}

/// One name in a loose folder.
#[derive(Clone)]
pub struct Entry {
    pub name: Arc<[u8]>,
    pub item: Item,
    /// If the entry is a link: the real paths that following it went through.
    pub visited: Option<Arc<VisitedPaths>>,
}

/// What a name in a loose folder leads to.
#[derive(Clone)]
pub enum Item {
    File(File),
    Folder(Arc<LooseFolder>),
    /// overlayfs's mark for a deleted name. Our own is an empty file, named with `.wh.`.
    Whiteout,
    Skipped(Arc<Skipped>),
}

impl Item {
    pub fn folder(&self) -> Option<&Arc<LooseFolder>> {
        if let Self::Folder(folder) = self { Some(folder) } else { None }
    }
}

/// Something in a loose folder that the tree leaves out, with a warning.
pub struct Skipped {
    pub path: PathBuf,
    pub cause: String,
    /// It may be a folder with files in it that could not be read.
    pub is_unread: bool,
    pub was_reported: AtomicBool,
}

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
            listing_id: crate::layer::ids::reserve_serials(1),
            is_opaque: false,
            has_links: false,
        }
    }

    /// Makes a folder that is not on disk, and holds only `inner` under `name`. It counts as the next
    /// version of `old`.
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

    /// The entry with this very name, else the first that has it by the case rule.
    pub fn find_by(&self, case: path::Case, name: &[u8]) -> Option<&Entry> {
        match self.find(name) {
            None if case == path::Case::Insensitive => {
                self.entries.iter().find(|entry| case.same(&entry.name, name))
            }
            exact => exact,
        }
    }

    /// Every file at any depth, with its path below `prefix`.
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
            (Item::File(a), Item::File(b)) => a.serial() == b.serial(),
            (Item::Folder(a), Item::Folder(b)) => Arc::ptr_eq(a, b),
            (Item::Skipped(a), Item::Skipped(b)) => Arc::ptr_eq(a, b),
            (Item::Whiteout, Item::Whiteout) => true,
            _ => false,
        };
        same_item && self.name == other.name && self.visited == other.visited
    }

    /// Whether this entry wins and loses against other layers just as `old` does, so that a merge need
    /// not be redone.
    pub fn is_a_version_of(&self, old: &Self) -> bool {
        let is_alike = match (&self.item, &old.item) {
            // Whether such a file is a whiteout depends on its size.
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
