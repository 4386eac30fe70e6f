//! The queue of invalidations. They can block until a request has been answered, so they must be sent by
//! a thread that answers no request.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::dentries::Dentry;
use crate::disk::changes::Change;
use crate::vfs::Ino;
use crate::vfs::write::real::Stat;

/// A request waits no longer for a stale spelling to be expired, since the expiry may itself be waiting
/// for that request.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

/// Work for the thread that sends invalidations.
pub enum Task {
    /// Something may have changed at or below this path.
    Revalidate(Vec<u8>, Change),
    /// This dentry is stale.
    Expire(Dentry),
    /// One of our own changes has made this dentry stale, and requests may be waiting for its expiry.
    ExpireSpelling(Dentry),
    /// The cached content of this file is stale.
    DropContent(Ino),
    /// A program has locked this file, which had this stat then. The function grants the lock.
    DropContentForLock(Ino, Stat, Box<dyn FnOnce() + Send>),
    /// The lower tree has changed.
    LowerTreeChanged,
}

#[derive(Default)]
struct Queue {
    tasks: VecDeque<Task>,
    /// The directory of each [`Task::ExpireSpelling`] that has not been finished.
    with_stale_spellings: Vec<Ino>,
}

/// The tasks that are waiting. Any thread may add to them.
#[derive(Default)]
pub struct Tasks {
    queue: Mutex<Queue>,
    added: Condvar,
    spelling_expired: Condvar,
}

impl Tasks {
    pub fn add(&self, task: Task) {
        self.queue.lock().tasks.push_back(task);
        self.added.notify_one();
    }

    /// Has a stale spelling expired before all other work.
    pub fn add_stale_spelling(&self, dentry: Dentry) {
        let mut queue = self.queue.lock();
        queue.with_stale_spellings.push(dentry.parent);
        queue.tasks.push_front(Task::ExpireSpelling(dentry));
        self.added.notify_one();
    }

    pub fn note_spelling_expired(&self, directory: Ino) {
        let directories = &mut self.queue.lock().with_stale_spellings;
        if let Some(index) = directories.iter().position(|known| *known == directory) {
            directories.swap_remove(index);
        }
        self.spelling_expired.notify_all();
    }

    pub fn has_stale_spellings(&self, directory: Ino) -> bool {
        self.queue.lock().with_stale_spellings.contains(&directory)
    }

    /// Waits until the kernel has been told of the stale spellings in a directory.
    pub fn wait_for_spellings(&self, directory: Ino) {
        let is_stale = |queue: &mut Queue| queue.with_stale_spellings.contains(&directory);
        self.spelling_expired.wait_while_for(&mut self.queue.lock(), is_stale, LONGEST_WAIT);
    }

    /// Blocks until there is a task.
    pub fn next(&self) -> Task {
        let mut queue = self.queue.lock();
        loop {
            match queue.tasks.pop_front() {
                Some(task) => return task,
                None => self.added.wait(&mut queue),
            }
        }
    }
}
