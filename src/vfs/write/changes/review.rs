//! Compares each copy with the file that it was made from, whenever that may have been updated.

use std::io;

use super::destination::origin_of;
use crate::path::{self, Escaped};
use crate::vfs::write::entry::{Entry, Real, Served};
use crate::vfs::write::home::Home;
use crate::vfs::write::store::{Note, Origin, Shelf};
use crate::vfs::write::tree::WritableTree;

impl WritableTree {
    /// Drops each copy that was made only for its attributes and whose original has been updated, and
    /// returns a warning for each changed file of a mod that was made from an older version.
    pub(crate) fn review_copies(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let mut homes = Vec::from_iter(self.write.as_ref().map(|_| Home::Write));
        homes.extend(self.vfs.live.published().layer_ids().map(Home::Kept));
        for home in homes {
            let Ok(shelf) = self.shelf_for(home) else { continue };
            for (path, note) in shelf.notes_below(b"") {
                let Note::Copied { origin, only_attributes } = note else { continue };
                match self.review(home, &shelf, &path, &origin, only_attributes) {
                    Ok(warning) => warnings.extend(warning),
                    Err(error) => {
                        log::debug!("{}: its copy cannot be reviewed: {error}", Escaped(&path));
                    }
                }
            }
        }
        warnings
    }

    fn review(
        &self,
        home: Home,
        shelf: &Shelf,
        path: &[u8],
        origin: &Origin,
        only_attributes: bool,
    ) -> io::Result<Option<String>> {
        let entry = self.entry_at(path)?;
        let Some(copy) = entry.real_in(home) else { return Ok(None) };
        let Some(now) = updated_origin(&entry, home, origin)? else { return Ok(None) };
        if now.hash.is_some() && now.hash == origin.hash {
            shelf.try_note(path, Some(Note::Copied { origin: now, only_attributes }));
        } else if only_attributes && is_unwritten(copy, origin)? {
            self.drop_copy(shelf, path, copy)?;
        } else if let Home::Kept(layer) = home {
            let published = self.vfs.live.published();
            let Some(layer) = published.layer_path(layer) else { return Ok(None) };
            return Ok(Some(format!(
                "{}: {}: stale: the mod's file has changed since the game changed it, and the game's version is used; \
                 `arcfs revert` on that file gives the mod's",
                path::escaped(layer),
                Escaped(path)
            )));
        }
        Ok(None)
    }

    fn drop_copy(&self, shelf: &Shelf, path: &[u8], copy: &Real) -> io::Result<()> {
        let _changing = self.lock_names_to_change();
        let nodes = self.nodes();
        let has_writer =
            nodes.ino_of(copy.status.id).is_some_and(|ino| nodes.opens(ino).for_writing != 0);
        drop(nodes);
        let now = copy.directory.status_of(&copy.name)?;
        if !has_writer && now.is_some_and(|now| now.same_state(&copy.status)) {
            log::debug!("{}: its original was updated, so its unwritten copy goes", Escaped(path));
            copy.directory.unlink(&copy.name)?;
            shelf.try_note(path, None);
            self.expire_stale_spellings(path);
        }
        Ok(())
    }
}

/// The version that is beneath a copy now, unless that has the size and time of `origin`.
fn updated_origin(entry: &Entry, home: Home, origin: &Origin) -> io::Result<Option<Origin>> {
    let beneath = match home {
        Home::Write => entry.beneath.clone(),
        _ => entry.lower_file().cloned().map_or(Served::Nothing, Served::Version),
    };
    let is_origin = |size, modified| Origin::new(size, modified, None).has_stamp_of(origin);
    Ok(match beneath {
        Served::Version(file) if !is_origin(file.rough_size(), file.modified()) => {
            Some(Origin::of(&file))
        }
        Served::Real(real) if !is_origin(real.status.size, real.status.modified) => {
            Some(origin_of(&real)?)
        }
        _ => None,
    })
}

/// Whether a copy still has the content that it was made with. Another program may have edited it.
fn is_unwritten(copy: &Real, origin: &Origin) -> io::Result<bool> {
    let now = origin_of(copy)?;
    Ok(now.hash.is_some() && now.hash == origin.hash && copy.status.links == 1)
}
