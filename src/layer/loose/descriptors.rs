//! The descriptors of the loose files that were used last.

use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use crate::disk::source::Source;

/// Keeps the latest loose files open, by serial, so that the next read need not open them again.
/// Closing a file can be slow, so that is never done with the lock held.
pub struct Descriptors(Mutex<LruCache<u64, Arc<Source>>>);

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
    pub fn keep(&self, serial: u64, source: &Arc<Source>) {
        let _evicted = self.0.lock().push(serial, source.clone());
    }

    pub fn close(&self, serial: u64) {
        let _closed = self.0.lock().pop(&serial);
    }

    pub fn close_all(&self) {
        let mut open = self.0.lock();
        let closed: Vec<_> = std::iter::from_fn(|| open.pop_lru()).collect();
        drop((open, closed));
    }
}
