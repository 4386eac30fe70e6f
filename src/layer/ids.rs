//! The ids of layers and of file versions. An id is never used twice in one process.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

/// Identifies a layer. The id stays the same when the layer is reloaded, or moved within its stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LayerId(u32);

impl LayerId {
    pub fn unused() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// Reserves `count` consecutive version ids, and returns the first. A version id identifies one
/// version of one file.
pub fn reserve_version_ids(count: usize) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(count as u64, Ordering::Relaxed)
}
