//! Records what the kernel is told, and follows the changes that programs make through the mount.
//!
//! The lower tree, below, is the snapshot of the archives, mods and derived files.

use std::sync::{Arc, OnceLock};

use super::dentries::{Dentries, Dentry, Key};
use super::tasks::{Task, Tasks};
use crate::path::{self, Case};
use crate::vfs::write::entry::{Branch, Entry, Identity, Served};
use crate::vfs::write::inodes::RealInodes;
use crate::vfs::write::real::Stat;
use crate::vfs::write::resolve::{Generation, Resolver};
use crate::vfs::{Ino, Notifier, Vfs};

/// How far a dentry that has just been recorded can be trusted.
#[derive(Clone, Copy, PartialEq)]
pub enum Recorded {
    /// The dentry will be expired when its meaning changes.
    Tracked,
    /// The record of spellings is full, so a change to the lower tree would not expire the dentry.
    Untracked,
    /// A name changed while the dentry was being resolved, so it may be stale already.
    Outdated,
}

/// One name of a request, as the kernel knows it, and what it meant before the request.
pub struct Named<'a> {
    pub parent: Ino,
    pub name: &'a [u8],
    pub entry: Arc<Entry>,
}

/// An inode that a rename has taken from its old name, and not yet given its new one.
pub struct Detached {
    identity: Identity,
    file: Option<Ino>,
    directory: Option<Ino>,
    /// The dentries within a directory, by their paths below it.
    below: Vec<(Key, Dentry)>,
}

/// What the kernel has cached of a writable tree, and the way to tell it that something is stale.
pub struct KernelCache {
    pub(super) vfs: Arc<Vfs>,
    pub(super) resolver: Arc<Resolver>,
    pub(super) inodes: Arc<RealInodes>,
    pub(super) dentries: Dentries,
    pub(super) tasks: Tasks,
    /// The kernel, and whether it can expire all its dentries at once. This is set once it has mounted.
    kernel: OnceLock<(Arc<dyn Notifier>, bool)>,
}

impl KernelCache {
    pub fn new(vfs: &Arc<Vfs>, resolver: &Arc<Resolver>, inodes: &Arc<RealInodes>) -> Self {
        Self {
            vfs: vfs.clone(),
            resolver: resolver.clone(),
            inodes: inodes.clone(),
            dentries: Dentries::default(),
            tasks: Tasks::default(),
            kernel: OnceLock::new(),
        }
    }

    pub fn connect(&self, kernel: Arc<dyn Notifier>) {
        let can_expire_all = kernel.can_expire_all_names();
        _ = self.kernel.set((kernel, can_expire_all));
    }

    pub fn kernel(&self) -> Option<&dyn Notifier> {
        self.kernel.get().map(|(kernel, _)| &**kernel)
    }

    pub fn can_expire_all(&self) -> bool {
        self.kernel.get().is_some_and(|(_, can_expire_all)| *can_expire_all)
    }

    pub fn expire_attributes(&self, ino: Ino) {
        if let Some(kernel) = self.kernel() {
            kernel.expire_attributes(ino);
        }
    }

    /// Has the cached pages of a file dropped soon.
    pub fn drop_content(&self, ino: Ino) {
        self.tasks.add(Task::DropContent(ino));
    }

    /// Has the cached pages of a file with this `stat` dropped, and `then` called afterwards.
    pub fn drop_content_then(&self, ino: Ino, stat: Stat, then: Box<dyn FnOnce() + Send>) {
        self.tasks.add(Task::DropContentForLock(ino, stat, then));
    }

    /// Whether a directory has a stale spelling of which the kernel has yet to be told.
    pub fn has_stale_spellings(&self, directory: Ino) -> bool {
        self.tasks.has_stale_spellings(directory)
    }

    pub fn wait_for_spellings(&self, directory: Ino) {
        self.tasks.wait_for_spellings(directory);
    }

    /// Records the dentry that the kernel is about to get for `entry`, which was resolved in `generation`.
    pub fn record(
        &self,
        parent: Ino,
        name: &[u8],
        entry: &Entry,
        ino: Option<Ino>,
        generation: Generation,
    ) -> Recorded {
        // The live tree expires the name that lists a lower file by itself. It must be told of any other.
        let lower_name = entry.parent.lower.as_ref().and_then(|lower| Some(lower.find(name)?.0));
        let is_listed_in_lower =
            lower_name == Some(name) && matches!(entry.served, Served::Lower(_));
        let mut lower_inodes = self.vfs.live.inodes();
        lower_inodes.note_reply(parent);
        let is_tracked = is_listed_in_lower || lower_inodes.remember_spelling(parent, name);
        let is_lower_current = Arc::ptr_eq(lower_inodes.root(), &entry.parent.published.root);
        drop(lower_inodes);

        for excess in self.dentries.take_excess() {
            self.tasks.add(Task::Expire(excess));
        }
        let dentry = Dentry { parent, name: name.into(), identity: entry.served.identity(), ino };
        self.dentries.insert(&entry.path(), dentry);
        // A change that begins after this test finds the dentry in the record.
        if !is_lower_current || self.resolver.dir_cache.generation() != generation {
            Recorded::Outdated
        } else if is_tracked {
            Recorded::Tracked
        } else {
            Recorded::Untracked
        }
    }

    /// Has the kernel's dentry for `entry` expired, if that has another meaning than `entry` has now.
    pub fn expire_if_changed(&self, parent: Ino, name: &[u8], entry: &Entry) {
        for dentry in self.dentries.at(&entry.path()) {
            if dentry.is_for(parent, name) && dentry.identity != entry.served.identity() {
                self.tasks.add(Task::Expire(dentry));
            }
        }
    }

