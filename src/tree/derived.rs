//! The result of a `Deriver`.
//!
//! A derived file is one that no layer has. It is computed from other files, as a converted texture
//! or a virtual archive is. A deriver gets the tree that the layers make, and returns a copy with
//! such files added.

use std::sync::Arc;

use super::{Folder, Node};
use crate::layer::{File, LayerId};
use crate::path::Case;

/// One change to a tree: a path, and the file that is to be there. `None` removes the file at that
/// path.
pub type FileEdit = (Vec<u8>, Option<File>);

/// What a deriver returns: the changed tree, and the input files that it could not use.
pub struct Derived {
    pub root: Arc<Folder>,
    pub unused: Vec<Unused>,
    /// If this is set, a mount shows only some of the tree's files, because the game reads the
    /// others from a virtual archive.
    pub shown: Option<Shown>,
}

/// Says which of the tree's files a mount shows in the game's folder, beside the files that really
/// lie there.
pub enum Shown {
    /// The mount shows only these files.
    Only(Vec<FileEdit>),
    /// The mount shows all files except those of `layers`. The files in `except` are shown even if
    /// they come from those layers.
    Without { layers: Vec<LayerId>, except: Vec<FileEdit> },
}

/// A file that a deriver was meant to convert and cannot, such as a damaged image in a mod.
#[derive(Clone, PartialEq)]
pub struct Unused {
    pub layer: LayerId,
    pub path: Vec<u8>,
    /// The message for the user, which names the layer and the path.
    pub cause: String,
}

impl Derived {
    /// Applies `edits` to the tree `root`.
    pub fn by_edits(root: &Arc<Folder>, edits: impl IntoIterator<Item = FileEdit>) -> Self {
        Self { root: root.with_files(edits.into_iter().collect()), unused: Vec::new(), shown: None }
    }
}

/// Applies the changes that deriving has made in one tree to another tree.
///
/// `merged` and `derived` are the first tree before and after deriving. The result is `other` with
/// the same derived files added, and the same files removed. If `other` lacks a folder that has
/// gained derived files, it gets a synthetic folder that holds only those. The result is `None` if
/// `other` is `None` and nothing is to be added.
pub(super) fn carry_over(
    merged: &Arc<Folder>,
    derived: &Arc<Folder>,
    other: Option<&Arc<Folder>>,
    case: Case,
) -> Option<Arc<Folder>> {
    if Arc::ptr_eq(merged, derived) {
        return other.cloned();
    }
    let in_other = |name: &[u8]| other?.get(name);
    let mut edits = Vec::new();
    for (name, node) in derived.children() {
        match (node, merged.get(name)) {
            (Node::File(File::Derived(_)), _) | (Node::Folder(_), None) => {
                edits.push((name.to_vec(), Some(node.clone())));
            }
            (Node::Folder(after), Some(Node::Folder(before))) if !Arc::ptr_eq(before, after) => {
                let inner = carry_over(before, after, in_other(name).and_then(Node::folder), case);
                edits.extend(inner.map(|inner| (name.to_vec(), Some(Node::Folder(inner)))));
            }
            _ => {}
        }
    }
    for (name, _) in merged.children() {
        if derived.get(name).is_none() && in_other(name).is_some() {
            edits.push((name.to_vec(), None));
        }
    }
    match other {
        Some(other) => Some(other.with_children(edits)),
        None if edits.is_empty() => None,
        None => Some(Folder::synthetic(case, true).with_children(edits)),
    }
}
