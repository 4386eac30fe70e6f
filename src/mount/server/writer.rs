//! Lets only one mount at a time write to a folder. With two, each would cache files that the other
//! changes.

use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use super::probe::{Server, probe};
use crate::error::{At, Error, Result};
use crate::linux::mounts;
use crate::mount::status;
use crate::path::escaped;

/// How long a server that has just been unmounted may take to end.
const PATIENCE: Duration = Duration::from_secs(1);

/// Locks the open `folder`, which takes a tree's writes, for as long as the result is kept. The
/// result is `None` on a disk that does not support locks.
pub fn claim(real: &Path, folder: File) -> Result<Option<File>> {
    let started = Instant::now();
    loop {
        match folder.try_lock() {
            Ok(()) => return Ok(Some(folder)),
            Err(TryLockError::Error(_)) => return Ok(None),
            Err(TryLockError::WouldBlock) if started.elapsed() < PATIENCE => {
                std::thread::sleep(Duration::from_millis(10));
            }
            Err(TryLockError::WouldBlock) => {
                let writer = describe_writer(real, folder.metadata().at(real)?.ino());
                let error = Error::refused(format!("{writer} already writes to this folder"));
                return Err(error.hint("end that first, or write to another folder").at(real));
            }
        }
    }
}

/// Names the mount that holds the lock on the folder with this inode number.
fn describe_writer(real: &Path, inode: u64) -> String {
    let holder = lock_holder(inode);
    for mounted in mounts::arcfs_mounts().unwrap_or_default() {
        let Server::Live(pid) = probe(&mounted) else { continue };
        let written = || status::ask_status(&mounted.point).ok()?.write;
        if holder.map_or_else(
            || written().is_some_and(|path| Path::new(&path) == real),
            |holder| holder == pid,
        ) {
            return format!("the mount at {}", escaped(&mounted.point));
        }
    }
    holder.map_or("another mount".into(), |pid| format!("the mount of process {pid}"))
}

/// A line of `/proc/locks` reads `1: FLOCK ADVISORY WRITE PID MAJOR:MINOR:INODE 0 EOF`.
fn lock_holder(inode: u64) -> Option<u32> {
    let suffix = format!(":{inode}");
    for line in std::fs::read_to_string("/proc/locks").ok()?.lines() {
        if let [_, "FLOCK", _, _, pid, file, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
            && file.ends_with(&suffix)
        {
            return pid.parse().ok();
        }
    }
    None
}
