//! The inodes of the real files that the kernel holds, and the descriptors that are open for them.
//!
//! A real file has one inode however many names it has, and keeps that inode through renames and through
//! its copy-up. Directories and lower files have their inodes in the live tree's table.
//!
//! The lower tree and its lower files are the snapshot of the archives, mods and derived files.

use std::fs::File;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use rustix::fs::OFlags;

use super::entry::{Branch, Identity, Real};
use super::real::{FileId, Stat, reopen};
use crate::disk::disk_file::DiskFile;
use crate::vfs::inodes::{REAL_FILES, numbers_from};
use crate::vfs::{Ino, Vfs};

/// For this long after a thread got ESTALE, its requests count as the kernel's retry.
const RETRY_TIME: Duration = Duration::from_secs(1);

/// A name, and the inode of the directory that it is in.
pub type Name = (Ino, Box<[u8]>);

/// What a file is opened for.
#[derive(Clone, Copy)]
pub struct Access {
    pub reads: bool,
    pub writes: bool,
}

impl Access {
    pub const READ: Self = Self { reads: true, writes: false };

    pub(super) fn flags(self) -> OFlags {
        match (self.reads, self.writes) {
            (true, true) => OFlags::RDWR,
            (false, true) => OFlags::WRONLY,
            (_, false) => OFlags::RDONLY,
        }
    }
}

/// One open of a file. Its lowest bit says whether the file was opened for writing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Handle(pub u64);

impl Handle {
    fn new(access: Access) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(1);
        Self(COUNT.fetch_add(1, Ordering::Relaxed) << 1 | u64::from(access.writes))
    }

    fn writes(self) -> bool {
        self.0 & 1 != 0
    }
}

/// The inode of a real file, link, pipe, socket or device.
pub struct RealInode {
    pub branch: Branch,
    /// The file's stat when the kernel's cached content was last known to be right.
    pub cached: Stat,
    /// The names under which the kernel has found the file.
    pub names: Vec<Name>,
    pub reader: Option<Arc<File>>,
    pub writer: Option<Arc<File>>,
    /// A descriptor that keeps the file within reach after it has lost its name.
    pub pinned: Option<Arc<File>>,
    /// When the kernel's cache was last brought up to date by a write or a lock through the mount.
    pub last_synced: Option<Instant>,
    /// A program has opened the file, so the kernel may have its content.
    pub was_opened: bool,
    lookups: u64,
}

impl RealInode {
    fn new(branch: Branch, stat: Stat, lookups: u64) -> Self {
        Self {
            branch,
            cached: stat,
            names: Vec::new(),
            reader: None,
            writer: None,
            pinned: None,
            last_synced: None,
            was_opened: false,
            lookups,
        }
    }

    /// Any descriptor that is open on the file.
    pub fn descriptor(&self) -> Option<Arc<File>> {
        self.writer.as_ref().or(self.reader.as_ref()).or(self.pinned.as_ref()).cloned()
    }

    /// Notes that the kernel's cache matches `stat`. The id stays as it is, since the inode is filed under
    /// it, and a disk that is itself an overlayfs changes a file's id at its own copy-up.
    pub fn set_cached(&mut self, stat: Stat) {
        self.cached = Stat { id: self.cached.id, ..stat };
    }

    pub fn add_name(&mut self, parent: Ino, name: &[u8]) {
        self.remove_name(parent, name);
        self.names.push((parent, name.into()));
    }

    pub fn remove_name(&mut self, parent: Ino, name: &[u8]) {
        self.names.retain(|known| known.0 != parent || *known.1 != *name);
    }
}

/// The opens of one file, which may be a real or a lower one.
#[derive(Default)]
struct Opens {
    all: u32,
    for_writing: u32,
    /// A program has deleted or replaced the file through the mount.
    was_deleted: bool,
    /// For a loose file of the lower tree: a descriptor that keeps its bytes if an editor replaces it.
    source: Option<Arc<DiskFile>>,
}

#[derive(Default)]
struct Table {
    real: HashMap<Ino, RealInode>,
    by_id: HashMap<FileId, Ino>,
    opens: HashMap<Ino, Opens>,
    /// The files and directories whose changes inotify reports, so that their attributes may be cached.
    watched: HashSet<Ino>,
    /// The threads that got ESTALE, with the time of that.
    retrying: HashMap<u32, Instant>,
}

impl Table {
    fn insert(&mut self, ino: Ino, inode: RealInode) {
        self.by_id.insert(inode.cached.id, ino);
        self.real.insert(ino, inode);
    }

