//! Tells the client which names have gone stale.
//!
//! The work comes in small steps, and those for a loose edit go first. So an edit never waits
//! behind the many names of a reloaded archive.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::tree::Names;
use crate::vfs::inodes::{ChangedFolder, Inodes};
use crate::vfs::{Client, Ino};

/// An answer from the old tree may reach the client after the invalidation that was meant to remove it.
/// So the invalidations of a busy folder are repeated after these delays.
const REPEATS: [Duration; 3] =
    [Duration::from_millis(20), Duration::from_millis(250), Duration::from_secs(2)];
/// When the names of a reloaded archive are dropped, so that the old version can be closed.
const RELEASE: Duration = Duration::from_millis(1500);
/// How many of a folder's children one step takes.
const STEP: usize = 1024;

/// Why a tree was replaced.
#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// Few names are stale, and they are dropped at once.
    Edit,
    /// Many may be. They are first only expired, which is about ten times as fast.
    Reload,
}

/// Stale names in one folder.
struct Batch {
    folder: Ino,
    /// The stale names that are not files of the listing: misses, other spellings and subfolders.
    others: Vec<Box<[u8]>>,
    listing: Arc<Names>,
    /// The position in `listing` and the serial of each file that was replaced.
    files: Vec<(usize, u64)>,
    cause: Cause,
}

enum Step {
    /// Find the replaced files of a folder from this position on, and invalidate their names.
    Compare(ChangedFolder, usize, Cause),
    /// Invalidate a folder's listing and other names now, and compare its files later. Their names are
    /// cached only briefly anyway.
    Defer(ChangedFolder),
    /// Expire one name again.
    Expire(Ino, Box<[u8]>),
    /// Expire the names of a batch again.
    Repeat(Arc<Batch>),
    /// Drop the names of a batch, so that the client lets go of the old files.
    Release(Arc<Batch>),
}

#[derive(Default)]
struct Queue {
    edits: VecDeque<Step>,
    reloads: VecDeque<Step>,
    /// By the time when they are due, and then by the order in which they came.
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

/// The invalidations that are yet to be sent. Any thread adds to them, and one sends them.
pub struct Invalidator {
    queue: Mutex<Queue>,
    wake: Condvar,
    /// A real folder may still have a name that the snapshot has lost. Dropping it would take away a
    /// program's working folder, so such names are only expired.
    has_real_folders: bool,
}

impl Invalidator {
    pub fn new(has_real_folders: bool) -> Self {
        Self { queue: Mutex::default(), wake: Condvar::new(), has_real_folders }
    }

    fn drop_others(&self, folder: Ino, names: &[Box<[u8]>], client: &dyn Client) {
        for name in names {
            if self.has_real_folders {
                client.expire_name(folder, name);
            } else {
                client.drop_name(folder, name);
            }
        }
    }

    /// Queues the invalidations for the folders that a new tree has changed.
    pub fn add(&self, folders: Vec<ChangedFolder>, cause: Cause) {
        let steps = folders.into_iter().map(|folder| match cause {
            Cause::Reload if !folder.has_lasting_names => Step::Defer(folder),
            _ => Step::Compare(folder, 0, cause),
        });
        self.queue.lock().for_cause(cause).extend(steps);
        self.wake.notify_one();
    }

    /// Expires a name again after a while, in case an older answer was still on its way.
    pub fn repeat_expiry(&self, folder: Ino, name: Box<[u8]>) {
        let mut queue = self.queue.lock();
        for delay in &REPEATS[..2] {
            queue.schedule(Instant::now() + *delay, Step::Expire(folder, name.clone()));
        }
        self.wake.notify_one();
    }

    /// Sends the invalidations as they become due. It never returns.
    pub fn run(&self, inodes: &Mutex<Inodes>, client: &dyn Client) -> ! {
        loop {
            while self.step(Instant::now(), inodes, client) {}
            let mut queue = self.queue.lock();
            match queue.later.keys().next() {
                _ if !queue.edits.is_empty() || !queue.reloads.is_empty() => {}
                Some(&(due, _)) => _ = self.wake.wait_until(&mut queue, due),
                None => self.wake.wait(&mut queue),
            }
        }
    }

    /// Takes the most urgent step that is due. Returns whether there was one.
    pub fn step(&self, now: Instant, inodes: &Mutex<Inodes>, client: &dyn Client) -> bool {
        let Some(step) = self.queue.lock().pop(now) else { return false };
        match step {
            Step::Compare(folder, start, cause) => {
                self.compare(folder, start, cause, now, inodes, client);
            }
            Step::Defer(folder) => {
                self.drop_others(folder.ino, &folder.names, client);
                client.refresh(folder.ino);
                self.queue
                    .lock()
                    .schedule(now + REPEATS[1], Step::Compare(folder, 0, Cause::Reload));
            }
            Step::Expire(folder, name) => client.expire_name(folder, &name),
            Step::Repeat(batch) => {
                batch.expire(inodes, client);
                client.refresh(batch.folder);
            }
            Step::Release(batch) => {
                for name in batch.held(inodes, false) {
                    client.drop_name(batch.folder, name);
                }
            }
        }
        true
    }

    /// Invalidates the replaced files among one step's worth of a folder's children, and queues the
    /// next step.
    fn compare(
        &self,
        mut folder: ChangedFolder,
        start: usize,
        cause: Cause,
        now: Instant,
        inodes: &Mutex<Inodes>,
        client: &dyn Client,
    ) {
        let ChangedFolder { ino, ref old, ref new, is_racy, .. } = folder;
        // Where no name came or went, only a few chunks differ, and one step does for all.
        let has_same_names = Arc::ptr_eq(&old.names, &new.names);
        let end = if has_same_names && cause != Cause::Reload {
            old.len()
        } else {
            old.len().min(start + STEP)
        };
        let serial = |at| Some((at, old.child(at).1.file()?.serial()));
        let files: Vec<_> =
            old.replaced_files(new, start..end).into_iter().filter_map(serial).collect();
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
            self.drop_others(ino, &batch.others, client);
            match cause {
                Cause::Edit => {
                    for name in batch.names() {
                        client.drop_name(ino, name);
                    }
                }
                Cause::Reload => {
                    for name in batch.held(inodes, true) {
                        client.expire_name(ino, name);
                    }
                }
            }
            client.refresh(ino);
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

    /// The names of the old files whose inodes the client still holds. With `only_lasting`, it leaves
    /// out the packed files whose names expire by themselves within a moment.
    fn held(&self, inodes: &Mutex<Inodes>, only_lasting: bool) -> impl Iterator<Item = &[u8]> {
        let mut inodes = inodes.lock();
        let mut is_wanted = |serial| {
            let inode = inodes.held(serial).and_then(|ino| inodes.file(ino));
            inode.is_some_and(|inode| {
                !only_lasting || inode.is_lasting || inode.file.loose().is_some()
            })
        };
        let wanted = self.files.iter().filter(|(_, serial)| is_wanted(*serial));
        wanted.map(|&(at, _)| self.listing.get(at)).collect::<Vec<_>>().into_iter()
    }

    fn expire(&self, inodes: &Mutex<Inodes>, client: &dyn Client) {
        let files = self.held(inodes, self.cause == Cause::Reload);
        let others = self.others.iter().map(|name| &**name);
        for name in others.chain(files) {
            client.expire_name(self.folder, name);
        }
    }
}
