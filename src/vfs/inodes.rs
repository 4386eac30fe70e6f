//! What the client knows: the inodes that it holds, and the names that it may have cached.
//!
//! A file's inode stands for one version of its bytes, and keeps that version alive until the
//! client forgets it. A folder's inode follows its path from one tree to the next. Each spelling of
//! a folder has an inode of its own, since the kernel lets a folder have only one name at a time.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::offsets::ListingOffsets;
use super::{Ino, ROOT};
use crate::layer::File;
use crate::path::{self, Case};
use crate::tree::{Folder, Node};

/// The empty file `.ciopfs`.
pub const MARKER: Ino = 2;
const FILES: Range<Ino> = 3..1 << 30;
const FOLDERS: Range<Ino> = 1 << 30..(1 << 31) - 1;
/// Past this many, further misses and odd spellings are answered but not cached.
const MOST_SPELLINGS: usize = 1 << 16;
/// A reload must expire each name that is cached for good, so their number bounds how long it takes.
pub const MOST_LASTING_NAMES: usize = 131_072;
/// An answer older than this has surely reached the client's cache.
const IN_FLIGHT: Duration = Duration::from_secs(2);

/// One version of a file that the client holds.
pub struct FileInode {
    pub file: File,
    /// The folder through which it was last found, and its path there.
    pub parent: Ino,
    pub path: Box<[u8]>,
    /// Its content has been asked for, or sent ahead.
    pub is_fetched: bool,
    /// Its name may be cached for good.
    pub is_lasting: bool,
    lookups: u64,
}

/// How far one folder has been prefetched.
#[derive(Default)]
pub struct PrefetchState {
    pub is_listed: bool,
    pub was_read: bool,
    pub is_queued: bool,
    /// Of the latest job.
    pub budget: u64,
}

/// One spelling of a folder's path that the client holds.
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
    has_lasting_names: bool,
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
            has_lasting_names: false,
            lookups: 1,
        }
    }
}

/// A folder that the client holds, and that has been given a new snapshot.
pub struct ChangedFolder {
    pub ino: Ino,
    pub old: Arc<Folder>,
    pub new: Arc<Folder>,
    /// The stale names among its misses, other spellings and subfolders. Its files may be many, so
    /// they are compared later, with no lock held.
    pub names: Vec<Box<[u8]>>,
    /// An answer from the old snapshot may still be on its way.
    pub is_racy: bool,
    /// The name of some file in it may be cached for good.
    pub has_lasting_names: bool,
}

/// The table of inodes. One mutex in `LiveTree` guards it, and nothing touches the disk while that
/// is held.
pub struct Inodes {
    case: Case,
    files: HashMap<Ino, FileInode>,
    folders: HashMap<Ino, FolderInode>,
    /// By serial, the files whose own number was taken.
    displaced: HashMap<u64, Ino>,
    spelling_count: usize,
    lasting_count: usize,
}

/// The numbers of `range` in turn, from the one that `seed` picks. So a file or folder gets the
/// same number again after the client has forgotten it.
fn numbers_from(range: Range<Ino>, seed: u64) -> impl Iterator<Item = Ino> {
    let first = range.start + (seed % u64::from(range.end - range.start)) as Ino;
    (first..range.end).chain(range.start..first)
}

