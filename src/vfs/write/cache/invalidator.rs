//! The thread that turns inotify events into invalidations of the kernel's cache.
//!
//! The events come from the branches, which are the folders on disk, and from the lower tree, which is
//! the snapshot of the archives, mods and derived files.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::dentries::Dentry;
use super::kernel_cache::KernelCache;
use super::tasks::Task;
use crate::disk::changes::{Change, DiskChanges};
use crate::path;
use crate::vfs::follow::live::TreeObserver;
use crate::vfs::follow::published::Published;
use crate::vfs::write::branches::Branches;
use crate::vfs::write::entry::{Identity, Served};
use crate::vfs::write::real::Stat;
use crate::vfs::{Ino, Notifier, ROOT, catch_panic};

/// For this long after our own write to a file, the file's events are taken to be caused by that write.
const OWN_EVENTS: Duration = Duration::from_secs(1);

/// Revalidates the kernel's dentries when a branch or the lower tree changes.
pub struct Invalidator {
    pub cache: Arc<KernelCache>,
    pub branches: Arc<Branches>,
}

impl TreeObserver for Invalidator {
    fn disk_changed(&self, changes: &DiskChanges) {
        for (_, top) in self.branches.top_down(&self.cache.vfs.live.published()) {
            let real = top.root.real();
            if changes.touch(real) && top.root.get().is_some() {
                self.revalidate_later(b"", Change::Unknown);
            } else if let Some(within) = changes.at(real) {
                within.marked_paths(b"", &mut |path, change| self.revalidate_later(path, change));
            }
        }
    }

    fn lower_tree_changed(&self, old: &Published, new: &Published) {
        if !Arc::ptr_eq(&old.mods, &new.mods) && self.cache.vfs.roles.plays {
            // The mods' upper directories have come, gone or changed places with them.
            self.revalidate_later(b"", Change::Unknown);
        }
        // A whiteout that comes or goes changes no name of the lower tree, but one of the game's folder.
        let mut revalidate = |path: &[u8]| self.revalidate_later(path, Change::Unknown);
        old.root.whiteouts_not_in(&new.root, b"", &mut revalidate);
        new.root.whiteouts_not_in(&old.root, b"", &mut revalidate);
        self.cache.tasks.add(Task::LowerTreeChanged);
    }
}

impl Invalidator {
    fn revalidate_later(&self, path: &[u8], change: Change) {
        self.cache.resolver.dir_cache.next_generation();
        self.cache.tasks.add(Task::Revalidate(path.into(), change));
    }

    /// Does the tasks as they come, and calls `on_lower_change` after each change to the lower tree. It
    /// never returns.
    pub fn run(&self, kernel: &dyn Notifier, on_lower_change: impl Fn()) -> ! {
        loop {
            let task = self.cache.tasks.next();
            catch_panic(|| match task {
                Task::Revalidate(path, change) => self.revalidate(&path, change, kernel),
                Task::Expire(dentry) => self.expire(dentry, kernel),
                Task::ExpireSpelling(dentry) => {
                    let parent = dentry.parent;
                    self.expire(dentry, kernel);
                    self.cache.tasks.note_spelling_expired(parent);
                }
                Task::DropContent(ino) => kernel.refresh(ino),
                Task::DropContentForLock(ino, stat, grant) => {
                    // The events of earlier writes must not drop the content again. The kernel discards
                    // attributes that a notification overtakes, and would cut a read short at the old size.
                    self.cache.inodes.with(ino, |inode| {
                        inode.set_cached(stat);
                        inode.last_synced = Some(Instant::now());
                    });
                    kernel.refresh(ino);
                    grant();
                }
                Task::LowerTreeChanged => on_lower_change(),
            });
        }
    }

