//! The table of the folders that were resolved lately, which `sites` fills.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use lru::LruCache;

use super::answers::Generation;
use crate::layer::loose::descriptors;
use crate::vfs::write::entry::Site;
use crate::vfs::write::real::FileId;

const MOST_SITES: usize = 4096;
const MOST_WATCHED: NonZeroUsize = NonZeroUsize::new(1 << 14).unwrap();

/// The resolved folders of a writable tree. They are all dropped when any name may have changed.
pub struct Sites {
    /// By the path in the spelling in which it was asked for.
    pub by_path: HashMap<Box<[u8]>, Arc<Site>>,
    /// The state of the tree in which they were resolved.
    pub generation: Generation,
    pub capacity: usize,
    /// Which folder was at each real path when that was last watched.
    pub watched: LruCache<PathBuf, Option<FileId>>,
}

impl Default for Sites {
    fn default() -> Self {
        Self {
            by_path: HashMap::default(),
            generation: Generation::default(),
            // Each holds up to two descriptors.
            capacity: MOST_SITES.min(descriptors::limit() / 32),
            watched: LruCache::sparse(MOST_WATCHED),
        }
    }
}

impl Sites {
    /// Forgets all folders. Dropping the result closes them.
    pub fn clear(&mut self) -> impl Sized + use<> {
        std::mem::take(&mut self.by_path)
    }
}
