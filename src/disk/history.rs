//! The record of the inotify events about one file.
//!
//! A file's times cannot tell `touch` from an edit, nor `chmod` from `cp -p`. The events can, so
//! with them a program goes on reading a file whose content has not changed.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

/// `touch` opens a file for writing, sets its times, and closes it, all within this time.
const TOUCH: Duration = Duration::from_millis(100);

/// Whether every write to a file still sends an event.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Coverage {
    /// The file is in a watched folder, so every write sends an event.
    #[default]
    Watched,
    /// Every write sent an event until the file was removed.
    UntilRemoved,
    /// The file has left the watched folders, or events were dropped.
    Lost,
}

/// A summary of all events about one file.
#[derive(Clone, Copy, Default)]
pub struct Events {
    pub coverage: Coverage,
    /// The number of writes and truncations.
    pub writes: u64,
    /// The number of times that a writer other than `touch` has closed the file. Such a writer may
    /// have written through `mmap`, which sends no event of its own.
    pub closes: u64,
    /// When a change to the file's times or mode was last reported.
    pub attributes_set: Option<SystemTime>,
}

impl Events {
    pub fn note_close(&mut self, now: SystemTime) {
        let is_touch = self.attributes_set.is_some_and(|set| now < set + TOUCH);
        self.closes += u64::from(!is_touch);
    }
}

/// The events about one file, which the watcher writes and the file's readers read.
#[derive(Default)]
pub struct SharedEvents(Mutex<Events>);

impl SharedEvents {
    pub fn update<T>(&self, change: impl FnOnce(&mut Events) -> T) -> T {
        change(&mut self.0.lock())
    }
}

/// The queue of unread events. A reader that needs the latest events drains the queue itself, and
/// does not wait for the watch thread.
pub trait EventQueue: Send + Sync {
    /// Adds every queued event to the history of the file that it concerns.
    fn flush(&self);
}

/// The events about one file. The watcher writes them, and every open version of the file shares
/// them, however old it is.
#[derive(Clone)]
pub struct History {
    events: Arc<SharedEvents>,
    queue: Arc<dyn EventQueue>,
}

impl History {
    pub fn new(events: Arc<SharedEvents>, queue: Arc<dyn EventQueue>) -> Self {
        Self { events, queue }
    }

    /// The events that have been taken from the queue so far.
    pub fn known(&self) -> Events {
        self.events.update(|events| *events)
    }

    pub fn up_to_now(&self) -> Events {
        self.queue.flush();
        self.known()
    }
}
