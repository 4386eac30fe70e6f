//! Keeps the folders that were resolved lately, so that a request need not walk down from the root again.
//!
//! Only requests that read use them. A change always resolves its folder afresh, so that it respects at once
//! whatever another program has done.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::answers::Generation;
use crate::disk::Interest;
use crate::path;
use crate::vfs::Ino;
use crate::vfs::write::entry::Site;
use crate::vfs::write::home::stale;
use crate::vfs::write::real::{Directory, FileId};
use crate::vfs::write::tree::WritableTree;

/// An open folder keeps its drive busy, so all are closed after this long.
const LIFETIME: Duration = Duration::from_secs(2);

impl WritableTree {
    /// The folder that `folder` stands for, as far as events have told by now.
    pub(crate) fn known_place_of(&self, folder: Ino) -> io::Result<Arc<Site>> {
        if !self.vfs.settings.caches() {
            return self.place_of(folder);
        }
        let path = self.vfs.live.inodes().folder_path(folder).ok_or_else(stale)?;
        self.known_place_at(&path, self.generation())
    }

    fn known_place_at(&self, path: &[u8], generation: Generation) -> io::Result<Arc<Site>> {
        let published = self.vfs.live.published();
        let sites = self.sites();
        if let Some(known) = sites.by_path.get(path)
            && sites.generation == generation
            && Arc::ptr_eq(&known.published, &published)
        {
            return Ok(known.clone());
        }
        drop(sites);

        let place = if path.is_empty() {
            self.root_place()
        } else {
            let (above, name) = path::split(path);
            self.enter_child(&self.known_place_at(above, generation)?, name)?
        };
        if place.is_heard {
            self.keep_site(path, &place, generation);
        }
        Ok(place)
    }

    fn keep_site(&self, path: &[u8], place: &Arc<Site>, generation: Generation) {
        let mut sites = self.sites();
        let is_outdated = sites.generation != generation || sites.by_path.len() >= sites.capacity;
        let closed = is_outdated.then(|| sites.clear());
        if sites.by_path.is_empty() {
            self.tasks.close_folders_by(Instant::now() + LIFETIME);
        }
        sites.generation = generation;
        let replaced = sites.by_path.insert(path.into(), place.clone());
        drop((sites, closed, replaced));
    }

    /// Has a real folder watched, and returns whether an event will tell of each change to its entries.
    /// `id` tells it from another that was at its path before.
    pub(crate) fn watch(&self, directory: &Directory, id: Option<FileId>) -> bool {
        let real = directory.real();
        let watcher = self.vfs.live.watcher();
        if directory.is_behind_link() {
            return false;
        }
        let is_known = self.sites().watched.get(real) == Some(&id);
        if is_known && watcher.hears(real) {
            return true;
        }
        watcher.watch(real, &directory.path_to(b"."), Interest::Contents);
        self.sites().watched.put(real.into(), id);
        watcher.hears(real)
    }
}
