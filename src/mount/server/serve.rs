//! Opens the layers, mounts, serves, and cleans up.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use nix::sys::signal::{SigSet, Signal};
use parking_lot::Mutex;
use rustix::mount::UnmountFlags;

use super::daemon::Caller;
use super::point::{self, MountPoint};
use super::preload::Hint;
use super::{guard, probe, writer};
use crate::disk::CoveredFolder;
use crate::disk::output::MadeFolders;
use crate::error::{At, Error, Result};
use crate::inspect::mods::introduce_served;
use crate::layer::loose::descriptors;
use crate::linux::inotify::InotifyWatcher;
use crate::linux::mounts::{self, Mounted};
use crate::linux::processes;
use crate::mount::fuse::{self, Kernel};
use crate::mount::options::{MountOptions, is_without};
use crate::tree::Options;
use crate::vfs::write::WritableTree;
use crate::vfs::{Settings, Vfs, spawn};

/// What must be undone when the server ends, however that comes about. Its mutex makes a signal
/// wait until a mount that is being made is on record.
#[derive(Default)]
struct Cleanup {
    point: Option<MountPoint>,
    mount: Option<(Mounted, Arc<Kernel>)>,
    hint: Option<Hint>,
    /// Keeps other mounts from writing to the same folder.
    claim: Option<File>,
}

impl Cleanup {
    fn run(&mut self) {
        if let Some((mounted, kernel)) = self.mount.take() {
            kernel.close();
            if let Err(error) = self.unmount(&mounted, &kernel) {
                log::error!("{error}");
            }
        }
        self.point = None;
        self.claim = None;
        if let Some(Err(error)) = self.hint.take().map(Hint::write) {
            log::debug!("the order of the reads is not kept: {error}");
        }
    }

    fn unmount(&mut self, mounted: &Mounted, kernel: &Kernel) -> Result<()> {
        let Some(now) = mounted.find_again()? else { return Ok(()) };
        // Once the connection has ended, the kernel may have given its device number to another
        // server's mount, which must not be unmounted.
        if !kernel.is_connected() {
            return point::clear_if_dead(&now, point::IfGameRuns::Clear).map(drop);
        }
        if mounts::at(&now.point)?.as_ref() == Some(&now) {
            point::detach(&now.point, UnmountFlags::DETACH)?;
        }
        point::remove_made(&now.point, self.point.as_ref().map_or(0, |point| point.made.min(1)));
        Ok(())
    }
}

/// Serves until the mount is unmounted. On a signal, or when a caller that the mount is tied to has
/// ended, this cleans up and ends the process. `on_ready` is called once the tree can be read.
pub fn serve(
    layers: Options,
    options: &MountOptions,
    mount_point: &Path,
    mut caller: Option<Caller>,
    on_ready: impl FnOnce(),
) -> Result<()> {
    reserve_descriptors();
    let cleanup = Arc::new(Mutex::new(Cleanup::default()));
    // `wait` blocks until the server should end, and returns whether any game is known to have
    // ended too.
    let end_after = |name, wait: Box<dyn FnOnce() -> bool + Send>| {
        let cleanup = cleanup.clone();
        spawn(name, move || {
            if !wait() {
                let mounted = cleanup.lock().mount.as_ref().map(|(mounted, _)| mounted.clone());
                if let Some(mounted) = &mounted.filter(|mounted| mounted.is_play) {
                    point::detach_when_idle(mounted);
                }
            }
            let mut cleanup = cleanup.lock();
            cleanup.run();
            std::process::exit(0)
        })
    };
    let hangup = Some(Signal::SIGHUP).filter(|&signal| !processes::ignores(signal));
    let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM].into_iter().chain(hangup));
    signals.thread_block().map_err(io::Error::from)?;
    end_after("signals", Box::new(move || signals.wait().is_ok_and(|_| false)))?;
    if let Some(mut parent_pipe) = caller.as_mut().and_then(|caller| caller.parent_pipe.take()) {
        end_after("parent", Box::new(move || parent_pipe.read_exact(&mut [0]).is_ok()))?;
    }

    let outcome = start(layers, options, mount_point, &cleanup).and_then(|session| {
        caller.map(Caller::release).transpose()?;
        on_ready();
        session
            .join()
            .unwrap_or_else(|_| Err(io::Error::other("the session panicked")))
            .at(mount_point)
    });
    cleanup.lock().run();
    outcome
}