    fn remove(&mut self, ino: Ino) -> Option<RealInode> {
        let inode = self.real.remove(&ino)?;
        if self.by_id.get(&inode.cached.id) == Some(&ino) {
            self.by_id.remove(&inode.cached.id);
        }
        self.watched.remove(&ino);
        Some(inode)
    }
}

/// The table of real inodes. Nothing touches the disk while its lock is held.
pub struct RealInodes {
    vfs: Arc<Vfs>,
    table: Mutex<Table>,
}

impl RealInodes {
    pub fn new(vfs: &Arc<Vfs>) -> Self {
        Self { vfs: vfs.clone(), table: Mutex::default() }
    }

    /// Runs `work` on a real inode. It returns `None` for a directory or a lower file.
    pub fn with<T>(&self, ino: Ino, work: impl FnOnce(&mut RealInode) -> T) -> Option<T> {
        self.table.lock().real.get_mut(&ino).map(work)
    }

    /// Runs `on_real` on a real inode, or else `on_lower`. No copy-up can come between the test and either.
    pub fn with_either<T>(
        &self,
        ino: Ino,
        on_real: impl FnOnce(&RealInode) -> T,
        on_lower: impl FnOnce() -> T,
    ) -> T {
        self.table.lock().real.get(&ino).map_or_else(on_lower, on_real)
    }

    /// The branch of a real inode. It is `None` for a directory or a lower file.
    pub fn branch(&self, ino: Ino) -> Option<Branch> {
        self.with(ino, |inode| inode.branch)
    }

    pub fn descriptor(&self, ino: Ino) -> Option<Arc<File>> {
        self.with(ino, |inode| inode.descriptor())?
    }

    /// The inode that the kernel holds for a real or a lower file, if any.
    pub fn find(&self, identity: Identity) -> Option<Ino> {
        match identity {
            Identity::Lower(version_id) => self.vfs.live.inodes().inode_of_version(version_id),
            Identity::Real(id) => self.table.lock().by_id.get(&id).copied(),
            Identity::Nothing | Identity::Folder => None,
        }
    }

    /// Counts one more reference by the kernel to a real file, and returns its inode. A file gets the same
    /// number again after the kernel has forgotten it, unless another file has taken that number.
    pub fn acquire(&self, branch: Branch, stat: &Stat) -> Ino {
        let mut table = self.table.lock();
        if let Some(&ino) = table.by_id.get(&stat.id)
            && let Some(inode) = table.real.get_mut(&ino)
        {
            inode.lookups += 1;
            inode.branch = branch;
            return ino;
        }
        let seed = FixedState::default().hash_one((stat.id.device, stat.id.inode));
        let mut numbers = numbers_from(REAL_FILES, seed);
        let ino = numbers.find(|ino| !table.real.contains_key(ino)).expect("memory ends first");
        table.insert(ino, RealInode::new(branch, *stat, 1));
        ino
    }

    /// Takes back `count` of the references that lookups and listings gave the kernel, for any inode.
    pub fn forget(&self, ino: Ino, count: u64) {
        let mut table = self.table.lock();
        let Some(inode) = table.real.get_mut(&ino) else {
            self.vfs.forget(ino, count);
            if self.vfs.live.inodes().folder(ino).is_none() {
                table.watched.remove(&ino);
            }
            return;
        };
        inode.lookups = inode.lookups.saturating_sub(count);
        if inode.lookups == 0 {
            let forgotten = table.remove(ino);
            self.vfs.live.inodes().release_number(ino);
            // The descriptors are closed after the lock has been released.
            drop((table, forgotten));
        }
    }

    /// Makes `ino` stand for the copy `file` from now on, also in the programs that have the file open.
    pub fn switch_to_copy(&self, ino: Ino, branch: Branch, file: &Arc<File>, stat: Stat) {
        // A descriptor that is open for writing must not outlive the last writer.
        let is_open = self.table.lock().opens.contains_key(&ino);
        let reader = is_open.then(|| reopen(file, OFlags::RDONLY).map_or(file.clone(), Arc::new));
        let mut table = self.table.lock();
        let original = table.remove(ino);
        let lookups = match &original {
            Some(original) => Some(original.lookups),
            None => self.vfs.release_for_copy_up(ino),
        };
        let Some(lookups) = lookups else { return };
        let mut inode = RealInode::new(branch, stat, lookups);
        inode.names = original.as_ref().map(|original| original.names.clone()).unwrap_or_default();
        inode.last_synced = Some(Instant::now());
        if let Some(opens) = table.opens.get(&ino) {
            inode.reader = reader.or_else(|| Some(file.clone()));
            inode.writer = (opens.for_writing != 0).then(|| file.clone());
        }
        table.insert(ino, inode);
        drop((table, original));
    }

