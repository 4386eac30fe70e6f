//! A file that is computed from other files, and lies on no disk.

use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use super::{Health, LayerId};
use crate::format::Payload;

/// One version of a file that is computed from other files of the tree.
pub struct DerivedFile {
    pub(super) payload: Payload,
    /// What it was made from. It is never empty, and the first input gets the credit for the file.
    inputs: Vec<Input>,
    pub(super) modified: SystemTime,
    pub mode: u16,
    pub role: Role,
    pub(super) serial: u64,
    pub(super) health: Mutex<Health>,
}

/// What a derived file is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It is what the game needs in place of its inputs, even if one of those is in the write folder.
    Converted,
    /// It only shows an asset in another form, so it takes no room and is never packed.
    Preview,
    /// It has the changes of several layers.
    Merged,
}

/// One thing that a derived file was made from.
#[derive(Clone, PartialEq)]
pub struct Input {
    pub layer: LayerId,
    /// The file's path in the tree. It is empty if the input is the layer as a whole.
    pub path: Arc<[u8]>,
}

impl Input {
    pub fn new(layer: LayerId, path: &[u8]) -> Self {
        Self { layer, path: path.into() }
    }
}

impl DerivedFile {
    /// Makes a file that is credited to the input `main`, and that `others` went into as well.
    pub fn new(payload: Payload, main: Input, others: Vec<Input>, modified: SystemTime) -> Self {
        Self {
            payload,
            inputs: [vec![main], others].concat(),
            modified,
            mode: 0o644,
            role: Role::Converted,
            serial: super::ids::reserve_serials(1),
            health: Mutex::default(),
        }
    }

    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }
}
