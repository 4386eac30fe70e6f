//! Renames and exchanges files and directories.
//!
//! Whatever may not be moved where it lies is first copied up under its old name. The rename itself is then
//! a real one, so it is atomic, and programs that have the file open keep writing to it.

use std::io;
use std::sync::Arc;

use rustix::fs::RenameFlags;
use rustix::io::Errno;

use super::remove::Removal;
use super::rename_directory::DirectoryMove;
use crate::path;
use crate::vfs::write::cache::Named;
use crate::vfs::write::copy_up::CopyUp;
use crate::vfs::write::entry::{Branch, Entry, Served};
use crate::vfs::write::lookup::Lookups;
use crate::vfs::write::real::stale;
use crate::vfs::{Ino, Kind};

/// What a rename does if the new name is taken.
#[derive(Clone, Copy, PartialEq)]
pub enum Rename {
    Replace,
    Refuse,
    Exchange,
}

/// Answers `rename`.
pub struct Renaming {
    pub(crate) copy_up: Arc<CopyUp>,
    pub(crate) removal: Arc<Removal>,
}

impl Renaming {
    /// Renames `from` to `to`. The lock on names is released for each copy-up, so the names are
    /// resolved again after it, until nothing is left to copy.
    pub fn rename(&self, from: (Ino, &[u8]), to: (Ino, &[u8]), how: Rename) -> io::Result<()> {
        let CopyUp { lookups, origins, .. } = &*self.copy_up;
        // Derived files are brought up to date first, so that one whose input has just been moved
        // does not count as taking up its name.
        if lookups.vfs.has_derived_files() {
            lookups.vfs.live.catch_up();
        }
        loop {
            let (names, [source, target]) = self.copy_up.lock_and_resolve([from, to])?;
            self.check(&source.entry, &target.entry, how)?;
            if source.entry.path() == target.entry.path() {
                return self.respell(&source, &target);
            }
            let mut to_copy = self.files_to_copy_up(&source.entry, &target.entry)?;
            if how == Rename::Exchange {
                to_copy.extend(self.files_to_copy_up(&target.entry, &source.entry)?);
            }
            if !to_copy.is_empty() {
                drop(names);
                for path in to_copy {
                    self.copy_up.copy_path(&path)?;
                }
                continue;
            }

            let replaced = if how == Rename::Exchange {
                self.exchange(&source, &target)?
            } else if source.entry.served.is_folder() {
                self.rename_directory(&source, &target)?
            } else {
                self.rename_file(&source, &target, how)?
            };
            drop(names);
            for (entry, branch) in replaced {
                origins.record_replacement(&entry, branch);
            }
            return Ok(());
        }
    }

    /// Fails with the error that a real file system would give for this rename, before anything is
    /// changed.
    fn check(&self, source: &Entry, target: &Arc<Entry>, how: Rename) -> io::Result<()> {
        let CopyUp { lookups, writer, .. } = &*self.copy_up;
        if !source.served.exists() || (how == Rename::Exchange && !target.served.exists()) {
            return Err(Errno::NOENT.into());
        }
        writer.check_name(source)?;
        writer.check_name(target)?;
        // The kernel cannot see a move into itself where the two paths are spelled differently.
        if target.path().starts_with(&path::join(&source.path(), b"")) {
            return Err(Errno::INVAL.into());
        }
        if source.path() == target.path() || !target.served.exists() {
            return Ok(());
        }
        match (source.served.is_folder(), target.served.is_folder()) {
            (false, false) if how == Rename::Exchange => Ok(()),
            _ if how == Rename::Exchange => {
                // Only the write folder can hide a whole directory beneath one that it has itself.
                let is_plain = |entry: &Entry| {
                    entry.lower.is_none()
                        && entry.top_upper.is_none()
                        && entry.reals.iter().all(|real| real.branch == Branch::Game)
                };
                let is_possible =
                    lookups.branches.has_write_folder() || (is_plain(source) && is_plain(target));
                if is_possible { Ok(()) } else { Err(Errno::INVAL.into()) }
            }
            _ if how == Rename::Refuse => Err(Errno::EXIST.into()),
            (true, false) => Err(Errno::NOTDIR.into()),
            (false, true) => Err(Errno::ISDIR.into()),
            (true, true) => lookups.resolver.ensure_empty(&lookups.resolver.enter(target.clone())?),
            (false, false) => Ok(()),
        }
    }

