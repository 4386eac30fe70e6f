//! Invalidates the kernel's dentries and listings after the snapshot has been replaced.
//!
//! A reloaded archive can make a hundred thousand dentries stale, and each takes a system call. So
//! the work is cut into small steps, and the steps for an edit to a loose file always go first. An
//! edit then shows at once, even in the middle of a reload.
//!
//! A dentry can be *expired*, which makes the kernel look the name up again before its next use, or
//! *dropped*, which also lets the kernel forget the old inode. Expiring is about ten times as fast.
//! So after a reload the names are expired at once, and dropped a little later.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::tree::Names;
use crate::vfs::inodes::{ChangedFolder, Inodes};
use crate::vfs::{Ino, Notifier};

/// A reply that was made from the old snapshot can reach the kernel after the invalidation that was
/// meant to remove it. So for a folder with recent requests, the invalidations are repeated after
/// each of these delays.
const REPEATS: [Duration; 3] =
    [Duration::from_millis(20), Duration::from_millis(250), Duration::from_secs(2)];
/// How long after a reload the expired dentries are dropped, so that the old archive can be closed.
const RELEASE: Duration = Duration::from_millis(1500);
/// How many children of a folder are compared in one step.
const STEP: usize = 1024;

/// Why the snapshot was replaced.
#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// Loose files have changed. Few dentries are stale, and they are dropped at once.
    Edit,
    /// An archive or a list of mods was reloaded. Many dentries may be stale, so they are expired
    /// first and dropped later.
    Reload,
}

/// Some stale dentries of one folder, which are invalidated together.
struct Batch {
    folder: Ino,
    /// The stale names that are not files in `listing`: negative dentries, other spellings and
    /// subfolders.
    others: Vec<Box<[u8]>>,
    listing: Arc<Names>,
    /// The position in `listing` and the version id of each file that was replaced.
    files: Vec<(usize, u64)>,
    cause: Cause,
}

/// One unit of the invalidator's work.
enum Step {
    /// Find the replaced files of a folder from this position on, and invalidate their dentries.
    Compare(ChangedFolder, usize, Cause),
    /// Invalidate a folder's listing and its other names now, but compare its files later. This is
    /// for a folder whose files have only short TTLs, which will run out by themselves.
    Defer(ChangedFolder),
    /// Expire one dentry again.
    Expire(Ino, Box<[u8]>),
    /// Expire the dentries of a batch again.
    Repeat(Arc<Batch>),
    /// Drop the dentries of a batch, so that the kernel forgets the old files.
    Release(Arc<Batch>),
}

#[derive(Default)]
struct Queue {
    edits: VecDeque<Step>,
    reloads: VecDeque<Step>,
    /// The delayed steps, by the time at which each is due, and then in the order in which they
    /// were added.
    later: BTreeMap<(Instant, u64), Step>,
    count: u64,
}

impl Queue {
    fn for_cause(&mut self, cause: Cause) -> &mut VecDeque<Step> {
        if cause == Cause::Reload { &mut self.reloads } else { &mut self.edits }
    }

    fn pop(&mut self, now: Instant) -> Option<Step> {
        let first = self.edits.pop_front().or_else(|| self.reloads.pop_front());
        first.or_else(|| {
            Some(self.later.first_entry().filter(|first| first.key().0 <= now)?.remove())
        })
    }

    fn schedule(&mut self, due: Instant, step: Step) {
        self.count += 1;
        self.later.insert((due, self.count), step);
    }
}

/// The queue of invalidations. Any thread may add to it, and one thread of its own sends them.
pub struct Invalidator {
    queue: Mutex<Queue>,
    wake: Condvar,
    /// In a writable tree, a name that the snapshot has lost may still exist in a branch.
    /// Dropping the dentry of such a folder would take a program's working directory away, so those
    /// names are only expired.
    has_real_folders: bool,
}

impl Invalidator {
    pub fn new(has_real_folders: bool) -> Self {
        Self { queue: Mutex::default(), wake: Condvar::new(), has_real_folders }
    }

    fn drop_others(&self, folder: Ino, names: &[Box<[u8]>], notifier: &dyn Notifier) {
        for name in names {
            if self.has_real_folders {
                notifier.expire_name(folder, name);
            } else {
                notifier.drop_name(folder, name);
            }
        }
    }

    /// Queues the invalidations for the folders that differ in a new snapshot.
    pub fn add(&self, folders: Vec<ChangedFolder>, cause: Cause) {
        let steps = folders.into_iter().map(|folder| match cause {
            Cause::Reload if !folder.has_unlimited_ttls => Step::Defer(folder),
            _ => Step::Compare(folder, 0, cause),
        });
        self.queue.lock().for_cause(cause).extend(steps);
        self.wake.notify_one();
    }

    /// Expires a dentry again after a short while, in case an older reply was still on its way to
    /// the kernel.
    pub fn repeat_expiry(&self, folder: Ino, name: Box<[u8]>) {
        let mut queue = self.queue.lock();
        for delay in &REPEATS[..2] {
            queue.schedule(Instant::now() + *delay, Step::Expire(folder, name.clone()));
        }
        self.wake.notify_one();
    }

