//! Tells when a virtual archive needs a new version, and makes that version a file of the tree.

use std::sync::Arc;
use std::time::SystemTime;

use crate::format::Payload;
use crate::layer::{DerivedFile, Input, Layer, LayerId, LooseFolder};
use crate::tree::Stack;

/// The state of the layers that a virtual archive was made from. While it stays equal, so does the archive.
#[derive(PartialEq)]
pub struct LayerStates(Vec<LayerState>);

enum LayerState {
    Archive((LayerId, u64)),
    Loose(Arc<LooseFolder>),
}

impl PartialEq for LayerState {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Archive(ours), Self::Archive(theirs)) => ours == theirs,
            (Self::Loose(ours), Self::Loose(theirs)) => Arc::ptr_eq(ours, theirs),
            _ => false,
        }
    }
}

impl LayerStates {
    /// Takes the state of every layer but the game's folder, whose files never go into the archive.
    pub fn of(stack: &Stack) -> Self {
        let mut states = Vec::new();
        for layer in stack.layers() {
            match layer {
                _ if Some(layer.id()) == stack.roles().game_folder => {}
                Layer::Archive(_) => states.push(LayerState::Archive(layer.paths_version())),
                Layer::Loose(loose) => states.push(LayerState::Loose(loose.root().clone())),
            }
        }
        Self(states)
    }
}

/// Makes one version of a virtual archive into a file. It is credited to the game's own archive `base`,
/// and every mod is an input of it.
pub fn derived_file(
    stack: &Stack,
    base: LayerId,
    payload: Payload,
    modified: SystemTime,
) -> DerivedFile {
    let mods =
        stack.layers().iter().map(Layer::id).filter(|&id| !stack.roles().belongs_to_game(id));
    let others = mods.map(|id| Input::new(id, b"")).collect();
    DerivedFile::new(payload, Input::new(base, b""), others, modified)
}
