//! Finds each layer's version of a file, and tells the game's from the mods'.

use std::sync::Arc;

use crate::error::Result;
use crate::format::Payload;
use crate::layer::{Context, File, Layer, LayerId};
use crate::path;
use crate::tree::roles::Roles;

/// Looks up the file that one layer has at a path.
pub type FileIn<'a> = &'a dyn Fn(&Layer, &[u8]) -> Option<File>;

/// The layers of a stack. All paths here count from the layers' tops, and not from `--subdir`.
pub struct Layers<'a> {
    /// They are given from the bottom up, and a layer's index here is its *height*.
    pub all: &'a [Layer],
    pub roles: Roles,
    pub context: &'a Arc<Context>,
    pub file_in: FileIn<'a>,
    /// The record of origins that an archive holds.
    pub record_in: &'a dyn Fn(&Layer) -> Option<File>,
}

/// A file's content, unscrambled even where the tree leaves it scrambled.
pub fn plain_content(context: &Context, file: &File) -> Result<Payload> {
    file.open_unscrambled(context.options.pepper)
}

impl Layers<'_> {
    /// How many layers at the bottom make up the game for certain.
    pub fn floor(&self) -> usize {
        self.all.iter().rposition(|layer| self.roles.is_the_games(layer.id())).unwrap_or(0) + 1
    }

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

    /// The versions of a file in the layers beneath `height`, from the bottom up, each with its layer's
    /// height. Those that a whiteout hides are left out.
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

    /// Takes the game's own version out of `versions`: what `--game` serves, or else the first.
    pub fn take_original(&self, versions: &mut Vec<(usize, File)>) -> Option<File> {
        let count = match versions.first() {
            _ if self.roles.game_folder.is_some() => {
                let floor = self.floor();
                versions.partition_point(|(height, _)| *height < floor)
            }
            Some((height, _)) => usize::from(!self.all[*height].is_mod()),
            None => 0,
        };
        versions.drain(..count).next_back().map(|(_, file)| file)
    }
}
