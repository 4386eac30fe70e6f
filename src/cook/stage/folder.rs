//! The staging folder, in which each output file is written and synced before it gets its name.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::steps::{create, make_folder, remove_folder, rename, step, sync_folder};
use crate::cook::own_names::{STAGE, hidden};
use crate::cook::request::Job;
use crate::error::{At, Result};
use crate::format::Payload;

/// Takes the bytes of an output, in any order and from any thread.
pub trait Sink: Sync {
    fn write_at(&self, position: u64, bytes: &[u8]) -> Result<()>;
}

/// Whether the file has just this content.
pub fn holds(path: &Path, content: &[u8]) -> bool {
    let is_alike =
        path.metadata().is_ok_and(|there| there.is_file() && there.len() == content.len() as u64);
    is_alike && fs::read(path).is_ok_and(|there| there == content)
}

/// Removes what a killed run has left.
pub fn clear_stage(folder: &Path, label: &[u8]) -> Result<()> {
    let stage = hidden(folder, label, STAGE);
    if stage.exists() { remove_folder(&stage) } else { Ok(()) }
}

/// A folder beside the output, on the same file system. It goes when this is dropped.
pub struct Stage(PathBuf);

impl Stage {
    pub fn new(job: &Job) -> Result<Self> {
        let path = hidden(job.folder, &job.request.label(job.output), STAGE);
        make_folder(&path).map(|()| Self(path))
    }

    /// Whether its disk does.
    pub fn ignores_case(&self) -> bool {
        self.0.with_file_name(self.0.file_name().unwrap_or_default().to_ascii_uppercase()).exists()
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
        draft.fill(|out| out.write_all(content))?;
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
    /// Writes it from its start.
    pub fn fill(&self, write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> Result<()> {
        let mut out = BufWriter::with_capacity(1 << 16, &self.file);
        step(&self.staged.target, || write(&mut out).and_then(|()| out.flush()))
    }

    /// Lets whoever may read it also run it. A file system with no modes refuses, and needs none.
    pub fn make_executable(&self) {
        #[cfg(unix)]
        if let Ok(metadata) = self.file.metadata() {
            let mode = u32::from(crate::disk::mode(&metadata));
            let mode = mode | (mode & 0o444) >> 2;
            _ = self.file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode));
        }
    }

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

    /// Publishes the only file of a job, unless the output has the same bytes. Returns whether it did.
    pub fn publish_if_changed(&self, job: &Job) -> Result<bool> {
        let whole = |path| {
            let source = crate::disk::open(path).ok()?;
            let size = source.size();
            Some(Payload::new(Arc::new(source), 0, size, None))
        };
        let is_same = || whole(&self.path)?.same_content(&whole(&self.target)?).ok();
        if !job.request.force && is_same() == Some(true) {
            return Ok(false);
        }
        self.publish().and_then(|()| sync_folder(job.folder)).at(job.output)?;
        Ok(true)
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
    /// Starts writing finished stretches to the disk, so that the final sync has little left to do. A
    /// stretch counts as finished once the writing has passed the end of the next one.
    fn start_writeback(&self, start: u64, end: u64) {
        const STRETCH: u64 = 4 << 20;
        if let Some(stretch) =
            (end / STRETCH).checked_sub(2).filter(|_| start / STRETCH != end / STRETCH)
        {
            let descriptor = std::os::fd::AsRawFd::as_raw_fd(&self.file);
            let start = (stretch * STRETCH) as _;
            let how = nix::libc::SYNC_FILE_RANGE_WRITE;
            // SAFETY: it takes no pointers, and the descriptor is open. The sync reports any error.
            unsafe { nix::libc::sync_file_range(descriptor, start, STRETCH as _, how) };
        }
    }
}
