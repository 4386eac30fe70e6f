//! The way by which computed files get into a tree.

use std::sync::Arc;

use super::Folder;
use crate::layer::{File, LayerId};

/// What is to be at a path: a file, or nothing.
pub type Edit = (Vec<u8>, Option<File>);

/// A tree with computed files.
pub struct Derived {
    pub root: Arc<Folder>,
    pub unused: Vec<Unused>,
}

/// A layer's file that was meant as the input of a computed one, and cannot be used.
#[derive(Clone, PartialEq)]
pub struct Unused {
    pub layer: LayerId,
    pub path: Vec<u8>,
    /// It names the layer and the path.
    pub cause: String,
}

impl Derived {
    /// The folders on the way to each edit must exist.
    pub fn by_edits(root: &Arc<Folder>, edits: impl IntoIterator<Item = Edit>) -> Self {
        Self { root: root.with_files(edits.into_iter().collect()), unused: Vec::new() }
    }
}
