//! Limits the scan of a game's folder under `play` to the paths that the other layers have, so that
//! a large game starts as quickly as a small one.
//!
//! The whole folder is still scanned in these cases:
//!
//! - The game or a mod is an archive in an engine's format.
//! - It is in doubt where a mod belongs. The module `placement` then asks for the whole game.
//! - A mod is a patch, as `pack --base` and `diff --patch` write them. A patch has a record of the game's
//!   files that it was made from, and the game may have moved those anywhere.

use std::sync::Arc;

use foldhash::HashSet;

use super::EngineRules;
use super::roles::Roles;
use crate::layer::{Context, Layer, LayerId, LooseLayer};
use crate::path::{self, OPAQUE, PATCH_RECORD, WHITEOUT};

/// The game's folder, if it is scanned only in part.
pub fn partial_game(layers: &mut [Layer]) -> Option<&mut LooseLayer> {
    layers.iter_mut().find_map(|layer| match layer {
        Layer::Loose(loose) if loose.is_partial() => Some(loose),
        _ => None,
    })
}

/// Marks the game's folder to be scanned only in part, unless the game has an archive. This must be
/// called before the layers are loaded.
pub fn prepare(layers: &mut [Layer], roles: Roles) {
    for layer in layers {
        if let Layer::Loose(loose) = layer
            && roles.played_folder() == Some(loose.id())
            && roles.game_archive.is_none()
        {
            loose.make_partial();
        }
    }
}

/// Remembers which versions of which layers have had their paths added to the scan of the game's
/// folder.
#[derive(Clone, Default)]
pub struct Included(HashSet<(LayerId, u64)>);

impl Included {
    /// Adds the paths of each new or changed layer to the scan of the game's folder.
    pub fn update(
        &mut self,
        context: &Arc<Context>,
        engines: &dyn EngineRules,
        layers: &mut [Layer],
    ) {
        let Some(game) = partial_game(layers).map(|game| game.id()) else { return };
        let mut paths = Vec::new();
        let mut needs_all = false;
        let mut versions = HashSet::default();
        for layer in layers.iter().filter(|layer| layer.id() != game) {
            versions.insert(layer.paths_version());
            if self.0.contains(&layer.paths_version()) {
                continue;
            }
            needs_all |= needs_whole_game(context, layer);
            layer.visit_paths(&mut |path| {
                let (folder, name) = path::split(path);
                // `visit_paths` has taken one whiteout prefix off the name of an opaque mark.
                let hides_folder =
                    OPAQUE.strip_prefix(WHITEOUT) == Some(name) && !folder.is_empty();
                paths.push(if hides_folder { folder } else { path }.to_vec());
                paths.extend(engines.asset_replaced_by(path).map(<[u8]>::to_vec));
            });
        }
        self.0 = versions;
        match partial_game(layers) {
            Some(game) if needs_all => game.include_all(context),
            Some(game) if !paths.is_empty() => game.include(context, &paths),
            _ => {}
        }
    }
}

/// Whether a layer needs the whole game to be scanned. That is so for a patch, and for an archive
/// in an engine's format, whose entries may stand for files at other paths.
fn needs_whole_game(context: &Context, layer: &Layer) -> bool {
    match layer {
        Layer::Archive(layer) => {
            let archive = layer.archive();
            let is_record = |path: &[u8]| path == PATCH_RECORD;
            !archive.format().is_general_purpose
                || (0..archive.len()).any(|entry| archive.path(entry).is_some_and(is_record))
        }
        Layer::Loose(layer) => {
            context.disk.metadata(&layer.real().join(path::to_os(PATCH_RECORD))).is_ok()
        }
    }
}
