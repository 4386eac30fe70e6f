//! Keeps the folder tree of each archive in a stack.
//!
//! Turning an archive's flat index into folders is slow for a large archive, so the result is kept until the
//! archive is reloaded. An archive that stores hashes in place of paths has one more reason to change: the other
//! layers' paths may reveal names for its entries, so its tree depends on those layers too.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::layout::{self, LaidOut};
use crate::error::{At, Error, Result};
use crate::format::hashed::{EntryNames, Offer};
use crate::layer::{Archive, ArchiveLayer, Context, Layer, LayerId};
use crate::path::Case;

/// One version of an archive, laid out as folders.
#[derive(Clone)]
pub struct ArchiveTree {
    pub archive: Arc<Archive>,
    pub laid_out: Arc<LaidOut>,
    /// If the archive stores hashes, these are the names that have been found for its entries.
    pub naming: Option<Arc<dyn EntryNames>>,
    /// If the archive stores hashes, this has the `paths_version` that each layer had when its paths were last
    /// tried as names.
    name_source_versions: Vec<(LayerId, u64)>,
}

/// The tree of each archive layer.
#[derive(Clone, Default)]
pub struct ArchiveTrees(HashMap<LayerId, ArchiveTree>);

impl ArchiveTrees {
    pub fn get(&self, layer: LayerId) -> Option<&ArchiveTree> {
        self.0.get(&layer)
    }

    /// The layers whose archives have at least one whiteout.
    pub fn layers_with_whiteouts(&self) -> HashSet<LayerId> {
        self.0.iter().filter(|(_, tree)| tree.laid_out.has_whiteouts).map(|(id, _)| *id).collect()
    }

    /// Returns the trees for `layers`, and reuses those of `self` that are still right. An error comes with the
    /// layer that it is about.
    pub fn updated(
        &self,
        context: &Context,
        layers: &[Layer],
        case: Case,
    ) -> Result<Self, (LayerId, Error)> {
        let mut trees = HashMap::default();
        for layer in layers.iter().filter_map(Layer::archive) {
            let id = layer.archive().layer;
            let tree = self.build_or_reuse(context, layers, layer, case).at(layer.path());
            trees.insert(id, tree.map_err(|error| (id, error))?);
        }
        Ok(Self(trees))
    }

    /// Takes over each tree of `newer` whose archive has been reloaded since `self` was cloned from it. The tree
    /// of the layer `except` stays as it is.
    pub fn catch_up_with(&mut self, newer: &Self, except: LayerId) {
        for (id, tree) in newer.0.iter().filter(|(id, _)| **id != except) {
            if self.0.get(id).is_none_or(|own| !Arc::ptr_eq(&own.archive, &tree.archive)) {
                self.0.insert(*id, tree.clone());
            }
        }
    }

    /// Lays out one archive, unless neither the archive nor the names of its entries have changed.
    fn build_or_reuse(
        &self,
        context: &Context,
        layers: &[Layer],
        layer: &ArchiveLayer,
        case: Case,
    ) -> Result<ArchiveTree> {
        let archive = layer.archive();
        let mut name_source_versions = Vec::new();
        if layer.entry_names().is_some() {
            name_source_versions.extend(layers.iter().map(Layer::paths_version));
        }
        let old = self.0.get(&archive.layer).filter(|tree| Arc::ptr_eq(&tree.archive, archive));
        if let Some(tree) = old.filter(|tree| tree.name_source_versions == name_source_versions) {
            return Ok(tree.clone());
        }
        let naming = names_with_those_of_other_layers(layer, layers);
        if let Some(tree) =
            old.filter(|tree| have_same_names(tree.naming.as_deref(), naming.as_deref()))
        {
            return Ok(ArchiveTree { name_source_versions, ..tree.clone() });
        }
        let laid_out = layout::lay_out(archive, naming.as_deref(), case, &layer.filter(context)?)?;
        let laid_out = laid_out.placed(layer.place(), case)?;
        layer.report_flaws(context)?;
        if naming.is_none() && !laid_out.odd.is_empty() {
            context.warn(layout::describe_renamed(archive, &laid_out.odd).at(layer.path()));
        }
        Ok(ArchiveTree {
            archive: archive.clone(),
            laid_out: Arc::new(laid_out),
            name_source_versions,
            naming,
        })
    }
}

/// If an archive stores hashes, returns its own names together with those that the other layers' paths reveal.
fn names_with_those_of_other_layers(
    layer: &ArchiveLayer,
    layers: &[Layer],
) -> Option<Arc<dyn EntryNames>> {
    let archive = layer.archive();
    let own = layer.entry_names()?;
    if layers.len() == 1 || own.count() == archive.len() {
        return Some(own.clone());
    }
    let offer_all_paths = |offer: Offer| {
        for other in layers.iter().filter(|other| other.id() != archive.layer) {
            other.visit_paths(offer);
            if let Some(names) = other.archive().and_then(ArchiveLayer::entry_names) {
                names.offer_other_names(offer);
            }
        }
    };
    archive.hashed()?.learn_names(&**own, &offer_all_paths).or_else(|| Some(own.clone()))
}

fn have_same_names(old: Option<&dyn EntryNames>, new: Option<&dyn EntryNames>) -> bool {
    match (old, new) {
        (Some(old), Some(new)) => std::ptr::addr_eq(old, new) || old.is_same(new),
        _ => old.is_none() && new.is_none(),
    }
}
