//! The part of the tree that a writable mount serves from the snapshot.
//!
//! A writable mount reads the game's folder and the write folder straight from the disk. As on overlayfs, all
//! that lies beneath those is the *lower* tree: the archives, the mods, and every derived file. An engine may
//! leave more out of it, such as the entries that the game gets from its virtual archive.

use std::sync::Arc;

use super::FileEdit;
use super::derived::{self, Shown};
use super::folder::{Folder, LayerFolder};
use super::roles::Roles;
use super::union::Union;

/// The lower tree of a stack.
#[derive(Clone)]
pub(super) struct LowerTree {
    /// The tree that the lower layers make by themselves. The next rebuild reuses its unchanged folders.
    of_layers: Arc<Folder>,
    /// The same tree with the merged and derived files.
    pub root: Arc<Folder>,
}

/// The stages of the whole tree, from which the lower tree takes its merged and derived files.
pub(super) struct WholeTree<'a> {
    /// What each layer brings to the root.
    pub layer_folders: Vec<LayerFolder>,
    /// The files that `--merge` has made.
    pub merged_files: &'a [FileEdit],
    pub before_deriving: &'a Arc<Folder>,
    pub after_deriving: &'a Arc<Folder>,
}

impl LowerTree {
    pub fn empty() -> Self {
        Self { of_layers: Folder::shared_empty(), root: Folder::shared_empty() }
    }

    /// Builds the tree anew. `shown` is an engine's choice of what to show, if it has made one. Unless `can_reuse`
    /// is set, the rules for merging have changed, and no folder of the old tree is taken over.
    pub fn rebuild(
        &mut self,
        union: &Union,
        roles: Roles,
        whole: WholeTree,
        shown: Option<Shown>,
        can_reuse: bool,
    ) {
        let case = union.rules.case;
        let (left_out, added) = match shown {
            Some(Shown::Only(files)) => {
                self.root = Folder::synthetic(case, false).with_files(files);
                return;
            }
            _ if roles.written_folder().is_none() => {
                self.root = whole.after_deriving.clone();
                return;
            }
            Some(Shown::Without { layers, except }) => (layers, except),
            None => (Vec::new(), Vec::new()),
        };
        let mut layer_folders = Vec::new();
        for layer_folder in whole.layer_folders {
            match layer_folder {
                _ if roles.is_branch(layer_folder.layer()) => {}
                LayerFolder::Packed(layer, folder) if left_out.contains(&layer) => {
                    // The kernel stops at the first missing folder, so a trace gets the whole path of a
                    // missing asset only if the archive's folders are there.
                    if union.context.options.traces {
                        layer_folders.push(LayerFolder::Packed(layer, folder.without_files()));
                    }
                }
                layer_folder => layer_folders.push(layer_folder),
            }
        }
        self.of_layers = if layer_folders.is_empty() {
            Folder::synthetic(case, false)
        } else {
            union.folder(layer_folders, b"", can_reuse.then_some(&self.of_layers))
        };
        let lower = self.of_layers.with_files([whole.merged_files, &added].concat());
        let with_derived =
            derived::carry_over(whole.before_deriving, whole.after_deriving, Some(&lower), case);
        self.root = with_derived.unwrap_or_else(Folder::shared_empty);
    }
}
