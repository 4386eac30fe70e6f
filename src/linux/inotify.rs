//! Learns where the disk may have changed: from inotify and the mount table, or else by polling.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::inotify::{AddWatchFlags as Mask, InitFlags, Inotify, InotifyEvent, WatchDescriptor};
use parking_lot::Mutex;
use rustix::fs::statfs;

use super::histories::Histories;
use super::mounts::{self, Mounted};
use crate::disk::changes::{Change, DiskChanges};
use crate::disk::history::{EventQueue, History};
use crate::disk::watcher::Watcher;
use crate::disk::{Interest, Observer};
use crate::error::{At, Result};
use crate::path::{self, escaped};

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

/// The watcher for Linux. One mutex guards its state. It is held while events are read, so that
/// they are applied in order whichever thread reads them.
pub struct InotifyWatcher {
    inotify: Option<Inotify>,
    /// Two descriptors of the mount table. Asking either whether the table has changed resets it,
    /// so `wait` has one and `take_changes` the other.
    mount_table: [File; 2],
    alarm: EventFd,
    /// The mount point of this very server, whose coming and going means nothing.
    own_point: PathBuf,
    state: Mutex<State>,
    warn_of_shortage: Once,
}

#[derive(Default)]
struct Watch {
    /// A folder that was renamed keeps its watch, and has both paths until `stop_watching`.
    paths: Vec<PathBuf>,
    /// Writes to its files are watched too, and its file system has been looked at.
    has_contents: bool,
    is_silent: bool,
}

#[derive(Default)]
struct State {
    watches: HashMap<WatchDescriptor, Watch>,
    by_path: HashMap<PathBuf, WatchDescriptor>,
    paths_added: usize,
    /// Polled for as long as their file system stays mounted.
    silent: Vec<PathBuf>,
    /// Polled once. If they still cannot be watched then, they come back.
    retries: HashSet<PathBuf>,
    mounts: Vec<Mounted>,
    histories: Histories,
    /// Read from the queue, and not yet taken.
    changes: DiskChanges,
}

impl InotifyWatcher {
    pub fn new(own_point: &Path, uses_inotify: bool) -> Result<Self> {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok();
        let table = || File::open(mounts::MOUNTINFO).at(mounts::MOUNTINFO.as_ref());
        let alarm = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK);
        Ok(Self {
            inotify: inotify.filter(|_| uses_inotify),
            mount_table: [table()?, table()?],
            alarm: alarm.map_err(std::io::Error::from)?,
            own_point: own_point.into(),
            state: Mutex::new(State { mounts: mounts::all()?, ..State::default() }),
            warn_of_shortage: Once::new(),
        })
    }

    /// Returns whether there were events. It stops short of a flood that never ends.
    fn read_events(&self, state: &mut State) -> bool {
        let batches = std::iter::from_fn(|| self.inotify.as_ref()?.read_events().ok());
        batches.take(4096).flatten().map(|event| state.note(&event)).count() != 0
    }

    /// A drive that is mounted sends no event, and hides the folder that was being watched.
    fn read_mount_table(&self, state: &mut State) {
        let mut table = [PollFd::new(self.mount_table[1].as_fd(), PollFlags::POLLPRI)];
        let Some(Ok(now)) = (poll(&mut table, PollTimeout::ZERO) == Ok(1)).then(mounts::all) else {
            return;
        };
        let before = std::mem::replace(&mut state.mounts, now);
        let gone = before.iter().filter(|mounted| !state.mounts.contains(mounted));
        let come = state.mounts.iter().filter(|mounted| !before.contains(mounted));
        for Mounted { point, .. } in
            gone.chain(come).filter(|mounted| mounted.point != self.own_point)
        {
            state.silent.retain(|polled| !polled.starts_with(point));
            state.changes.add(point, Change::Unknown);
        }
    }
}

