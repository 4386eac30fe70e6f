//! Creates, finds and unmounts a mount point, and clears a mount whose server has died.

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

/// A folder that is ready to be mounted on. If arcfs had to create the folder, it is removed when
/// this is dropped.
pub struct MountPoint {
    pub real: PathBuf,
    /// How many folders were created for the mount point.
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
            if clear_if_dead(&mounted, IfGameRuns::Refuse { insists: false }).at(given)?.is_none() {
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

/// Removes the `count` folders that were created for a mount point. They stay if another arcfs
/// process is about to mount there, since that process may have found the folder already.
pub fn remove_made(real: &Path, count: usize) {
    if let Some(_lock) = try_lock(real) {
        drop(MadeFolders::found_at(real, count));
    }
}

/// Takes the lock for a mount point by binding an abstract socket, which leaves no file and is
/// released when its holder dies.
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

/// Unmounts with the system call as root, and otherwise through fusermount3.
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

/// Removes a dead mount, and releases the programs that are stuck on it.
fn clear(mounted: &Mounted) -> Result<()> {
    // Only root may force an unmount. An ordinary user gets the same effect by aborting the
    // connection.
    _ = guard::abort_switch(mounted).and_then(|mut switch| switch.write_all(b"1"));
    detach(&mounted.point, UnmountFlags::FORCE | UnmountFlags::DETACH)
}

/// Whether a dead mount is cleared while a game may still be running in it.
pub enum IfGameRuns {
    /// The caller is the game's own `play`, or is cleaning up after that.
    Clear,
    /// For `insists`, see [`ensure_no_game`].
    Refuse { insists: bool },
}

/// Frees the mount if its server has died. Returns where the mount was.
pub fn clear_if_dead(mounted: &Mounted, if_game_runs: IfGameRuns) -> Result<Option<PathBuf>> {
    // The kernel reuses a mount's numbers at once, so a dead mount that has them may be another's.
    let is_ours = |now: &Mounted| now.point == mounted.point || !mounted.point.exists();
    let Some(now) = mounted.find_again()?.filter(is_ours) else { return Ok(None) };
    if !matches!(probe(&now), Server::Dead) {
        return Ok(None);
    }
    if let IfGameRuns::Refuse { insists } = if_game_runs {
        ensure_no_game(&now, None, insists)?;
        log::info!("{}: clearing a dead mount", path::escaped(&now.point));
    }
    clear(&now).map(|()| Some(now.point))
}

/// Unmounts, and returns once the server has cleaned up. If `lazy` is set, a busy mount is detached
/// at once, and its server keeps running for the programs that still use it.
pub fn unmount(given: &Path, lazy: bool) -> Result<()> {
    let mounted = find(given)?;
    let state = probe(&mounted);
    let pid = if let Server::Live(pid) = state { Some(pid) } else { None };
    ensure_no_game(&mounted, pid, lazy || pid.is_some()).at(given)?;
    let server = match state {
        Server::Dead => return clear(&mounted),
        Server::Live(pid) => Some(pid),
        Server::Private => None,
        // The server does not answer, so any program that has touched the mount is stuck in it, and
        // cannot close its files.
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
            // The server itself is not counted, since it holds only files beneath its mount.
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