    /// Checks all dentries that an event about the path `changed` may concern.
    fn revalidate(&self, changed: &[u8], change: Change, kernel: &dyn Notifier) {
        let KernelCache { resolver, dentries, .. } = &*self.cache;
        let (parent, name) = path::split(changed);
        if !name.is_empty()
            && let Ok(dir) = resolver.dir_at(parent)
        {
            for (_, directory) in &dir.directories {
                resolver.matcher.spellings.notice(directory, name);
            }
        }
        // A whiteout concerns the name that it hides, and an opaque mark its whole directory.
        let mut paths = vec![changed.to_vec()];
        if name == path::OPAQUE || name == crate::layer::IGNORE_FILE {
            paths.push(parent.into());
        } else if let Some(hidden) = name.strip_prefix(path::WHITEOUT) {
            paths.push(path::join(parent, hidden));
        }
        for path in paths {
            for dentry in dentries.at(&path) {
                self.revalidate_dentry(&path, dentry, change, kernel);
            }
            for (path, dentry) in dentries.below(&path) {
                self.revalidate_dentry(&path, dentry, change, kernel);
            }
        }
        // The times of the parent have changed too.
        for ino in dentries.at(parent).iter().filter_map(|dentry| dentry.ino) {
            kernel.expire_attributes(ino);
        }
        if parent.is_empty() {
            kernel.expire_attributes(ROOT);
        }
    }

    /// Resolves a recorded dentry again. It is expired if it now means another file, and otherwise
    /// its inode's cached content and attributes are checked.
    fn revalidate_dentry(
        &self,
        path: &[u8],
        dentry: Dentry,
        change: Change,
        kernel: &dyn Notifier,
    ) {
        let KernelCache { resolver, dentries, .. } = &*self.cache;
        let names = resolver.lock_to_read();
        let served = resolver.entry_in(dentry.parent, &dentry.name).map(|entry| entry.served);
        // One of our own changes may have replaced the dentry in the meantime.
        if !dentries.at(path).contains(&dentry) {
            return;
        }
        if served.as_ref().map_or(Identity::Nothing, Served::identity) != dentry.identity {
            dentries.remove(path, &dentry);
            drop(names);
            return self.expire(dentry, kernel);
        }
        drop(names);
        match (served, dentry.ino) {
            (Ok(Served::Real(real)), Some(ino)) => {
                self.revalidate_content(ino, real.stat, change, kernel);
            }
            (Ok(Served::Folder), Some(ino)) => kernel.expire_attributes(ino),
            _ => {}
        }
    }

    /// Drops the cached content of a real file if a program outside the mount has changed it.
    fn revalidate_content(&self, ino: Ino, now: Stat, change: Change, kernel: &dyn Notifier) {
        let findings = self.cache.inodes.with(ino, |inode| {
            let may_be_ours = inode.last_synced.is_some_and(|time| time.elapsed() < OWN_EVENTS);
            // Two writes within one tick of the clock leave the same times, so an event counts as well.
            let is_written = now.size != inode.cached.size
                || now.modified != inode.cached.modified
                || (change != Change::Unknown && !may_be_ours);
            let has_new_attributes = !inode.cached.same_state(&now);
            if is_written {
                inode.set_cached(now);
            }
            (is_written, has_new_attributes)
        });
        match findings {
            Some((true, _)) => kernel.refresh(ino),
            Some((false, true)) => kernel.expire_attributes(ino),
            _ => {}
        }
    }

    fn expire(&self, dentry: Dentry, kernel: &dyn Notifier) {
        let inodes = &self.cache.inodes;
        if let Some(ino) = dentry.ino {
            inodes.set_watched(ino, false);
            kernel.expire_attributes(ino);
        }
        kernel.expire_name(dentry.parent, &dentry.name);
        // A deleted file stays open in the server until the kernel drops its dentry and forgets it.
        let pinned = dentry.ino.and_then(|ino| inodes.with(ino, |inode| inode.pinned.clone())?);
        if pinned.is_some_and(|file| Stat::of(&*file).is_ok_and(|stat| stat.links == 0)) {
            kernel.drop_name(dentry.parent, &dentry.name);
        }
        self.cache.vfs.live.invalidator.repeat_expiry(dentry.parent, dentry.name);
    }
}
