//! The work that must wait for a thread which answers no request.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::answers::Answer;
use crate::disk::changes::Change;
use crate::vfs::Ino;
use crate::vfs::write::real::Status;

/// A request waits no longer for a stale spelling to be expired, since it may itself be in the way of that.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

/// Work for the thread that may wait for the client.
pub enum Task {
    /// Something may have changed at or below this path.
    Check(Vec<u8>, Change),
    /// This answer is stale.
    Expire(Answer),
    /// One of our own changes has made this answer stale, and requests may be waiting for that to be told.
    ExpireSpelling(Answer),
    /// The cached content of this file is stale.
    Refresh(Ino),
    /// A program has locked this file, which had this status then. It waits for the function to be called.
    RefreshForLock(Ino, Status, Box<dyn FnOnce() + Send>),
    /// The lower tree has changed.
    ReviewCopies,
    /// The folders that were resolved lately have been open for long enough.
    CloseFolders,
}

#[derive(Default)]
struct Queue {
    tasks: VecDeque<Task>,
    /// When [`Task::CloseFolders`] is due.
    closing: Option<Instant>,
    /// The folder of each [`Task::ExpireSpelling`] that has not been finished.
    with_stale_spellings: Vec<Ino>,
}

/// The tasks that are waiting. Any thread adds to them.
#[derive(Default)]
pub struct Tasks {
    queue: Mutex<Queue>,
    wake: Condvar,
    spelling_expired: Condvar,
}

impl Tasks {
    pub fn add(&self, task: Task) {
        self.queue.lock().tasks.push_back(task);
        self.wake.notify_one();
    }

    /// Has a stale spelling expired before all other work.
    pub fn add_stale_spelling(&self, answer: Answer) {
        let mut queue = self.queue.lock();
        queue.with_stale_spellings.push(answer.folder);
        queue.tasks.push_front(Task::ExpireSpelling(answer));
        self.wake.notify_one();
    }

    pub fn note_spelling_expired(&self, folder: Ino) {
        let folders = &mut self.queue.lock().with_stale_spellings;
        if let Some(place) = folders.iter().position(|known| *known == folder) {
            folders.swap_remove(place);
        }
        self.spelling_expired.notify_all();
    }

    pub fn has_stale_spellings(&self, folder: Ino) -> bool {
        self.queue.lock().with_stale_spellings.contains(&folder)
    }

    /// Waits until the client has been told of the stale spellings in `folder`.
    pub fn wait_for_spellings(&self, folder: Ino) {
        let is_stale = |queue: &mut Queue| queue.with_stale_spellings.contains(&folder);
        self.spelling_expired.wait_while_for(&mut self.queue.lock(), is_stale, LONGEST_WAIT);
    }

    pub fn close_folders_by(&self, due: Instant) {
        let mut queue = self.queue.lock();
        if queue.closing.is_none() {
            queue.closing = Some(due);
            self.wake.notify_one();
        }
    }

    /// Blocks until there is a task.
    pub fn next(&self) -> Task {
        let mut queue = self.queue.lock();
        loop {
            if let Some(task) = queue.tasks.pop_front() {
                return task;
            }
            match queue.closing {
                None => self.wake.wait(&mut queue),
                Some(due) if due > Instant::now() => _ = self.wake.wait_until(&mut queue, due),
                Some(_) => {
                    queue.closing = None;
                    return Task::CloseFolders;
                }
            }
        }
    }
}
