//! The snapshot that is being served, with the few facts about its stack that a request needs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::layer::{Filter, Layer, LayerId};
use crate::path;
use crate::tree::{Folder, Rules, Stack};

/// An immutable view of the stack at one moment. Requests use this, so that they need not wait for
/// the stack's lock.
pub struct Published {
    /// The merged tree. In a writable mount this leaves out the branches, which are served
    /// straight from the disk.
    pub root: Arc<Folder>,
    /// The folders of the game's own archive, if there is one.
    game_archive: Option<Arc<Folder>>,
    /// The folder of the layers that `--subdir` has made the root. It is empty without that option.
    subdir: Vec<u8>,
    pub has_derived_files: bool,
    pub rules: Arc<Rules>,
    /// The path of each layer as the user gave it, from the bottom up.
    layers: Arc<[(LayerId, PathBuf)]>,
    /// The folder or archive of each mod, from the bottom up. Only a reload makes a new `Arc`, so a
    /// caller that finds the same pointer knows that the mods are the same.
    pub mods: Arc<[(LayerId, PathBuf)]>,
    /// What the `.arcfsignore` of each branch hides.
    filters: Vec<(LayerId, Arc<Filter>)>,
}

impl Published {
    /// Makes a view of the stack. If the caller knows that the list of layers has not changed, it
    /// passes the previous view as `same_layers`, and the layers and rules are shared with that
    /// one.
    pub fn of(stack: &Stack, same_layers: Option<&Self>) -> Self {
        let paths =
            || stack.layers().iter().map(|layer| (layer.id(), layer.path().into())).collect();
        let branches = stack.layers().iter().filter(|layer| stack.roles().is_branch(layer.id()));
        let loose = branches.filter_map(|layer| layer.loose());
        let game_archive = stack.roles().game_archive.and_then(|id| stack.layer(id));
        Self {
            root: stack.lower_root().clone(),
            game_archive: game_archive.and_then(|layer| stack.archive_tree(layer)).cloned(),
            subdir: stack.subdir().into(),
            has_derived_files: stack.has_derived_files(),
            rules: same_layers
                .map_or_else(|| Arc::new(stack.rules().clone()), |same| same.rules.clone()),
            layers: same_layers.map_or_else(paths, |same| same.layers.clone()),
            mods: same_layers.map_or_else(|| mods_of(stack), |same| same.mods.clone()),
            filters: loose.map(|layer| (layer.id(), layer.filter().clone())).collect(),
        }
    }

    /// Whether the game's own archive has a folder at this path of the tree.
    pub fn is_packed_folder(&self, path: &[u8]) -> bool {
        let path = path::join(&self.subdir, path);
        self.game_archive.as_ref().is_some_and(|archive| archive.folder_at(&path).is_some())
    }

    pub fn layer_path(&self, layer: LayerId) -> Option<&Path> {
        self.layers.iter().find(|(id, _)| *id == layer).map(|(_, path)| &**path)
    }

    pub fn filter_of(&self, layer: LayerId) -> Option<&Filter> {
        self.filters.iter().find(|(id, _)| *id == layer).map(|(_, filter)| &**filter)
    }
}

fn mods_of(stack: &Stack) -> Arc<[(LayerId, PathBuf)]> {
    let roles = stack.roles();
    let mut mods = Vec::new();
    for layer in stack.layers() {
        let path = match layer {
            _ if roles.belongs_to_game(layer.id()) || roles.is_branch(layer.id()) => continue,
            Layer::Archive(archive) => archive.path(),
            Layer::Loose(folder) => folder.path(),
        };
        mods.push((layer.id(), path.into()));
    }
    mods.into()
}
