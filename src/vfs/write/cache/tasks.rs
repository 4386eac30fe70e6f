//! The work that must wait for a thread which answers no request.

use std::collections::VecDeque;
use std::time::Instant;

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
    /// The folders that were resolved lately have been open for long enough.
    CloseFolders,
}

#[derive(Default)]
struct Queue {
    tasks: VecDeque<Task>,
    /// When [`Task::CloseFolders`] is due.
    closing: Option<Instant>,
}

/// The tasks that are waiting. Any thread adds to them.
#[derive(Default)]
pub struct Tasks {
    queue: Mutex<Queue>,
    wake: Condvar,
}

impl Tasks {
    pub fn add(&self, task: Task) {
        self.queue.lock().tasks.push_back(task);
        self.wake.notify_one();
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
