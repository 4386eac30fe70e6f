//! Checksums for loose files, which bring none.
//!
//! No event tells an append from a rewrite that leaves the file longer. So a file is hashed in
//! blocks when it is first read. If it changes after that, each block that still has its hash can
//! still be served.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use crate::disk::source::{ReadAt, Source};
use crate::error::{At, Error, ErrorKind, Result};

const BLOCK: u64 = 64 << 10;
/// How much of each end of a file is hashed as soon as it is opened.
const END: u64 = 4096;
/// Hashing delays the first byte, so a large file is hashed only if it is likely to be growing.
const LARGEST: u64 = 8 << 20;
const LARGEST_IF_RECENT: u64 = 128 << 20;
const RECENT: Duration = Duration::from_secs(600);

/// The hashes of one version of a loose file.
pub struct BlockHashes {
    size: u64,
    /// The hash of its first and last bytes together.
    ends: Option<u64>,
    /// Set by the first read, to `None` if the file was too large or had already changed.
    blocks: OnceLock<Option<Box<[u64]>>>,
}

impl BlockHashes {
    /// Hashes the two ends of the first `size` bytes of `source`. It also returns those ends, the first
    /// end first.
    pub fn start(source: &Source, size: u64) -> Result<(Self, Vec<u8>)> {
        let ends = read_ends(source, size);
        let ends =
            ends.or_else(|error| source.ensure_intact().and(Err(error).at(source.path())))?;
        Ok((Self { size, ends: Some(xxh3_64(&ends)), blocks: OnceLock::new() }, ends))
    }

    pub fn unread(size: u64) -> Self {
        Self { size, ends: None, blocks: OnceLock::new() }
    }

    /// Hashes every block. It returns `None` if the file is too large for that, or has been rewritten
    /// meanwhile.
    fn hash_blocks(&self, source: &Source) -> Option<Box<[u64]>> {
        let age = || source.stamp_now().ok()?.modified.elapsed().ok();
        let is_recent = || age().is_none_or(|age| age < RECENT);
        if self.size > LARGEST_IF_RECENT || (self.size > LARGEST && !is_recent()) {
            return None;
        }
        let mut buffer = vec![0; self.size.min(BLOCK) as usize];
        let hash = |start: u64| {
            let block = &mut buffer[..(self.size - start).min(BLOCK) as usize];
            source.read_raw(start, block).ok().map(|()| xxh3_64(block))
        };
        let blocks = (0..self.size).step_by(BLOCK as usize).map(hash).collect::<Option<_>>()?;
        (source.ensure_intact().is_ok() || self.seems_appended_to(source)).then_some(blocks)
    }

    /// Guesses whether a file that changed before its first read was only appended to. Nothing of it
    /// has been served yet, so a wrong guess serves the start of the new file, and never a mixture.
    fn seems_appended_to(&self, source: &Source) -> bool {
        let may_be = self.size <= 2 * END
            || source.stamp_now().is_ok_and(|now| now.same_state(source.stamp()))
            || source.has_grown_past(self.size);
        may_be && read_ends(source, self.size).is_ok_and(|ends| Some(xxh3_64(&ends)) == self.ends)
    }
}

fn read_ends(source: &Source, size: u64) -> std::io::Result<Vec<u8>> {
    let mut ends = vec![0; size.min(2 * END) as usize];
    let (head, tail) = ends.split_at_mut(if size > 2 * END { END } else { size } as usize);
    source.read_raw(0, head)?;
    source.read_raw(size - tail.len() as u64, tail)?;
    Ok(ends)
}

/// A loose file that is read with the help of its hashes.
pub struct Hashed {
    pub source: Arc<Source>,
    pub hashes: Arc<BlockHashes>,
}

impl Hashed {
    /// Reads from a file that has changed. It succeeds only if each block that it touches still has its
    /// hash.
    fn read_by_blocks(&self, blocks: &[u64], position: u64, buffer: &mut [u8]) -> Option<()> {
        let start = position - position % BLOCK;
        let end = (position + buffer.len() as u64).next_multiple_of(BLOCK).min(self.hashes.size);
        let mut whole = vec![0; (end - start) as usize];
        self.source.read_raw(start, &mut whole).ok()?;
        let expected = &blocks[(start / BLOCK) as usize..];
        let passes =
            whole.chunks(BLOCK as usize).zip(expected).all(|(block, &hash)| xxh3_64(block) == hash);
        passes
            .then(|| buffer.copy_from_slice(&whole[(position - start) as usize..][..buffer.len()]))
    }
}

impl ReadAt for Hashed {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        let Self { source, hashes } = self;
        // Most files are read in one piece, and need not be read again to be hashed.
        if buffer.len() as u64 == hashes.size
            && hashes.blocks.get().is_none()
            && source.read_at(0, buffer).is_ok()
        {
            let own = || buffer.chunks(BLOCK as usize).map(xxh3_64).collect();
            hashes.blocks.get_or_init(|| Some(own()));
            return Ok(());
        }
        let blocks = hashes.blocks.get_or_init(|| hashes.hash_blocks(source));
        match (source.read_at(position, buffer), blocks) {
            (Err(error), Some(blocks)) if error.kind() == ErrorKind::Changed => self
                .read_by_blocks(blocks, position, buffer)
                .ok_or_else(|| Error::changed().at(self.path())),
            (outcome, _) => outcome,
        }
    }

    fn path(&self) -> &Path {
        self.source.path()
    }
}
