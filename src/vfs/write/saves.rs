//! Tells a game's saves from its other loose files.
//!
//! A loose file normally loses to the archive's file of the same name, as it does in the engine. But a
//! game reads its saves past its archive, and a packer may have swept a developer's save into that. So
//! a file wins if the game has written it, or if it looks like a save. An update makes the archive
//! the newer of the two, so each such file is remembered.

use std::io::Read;

use rustix::fs::OFlags;

use super::entry::{Entry, Real};
use super::home::Home;
use super::store::Note;
use super::tree::WritableTree;
use crate::layer::File;
use crate::path::{self, Escaped};
use crate::tree::Stack;
use crate::vfs::Kind;

impl WritableTree {
    /// Whether the game's own file `own` wins over the lower file at the same path.
    pub(super) fn is_save(&self, path: &[u8], own: &Real, lower: &File) -> bool {
        let Some(game) = &self.game else { return false };
        if Some(lower.layer()) != self.roles.game_archive {
            return false;
        }
        if game.shelf.note(path) == Some(Note::Saved) {
            return true;
        }
        let looks_like_one = self.vfs.may_be_swept_save(path)
            && own.status.kind() == Kind::File
            && own.status.modified > lower.modified()
            && !has_same_content(own, lower);
        if looks_like_one {
            log::debug!("{}: taken for a save, so it wins over the archive's", Escaped(path));
            game.shelf.try_note(path, Some(Note::Saved));
        }
        looks_like_one
    }

    /// Remembers that the game has written the file at `path` in its own folder.
    pub(super) fn remember_save(&self, path: &[u8]) {
        if let Some(game) = self.game.as_ref().filter(|_| self.roles.game_archive.is_some()) {
            game.shelf.try_note(path, Some(Note::Saved));
        }
    }

    /// Forgets a save that is gone.
    pub(super) fn forget_save(&self, path: &[u8]) {
        if let Some(game) = &self.game
            && game.shelf.note(path) == Some(Note::Saved)
        {
            game.shelf.try_note(path, None);
        }
    }

    /// Remembers the files that look like saves now, whether or not the game asks for them this time.
    pub(super) fn remember_saves(&self, stack: &Stack) {
        let Some(game) = &self.game else { return };
        let Some(archive) = self.roles.game_archive.and_then(|id| stack.layer(id)) else { return };
        for (path, note) in game.shelf.notes_below(b"") {
            let is_there = |entry: Entry| entry.real_in(Home::Game).is_some();
            if note == Note::Saved && self.entry_at(&path).is_ok_and(|entry| !is_there(entry)) {
                self.forget_save(&path);
            }
        }
        let Some(loose) = stack.layer(game.layer).and_then(|layer| layer.loose()) else { return };
        let packed_at = archive.archive().map(|layer| layer.archive().modified);
        loose.root().visit(b"", &mut |path, own| {
            if !self.vfs.may_be_swept_save(path)
                || Some(own.modified()) <= packed_at
                || game.shelf.note(path).is_some()
            {
                return;
            }
            let packed = stack.file_in(archive, path);
            if packed.is_none_or(|packed| !packed.same_content(path, own).unwrap_or(false)) {
                log::debug!("{}: taken for a save", path::Escaped(path));
                self.remember_save(path);
            }
        });
    }
}

pub fn has_same_content(own: &Real, lower: &File) -> bool {
    if own.status.size != lower.rough_size() {
        return false;
    }
    let Ok(mut file) = own.directory.open(&own.name, OFlags::RDONLY, 0) else { return false };
    let mut is_same = true;
    let mut ours = Vec::new();
    let compared = lower.open().and_then(|payload| {
        payload.stream(|piece| {
            ours.resize(piece.len(), 0);
            file.read_exact(&mut ours)?;
            is_same &= ours == piece;
            Ok(())
        })
    });
    compared.is_ok() && is_same
}
