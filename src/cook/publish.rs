//! The staging folder, and the few steps by which anything in an output folder changes.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use super::copy::Sink;
use crate::disk;
use crate::error::{At, Result};
use crate::path::{self, escaped};

const STAGE: &str = ".arcfs-stage";
pub const BACKUP: &str = ".arcfs-backup";

/// Every step goes through here, so that the tests can fail each in turn.
fn step<T>(path: &Path, act: impl FnOnce() -> io::Result<T>) -> Result<T> {
    #[cfg(test)]
    super::tests::inject_fault().at(path)?;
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

/// A hidden name in `folder`, for the output that `label` stands for.
pub fn aside(folder: &Path, label: &[u8], suffix: &str) -> PathBuf {
    folder.join(path::to_os(&[b".", &label[..label.len().min(200)], suffix.as_bytes()].concat()))
}

/// Whether a path in a source lies in some pack's staging or backup folder.
pub fn is_staging(path: &[u8]) -> bool {
    let is_ours =
        |part: &[u8]| [STAGE, BACKUP].iter().any(|suffix| part.ends_with(suffix.as_bytes()));
    path::parts(path::split(path).0).any(is_ours)
}

/// Whether the file has just this content.
pub fn holds(path: &Path, content: &[u8]) -> bool {
    let is_alike =
        path.metadata().is_ok_and(|there| there.is_file() && there.len() == content.len() as u64);
    is_alike && fs::read(path).is_ok_and(|there| there == content)
}

/// Removes what a killed run has left.
pub fn clear_stage(folder: &Path, label: &[u8]) -> Result<()> {
    let stage = aside(folder, label, STAGE);
    if stage.exists() { remove_folder(&stage) } else { Ok(()) }
}

/// A folder beside the output, on the same file system. It goes when this is dropped.
pub struct Stage(PathBuf);

impl Stage {
    pub fn new(job: &super::Job) -> Result<Self> {
        let path = aside(job.folder, &job.request.label(job.output), STAGE);
        make_folder(&path).map(|()| Self(path))
    }

    /// Starts the file that will be `target`. `number` tells it from the others in the stage.
    pub fn start(&self, number: usize, target: PathBuf) -> Result<Draft> {
        let path = self.0.join(number.to_string());
        let file = create(&path)?;
        if let Some(old) = target.metadata().ok().filter(|old| old.is_file()) {
            // A file system with no modes refuses, and needs none.
            _ = file.set_permissions(old.permissions());
        }
        Ok(Draft { file, staged: Staged { path, target } })
    }

    pub fn write(&self, number: usize, target: PathBuf, content: &[u8]) -> Result<Staged> {
        let draft = self.start(number, target)?;
        step(&draft.staged.target, || io::Write::write_all(&mut &draft.file, content))?;
        draft.finish()
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if let Err(error) = remove_folder(&self.0) {
            log::warn!("{error}; the next pack removes it");
        }
    }
}

/// A staged file that is being written.
pub struct Draft {
    pub file: File,
    staged: Staged,
}

/// A staged file that is whole and on disk.
pub struct Staged {
    pub path: PathBuf,
    pub target: PathBuf,
}

impl Draft {
    pub fn set_len(&self, length: u64) -> Result<()> {
        step(&self.staged.target, || self.file.set_len(length))
    }

    pub fn finish(self) -> Result<Staged> {
        step(&self.staged.target, || self.file.sync_all()).map(|()| self.staged)
    }
}

impl Staged {
    /// The caller syncs the folder afterwards.
    pub fn publish(&self) -> Result<()> {
        rename(&self.path, &self.target)
    }
}

impl Sink for Draft {
    #[cfg(unix)]
    fn write_at(&self, position: u64, bytes: &[u8]) -> Result<()> {
        std::os::unix::fs::FileExt::write_all_at(&self.file, bytes, position)
            .at(&self.staged.target)?;
        #[cfg(target_os = "linux")]
        self.start_writeback(position, position + bytes.len() as u64);
        Ok(())
    }

    #[cfg(windows)]
    fn write_at(&self, position: u64, bytes: &[u8]) -> Result<()> {
        let count = std::os::windows::fs::FileExt::seek_write(&self.file, bytes, position);
        let whole = |count| {
            if count == bytes.len() { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
        };
        count.and_then(whole).at(&self.staged.target)
    }
}

#[cfg(target_os = "linux")]
impl Draft {
    /// Has the disk work while the processors do, so that the final sync finds little left. A
    /// stretch is sent off once the writing has passed the end of the one after it.
    fn start_writeback(&self, start: u64, end: u64) {
        const STRETCH: u64 = 4 << 20;
        if let Some(stretch) =
            (end / STRETCH).checked_sub(2).filter(|_| start / STRETCH != end / STRETCH)
        {
            let descriptor = std::os::fd::AsRawFd::as_raw_fd(&self.file);
            let (start, how) = ((stretch * STRETCH) as _, nix::libc::SYNC_FILE_RANGE_WRITE);
            // SAFETY: it takes no pointers, and the descriptor is open. The sync reports any error.
            unsafe { nix::libc::sync_file_range(descriptor, start, STRETCH as _, how) };
        }
    }
}
