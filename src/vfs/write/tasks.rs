//! The work that must wait for a thread which answers no request.

use std::collections::VecDeque;

use parking_lot::{Condvar, Mutex};

use super::answers::Answer;
use crate::disk::changes::Change;
use crate::vfs::Ino;

/// Work for the thread that may wait for the client.
pub enum Task {
    /// Something may have changed at or below this path.
    Check(Vec<u8>, Change),
    /// This answer is stale.
    Expire(Answer),
    /// The cached content of this file is stale.
    Refresh(Ino),
    /// The lower tree has changed.
    ReviewCopies,
}

/// The tasks that are waiting. Any thread adds to them.
#[derive(Default)]
pub struct Tasks {
    queue: Mutex<VecDeque<Task>>,
    wake: Condvar,
}

impl Tasks {
    pub fn add(&self, task: Task) {
        self.queue.lock().push_back(task);
        self.wake.notify_one();
    }

    /// Blocks until there is a task.
    pub fn next(&self) -> Task {
        let mut queue = self.queue.lock();
        loop {
            match queue.pop_front() {
                Some(task) => return task,
                None => self.wake.wait(&mut queue),
            }
        }
    }
}
