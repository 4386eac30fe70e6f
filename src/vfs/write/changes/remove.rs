//! Removing files and folders.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::OFlags;
use rustix::io::Errno;

use crate::path::{Escaped, WHITEOUT};
use crate::vfs::write::entry::{Entry, Real, Served, Site};
use crate::vfs::write::home::Home;
use crate::vfs::write::real::Directory;
use crate::vfs::write::store::Note;
use crate::vfs::write::tree::WritableTree;
use crate::vfs::{Ino, Kind};

/// How a FUSE disk names a deleted file until it is closed.
const STILL_OPEN: &[u8] = b".fuse_hidden";

impl WritableTree {
    pub fn unlink(&self, (folder, name): (Ino, &[u8])) -> io::Result<()> {
        let _changing = self.lock_names_to_change();
        let entry = self.current_entry(folder, name)?;
        match entry.served {
            Served::Nothing => return Err(Errno::NOENT.into()),
            Served::Folder => return Err(Errno::ISDIR.into()),
            Served::Version(_) | Served::Real(_) => {}
        }
        self.check_name(&entry)?;
        log::debug!("{}: deleted through the mount", Escaped(&entry.path()));
        self.anchor(&entry);
        self.remove_name(&entry, |own| own.map_or(Ok(()), |own| own.directory.unlink(&own.name)))?;
        self.prune_made_folders(&entry.folder);
        self.note_departure(&entry, folder, name);
        Ok(())
    }

    /// Keeps a real file within reach that is about to lose its last name. A program may hold it in a
    /// way that the client does not report, as it does a pipe.
    pub(super) fn anchor(&self, entry: &Entry) {
        let Served::Real(real) = &entry.served else { return };
        let mut nodes = self.nodes();
        let Some(ino) = nodes.ino_of(real.status.id) else { return };
        let has_another_name = nodes.get(ino).is_some_and(|node| node.names.len() > 1);
        drop(nodes);
        if (real.status.links == 1 || !has_another_name)
            && let Ok(anchor) = real.open(OFlags::PATH)
            && let Some(node) = self.nodes().get(ino)
        {
            node.anchor = Some(Arc::new(anchor));
        }
    }

    /// Forgets a name that the client knows to be gone.
    pub(super) fn note_departure(&self, entry: &Entry, folder: Ino, name: &[u8]) {
        let path = entry.path();
        if let Served::Real(real) = &entry.served {
            let mut nodes = self.nodes();
            if let Some(node) = nodes.ino_of(real.status.id).and_then(|ino| nodes.get(ino)) {
                node.names.retain(|known| known.0 != folder || *known.1 != *name);
            }
        }
        self.answers().take(&path, folder, name);
        self.vfs.live.inodes().forget_spelling(folder, name);
        self.expire_stale_spellings(&path);
    }

