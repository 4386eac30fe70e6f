//! Bounds on what one source may hold. They lie far above any real game, and keep a hostile
//! archive from costing unbounded memory, time or stack.

use crate::error::{Result, ensure};

pub const ENTRIES: u64 = 10_000_000;
pub const FOLDERS: usize = 2_000_000;
pub const PATH_BYTES: usize = 16_384;
/// Parts in one path.
pub const DEPTH: usize = 512;
/// Bytes in all the paths of one archive.
pub const NAME_BYTES: u64 = 1 << 30;
/// Bytes in a shader index, which is read whole.
pub const SHADER_INDEX_BYTES: u64 = 1 << 30;

/// Bytes in a tar. A compressed one is decoded whole to be opened.
pub const TAR_BYTES: u64 = 256 << 30;

/// Memory that the decoder of one compressed stream may need.
pub const DECODER_BYTES: u64 = 1 << 30;

pub fn check_entries(count: u64) -> Result<()> {
    ensure!(count <= ENTRIES, unsupported, "{count} entries are over the limit of {ENTRIES}");
    Ok(())
}

pub fn check_path_length(length: usize) -> Result<()> {
    ensure!(
        length <= PATH_BYTES,
        unsupported,
        "a path of {length} bytes is over the limit of {PATH_BYTES}"
    );
    Ok(())
}

pub fn check_depth(depth: usize) -> Result<()> {
    ensure!(depth <= DEPTH, unsupported, "a path {depth} parts deep is over the limit of {DEPTH}");
    Ok(())
}

pub fn check_name_bytes(total: u64) -> Result<()> {
    ensure!(total <= NAME_BYTES, unsupported, "its paths are over the limit of 1 GiB in all");
    Ok(())
}

/// A sum of sizes, which an archive can make overflow.
pub fn total(sizes: impl Iterator<Item = u64>) -> u64 {
    sizes.fold(0, u64::saturating_add)
}

/// Counts the paths of one archive against the limits, as its index is read.
#[derive(Default)]
pub struct PathBudget {
    count: u64,
    bytes: u64,
}

impl PathBudget {
    pub fn spend(&mut self, path: &[u8]) -> Result<()> {
        self.count += 1;
        self.bytes += path.len() as u64;
        check_entries(self.count)?;
        check_path_length(path.len())?;
        check_name_bytes(self.bytes)
    }
}
