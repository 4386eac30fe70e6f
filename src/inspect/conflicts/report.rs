//! The report of `conflicts` and of `play --dry-run`.

use serde::Serialize;

use crate::glob::Selection;

/// What the layers of a stack do to each other.
#[derive(Default, Serialize)]
pub struct Conflicts {
    pub clashes: Vec<Clash>,
    pub merged: Vec<Merged>,
    /// Without `--merge`, the number of clashing files that `--merge` would combine.
    pub mergeable: usize,
    pub stale: Vec<StaleFile>,
    /// The mods that do nothing.
    pub idle: Vec<String>,
    /// For each of the mods' files that could not be converted for the game, the cause.
    pub unused: Vec<String>,
    /// The layers, from the bottom up.
    pub layers: Vec<LayerReport>,
    /// The loose files that the game's engine never loads, because its archive has the same paths.
    /// This is empty unless the stack has a game.
    pub never_loaded: Vec<String>,
    /// Files that could not be compared.
    pub errors: Vec<String>,
}

impl Conflicts {
    /// Removes everything about files that the selection does not include.
    pub fn narrow_to(&mut self, selection: &Selection) {
        self.clashes.retain(|clash| selection.has(&clash.path));
        self.merged.retain(|merged| selection.has(&merged.path));
        self.stale.retain(|stale| selection.has(&stale.path));
        self.never_loaded.retain(|path| selection.has(path));
        if !selection.is_everything() {
            self.mergeable = self.mergeable.min(self.clashes.len());
        }
        for LayerReport { adds, overrides, repeats, hides, loses, .. } in &mut self.layers {
            adds.retain(|path| selection.has(path));
            for list in [overrides, repeats, hides, loses] {
                list.retain(|relation| selection.has(&relation.path));
            }
        }
    }
}

/// A path for which several mods have different content, or that one hides and another has.
#[derive(Serialize)]
pub struct Clash {
    pub path: String,
    pub winner: String,
    /// The mods that lose, from the top down.
    pub losers: Vec<String>,
}

/// A file that is served with the changes of all these layers, which are given from the bottom up.
#[derive(Serialize)]
pub struct Merged {
    pub path: String,
    pub layers: Vec<String>,
}

/// A file of a patch or write folder that was made from a version of the game's file which the game
/// no longer has.
#[derive(Serialize)]
pub struct StaleFile {
    pub path: String,
    pub layer: String,
    /// What has become of the game's file: `changed`, `added`, `moved` or `gone`.
    pub change: &'static str,
    /// The new path of the game's file, if that has moved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
}

/// What one layer does to the others.
#[derive(Default, Serialize)]
pub struct LayerReport {
    pub path: String,
    pub format: &'static str,
    /// The layer's placement: its folder `from` appears in the tree at `to`.
    pub from: String,
    pub to: String,
    /// The files that this layer serves and that no lower layer has.
    pub adds: Vec<String>,
    /// The files that this layer serves in place of a lower layer's different content.
    pub overrides: Vec<Relation>,
    /// The files that this layer serves in place of a lower layer's identical content.
    pub repeats: Vec<Relation>,
    /// The lower layers' files that this layer removes from the tree, with a whiteout, or by having
    /// a file where they have a folder or the reverse.
    pub hides: Vec<Relation>,
    /// This layer's files that are not served, each with the layer that wins.
    pub loses: Vec<Relation>,
}

/// A file, and the other layer that is concerned.
#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Relation {
    pub path: String,
    pub layer: String,
}
