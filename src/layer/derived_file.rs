//! A file that lies on no disk.

use std::time::SystemTime;

use parking_lot::Mutex;

use super::{Health, LayerId};
use crate::format::Payload;

/// One version of a file that is computed from other files of the tree.
pub struct DerivedFile {
    pub(super) payload: Payload,
    /// The layer that gets the credit for it.
    pub(super) layer: LayerId,
    pub(super) modified: SystemTime,
    pub(super) serial: u64,
    pub(super) health: Mutex<Health>,
}

impl DerivedFile {
    pub fn new(payload: Payload, layer: LayerId, modified: SystemTime) -> Self {
        Self {
            payload,
            layer,
            modified,
            serial: super::ids::reserve_serials(1),
            health: Mutex::default(),
        }
    }
}
