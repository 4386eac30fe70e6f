//! The tree that is served at one moment, with what a request needs to know of its stack.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::layer::{Filter, LayerId};
use crate::tree::{Folder, Rules, Stack};

/// What requests see of a stack. It never changes, so they need not wait for the stack's lock.
pub struct Published {
    /// The whole tree, or if it takes writes, all but its real folders.
    pub root: Arc<Folder>,
    pub has_derived_files: bool,
    pub rules: Arc<Rules>,
    /// The path of each layer as the user gave it, from the bottom up.
    layers: Arc<[(LayerId, PathBuf)]>,
    /// What the `.arcfsignore` of each real folder hides.
    filters: Vec<(LayerId, Arc<Filter>)>,
}

impl Published {
    /// Takes a picture of the stack. `same_layers` is an earlier picture, whose layers and rules are
    /// reused since they have not changed.
    pub fn of(stack: &Stack, same_layers: Option<&Self>) -> Self {
        let paths =
            || stack.layers().iter().map(|layer| (layer.id(), layer.path().into())).collect();
        let real = stack.layers().iter().filter(|layer| stack.roles().is_real(layer.id()));
        let loose = real.filter_map(|layer| layer.loose());
        Self {
            root: stack.lower_root().clone(),
            has_derived_files: stack.has_derived_files(),
            rules: same_layers
                .map_or_else(|| Arc::new(stack.rules().clone()), |same| same.rules.clone()),
            layers: same_layers.map_or_else(paths, |same| same.layers.clone()),
            filters: loose.map(|layer| (layer.id(), layer.filter().clone())).collect(),
        }
    }

    pub fn layer_ids(&self) -> impl Iterator<Item = LayerId> {
        self.layers.iter().map(|(id, _)| *id)
    }

    pub fn layer_path(&self, layer: LayerId) -> Option<&Path> {
        self.layers.iter().find(|(id, _)| *id == layer).map(|(_, path)| &**path)
    }

    pub fn filter_of(&self, layer: LayerId) -> Option<&Filter> {
        self.filters.iter().find(|(id, _)| *id == layer).map(|(_, filter)| &**filter)
    }
}
