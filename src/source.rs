//! An open file that yields only the bytes it had when it was opened.
//!
//! Files are read with `pread` and never mapped: a mapped file that someone truncates kills the
//! reader or feeds it zeros. Each read is followed by a look at the file's size and time.

use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use memmap2::MmapMut;

use crate::error::{At, Error, Result, ensure};

/// What tells one state of a file from another without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub size: u64,
    pub modified: SystemTime,
    /// The ctime, in nanoseconds. No program can put it back.
    pub changed: i64,
    pub device: u64,
    pub inode: u64,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let (changed, device, inode) = {
            use std::os::unix::fs::MetadataExt;
            let seconds = metadata.ctime().wrapping_mul(1_000_000_000);
            (seconds.wrapping_add(metadata.ctime_nsec()), metadata.dev(), metadata.ino())
        };
        #[cfg(not(unix))]
        let (changed, device, inode) = (0, 0, 0);
        let modified = metadata.modified().unwrap_or(UNIX_EPOCH);
        Self { size: metadata.len(), modified, changed, device, inode }
    }

    pub fn same_file(&self, other: &Self) -> bool {
        (self.device, self.inode) == (other.device, other.inode)
    }

    /// Leaves the ctime out, which a rename or an unlink changes too.
    pub fn same_bytes(&self, other: &Self) -> bool {
        self.same_file(other) && (self.size, self.modified) == (other.size, other.modified)
    }
}

/// Bytes that can be read at any position, from any thread.
pub trait ReadAt: Send + Sync {
    /// Fills all of `buffer`, or fails.
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()>;

    /// The file to name in an error.
    fn path(&self) -> &Path;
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

/// An open file, and the stamp that it had when it was opened.
#[derive(Debug)]
pub struct Source {
    file: File,
    path: PathBuf,
    stamp: Stamp,
    retired: AtomicBool,
}

impl Source {
    pub fn new(file: File, path: &Path) -> Result<Self> {
        let metadata = file.metadata().at(path)?;
        if !metadata.is_file() {
            return Err(Error::unsupported("not a regular file").at(path));
        }
        Ok(Self { file, path: path.into(), stamp: Stamp::of(&metadata), retired: false.into() })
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

    /// Reads an index into memory of its own.
    pub fn read_index(&self, position: u64, length: u64) -> Result<MmapMut> {
        ensure!(self.holds(position, length), corrupt, "cut off: its index lies past the end");
        let mut index = index_memory(length)?;
        // One call is cheaper than a fault for each page. If it fails, the faults do the work.
        #[cfg(target_os = "linux")]
        let _ = index.advise(memmap2::Advice::PopulateWrite);
        self.read_at(position, &mut index)?;
        Ok(index)
    }

    pub fn holds(&self, position: u64, length: u64) -> bool {
        position.checked_add(length).is_some_and(|end| end <= self.size())
    }

    /// Fails every later read if `now` shows this very file altered. It is for a caller who knows
    /// of a write, which `cp -p` and `rsync` can hide from the size and the time.
    pub fn retire_if_altered(&self, now: &Stamp) {
        if self.stamp.same_file(now) && self.stamp != *now {
            self.retired.store(true, Ordering::Relaxed);
        }
    }

    #[cfg(unix)]
    fn read_raw(&self, position: u64, buffer: &mut [u8]) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(&self.file, buffer, position)
    }

    #[cfg(windows)]
    fn read_raw(&self, position: u64, buffer: &mut [u8]) -> io::Result<()> {
        let count = std::os::windows::fs::FileExt::seek_read(&self.file, buffer, position)?;
        if count == buffer.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}

impl ReadAt for Source {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        let outcome = self.read_raw(position, buffer);
        let now = Stamp::of(&self.file.metadata().at(&self.path)?);
        if !self.stamp.same_bytes(&now) || self.retired.load(Ordering::Relaxed) {
            return Err(Error::changed().at(&self.path));
        }
        outcome.at(&self.path)
    }

    fn path(&self) -> &Path {
        &self.path
    }
}

/// Zeroed memory for an index. Unlike a `Vec`, it costs nothing until it is touched, a shortage is
/// an error, and it all goes back to the system when a mount replaces the archive.
pub fn index_memory(length: u64) -> Result<MmapMut> {
    let mapped = usize::try_from(length).map_err(io::Error::other).and_then(MmapMut::map_anon);
    // A large index is read at random, which huge pages make cheaper where there are any.
    #[cfg(target_os = "linux")]
    if let Some(large) = mapped.as_ref().ok().filter(|_| length >= 16 << 20) {
        _ = large.advise(memmap2::Advice::HugePage);
    }
    mapped.map_err(|error| Error::from(error).hint(format!("its index takes {length} bytes")))
}
