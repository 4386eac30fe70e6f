//! The mount point: making it, and clearing it.

use std::io::{self, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::mount::{UnmountFlags, unmount as unmount_directly};

use super::guard;
use super::keeper::ensure_no_game;
use super::probe::{Server, probe};
use crate::disk::output::MadeFolders;
use crate::disk::real_path;
use crate::error::{At, Error, Result};
use crate::linux::mounts::{self, Mounted};
use crate::linux::processes::{self, State};
use crate::mount::options::NO_HELPER;
use crate::path;

const PRIVATE: &str = "it is mounted for the running game alone, and the mount goes when that ends";

/// The error for a path that was to lie within a mount, and does not for this process.
pub fn not_in_a_mount(given: &Path) -> Error {
    let real = real_path(given).unwrap_or_default();
    let is_private =
        processes::private_mounts().iter().any(|private| real.starts_with(&private.point));
    Error::refused(if is_private { PRIVATE } else { "not in an arcfs mount" }).at(given)
}

/// The arcfs mount at a path that the user gave.
pub fn find(given: &Path) -> Result<Mounted> {
    let real = real_path(given)?;
    mounts::at(&real)?.ok_or_else(|| {
        let is_private = processes::private_mounts().iter().any(|private| private.point == real);
        let cause = if is_private { PRIVATE } else { "no arcfs mount is here" };
        Error::refused(cause).at(given)
    })
}

/// A folder that is ready to be mounted on. If it had to be made, it goes when this is dropped.
pub struct MountPoint {
    pub real: PathBuf,
    /// How many folders were made for it.
    pub made: usize,
    lock: Option<MountLock>,
}

/// Keeps other arcfs processes from mounting at one place, or removing it, until it is dropped.
struct MountLock(#[expect(dead_code, reason = "held, not used")] Option<UnixDatagram>);

impl MountPoint {
    /// Other arcfs processes that want the same place wait until [`Self::unlock`].
    pub fn prepare(given: &Path) -> Result<Self> {
        let real = real_path(given)?;
        let mut lock = None;
        wait_until(Duration::from_secs(30), || {
            lock = try_lock(&real);
            lock.is_some()
        });
        while let Some(mounted) = mounts::at(&real)? {
            if !clear_if_abandoned(&mounted, false).at(given)? {
                let by = if mounted.is_play { " by `arcfs play`" } else { "" };
                return Err(Error::refused(format!(
                    "already mounted{by}; `arcfs unmount` it first"
                ))
                .at(given));
            }
        }
        if real.exists() && !real.is_dir() {
            return Err(Error::refused("the mount point is not a folder").at(given));
        }
        Ok(Self { made: MadeFolders::make(&real).at(given)?.keep(), real, lock })
    }

    pub fn unlock(&mut self) {
        self.lock = None;
    }
}

impl Drop for MountPoint {
    fn drop(&mut self) {
        self.unlock();
        remove_made(&self.real, self.made);
    }
}

/// Removes the `count` folders that were made for a mount point, unless the next mount there has
/// begun: that may have found the folder already.
pub fn remove_made(real: &Path, count: usize) {
    if let Some(_lock) = try_lock(real) {
        drop(MadeFolders::found_at(real, count));
    }
}

/// An abstract socket is a lock that leaves no file and dies with its holder.
fn try_lock(real: &Path) -> Option<MountLock> {
    let name = format!("arcfs-mounting-{:x}", xxhash_rust::xxh3::xxh3_64(path::bytes(real)));
    match SocketAddr::from_abstract_name(name).and_then(|address| UnixDatagram::bind_addr(&address))
    {
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => None,
        bound => Some(MountLock(bound.ok())),
    }
}

fn wait_until(limit: Duration, mut is_done: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_done() && started.elapsed() < limit {
        thread::sleep(
            (started.elapsed() / 4).clamp(Duration::from_micros(200), Duration::from_millis(50)),
        );
    }
}

/// Unmounts directly as root, and else through the helper.
pub(super) fn detach(point: &Path, flags: UnmountFlags) -> Result<()> {
    match unmount_directly(point, flags | UnmountFlags::NOFOLLOW) {
        Err(Errno::PERM) => {}
        done => return done.at(point),
    }
    let how = if flags.contains(UnmountFlags::DETACH) { "-uz" } else { "-u" };
    let output =
        Command::new("fusermount3").args([how, "--"]).arg(point).env("LC_ALL", "C").output();
    let output = output.map_err(|error| Error::from(error).hint(NO_HELPER).at(point))?;
    match path::text(output.stderr.trim_ascii()) {
        _ if output.status.success() => Ok(()),
        complaint if complaint.contains("busy") => Err(Errno::BUSY).at(point),
        complaint => Err(Error::refused(complaint).at(point)),
    }
}

fn is_busy(done: &Result<()>) -> bool {
    done.as_ref().is_err_and(|error| error.io_kind() == Some(io::ErrorKind::ResourceBusy))
}

/// Unmounts as soon as nothing uses the mount, however long that takes.
pub(super) fn detach_when_idle(mounted: &Mounted) {
    let is_in_use = |now: Mounted| is_busy(&detach(&now.point, UnmountFlags::empty()));
    while mounted.find_again().ok().flatten().is_some_and(is_in_use) {
        thread::sleep(Duration::from_millis(250));
    }
}

/// Frees a dead mount, and all that is stuck on it.
fn clear(mounted: &Mounted) -> Result<()> {
    // Forcing is for root. An ordinary user can end the connection here instead.
    _ = guard::abort_switch(mounted).and_then(|mut switch| switch.write_all(b"1"));
    detach(&mounted.point, UnmountFlags::FORCE | UnmountFlags::DETACH)
}

/// Frees a dead mount to make way for a new one, and returns whether it was dead. It fails if a game may still
/// be running there; for `insists`, see [`ensure_no_game`].
pub fn clear_if_abandoned(mounted: &Mounted, insists: bool) -> Result<bool> {
    if !matches!(probe(mounted), Server::Dead) {
        return Ok(false);
    }
    ensure_no_game(mounted, None, insists)?;
    log::info!("{}: clearing a dead mount", path::escaped(&mounted.point));
    clear(mounted)?;
    Ok(true)
}

/// Frees the mount if its server has died. Returns where it was.
pub fn clear_if_dead(mounted: &Mounted) -> Result<Option<PathBuf>> {
    // The kernel reuses a mount's numbers at once, so a dead mount that has them may be another's.
    let is_ours = |now: &Mounted| now.point == mounted.point || !mounted.point.exists();
    let Some(now) = mounted.find_again()?.filter(is_ours) else { return Ok(None) };
    if !matches!(probe(&now), Server::Dead) {
        return Ok(None);
    }
    clear(&now).map(|()| Some(now.point))
}

/// Returns once the server has cleaned up. If `lazy`, a busy mount goes from sight at once, and its
/// server stays for those who still use it.
pub fn unmount(given: &Path, lazy: bool) -> Result<()> {
    let mounted = find(given)?;
    let state = probe(&mounted);
    let pid = if let Server::Live(pid) = state { Some(pid) } else { None };
    ensure_no_game(&mounted, pid, lazy || pid.is_some()).at(given)?;
    let server = match state {
        Server::Dead => return clear(&mounted),
        Server::Live(pid) => Some(pid),
        Server::Private => None,
        // Whoever has touched the mount is stuck in it, and cannot let go.
        Server::Silent => {
            detach(&mounted.point, UnmountFlags::DETACH)?;
            log::info!(
                "{}: its server is not answering, and will end when it goes on",
                path::escaped(given)
            );
            return Ok(());
        }
    };
    let mut done = Ok(());
    let mut holders = Vec::new();
    // The kernel itself holds a mount for a moment after a file is closed.
    wait_until(Duration::from_millis(500), || {
        done = detach(&mounted.point, UnmountFlags::empty());
        if is_busy(&done) {
            // The server holds only what lies beneath its mount.
            holders = processes::holders(&mounted.point, server.as_slice());
        }
        !is_busy(&done) || !holders.is_empty()
    });
    if is_busy(&done) {
        if lazy {
            return detach(&mounted.point, UnmountFlags::DETACH);
        }
        let who =
            if holders.is_empty() { "another user or mount".into() } else { holders.join(", ") };
        return Err(Error::refused(format!(
            "busy: in use by {who}; close it there, or use --lazy"
        ))
        .at(given));
    }
    if let (Ok(()), Some(pid)) = (&done, server) {
        wait_for_server(pid, &mounted, given);
    }
    done
}

fn wait_for_server(pid: u32, mounted: &Mounted, given: &Path) {
    let has_ended = || matches!(processes::state(pid), State::Ended);
    wait_until(Duration::from_millis(200), has_ended);
    if has_ended() {
        return;
    }
    let given = path::escaped(given);
    if let Some(process) = processes::who_still_mounts(&mounted.device) {
        let process = path::Escaped(process.as_bytes());
        return log::info!(
            "{given}: unmounted; its server stays for a copy of the mount that {process} has"
        );
    }
    wait_until(Duration::from_secs(2), has_ended);
    if !has_ended() {
        log::info!(
            "{given}: unmounted; its server (pid {pid}) stays for a copy of the mount elsewhere"
        );
    }
}
