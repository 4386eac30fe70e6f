//! One opened version of an archive, of any format.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::format::Reader;
use crate::layer::health::HealthCell;
use crate::layer::ids::{LayerId, reserve_version_ids};

/// One opened version of an archive: its reader, and which of its entries have been verified. Each
/// `File` of the archive holds a reference to this, so the archive stays open while any of its
/// files is in use.
pub struct Archive {
    pub reader: Box<dyn Reader>,
    pub layer: LayerId,
    /// The latest modification time among the archive's files on disk.
    pub modified: SystemTime,
    /// The version id of entry 0. Entry `n` has this id plus `n`.
    pub first_version_id: u64,
    /// Whether each entry has passed its checksum, by the entry's index.
    pub health: Box<[HealthCell]>,
}

impl Archive {
    pub fn new(reader: Box<dyn Reader>, layer: LayerId) -> Self {
        let modified = reader.disk_files().iter().map(|source| source.stamp().modified).max();
        Self {
            layer,
            modified: modified.unwrap_or(UNIX_EPOCH),
            first_version_id: reserve_version_ids(reader.len()),
            health: std::iter::repeat_with(HealthCell::default).take(reader.len()).collect(),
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
