//! Takes back a change or a deletion, so that the layer beneath shows again.

use std::io;
use std::sync::Arc;

use crate::layer::File;
use crate::path::{self, OPAQUE, WHITEOUT};
use crate::vfs::Ino;
use crate::vfs::write::entry::{Entry, Served};
use crate::vfs::write::home::Home;
use crate::vfs::write::store::Note;
use crate::vfs::write::tree::WritableTree;

/// Why nothing was taken back.
#[derive(Clone, Copy, PartialEq)]
pub enum Unrevertable {
    Missing,
    Unchanged,
    /// It is a file of the game's own folder, which is never removed.
    GamesOwn,
    /// Removing it would lose the only version that there is.
    NothingBeneath,
}

type Outcome = io::Result<Result<(), Unrevertable>>;

impl WritableTree {
    /// Reverts a file, or all that can be reverted in a folder. With no name, that is `folder` itself.
    pub fn revert(&self, folder: Ino, name: &[u8]) -> Outcome {
        self.vfs.live.catch_up();
        let _changing = self.lock_names_to_change();
        let place = self.place_of(folder)?;
        if name.is_empty() {
            return self.revert_children(&place.path);
        }
        let outcome = self.revert_entry(&self.entry(&place, name)?);
        self.vfs.live.catch_up();
        outcome
    }

    fn revert_entry(&self, entry: &Entry) -> Outcome {
        let path = entry.path();
        let mut outcome = match self.write {
            Some(_) => self.revert_in_write_folder(entry)?,
            None => self.revert_kept(entry)?,
        };
        self.expire_stale_spellings(&path);
        let now = Arc::new(self.entry_at(&path)?);
        let has_folder_beneath = match self.write {
            Some(_) => now.beneath.is_folder(),
            None => now.lower.is_some(),
        };
        if now.served.is_folder() && has_folder_beneath {
            outcome = self.revert_children(&path)?.or(outcome);
            if let Some(own) = &now.write {
                // It stays if new files are in it.
                _ = own.directory.remove_folder(&own.name);
            }
        }
        Ok(outcome)
    }

    fn revert_children(&self, path: &[u8]) -> Outcome {
        let place = self.place_at(path)?;
        let mut outcome = Err(Unrevertable::Unchanged);
        for name in self.candidates(&place)? {
            let name =
                name.strip_prefix(WHITEOUT).filter(|_| self.write.is_some()).unwrap_or(&name);
            if !name.is_empty() && path::is_safe(name) && name != b"." {
                outcome = self.revert_entry(&self.entry(&place, name)?)?.or(outcome);
            }
        }
        Ok(outcome)
    }

    fn revert_in_write_folder(&self, entry: &Entry) -> Outcome {
        let path = entry.path();
        let is_preview = self.vfs.may_have_preview(&path);
        let has_beneath = match &entry.beneath {
            // It may be derived from nothing but the file that is to go.
            Served::Version(File::Derived(_)) => is_preview || self.vfs.is_in_lower_layer(&path),
            beneath => is_preview || beneath.exists(),
        };
        let mut outcome = Err(Unrevertable::Unchanged);
        match &entry.write {
            Some(_) if !has_beneath => return Ok(Err(Unrevertable::NothingBeneath)),
            None if !has_beneath && !entry.served.exists() => {
                return Ok(Err(Unrevertable::Missing));
            }
            Some(own) if own.is_folder() && entry.beneath.is_folder() => {
                outcome = own.enter()?.unlink(OPAQUE).or(outcome);
            }
            Some(own) if own.is_folder() => {
                if own.directory.remove_folder(&own.name).is_err() {
                    return Ok(Err(Unrevertable::NothingBeneath));
                }
                outcome = Ok(());
            }
            Some(own) => {
                self.anchor(entry);
                own.directory.unlink(&own.name)?;
                self.shelf_for(Home::Write)?.try_note(&path, None);
                outcome = Ok(());
            }
            None => {}
        }
        if let Some(whiteout) = &entry.whiteout {
            whiteout.directory.unlink(&whiteout.name)?;
            outcome = Ok(());
        } else if let Some(directory) = entry.folder.write.as_ref().filter(|_| is_preview) {
            self.remove_whiteout(directory, &entry.name)?;
            outcome = outcome.or(if entry.served.exists() { outcome } else { Ok(()) });
        }
        Ok(outcome)
    }

    fn revert_kept(&self, entry: &Entry) -> Outcome {
        let path = entry.path();
        let is_the_games = matches!(&entry.served, Served::Real(real) if real.home == Home::Game);
        let layer = entry.lower_file().map(File::layer);
        if is_the_games && layer.is_none_or(|layer| self.roles.is_the_games(layer)) {
            return Ok(Err(Unrevertable::GamesOwn));
        }
        if entry.lower.is_none() {
            let exists = entry.served.exists();
            return Ok(Err(if exists { Unrevertable::GamesOwn } else { Unrevertable::Missing }));
        }
        let shelf = self.shelf_for(layer.map_or(Home::Game, Home::Kept))?;
        let has_note = !matches!(shelf.note(&path), None | Some(Note::Saved));
        if has_note {
            shelf.set_note(&path, None)?;
        }
        // A deletion may have been hiding a changed copy.
        let now = self.entry_at(&path)?;
        if let Some(kept) = &now.kept {
            self.anchor(&now);
            kept.directory.unlink(&kept.name)?;
        }
        Ok(if has_note || now.kept.is_some() { Ok(()) } else { Err(Unrevertable::Unchanged) })
    }
}
