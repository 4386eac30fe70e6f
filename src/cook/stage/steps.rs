//! The few steps by which anything in an output folder changes.

use std::fs::{self, File, TryLockError};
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
    step(to, || fs::rename(from, to))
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

/// Keeps other packs out of the folder until the result is dropped. The lock is on the folder
/// itself, so it leaves no file, and it dies with the process.
pub fn lock(folder: &Path) -> Result<Option<File>> {
    if !cfg!(unix) {
        return Ok(None);
    }
    let handle = File::open(folder).at(folder)?;
    match handle.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            log::info!("{}: waiting for another pack to finish", escaped(folder));
            handle.lock().at(folder)?;
        }
        Err(TryLockError::Error(error)) => return Err(error).at(folder),
    }
    Ok(Some(handle))
}
