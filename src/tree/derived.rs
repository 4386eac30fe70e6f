//! The way by which computed files get into a tree.

use std::sync::Arc;

use super::{Folder, Node};
use crate::layer::{File, LayerId};
use crate::path::Case;

/// A path, and the file that is to be there. `None` removes what is there.
pub type FileEdit = (Vec<u8>, Option<File>);

/// A tree with computed files.
pub struct Derived {
    pub root: Arc<Folder>,
    pub unused: Vec<Unused>,
    /// If set, a mount shows only these files beside its real folders, and not the whole tree.
    pub served: Option<Vec<FileEdit>>,
}

/// A layer's file that was meant as the input of a computed one, and cannot be used.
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
        Self {
            root: root.with_files(edits.into_iter().collect()),
            unused: Vec::new(),
            served: None,
        }
    }
}

/// Copies the derived files into another tree. `merged` and `derived` are one tree before and after
/// deriving, and the same changes are made to `other`. Where `other` lacks a folder that has derived
/// files, it gets a scaffold, which is a folder that holds only those.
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
        Some(other) if other.len() != 0 => Some(other.with_children(edits)),
        _ if edits.is_empty() => other.cloned(),
        _ => Some(Folder::scaffold(case, other.is_none()).with_children(edits)),
    }
}
