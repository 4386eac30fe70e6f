//! The inode table: how lookups add to it, how FORGET removes from it, and how it follows a new
//! snapshot.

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

/// The inode of the empty marker file `.ciopfs`.
pub const MARKER: Ino = 2;
const FILES: Range<Ino> = 3..1 << 29;
/// The numbers that a writable tree gives to real files.
pub const REAL_FILES: Range<Ino> = 1 << 29..1 << 30;
const FOLDERS: Range<Ino> = 1 << 30..(1 << 31) - 1;
/// The most negative dentries and unlisted spellings that are recorded. Further ones are answered,
/// but not cached.
const MOST_SPELLINGS: usize = 1 << 16;
/// The same limit for a writable tree, which also records the names of its real files.
const MOST_WRITABLE_SPELLINGS: usize = 1 << 19;
/// The most files whose dentries get an unlimited TTL. A reload must expire each of those, so this
/// bounds how long a reload takes to show.
pub const MOST_UNLIMITED_TTLS: usize = 131_072;
/// A reply that was sent longer ago than this has surely reached the kernel's cache.
const IN_FLIGHT: Duration = Duration::from_secs(2);

/// The inode of one version of a file.
pub struct FileInode {
    pub file: File,
    /// The folder in which the file was last looked up, and the path by which that was done.
    pub parent: Ino,
    pub path: Box<[u8]>,
    /// Whether the file's content has been read by a program or prefetched.
    pub is_fetched: bool,
    /// The pattern of the file's reads. Only a large file has one.
    pub seeks: Option<Box<Seeks>>,
    /// Whether the file's dentry has been given an unlimited TTL.
    pub has_unlimited_ttl: bool,
    /// Permission bits that are shown besides the file's own, such as the write bit under `play`.
    pub added_mode: u16,
    /// Whether a program has opened the file for writing, so that no more of it may be prefetched.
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

/// The inode of a folder, under one spelling of its path.
pub struct FolderInode {
    pub folder: Arc<Folder>,
    /// The folder's path, in the spelling that the kernel asked for.
    pub path: Arc<[u8]>,
    /// Whether the current snapshot has no folder at that path.
    pub is_gone: bool,
    /// Whether a program has removed the folder through a writable mount.
    pub(super) is_removed: bool,
    /// A hash of the path that is the same for all spellings of the folder.
    pub(super) identity: u64,
    /// The name of the folder's dentry. If a game asked for `a\b` as one name, this is that whole
    /// name.
    pub(super) name: Box<[u8]>,
    /// The inode number that `stat` shows, which is the same for all spellings of the folder.
    pub stat_ino: Ino,
    pub parent: Ino,
    /// The offsets that listings of the folder have given out. This is `None` until the first
    /// listing.
    pub offsets: Option<ListingOffsets>,
    pub prefetch: PrefetchState,
    pub(super) subfolders: HashMap<Box<[u8]>, Ino>,
    /// The names that the kernel may have cached here but that the listing does not have: negative
    /// dentries, and files in another letter case.
    spellings: HashSet<Box<[u8]>>,
    last_reply: Option<Instant>,
    has_unlimited_ttls: bool,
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
            last_reply: None,
            has_unlimited_ttls: false,
            lookups: 1,
        }
    }
}

/// A folder that the kernel has an inode for, and whose content differs in a new snapshot.
pub struct ChangedFolder {
    pub ino: Ino,
    pub old: Arc<Folder>,
    pub new: Arc<Folder>,
    /// The stale names among the folder's negative dentries, other spellings and subfolders. The
    /// folder's files can be many, so the invalidator compares those later, with no lock held.
    pub names: Vec<Box<[u8]>>,
    /// Whether a reply from the old snapshot may still be on its way to the kernel.
    pub is_racy: bool,
    /// Whether the dentry of some file in the folder has an unlimited TTL.
    pub has_unlimited_ttls: bool,
}

/// The inode table. One mutex in `LiveTree` guards it, and every request needs that mutex, so
/// nothing may touch the disk while holding it.
pub struct Inodes {
    pub(super) case: Case,
    pub(super) files: HashMap<Ino, FileInode>,
    pub(super) folders: HashMap<Ino, FolderInode>,
    /// The inode numbers of files that have been copied up. Each number now stands for the copy,
    /// and must not be given out again.
    pub(super) copied_up: HashSet<Ino>,
    is_writable: bool,
    /// A file's inode number is derived from its version id. This maps the version id to the number
    /// for the few files whose derived number was taken already.
    displaced: HashMap<u64, Ino>,
    spelling_count: usize,
    unlimited_ttl_count: usize,
}

