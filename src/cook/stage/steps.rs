//! The few steps by which anything in an output folder changes.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::disk;
use crate::error::{At, Result};
use crate::path::escaped;

/// Every step goes through here, so that the tests can fail each in turn.
pub(super) fn step<T>(path: &Path, act: impl FnOnce() -> io::Result<T>) -> Result<T> {
    #[cfg(test)]
    super::faults::inject_fault().at(path)?;
    act().at(path)
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    step(to, || match fs::rename(from, to) {
        Err(error)
            if cfg!(windows) && error.kind() == io::ErrorKind::PermissionDenied && to.is_file() =>
        {
            replace_open_file(from, to)
        }
        outcome => outcome,
    })
}

/// On some disks Windows lets an open file be renamed and deleted, but not replaced. A kill between
/// the two renames leaves the old file under a name that says what it is, and that no run removes.
fn replace_open_file(from: &Path, to: &Path) -> io::Result<()> {
    let since_1970 = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    let aside = to.with_added_extension(format!("old-{}", since_1970.as_micros()));
    fs::rename(to, &aside)?;
    match fs::rename(from, to) {
        Ok(()) => fs::remove_file(&aside),
        Err(error) => fs::rename(&aside, to).and(Err(error)),
    }
}

pub fn make_folder(path: &Path) -> Result<()> {
    step(path, || fs::create_dir(path))
}

pub fn create(path: &Path) -> Result<File> {
    step(path, || File::create_new(path))
}

fn unless_absent(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if disk::is_absence(&error) { Ok(()) } else { Err(error) })
}

pub fn remove(path: &Path) -> Result<()> {
    step(path, || unless_absent(fs::remove_file(path)))
}

pub fn remove_folder(path: &Path) -> Result<()> {
    step(path, || unless_absent(fs::remove_dir_all(path)))
}

/// Makes the names in a folder survive a power cut.
pub fn sync_folder(path: &Path) -> Result<()> {
    step(path, || if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) })
}

/// Keeps other packs out of the folder until the result is dropped. The lock leaves no file, and dies
/// with the process.
pub fn lock(folder: &Path) -> Result<File> {
    let say_so = || log::info!("{}: waiting for another pack to finish", escaped(folder));
    #[cfg(windows)]
    let locked = crate::disk::windows::lock(
        &folder.join([crate::disk::unnamed::HIDDEN_PREFIX, "lock"].concat()),
        say_so,
    );
    #[cfg(not(windows))]
    let locked = File::open(folder).and_then(|handle| {
        match handle.try_lock() {
            Err(fs::TryLockError::WouldBlock) => {
                say_so();
                handle.lock()
            }
            outcome => Ok(outcome?),
        }
        .map(|()| handle)
    });
    locked.at(folder)
}
