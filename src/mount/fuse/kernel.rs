//! Sends the live tree's notifications to the kernel, and falls back where an older kernel lacks
//! one.

use std::fs::File;
use std::io::{self, Write};
use std::time::Duration;

use fuser::INodeNo;
use parking_lot::{Mutex, RwLock};

use crate::mount::options::is_without;
use crate::path;
use crate::vfs::{Ino, Notifier};

/// The notification, since Linux 6.18, that drops unused inodes. fuser does not know it.
const FUSE_NOTIFY_PRUNE: u32 = 9;

type Task = Box<dyn FnOnce() + Send>;

/// The channel for notifications to the kernel.
pub struct Kernel {
    notifier: fuser::Notifier,
    device: File,

    /// Each notification holds this lock for reading, so that `close` can wait for them.
    gate: RwLock<()>,
    before_first: Mutex<Option<Task>>,
}

impl Kernel {
    pub(super) fn new(notifier: fuser::Notifier, device: File) -> Self {
        Self { notifier, device, gate: RwLock::default(), before_first: Mutex::default() }
    }

    pub fn before_first_notification(&self, task: impl FnOnce() + Send + 'static) {
        *self.before_first.lock() = Some(Box::new(task));
    }

    /// Waits for the notifications under way, and blocks all later ones. A process that exits in
    /// the middle of one can stay stuck, waiting for a request that it will never answer.
    pub fn close(&self) {
        std::mem::forget(self.gate.try_write_for(Duration::from_secs(5)));
    }

    /// Whether some mount of this connection still exists.
    pub fn is_connected(&self) -> bool {
        use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
        let mut device = [PollFd::new(std::os::fd::AsFd::as_fd(&self.device), PollFlags::empty())];
        poll(&mut device, PollTimeout::ZERO) != Ok(1)
    }

    /// Sends a notification that may block until one of our own replies has been sent. Returns
    /// whether the kernel accepted it.
    pub fn send(&self, notify: impl FnOnce(&fuser::Notifier) -> io::Result<()>) -> bool {
        let mut first = self.before_first.lock();
        if let Some(task) = first.take() {
            task();
        }
        drop(first);
        let _open = self.gate.read();
        notify(&self.notifier)
            .inspect_err(|error| log::trace!("the kernel refused a notification: {error}"))
            .is_ok()
    }
}

impl Notifier for Kernel {
    fn drop_name(&self, folder: Ino, name: &[u8]) {
        self.send(|kernel| kernel.inval_entry(INodeNo(folder.into()), &path::to_os(name)));
    }

    /// Before Linux 6.2 a dentry cannot be expired, so it is dropped instead.
    fn expire_name(&self, folder: Ino, name: &[u8]) {
        if is_without("expire") {
            return self.drop_name(folder, name);
        }
        let folder = INodeNo(folder.into());
        let name = path::to_os(name);
        self.send(|kernel| match kernel.expire_entry(folder, &name) {
            Err(error) if error.raw_os_error() == Some(nix::libc::ENOTSUP) => {
                kernel.inval_entry(folder, &name)
            }
            outcome => outcome,
        });
    }

    fn refresh(&self, ino: Ino) {
        self.send(|kernel| kernel.inval_inode(INodeNo(ino.into()), 0, 0));
    }

    fn expire_attributes(&self, ino: Ino) {
        self.send(|kernel| kernel.inval_inode(INodeNo(ino.into()), -1, 0));
    }

    /// This needs Linux 6.16.
    fn expire_all_names(&self) {
        self.send(fuser::Notifier::inc_epoch);
    }

    fn can_expire_all_names(&self) -> bool {
        // The kernel is simply tried. The call never blocks, and nothing has been cached yet that
        // it could expire.
        !is_without("epoch") && self.notifier.inc_epoch().is_ok()
    }

    fn forget_unused(&self, files: &[Ino]) -> bool {
        let prune = |files: &[Ino]| {
            // The header has the length, the code and a zero. The count and its padding follow.
            let fields =
                [32 + 8 * files.len() as u32, FUSE_NOTIFY_PRUNE, 0, 0, files.len() as u32, 0, 0, 0];
            let numbers = files.iter().flat_map(|&ino| u64::from(ino).to_ne_bytes());
            let message: Vec<u8> =
                fields.into_iter().flat_map(u32::to_ne_bytes).chain(numbers).collect();
            self.send(|_| (&self.device).write_all(&message))
        };
        !is_without("prune") && files.chunks(1024).all(prune)
    }

    fn store(&self, ino: Ino, offset: u64, content: &[u8]) {
        self.send(|kernel| kernel.store(INodeNo(ino.into()), offset, content));
    }
}