    /// The real file that holds the user's own content for an entry. A derived file may be served in
    /// its place.
    pub(super) fn own_file<'a>(&self, entry: &'a Entry) -> Option<&'a Real> {
        match &entry.served {
            Served::Real(real) => Some(real).filter(|real| self.changes_in_place(real.home)),
            Served::Version(_) if self.write.is_some() => entry.write.as_ref(),
            Served::Version(file) if self.roles.is_real(file.layer()) => entry.game.as_ref(),
            _ => None,
        }
    }

    /// Takes a file's name out of the tree. `take_own` removes or moves its own real file, if any.
    pub(super) fn remove_name(
        &self,
        entry: &Entry,
        take_own: impl FnOnce(Option<&Real>) -> io::Result<()>,
    ) -> io::Result<()> {
        let own = self.own_file(entry);
        let path = entry.path();
        let take_own = || match own {
            Some(own) => self.spellings.changing(&own.directory, &own.name, || take_own(Some(own))),
            None => take_own(None),
        };
        if self.write.is_some() {
            self.shelf_for(Home::Write)?.try_note(&path, None);
            return self.hiding_beneath(entry, own.is_some(), take_own);
        }
        take_own()?;
        let layer = entry.lower_file().map(|file| file.layer());
        let Some(layer) = layer.filter(|&layer| !self.roles.is_real(layer)) else {
            self.forget_save(&path);
            return self.note_removed_folder(entry);
        };
        let is_left = |real: &&Real| own.is_none_or(|own| own.home != real.home);
        let mut hidden = entry.game.as_ref().filter(is_left);
        // Without arcfs, this would have removed the loose copy that loses to the archive's file.
        if self.roles.is_the_games(layer)
            && let Some(loose) = hidden.take_if(|real| !real.is_folder())
        {
            loose.directory.unlink(&loose.name)?;
        }
        let note = Note::deleted(hidden.map(|real| real.status.id));
        self.shelf_for(Home::Kept(layer))?.try_note(&path, Some(note));
        match entry.kept.as_ref().filter(is_left) {
            Some(kept) => kept.directory.unlink(&kept.name),
            None => Ok(()),
        }
    }

    /// Runs a step that takes a name out of the folder of `--write`, and keeps what is beneath hidden.
    pub(super) fn hiding_beneath(
        &self,
        entry: &Entry,
        has_own: bool,
        step: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        if !entry.beneath.exists() {
            return step();
        }
        // The folder's own entry stays in view over a whiteout, so that can safely come first.
        let is_hidden = has_own && self.make_whiteout(entry)?;
        if let Err(error) = step() {
            if is_hidden && entry.whiteout.is_none() {
                let directory = self.make_directory(&entry.folder, Home::Write)?;
                self.remove_whiteout(&directory, &entry.name)?;
            }
            return Err(error);
        }
        if !is_hidden && !self.make_whiteout(entry)? {
            self.make_device_whiteout(entry)?;
        }
        Ok(())
    }

    pub fn remove_folder(&self, (folder, name): (Ino, &[u8])) -> io::Result<()> {
        if self.vfs.has_derived_files() {
            self.vfs.live.catch_up();
        }
        let _changing = self.lock_names_to_change();
        let entry = Arc::new(self.entry_in(folder, name)?);
        match entry.served {
            Served::Nothing => return Err(Errno::NOENT.into()),
            Served::Version(_) | Served::Real(_) => return Err(Errno::NOTDIR.into()),
            Served::Folder => {}
        }
        self.check_name(&entry)?;
        let place = self.enter(entry.clone())?;
        self.ensure_empty(&place)?;
        self.clear_folder(&place)?;
        let own = entry.real_in(self.top_home()).filter(|real| real.is_folder());
        let remove_own = || {
            let Some(own) = own else { return Ok(()) };
            self.spellings.changing(&own.directory, &own.name, || remove_real_folder(own))
        };
        if self.write.is_some() {
            self.hiding_beneath(&entry, own.is_some(), remove_own)?;
        } else {
            remove_own()?;
            self.note_removed_folder(&entry)?;
        }
        self.vfs.live.inodes().remove_folder(folder, name);
        self.prune_made_folders(&entry.folder);
        self.note_departure(&entry, folder, name);
        Ok(())
    }

    pub(super) fn note_removed_folder(&self, entry: &Entry) -> io::Result<()> {
        let lower = entry.lower.as_ref().and_then(|node| node.folder());
        if lower.is_some_and(|folder| !folder.is_scaffold) {
            self.shelf_for(Home::Game)?.try_note(&entry.path(), Some(Note::RemovedFolder));
        }
        Ok(())
    }

    /// Fails if the folder does not look empty.
    pub(super) fn ensure_empty(&self, place: &Arc<Site>) -> io::Result<()> {
        match self.children(place) {
            Ok(children) if children.is_empty() => Ok(()),
            Ok(_) => Err(Errno::NOTEMPTY.into()),
            // A folder need not be readable to be removed.
            Err(error)
                if error.kind() == io::ErrorKind::PermissionDenied && place.lower.is_none() =>
            {
                Ok(())
            }
            Err(error) => Err(error),
        }
    }

    /// Removes the whiteouts that are all that an empty folder still holds.
    pub(super) fn clear_folder(&self, place: &Site) -> io::Result<()> {
        let (Some(directory), Some(entry)) = (&place.write, &place.entry) else { return Ok(()) };
        let whiteouts = whiteouts_in(directory).unwrap_or_default();
        if !whiteouts.is_empty() && entry.beneath.exists() {
            self.make_whiteout(entry)?;
        }
        for name in whiteouts {
            directory.unlink(&name)?;
        }
        Ok(())
    }
}

fn whiteouts_in(directory: &Directory) -> io::Result<Vec<Vec<u8>>> {
    let mut whiteouts = Vec::new();
    for name in directory.names()? {
        let Some(status) = directory.status_of(&name)? else { continue };
        let is_empty_file = status.kind() == Kind::File && status.size == 0;
        if status.is_device_whiteout() || (is_empty_file && name.starts_with(WHITEOUT)) {
            whiteouts.push(name);
        }
    }
    Ok(whiteouts)
}

fn remove_real_folder(own: &Real) -> io::Result<()> {
    // The client reports a close a moment after the program has gone on.
    let waits_for_a_close = || {
        let names = own.enter().and_then(|directory| directory.names()).unwrap_or_default();
        names.iter().all(|name| name.starts_with(STILL_OPEN))
    };
    for _ in 0..20 {
        match own.directory.remove_folder(&own.name) {
            Err(error)
                if error.kind() == io::ErrorKind::DirectoryNotEmpty && waits_for_a_close() =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            outcome => return outcome,
        }
    }
    Err(Errno::NOTEMPTY.into())
}
