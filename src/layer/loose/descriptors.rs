//! A cache of the descriptors of recently used loose files.

use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use crate::disk::disk_file::DiskFile;

/// Keeps the most recently used loose files open, by version id, so that the next read need not
/// open them again. Closing a file can be slow, so each method drops its evicted files after
/// releasing the lock.
pub struct Descriptors(Mutex<LruCache<u64, Arc<DiskFile>>>);

/// How many files this process may have open.
pub fn limit() -> usize {
    #[cfg(unix)]
    return rustix::process::getrlimit(rustix::process::Resource::Nofile)
        .current
        .map_or(1 << 20, |soft| soft.min(1 << 20) as usize);
    #[cfg(not(unix))]
    return 1024;
}

impl Default for Descriptors {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(NonZeroUsize::MIN.saturating_add(limit().min(1024) / 8))))
    }
}

impl Descriptors {
    pub fn keep(&self, version_id: u64, disk_file: &Arc<DiskFile>) {
        let _evicted = self.0.lock().push(version_id, disk_file.clone());
    }

    pub fn close(&self, version_id: u64) {
        let _closed = self.0.lock().pop(&version_id);
    }

    pub fn close_all(&self) {
        let mut open = self.0.lock();
        let closed: Vec<_> = std::iter::from_fn(|| open.pop_lru()).collect();
        drop((open, closed));
    }
}
