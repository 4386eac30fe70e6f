//! Tells the kernel what has changed, from a thread of its own.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use fuser::{INodeNo, Notifier};
use parking_lot::{Mutex, RwLock};

use super::guard;
use super::inodes::Ino;
use crate::path;

/// An answer from the old tree may reach the kernel's cache after the notice that it is stale. So
/// the notices about a busy folder are repeated after these delays.
const REPEATS: [Duration; 3] =
    [Duration::from_millis(20), Duration::from_millis(250), Duration::from_secs(2)];

/// A folder's listing or attributes are stale, and so are these names in it.
pub struct Notice {
    pub folder: Ino,
    pub names: Vec<Box<[u8]>>,
    /// An answer about it may still be on its way.
    pub is_racy: bool,
}

/// The way to the kernel for all that is not a reply.
pub struct Kernel {
    notifier: Notifier,
    /// Held for reading during each notification.
    gate: RwLock<()>,
    /// Until the first notification, which is when a guard becomes necessary.
    abort_switch: Mutex<Option<io::Result<File>>>,
}

impl Kernel {
    pub fn new(notifier: Notifier, abort_switch: Option<io::Result<File>>) -> Self {
        Self { notifier, gate: RwLock::new(()), abort_switch: Mutex::new(abort_switch) }
    }

    /// Waits for the notifications under way, and blocks all later ones. A process that exits in
    /// the middle of one can stay stuck, waiting for a request that it will never answer.
    pub fn close(&self) {
        std::mem::forget(self.gate.try_write_for(Duration::from_secs(5)));
    }

    fn post_guard(&self) {
        let mut switch = self.abort_switch.lock();
        if let Some(Err(error)) = switch.take().map(|switch| switch.and_then(guard::post)) {
            log::debug!("if this server is killed, its readers may hang: {error}");
        }
    }

    fn send(&self, notify: impl FnOnce(&Notifier) -> io::Result<()>) {
        self.post_guard();
        let _open = self.gate.read();
        if let Err(error) = notify(&self.notifier) {
            log::debug!("the kernel refused a notification: {error}");
        }
    }

    /// Puts a file's whole content in the page cache.
    pub fn store(&self, ino: Ino, content: &[u8]) {
        self.send(|kernel| kernel.store(INodeNo(ino.into()), 0, content));
    }

    fn announce(&self, notice: &Notice, is_repeat: bool) {
        let folder = INodeNo(notice.folder.into());
        for name in notice.names.iter().map(|name| path::to_os(name)) {
            // Dropping a name lets the kernel forget the old version. By the time of a repeat the
            // name is nearly always right again, so it is only marked for a second look. A kernel
            // that cannot do so orders the notice after any answer, and needs no repeat.
            self.send(|kernel| match is_repeat {
                false => kernel.inval_entry(folder, &name),
                true => kernel.expire_entry(folder, &name),
            });
        }
        self.send(|kernel| kernel.inval_inode(folder, 0, 0));
    }

    /// Passes on notices for as long as they come.
    pub fn relay(&self, notices: &Receiver<Vec<Notice>>) {
        let mut repeats: BTreeMap<(Instant, u64), Arc<Vec<Notice>>> = BTreeMap::new();
        for round in 0.. {
            let wait =
                repeats.keys().next().map(|(due, _)| due.saturating_duration_since(Instant::now()));
            match notices.recv_timeout(wait.unwrap_or(Duration::MAX)) {
                Ok(mut batch) => {
                    batch.iter().for_each(|notice| self.announce(notice, false));
                    batch.retain(|notice| notice.is_racy);
                    let (batch, now) = (Arc::new(batch), Instant::now());
                    repeats.extend(REPEATS.map(|delay| ((now + delay, round), batch.clone())));
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            while let Some(due) =
                repeats.first_entry().filter(|first| first.key().0 <= Instant::now())
            {
                due.remove().iter().for_each(|notice| self.announce(notice, true));
            }
        }
    }
}