    /// The invalidation thread's loop, which sends each step when it is due.
    pub fn run(&self, inodes: &Mutex<Inodes>, notifier: &dyn Notifier) -> ! {
        loop {
            while self.step(Instant::now(), inodes, notifier) {}
            let mut queue = self.queue.lock();
            match queue.later.keys().next() {
                _ if !queue.edits.is_empty() || !queue.reloads.is_empty() => {}
                Some(&(due, _)) => _ = self.wake.wait_until(&mut queue, due),
                None => self.wake.wait(&mut queue),
            }
        }
    }

    /// Carries out the most urgent step that is due. Returns whether any step was due.
    pub fn step(&self, now: Instant, inodes: &Mutex<Inodes>, notifier: &dyn Notifier) -> bool {
        let Some(step) = self.queue.lock().pop(now) else { return false };
        match step {
            Step::Compare(folder, start, cause) => {
                self.compare(folder, start, cause, now, inodes, notifier);
            }
            Step::Defer(folder) => {
                self.drop_others(folder.ino, &folder.names, notifier);
                notifier.refresh(folder.ino);
                self.queue
                    .lock()
                    .schedule(now + REPEATS[1], Step::Compare(folder, 0, Cause::Reload));
            }
            Step::Expire(folder, name) => notifier.expire_name(folder, &name),
            Step::Repeat(batch) => {
                batch.expire(inodes, notifier);
                notifier.refresh(batch.folder);
            }
            Step::Release(batch) => {
                for name in batch.held(inodes, false) {
                    notifier.drop_name(batch.folder, name);
                }
            }
        }
        true
    }

    /// Invalidates the replaced files among the next [`STEP`] children of a folder, and queues a
    /// step for the children after those.
    fn compare(
        &self,
        mut folder: ChangedFolder,
        start: usize,
        cause: Cause,
        now: Instant,
        inodes: &Mutex<Inodes>,
        notifier: &dyn Notifier,
    ) {
        let ChangedFolder { ino, ref old, ref new, is_racy, .. } = folder;
        // If the folder has the same names as before, the two snapshots share all but a few chunks
        // of children. Comparing is then so cheap that one step covers the whole folder.
        let has_same_names = Arc::ptr_eq(&old.names, &new.names);
        let end = if has_same_names && cause != Cause::Reload {
            old.len()
        } else {
            old.len().min(start + STEP)
        };
        let version_id = |at| Some((at, old.child(at).1.file()?.version_id()));
        let files: Vec<_> =
            old.replaced_files(new, start..end).into_iter().filter_map(version_id).collect();
        let looks_the_same = has_same_names
            && (old.modified, old.mode, old.subfolders, old.totals.files)
                == (new.modified, new.mode, new.subfolders, new.totals.files);
        let listing = old.names.clone();
        let is_done = end == old.len();
        let batch = Arc::new(Batch {
            folder: ino,
            others: std::mem::take(&mut folder.names),
            listing,
            files,
            cause,
        });

        let has_names = !batch.others.is_empty() || !batch.files.is_empty();
        if has_names || (start == 0 && !looks_the_same) {
            let count = batch.others.len() + batch.files.len();
            log::trace!("invalidating the listing of folder {ino}, and {count} names in it");
            self.drop_others(ino, &batch.others, notifier);
            match cause {
                Cause::Edit => {
                    for name in batch.names() {
                        notifier.drop_name(ino, name);
                    }
                }
                Cause::Reload => {
                    for name in batch.held(inodes, true) {
                        notifier.expire_name(ino, name);
                    }
                }
            }
            notifier.refresh(ino);
            let mut queue = self.queue.lock();
            for delay in REPEATS.into_iter().filter(|_| is_racy) {
                queue.schedule(now + delay, Step::Repeat(batch.clone()));
            }
            if cause != Cause::Edit {
                queue.schedule(now + RELEASE, Step::Release(batch.clone()));
            }
            if is_racy && has_names {
                queue.schedule(now + REPEATS[2], Step::Release(batch));
            }
        }
        if !is_done {
            self.queue.lock().for_cause(cause).push_back(Step::Compare(folder, end, cause));
        }
    }
}

impl Batch {
    fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.files.iter().map(|&(at, _)| self.listing.get(at))
    }

    /// The names of the replaced files for which the kernel still has an inode. With
    /// `only_unlimited`, packed files with a short TTL are left out, since their dentries expire by
    /// themselves.
    fn held(&self, inodes: &Mutex<Inodes>, only_unlimited: bool) -> impl Iterator<Item = &[u8]> {
        let mut inodes = inodes.lock();
        let mut is_wanted = |version_id| {
            let inode = inodes.inode_of_version(version_id).and_then(|ino| inodes.file(ino));
            inode.is_some_and(|inode| {
                !only_unlimited || inode.has_unlimited_ttl || inode.file.loose().is_some()
            })
        };
        let wanted = self.files.iter().filter(|(_, version_id)| is_wanted(*version_id));
        wanted.map(|&(at, _)| self.listing.get(at)).collect::<Vec<_>>().into_iter()
    }

    fn expire(&self, inodes: &Mutex<Inodes>, notifier: &dyn Notifier) {
        let files = self.held(inodes, self.cause == Cause::Reload);
        let others = self.others.iter().map(|name| &**name);
        for name in others.chain(files) {
            notifier.expire_name(self.folder, name);
        }
    }
}
