//! What the kernel knows: the inodes that it holds, and the names that it may have cached.
//!
//! A file's inode stands for one version of its bytes, and keeps that version alive until the
//! kernel forgets it. A folder's inode follows its path from one tree to the next. Each spelling of
//! a folder has an inode of its own, since the kernel lets a folder have only one name at a time.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::notify::Notice;
use super::offsets::ListingOffsets;
use super::prefetch::PrefetchState;
use crate::layer::File;
use crate::path::{self, Case};
use crate::tree::{Folder, Node};

/// Always below 2^31, for 32-bit programs.
pub type Ino = u32;

pub const ROOT: Ino = 1;
/// The empty file `.ciopfs`.
pub const MARKER: Ino = 2;
const FILES: std::ops::Range<Ino> = 3..1 << 30;
const FOLDERS: std::ops::Range<Ino> = 1 << 30..(1 << 31) - 1;
/// Past this many, further misses and odd spellings are answered but not cached.
const MOST_SPELLINGS: usize = 1 << 16;
/// An answer older than this has surely reached the kernel's cache.
const IN_FLIGHT: Duration = Duration::from_secs(2);

pub struct FileInode {
    pub file: File,
    /// The folder through which it was last found, and its path there.
    pub parent: Ino,
    pub path: Box<[u8]>,
    /// Its content has been asked for, or sent ahead.
    pub is_fetched: bool,
    lookups: u64,
}

pub struct FolderInode {
    pub folder: Arc<Folder>,
    /// As it was asked for.
    pub path: Arc<[u8]>,
    /// What `stat` reports: the same for all its spellings.
    pub stat_ino: Ino,
    pub parent: Ino,
    /// Present once it has been listed.
    pub offsets: Option<ListingOffsets>,
    pub prefetch: PrefetchState,
    subfolders: HashMap<Box<[u8]>, Ino>,
    /// The cached names that are not in its listing: misses, and other spellings.
    spellings: HashSet<Box<[u8]>>,
    answered: Option<Instant>,
    lookups: u64,
}

impl FolderInode {
    fn new(folder: Arc<Folder>, path: Arc<[u8]>, stat_ino: Ino, parent: Ino) -> Self {
        let (subfolders, spellings, prefetch) = Default::default();
        Self {
            folder,
            path,
            stat_ino,
            parent,
            offsets: None,
            prefetch,
            subfolders,
            spellings,
            answered: None,
            lookups: 1,
        }
    }
}

pub struct Inodes {
    case: Case,
    files: HashMap<Ino, FileInode>,
    folders: HashMap<Ino, FolderInode>,
    /// By serial, the files whose own number was taken.
    displaced: HashMap<u64, Ino>,
    spelling_count: usize,
}

/// The numbers of `range` in turn, from the one that `seed` picks. So a file or folder gets the
/// same number again after the kernel has forgotten it.
fn candidates(range: std::ops::Range<Ino>, seed: u64) -> impl Iterator<Item = Ino> {
    let first = range.start + (seed % u64::from(range.end - range.start)) as Ino;
    (first..range.end).chain(range.start..first)
}

impl Inodes {
    pub fn new(root: Arc<Folder>, case: Case) -> Self {
        let folders = [(ROOT, FolderInode::new(root, [].into(), ROOT, ROOT))].into_iter().collect();
        Self {
            case,
            files: HashMap::default(),
            folders,
            displaced: HashMap::default(),
            spelling_count: 0,
        }
    }

    pub fn file(&mut self, ino: Ino) -> Option<&mut FileInode> {
        self.files.get_mut(&ino)
    }

    pub fn folder(&mut self, ino: Ino) -> Option<&mut FolderInode> {
        self.folders.get_mut(&ino)
    }

    pub fn root(&self) -> &Arc<Folder> {
        &self.folders[&ROOT].folder
    }

    /// The inode of this version of a file, if the kernel holds it.
    pub fn held(&self, file: &File) -> Option<Ino> {
        let own = candidates(FILES, file.serial()).next()?;
        let is_it = self.files.get(&own).is_some_and(|inode| inode.file.serial() == file.serial());
        if is_it { Some(own) } else { self.displaced.get(&file.serial()).copied() }
    }

    /// Whether `ino` still shows `snapshot`. If so, the caller is about to answer from it.
    pub fn answer_from(&mut self, ino: Ino, snapshot: &Arc<Folder>) -> bool {
        let current = self.folder(ino).filter(|inode| Arc::ptr_eq(&inode.folder, snapshot));
        current.map(|inode| inode.answered = Some(Instant::now())).is_some()
    }

    /// Records a name that is not in the folder's listing. Returns whether it may be cached.
    pub fn remember_spelling(&mut self, parent: Ino, name: &[u8]) -> bool {
        let Some(inode) = self.folders.get_mut(&parent) else { return false };
        if self.spelling_count < MOST_SPELLINGS {
            self.spelling_count += usize::from(inode.spellings.insert(name.into()));
        }
        inode.spellings.contains(name)
    }

    /// Counts one more reference by the kernel to the child `name`, and returns its inode.
    pub fn acquire(&mut self, parent: Ino, name: &[u8], node: &Node) -> Ino {
        let path = path::join(&self.folders[&parent].path, name);
        match node {
            Node::File(file) => self.acquire_file(parent, path.into(), file),
            Node::Folder(folder) => self.acquire_folder(parent, path.into(), folder),
        }
    }

