//! The table of inodes, and what lookups and reloads do to it.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64;

use crate::layer::File;
use crate::path::{self, Case};
use crate::tree::{Folder, Node};
use crate::vfs::ahead::seeks::Seeks;
use crate::vfs::offsets::ListingOffsets;
use crate::vfs::{Ino, ROOT};

/// The empty file `.ciopfs`.
pub const MARKER: Ino = 2;
const FILES: Range<Ino> = 3..1 << 29;
/// The numbers that a writable tree gives to real files.
pub const REAL_FILES: Range<Ino> = 1 << 29..1 << 30;
const FOLDERS: Range<Ino> = 1 << 30..(1 << 31) - 1;
/// Past this many, further misses and odd spellings are answered but not cached.
const MOST_SPELLINGS: usize = 1 << 16;
/// A writable tree records the names of its real files as spellings too.
const MOST_WRITABLE_SPELLINGS: usize = 1 << 19;
/// A reload must expire each name that is cached with no time limit, so their number bounds how long it
/// takes.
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
    /// Its reader's recent jumps. Only a large file has these.
    pub seeks: Option<Box<Seeks>>,
    /// The client may cache its name until it is told otherwise.
    pub is_lasting: bool,
    /// Permission bits that it is shown with besides its own.
    pub added_mode: u16,
    /// A program may write to it, so nothing may be sent ahead.
    pub may_change: bool,
    pub(super) lookups: u64,
}

/// How far one folder has been prefetched.
#[derive(Default)]
pub struct PrefetchState {
    pub is_listed: bool,
    pub was_read: bool,
    pub is_queued: bool,
    /// The bytes that the latest job was allowed to send.
    pub budget: u64,
}

/// One spelling of a folder's path that the client holds.
pub struct FolderInode {
    pub folder: Arc<Folder>,
    /// Its path, in the spelling in which it was asked for.
    pub path: Arc<[u8]>,
    /// The tree has no folder at that path now.
    pub is_gone: bool,
    /// The client itself has removed it.
    pub(super) is_removed: bool,
    /// A hash of its path, which all its spellings share.
    pub(super) identity: u64,
    /// The name by which its parent knows it. With backslashes in it, that is more than the last part
    /// of its path.
    pub(super) name: Box<[u8]>,
    /// What `stat` reports: the same for all its spellings.
    pub stat_ino: Ino,
    pub parent: Ino,
    /// The offsets that its listings have given out, once it has been listed.
    pub offsets: Option<ListingOffsets>,
    pub prefetch: PrefetchState,
    pub(super) subfolders: HashMap<Box<[u8]>, Ino>,
    /// The cached names that are not in its listing: misses, and other spellings.
    spellings: HashSet<Box<[u8]>>,
    answered: Option<Instant>,
    has_lasting_names: bool,
    lookups: u64,
}

