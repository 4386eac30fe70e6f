//! Defines [`DiskFile`], an open file that yields only the bytes which it had when it was opened.
//!
//! A file is read with `pread` and never mapped, because a mapped file that someone truncates kills
//! the reader or feeds it zeros. After each read, the file's [`Baseline`] is asked whether the file
//! has been written to.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::MmapMut;

use super::history::{Events, History};
use super::stamp::{Baseline, Stamp, wait_for_writes};
use crate::error::{At, Error, Result, ensure};

/// Identifies one state of a file by its stamp, and by how many writes to it have been reported.
pub type FileState = (Stamp, u64);

/// Bytes that can be read at any position, from any thread.
pub trait ReadAt: Send + Sync {
    /// Fills all of `buffer`, or fails.
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()>;

    /// The file to name in an error.
    fn path(&self) -> &Path;

    /// Fails unless everything that has been read so far is known to be the file's original
    /// content.
    fn ensure_intact(&self) -> Result<()> {
        Ok(())
    }

    /// Returns a reader of the same file as it is now, though it may have changed. Only a checksum can
    /// then tell whether the bytes are still the same.
    fn as_it_is_now(&self) -> Result<(Arc<dyn ReadAt>, FileState)> {
        Err(Error::changed().at(self.path()))
    }
}

impl ReadAt for Vec<u8> {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        buffer.copy_from_slice(&self[position as usize..][..buffer.len()]);
        Ok(())
    }

    fn path(&self) -> &Path {
        Path::new("memory")
    }
}

/// An open file, which gives the bytes that it had when it was opened or else an error. Any thread
/// may read it.
#[derive(Clone)]
pub struct DiskFile {
    file: Arc<File>,
    /// The path as the user knows it.
    path: PathBuf,
    /// The stamp that the file had when it was opened.
    stamp: Stamp,
    baseline: Arc<Baseline>,
}

impl DiskFile {
    /// Wraps an open file. Errors name it by `path`, and `direct_path` leads to it without going
    /// through a mount. `history` must have been taken before the file was opened.
    pub fn new(
        file: File,
        path: &Path,
        direct_path: PathBuf,
        history: Option<(History, Events)>,
    ) -> Result<Self> {
        let metadata = file.metadata().at(path)?;
        if !metadata.is_file() {
            return Err(Error::unsupported("not a regular file").at(path));
        }
        let (baseline, stamp) = Baseline::new(&file, &metadata, history, direct_path);
        Ok(Self { file: Arc::new(file), path: path.into(), stamp, baseline: Arc::new(baseline) })
    }

    /// Makes this reopened file continue an earlier open of the same file, which had this stamp and
    /// baseline.
    pub fn continuing(self, stamp: Stamp, baseline: Arc<Baseline>) -> Self {
        Self { stamp, baseline, ..self }
    }

    pub fn baseline(&self) -> &Arc<Baseline> {
        &self.baseline
    }

    pub fn metadata(&self) -> io::Result<std::fs::Metadata> {
        self.file.metadata()
    }

    pub fn stamp_now(&self) -> Result<Stamp> {
        Ok(Stamp::of_file(&self.file, &self.file.metadata().at(&self.path)?))
    }

    /// Whether the file is now longer than `size`. This waits for a write that is under way,
    /// because an append sets the file's time before its size, and looks like an edit in between.
    pub fn has_grown_past(&self, size: u64) -> bool {
        wait_for_writes(&self.file);
        self.stamp_now().is_ok_and(|now| now.size > size)
    }

    pub fn stamp(&self) -> &Stamp {
        &self.stamp
    }

    pub fn size(&self) -> u64 {
        self.stamp.size
    }

    /// The first `length` bytes, or all of a shorter file.
    pub fn head(&self, length: usize) -> Result<Vec<u8>> {
        let mut head = vec![0; self.size().min(length as u64) as usize];
        self.read_at(0, &mut head)?;
        Ok(head)
    }

    /// Reads an archive's index into an anonymous mapping.
    pub fn read_index(&self, position: u64, length: u64) -> Result<MmapMut> {
        ensure!(self.holds(position, length), corrupt, "cut off: its index lies past the end");
        let mut index = index_memory(length)?;
        // Populating all pages in one call is cheaper than a page fault for each. If the call
        // fails, the faults still do the work.
        #[cfg(target_os = "linux")]
        let _ = index.advise(memmap2::Advice::PopulateWrite);
        self.read_at(position, &mut index)?;
        Ok(index)
    }

    pub fn holds(&self, position: u64, length: u64) -> bool {
        position.checked_add(length).is_some_and(|end| end <= self.size())
    }

    /// Reads whatever is on disk now, with no check. The caller must prove that the bytes are the
    /// original ones.
    pub fn read_raw(&self, position: u64, buffer: &mut [u8]) -> io::Result<()> {
        positioned_io::ReadAt::read_exact_at(&*self.file, position, buffer)
    }
}

impl ReadAt for DiskFile {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        let outcome = self.read_raw(position, buffer);
        self.ensure_intact()?;
        outcome.at(&self.path)
    }

    fn ensure_intact(&self) -> Result<()> {
        let is_intact = self.baseline.holds_for(&self.file).at(&self.path)?;
        if is_intact { Ok(()) } else { Err(Error::changed().at(&self.path)) }
    }

    fn as_it_is_now(&self) -> Result<(Arc<dyn ReadAt>, FileState)> {
        let (baseline, stamp, writes) = self.baseline.renewed(&self.file).at(&self.path)?;
        let file = self.file.clone();
        let path = self.path.clone();
        Ok((Arc::new(Self { file, path, stamp, baseline: Arc::new(baseline) }), (stamp, writes)))
    }

    fn path(&self) -> &Path {
        &self.path
    }
}

/// Allocates zeroed memory for an index. Unlike a `Vec`, the mapping costs nothing until it is
/// touched, fails with an error if memory is short, and all goes back to the system when it is
/// dropped.
pub fn index_memory(length: u64) -> Result<MmapMut> {
    let mapped = usize::try_from(length).map_err(io::Error::other).and_then(MmapMut::map_anon);
    // A large index is read at random, which huge pages make cheaper where there are any.
    #[cfg(target_os = "linux")]
    if let Some(large) = mapped.as_ref().ok().filter(|_| length >= 16 << 20) {
        _ = large.advise(memmap2::Advice::HugePage);
    }
    mapped.map_err(|error| Error::from(error).hint(format!("its index takes {length} bytes")))
}
