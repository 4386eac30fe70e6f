//! What is kept for each open file or folder.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use parking_lot::Mutex;
use rustix::fs::OFlags;

use crate::vfs::Ino;

/// What a file is opened for.
#[derive(Clone, Copy)]
pub struct Access {
    pub reads: bool,
    pub writes: bool,
}

/// One open of a file, by which its locks are told apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Handle(pub u64);

impl Access {
    pub const READ: Self = Self { reads: true, writes: false };

    pub(super) fn flags(self) -> OFlags {
        match (self.reads, self.writes) {
            (true, true) => OFlags::RDWR,
            (false, true) => OFlags::WRONLY,
            (_, false) => OFlags::RDONLY,
        }
    }
}

impl Handle {
    pub(super) fn new(access: Access) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(1);
        Self(COUNT.fetch_add(1, Ordering::Relaxed) << 1 | u64::from(access.writes))
    }

    pub(super) fn writes(self) -> bool {
        self.0 & 1 != 0
    }
}

/// The names of each open folder, as they were when its listing began. An offset is a position in
/// that list, so it keeps its meaning whatever happens to the folder.
#[derive(Default)]
pub struct Listings {
    pub by_handle: Mutex<HashMap<u64, Arc<[Vec<u8>]>>>,
    pub last_handle: AtomicU64,
}

/// One owner of locks on a file.
pub struct Holder {
    pub descriptor: Arc<File>,
    /// The open through which it last asked.
    pub handle: Handle,
    pub pid: u32,
}

/// The client's number for an owner, and whether its locks are those of `flock`.
pub type HolderKey = (u64, bool);

/// The holders of locks on each file.
#[derive(Default)]
pub struct Locks(pub Mutex<HashMap<Ino, HashMap<HolderKey, Holder>>>);

impl Locks {
    /// Ends the locks that were taken through an open file which is now closed.
    pub fn release_handle(&self, ino: Ino, handle: Handle) {
        self.release(ino, |_, holder| holder.handle == handle);
    }

    pub fn release(&self, ino: Ino, is_ended: impl Fn(&HolderKey, &Holder) -> bool) {
        let mut files = self.0.lock();
        if let Some(holders) = files.get_mut(&ino) {
            holders.retain(|key, holder| !is_ended(key, holder));
            if holders.is_empty() {
                files.remove(&ino);
            }
        }
    }
}