impl FolderInode {
    fn new(folder: Arc<Folder>, path: Arc<[u8]>, name: &[u8], stat_ino: Ino, parent: Ino) -> Self {
        Self {
            folder,
            path,
            stat_ino,
            parent,
            is_gone: false,
            is_removed: false,
            identity: 0,
            name: name.into(),
            offsets: None,
            prefetch: Default::default(),
            subfolders: Default::default(),
            spellings: Default::default(),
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
    /// The name of some file in it may be cached with no time limit.
    pub has_lasting_names: bool,
}

/// The table of inodes. One mutex in `LiveTree` guards it, and nothing touches the disk while that
/// is held.
pub struct Inodes {
    pub(super) case: Case,
    pub(super) files: HashMap<Ino, FileInode>,
    pub(super) folders: HashMap<Ino, FolderInode>,
    /// The numbers of versions that now stand for real copies.
    pub(super) surrendered: HashSet<Ino>,
    is_writable: bool,
    /// The files whose preferred inode number was taken, by serial, with the number that each got.
    displaced: HashMap<u64, Ino>,
    spelling_count: usize,
    lasting_count: usize,
}

/// The numbers of `range` in turn, from the one that `seed` picks. So a file or folder gets the
/// same number again after the client has forgotten it.
pub fn numbers_from(range: Range<Ino>, seed: u64) -> impl Iterator<Item = Ino> {
    let first = range.start + (seed % u64::from(range.end - range.start)) as Ino;
    (first..range.end).chain(range.start..first)
}

impl Inodes {
    pub fn new(root: Arc<Folder>, case: Case, is_writable: bool) -> Self {
        let folders =
            [(ROOT, FolderInode::new(root, [].into(), b"", ROOT, ROOT))].into_iter().collect();
        Self {
            case,
            files: HashMap::default(),
            folders,
            surrendered: HashSet::default(),
            is_writable,
            displaced: HashMap::default(),
            spelling_count: 0,
            lasting_count: 0,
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
        if let Some(inode) = self.folder(ino) {
            inode.answered = Some(Instant::now());
        }
    }

    /// Records a name that is not in the folder's listing. Returns whether it may be cached.
    pub fn remember_spelling(&mut self, parent: Ino, name: &[u8]) -> bool {
        let Some(inode) = self.folders.get_mut(&parent) else { return false };
        let most = if self.is_writable { MOST_WRITABLE_SPELLINGS } else { MOST_SPELLINGS };
        if self.spelling_count < most {
            self.spelling_count += usize::from(inode.spellings.insert(name.into()));
        }
        inode.spellings.contains(name)
    }

    pub fn forget_spelling(&mut self, parent: Ino, name: &[u8]) {
        if self.folders.get_mut(&parent).is_some_and(|inode| inode.spellings.remove(name)) {
            self.spelling_count -= 1;
        }
    }

    /// Lets the client cache a file's name with no time limit, if there is room to track it. It returns
    /// whether there is.
    pub fn make_lasting(&mut self, ino: Ino) -> bool {
        let Some(inode) = self.files.get_mut(&ino) else { return false };
        if !inode.is_lasting && self.lasting_count < MOST_LASTING_NAMES {
            inode.is_lasting = true;
            self.lasting_count += 1;
        }
        if let Some(parent) = self.folders.get_mut(&inode.parent) {
            parent.has_lasting_names |= inode.is_lasting;
        }
        inode.is_lasting
    }

    /// A file's or folder's path, in the spelling by which it was last asked for.
    pub fn path(&self, ino: Ino) -> Option<Vec<u8>> {
        match self.files.get(&ino) {
            Some(inode) => Some(inode.path.to_vec()),
            None => self.folders.get(&ino).map(|inode| inode.path.to_vec()),
        }
    }

    fn child_path(&self, parent: Ino, name: &[u8]) -> Vec<u8> {
        self.folders.get(&parent).map(|inode| path::join(&inode.path, name)).unwrap_or_default()
    }

    /// Counts one more reference by the client to the child `name`, and returns its inode.
    pub fn acquire(&mut self, parent: Ino, name: &[u8], node: &Node) -> Ino {
        let path = self.child_path(parent, name);
        match node {
            Node::File(file) => self.acquire_file(parent, path.into(), file),
            Node::Folder(folder) => {
                self.acquire_folder(parent, name, folder, xxh3_64(&self.case.key(&path)))
            }
        }
    }

    /// The first free inode number for a file, and whether that is its preferred one.
    fn free_number(&self, seed: u64) -> (Ino, bool) {
        let is_free = |(_, ino): &(usize, Ino)| {
            !self.files.contains_key(ino) && !self.surrendered.contains(ino)
        };
        let (tries, ino) =
            numbers_from(FILES, seed).enumerate().find(is_free).expect("memory ends first");
        (ino, tries == 0)
    }

    fn acquire_file(&mut self, parent: Ino, path: Box<[u8]>, file: &File) -> Ino {
        if let Some(ino) = self.held(file.serial())
            && let Some(held) = self.files.get_mut(&ino)
        {
            held.parent = parent;
            held.path = path;
            held.lookups += 1;
            return ino;
        }
        let (ino, is_its_own) = self.free_number(file.serial());
        if !is_its_own {
            self.displaced.insert(file.serial(), ino);
        }
        let file = file.clone();
        self.files.insert(
            ino,
            FileInode {
                file,
                parent,
                path,
                is_fetched: false,
                seeks: None,
                is_lasting: false,
                added_mode: 0,
                may_change: false,
                lookups: 1,
            },
        );
        ino
    }

    pub(super) fn acquire_folder(
        &mut self,
        parent: Ino,
        name: &[u8],
        folder: &Arc<Folder>,
        identity: u64,
    ) -> Ino {
        if let Some(&ino) = self.folders[&parent].subfolders.get(name)
            && let Some(held) = self.folders.get_mut(&ino)
        {
            held.lookups += 1;
            return ino;
        }
        let numbers = || numbers_from(FOLDERS, identity);
        let ino = numbers().find(|ino| !self.folders.contains_key(ino)).expect("memory ends first");
        let mut passed = numbers().map_while(|taken| self.folders.get(&taken));
        let stat_ino = passed
            .find(|other| !other.is_gone && !other.is_removed && other.identity == identity)
            .map_or(ino, |other| other.stat_ino);
        self.folders
            .entry(parent)
            .and_modify(|parent| _ = parent.subfolders.insert(name.into(), ino));
        let path = self.child_path(parent, name).into();
        let inode = FolderInode::new(folder.clone(), path, name, stat_ino, parent);
        self.folders.insert(ino, FolderInode { identity, ..inode });
        ino
    }

    /// Takes back `count` of the client's references. If a file is then forgotten, it is returned, for
    /// the caller to drop with no lock held.
    pub fn forget(&mut self, ino: Ino, count: u64) -> Option<File> {
        let ends = |lookups: &mut u64| {
            *lookups = lookups.saturating_sub(count);
            *lookups == 0
        };
        if self.file(ino).is_some_and(|inode| ends(&mut inode.lookups)) {
            return Some(self.remove_file(ino)?.file);
        }
        if ino != ROOT && self.folder(ino).is_some_and(|inode| ends(&mut inode.lookups)) {
            let gone = self.folders.remove(&ino)?;
            self.spelling_count -= gone.spellings.len();
            let siblings = &mut self.folder(gone.parent)?.subfolders;
            let name = &gone.name;
            if siblings.get(name) == Some(&ino) {
                siblings.remove(name);
            }
        }
        None
    }

    pub(super) fn remove_file(&mut self, ino: Ino) -> Option<FileInode> {
        let gone = self.files.remove(&ino)?;
        self.displaced.remove(&gone.file.serial());
        self.lasting_count -= usize::from(gone.is_lasting);
        Some(gone)
    }

    /// Points every folder's inode at the new tree. Its cost does not grow with the number of files.
    pub fn retarget(&mut self, root: &Arc<Folder>) -> Vec<ChangedFolder> {
        let empty = Folder::shared_empty();
        let mut changed = Vec::new();
        let mut queue = vec![(ROOT, Some(root.clone()))];
        while let Some((ino, new)) = queue.pop() {
            let Some(inode) = self.folders.get_mut(&ino) else { continue };
            // In a writable tree, a real folder may be there all the same.
            inode.is_gone = new.is_none() && !self.is_writable;
            let new = new.unwrap_or_else(|| empty.clone());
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
                let [before, now] = [&old, &new].map(|snapshot| {
                    snapshot.find_with_backslashes(name).and_then(|(_, node)| node.folder())
                });
                if before.is_some() && now.is_none() {
                    names.push(name.clone());
                }
                queue.push((ino, now.cloned()));
            }
            let is_racy = inode.answered.is_some_and(|at| at.elapsed() < IN_FLIGHT);
            let has_lasting_names = inode.has_lasting_names;
            changed.push(ChangedFolder { ino, old, new, names, is_racy, has_lasting_names });
        }
        changed
    }
}