/// Grows the table of descriptors while there is one thread. With several, each doubling of it
/// stalls a request for milliseconds.
fn reserve_descriptors() {
    let highest = descriptors::limit().min(16_384) as i32 - 1;
    _ = rustix::io::fcntl_dupfd_cloexec(io::stderr(), highest);
}

/// Returns the thread that runs the session.
fn start(
    mut layers: Options,
    options: &MountOptions,
    given: &Path,
    cleanup: &Mutex<Cleanup>,
) -> Result<JoinHandle<io::Result<()>>> {
    let point = MountPoint::prepare(given)?;
    let real = cleanup.lock().point.insert(point).real.clone();
    let made =
        layers.write.as_deref().map(|folder| MadeFolders::make(folder).at(folder)).transpose()?;
    let watcher = Arc::new(InotifyWatcher::new(&real, !is_without("inotify"))?);
    let cover = CoveredFolder { beneath: File::open(&real).at(&real)?, real: real.clone() };
    layers.reading.confine = options.allow_other;
    for feature in ["no-open", "prefetch"].into_iter().filter(|feature| is_without(feature)) {
        log::debug!("this mount does without {feature}");
    }
    let settings = Settings { without_prefetch: is_without("prefetch"), ..options.tree.clone() };
    let vfs = Arc::new(Vfs::open(layers, settings, watcher, Some(cover))?);
    introduce_served(&vfs.stack(), vfs.game.as_deref(), vfs.ignores_real_case);

    let writable = WritableTree::open(&vfs, |real, folder| {
        let claim = writer::claim(&real, folder)?;
        cleanup.lock().claim = claim;
        Ok(())
    })?;
    let hint = (!options.without_preload).then(|| Hint::read(&vfs)).flatten();

    let mut cleanup = cleanup.lock();
    let (serve, kernel) = fuse::mount(&vfs, writable.as_ref(), options, &real).at(given)?;
    let mounted =
        mounts::at(&real)?.ok_or_else(|| Error::refused("unmounted at once").at(given))?;
    // The abort file is opened now, since after an unmount its number may belong to another mount.
    let kernel = Arc::new(kernel);
    let switch = guard::abort_switch(&mounted);
    if options.auto_unmount {
        guard::start(switch, Some(&real));
    } else {
        kernel.before_first_notification(|| guard::start(switch, None));
    }
    probe::announce(&mounted)?;
    cleanup.mount = Some((mounted.clone(), kernel.clone()));
    if let Some(point) = &mut cleanup.point {
        MountPoint::unlock(point);
    }
    made.map(MadeFolders::keep);
    // The modes that the kernel sends have had the writer's umask applied.
    rustix::process::umask(rustix::fs::Mode::empty());
    if let Some(tree) = &writable {
        tree.start(kernel.clone())?;
    }
    // fuser's session unmounts when it is dropped. Our own clean-up runs first, and leaves that
    // nothing to do.
    let session = thread::Builder::new().spawn(serve)?;
    if writable.is_some() {
        // The root has the mode 0 until the kernel has asked for its attributes, and the kernel discards an
        // answer that a notification overtakes. A user would then be refused. Opening a write folder causes
        // such a notification, so the kernel must have asked before events are followed.
        kernel.send(|_| real.metadata().map(drop));
    }
    vfs.start(kernel.clone())?;
    cleanup.hint = hint;
    if let Some(hint) = &cleanup.hint {
        hint.start_fetching(kernel, mounted)?;
    }
    Ok(session)
}
