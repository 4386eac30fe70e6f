//! Copy-up: gives a file that may not be changed where it lies a copy in the branch that takes its writes.
//!
//! A copy can take seconds, so it is made with no lock held and has no name meanwhile. The name is then
//! resolved again under the lock on names, and the copy gets that name only if the file is still the same.
//! The original's inode stands for the copy from then on, also in programs that have the file open.
//!
//! An SQLite database and its log must stay together, so they are always copied up together.

mod origins;
mod unnamed_copy;

use std::fs;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::{OFlags, RenameFlags};
use rustix::io::Errno;

pub use self::origins::CopyOrigins;
use self::unnamed_copy::{Original, UnnamedCopy};
use super::cache::Named;
use super::entry::{Branch, Entry, Identity, Served};
use super::lookup::Lookups;
use super::real::{Stat, reopen, stale};
use super::resolve::ChangeGuard;
use super::writer::{BranchWriter, Destination};
use crate::path;
use crate::state::sqlite_companions;
use crate::vfs::{Ino, Kind};

/// As the number of bytes that a copy needs, this stands for all of them.
pub const WHOLE_FILE: u64 = u64::MAX;

/// One file that is to be copied up.
struct Job {
    original: Original,
    /// The names that the copy is to get. There are several if the kernel knows several hard links to
    /// the file, and none if the file has lost its name while a program had it open.
    entries: Vec<Entry>,
    /// If the file has lost its name though no program has deleted it, this is its last path. The copy
    /// is then kept among the backups, since the program believes that it is saving.
    backup_path: Option<Vec<u8>>,
    /// How many bytes of the file will be kept.
    needed: u64,
}

/// Copies files up.
pub struct CopyUp {
    pub lookups: Arc<Lookups>,
    pub writer: Arc<BranchWriter>,
    pub origins: Arc<CopyOrigins>,
}

impl CopyUp {
    /// Whether `entry` serves a file that must be copied up before it can be changed or moved.
    pub fn is_needed(&self, entry: &Entry) -> bool {
        entry.served.is_file() && self.lookups.resolver.own_file(entry).is_none()
    }

    /// Takes the lock on names, and resolves the names of a request. If one of those is the log of a
    /// database that may not be changed where it lies, the database is copied up first.
    pub fn lock_and_resolve<'a, const N: usize>(
        &self,
        names: [(Ino, &'a [u8]); N],
    ) -> io::Result<(ChangeGuard<'_>, [Named<'a>; N])> {
        let resolver = &self.lookups.resolver;
        loop {
            let guard = resolver.lock_to_change();
            let mut resolved = Vec::new();
            for (parent, name) in names {
                resolved.push(Named {
                    parent,
                    name,
                    entry: Arc::new(resolver.current_entry_in(parent, name)?),
                });
            }
            let mut databases = resolved.iter().filter_map(|named| named.entry.database.as_deref());
            let Some(database) = databases.find(|database| self.is_needed(database)) else {
                return Ok((guard, resolved.try_into().map_err(|_| stale())?));
            };
            drop(guard);
            self.copy_path(&database.path())?;
        }
    }

    /// Copies up the whole file at a path, unless it can be changed where it lies.
    pub fn copy_path(&self, path: &[u8]) -> io::Result<()> {
        self.run(|| {
            let entry = self.lookups.resolver.entry_at(path)?;
            if self.is_needed(&entry) { self.whole_file_job(entry).map(Some) } else { Ok(None) }
        })?;
        Ok(())
    }

    /// Copies up the first `needed` bytes of the file that `ino` stands for. Returns a descriptor of the
    /// copy that is open for writing.
    pub fn copy_inode(&self, ino: Ino, needed: u64) -> io::Result<Arc<fs::File>> {
        let Lookups { branches, resolver, inodes, .. } = &*self.lookups;
        let copy = self.run(|| match inodes.branch(ino) {
            // Another thread has copied the file meanwhile.
            Some(branch) if branches.is_writable(branch) => Ok(None),
            _ => self.inode_job(ino, needed).map(Some),
        })?;
        if let Some(file) = copy.or_else(|| inodes.with(ino, |inode| inode.writer.clone())?) {
            return Ok(file);
        }
        let _names = resolver.lock_to_read();
        reopen(&*self.lookups.descriptor_of(ino)?, OFlags::RDWR).map(Arc::new)
    }

