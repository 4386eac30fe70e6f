//! Which of the layers are the game and the write folder.

use crate::layer::LayerId;

/// The layers that have a part of their own to play.
#[derive(Clone, Copy, Default)]
pub struct Roles {
    pub game_folder: Option<LayerId>,
    pub game_archive: Option<LayerId>,
    /// The folder of `--write`.
    pub write_folder: Option<LayerId>,
    /// The tree stands in for the game's folder.
    pub plays: bool,
}

impl Roles {
    /// The game's folder, if the tree stands in for it.
    pub fn played_folder(&self) -> Option<LayerId> {
        self.game_folder.filter(|_| self.plays)
    }

    /// The folder that takes new files, if the tree takes writes.
    pub fn written_folder(&self) -> Option<LayerId> {
        self.write_folder.or(self.played_folder())
    }

    /// Whether a mount shows this folder as it is on disk, and not from the snapshot.
    pub fn is_real(&self, layer: LayerId) -> bool {
        [self.write_folder, self.played_folder()].contains(&Some(layer))
    }

    pub fn is_the_games(&self, layer: LayerId) -> bool {
        [self.game_folder, self.game_archive].contains(&Some(layer))
    }
}