/// Yields every number of `range`, starting at one that is derived from `seed`. The caller takes
/// the first free number, so a file or folder usually gets the same number again after the kernel
/// has forgotten it.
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
            copied_up: HashSet::default(),
            is_writable,
            displaced: HashMap::default(),
            spelling_count: 0,
            unlimited_ttl_count: 0,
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

    /// The inode of the file version with this version id, if the kernel holds it.
    pub fn inode_of_version(&self, version_id: u64) -> Option<Ino> {
        let own = numbers_from(FILES, version_id).next()?;
        let is_same_file =
            self.files.get(&own).is_some_and(|inode| inode.file.version_id() == version_id);
        if is_same_file { Some(own) } else { self.displaced.get(&version_id).copied() }
    }

    /// Whether `snapshot` is still the current content of the folder `ino`.
    pub fn has_snapshot(&self, ino: Ino, snapshot: &Arc<Folder>) -> bool {
        self.folders.get(&ino).is_some_and(|inode| Arc::ptr_eq(&inode.folder, snapshot))
    }

    /// Records that a reply about this folder is being sent now. An invalidation that follows
    /// closely could overtake that reply, and is then repeated.
    pub fn note_reply(&mut self, ino: Ino) {
        if let Some(inode) = self.folder(ino) {
            inode.last_reply = Some(Instant::now());
        }
    }

    /// Records a name that the folder's listing does not have, so that its dentry can be
    /// invalidated later. Returns `false` if the record is full, in which case the dentry must not
    /// be cached.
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

    /// Allows a file's dentry an unlimited TTL, unless too many have one already. Returns whether
    /// the dentry may have that TTL.
    pub fn allow_unlimited_ttl(&mut self, ino: Ino) -> bool {
        let Some(inode) = self.files.get_mut(&ino) else { return false };
        if !inode.has_unlimited_ttl && self.unlimited_ttl_count < MOST_UNLIMITED_TTLS {
            inode.has_unlimited_ttl = true;
            self.unlimited_ttl_count += 1;
        }
        if let Some(parent) = self.folders.get_mut(&inode.parent) {
            parent.has_unlimited_ttls |= inode.has_unlimited_ttl;
        }
        inode.has_unlimited_ttl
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

    /// Counts one more reference by the kernel to the child `name`, and returns its inode.
    pub fn acquire(&mut self, parent: Ino, name: &[u8], node: &Node) -> Ino {
        let path = self.child_path(parent, name);
        match node {
            Node::File(file) => self.acquire_file(parent, path.into(), file),
            Node::Folder(folder) => {
                self.acquire_folder(parent, name, folder, xxh3_64(&self.case.key(&path)))
            }
        }
    }

    /// The first free inode number for a file, and whether that is the number which `seed` derives.
    fn free_number(&self, seed: u64) -> (Ino, bool) {
        let is_free = |(_, ino): &(usize, Ino)| {
            !self.files.contains_key(ino) && !self.copied_up.contains(ino)
        };
        let (tries, ino) =
            numbers_from(FILES, seed).enumerate().find(is_free).expect("memory ends first");
        (ino, tries == 0)
    }

    /// Counts one more reference to a version of a file, and gives it an inode if it has none.
    fn acquire_file(&mut self, parent: Ino, path: Box<[u8]>, file: &File) -> Ino {
        if let Some(ino) = self.inode_of_version(file.version_id())
            && let Some(held) = self.files.get_mut(&ino)
        {
            held.parent = parent;
            held.path = path;
            held.lookups += 1;
            return ino;
        }
        let (ino, is_derived) = self.free_number(file.version_id());
        if !is_derived {
            self.displaced.insert(file.version_id(), ino);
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
                has_unlimited_ttl: false,
                added_mode: 0,
                may_change: false,
                lookups: 1,
            },
        );
        ino
    }

    /// Counts one more reference to one spelling of a folder, and gives that an inode if it has
    /// none.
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
        // All spellings of a folder start their search for a free number at the same one. So if
        // another spelling has an inode, it is among the numbers just passed over, and its number
        // is the one to show.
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

    /// Takes back `count` of the kernel's references. If that was a file's last reference, the file
    /// is returned. Dropping it can close an archive, so the caller does that with no lock held.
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
        self.displaced.remove(&gone.file.version_id());
        self.unlimited_ttl_count -= usize::from(gone.has_unlimited_ttl);
        Some(gone)
    }

    /// Points the inode of every folder at its content in the new snapshot `root`, and returns the
    /// folders that differ. The cost grows with the number of changed folders, and not with the
    /// number of files.
    pub fn retarget(&mut self, root: &Arc<Folder>) -> Vec<ChangedFolder> {
        let empty = Folder::shared_empty();
        let mut changed = Vec::new();
        let mut queue = vec![(ROOT, Some(root.clone()))];
        while let Some((ino, new)) = queue.pop() {
            let Some(inode) = self.folders.get_mut(&ino) else { continue };
            // In a writable tree, a folder that the snapshot lacks may still exist in a real
            // folder.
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
            let is_racy = inode.last_reply.is_some_and(|at| at.elapsed() < IN_FLIGHT);
            let has_unlimited_ttls = inode.has_unlimited_ttls;
            changed.push(ChangedFolder { ino, old, new, names, is_racy, has_unlimited_ttls });
        }
        changed
    }
}
