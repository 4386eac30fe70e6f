//! The descriptors of loose files.

use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use crate::source::Source;

/// Open loose files, by serial. A file in here keeps its bytes after a rename or a deletion.
pub struct Descriptors(pub(super) Mutex<LruCache<u64, Arc<Source>>>);

impl Default for Descriptors {
    fn default() -> Self {
        #[cfg(unix)]
        let allowed = nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE)
            .map_or(1024, |(soft, _)| soft.min(1024) as usize);
        #[cfg(not(unix))]
        let allowed = 1024;
        Self(Mutex::new(LruCache::new(NonZeroUsize::MIN.saturating_add(allowed / 4))))
    }
}

impl Descriptors {
    /// Makes room for other uses of descriptors.
    pub fn release(&self) {
        self.0.lock().clear();
    }
}
