//! Removes files and directories.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;

use crate::path::Escaped;
use crate::vfs::Ino;
use crate::vfs::write::copy_up::CopyUp;
use crate::vfs::write::entry::{Branch, Entry, Real, Served};
use crate::vfs::write::lookup::Lookups;

/// The prefix under which a FUSE disk keeps a deleted file until that file is closed.
const STILL_OPEN: &[u8] = b".fuse_hidden";

/// Answers `unlink` and `rmdir`.
pub struct Removal {
    pub(crate) copy_up: Arc<CopyUp>,
}

impl Removal {
    /// Removes a file. If a program has the file open, its inode stays readable.
    pub fn unlink(&self, name: (Ino, &[u8])) -> io::Result<()> {
        let CopyUp { lookups, writer, .. } = &*self.copy_up;
        let (_names, [named]) = self.copy_up.lock_and_resolve([name])?;
        let entry = &named.entry;
        match entry.served {
            Served::Nothing => return Err(Errno::NOENT.into()),
            Served::Folder => return Err(Errno::ISDIR.into()),
            Served::Lower(_) | Served::Real(_) => {}
        }
        writer.check_name(entry)?;
        log::debug!("{}: deleted through the mount", Escaped(&entry.path()));
        if let Served::Real(real) = &entry.served {
            lookups.inodes.pin(real);
        }
        let own = lookups.resolver.own_file(entry);
        self.take_file_out(entry, || own.map_or(Ok(()), |own| writer.unlink(own)))?;
        writer.hide_remains(entry)?;
        writer.prune_made_directories(&entry.parent);
        lookups.cache.note_removed(&named);
        lookups.cache.expire_stale_spellings(&[entry.path()]);
        Ok(())
    }

    /// Takes the name of a file out of the tree. `step` removes or moves the real file, if there is one. A
    /// whiteout is left if another file would otherwise show under the name.
    pub(super) fn take_file_out(
        &self,
        entry: &Entry,
        step: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let CopyUp { lookups, writer, origins } = &*self.copy_up;
        let branch = match lookups.resolver.own_file(entry) {
            Some(own) => own.branch,
            None => lookups.branches.branch_for(entry),
        };
        let needs_whiteout = match branch {
            Branch::Write => entry.beneath.exists(),
            Branch::Upper(_) => {
                let is_other_file = |real: &Real| real.branch != branch && !real.is_folder();
                entry.lower_file().is_some() || entry.reals.iter().any(is_other_file)
            }
            Branch::Game => false,
        };
        if needs_whiteout {
            writer.with_whiteout(entry, branch, step)?;
        } else {
            step()?;
        }
        origins.forget(&entry.path(), branch);
        Ok(())
    }

    /// Removes a directory that a listing shows as empty. Under `--write`, a whiteout hides what
    /// lies beneath. Under `play`, a tombstone does, since a whiteout on disk would also hide later
    /// saves.
    pub fn remove_directory(&self, name: (Ino, &[u8])) -> io::Result<()> {
        let CopyUp { lookups, writer, .. } = &*self.copy_up;
        let Lookups { vfs, branches, resolver, cache, .. } = &**lookups;
        // A derived file may still be in the lower tree though its input has just been deleted, and
        // would make the directory look occupied.
        if vfs.has_derived_files() {
            vfs.live.catch_up();
        }
        let (_names, [named]) = self.copy_up.lock_and_resolve([name])?;
        let entry = &named.entry;
        match entry.served {
            Served::Nothing => return Err(Errno::NOENT.into()),
            Served::Lower(_) | Served::Real(_) => return Err(Errno::NOTDIR.into()),
            Served::Folder => {}
        }
        writer.check_name(entry)?;
        let dir = resolver.enter(entry.clone())?;
        resolver.ensure_empty(&dir)?;
        if branches.has_write_folder() {
            writer.clear_whiteouts(&dir)?;
            let own = entry.real_in(Branch::Write);
            let remove_own = || own.map_or(Ok(()), |own| self.remove_real_directory(own));
            if entry.beneath.exists() {
                writer.with_whiteout(entry, Branch::Write, remove_own)?;
            } else {
                remove_own()?;
            }
        } else {
            let is_modded = dir.layered().is_some()
                || dir.directories.iter().any(|(branch, _)| *branch != Branch::Game);
            for real in entry.reals.iter().filter(|real| real.is_folder()) {
                match self.remove_real_directory(real) {
                    // The directory holds whiteouts, or files of the game that those hide. A tombstone hides it.
                    Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty && is_modded => {
                    }
                    removed => removed?,
                }
            }
            writer.hide_remains(entry)?;
        }
        writer.prune_made_directories(&entry.parent);
        cache.note_removed(&named);
        cache.expire_stale_spellings(&[entry.path()]);
        Ok(())
    }

    /// Removes one branch's directory, and waits up to 100 ms for deleted files in it to be closed.
    fn remove_real_directory(&self, own: &Real) -> io::Result<()> {
        // The kernel reports a close a moment after the program has gone on. Until then, a branch on a FUSE
        // disk still has the deleted file under a hidden name.
        let waits_for_a_close = || {
            let names = own.enter().and_then(|directory| directory.names()).unwrap_or_default();
            names.iter().all(|name| name.starts_with(STILL_OPEN))
        };
        for _ in 0..20 {
            let remove = || own.directory.remove_folder(&own.name);
            match self.copy_up.writer.change(&own.directory, &own.name, remove) {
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
}