    /// Keeps a real file within reach that is about to lose its last name. A program may hold the file in
    /// a way that the kernel does not report, as it does a pipe.
    pub fn pin(&self, real: &Real) {
        let Some(ino) = self.find(Identity::Real(real.stat.id)) else { return };
        let has_another_name = self.with(ino, |inode| inode.names.len() > 1) == Some(true);
        if (real.stat.links == 1 || !has_another_name)
            && let Ok(descriptor) = real.open(OFlags::PATH)
        {
            let replaced = self.with(ino, |inode| inode.pinned.replace(Arc::new(descriptor)));
            drop(replaced);
        }
    }

    /// Counts an open of a lower file. `source` is held until the last close.
    pub fn open_lower(&self, ino: Ino, access: Access, source: Option<Arc<DiskFile>>) -> Handle {
        let mut table = self.table.lock();
        let opens = table.opens.entry(ino).or_default();
        opens.all += 1;
        opens.for_writing += u32::from(access.writes);
        opens.source = source.or(opens.source.take());
        Handle::new(access)
    }

    /// Counts an open of a real file, for which `file` was opened on disk with the access `on_disk`.
    pub fn open_real(&self, ino: Ino, access: Access, file: &Arc<File>, on_disk: Access) -> Handle {
        let mut table = self.table.lock();
        if let Some(inode) = table.real.get_mut(&ino) {
            if on_disk.reads {
                inode.reader.get_or_insert_with(|| file.clone());
            }
            if on_disk.writes {
                inode.writer.get_or_insert_with(|| file.clone());
            }
        }
        let opens = table.opens.entry(ino).or_default();
        opens.all += 1;
        opens.for_writing += u32::from(access.writes);
        Handle::new(access)
    }

    /// Notes that a program has deleted or replaced a real or a lower file.
    pub fn note_deleted(&self, ino: Ino) {
        if let Some(opens) = self.table.lock().opens.get_mut(&ino) {
            opens.was_deleted = true;
        }
    }

    /// Whether a program has deleted or replaced the file while it was open.
    pub fn was_deleted(&self, ino: Ino) -> bool {
        self.table.lock().opens.get(&ino).is_some_and(|opens| opens.was_deleted)
    }

    pub fn has_writer(&self, ino: Ino) -> bool {
        self.table.lock().opens.get(&ino).is_some_and(|opens| opens.for_writing != 0)
    }

    /// Counts the end of an open, and closes the descriptors that are no longer needed.
    pub fn close(&self, ino: Ino, handle: Handle) {
        let mut table = self.table.lock();
        let opens = table.opens.entry(ino).or_default();
        opens.all = opens.all.saturating_sub(1);
        opens.for_writing = opens.for_writing.saturating_sub(handle.writes().into());
        let has_writer = opens.for_writing != 0;
        let ended = if opens.all == 0 { table.opens.remove(&ino) } else { None };

        let mut unneeded = Vec::new();
        if let Some(inode) = table.real.get_mut(&ino) {
            // A file that has lost its last name can be reached only through a descriptor, so one
            // is kept until the kernel forgets the inode.
            if inode.names.is_empty() && inode.pinned.is_none() {
                inode.pinned = inode.descriptor();
            }
            if !has_writer {
                unneeded.extend(inode.writer.take());
            }
            if ended.is_some() {
                unneeded.extend(inode.reader.take());
                if !inode.names.is_empty() {
                    unneeded.extend(inode.pinned.take());
                }
            }
        }
        // Closing can be slow, so it happens after the lock has been released.
        drop((table, unneeded, ended));
    }

    pub fn is_watched(&self, ino: Ino) -> bool {
        self.table.lock().watched.contains(&ino)
    }

    pub fn set_watched(&self, ino: Ino, is_watched: bool) {
        let watched = &mut self.table.lock().watched;
        if is_watched {
            watched.insert(ino);
        } else {
            watched.remove(&ino);
        }
    }

    /// Notes that `thread` has got ESTALE. The kernel retries only once, so the retry must not get it too.
    pub fn expect_retry(&self, thread: u32) {
        let retrying = &mut self.table.lock().retrying;
        retrying.retain(|_, since| since.elapsed() < RETRY_TIME);
        retrying.insert(thread, Instant::now());
    }

    pub fn is_retrying(&self, thread: u32) -> bool {
        self.table.lock().retrying.get(&thread).is_some_and(|since| since.elapsed() < RETRY_TIME)
    }

    /// Ends a thread's retry, and returns whether it was retrying.
    pub fn end_retry(&self, thread: u32) -> bool {
        self.table.lock().retrying.remove(&thread).is_some_and(|since| since.elapsed() < RETRY_TIME)
    }
}
