//! One opened version of an archive, of any format.

use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use crate::format::Reader;
use crate::layer::health::Health;
use crate::layer::ids::{LayerId, reserve_serials};

/// One version of an archive: its reader, and what has been learnt about its entries. Each of its
/// files holds it, so it stays open for as long as any of them is in use.
pub struct Archive {
    pub reader: Box<dyn Reader>,
    pub layer: LayerId,
    /// The newest time of its files on disk.
    pub modified: SystemTime,
    /// The serial of entry 0. The others follow.
    pub first_serial: u64,
    /// For each entry. Its lock is held while the entry is being checked.
    pub health: Box<[Mutex<Health>]>,
}

impl Archive {
    pub fn new(reader: Box<dyn Reader>, layer: LayerId) -> Self {
        let modified = reader.sources().iter().map(|source| source.stamp().modified).max();
        Self {
            layer,
            modified: modified.unwrap_or(UNIX_EPOCH),
            first_serial: reserve_serials(reader.len()),
            health: std::iter::repeat_with(Mutex::default).take(reader.len()).collect(),
            reader,
        }
    }
}

impl std::ops::Deref for Archive {
    type Target = dyn Reader;

    fn deref(&self) -> &Self::Target {
        &*self.reader
    }
}
