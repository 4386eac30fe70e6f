//! Says which of a stack's layers are the game and the write folder. All other layers are treated
//! alike.

use crate::layer::LayerId;

/// The layers that have a special role. Each is `None` if the stack has no such layer.
#[derive(Clone, Copy, Default)]
pub struct Roles {
    pub game_folder: Option<LayerId>,
    pub game_archive: Option<LayerId>,
    /// The folder of `--write`.
    pub write_folder: Option<LayerId>,
    /// Whether the tree stands in for the game's folder, as it does under `arcfs play`.
    pub plays: bool,
}

impl Roles {
    /// The game's folder, but only under `arcfs play`, where the mount lies on that folder.
    pub fn played_folder(&self) -> Option<LayerId> {
        self.game_folder.filter(|_| self.plays)
    }

    /// The folder in which a program's new files are made. It is `None` if the mount is read-only.
    pub fn written_folder(&self) -> Option<LayerId> {
        self.write_folder.or(self.played_folder())
    }

    /// Whether this layer is a *branch*, in the sense of mergerfs: the write folder, or the game's
    /// folder under `play`. A writable mount reads a branch straight from the disk, and not from
    /// the tree's snapshot.
    pub fn is_branch(&self, layer: LayerId) -> bool {
        [self.write_folder, self.played_folder()].contains(&Some(layer))
    }

    pub fn belongs_to_game(&self, layer: LayerId) -> bool {
        [self.game_folder, self.game_archive].contains(&Some(layer))
    }
}