impl State {
    fn note(&mut self, event: &InotifyEvent) {
        if event.mask.contains(Mask::IN_Q_OVERFLOW) {
            log::debug!("too many events at once; looking at everything again");
            self.changes.add(Path::new("/"), Change::Unknown);
            self.histories.lose_all();
        }
        let Some(watch) = self.watches.get(&event.wd) else { return };
        let change = match event.mask {
            mask if mask.contains(Mask::IN_CLOSE_WRITE) => Change::Written,
            mask if mask.contains(Mask::IN_MODIFY) => Change::Writing,
            _ => Change::Unknown,
        };
        let has_arrived = event.mask.intersects(Mask::IN_CLOSE_WRITE | Mask::IN_MOVED_TO);
        let add = if has_arrived { DiskChanges::add_arrival } else { DiskChanges::add };
        for folder in &watch.paths {
            add(&mut self.changes, &folder.join(event.name.as_deref().unwrap_or_default()), change);
        }
        self.histories.note(event, watch.has_contents && !watch.is_silent);
        if event.mask.contains(Mask::IN_IGNORED) {
            self.forget(event.wd);
        }
    }

    fn forget(&mut self, watch: WatchDescriptor) {
        for real in self.watches.remove(&watch).unwrap_or_default().paths {
            if self.by_path.get(&real) == Some(&watch) {
                self.by_path.remove(&real);
            }
        }
        self.histories.lose_folder(watch);
    }

    /// A FUSE file system on a local disk, such as ntfs-3g, changes only through this kernel.
    fn is_silent(&self, real: &Path, direct_path: &Path) -> bool {
        let holders = self.mounts.iter().filter(|mounted| {
            real.starts_with(&mounted.point) && !(mounted.is_arcfs() && direct_path != real)
        });
        let holder = holders.max_by_key(|mounted| mounted.point.as_os_str().len());
        statfs(direct_path).is_ok_and(|disk| SILENT.contains(&(disk.f_type as u32)))
            && !holder.is_some_and(|mounted| mounted.kind.starts_with("fuseblk"))
    }
}

impl Watcher for InotifyWatcher {
    fn wait(&self, limit: Option<Duration>) {
        let rounded_up = limit.map(|limit| limit + Duration::from_micros(999));
        let timeout = rounded_up.and_then(|time| time.try_into().ok()).unwrap_or(PollTimeout::NONE);
        let readable =
            [self.alarm.as_fd()].into_iter().chain(self.inotify.as_ref().map(AsFd::as_fd));
        let mut sources: Vec<_> = readable.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        sources.push(PollFd::new(self.mount_table[0].as_fd(), PollFlags::POLLPRI));
        // Whatever ends the wait, looking is harmless.
        _ = poll(&mut sources, timeout);
        _ = self.alarm.read();
    }

    fn wake(&self) {
        _ = self.alarm.write(1);
    }

    fn take_changes(&self) -> DiskChanges {
        let state = &mut *self.state.lock();
        self.read_events(state);
        self.read_mount_table(state);
        std::mem::take(&mut state.changes)
    }

    fn hears(&self, real: &Path) -> bool {
        let state = self.state.lock();
        let watch = state.by_path.get(real).and_then(|descriptor| state.watches.get(descriptor));
        watch.is_some_and(|watch| watch.has_contents && !watch.is_silent)
    }

    fn needs_polling(&self) -> bool {
        let state = self.state.lock();
        !state.silent.is_empty() || !state.retries.is_empty()
    }

    fn poll(&self, changes: &mut DiskChanges) {
        let State { silent, retries, .. } = &mut *self.state.lock();
        for real in retries.drain().chain(silent.iter().cloned()) {
            changes.add(&real, Change::Unknown);
        }
    }

    fn has_many_new_watches(&self) -> bool {
        let state = self.state.lock();
        state.paths_added > 64 + state.watches.len() / 4
    }

    fn folders(&self) -> Vec<PathBuf> {
        let state = &mut *self.state.lock();
        state.paths_added = 0;
        state.watches.values().flat_map(|watch| watch.paths.clone()).collect()
    }

