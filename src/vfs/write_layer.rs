//! The layer that takes writes, and the changes to it that the tree does not show yet.
//!
//! Rebuilding a folder costs time for each of its files, which is too much to pay for every new one.
//! So a change to a file's name is only noted here, where lookups look first. The tree catches up a
//! moment later, and before any listing or any change to a folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard, RwLock};

use super::live::{LiveTree, State};
use crate::layer::{Change, Changes, LayerId, LooseFolder};
use crate::path::Case;

/// While files are being written, the tree catches up this often.
const BATCH: Duration = Duration::from_millis(30);

/// Where a file of the write layer lies.
#[derive(Clone)]
pub struct Location {
    /// The real path of its name.
    pub entry: PathBuf,
    /// The real path of its content, which differs if the name is a link.
    pub real: PathBuf,
}

impl Location {
    pub fn plain(real: PathBuf) -> Self {
        Self { entry: real.clone(), real }
    }
}

#[derive(Default)]
struct Pending {
    /// By the case rule's key of a path in the tree: the file that is there now, if any.
    files: HashMap<Vec<u8>, Option<Location>>,
    changes: Changes,
    last_write: Option<Instant>,
}

/// The layer that takes writes. Its locks are taken in this order, and before those of the live tree.
pub struct WriteLayer {
    pub id: LayerId,
    /// It is a game's own folder, beneath the other layers, so what they serve cannot be changed.
    pub is_beneath: bool,
    /// As it was when the tree was opened.
    pub at_start: Arc<LooseFolder>,
    /// Held for each whole change to a name, and for each copy-up.
    pub namespace: Mutex<()>,
    /// Held for writing while a name changes on disk and in the inodes, and for reading by whoever
    /// goes from one to the other.
    pub paths: RwLock<()>,
    pending: Mutex<Pending>,
    case: Case,
}

impl WriteLayer {
    pub fn new(id: LayerId, is_beneath: bool, at_start: Arc<LooseFolder>, case: Case) -> Self {
        let (namespace, paths, pending) = Default::default();
        Self { id, is_beneath, at_start, namespace, paths, pending, case }
    }

    /// What is at `path`, if that has changed since the tree last caught up.
    pub fn pending(&self, path: &[u8]) -> Option<Option<Location>> {
        self.pending.lock().files.get(&*self.case.key(path)).cloned()
    }

    pub fn set_pending(&self, path: &[u8], file: Option<Location>) {
        self.pending.lock().files.insert(self.case.key(path).into(), file);
    }

    /// Notes a real path that the tree must look at again.
    pub fn mark(&self, real: &Path, live: &LiveTree) {
        let mut pending = self.pending.lock();
        if pending.changes.is_empty() {
            live.wake();
        }
        pending.changes.add(real, Change::Unknown);
        pending.last_write = Some(Instant::now());
    }

    pub fn has_pending(&self) -> bool {
        let pending = self.pending.lock();
        !pending.changes.is_empty() || !pending.files.is_empty()
    }

    pub fn note_write(&self) {
        self.pending.lock().last_write = Some(Instant::now());
    }

    /// Brings the tree up to date. The guard shows that no change is half made.
    pub fn flush(&self, live: &LiveTree, namespace: &MutexGuard<()>) {
        if self.has_pending() {
            self.flush_into(&mut live.state(), live, namespace);
        }
    }

    pub fn flush_into(&self, state: &mut State, live: &LiveTree, _: &MutexGuard<()>) {
        let changes = std::mem::take(&mut self.pending.lock().changes);
        live.refresh(state, &changes, Instant::now());
        self.pending.lock().files.clear();
    }

    /// For the watch thread, which hears of our own writes too.
    pub fn flush_in_batches(&self, live: &LiveTree) {
        if self.pending.lock().last_write.is_some_and(|at| at.elapsed() < BATCH) {
            std::thread::sleep(BATCH);
        }
        match self.namespace.try_lock_for(BATCH) {
            Some(namespace) => self.flush(live, &namespace),
            // A long copy must not hold up other programs' edits.
            None => live.wake(),
        }
    }
}
