//! Mounting, and saying why that was refused.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use fuser::{Config, Filesystem, Session, SessionACL};

use super::Kernel;
use super::adapter::Adapter;
use super::workers::{WORKERS, WorkerPool};
use super::writable::WritableAdapter;
use crate::error::{Error, Result};
use crate::linux::{mounts, sandbox};
use crate::mount::MountOptions;
use crate::mount::options::NO_HELPER;
use crate::vfs::Vfs;
use crate::vfs::write::WritableTree;

/// Answers requests until the mount is taken away.
pub type Serve = Box<dyn FnOnce() -> io::Result<()> + Send>;

/// Mounts `vfs` at the real path `point`, for writing if a `writable` tree lies over it.
pub fn mount(
    vfs: &Arc<Vfs>,
    writable: Option<&Arc<WritableTree>>,
    options: &MountOptions,
    point: &Path,
) -> Result<(Serve, Kernel)> {
    let Some(tree) = writable else {
        let (session, kernel) = open_session(vfs, options, point, false, |adapter| adapter)?;
        return Ok((Box::new(|| session.run()), kernel));
    };
    let extend = |adapter| WritableAdapter::new(adapter, tree.clone());
    let (session, kernel) = open_session(vfs, options, point, true, extend)?;
    Ok((Box::new(|| session.run()), kernel))
}

fn open_session<F: Filesystem>(
    vfs: &Arc<Vfs>,
    options: &MountOptions,
    point: &Path,
    is_writable: bool,
    extend: impl FnOnce(Adapter) -> F,
) -> Result<(Session<F>, Kernel)> {
    let device = Path::new("/dev/fuse");
    File::options().read(true).write(true).open(device).map_err(|error| {
        let hint = "mounting needs this device, with mode 0666 for an ordinary user, and the fuse3 package";
        Error::from(error).hint(sandbox::advice().unwrap_or(hint)).at(device)
    })?;
    let mut config = Config::default();
    config.mount_options = options.for_kernel(vfs, is_writable);
    config.acl = match (options.allow_other, options.allow_root) {
        (true, _) => SessionACL::All,
        (_, true) => SessionACL::RootAndOwner,
        _ => SessionACL::Owner,
    };
    config.n_threads = Some(WORKERS);
    let workers = Arc::new(WorkerPool::default());
    let adapter = extend(Adapter::new(vfs.clone(), workers.clone(), options));
    let session = Session::new(adapter, point, &config).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound if point.exists() && sandbox::current().is_none() => {
            Error::refused(NO_HELPER)
        }
        _ => {
            let words = error.to_string();
            let disk = mounts::holding(point).ok().flatten();
            let error = Error::refused(format!("cannot mount: {}", words.trim()));
            let for_disk = || advice(&words, &disk.map(|disk| disk.kind).unwrap_or_default());
            match sandbox::advice().map(Into::into).or_else(for_disk) {
                Some(advice) => error.hint(advice),
                None => error,
            }
        }
    })?;
    workers.attach(session.as_fd().try_clone_to_owned()?);
    let kernel = Kernel::new(session.notifier(), session.as_fd().try_clone_to_owned()?.into());
    Ok((session, kernel))
}

/// What to do about a refusal by `fusermount3` of a mount point on a file system of this `kind`.
fn advice(words: &str, kind: &str) -> Option<String> {
    let says = |part| words.contains(part);
    Some(if says("mounting over filesystem type") {
        format!(
            "fusermount3 lets no ordinary user mount on this kind of disk ({kind}); choose a mount \
             point in your home folder or /tmp, or mount as root. The layers can stay where they are"
        )
    } else if says("user_allow_other") {
        "allow_other and allow_root need the line user_allow_other in /etc/fuse.conf".into()
    } else if says("no write access") || says("not owned by user") {
        "an ordinary user can mount only on a folder of their own; choose another, or chown it. For \
         a game, there is `arcfs play --private`"
            .into()
    } else if says("Permission denied") || says("not permitted") {
        "a security policy may forbid this place or fusermount3 itself. On Ubuntu, AppArmor allows \
         only your home folder, /mnt, /media, /tmp and /run/user, and a container needs SYS_ADMIN"
            .into()
    } else {
        return None;
    })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering;
    use std::time::Duration;
    use std::{env, fs, thread};

    use super::*;
    use crate::vfs::testing::Scene;
    use crate::vfs::{Cache, Settings};

    #[test]
    fn a_panic_in_a_handler_gives_eio_and_the_mount_lives_on() {
        let device = fs::File::options().read(true).write(true).open("/dev/fuse");
        if !crate::testing::has("fuse", device.is_ok()) {
            return assert!(env::var_os("CI").is_none(), "CI must have fuse");
        }
        // With no cache, each lookup first asks the watcher for changes.
        let scene = Scene::with(
            &[("mod/f", "1")],
            &["mod"],
            Settings { cache: Cache::Strict, ..Settings::default() },
        );
        let folder = tempfile::tempdir().unwrap();
        let point = folder.path().canonicalize().unwrap();
        let (session, _) =
            open_session(&scene.vfs, &MountOptions::default(), &point, false, |adapter| adapter)
                .unwrap();
        let _unmounted_on_drop = session.spawn().unwrap();

        let (sender, outcome) = std::sync::mpsc::channel();
        let watcher = scene.watcher.clone();
        thread::spawn(move || {
            watcher.panics.store(true, Ordering::SeqCst);
            // More often than there are threads to lose.
            let fails =
                |_| point.join("f").metadata().is_err_and(|error| error.raw_os_error() == Some(5));
            let all_fail = (0..20).all(fails);
            watcher.panics.store(false, Ordering::SeqCst);
            sender.send(all_fail && fs::read(point.join("f")).is_ok())
        });
        assert_eq!(outcome.recv_timeout(Duration::from_secs(60)), Ok(true));
    }

    #[test]
    fn a_refusal_by_the_helper_comes_with_a_way_out() {
        let refusal = "fusermount3: mounting over filesystem type 0x01021997 is forbidden";
        assert!(advice(refusal, "9p").unwrap().contains("this kind of disk (9p)"));
        assert!(
            advice("fusermount3: mount failed: Permission denied", "ext4")
                .unwrap()
                .contains("AppArmor")
        );
    }
}
