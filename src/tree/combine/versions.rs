//! Finds each layer's version of a file, and tells the game's version from those of the mods.

use std::sync::Arc;

use crate::layer::{Context, File, Layer, LayerId};
use crate::path;
use crate::tree::roles::Roles;
use crate::tree::{EngineRules, ImportedAsset};

/// Looks up the file that one layer has at a path.
pub type FileIn<'a> = &'a dyn Fn(&Layer, &[u8]) -> Option<File>;

/// What a pass of `combine` needs to know of a stack. All paths here are paths in the whole tree:
/// each layer has been placed, and `--subdir` has not been applied yet.
pub struct Layers<'a> {
    /// The layers, from the lowest to the highest. A layer's index in this list is called its
    /// height.
    pub all: &'a [Layer],
    pub roles: Roles,
    pub context: &'a Arc<Context>,
    pub engines: &'a dyn EngineRules,
    pub file_in: FileIn<'a>,
    /// Looks up the file in which a patch records what it was made from.
    pub record_in: &'a dyn Fn(&Layer) -> Option<File>,
}

impl Layers<'_> {
    /// Returns how many of the lowest layers are the game: its folder and its archive, or else just
    /// the first layer. The layers from this height on are updates, patches and mods.
    pub fn height_above_game(&self) -> usize {
        self.all.iter().rposition(|layer| self.roles.belongs_to_game(layer.id())).unwrap_or(0) + 1
    }

    /// Whether the layer at this height is the game itself or an official update to it. An update is
    /// an archive in an engine's format that was not given as a mod, and has no patch's record.
    pub fn is_game_or_update(&self, height: usize) -> bool {
        let layer = &self.all[height];
        let is_engine_archive = layer.format().is_some_and(|format| !format.is_general_purpose);
        height < self.height_above_game()
            || (is_engine_archive && !layer.is_mod() && (self.record_in)(layer).is_none())
    }

    /// The layer's path, escaped for a message.
    pub fn name(&self, id: LayerId) -> String {
        let layer = self.all.iter().find(|layer| layer.id() == id);
        layer.map(|layer| path::escaped(layer.path()).to_string()).unwrap_or_default()
    }

    /// Whether a layer has a whiteout for `path`, or for a folder above it.
    fn deletes(&self, layer: &Layer, mut path: &[u8]) -> bool {
        while !path.is_empty() {
            let (folder, name) = path::split(path);
            let marks = [
                path::join(folder, &[path::WHITEOUT, name].concat()),
                path::join(path, path::OPAQUE),
            ];
            if marks
                .iter()
                .any(|mark| (self.file_in)(layer, mark).is_some_and(|file| file.rough_size() == 0))
            {
                return true;
            }
            path = folder;
        }
        false
    }

    /// Returns the versions of a file in the layers beneath `height`, from the lowest to the
    /// highest, each with its layer's height. A whiteout removes all versions beneath it from the
    /// list.
    pub fn versions(&self, path: &[u8], height: usize) -> Vec<(usize, File)> {
        let mut versions = Vec::new();
        for (height, layer) in self.all[..height].iter().enumerate() {
            if !versions.is_empty() && self.deletes(layer, path) {
                versions.clear();
            }
            versions.extend((self.file_in)(layer, path).map(|file| (height, file)));
        }
        versions
    }

    /// If a file at `path` would replace an asset that the game has only in a converted form,
    /// returns that asset.
    pub fn imported_asset(&self, path: &[u8]) -> Option<ImportedAsset> {
        let in_game =
            |path: &[u8]| self.versions(path, self.height_above_game()).pop().map(|(_, file)| file);
        self.engines.imported_asset(path, &in_game)
    }

    /// Removes the game's versions from the start of `versions`, and returns the one that the game
    /// would use. If no layer was named as the game, the first version counts as the game's, unless
    /// its layer was given as a mod.
    ///
    /// An official update is normally merged like a mod, since the mods may be older than it is. But
    /// a patch is checked against the updated game, and rebased onto that if it is older. So where a
    /// patch has the file, the update's version is the game's.
    pub fn take_original(&self, versions: &mut Vec<(usize, File)>) -> Option<File> {
        let mut count = match versions.first() {
            _ if self.roles.game_folder.is_some() => {
                versions.partition_point(|(height, _)| *height < self.height_above_game())
            }
            Some((height, _)) => usize::from(!self.all[*height].is_mod()),
            None => 0,
        };
        if versions.iter().any(|(height, _)| (self.record_in)(&self.all[*height]).is_some()) {
            let later = versions[count..].iter();
            count += later.take_while(|(height, _)| self.is_game_or_update(*height)).count();
        }
        versions.drain(..count).next_back().map(|(_, file)| file)
    }
}
