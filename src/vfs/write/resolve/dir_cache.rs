//! Keeps the directories that were resolved lately, so that a request need not walk down from the root.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use foldhash::HashMap;
use lru::LruCache;
use parking_lot::{Condvar, Mutex};

use crate::disk::Interest;
use crate::disk::watcher::Watcher;
use crate::layer::loose::descriptors;
use crate::vfs::follow::published::Published;
use crate::vfs::write::entry::MergedDir;
use crate::vfs::write::real::{Directory, FileId};

const MOST_DIRS: usize = 4096;
const MOST_WATCHED: NonZeroUsize = NonZeroUsize::new(1 << 14).unwrap();
/// An open directory keeps its drive from being unmounted, so all are closed after this long.
const TTL: Duration = Duration::from_secs(2);

/// A count of the changes to names. What was resolved in an earlier generation may be stale.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Generation(u64);

#[derive(Default)]
struct Dirs {
    /// By the path in the spelling in which it was asked for.
    by_path: HashMap<Box<[u8]>, Arc<MergedDir>>,
    /// The generation in which all of them were resolved.
    generation: Generation,
}

/// The resolved directories of a writable tree. They are all dropped when any name may have changed.
pub struct DirCache {
    generation: AtomicU64,
    dirs: Mutex<Dirs>,
    /// Signalled when the first directory is put into an empty cache.
    filled: Condvar,
    /// Which directory was at each real path when that path was last watched.
    watched: Mutex<LruCache<PathBuf, Option<FileId>>>,
    capacity: usize,
}

impl Default for DirCache {
    fn default() -> Self {
        Self {
            generation: AtomicU64::default(),
            dirs: Mutex::default(),
            filled: Condvar::new(),
            watched: Mutex::new(LruCache::sparse(MOST_WATCHED)),
            // Each directory holds a descriptor for each of its branches.
            capacity: MOST_DIRS.min(descriptors::limit() / 32),
        }
    }
}

impl DirCache {
    pub fn generation(&self) -> Generation {
        Generation(self.generation.load(Ordering::SeqCst))
    }

    /// Notes that some name may have changed.
    pub fn next_generation(&self) {
        self.generation.fetch_add(1, Ordering::SeqCst);
    }

    pub(super) fn get(
        &self,
        path: &[u8],
        generation: Generation,
        published: &Arc<Published>,
    ) -> Option<Arc<MergedDir>> {
        let dirs = self.dirs.lock();
        let dir = dirs.by_path.get(path)?;
        (dirs.generation == generation && Arc::ptr_eq(&dir.published, published))
            .then(|| dir.clone())
    }

    pub(super) fn insert(&self, path: &[u8], dir: &Arc<MergedDir>, generation: Generation) {
        let mut dirs = self.dirs.lock();
        let mut outdated = HashMap::default();
        if dirs.generation != generation || dirs.by_path.len() >= self.capacity {
            outdated = std::mem::take(&mut dirs.by_path);
        }
        if dirs.by_path.is_empty() {
            self.filled.notify_one();
        }
        dirs.generation = generation;
        let replaced = dirs.by_path.insert(path.into(), dir.clone());
        // The descriptors are closed after the lock has been released.
        drop((dirs, outdated, replaced));
    }

    pub(super) fn clear(&self) {
        let dirs = std::mem::take(&mut self.dirs.lock().by_path);
        drop(dirs);
    }

    /// Empties the cache a while after each time that it has been filled. It never returns.
    pub fn run_expiry(&self) -> ! {
        loop {
            self.filled.wait_while(&mut self.dirs.lock(), |dirs| dirs.by_path.is_empty());
            std::thread::sleep(TTL);
            self.clear();
        }
    }

    /// Has a real directory watched, and returns whether inotify will report each change to its entries.
    /// `id` tells the directory from another that was at the same path before.
    pub(super) fn watch(
        &self,
        watcher: &dyn Watcher,
        directory: &Directory,
        id: Option<FileId>,
    ) -> bool {
        if directory.is_behind_link() {
            return false;
        }
        let real = directory.real();
        let is_known = self.watched.lock().get(real) == Some(&id);
        if is_known && watcher.hears(real) {
            return true;
        }
        watcher.watch(real, &directory.path_to(b"."), Interest::Contents);
        self.watched.lock().put(real.into(), id);
        watcher.hears(real)
    }
}
