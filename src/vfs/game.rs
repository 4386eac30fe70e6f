//! What a writable tree must know of the game's engine, and of derived files.

use super::Vfs;

impl Vfs {
    /// Whether a name may be a whole path, with `\` between its parts.
    pub(super) fn takes_backslashes(&self) -> bool {
        self.game.as_ref().is_some_and(|game| game.takes_backslashes)
    }

    /// Whether the engine would try a file at this path as its archive.
    pub(super) fn is_hidden_archive(&self, path: &[u8]) -> bool {
        self.game.as_ref().is_some_and(|game| game.would_try(path))
    }

    /// Whether the engine's packer may have swept a save at this path into the archive.
    pub(super) fn may_be_swept_save(&self, path: &[u8]) -> bool {
        self.game.as_ref().is_some_and(|game| game.may_have_swept(path))
    }

    /// Whether the game is shown the file at this path with an alteration.
    pub(super) fn is_altered(&self, path: &[u8]) -> bool {
        self.game.as_ref().is_some_and(|game| game.alteration_of(path).is_some())
    }

    /// What the game has written to an altered file, with the alteration undone.
    pub(super) fn unaltered(&self, path: &[u8], content: &[u8]) -> Vec<u8> {
        match self.game.as_ref().and_then(|game| game.alteration_of(path)) {
            Some(deriver) => deriver.unaltered(path, content),
            None => content.into(),
        }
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
