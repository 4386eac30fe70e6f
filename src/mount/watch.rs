//! Learns where the disk may have changed: from inotify, or where that fails, by polling.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Once;

use foldhash::{HashMap, HashSet};
use nix::errno::Errno;
use nix::libc;
use nix::sys::inotify::{AddWatchFlags as Mask, InitFlags, Inotify, InotifyEvent, WatchDescriptor};
use nix::sys::statfs::statfs;
use parking_lot::Mutex;

use super::settings::is_without;
use crate::disk::{Interest, Observer};
use crate::layer::{Change, Changes};
use crate::path::escaped;

/// File systems whose content can change with no event: NFS, SMB in three forms, FUSE (which
/// includes virtiofs), 9p, Ceph, AFS in two forms, VirtualBox, OCFS2, GFS2 and Lustre.
const SILENT: [u32; 13] = [
    0x6969,
    0x517B,
    0xFF53_4D42,
    0xFE53_4D42,
    0x6573_5546,
    0x0102_1997,
    0x00C3_6400,
    0x5346_414F,
    0x6B41_4653,
    0x786F_4256,
    0x7461_636F,
    0x0116_1970,
    0x0BD0_0BD0,
];

pub struct Watcher {
    inotify: Option<Inotify>,
    state: Mutex<State>,
    warn_of_shortage: Once,
}

#[derive(Default)]
struct State {
    /// A folder that was renamed keeps its watch, and has both paths until the next sweep.
    watches: HashMap<WatchDescriptor, Vec<PathBuf>>,
    /// Those that need no second look at their file system.
    examined: HashSet<WatchDescriptor>,
    paths_added: usize,
    /// Polled for good.
    silent: Vec<PathBuf>,
    /// Polled once. If they still cannot be watched then, they come back.
    retries: HashSet<PathBuf>,
}

impl Watcher {
    pub fn new() -> Self {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok();
        let inotify = inotify.filter(|_| !is_without("inotify"));
        Self { inotify, state: Mutex::default(), warn_of_shortage: Once::new() }
    }

    /// Readable while events wait.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.inotify.as_ref().map(Inotify::as_fd)
    }

    pub fn needs_polling(&self) -> bool {
        let state = self.state.lock();
        !state.silent.is_empty() || !state.retries.is_empty()
    }

    /// Marks all that cannot be watched.
    pub fn poll(&self, changes: &mut Changes) {
        let State { silent, retries, .. } = &mut *self.state.lock();
        for real in retries.drain().chain(silent.iter().cloned()) {
            changes.add(&real, Change::Unknown);
        }
    }

    /// Takes the events that wait. It stops short of a flood that never ends.
    pub fn drain(&self, changes: &mut Changes) {
        let batches = std::iter::from_fn(|| self.inotify.as_ref()?.read_events().ok());
        for event in batches.take(4096).flatten() {
            self.state.lock().note(&event, changes);
        }
    }

    /// Whether enough watches have been added that some are likely to be of no more use.
    pub fn is_cluttered(&self) -> bool {
        let state = self.state.lock();
        state.paths_added > 64 + state.watches.len() / 4
    }

    /// Keeps only the watches on these folders.
    pub fn sweep(&self, needed: &HashSet<PathBuf>) {
        let State { watches, examined, paths_added, .. } = &mut *self.state.lock();
        *paths_added = 0;
        watches.retain(|&watch, paths| {
            paths.retain(|real| needed.contains(real));
            if let Some(inotify) = self.inotify.as_ref().filter(|_| paths.is_empty()) {
                // It fails only if the folder is gone, and the watch with it.
                _ = inotify.rm_watch(watch);
                examined.remove(&watch);
            }
            !paths.is_empty()
        });
    }
}

impl State {
    fn note(&mut self, event: &InotifyEvent, changes: &mut Changes) {
        if event.mask.contains(Mask::IN_Q_OVERFLOW) {
            log::debug!("too many events at once; looking at everything again");
            changes.add(Path::new("/"), Change::Unknown);
        }
        let change = match event.mask {
            mask if mask.contains(Mask::IN_CLOSE_WRITE) => Change::Written,
            mask if mask.contains(Mask::IN_MODIFY) => Change::Writing,
            _ => Change::Unknown,
        };
        for folder in self.watches.get(&event.wd).into_iter().flatten() {
            changes.add(&folder.join(event.name.as_deref().unwrap_or_default()), change);
        }
        if event.mask.contains(Mask::IN_IGNORED) {
            self.watches.remove(&event.wd);
            self.examined.remove(&event.wd);
        }
    }
}

impl Observer for Watcher {
    fn watch(&self, real: &Path, reach: &Path, interest: Interest) {
        let mut mask = Mask::IN_CREATE | Mask::IN_DELETE | Mask::IN_MOVE | Mask::IN_ATTRIB;
        mask |= Mask::IN_DELETE_SELF | Mask::IN_MOVE_SELF | Mask::IN_ONLYDIR | Mask::IN_DONT_FOLLOW;
        mask |= Mask::from_bits_retain(libc::IN_MASK_ADD | libc::IN_EXCL_UNLINK);
        if interest == Interest::Contents {
            mask |= Mask::IN_MODIFY | Mask::IN_CLOSE_WRITE;
        }
        let added =
            self.inotify.as_ref().map_or(Err(Errno::ENOSPC), |at| at.add_watch(reach, mask));
        let watch = match added {
            Ok(watch) => watch,
            Err(Errno::ENOSPC | Errno::ENOMEM) => {
                self.warn_of_shortage.call_once(|| {
                    log::warn!(
                        "out of inotify watches, so changes are found by polling, which is slower; \
                         raise fs.inotify.max_user_watches and max_user_instances"
                    );
                });
                return self.retry(real);
            }
            // It is gone or closed to us, and the folder above will tell when that changes.
            Err(_) => return,
        };

        let state = &mut *self.state.lock();
        let paths = state.watches.entry(watch).or_default();
        if !paths.iter().any(|known| known == real) {
            paths.push(real.into());
            state.paths_added += 1;
        }
        if interest == Interest::Contents
            && state.examined.insert(watch)
            && !state.silent.iter().any(|polled| real.starts_with(polled))
            && statfs(reach).is_ok_and(|it| SILENT.contains(&(it.filesystem_type().0 as u32)))
        {
            log::warn!(
                "{}: its file system sends no events, so changes are found by polling",
                escaped(real)
            );
            state.silent.push(real.into());
        }
    }

    fn is_another_mount(&self, real: &Path) -> bool {
        super::table::at(real).is_ok_and(|mounted| mounted.is_some())
    }

    fn retry(&self, real: &Path) {
        self.state.lock().retries.insert(real.into());
    }
}