    fn whole_file_job(&self, entry: Entry) -> io::Result<Job> {
        let original = match &entry.served {
            Served::Lower(file) => {
                Original::Lower(file.clone(), file.mode() | self.lookups.added_mode(&entry, file))
            }
            Served::Real(real) => Original::Real(Arc::new(real.open(OFlags::PATH)?), real.stat.id),
            Served::Nothing | Served::Folder => return Err(stale()),
        };
        Ok(Job { original, entries: vec![entry], backup_path: None, needed: WHOLE_FILE })
    }

    /// Makes the job for a file that a program has open. The file may have lost its name since, as it does
    /// when its mod is switched off.
    fn inode_job(&self, ino: Ino, needed: u64) -> io::Result<Job> {
        let Lookups { vfs, resolver, inodes, .. } = &*self.lookups;
        let mut entries = Vec::new();
        let mut last_path = b"unnamed".to_vec();
        let original;
        if let Some((id, names)) = inodes.with(ino, |inode| (inode.cached.id, inode.names.clone()))
        {
            original = Original::Real(self.lookups.descriptor_of(ino)?, id);
            // FUSE does not say which hard link was opened, so the copy gets all that the kernel knows.
            for (parent, name) in names {
                last_path = path::join(&vfs.path(parent).unwrap_or_default(), &name);
                if let Ok(entry) = resolver.entry_in(parent, &name)
                    && entry.served.identity() == Identity::Real(id)
                    && !entries.iter().any(|known: &Entry| known.path() == entry.path())
                {
                    entries.push(entry);
                }
            }
        } else {
            let (file, path) = vfs.file(ino).zip(vfs.path(ino)).ok_or(Errno::PERM)?;
            let mut mode = file.mode();
            // The mod may have updated the file since it was opened. The old version with the program's
            // change then takes the name, as it would have a moment earlier. But it must not replace the
            // file of another layer.
            if let Ok(entry) = resolver.entry_at(&path)
                && matches!(&entry.served, Served::Lower(now) if now.layer() == file.layer())
            {
                mode |= self.lookups.added_mode(&entry, &file);
                entries.push(entry);
            }
            original = Original::Lower(file, mode);
            last_path = path;
        }
        let backup_path = (entries.is_empty() && !inodes.was_deleted(ino)).then_some(last_path);
        Ok(Job { original, entries, backup_path, needed })
    }

    /// Copies up the file that `find_job` gives, which is asked again after each time that the lock on names
    /// was released. Returns a descriptor of the copy, or `None` if no copy was needed.
    fn run(
        &self,
        find_job: impl Fn() -> io::Result<Option<Job>>,
    ) -> io::Result<Option<Arc<fs::File>>> {
        let Lookups { vfs, branches, resolver, inodes, .. } = &*self.lookups;
        let mut copies: Vec<UnnamedCopy> = Vec::new();
        loop {
            let guard = resolver.lock_to_change();
            let Some(job) = find_job()? else { return Ok(None) };
            if let Some(database) = job.entries.first().and_then(|entry| entry.database.as_deref())
                && self.is_needed(database)
            {
                drop(guard);
                self.copy_path(&database.path())?;
                continue;
            }
            let (branch, directory) = match job.entries.first() {
                Some(entry) => {
                    self.writer.check_name(entry)?;
                    let at = self.writer.destination(entry, branches.branch_for(entry))?;
                    (at.branch, at.directory)
                }
                None => (branches.default_branch(), branches.make_root(branches.default_branch())?),
            };
            // The companions get their names first. They stay invisible until the database has its own.
            let mut jobs = self.companion_jobs(&job, branch)?;
            jobs.push(job);

            let has_copy = |job: &Job| copies.iter().any(|copy| copy.of == job.original.identity());
            let Some(missing) = jobs.iter().find(|job| !has_copy(job)) else {
                let mut last = None;
                for job in &jobs {
                    let index = copies.iter().position(|copy| copy.of == job.original.identity());
                    last = Some(self.publish(
                        job,
                        copies.swap_remove(index.ok_or_else(stale)?),
                        branch,
                    )?);
                }
                let paths: Vec<_> =
                    jobs.iter().flat_map(|job| &job.entries).map(Entry::path).collect();
                self.lookups.cache.expire_stale_spellings(&paths);
                return Ok(last);
            };
            drop(guard);
            if let Some(ino) = inodes.find(missing.original.identity()) {
                vfs.stop_sending_ahead(ino);
            }
            copies.push(UnnamedCopy::make(vfs, &missing.original, &directory, missing.needed)?);
        }
    }