    /// Follows the creation of a file or folder. The caller records its new dentry afterwards.
    pub fn note_created(&self, named: &Named) {
        let path = named.entry.path();
        self.dentries.take(&path, named.parent, named.name);
        self.expire_stale_spellings(&[path]);
    }

    /// Follows the removal of a name, or its replacement by a rename.
    pub fn note_removed(&self, named: &Named) {
        if let Some(ino) = self.inodes.find(named.entry.served.identity()) {
            self.inodes.with(ino, |inode| inode.remove_name(named.parent, named.name));
            self.inodes.note_deleted(ino);
        }
        self.dentries.take(&named.entry.path(), named.parent, named.name);
        let mut lower_inodes = self.vfs.live.inodes();
        lower_inodes.remove_folder(named.parent, named.name);
        lower_inodes.forget_spelling(named.parent, named.name);
    }

    /// Follows a copy-up. The dentries for `path` that lead to `ino` now stand for the copy with this `stat`.
    pub fn note_copied_up(&self, path: &[u8], ino: Ino, stat: &Stat) {
        for dentry in self.dentries.at(path) {
            if dentry.ino == Some(ino) {
                self.inodes.with(ino, |inode| inode.add_name(dentry.parent, &dentry.name));
                self.dentries.insert(path, Dentry { identity: Identity::Real(stat.id), ..dentry });
            }
        }
        self.expire_attributes(ino);
    }

    /// Takes the old name of a rename from its inode, with all dentries below that name.
    pub fn detach(&self, named: &Named) -> Detached {
        let path = named.entry.path();
        let identity = named.entry.served.identity();
        let dentry = self.dentries.take(&path, named.parent, named.name);
        let directory = self.vfs.live.inodes().detach_folder(named.parent, named.name);
        let Some(directory) = directory else {
            let file = dentry.and_then(|dentry| dentry.ino).or_else(|| self.inodes.find(identity));
            if let Some(ino) = file {
                self.inodes.with(ino, |inode| inode.remove_name(named.parent, named.name));
            }
            return Detached { identity, file, directory: None, below: Vec::new() };
        };

        // The record ignores case, so it also has the dentries of a twin directory, which does not move.
        let prefix_length = Case::Insensitive.key(&path).len() + 1;
        let mut below = Vec::new();
        for (key, dentry) in self.dentries.below(&path) {
            if self.vfs.live.inodes().is_within(dentry.parent, directory) {
                self.dentries.remove(&key, &dentry);
                below.push((key[prefix_length..].into(), dentry));
            }
        }
        Detached { identity, file: None, directory: Some(directory), below }
    }

    /// Gives an inode the new name of a rename, as the kernel will once it has our reply. A file now lies
    /// in `branch`.
    pub fn attach(&self, detached: Detached, to: &Named, branch: Branch) {
        if let Some(ino) = detached.file {
            self.inodes.with(ino, |inode| {
                inode.add_name(to.parent, to.name);
                inode.branch = branch;
            });
        }
        let mut lower_inodes = self.vfs.live.inodes();
        if let Some(ino) = detached.directory {
            lower_inodes.attach_folder(ino, to.parent, to.name);
        }
        let is_tracked = lower_inodes.remember_spelling(to.parent, to.name);
        drop(lower_inodes);

        let path = to.entry.path();
        let ino = detached.file.or(detached.directory);
        let dentry =
            Dentry { parent: to.parent, name: to.name.into(), identity: detached.identity, ino };
        self.dentries.insert(&path, dentry.clone());
        for (rest, inner) in detached.below {
            self.dentries.insert(&path::join(&path, &rest), inner);
        }
        // The dentry keeps the TTL that it had, which may be too long for its new name.
        if !is_tracked || !to.entry.parent.is_watched || to.entry.database.is_some() {
            self.tasks.add(Task::Expire(dentry));
        }
    }

    /// Follows one of our own changes to these paths, by expiring each of their dentries that is now stale.
    ///
    /// The program that made the change must not be able to use a stale dentry next. But a single dentry
    /// cannot be expired before that program has its reply, since the kernel holds the directory's lock.
    /// From Linux 6.16 on, all dentries can be expired at once with no lock. Before that, the directory's
    /// attributes are expired, and the kernel's request for them is held back until the dentry is gone.
    pub fn expire_stale_spellings(&self, paths: &[Vec<u8>]) {
        self.resolver.dir_cache.next_generation();
        self.vfs.live.note_own_write();
        let Some(kernel) = self.kernel() else { return };
        let mut stale = Vec::new();
        for path in paths {
            for dentry in self.dentries.at(path) {
                let now = self.resolver.entry_in(dentry.parent, &dentry.name);
                if now.map_or(Identity::Nothing, |entry| entry.served.identity()) != dentry.identity
                {
                    self.dentries.remove(path, &dentry);
                    stale.push(dentry);
                }
            }
        }
        if !stale.is_empty() && self.can_expire_all() {
            kernel.expire_all_names();
        }
        for dentry in stale {
            if self.can_expire_all() {
                self.tasks.add(Task::Expire(dentry));
            } else {
                let parent = dentry.parent;
                self.tasks.add_stale_spelling(dentry);
                kernel.expire_attributes(parent);
            }
        }
    }

    /// Does what [`Self::expire_stale_spellings`] does, for a path and everything below it.
    pub fn expire_stale_below(&self, path: &[u8]) {
        let mut paths = vec![path.to_vec()];
        paths.extend(self.dentries.below(path).into_iter().map(|(key, _)| key.into()));
        paths.dedup();
        self.expire_stale_spellings(&paths);
    }
}