    fn stop_watching(&self, folders: &HashSet<PathBuf>) {
        let state = &mut *self.state.lock();
        state.by_path.retain(|real, _| !folders.contains(real));
        let mut unused = Vec::new();
        for (descriptor, watch) in &mut state.watches {
            watch.paths.retain(|real| !folders.contains(real));
            if watch.paths.is_empty() {
                unused.push(*descriptor);
            }
        }
        for watch in unused {
            // It fails only if the folder is gone, and the watch with it.
            _ = self.inotify.as_ref().map(|inotify| inotify.rm_watch(watch));
            state.forget(watch);
        }
    }
}

impl EventQueue for InotifyWatcher {
    fn flush(&self) {
        if self.read_events(&mut self.state.lock()) {
            self.wake();
        }
    }
}

impl Observer for InotifyWatcher {
    fn watch(&self, real: &Path, direct_path: &Path, interest: Interest) {
        let mut mask = Mask::IN_CREATE | Mask::IN_DELETE | Mask::IN_MOVE | Mask::IN_ATTRIB;
        mask |= Mask::IN_DELETE_SELF | Mask::IN_MOVE_SELF | Mask::IN_ONLYDIR | Mask::IN_DONT_FOLLOW;
        mask |= Mask::from_bits_retain(libc::IN_MASK_ADD | libc::IN_EXCL_UNLINK);
        if interest == Interest::Contents {
            mask |= Mask::IN_MODIFY | Mask::IN_CLOSE_WRITE;
        }
        // The lock comes first, so that no event of the new watch is read before it is on record.
        let state = &mut *self.state.lock();
        let added =
            self.inotify.as_ref().map_or(Err(Errno::ENOSPC), |at| at.add_watch(direct_path, mask));
        let descriptor = match added {
            Ok(descriptor) => descriptor,
            Err(Errno::ENOSPC | Errno::ENOMEM) => {
                self.warn_of_shortage.call_once(|| {
                    log::warn!(
                        "out of inotify watches, so changes are found by polling, which is slower; \
                         raise fs.inotify.max_user_watches and max_user_instances"
                    );
                });
                state.by_path.remove(real);
                state.retries.insert(real.into());
                return;
            }
            // It is gone or closed to us, and the folder above will tell when that changes.
            Err(_) => return,
        };
        if state.by_path.get(real) != Some(&descriptor) {
            state.by_path.insert(real.into(), descriptor);
        }
        let mut watch = state.watches.remove(&descriptor).unwrap_or_default();
        if !watch.paths.iter().any(|known| known == real) {
            watch.paths.push(real.into());
            state.paths_added += 1;
        }
        if interest == Interest::Contents && !std::mem::replace(&mut watch.has_contents, true) {
            watch.is_silent = state.is_silent(real, direct_path);
        }
        if watch.is_silent && !state.silent.iter().any(|polled| real.starts_with(polled)) {
            log::warn!(
                "{}: its file system sends no events, so changes are found by polling",
                escaped(real)
            );
            state.silent.push(real.into());
        }
        state.watches.insert(descriptor, watch);
    }

    fn is_another_mount(&self, real: &Path) -> bool {
        let state = self.state.lock();
        state
            .mounts
            .iter()
            .rfind(|mounted| mounted.point.as_os_str() == real.as_os_str())
            .is_some_and(Mounted::is_arcfs)
    }

    fn revalidate(&self, direct_path: &Path) {
        use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
        _ = statx(
            CWD,
            direct_path,
            AtFlags::STATX_FORCE_SYNC | AtFlags::SYMLINK_NOFOLLOW,
            StatxFlags::BASIC_STATS,
        );
    }

    fn retry(&self, real: &Path) {
        self.state.lock().retries.insert(real.into());
    }

    fn history(self: Arc<Self>, real: &Path) -> Option<History> {
        // Older events may concern another file that had this name.
        self.flush();
        let mut state = self.state.lock();
        let descriptor = *state.by_path.get(real.parent()?)?;
        state.watches.get(&descriptor).filter(|watch| watch.has_contents && !watch.is_silent)?;
        let events = state.histories.of(descriptor, path::bytes(real.file_name()?));
        drop(state);
        Some(History::new(events, self))
    }
}
