//! Lets a program go on reading a loose file that is appended to, such as a log, without ever
//! getting a mix of two versions.
//!
//! Neither an event nor the file's size can tell an append from a rewrite that leaves the file
//! longer, and a loose file has no checksum of its own. So the file is hashed in blocks when it is
//! first read. If the file changes after that, a read still succeeds as long as each block that it
//! touches has its old hash.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use crate::disk::disk_file::{DiskFile, ReadAt};
use crate::error::{At, Error, ErrorKind, Result};

const BLOCK: u64 = 64 << 10;
/// How many bytes at each end of a file are hashed as soon as the file is opened.
const END: u64 = 4096;
/// The largest file that is always hashed. Hashing delays the first read, so a larger file is
/// hashed only if it was modified recently, and so is likely to be growing.
const LARGEST: u64 = 8 << 20;
const LARGEST_IF_RECENT: u64 = 128 << 20;
const RECENT: Duration = Duration::from_secs(600);

/// The hashes of one version of a loose file.
pub struct BlockHashes {
    size: u64,
    /// One hash of the file's first and last [`END`] bytes, taken when the file was opened.
    ends: Option<u64>,
    /// The hash of each block, which the first read sets. It holds `None` if the file was too
    /// large, or had been rewritten before that read.
    blocks: OnceLock<Option<Box<[u64]>>>,
}

impl BlockHashes {
    /// Hashes the two ends of the file, taking its length to be `size`. The bytes of the ends are
    /// returned too, so that the caller can examine the header without another read.
    pub fn start(disk_file: &DiskFile, size: u64) -> Result<(Self, Vec<u8>)> {
        let ends = read_ends(disk_file, size);
        let ends =
            ends.or_else(|error| disk_file.ensure_intact().and(Err(error).at(disk_file.path())))?;
        Ok((Self { size, ends: Some(xxh3_64(&ends)), blocks: OnceLock::new() }, ends))
    }

    /// Makes the hashes for a file of which nothing has been read yet.
    pub fn unread(size: u64) -> Self {
        Self { size, ends: None, blocks: OnceLock::new() }
    }

    /// Hashes every block. It returns `None` if the file is too large for that, or has been rewritten
    /// meanwhile.
    fn hash_blocks(&self, disk_file: &DiskFile) -> Option<Box<[u64]>> {
        let age = || disk_file.stamp_now().ok()?.modified.elapsed().ok();
        let is_recent = || age().is_none_or(|age| age < RECENT);
        if self.size > LARGEST_IF_RECENT || (self.size > LARGEST && !is_recent()) {
            return None;
        }
        let mut buffer = vec![0; self.size.min(BLOCK) as usize];
        let hash = |start: u64| {
            let block = &mut buffer[..(self.size - start).min(BLOCK) as usize];
            disk_file.read_raw(start, block).ok().map(|()| xxh3_64(block))
        };
        let blocks = (0..self.size).step_by(BLOCK as usize).map(hash).collect::<Option<_>>()?;
        (disk_file.ensure_intact().is_ok() || self.seems_appended_to(disk_file)).then_some(blocks)
    }

    /// Guesses whether a file that changed between its open and its first read was only appended
    /// to. No byte of the file has been served yet, so a wrong guess merely serves the start of the
    /// new version, and never a mix of two.
    fn seems_appended_to(&self, disk_file: &DiskFile) -> bool {
        let may_be = self.size <= 2 * END
            || disk_file.stamp_now().is_ok_and(|now| now.same_state(disk_file.stamp()))
            || disk_file.has_grown_past(self.size);
        may_be
            && read_ends(disk_file, self.size).is_ok_and(|ends| Some(xxh3_64(&ends)) == self.ends)
    }
}

fn read_ends(disk_file: &DiskFile, size: u64) -> std::io::Result<Vec<u8>> {
    let mut ends = vec![0; size.min(2 * END) as usize];
    let (head, tail) = ends.split_at_mut(if size > 2 * END { END } else { size } as usize);
    disk_file.read_raw(0, head)?;
    disk_file.read_raw(size - tail.len() as u64, tail)?;
    Ok(ends)
}

/// A reader of a loose file that falls back on the block hashes once the file has changed.
pub struct Hashed {
    pub disk_file: Arc<DiskFile>,
    pub hashes: Arc<BlockHashes>,
}

impl Hashed {
    /// Reads from a file that has changed on disk. The result is `None` unless each block that the
    /// read touches still has its hash.
    fn read_by_blocks(&self, blocks: &[u64], position: u64, buffer: &mut [u8]) -> Option<()> {
        let start = position - position % BLOCK;
        let end = (position + buffer.len() as u64).next_multiple_of(BLOCK).min(self.hashes.size);
        let mut whole = vec![0; (end - start) as usize];
        self.disk_file.read_raw(start, &mut whole).ok()?;
        let expected = &blocks[(start / BLOCK) as usize..];
        let passes =
            whole.chunks(BLOCK as usize).zip(expected).all(|(block, &hash)| xxh3_64(block) == hash);
        passes
            .then(|| buffer.copy_from_slice(&whole[(position - start) as usize..][..buffer.len()]))
    }
}

impl ReadAt for Hashed {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        let Self { disk_file, hashes } = self;
        // Most files are read whole by their first read. The hashes are then taken from that very
        // buffer, which saves reading the file twice.
        if buffer.len() as u64 == hashes.size
            && hashes.blocks.get().is_none()
            && disk_file.read_at(0, buffer).is_ok()
        {
            let own = || buffer.chunks(BLOCK as usize).map(xxh3_64).collect();
            hashes.blocks.get_or_init(|| Some(own()));
            return Ok(());
        }
        let blocks = hashes.blocks.get_or_init(|| hashes.hash_blocks(disk_file));
        match (disk_file.read_at(position, buffer), blocks) {
            (Err(error), Some(blocks)) if error.kind() == ErrorKind::Changed => self
                .read_by_blocks(blocks, position, buffer)
                .ok_or_else(|| Error::changed().at(self.path())),
            (outcome, _) => outcome,
        }
    }

    fn path(&self) -> &Path {
        self.disk_file.path()
    }
}
