//! Keeps track of the lower files in a folder that the game moves under `play`.
//!
//! They count as deleted at their old paths. What goes with the folder is a copy of each, or the game's
//! own file that it hid. If that comes back unchanged, all is as it was before.

use std::io;
use std::sync::Arc;

use crate::path;
use crate::vfs::write::entry::{Entry, Served, Site};
use crate::vfs::write::home::Home;
use crate::vfs::write::store::{MovedAway, Note};
use crate::vfs::write::tree::WritableTree;

impl WritableTree {
    /// Gathers the entries in a folder, at any depth, for which the lower tree has something.
    pub(super) fn gather_lower(
        &self,
        place: &Arc<Site>,
        found: &mut Vec<Arc<Entry>>,
    ) -> io::Result<()> {
        let Some(lower) = place.layered() else { return Ok(()) };
        for (name, _) in lower.children() {
            let entry = Arc::new(self.entry(place, name)?);
            if entry.served.is_folder() {
                self.gather_lower(&self.enter(entry.clone())?, found)?;
            }
            found.push(entry);
        }
        Ok(())
    }

    /// Hides a lower file or folder that has been moved with the game's folder around it.
    pub(super) fn note_moved_away(&self, entry: &Entry, is_copy: bool) -> io::Result<()> {
        let Some(file) = entry.lower_file() else { return self.note_removed_folder(entry) };
        if !self.roles.is_real(file.layer()) {
            let shelf = self.shelf_for(Home::Kept(file.layer()))?;
            let is_unchanged =
                entry.kept.is_none() && (is_copy || matches!(entry.served, Served::Version(_)));
            let moved = entry
                .game
                .as_ref()
                .filter(|_| is_unchanged)
                .map(|real| MovedAway::of(&real.status, is_copy));
            shelf.try_note(&entry.path(), Some(Note::Deleted { hides: None, moved }));
        }
        entry.kept.as_ref().map_or(Ok(()), |kept| kept.directory.unlink(&kept.name))
    }

    pub(super) fn move_saves(&self, notes: Vec<(Vec<u8>, Note)>, from: &[u8], to: &[u8]) {
        for (path, note) in notes {
            if note == Note::Saved
                && let Some(rest) = path::strip_folder(self.vfs.case, &path, from)
            {
                let new_path = path::join(to, rest);
                // A file that comes back to an archive's path is judged by `welcome_back`.
                let note = self.game.as_ref().and_then(|game| game.shelf.note(&new_path));
                if !matches!(note, Some(Note::Deleted { moved: Some(_), .. })) {
                    self.remember_save(&new_path);
                }
                self.forget_save(&path);
            }
        }
    }

    /// Shows the lower files again whose folder has just been moved back to `path`.
    pub(super) fn welcome_back(&self, path: &[u8]) -> io::Result<()> {
        let mut entries = Vec::new();
        self.gather_lower(&self.place_at(path)?, &mut entries)?;
        for entry in entries {
            let (Some(file), Some(real)) = (entry.lower_file(), &entry.game) else { continue };
            let shelf = self.shelf_for(Home::Kept(file.layer()))?;
            let path = entry.path();
            let Some(Note::Deleted { moved: Some(moved), .. }) = shelf.note(&path) else {
                continue;
            };
            if moved != MovedAway::of(&real.status, moved.is_copy) {
                continue;
            }
            shelf.try_note(&path, None);
            if moved.is_copy && real.status.links == 1 {
                self.anchor(&entry);
                real.directory.unlink(&real.name)?;
                self.prune_made_folders(&entry.folder);
            }
            self.expire_stale_spellings(&path);
        }
        Ok(())
    }
}