    fn directory_move<'a>(
        &'a self,
        source: &'a Arc<Entry>,
        target: &'a Arc<Entry>,
    ) -> DirectoryMove<'a> {
        DirectoryMove { copy_up: &self.copy_up, removal: &self.removal, source, target }
    }

    /// The paths of the files that must be copied up before `source` can be moved to `target`.
    fn files_to_copy_up(
        &self,
        source: &Arc<Entry>,
        target: &Arc<Entry>,
    ) -> io::Result<Vec<Vec<u8>>> {
        if source.served.is_folder() {
            return self.directory_move(source, target).files_to_copy_up();
        }
        Ok(self.copy_up.is_needed(source).then(|| source.path()).into_iter().collect())
    }

    /// Like the two methods after it, this returns each name that has got a new file, with that file's branch.
    fn rename_file(
        &self,
        source: &Named,
        target: &Named,
        how: Rename,
    ) -> io::Result<Vec<(Arc<Entry>, Branch)>> {
        let CopyUp { lookups, writer, .. } = &*self.copy_up;
        let Lookups { vfs, branches, resolver, inodes, cache } = &**lookups;
        // Two hard links to one file both stay.
        if source.entry.served.identity() == target.entry.served.identity() {
            return Ok(Vec::new());
        }
        let own = resolver.own_file(&source.entry).ok_or_else(stale)?;
        let at = writer.destination(&target.entry, branches.branch_for(&target.entry))?;
        if let Served::Real(replaced) = &target.entry.served {
            inodes.pin(replaced);
        }
        writer.make_room(&target.entry, at.branch)?;
        let must_be_free = how == Rename::Refuse && !at.is_taken;
        let flags = if must_be_free { RenameFlags::NOREPLACE } else { RenameFlags::empty() };
        self.removal.take_file_out(&source.entry, || writer.rename(own, &at, flags))?;
        writer.finish_arrival(&target.entry, &at, Kind::File)?;
        // An editor that has moved an image to its backup counts on the old name being free.
        if branches.has_write_folder() && vfs.may_have_preview(&source.entry.path()) {
            writer.make_whiteout(&source.entry, Branch::Write)?;
        }
        writer.hide_remains(&source.entry)?;
        writer.prune_made_directories(&source.entry.parent);

        cache.note_removed(target);
        cache.attach(cache.detach(source), target, at.branch);
        cache.expire_stale_spellings(&[source.entry.path(), target.entry.path()]);
        Ok(vec![(target.entry.clone(), at.branch)])
    }

    fn rename_directory(
        &self,
        source: &Named,
        target: &Named,
    ) -> io::Result<Vec<(Arc<Entry>, Branch)>> {
        let replaced = self.directory_move(&source.entry, &target.entry).run()?;
        self.move_dentry(source, target);
        Ok(replaced)
    }

    /// Swaps two names atomically, for `RENAME_EXCHANGE`. Both have been copied up already.
    fn exchange(&self, first: &Named, second: &Named) -> io::Result<Vec<(Arc<Entry>, Branch)>> {
        let CopyUp { lookups, writer, .. } = &*self.copy_up;
        let Lookups { branches, resolver, cache, .. } = &**lookups;
        let has_directory = first.entry.served.is_folder() || second.entry.served.is_folder();
        let mut sides = Vec::new();
        for entry in [&first.entry, &second.entry] {
            if entry.served.is_folder() {
                self.directory_move(entry, entry).make_directories(branches.default_branch())?;
            }
            // A directory must not be merged with whatever lies beneath its new name.
            let hides_beneath =
                has_directory && branches.has_write_folder() && entry.beneath.exists();
            if hides_beneath && !writer.make_whiteout(entry, Branch::Write)? {
                return Err(Errno::INVAL.into());
            }
            let branch =
                resolver.own_file(entry).map_or(branches.default_branch(), |own| own.branch);
            sides.push(writer.destination(entry, branch)?);
        }
        writer.rename(&sides[0].real()?, &sides[1], RenameFlags::EXCHANGE)?;

        let first_detached = cache.detach(first);
        let second_detached = cache.detach(second);
        cache.attach(first_detached, second, sides[1].branch);
        cache.attach(second_detached, first, sides[0].branch);
        cache.expire_stale_spellings(&[first.entry.path(), second.entry.path()]);
        Ok(Vec::new())
    }

    /// Gives a directory another spelling of its name. The kernel never asks this for a file.
    fn respell(&self, source: &Named, target: &Named) -> io::Result<()> {
        let CopyUp { lookups, writer, .. } = &*self.copy_up;
        if let Some(own) = source.entry.real_in(lookups.branches.default_branch()) {
            let mut at = writer.destination(&source.entry, own.branch)?;
            at.name = target.name.into();
            writer.rename(own, &at, RenameFlags::empty())?;
        }
        self.move_dentry(source, target);
        Ok(())
    }

    /// Passes a directory's inode from one name to the other, in place of whatever had the new name.
    fn move_dentry(&self, source: &Named, target: &Named) {
        let Lookups { branches, cache, .. } = &*self.copy_up.lookups;
        let detached = cache.detach(source);
        cache.note_removed(target);
        cache.attach(detached, target, branches.default_branch());
        cache.expire_stale_spellings(&[source.entry.path(), target.entry.path()]);
    }
}
