//! Finds each layer's version of a file, and tells the game's version from those of the mods.

use std::sync::Arc;

use crate::layer::{Context, File, Layer, LayerId};
use crate::path;
use crate::tree::roles::Roles;
use crate::tree::{EngineRules, ImportedAsset};

/// Looks up the file that one layer has at a path.
pub type FileIn<'a> = &'a dyn Fn(&Layer, &[u8]) -> Option<File>;

/// What a pass of `combine` needs to know of a stack. All paths here count from the layers' tops,
/// and not from `--subdir`.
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
    /// the first layer. All layers from this height on are mods.
    pub fn first_mod_height(&self) -> usize {
        self.all.iter().rposition(|layer| self.roles.belongs_to_game(layer.id())).unwrap_or(0) + 1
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
            |path: &[u8]| self.versions(path, self.first_mod_height()).pop().map(|(_, file)| file);
        self.engines.imported_asset(path, &in_game)
    }

    /// Removes the game's versions from the start of `versions`, and returns the one that the game
    /// would use. If no layer was named as the game, the first version counts as the game's, unless
    /// its layer is a mod.
    pub fn take_original(&self, versions: &mut Vec<(usize, File)>) -> Option<File> {
        let count = match versions.first() {
            _ if self.roles.game_folder.is_some() => {
                let floor = self.first_mod_height();
                versions.partition_point(|(height, _)| *height < floor)
            }
            Some((height, _)) => usize::from(!self.all[*height].is_mod()),
            None => 0,
        };
        versions.drain(..count).next_back().map(|(_, file)| file)
    }
}
