//! What file system events have said about one file on disk.
//!
//! A stamp cannot tell `touch` from an edit, nor `chmod` from `cp -p`. Events can.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

/// `touch` opens a file for writing, sets its times, and closes it within this.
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

/// The sum of the events about one file.
#[derive(Clone, Copy, Default)]
pub struct Events {
    pub coverage: Coverage,
    /// Writes and truncations.
    pub writes: u64,
    /// Writers who closed it, other than `touch`. One may have written through `mmap`, which sends
    /// no event of its own.
    pub closes: u64,
    /// When a change to its times or its mode was last heard of.
    pub attributes_set: Option<SystemTime>,
}

impl Events {
    pub fn note_close(&mut self, now: SystemTime) {
        let is_touch = self.attributes_set.is_some_and(|set| now < set + TOUCH);
        self.closes += u64::from(!is_touch);
    }
}

/// A queue of events, which a reader cannot always leave to the thread that watches.
pub trait EventQueue: Send + Sync {
    /// Adds every event so far to the history that it concerns.
    fn flush(&self);
}

/// The events about one file. The watcher writes them, and every open version of the file shares
/// them, however old it is.
#[derive(Clone)]
pub struct History {
    pub events: Arc<Mutex<Events>>,
    pub queue: Arc<dyn EventQueue>,
}

impl History {
    /// The events that have been taken from the queue so far.
    pub fn known(&self) -> Events {
        *self.events.lock()
    }

    pub fn up_to_now(&self) -> Events {
        self.queue.flush();
        self.known()
    }
}
