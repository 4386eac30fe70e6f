//! The questions that a writable tree asks about the game's engine and about derived files, which
//! are the files that arcfs computes, such as previews and virtual archives.

use super::Vfs;
use crate::layer::File;

impl Vfs {
    /// Whether the engine asks for whole paths with `\` as the separator. Linux passes such a path
    /// to arcfs as a single name.
    pub(super) fn takes_backslashes(&self) -> bool {
        self.game.as_ref().is_some_and(|game| game.takes_backslashes)
    }

    /// Whether the engine would try to open a file at this path as its archive. Such a file is
    /// hidden, since the engine must find only the archive that arcfs serves.
    pub(super) fn is_hidden_archive(&self, path: &[u8]) -> bool {
        self.game.as_ref().is_some_and(|game| game.would_try(path))
    }

    /// Whether a file is an entry of the game's archive, or of a mod that is stacked on that archive.
    /// Where such a file is shown loose, it never hides a real file of the game's folder.
    pub(super) fn is_archive_entry(&self, file: &File) -> bool {
        let is_stacked = match (file, &self.game) {
            (File::Packed(archive, _), Some(game)) => {
                game.falls_back_from == Some(archive.format())
            }
            _ => false,
        };
        is_stacked || self.roles.game_archive == Some(file.layer())
    }

    pub(super) fn has_derived_files(&self) -> bool {
        self.live.published().has_derived_files
    }

    /// Whether a preview would appear at this path if nothing else were there.
    pub(super) fn may_have_preview(&self, path: &[u8]) -> bool {
        self.adds_previews && self.live.state().stack.has_preview_for(path)
    }

    /// Whether a layer beneath the folder of `--write` has a file at this path.
    pub(super) fn is_in_lower_layer(&self, path: &[u8]) -> bool {
        let stack = &self.live.state().stack;
        let path = crate::path::join(stack.subdir(), path);
        let mut lower =
            stack.layers().iter().filter(|layer| Some(layer.id()) != stack.roles().write_folder);
        lower.any(|layer| stack.file_in(layer, &path).is_some())
    }
}
