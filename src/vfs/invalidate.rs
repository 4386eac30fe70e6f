//! Tells the client which names have gone stale.
//!
//! The work comes in small steps, and those for a loose edit go first. So an edit never waits
//! behind the many names of a reloaded archive.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::inodes::{ChangedFolder, Inodes};
use super::{Client, Ino};
use crate::tree::Names;

/// An answer from the old tree may reach the client's cache after the word that it is stale. So the
/// word about a busy folder is repeated after these delays.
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
    /// A loose edit on a tree that takes writes. It may be the client's own, so that a name is right
    /// already. Dropping it would show an open file as deleted, so it is only expired.
    Write,
}

/// Stale names in one folder.
struct Batch {
    folder: Ino,
    others: Vec<Box<[u8]>>,
    listing: Arc<Names>,
    /// The position in `listing` and the serial of each file that was replaced.
    files: Vec<(usize, u64)>,
    cause: Cause,
}

enum Step {
    /// Find and tell the stale names of a folder, from this position on.
    Compare(ChangedFolder, usize, Cause),
    /// Tell all but the files' names, which are cached only briefly, and compare those later.
    Defer(ChangedFolder),
    /// Another program has changed a file of the write layer.
    Refresh(Ino),
    Repeat(Arc<Batch>),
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
        first.or_else(|| Some(self.later.first_entry().filter(|it| it.key().0 <= now)?.remove()))
    }

    fn schedule(&mut self, due: Instant, step: Step) {
        self.count += 1;
        self.later.insert((due, self.count), step);
    }
}

/// The invalidations that are yet to be sent. Any thread adds to them, and one sends them.
#[derive(Default)]
pub struct Invalidator {
    queue: Mutex<Queue>,
    wake: Condvar,
}

impl Invalidator {
    pub fn add(&self, folders: Vec<ChangedFolder>, cause: Cause) {
        let steps = folders.into_iter().map(|folder| match cause {
            Cause::Reload if !folder.has_lasting_names => Step::Defer(folder),
            _ => Step::Compare(folder, 0, cause),
        });
        self.queue.lock().for_cause(cause).extend(steps);
        self.wake.notify_one();
    }

    pub fn refresh(&self, file: Ino) {
        self.queue.lock().edits.push_back(Step::Refresh(file));
        self.wake.notify_one();
    }

    /// Sends them as they come, for good.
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
                self.compare(folder, start, cause, now, inodes, client)
            }
            Step::Defer(folder) => {
                folder.names.iter().for_each(|name| client.drop_name(folder.ino, name));
                client.refresh(folder.ino);
                self.queue
                    .lock()
                    .schedule(now + REPEATS[1], Step::Compare(folder, 0, Cause::Reload));
            }
            Step::Refresh(file) => client.refresh(file),
            Step::Repeat(batch) => {
                batch.expire(inodes, client);
                client.refresh(batch.folder);
            }
            Step::Release(batch) => {
                batch.held(inodes, false).for_each(|name| client.drop_name(batch.folder, name));
            }
        }
        true
    }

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
        let (listing, is_done) = (old.names.clone(), end == old.len());
        let batch = Arc::new(Batch {
            folder: ino,
            others: std::mem::take(&mut folder.names),
            listing,
            files,
            cause,
        });

        let has_names = !batch.others.is_empty() || !batch.files.is_empty();
        if has_names || (start == 0 && !looks_the_same) {
            batch.others.iter().for_each(|name| client.drop_name(ino, name));
            match cause {
                Cause::Edit => batch.names().for_each(|name| client.drop_name(ino, name)),
                Cause::Write => batch.names().for_each(|name| client.expire_name(ino, name)),
                Cause::Reload => {
                    batch.held(inodes, true).for_each(|name| client.expire_name(ino, name))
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

    /// The names of the old files that the client still holds: all, or those cached for more than
    /// a moment. A loose file's is, and a list of mods can take such a file away.
    fn held(&self, inodes: &Mutex<Inodes>, only_lasting: bool) -> impl Iterator<Item = &[u8]> {
        let mut inodes = inodes.lock();
        let mut is_wanted = |serial| {
            let inode = inodes.held(serial).and_then(|ino| inodes.file(ino));
            inode.is_some_and(|it| !only_lasting || it.is_lasting || it.file.loose().is_some())
        };
        let wanted = self.files.iter().filter(|(_, serial)| is_wanted(*serial));
        wanted.map(|&(at, _)| self.listing.get(at)).collect::<Vec<_>>().into_iter()
    }

    fn expire(&self, inodes: &Mutex<Inodes>, client: &dyn Client) {
        let files = self.held(inodes, self.cause == Cause::Reload);
        let others = self.others.iter().map(|name| &**name);
        others.chain(files).for_each(|name| client.expire_name(self.folder, name));
    }
}
