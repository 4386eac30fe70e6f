//! The server's life: open the layers, mount, serve, clean up.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread;

use fuser::{Config, Session, SessionACL};
use nix::mount::MntFlags;
use nix::sys::signal::{SigSet, Signal};
use parking_lot::Mutex;

use super::adapter::Adapter;
use super::daemon::Caller;
use super::guard;
use super::live::{self, Live};
use super::notify::{Kernel, Notice};
use super::point::{self, MountPoint};
use super::prefetch::Prefetch;
use super::service::Service;
use super::settings::is_without;
use super::table::{self, Mounted};
use super::watch::Watcher;
use super::workers::{WORKERS, WorkerPool};
use super::{Cache, Settings};
use crate::disk::{CoveredFolder, Disk};
use crate::error::{At, Error, Result};
use crate::inspect::trace::Trace;
use crate::path::escaped;
use crate::tree::{Options, Stack};

/// Enough for the deepest tree that the limits allow.
const STACK_SIZE: usize = 16 << 20;

/// What must be undone when the server ends, however that comes about.
#[derive(Default)]
struct Cleanup {
    point: Option<MountPoint>,
    mounted: Option<Mounted>,
    kernel: Option<Arc<Kernel>>,
}

impl Cleanup {
    fn undo(&mut self) {
        self.kernel.take().inspect(|kernel| kernel.close());
        // After a lazy unmount, another server may have the place by now.
        if let Some(ours) = self.mounted.take()
            && table::at(&ours.point).is_ok_and(|there| there.as_ref() == Some(&ours))
            && let Err(error) = point::detach(&ours.point, MntFlags::MNT_DETACH)
        {
            log::error!("{error}");
        }
        self.point = None;
    }
}

/// Serves until the mount is taken away. On a signal, or when a caller that the mount is tied to
/// goes, it cleans up and ends the process. `on_ready` is called once the tree can be read.
pub fn serve(
    options: Options,
    settings: Settings,
    mount_point: &Path,
    mut caller: Option<Caller>,
    on_ready: impl FnOnce(),
) -> Result<()> {
    let cleanup = Arc::new(Mutex::new(Cleanup::default()));
    let end_after = |name, wait: Box<dyn FnOnce() + Send>| {
        let cleanup = cleanup.clone();
        spawn(name, move || {
            wait();
            let mut cleanup = cleanup.lock();
            cleanup.undo();
            std::process::exit(0)
        })
    };
    let hangup = Some(Signal::SIGHUP).filter(|&signal| !table::ignores(signal));
    let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM].into_iter().chain(hangup));
    signals.thread_block().map_err(io::Error::from)?;
    end_after("signals", Box::new(move || _ = signals.wait()))?;
    if let Some(mut parent_pipe) = caller.as_mut().and_then(|caller| caller.parent_pipe.take()) {
        end_after("parent_pipe", Box::new(move || _ = parent_pipe.read_exact(&mut [0])))?;
    }

    let outcome = start(options, settings, mount_point, &cleanup).and_then(|session| {
        // Its own clean-up, which knows less than ours, finds nothing left to do.
        let session = thread::Builder::new().spawn(|| session.run())?;
        caller.map(Caller::release).transpose()?;
        on_ready();
        session
            .join()
            .unwrap_or_else(|_| Err(io::Error::other("the session panicked")))
            .at(mount_point)
    });
    cleanup.lock().undo();
    outcome
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name(name.into()).stack_size(STACK_SIZE).spawn(work).map(drop)
}

fn start(
    options: Options,
    settings: Settings,
    given: &Path,
    cleanup: &Mutex<Cleanup>,
) -> Result<Session<Adapter>> {
    let (point, _turn) = MountPoint::prepare(given)?;
    let real = cleanup.lock().point.insert(point).real.clone();
    let (service, notices) = load(options, settings, &real)?;

    // A signal now waits until there is a mount on record to take away.
    let mut cleanup = cleanup.lock();
    let session = mount(&service, &real).at(given)?;
    service.workers.attach(session.as_fd().try_clone_to_owned()?);
    cleanup.mounted = table::at(&real)?;
    // It is opened now, since after an unmount its number may be another mount's.
    let abort_switch = cleanup.mounted.as_ref().map(guard::abort_switch);
    let kernel = Arc::new(Kernel::new(session.notifier(), abort_switch));
    cleanup.kernel = Some(kernel.clone());

    let (watched, relay) = (service.clone(), kernel.clone());
    spawn("watch", move || {
        live::release_memory();
        watched.live.run()
    })?;
    spawn("notify", move || relay.relay(&notices))?;
    spawn("prefetch", move || {
        if let Some(prefetch) = &service.prefetch {
            prefetch.run(&service.live.inodes, &service.workers, &kernel);
        }
    })?;
    Ok(session)
}

pub(super) fn load(
    mut options: Options,
    settings: Settings,
    real: &Path,
) -> Result<(Arc<Service>, mpsc::Receiver<Vec<Notice>>)> {
    let watcher = Arc::new(Watcher::new());
    let cover = Arc::new(CoveredFolder { real: real.into(), beneath: File::open(real).at(real)? });
    let disk = Disk { cover: Some(cover), observer: Some(watcher.clone()) };
    // In a loose layer, the trace would otherwise record its own growth.
    options.hidden.extend(settings.trace.as_deref().map(crate::disk::real_path).transpose()?);
    options.confine = settings.allow_other;

    let stack = Stack::open(&options, disk)?;
    stack.check_volume_name()?;
    stack.report_warnings(settings.strict)?;
    crate::inspect::info::log_naming(&stack);

    let trace = settings.trace.as_deref().map(Trace::create).transpose()?;
    let (sender, notices) = mpsc::channel();
    let caches = settings.cache == Cache::Full;
    let archive_first = stack.layers().iter().find(|layer| layer.archive().is_some());
    let service = Service {
        source: archive_first.unwrap_or(&stack.layers()[0]).path().into(),
        layer_paths: stack.layers().iter().map(|it| (it.id(), it.path().into())).collect(),
        case: stack.rules().case,
        prefetch: (caches && !is_without("prefetch")).then(Prefetch::default),
        live: Live::new(stack, watcher, sender, trace, !caches)?,
        workers: WorkerPool::default(),
        damaged: Mutex::default(),
        settings,
    };
    Ok((Arc::new(service), notices))
}

pub(super) fn mount(service: &Arc<Service>, real: &Path) -> Result<Session<Adapter>> {
    let device = Path::new("/dev/fuse");
    File::options().read(true).write(true).open(device).map_err(|error| {
        let hint = "mounting needs this device, with mode 0666 for an ordinary user, and the fuse3 package";
        Error::from(error).hint(hint).at(device)
    })?;
    let mut config = Config::default();
    config.mount_options = service.settings.kernel_options(escaped(&service.source).to_string());
    config.acl = if service.settings.allow_other { SessionACL::All } else { SessionACL::Owner };
    config.n_threads = Some(WORKERS);
    Session::new(Adapter::new(service.clone()), real, &config).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound if real.exists() => Error::refused(point::NO_HELPER),
        _ => Error::refused(format!("cannot mount: {}", error.to_string().trim())),
    })
}