    /// The jobs for the SQLite log and journal that lie beside the file of `job`, if there are any.
    fn companion_jobs(&self, job: &Job, branch: Branch) -> io::Result<Vec<Job>> {
        let mut jobs = Vec::new();
        let Some(database) = job.entries.first() else { return Ok(jobs) };
        for name in
            sqlite_companions(&database.name).iter().filter(|name| name.len() <= path::NAME_MAX)
        {
            // A copy-up that was killed may have left a log here, which must not be applied to this copy.
            // It is renamed and not deleted, so that a person can still look at it.
            if let Some(directory) =
                database.parent.directory(branch).filter(|_| database.real_in(branch).is_none())
                && let Some(stat) =
                    directory.stat_of(name)?.filter(|stat| stat.kind() == Kind::File)
            {
                let leftover = super::entry::Real::new(branch, directory, name.clone(), stat);
                let aside = [&name[..], b".stale"].concat();
                let at = Destination {
                    branch,
                    directory: directory.clone(),
                    name: aside,
                    is_taken: false,
                };
                self.writer.rename(&leftover, &at, RenameFlags::empty())?;
            }
            let companion = self.lookups.resolver.entry(&database.parent, name)?;
            if self.is_needed(&companion) {
                jobs.push(self.whole_file_job(companion)?);
            }
        }
        Ok(jobs)
    }

    /// Makes room among the backups for a file that has lost its name, so that what the program writes to the file
    /// is not lost, and tells the user. Returns the path that the copy is to get.
    fn make_backup_path(&self, path: &[u8], branch: Branch) -> io::Result<PathBuf> {
        let Lookups { vfs, branches, .. } = &*self.lookups;
        let state = branches.state_directory(branch).ok_or_else(stale)?;
        let real = state.make_backup_folder()?.join(path::to_os(path));
        let backup = state.direct_path(&real);
        fs::DirBuilder::new().recursive(true).mode(0o755).create(backup.with_file_name(""))?;
        vfs.warn_once(format!(
            "{}: a program writes to a version of this file that is no longer shown; that goes to {}",
            path::Escaped(path),
            path::escaped(&real)
        ));
        Ok(backup)
    }

    /// Gives a finished copy the name and the inode of its original.
    fn publish(&self, job: &Job, copy: UnnamedCopy, branch: Branch) -> io::Result<Arc<fs::File>> {
        let Lookups { inodes, cache, .. } = &*self.lookups;
        let ino = inodes.find(copy.of);
        let Some((entry, hard_links)) = job.entries.split_first() else {
            let backup = job.backup_path.as_ref().map(|path| self.make_backup_path(path, branch));
            let file = Arc::new(copy.into_file(backup.transpose()?.as_deref())?);
            if let Some(ino) = ino {
                inodes.switch_to_copy(ino, branch, &file, Stat::of(&*file)?);
                inodes.with(ino, |inode| {
                    inode.pinned = Some(file.clone());
                    inode.names.clear();
                });
                cache.expire_attributes(ino);
            }
            return Ok(file);
        };

        let at = self.writer.destination(entry, branch)?;
        let origin = copy.origin.clone();
        let file = Arc::new(self.writer.change(&at.directory, &at.name, || copy.name(&at))?);
        self.origins.record_copy(entry, branch, origin.clone());
        self.writer.finish_arrival(entry, &at, Kind::File)?;
        for hard_link in hard_links {
            let at = self.writer.destination(hard_link, branch)?;
            self.writer.change(&at.directory, &at.name, || at.link_to(&file))?;
            self.origins.record_copy(hard_link, branch, origin.clone());
            self.writer.finish_arrival(hard_link, &at, Kind::File)?;
        }
        if let Some(ino) = ino {
            let stat = Stat::of(&*file)?;
            inodes.switch_to_copy(ino, branch, &file, stat);
            for entry in &job.entries {
                cache.note_copied_up(&entry.path(), ino, &stat);
            }
        }
        Ok(file)
    }
}