    fn acquire_file(&mut self, parent: Ino, path: Box<[u8]>, file: &File) -> Ino {
        let ino = self.held(file).unwrap_or_else(|| {
            let mut free = candidates(FILES, file.serial()).enumerate();
            let (tries, ino) =
                free.find(|(_, ino)| !self.files.contains_key(ino)).expect("memory ends first");
            if tries != 0 {
                self.displaced.insert(file.serial(), ino);
            }
            ino
        });
        match self.files.entry(ino) {
            Entry::Vacant(free) => {
                free.insert(FileInode {
                    file: file.clone(),
                    parent,
                    path,
                    is_fetched: false,
                    lookups: 1,
                });
            }
            Entry::Occupied(mut held) => {
                let held = held.get_mut();
                (held.parent, held.path, held.lookups) = (parent, path, held.lookups + 1);
            }
        }
        ino
    }

    fn acquire_folder(&mut self, parent: Ino, path: Arc<[u8]>, folder: &Arc<Folder>) -> Ino {
        let name = path::split(&path).1;
        if let Some(&ino) = self.folders[&parent].subfolders.get(name)
            && let Some(held) = self.folders.get_mut(&ino)
        {
            held.lookups += 1;
            return ino;
        }
        let numbers = || candidates(FOLDERS, xxh3_64(&self.case.key(&path)));
        let ino = numbers().find(|ino| !self.folders.contains_key(ino)).expect("memory ends first");
        let mut passed = numbers().map_while(|taken| self.folders.get(&taken));
        let stat_ino = passed
            .find(|other| self.case.same(&other.path, &path))
            .map_or(ino, |other| other.stat_ino);
        self.folders
            .entry(parent)
            .and_modify(|parent| _ = parent.subfolders.insert(name.into(), ino));
        self.folders.insert(ino, FolderInode::new(folder.clone(), path, stat_ino, parent));
        ino
    }

    /// Returns a file that is now forgotten, for the caller to drop with no lock held.
    pub fn forget(&mut self, ino: Ino, count: u64) -> Option<File> {
        let ends = |lookups: &mut u64| {
            *lookups = lookups.saturating_sub(count);
            *lookups == 0
        };
        if self.file(ino).is_some_and(|inode| ends(&mut inode.lookups)) {
            let file = self.files.remove(&ino)?.file;
            self.displaced.remove(&file.serial());
            return Some(file);
        }
        if ino != ROOT && self.folder(ino).is_some_and(|inode| ends(&mut inode.lookups)) {
            let gone = self.folders.remove(&ino)?;
            self.spelling_count -= gone.spellings.len();
            let (siblings, name) =
                (&mut self.folder(gone.parent)?.subfolders, path::split(&gone.path).1);
            if siblings.get(name) == Some(&ino) {
                siblings.remove(name);
            }
        }
        None
    }

    /// Points every folder's inode at the new tree, and returns what the kernel must be told.
    pub fn retarget(&mut self, root: &Arc<Folder>) -> Vec<Notice> {
        let empty = Arc::new(Folder::empty());
        let (mut notices, mut queue) = (Vec::new(), vec![(ROOT, root.clone())]);
        while let Some((ino, new)) = queue.pop() {
            let Some(mut inode) = self.folders.remove(&ino) else { continue };
            let old = std::mem::replace(&mut inode.folder, new.clone());
            if !Arc::ptr_eq(&old, &new) {
                let names = self.stale_names(&mut inode, &old);
                let is_racy = inode.answered.is_some_and(|at| at.elapsed() < IN_FLIGHT);
                let listing_differs = old.names != new.names
                    || old.children().zip(new.children()).any(|(a, b)| !a.1.stands_for(b.1));
                let differs =
                    listing_differs || (old.modified, old.mode) != (new.modified, new.mode);
                if differs || !names.is_empty() {
                    notices.push(Notice { folder: ino, names, is_racy });
                }
                queue.extend(inode.subfolders.iter().map(|(name, &ino)| {
                    (ino, new.get(name).and_then(Node::folder).unwrap_or(&empty).clone())
                }));
            }
            self.folders.insert(ino, inode);
        }
        notices
    }

    /// The cached names that meant one thing in `old`, and mean another in the inode's new folder.
    fn stale_names(&mut self, inode: &mut FolderInode, old: &Folder) -> Vec<Box<[u8]>> {
        let FolderInode { folder: new, spellings, subfolders, .. } = inode;
        self.spelling_count -= spellings.len();
        let is_same = |name: &[u8]| match (old.get(name), new.get(name)) {
            (Some(old), Some(new)) => old.stands_for(new),
            (old, new) => old.is_none() && new.is_none(),
        };
        let mut stale: Vec<_> = spellings.extract_if(|name| !is_same(name)).collect();

        for (name, node) in old.children() {
            if node
                .file()
                .map_or_else(|| subfolders.contains_key(name), |file| self.held(file).is_some())
            {
                match new.find(name).filter(|(_, now)| node.stands_for(now)) {
                    None => stale.push(name.into()),
                    // The name is still right, but is now listed in another spelling.
                    Some((listed, _)) if listed != name => _ = spellings.insert(name.into()),
                    Some(_) => {}
                }
            }
        }
        self.spelling_count += spellings.len();
        stale
    }
}