impl Inodes {
    pub fn new(root: Arc<Folder>, case: Case) -> Self {
        let folders = [(ROOT, FolderInode::new(root, [].into(), ROOT, ROOT))].into_iter().collect();
        let (files, displaced) = Default::default();
        Self { case, files, folders, displaced, spelling_count: 0, lasting_count: 0 }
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

    /// The inode of the file version with this serial, if the client holds it.
    pub fn held(&self, serial: u64) -> Option<Ino> {
        let own = numbers_from(FILES, serial).next()?;
        let is_it = self.files.get(&own).is_some_and(|inode| inode.file.serial() == serial);
        if is_it { Some(own) } else { self.displaced.get(&serial).copied() }
    }

    /// Whether the folder `ino` still shows `snapshot`.
    pub fn shows(&self, ino: Ino, snapshot: &Arc<Folder>) -> bool {
        self.folders.get(&ino).is_some_and(|inode| Arc::ptr_eq(&inode.folder, snapshot))
    }

    /// Records that an answer about this folder is on its way to the client.
    pub fn note_answer(&mut self, ino: Ino) {
        self.folder(ino).into_iter().for_each(|inode| inode.answered = Some(Instant::now()));
    }

    /// Records a name that is not in the folder's listing. Returns whether it may be cached.
    pub fn remember_spelling(&mut self, parent: Ino, name: &[u8]) -> bool {
        let Some(inode) = self.folders.get_mut(&parent) else { return false };
        if self.spelling_count < MOST_SPELLINGS {
            self.spelling_count += usize::from(inode.spellings.insert(name.into()));
        }
        inode.spellings.contains(name)
    }

    /// Lets a file's name be cached for good, if there is room. Returns whether it may.
    pub fn make_lasting(&mut self, ino: Ino) -> bool {
        let Some(inode) = self.files.get_mut(&ino) else { return false };
        if !inode.is_lasting && self.lasting_count < MOST_LASTING_NAMES {
            (inode.is_lasting, self.lasting_count) = (true, self.lasting_count + 1);
        }
        if let Some(parent) = self.folders.get_mut(&inode.parent) {
            parent.has_lasting_names |= inode.is_lasting;
        }
        inode.is_lasting
    }

    /// Counts one more reference by the client to the child `name`, and returns its inode.
    pub fn acquire(&mut self, parent: Ino, name: &[u8], node: &Node) -> Ino {
        let path = path::join(&self.folders[&parent].path, name);
        match node {
            Node::File(file) => self.acquire_file(parent, path.into(), file),
            Node::Folder(folder) => self.acquire_folder(parent, path.into(), folder),
        }
    }

    fn acquire_file(&mut self, parent: Ino, path: Box<[u8]>, file: &File) -> Ino {
        if let Some(ino) = self.held(file.serial())
            && let Some(held) = self.files.get_mut(&ino)
        {
            (held.parent, held.path, held.lookups) = (parent, path, held.lookups + 1);
            return ino;
        }
        let mut numbers = numbers_from(FILES, file.serial()).enumerate();
        let (tries, ino) =
            numbers.find(|(_, ino)| !self.files.contains_key(ino)).expect("memory ends first");
        if tries != 0 {
            self.displaced.insert(file.serial(), ino);
        }
        let file = file.clone();
        self.files.insert(
            ino,
            FileInode { file, parent, path, is_fetched: false, is_lasting: false, lookups: 1 },
        );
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
        let numbers = || numbers_from(FOLDERS, xxh3_64(&self.case.key(&path)));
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
            let gone = self.files.remove(&ino)?;
            self.displaced.remove(&gone.file.serial());
            self.lasting_count -= usize::from(gone.is_lasting);
            return Some(gone.file);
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

    /// Points every folder's inode at the new tree. Its cost does not grow with the number of files.
    pub fn retarget(&mut self, root: &Arc<Folder>) -> Vec<ChangedFolder> {
        let empty = Arc::new(Folder::empty());
        let (mut changed, mut queue) = (Vec::new(), vec![(ROOT, root.clone())]);
        while let Some((ino, new)) = queue.pop() {
            let Some(inode) = self.folders.get_mut(&ino) else { continue };
            let old = std::mem::replace(&mut inode.folder, new.clone());
            if Arc::ptr_eq(&old, &new) {
                continue;
            }
            let is_stale = |name: &[u8]| match (old.get(name), new.get(name)) {
                (Some(old), Some(new)) => !old.stands_for(new),
                (old, new) => old.is_some() != new.is_some(),
            };
            let mut names: Vec<_> = inode.spellings.extract_if(|name| is_stale(name)).collect();
            self.spelling_count -= names.len();
            for (name, &ino) in &inode.subfolders {
                let folder = new.get(name).and_then(Node::folder);
                names.extend((folder.is_none() && is_stale(name)).then(|| name.clone()));
                queue.push((ino, folder.unwrap_or(&empty).clone()));
            }
            let is_racy = inode.answered.is_some_and(|at| at.elapsed() < IN_FLIGHT);
            let has_lasting_names = inode.has_lasting_names;
            changed.push(ChangedFolder { ino, old, new, names, is_racy, has_lasting_names });
        }
        changed
    }
}
